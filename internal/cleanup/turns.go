package cleanup

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// turnsBeforeTroubled is how many removals go to other namespaces, if they have pods, between two for the
	// troubled ones. So those take at most a tenth of a rate that they share, however many they are.
	turnsBeforeTroubled = 9
	// minWait keeps a wait above zero, which would mean that there is nothing to wait for.
	minWait = time.Millisecond
)

// turns shares the removals out between tenants.
type turns struct {
	tenants []*tenant
	// turn picks the tenant that was asked last. Troubled namespaces have their own, so that no tenant is passed over for them.
	turn, troubledTurn int
	// sinceTroubled counts the removals since the last in a troubled namespace.
	sinceTroubled int
}

// tenant is the policies of one namespace, or one cluster policy. Tenants take turns, so a namespace
// gets no greater share of the rate by having more policies.
type tenant struct {
	queues []*queue
	// turn picks the queue that was asked last.
	turn int
}

func tenantName(p *policy.CleanupPolicy) string {
	if p.Namespace == "" {
		return p.Name
	}
	return p.Namespace + "/"
}

// follow replaces the queues.
func (t *turns) follow(queues []*queue) {
	t.tenants = nil
	byName := map[string]*tenant{}
	for _, q := range queues {
		// A queue with no pods still needs a turn if it has a reservation to give back, or may get pods back.
		if len(q.groups) == 0 && q.reservation.Count == 0 && q.inFlight == 0 {
			continue
		}
		name := tenantName(q.policy)
		owner := byName[name]
		if owner == nil {
			owner = &tenant{turn: t.turn}
			byName[name] = owner
			t.tenants = append(t.tenants, owner)
		}
		owner.queues = append(owner.queues, q)
	}
}

// search is one look for a pod to remove.
type search struct {
	*Cleaner
	snap *snapshot.Snapshot
	now  time.Time
	// readLife is the guard's.
	readLife time.Duration
	// wait is how soon time alone could give a pod, or zero if it could not.
	wait time.Duration
}

func (s *search) lookAgainIn(wait time.Duration) {
	if s.wait == 0 || wait < s.wait {
		s.wait = wait
	}
}

// takeNext gives the next removal. If there is none, wait is how soon to ask again, or zero if only mayRemove can change that.
func (c *Cleaner) takeNext() (next *removal, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// With every main place taken, the troubled namespaces would be alone in asking for the rate.
	if !c.places.hasFree(false) {
		return nil, 0
	}
	s := &search{Cleaner: c, now: c.Clock.Now(), readLife: c.Guard.ReadLife()}
	troubledFirst := c.turns.sinceTroubled >= turnsBeforeTroubled
	c.View.Read(func(snap *snapshot.Snapshot) {
		s.snap = snap
		c.edits.compareWith(snap.Rules())
		next = s.takeFromNextTenant(troubledFirst)
		if next == nil {
			next = s.takeFromNextTenant(!troubledFirst)
		}
	})
	if next == nil {
		return nil, s.wait
	}
	c.turns.sinceTroubled++
	if troubledFirst || next.inSidePlace {
		c.turns.sinceTroubled = 0
	}
	return next, 0
}

// takeFromNextTenant asks the tenants in turn for a removal, and each of a tenant's queues in turn. It
// looks either at the troubled namespaces, or at the others.
func (s *search) takeFromNextTenant(troubled bool) *removal {
	if !s.places.hasFree(troubled) {
		return nil
	}
	tenants := s.turns.tenants
	turn := &s.turns.turn
	if troubled {
		turn = &s.turns.troubledTurn
	}
	for range tenants {
		*turn++
		owner := tenants[*turn%len(tenants)]
		for range owner.queues {
			owner.turn++
			q := owner.queues[owner.turn%len(owner.queues)]
			if next := s.takeFromQueue(q, troubled); next != nil {
				return next
			}
		}
	}
	return nil
}

// takeFromQueue gives the queue's next removal, or nil.
func (s *search) takeFromQueue(q *queue, troubled bool) *removal {
	if left := q.delay.Left(s.now); left > 0 {
		s.lookAgainIn(left)
		return nil
	}
	for {
		index, found := s.findGroup(q, troubled)
		hasInvalidReservation := q.reservation.Count > 0 && !reservationIsValid(q, s.snap, s.now)
		if !found || q.lacksReservation() || hasInvalidReservation {
			s.askLedgerIfNeeded(q)
			return nil
		}
		if q.readingPolicy && s.now.Sub(q.policyReadAt) > s.readLife/policyReadExpiry {
			return nil
		}
		if wait := timeUntilToken(q.limiter, s.now); wait > 0 {
			s.lookAgainIn(wait)
			return nil
		}
		t := q.groups[index].throttle
		pod := q.take(index)
		changedOrGone := s.snap.Pod(pod.Pod.Namespace, pod.Pod.Name) != pod.Pod
		if !changedOrGone && s.removing[pod.Pod.UID] != pod.Pod {
			return s.begin(q, pod, t)
		}
	}
}

func (s *search) askLedgerIfNeeded(q *queue) {
	if !q.awaitsLedger && (q.removalsToReserve(s.now) > 0 || q.hasUnusedReservation(s.snap, s.now)) {
		s.askLedger(q)
	}
}

// findGroup finds the first group whose throttle allows a request now.
func (s *search) findGroup(q *queue, troubled bool) (index int, found bool) {
	slowPodsMayGo := troubled && q.hasBudgetForSlowPods()
	for index, g := range q.groups {
		t := g.throttle
		switch left := t.delay.Left(s.now); {
		case t.isTroubled() != troubled, t.inFlight >= t.limit, t.slow && !slowPodsMayGo:
		case s.edits.concern(t.key.namespace):
			s.Replan()
		case left > 0:
			s.lookAgainIn(left)
		default:
			return index, true
		}
	}
	return 0, false
}

// timeUntilToken gives zero if the limiter has a token now.
func timeUntilToken(limiter *rate.Limiter, now time.Time) time.Duration {
	missing := 1 - limiter.TokensAt(now)
	if limiter.Limit() == rate.Inf || missing <= 0 {
		return 0
	}
	seconds := missing / float64(limiter.Limit())
	return max(time.Duration(seconds*float64(time.Second)), minWait)
}

// begin counts a removal against every limit.
func (s *search) begin(q *queue, pod queuedPod, t *throttle) *removal {
	r := &removal{queue: q, policy: q.policy, pod: pod, throttle: t, inSidePlace: t.isTroubled(), policyReadAt: q.policyReadAt}
	q.limiter.AllowN(s.now, 1)
	q.inFlight++
	t.inFlight++
	t.usedAt = s.now
	s.places.add(r.inSidePlace, 1)
	s.removing[pod.Pod.UID] = pod.Pod
	if q.policy.CountsOpenings() {
		q.reservation.Count--
		r.chargedTo = q.reservation.Spend.Began.Time
	}
	if !q.readingPolicy && s.now.Sub(q.policyReadAt) > s.readLife/policyReadRenewal {
		q.readingPolicy = true
		r.readsPolicy = true
	}
	return r
}
