package cleanup

import (
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
)

// recordSlow frees the place of a request that takes long.
func (c *Cleaner) recordSlow(r *removal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.mayRemove.notify()
	if r.ended {
		return
	}
	r.slow = true
	if !r.throttle.slow {
		r.throttle.noteSlow()
	}
	if !r.inSidePlace {
		r.inSidePlace = c.places.moveToSide()
	}
}

// recordHang has status name a request that is still unanswered.
func (c *Cleaner) recordHang(r *removal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !r.ended {
		cause := fmt.Sprintf("pod %s: the API server has not answered for %s; look for an admission webhook that hangs", r.pod.Pod.Key(), hangsAfter)
		c.setFailure(&r.throttle.cause, cause)
	}
}

// recordResult frees what a removal held, and puts its pod back unless that has gone.
func (c *Cleaner) recordResult(r *removal, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.mayRemove.notify()
	q := r.queue
	r.ended = true
	q.inFlight--
	r.throttle.inFlight--
	c.places.add(r.inSidePlace, -1)
	if !r.sent || wasRejected(err) {
		r.returnCharge()
	}
	if r.sent {
		q.delay.Reset()
		c.setFailure(&q.failure, "")
	}

	switch {
	case !r.asked:
		c.recordHeldBack(r, err)
	case err == nil, r.podIsGone(err):
		r.throttle.noteSuccess(r.slow)
		c.setFailure(&r.throttle.cause, "")
	default:
		c.recordRefusal(r, err)
	}
}

// recordHeldBack is for a removal that was stopped before its request, by something that lies with no namespace.
func (c *Cleaner) recordHeldBack(r *removal, err error) {
	c.putBack(r)
	if errors.Is(err, errPolicyChanged) {
		return
	}
	r.queue.delay.Grow(queueBackoff, c.Clock.Now())
	var refusal *guard.Refusal
	// One stale read is to be expected when the API server turns slow. It is worth a warning only if it goes on.
	isPassing := errors.Is(err, guard.ErrStale) && r.queue.delay.Left(c.Clock.Now()) < guard.MinReadLife
	if !errors.As(err, &refusal) && !isPassing {
		c.setFailure(&r.queue.failure, err.Error())
	}
}

// recordRefusal backs off in the pod's namespace, whatever the error, and moves the pod to the retries.
func (c *Cleaner) recordRefusal(r *removal, err error) {
	now := c.Clock.Now()
	pod := r.pod.Pod
	c.failedAt[pod.UID] = now
	c.putBack(r)
	for _, t := range []*throttle{r.throttle, c.throttleFor(pod)} {
		t.noteFailure(r.slow || r.isInDoubt(err), now)
		// A running pod that changed between its read and its eviction is no fault to report.
		if !r.isAboutPod(err) || !apierrors.IsConflict(err) {
			c.setCause(t, "pod "+pod.Key()+": "+err.Error())
		}
	}
}

// setCause keeps the text of a throttle's cause for a while. It can differ each time, and each change costs a plan and a status.
func (c *Cleaner) setCause(t *throttle, cause string) {
	now := c.Clock.Now()
	if t.cause == "" || now.Sub(t.causeAt) >= namespaceBackoff.Longest {
		t.cause = cause
		t.causeAt = now
		c.Replan()
	}
}

// putBack has the pod tried again. If the plan has been replaced meanwhile, it is for a new plan to say whether it is due.
func (c *Cleaner) putBack(r *removal) {
	pod := r.pod.Pod
	isStillDue := c.removing[pod.UID] == pod
	if isStillDue {
		delete(c.removing, pod.UID)
	}
	q := r.queue
	isSamePolicy := c.queues[r.policy.Name] == q && q.policy == r.policy
	if isStillDue && isSamePolicy && len(q.throttles) > 0 {
		q.putBack(r.pod, c.throttleFor(pod))
	} else {
		c.Replan()
	}
}

// podIsGone reports whether the pod that the planner saw is no more, so that the cache will bring any successor.
// A conflict shows that only for a deletion: a running pod can change in ways that leave its record as it is.
func (r *removal) podIsGone(err error) bool {
	replaced := apierrors.IsConflict(err) && !r.throttle.key.evictions
	return r.isAboutPod(err) && (apierrors.IsNotFound(err) || replaced)
}

// isAboutPod tells the API server's own answer about the pod from a refusal, which can come under any code.
func (r *removal) isAboutPod(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) || drain.Denied(err) {
		return false
	}
	details := answer.Status().Details
	return details != nil && details.Name == r.pod.Pod.Name
}

// isInDoubt reports whether the request failed in a way that does not show whether it was carried out.
func (r *removal) isInDoubt(err error) bool { return r.sent && err != nil && !wasRejected(err) }

// wasRejected reports whether the API server answered that it did not carry out a request.
func wasRejected(err error) bool {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) {
		return false
	}
	refusedByAdmission := drain.Denied(err) || drain.WebhookIsDown(err)
	return answer.Status().Code < http.StatusInternalServerError || refusedByAdmission || drain.Classify(err) == drain.Refused
}
