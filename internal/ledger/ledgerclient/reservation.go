package ledgerclient

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Reservation is a number of pod removals that have been charged to a policy in advance.
type Reservation struct {
	// Policy is the policy's name.
	Policy string
	Count  int
	// Spend is the count that was charged, and Limit the maxPerWindow that it was charged against.
	Spend ledger.Spend
	Limit int
}

// Want asks for up to Count removals for a policy that sets maxPerWindow.
type Want struct {
	Policy *policy.CleanupPolicy
	Count  int
}

// Batch is what clean-up has for one write.
type Batch struct {
	// Refunds are what is left of earlier reservations. They must not be sent again after a write that may
	// have been carried out, since that would raise the budget.
	Refunds []Reservation
	Wants   []Want
}

// Reserve makes one write for a whole batch, in which it also drops the accounts that have ended. It gives a
// reservation for each of the wants, in their order. One with no Count means that the ledger has nothing to give.
func (c *Client) Reserve(ctx context.Context, batch Batch) (reserved []Reservation, err error) {
	var changed bool
	applyAndWrite := func(latest *ledger.Ledger) error {
		reserved, changed = c.apply(batch, latest)
		if !changed {
			return nil
		}
		return c.writeForCleanup(ctx, latest)
	}

	// Our last write saves a read, but only a write can show that it is still the latest.
	if last := c.lastWritten.Load(); last != nil {
		err = applyAndWrite(last.DeepCopy())
	}
	if !changed || apierrors.IsConflict(err) {
		err = c.retryOnConflict(ctx, applyAndWrite)
	}
	if err != nil {
		return nil, err
	}
	return reserved, nil
}

func (c *Client) apply(batch Batch, latest *ledger.Ledger) (reserved []Reservation, changed bool) {
	// The ledger stores microseconds. A refund compares this time with the stored one, so they must be equal.
	now := c.Clock.Now().Truncate(time.Microsecond)
	for _, unused := range batch.Refunds {
		key := ledger.PodAccount(unused.Policy)
		if _, exists := latest.Accounts[key]; exists {
			latest.Edit(key, func(account *ledger.Account) { account.Refund(unused.Spend.Began.Time, unused.Count) })
			changed = true
		}
	}

	var rules *policy.Rules
	c.View.Read(func(s *snapshot.Snapshot) { rules = s.Rules() })
	for _, key := range latest.EndedCleanupAccounts(rules, now) {
		delete(latest.Accounts, key)
		changed = true
	}

	accounts := latest.CleanupAccounts(now)
	for _, want := range batch.Wants {
		reservation := Reservation{Policy: want.Policy.Name, Limit: want.Policy.PerWindow}
		reservation.Count = accounts.Charge(want.Policy, want.Count)
		if reservation.Count > 0 {
			reservation.Spend = *accounts.Of(want.Policy).Spend
			changed = true
		}
		reserved = append(reserved, reservation)
	}
	return reserved, changed
}

// writeForCleanup writes a ledger in which nothing has been changed but the accounts of clean-up policies.
func (c *Client) writeForCleanup(ctx context.Context, updated *ledger.Ledger) error {
	updated.CleanupWrites++
	return c.write(ctx, updated)
}

// HasEndedAccounts reports whether the cache shows accounts that Reserve would drop.
func (c *Client) HasEndedAccounts() bool {
	var stored *ledger.Ledger
	var rules *policy.Rules
	c.View.Read(func(s *snapshot.Snapshot) {
		stored = s.Ledger
		rules = s.Rules()
	})
	return len(stored.EndedCleanupAccounts(rules, c.Clock.Now())) > 0
}
