// Package ledgerclient makes every write to the ledger, each as a compare-and-swap.
package ledgerclient

import (
	"context"
	"errors"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// ErrNotReady means that the ledger is missing or is being rebuilt.
var ErrNotReady = errors.New("the ledger is not ready")

// maxAttempts is how often a write is tried while other writers keep coming between its read and itself.
const maxAttempts = 10

// Client reads and writes the ledger.
type Client struct {
	API       client.Client
	View      snapshot.Reader
	Clock     clock.PassiveClock
	Namespace string
	// OnUpdate, if set, is told the result of each write that Update makes.
	OnUpdate func(error)

	// lastWritten is the answer to our last write. It is usually the latest ledger, which saves a read.
	lastWritten atomic.Pointer[ledger.Ledger]
	// nodeWrites counts the calls of Commit and Update that are under way.
	nodeWrites atomic.Int32
	updates    updateQueue
}

// Get reads the ledger from the API server.
func (c *Client) Get(ctx context.Context) (*ledger.Ledger, error) {
	stored := &ledger.Ledger{}
	err := c.API.Get(ctx, client.ObjectKey{Name: ledger.Name}, stored)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if !stored.Ready {
		return nil, ErrNotReady
	}
	return stored, nil
}

// IsWritingForNodes reports whether a write for the planner or a rotation is under way. Clean-up lets those go first.
func (c *Client) IsWritingForNodes() bool { return c.nodeWrites.Load() > 0 }

// Commit writes an edited ledger. It fails with a conflict if anything that concerns nodes has been written since
// the version that was edited, which is what keeps the budget. What clean-up has written meanwhile is kept.
func (c *Client) Commit(ctx context.Context, updated *ledger.Ledger) error {
	c.nodeWrites.Add(1)
	defer c.nodeWrites.Add(-1)
	c.prune(updated)
	if last := c.lastWritten.Load(); last != nil && last.FollowsByCleanupAlone(updated) {
		updated.Rebase(last)
	}
	for attempt := 1; ; attempt++ {
		err := c.write(ctx, updated)
		if !apierrors.IsConflict(err) || attempt == maxAttempts {
			return err
		}
		later := c.findCleanupSince(ctx, updated)
		if later == nil {
			return err
		}
		updated.Rebase(later)
	}
}

// findCleanupSince gives a later version of a ledger that only clean-up has written to, or nil.
func (c *Client) findCleanupSince(ctx context.Context, earlier *ledger.Ledger) *ledger.Ledger {
	later := c.lastWritten.Load()
	if later == nil || later.UID != earlier.UID || later.Generation <= earlier.Generation {
		// The write that came between is another controller's, or its answer has not reached us yet.
		var err error
		if later, err = c.Get(ctx); err != nil {
			return nil
		}
	}
	if !later.FollowsByCleanupAlone(earlier) {
		return nil
	}
	return later
}

func (c *Client) write(ctx context.Context, updated *ledger.Ledger) error {
	if err := c.API.Update(ctx, updated); err != nil {
		return err
	}
	c.lastWritten.Store(updated.DeepCopy())
	return nil
}

// retryOnConflict reads the ledger and calls write with it, until that meets no conflict.
func (c *Client) retryOnConflict(ctx context.Context, write func(latest *ledger.Ledger) error) (err error) {
	var triedVersion string
	for range maxAttempts {
		latest, readErr := c.Get(ctx)
		if readErr != nil {
			return readErr
		}
		if err != nil && latest.ResourceVersion == triedVersion {
			// No one came between, so the conflict was a refusal under that code, and would only be repeated.
			return err
		}
		triedVersion = latest.ResourceVersion
		err = write(latest)
		if !apierrors.IsConflict(err) {
			return err
		}
	}
	return err
}
