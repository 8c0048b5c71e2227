package store

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/freshness"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// unavailableRetry is how often an optional kind that is needed, but missing or forbidden, is asked for again.
	unavailableRetry = 30 * time.Second
	// backoffReset is how long an attempt must last for the back-off to start again from its shortest delay.
	backoffReset = watchLife
)

// errRelist ends a list or a watch because a new list was asked for.
var errRelist = errors.New("a new list was asked for")

// wakeReason says why the feed of an optional kind is woken.
type wakeReason int

const (
	// checkIfNeeded means that the kind may have become needed.
	checkIfNeeded wakeReason = iota
	// retryNow also cuts short the delay after a failed list. Whoever edits the rules may just have granted the missing right.
	retryNow
)

// feed lists and watches one kind into the snapshot. One goroutine does both, in turn, so no event of
// an old watch can overwrite what a later list has found.
type feed struct {
	apiResource
	store   *Store
	tracked *freshness.Kind
	// synced is closed, and hasSynced set, after the first list, or once it is known that there will be none for now.
	synced    chan struct{}
	hasSynced bool
	wakes     chan wakeReason
	// resumeFrom is the resourceVersion from which to watch. It is "" if a list must come first.
	resumeFrom string
	backoff    wait.Backoff

	mu sync.Mutex
	// interrupt ends what the feed is doing, and has it list again. It is nil while that would gain nothing.
	interrupt context.CancelCauseFunc
}

func newFeed(store *Store, resource apiResource) *feed {
	return &feed{
		apiResource: resource,
		store:       store,
		tracked:     store.tracker.Kind(resource.kind),
		synced:      make(chan struct{}),
		backoff:     retryBackoff,
		wakes:       make(chan wakeReason, 1),
	}
}

func (f *feed) wake(reason wakeReason) {
	select {
	case f.wakes <- reason:
	default:
	}
}

func (f *feed) relist() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.interrupt != nil {
		f.interrupt(errRelist)
	}
}

func (f *feed) setInterrupt(interrupt context.CancelCauseFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interrupt = interrupt
}

func (f *feed) markSynced() {
	if !f.hasSynced {
		f.hasSynced = true
		close(f.synced)
	}
}

// run lists and watches until the context ends. It fails only if a required kind is missing or forbidden at the start.
func (f *feed) run(ctx context.Context) error {
	for {
		f.waitUntilNeeded(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := f.attempt(ctx); err != nil {
			return err
		}
	}
}

// attempt lists if it must, watches until that fails, and backs off.
func (f *feed) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	began := f.store.Clock.Now()
	err := f.listAndWatch(ctx, cancel)
	if f.store.Clock.Since(began) > backoffReset {
		f.backoff = retryBackoff
	}
	switch {
	case ctx.Err() != nil:
	case isMissingOrForbidden(err) && f.isOptional():
		f.tracked.StopWatching()
		f.resumeFrom = ""
		f.markUnseen(err)
		f.sleep(ctx, unavailableRetry)
	case isMissingOrForbidden(err) && !f.hasSynced:
		return err
	default:
		f.recordFailure(ctx, err)
		f.sleep(ctx, max(f.backoff.Step(), retryAfter(err)))
	}
	if ctx.Err() != nil {
		f.resumeFrom = ""
	}
	return nil
}

// listAndWatch always ends with an error.
func (f *feed) listAndWatch(ctx context.Context, interrupt context.CancelCauseFunc) error {
	f.setInterrupt(interrupt)
	if f.resumeFrom == "" {
		// A long list would never end if it were begun again each time that one is asked for. But the
		// list of pauses is short, and cannot wait for a request that hangs.
		if !f.isPauses() {
			f.setInterrupt(nil)
		}
		if err := f.list(ctx); err != nil {
			return err
		}
		f.setInterrupt(interrupt)
	}
	return f.watch(ctx)
}

// list makes the snapshot match a complete list.
func (f *feed) list(ctx context.Context) error {
	f.tracked.BeginList()
	version, err := pager{
		resource:  f.apiResource,
		client:    f.store.Client,
		namespace: f.store.Namespace,
		onObject:  f.put,
		onRetry:   func(err error) { f.recordFailure(ctx, err) },
	}.listAll(ctx)
	if err != nil {
		return err
	}
	f.store.Write(func(snap *snapshot.Snapshot, now time.Time) []snapshot.Change {
		changes := f.tracked.EndList(snap, version, now)
		if snap.Unseen[f.kind] != "" {
			delete(snap.Unseen, f.kind)
			changes = append(changes, snapshot.Change{Kind: snapshot.OtherChanged, Selectors: f.mayForbid})
		}
		return changes
	})
	f.resumeFrom = version
	f.markSynced()
	return nil
}

func (f *feed) put(object client.Object) {
	f.store.Write(func(snap *snapshot.Snapshot, now time.Time) []snapshot.Change {
		return f.tracked.Put(snap, object, now)
	})
}

func (f *feed) isPauses() bool {
	_, isPause := f.object.(*v1alpha1.DisruptionPause)
	return isPause
}

// recordFailure takes the error of a list or a watch that will be tried again.
func (f *feed) recordFailure(ctx context.Context, err error) {
	if !apierrors.IsResourceExpired(err) {
		log.FromContext(ctx).Info("A list or watch has failed; trying again", "kind", f.kind, "cause", err.Error())
	}
	switch {
	case f.tracked.IsWatched():
		since := f.store.Clock.Now()
		if silence, ok := errors.AsType[*silenceError](err); ok {
			since = silence.since
		}
		f.tracked.WatchFailed(since, err.Error())
	case f.isOptional():
		f.markUnseen(err)
	}
}

// markUnseen tells the planner why an optional kind cannot be listed. The rest of the controller doesn't wait for it.
func (f *feed) markUnseen(err error) {
	f.store.Write(func(snap *snapshot.Snapshot, _ time.Time) []snapshot.Change {
		if snap.Unseen[f.kind] == err.Error() {
			return nil
		}
		snap.Unseen[f.kind] = err.Error()
		return []snapshot.Change{{Kind: snapshot.OtherChanged}}
	})
	f.markSynced()
}

// waitUntilNeeded also returns when the context ends. A kind that has been listed stays watched, or its records would grow stale.
func (f *feed) waitUntilNeeded(ctx context.Context) {
	for ctx.Err() == nil && !f.tracked.IsWatched() && !f.isNeeded() {
		f.markSynced()
		select {
		case <-f.wakes:
		case <-ctx.Done():
		}
	}
}

func (f *feed) isNeeded() (needed bool) {
	if !f.isOptional() {
		return true
	}
	f.store.Read(func(snap *snapshot.Snapshot) { needed = f.neededBy(snap) })
	return needed
}

func (f *feed) sleep(ctx context.Context, delay time.Duration) {
	timeout := time.After(delay)
	for {
		select {
		case reason := <-f.wakes:
			if reason == retryNow {
				return
			}
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}
