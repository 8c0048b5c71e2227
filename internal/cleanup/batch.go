package cleanup

import (
	"context"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/ledger/ledgerclient"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// One goroutine writes the reservations and refunds of all policies, many in one write.

const (
	// batchInterval is the least time between two writes, unless one has a whole reservation's worth of removals.
	batchInterval = time.Second
	// restAfterBatch is how many times as long as a write took the ledger is then left alone. The writes
	// for nodes of another controller, which this one cannot see coming, fit into that time.
	restAfterBatch = 2
	maxRest        = 5 * batchInterval
	// maxWaitForNodes bounds the wait for our own writes for nodes, which in a large fleet may never all have ended.
	maxWaitForNodes = 5 * time.Second
	// batchPoll is how often a batch that waits looks whether it may go.
	batchPoll = 20 * time.Millisecond
	// sweepInterval is how often the cache is searched for accounts that have ended.
	sweepInterval = 10 * time.Second
	// batchTimeout leaves each write its full time, even after a read and a write that lost its compare-and-swap.
	batchTimeout = guard.MaxReadLife + 2*guard.RequestTimeout
	// refundTimeout is how long the last refunds may delay a shutdown.
	refundTimeout = 2 * time.Second
)

var ledgerBackoff = backoff.Limits{First: batchInterval, Longest: 30 * time.Second}

// pendingBatch is what waits for the next write to the ledger.
type pendingBatch struct {
	queues []*queue
	// refunds are from writes that were rejected.
	refunds []ledgerclient.Reservation
	// failure says why the last write failed, or is "".
	failure string
}

// askLedger puts a queue in the next batch. What it needs is worked out when that is written.
func (c *Cleaner) askLedger(q *queue) {
	if !q.awaitsLedger {
		q.awaitsLedger = true
		c.pending.queues = append(c.pending.queues, q)
		c.mayReserve.notify()
	}
}

// writeBatches runs until the context ends.
func (c *Cleaner) writeBatches(ctx context.Context) {
	var delay backoff.Delay
	var lastWrite time.Time
	for ctx.Err() == nil {
		c.mayReserve.await(ctx, sweepInterval)
		c.gather(ctx, lastWrite)
		batch, askers := c.takeBatch()
		if len(batch.Wants)+len(batch.Refunds) == 0 && !c.Ledger.HasEndedAccounts() {
			continue
		}

		began := c.Clock.Now()
		reserved, err := c.writeBatch(ctx, batch)
		c.recordBatch(ctx, batch, askers, reserved, err)
		lastWrite = c.Clock.Now()
		if err == nil {
			delay.Reset()
			sleep(ctx, min(restAfterBatch*lastWrite.Sub(began), maxRest))
		} else {
			delay.Grow(ledgerBackoff, lastWrite)
			sleep(ctx, delay.Left(lastWrite))
		}
	}
}

// gather waits for more queues to join the batch, and then for the writes for nodes, which go first.
func (c *Cleaner) gather(ctx context.Context, lastWrite time.Time) {
	for ctx.Err() == nil && c.Clock.Since(lastWrite) < batchInterval && !c.batchIsFull() {
		sleep(ctx, batchPoll)
	}
	began := c.Clock.Now()
	for ctx.Err() == nil && c.Ledger.IsWritingForNodes() && c.Clock.Since(began) < maxWaitForNodes {
		sleep(ctx, batchPoll)
	}
}

func (c *Cleaner) batchIsFull() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Clock.Now()
	wanted := 0
	for _, q := range c.pending.queues {
		wanted += min(q.removalsToReserve(now), q.unreserved)
	}
	return wanted >= maxReservation
}

// takeBatch gives what to write, and the queue behind each of its wants.
func (c *Cleaner) takeBatch() (batch ledgerclient.Batch, askers []*queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Clock.Now()
	batch.Refunds = c.pending.refunds
	c.View.Read(func(snap *snapshot.Snapshot) {
		for _, q := range c.pending.queues {
			if q.hasUnusedReservation(snap, now) {
				batch.Refunds = append(batch.Refunds, q.reservation)
				q.reservation.Count = 0
				q.budgetUsedUp = false
			}
			count := q.removalsToReserve(now)
			q.awaitsLedger = count > 0
			if count > 0 {
				batch.Wants = append(batch.Wants, ledgerclient.Want{Policy: q.policy, Count: count})
				askers = append(askers, q)
			}
		}
	})
	c.pending.queues = nil
	c.pending.refunds = nil
	return batch, askers
}

func (c *Cleaner) writeBatch(ctx context.Context, batch ledgerclient.Batch) ([]ledgerclient.Reservation, error) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	overdue := time.AfterFunc(ledgerclient.OverdueAfter, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if ctx.Err() == nil {
			c.setFailure(&c.pending.failure, ledgerclient.DescribeFailure(ledgerclient.ErrOverdue))
		}
	})
	defer overdue.Stop()
	return c.Ledger.Reserve(ctx, batch)
}

func (c *Cleaner) recordBatch(ctx context.Context, batch ledgerclient.Batch, askers []*queue, reserved []ledgerclient.Reservation, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.mayRemove.notify()
	for _, q := range askers {
		q.awaitsLedger = false
	}
	if err == nil {
		c.setFailure(&c.pending.failure, "")
		for i, q := range askers {
			c.addReservation(q, reserved[i])
		}
		return
	}

	c.pending.failure = ledgerclient.DescribeFailure(err)
	c.Replan()
	if wasRejected(err) {
		c.pending.refunds = batch.Refunds
	} else {
		logLostRefunds(ctx, batch, err)
	}
}

func (c *Cleaner) addReservation(q *queue, reserved ledgerclient.Reservation) {
	if reserved.Count == 0 {
		q.budgetUsedUp = true
		// The next plan says whether to ask again. If its cache is stale, it keeps saying yes, hence the delay.
		q.delay.Grow(queueBackoff, c.Clock.Now())
		c.Replan()
		return
	}
	// Removals that had no effect may have been returned during the write.
	if reserved.Spend.Began.Equal(&q.reservation.Spend.Began) && reserved.Limit == q.reservation.Limit {
		reserved.Count += q.reservation.Count
	} else if q.reservation.Count > 0 {
		c.pending.refunds = append(c.pending.refunds, q.reservation)
	}
	q.reservation = reserved
	// A plan that came during the write may have left the queue with no pods, and so with no turn in which to give this back.
	if len(q.groups) == 0 {
		c.askLedger(q)
	}
}

// refundAll gives back what is left of every reservation, and waits for the answer.
func (c *Cleaner) refundAll(ctx context.Context) {
	c.mu.Lock()
	for _, q := range c.queues {
		q.groups = nil
		c.askLedger(q)
	}
	c.mu.Unlock()
	batch, _ := c.takeBatch()
	if len(batch.Refunds) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, refundTimeout)
	defer cancel()
	if _, err := c.Ledger.Reserve(ctx, batch); err != nil {
		logLostRefunds(ctx, batch, err)
	}
}

func logLostRefunds(ctx context.Context, batch ledgerclient.Batch, err error) {
	for _, unused := range batch.Refunds {
		log.FromContext(ctx).Info("Reserved removals may be lost for this opening", "policy", unused.Policy, "count", unused.Count, "cause", err.Error())
	}
}
