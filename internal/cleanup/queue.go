package cleanup

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/ledger/ledgerclient"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// policyReadLife is how long a read of the policy from the API server is trusted. The guard refuses
	// a request once that read is guard.MinReadLife old, so this leaves half of that time for the request.
	policyReadLife = guard.MinReadLife / 2
	// policyReadTimeout bounds that read, during which the queue removes nothing.
	policyReadTimeout = 5 * time.Second
	// backOffAfterError is how long a queue removes nothing after a request has failed.
	backOffAfterError = time.Second
	// minWait keeps a wait above zero, which would mean that there is nothing to wait for.
	minWait = time.Millisecond
)

var errPolicyChanged = errors.New("the policy has changed")

// queue is the pods that one policy has to remove. The Cleaner's mutex covers it.
type queue struct {
	// rules and policy are those from which the plan was made.
	rules  *policy.Rules
	policy *policy.CleanupPolicy
	// policyReadAt is when the API server last showed the policy unchanged.
	policyReadAt time.Time

	// pods are those still to try. postponed are those that wait for a retry, the first until retryAt.
	pods      []*podplan.Decision
	postponed []*podplan.Decision
	retryAt   time.Time

	limiter *rate.Limiter
	// inFlight counts the removals that have begun and not ended.
	inFlight int

	// reservation is what is left of the removals that the ledger has charged to the policy in advance.
	reservation ledgerclient.Reservation
	// budgetUsedUp is set when the ledger had nothing to reserve, until a plan says otherwise.
	budgetUsedUp bool

	// The queue gives no removal while a call of its own is pending, or before backOffUntil.
	callPending  bool
	backOffUntil time.Time
	failure      string
}

// follow replaces the queue's pods with those of a new plan.
func (q *queue) follow(rules *policy.Rules, planned *podplan.Queue) {
	if q.policy == nil || q.policy.PerSecond != planned.Policy.PerSecond {
		q.limiter = newLimiter(float64(planned.Policy.PerSecond))
	}
	if q.policy == nil || q.policy.Object != planned.Policy.Object {
		q.policyReadAt = time.Time{}
	}
	q.rules = rules
	q.policy = planned.Policy
	q.budgetUsedUp = len(planned.Spent) > 0
	q.postponed = nil
	q.pods = planned.Ready
	if len(planned.Blockers) > 0 {
		q.pods = nil
	}
}

func (q *queue) postpone(decision *podplan.Decision, until time.Time) {
	if len(q.postponed) == 0 || until.Before(q.retryAt) {
		q.retryAt = until
	}
	q.postponed = append(q.postponed, decision)
}

// takeFromQueue gives the queue's next removal. If a call to the API server must come first, it starts
// that. With no removal, wait is how soon to ask again, or zero if only notify can change that.
func (c *Cleaner) takeFromQueue(ctx context.Context, q *queue, now time.Time) (next *removal, wait time.Duration) {
	if q.callPending {
		return nil, 0
	}
	if now.Before(q.backOffUntil) {
		return nil, q.backOffUntil.Sub(now)
	}
	c.skipToRemovablePod(q, now)
	empty := len(q.pods) == 0
	idle := empty && q.inFlight == 0
	needsReservation := q.policy.CountsOpenings() && q.reservation.Count == 0

	switch {
	case q.reservation.Count > 0 && (idle || !c.reservationIsValid(q, now)):
		c.startRefund(ctx, q)
		return nil, 0
	case empty && len(q.postponed) > 0:
		return nil, max(q.retryAt.Sub(now), minWait)
	case empty, needsReservation && q.budgetUsedUp:
		return nil, 0
	case now.Sub(q.policyReadAt) > policyReadLife:
		c.startPolicyRead(ctx, q, now)
		return nil, 0
	case needsReservation:
		c.startReservation(ctx, q)
		return nil, 0
	}
	if wait := takeToken(q.limiter, now); wait > 0 {
		return nil, wait
	}
	return c.takeFirstPod(q), 0
}

// takeToken takes a token from the limiter and gives zero, or else says how long it is until there is one.
func takeToken(limiter *rate.Limiter, now time.Time) (wait time.Duration) {
	missing := 1 - limiter.TokensAt(now)
	if limiter.AllowN(now, 1) {
		return 0
	}
	seconds := missing / float64(limiter.Limit())
	return max(time.Duration(seconds*float64(time.Second)), minWait)
}

func (c *Cleaner) takeFirstPod(q *queue) *removal {
	decision := q.pods[0]
	q.pods = q.pods[1:]
	q.inFlight++
	c.removing[decision.Pod.UID] = decision.Pod

	next := &removal{queue: q, policy: q.policy, decision: decision, policyReadAt: q.policyReadAt}
	if q.policy.CountsOpenings() {
		q.reservation.Count--
		next.chargedTo = q.reservation.Spend.Began.Time
	}
	return next
}

// skipToRemovablePod drops or postpones pods from the front of the queue, until one can be tried now or none is left.
func (c *Cleaner) skipToRemovablePod(q *queue, now time.Time) {
	if len(q.pods) == 0 && len(q.postponed) > 0 && !now.Before(q.retryAt) {
		q.pods = q.postponed
		q.postponed = nil
	}
	c.View.Read(func(snap *snapshot.Snapshot) {
		// After an edit of any rule, another policy may own these pods.
		if snap.Rules() != q.rules && len(q.pods)+len(q.postponed) > 0 {
			q.pods = nil
			q.postponed = nil
			c.Replan()
		}
		for ; len(q.pods) > 0; q.pods = q.pods[1:] {
			pod := q.pods[0].Pod
			changedOrGone := snap.Pod(pod.Namespace, pod.Name) != pod
			if changedOrGone || c.removing[pod.UID] == pod {
				continue
			}
			retryAt := c.retries.Last(pod.UID).At
			if !retryAt.After(now) {
				return
			}
			q.postpone(q.pods[0], retryAt)
		}
	})
}

// startCall runs call in a goroutine, so that the other queues go on meanwhile. If it succeeds,
// onSuccess runs under the mutex.
func (c *Cleaner) startCall(q *queue, call func() error, onSuccess func()) {
	q.callPending = true
	c.running.Go(func() {
		err := call()

		c.mu.Lock()
		defer c.mu.Unlock()
		defer c.notify()
		q.callPending = false
		if err == nil {
			onSuccess()
			return
		}
		q.backOffUntil = c.Clock.Now().Add(backOffAfterError)
		if !errors.Is(err, errPolicyChanged) {
			c.recordFailure(q, err.Error())
		}
	})
}

// startPolicyRead makes sure that the policy is still as the plan saw it. A watch can stall, and pods
// must not be removed under a policy that has since been edited or deleted.
func (c *Cleaner) startPolicyRead(ctx context.Context, q *queue, now time.Time) {
	planned := q.policy.Object
	read := func() error { return c.checkUnchanged(ctx, planned) }
	c.startCall(q, read, func() {
		if q.policy.Object == planned {
			q.policyReadAt = now
		}
	})
}

// checkUnchanged gives errPolicyChanged unless the API server has the same generation of the policy.
func (c *Cleaner) checkUnchanged(ctx context.Context, planned client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, policyReadTimeout)
	defer cancel()
	live := planned.DeepCopyObject().(client.Object)
	err := c.Client.Get(ctx, client.ObjectKeyFromObject(live), live)
	switch {
	case apierrors.IsNotFound(err):
		return errPolicyChanged
	case err != nil:
		return err
	case live.GetUID() != planned.GetUID() || live.GetGeneration() != planned.GetGeneration():
		return errPolicyChanged
	}
	return nil
}
