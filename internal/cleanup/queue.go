package cleanup

import (
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"golang.org/x/time/rate"

	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/ledger/ledgerclient"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// queueBackoff is for what holds all of a policy's pods: the guard, or a policy that has changed or cannot be read.
var queueBackoff = backoff.Limits{First: 100 * time.Millisecond, Longest: 10 * time.Second}

// queue is the pods that one policy has to remove. The Cleaner's mutex covers it.
type queue struct {
	// policy is the one from which the plan was made.
	policy *policy.CleanupPolicy
	// policyReadAt is when the API server last showed the policy unchanged. readingPolicy is set while it is asked again.
	policyReadAt  time.Time
	readingPolicy bool

	// groups have the pods still to try. None is empty, and the one with the oldest pod is first.
	groups []*group
	// throttles are those of all the pods that the plan has for removal, tried or not.
	throttles []*throttle

	limiter *rate.Limiter
	// inFlight counts the removals that have begun and not ended.
	inFlight int

	// reservation is what is left of the removals that the ledger has charged to the policy in advance,
	// and unreserved what the plan saw left of maxPerWindow.
	reservation ledgerclient.Reservation
	unreserved  int
	// budgetUsedUp is set when the ledger had nothing to reserve, until a plan says otherwise.
	budgetUsedUp bool
	// awaitsLedger is set while the queue is in the next batch, or in the one that is being written.
	awaitsLedger bool

	delay backoff.Delay
	// failure is an error that came before a pod's own request, and so lies with no namespace.
	failure string
}

// group is the pods of one queue that have the same throttle, in the order in which to try them.
type group struct {
	throttle *throttle
	pods     []queuedPod
}

type queuedPod struct {
	*podplan.Decision
	// position is the pod's place in the plan, which has the oldest first.
	position int
}

// follow takes over a new plan's policy and budget.
func (q *queue) follow(planned *podplan.Queue) {
	if q.policy == nil || q.policy.PerSecond != planned.Policy.PerSecond {
		q.limiter = newLimiter(float64(planned.Policy.PerSecond))
	}
	edited := q.policy == nil || q.policy.Object != planned.Policy.Object
	if edited {
		q.policyReadAt = time.Time{}
	}
	if edited || len(planned.Blockers) > 0 {
		q.delay.Reset()
		q.failure = ""
	}
	q.policy = planned.Policy
	q.unreserved = planned.Remaining
	q.budgetUsedUp = len(planned.Spent) > 0
}

// fill replaces a queue's pods with those of a new plan.
func (c *Cleaner) fill(q *queue, planned *podplan.Queue) {
	q.groups = nil
	q.throttles = nil
	if len(planned.Blockers) > 0 {
		return
	}
	groups := map[*throttle]*group{}
	for position, decision := range planned.Ready {
		t := c.throttleFor(decision.Pod)
		g := groups[t]
		if g == nil {
			g = &group{throttle: t}
			groups[t] = g
			q.throttles = append(q.throttles, t)
		}
		if c.removing[decision.Pod.UID] == decision.Pod {
			continue
		}
		if len(g.pods) == 0 {
			q.groups = append(q.groups, g)
		}
		g.pods = append(g.pods, queuedPod{decision, position})
	}
	for _, g := range q.groups {
		// Retries take turns, or the oldest pod would get every one of them.
		if g.throttle.key.retries {
			slices.SortFunc(g.pods, func(a, b queuedPod) int { return c.failedAt[a.Pod.UID].Compare(c.failedAt[b.Pod.UID]) })
		}
	}
}

// take removes the next pod from the group at that index, and moves the group to its new place in the order.
func (q *queue) take(index int) queuedPod {
	g := q.groups[index]
	// Pods of one age tend to be of one workload, and to be refused together. So after a failure, any other is tried.
	if g.throttle.delay.HasGrown() && !g.throttle.key.retries {
		other := rand.IntN(len(g.pods))
		g.pods[0], g.pods[other] = g.pods[other], g.pods[0]
	}
	pod := g.pods[0]
	g.pods = g.pods[1:]
	if len(g.pods) == 0 {
		q.groups = slices.Delete(q.groups, index, index+1)
		return pod
	}
	later := q.groups[index+1:]
	older := sort.Search(len(later), func(i int) bool { return later[i].pods[0].position > g.pods[0].position })
	copy(q.groups[index:], later[:older])
	q.groups[index+older] = g
	return pod
}

// putBack adds a pod at the end of the group that has that throttle.
func (q *queue) putBack(pod queuedPod, t *throttle) {
	index := slices.IndexFunc(q.groups, func(g *group) bool { return g.throttle == t })
	if index < 0 {
		q.groups = append(q.groups, &group{throttle: t, pods: []queuedPod{pod}})
		return
	}
	q.groups[index].pods = append(q.groups[index].pods, pod)
}

// lacksReservation reports whether the next removal must wait for the ledger.
func (q *queue) lacksReservation() bool { return q.policy.CountsOpenings() && q.reservation.Count == 0 }

// untroubledPods counts the pods that wait in namespaces whose requests succeed promptly.
func (q *queue) untroubledPods() (count int) {
	for _, g := range q.groups {
		if !g.throttle.isTroubled() {
			count += len(g.pods)
		}
	}
	return count
}

// hasBudgetForSlowPods reports whether maxPerWindow has more left than the untroubled namespaces can use.
func (q *queue) hasBudgetForSlowPods() bool {
	if !q.policy.CountsOpenings() {
		return true
	}
	untroubled := q.untroubledPods()
	return untroubled == 0 || untroubled < q.budgetLeft()
}

// budgetLeft gives the removals that maxPerWindow still allows, the reserved ones included. The plan
// may be older than the reservation, and then shows those same removals as not yet reserved.
func (q *queue) budgetLeft() int {
	afterReservation := max(0, q.reservation.Limit-q.reservation.Spend.Used())
	return q.reservation.Count + min(q.unreserved, afterReservation)
}
