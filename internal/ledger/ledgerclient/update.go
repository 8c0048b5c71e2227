package ledgerclient

import (
	"context"
	"sync"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
)

// Rotations that each wrote the ledger for themselves would keep losing their compare-and-swap to each other, which
// on a slow API server takes minutes. So the changes that come during one write all share the next.

// update is one call of Update.
type update struct {
	// mu is held while the change runs, which makes no request.
	mu sync.Mutex
	// change is nil once its caller has stopped waiting.
	change func(*ledger.Ledger) bool
}

func (u *update) applyTo(latest *ledger.Ledger) (changed bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.change != nil && u.change(latest)
}

func (u *update) withdraw() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.change = nil
}

// updateGroup is the updates that share one write, which the caller of the first makes.
type updateGroup struct {
	updates []*update
	// previous is the done channel of the group before this one, or nil.
	previous <-chan struct{}
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// updateQueue puts each update in a group.
type updateQueue struct {
	mu sync.Mutex
	// open is the group that has not begun its read, or nil.
	open     *updateGroup
	lastDone <-chan struct{}
}

func (q *updateQueue) join(u *update) (group *updateGroup, isFirst bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	isFirst = q.open == nil
	if isFirst {
		q.open = &updateGroup{previous: q.lastDone, done: make(chan struct{})}
		q.lastDone = q.open.done
	}
	q.open.updates = append(q.open.updates, u)
	return q.open, isFirst
}

// closeGroup sends later updates to the next group. So each change sees a ledger that was read after its call began.
func (q *updateQueue) closeGroup() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.open = nil
}

// Update applies a change to the latest ledger, again if another writer came between. The change reports whether
// it changed anything. It may run on another goroutine, but never after Update has returned.
func (c *Client) Update(ctx context.Context, change func(*ledger.Ledger) bool) error {
	c.nodeWrites.Add(1)
	defer c.nodeWrites.Add(-1)
	own := &update{change: change}
	defer own.withdraw()
	group, isFirst := c.updates.join(own)
	if isFirst {
		defer close(group.done)
		group.err = c.writeGroup(ctx, group)
		return group.err
	}
	select {
	case <-group.done:
		return group.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) writeGroup(ctx context.Context, group *updateGroup) error {
	if group.previous != nil {
		select {
		case <-group.previous:
		case <-ctx.Done():
		}
	}
	c.updates.closeGroup()
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.retryOnConflict(ctx, func(latest *ledger.Ledger) error {
		anyChanged := false
		for _, u := range group.updates {
			changed := u.applyTo(latest)
			anyChanged = anyChanged || changed
		}
		if !anyChanged {
			return nil
		}
		err := c.Commit(ctx, latest)
		if c.OnUpdate != nil {
			c.OnUpdate(err)
		}
		return err
	})
}

// UpdateGrant is Update for one grant. It does nothing if the grant is gone.
func (c *Client) UpdateGrant(ctx context.Context, rotation string, change func(*ledger.Ledger, *ledger.Grant) bool) error {
	return c.Update(ctx, func(latest *ledger.Ledger) bool {
		grant := latest.Grant(rotation)
		if grant == nil {
			return false
		}
		return change(latest, grant)
	})
}
