package cleanup

import (
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// backOffAfterGuard is how long a queue removes nothing after the guard has held a request back.
const backOffAfterGuard = 100 * time.Millisecond

// removal is one pod to remove.
type removal struct {
	queue        *queue
	policy       *policy.CleanupPolicy
	policyReadAt time.Time
	decision     *podplan.Decision
	// chargedTo is when the ledger's count began that paid for the removal. It is zero without budget.maxPerWindow.
	chargedTo time.Time
}

// remove deletes a finished pod or evicts an idle one, and updates its queue with the result.
func (c *Cleaner) remove(ctx context.Context, r *removal) {
	pod := r.decision.Pod
	send := c.deleteFinishedPod
	if pod.End == nil {
		send = c.evictIdlePod
	}
	sent, err := send(ctx, r)
	if sent && err == nil {
		c.Counters.PodDeleted(r.policy.Name)
		log.FromContext(ctx).V(1).Info("Removed a pod", "pod", pod.Key(), "policy", r.policy.Name)
	}
	c.recordResult(ctx, r, sent, err)
}

func (c *Cleaner) recordResult(ctx context.Context, r *removal, sent bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.notify()
	q := r.queue
	pod := r.decision.Pod
	now := c.Clock.Now()
	q.inFlight--

	// A request that timed out may have been carried out, so it stays charged.
	hadNoEffect := !sent || wasRejected(err)
	chargedToThisCount := !r.chargedTo.IsZero() && r.chargedTo.Equal(q.reservation.Spend.Began.Time)
	if hadNoEffect && chargedToThisCount {
		q.reservation.Count++
	}

	result := drain.Classify(err)
	var refusal *guard.Refusal
	switch {
	case result == drain.Evicted || result == drain.Gone:
		c.recordFailure(q, "")
		return
	case errors.As(err, &refusal) || errors.Is(err, guard.ErrStale) || ctx.Err() != nil:
		q.backOffUntil = now.Add(backOffAfterGuard)
		q.postpone(r.decision, now)
	default:
		c.recordFailure(q, "pod "+pod.Key()+": "+err.Error())
		retry := c.retries.Record(pod.UID, "", now)
		q.postpone(r.decision, retry.At)
		// What refuses one pod, such as a missing right or an overloaded server, would refuse the rest.
		if result == drain.Errored {
			q.backOffUntil = now.Add(backOffAfterError)
		}
	}
	delete(c.removing, pod.UID)
}

// wasRejected reports whether the API server answered that it did not carry out the request.
func wasRejected(err error) bool {
	var answer apierrors.APIStatus
	return errors.As(err, &answer) && answer.Status().Code < http.StatusInternalServerError
}

// deleteFinishedPod deletes the pod only if it is exactly as the planner saw it: not another of the
// same name, and not annotated since.
func (c *Cleaner) deleteFinishedPod(ctx context.Context, r *removal) (sent bool, err error) {
	pod := r.decision.Pod
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	return c.sendGuarded(ctx, r, func(ctx context.Context) error {
		return c.Client.Delete(ctx, object, client.Preconditions{UID: &pod.UID, ResourceVersion: &pod.End.ResourceVersion})
	})
}

// evictIdlePod reads the pod first. The record of a running pod has no resourceVersion to use as a
// precondition, because every status update by the kubelet would then change the record.
func (c *Cleaner) evictIdlePod(ctx context.Context, r *removal) (sent bool, err error) {
	pod := r.decision.Pod
	key := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name}
	live := &corev1.Pod{}
	if err := c.Client.Get(ctx, key, live); err != nil {
		return false, err
	}
	if !isStillIdle(pod, snapshot.NewPod(live, c.Clock.Now())) {
		return false, nil
	}
	return c.sendGuarded(ctx, r, func(ctx context.Context) error {
		err := drain.Evict(ctx, c.Client, key, metav1.Preconditions{UID: &pod.UID, ResourceVersion: &live.ResourceVersion})
		c.Counters.Eviction(drain.Classify(err))
		if apierrors.IsConflict(err) {
			// The change may be one that leaves the record as it is. No new plan would then bring the
			// pod back, so it must stay in the queue.
			return guard.ErrStale
		}
		return err
	})
}

// isStillIdle reports whether nothing has changed that the planner's decision depended on.
func isStillIdle(planned, live *snapshot.Pod) bool {
	return live.UID == planned.UID &&
		live.LastActive == planned.LastActive &&
		live.Active() &&
		!live.Finalizer &&
		live.EqualExceptPlacement(planned.Shape)
}

// sendGuarded makes a request if the pauses and windows allow it at this moment.
func (c *Cleaner) sendGuarded(ctx context.Context, r *removal, request func(context.Context) error) (sent bool, err error) {
	check := func(rules *policy.Rules, at time.Time) []plan.Blocker {
		return podplan.GuardBlockers(rules, r.policy, r.decision.Teams, at)
	}
	send := func(ctx context.Context) error {
		sent = true
		return request(ctx)
	}
	what := "the removal of pod " + r.decision.Pod.Key()
	err = c.Guard.Do(ctx, guard.Request{What: what, ReadAt: r.policyReadAt, Check: check, Send: send})
	return sent, err
}
