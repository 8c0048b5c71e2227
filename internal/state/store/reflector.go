package store

import (
	"cmp"
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// watch runs client-go's reflector from resumeFrom, until it gives up. The reflector applies events,
// follows bookmarks, renews a watch that the server has closed, and backs off while it is throttled or
// cannot connect.
//
// It is not left to list. Its pager gathers every page before it hands over any, and starts again
// when one fails. Its streaming list gathers every object too, and not every supported server has it.
func (f *feed) watch(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	listed := &metav1.List{ListMeta: metav1.ListMeta{ResourceVersion: f.resumeFrom}}
	source := withoutStreamingList{&cache.ListWatch{
		// The objects are in the snapshot already, so the reflector's list has only their version.
		ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) { return listed, nil },
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return f.startWatch(ctx, options, stop)
		},
	}}
	reflector := cache.NewReflectorWithOptions(source, nil, reflectorStore{f}, cache.ReflectorOptions{
		Name:            f.kind,
		TypeDescription: f.kind,
		Backoff:         new(retryBackoff),
	})
	err := reflector.ListAndWatchWithContext(ctx)
	// The reflector gives no error if it is stopped, or if a watch ends as soon as it begins.
	err = cmp.Or(context.Cause(ctx), err, errWatchEndsAtOnce)

	// Left to itself, the reflector would list again after any error. That costs a large cluster minutes, and
	// restarts the timers of empty nodes. So the watch is resumed, for as long as the server has that version.
	f.resumeFrom = reflector.LastSyncResourceVersion()
	if isExpired(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		f.resumeFrom = ""
	}
	return err
}

type withoutStreamingList struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported is what the reflector asks its source.
func (withoutStreamingList) IsWatchListSemanticsUnSupported() bool { return true }

// reflectorStore passes a reflector's events to the snapshot.
type reflectorStore struct{ feed *feed }

func (s reflectorStore) Add(object any) error { return s.Update(object) }

func (s reflectorStore) Update(object any) error {
	s.announcePause()
	s.feed.put(object.(client.Object))
	return nil
}

func (s reflectorStore) Delete(object any) error {
	s.announcePause()
	s.feed.store.Write(func(snap *snapshot.Snapshot, now time.Time) []snapshot.Change {
		return s.feed.tracked.Remove(snap, object.(client.Object), now)
	})
	return nil
}

// Replace is only ever given an empty list.
func (reflectorStore) Replace([]any, string) error { return nil }

// Resync is never called, since the reflector has no resync period.
func (reflectorStore) Resync() error { return nil }

func (s reflectorStore) announcePause() {
	if s.feed.isPauses() && s.feed.store.OnPause != nil {
		s.feed.store.OnPause()
	}
}
