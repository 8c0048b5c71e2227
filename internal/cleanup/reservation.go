package cleanup

import (
	"context"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// budget.maxPerWindow must hold across crashes, but a write to the ledger for each pod would be too
// slow. So a queue has removals charged in advance, and gives back those that it doesn't use.

const (
	// maxReservation is how many removals one write reserves for a policy, and so how many a crash can lose.
	maxReservation = 100
	// maxReservedSeconds limits a reservation to what the policy's rate uses in that time. At a slow
	// rate, a full one would count as spent long before its pods were removed.
	maxReservedSeconds = 10
)

// reservationIsValid is false once the limit has changed, the ledger has begun another count, or a new opening has begun.
func reservationIsValid(q *queue, snap *snapshot.Snapshot, now time.Time) bool {
	if q.reservation.Limit != q.policy.PerWindow {
		return false
	}
	stored := snap.Ledger.Accounts[ledger.PodAccount(q.policy.Name)].Spend
	if stored != nil && stored.Began.After(q.reservation.Spend.Began.Time) {
		return false
	}
	charged := ledger.Account{Spend: &q.reservation.Spend}
	return charged.Current(q.policy.Hours.Calendar, now) != nil
}

// removalsInSight counts the removals that the queue could begin soon, up to what one reservation may have.
// A troubled namespace counts for as many as its throttle allows at once.
func (q *queue) removalsInSight(now time.Time) (count int) {
	for _, g := range q.groups {
		switch t := g.throttle; {
		case !t.isTroubled():
			count += len(g.pods)
		case t.delay.Left(now) == 0:
			count += min(len(g.pods), max(0, t.limit-t.inFlight))
		}
		if count >= maxReservation {
			break
		}
	}
	perSecond := min(q.policy.PerSecond, maxReservation) // An unlimited rate would overflow below.
	usableSoon := max(1, perSecond*maxReservedSeconds)
	return min(count, usableSoon, maxReservation)
}

// hasUnusedReservation reports whether the queue has a reservation that it cannot use, or has no pod for.
func (q *queue) hasUnusedReservation(snap *snapshot.Snapshot, now time.Time) bool {
	if q.reservation.Count == 0 {
		return false
	}
	idle := q.inFlight == 0 && q.removalsInSight(now) == 0
	return idle || !reservationIsValid(q, snap, now)
}

// removalsToReserve gives how many removals to ask the ledger for now.
func (q *queue) removalsToReserve(now time.Time) int {
	if !q.lacksReservation() || q.budgetUsedUp {
		return 0
	}
	return q.removalsInSight(now)
}

// returnCharge puts a removal that had no effect back into its queue's reservation, unless another count has begun.
func (r *removal) returnCharge() {
	reservation := &r.queue.reservation
	if !r.chargedTo.IsZero() && r.chargedTo.Equal(reservation.Spend.Began.Time) {
		reservation.Count++
	}
}

// returnChargeIfPodStays is for a request that may have been carried out. It waits until the API server must have
// given up on it, and looks. Otherwise a namespace whose requests time out would use up a maxPerWindow that it shares.
func (c *Cleaner) returnChargeIfPodStays(ctx context.Context, r *removal) {
	if !sleep(ctx, guard.RequestTimeout) {
		return
	}
	live, err := c.readPod(ctx, r.pod.Pod)
	if err != nil || live.UID != r.pod.Pod.UID.Unpack() || live.DeletionTimestamp != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r.returnCharge()
	c.askLedger(r.queue)
	c.mayRemove.notify()
}
