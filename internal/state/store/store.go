// Package store keeps a snapshot in step with the cluster. It takes the place of informers, which
// would keep every whole Pod: here each object becomes a small record as it arrives.
package store

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/freshness"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Store is a snapshot that watches keep current.
type Store struct {
	Client client.WithWatch
	// Namespace is the controller's.
	Namespace string
	Clock     clock.PassiveClock
	// OnChange is called for each change once the store has synced, from several goroutines. It may Read.
	OnChange func(snapshot.Change)
	// OnPause is called as soon as a DisruptionPause arrives. OnChange comes later, since the write to
	// the snapshot may have to wait for a reader.
	OnPause func()

	initOnce sync.Once
	mu       sync.RWMutex
	snap     *snapshot.Snapshot
	// synced is closed, and hasSynced set, once every kind has been listed.
	synced    chan struct{}
	hasSynced atomic.Bool
	tracker   *freshness.Tracker
	feeds     map[string]*feed
	// optional has the feeds of the kinds that are read only where they are needed, and required the rest.
	required, optional []*feed
}

func (s *Store) init() {
	s.initOnce.Do(func() {
		s.snap = snapshot.New(s.Clock.Now())
		s.synced = make(chan struct{})
		var objects []client.Object
		for _, resource := range resources() {
			objects = append(objects, resource.object)
		}
		s.tracker = freshness.NewTracker(s, s.Clock, objects...)
		s.feeds = map[string]*feed{}
		for _, resource := range resources() {
			f := newFeed(s, resource)
			s.feeds[f.kind] = f
			if f.mayForbid {
				s.snap.Unseen[f.kind] = snapshot.NotListedYet
			}
			if f.isOptional() {
				s.optional = append(s.optional, f)
			} else {
				s.required = append(s.required, f)
			}
		}
	})
}

// Synced is closed once every kind has been listed.
func (s *Store) Synced() <-chan struct{} {
	s.init()
	return s.synced
}

// Read implements snapshot.Reader.
func (s *Store) Read(read func(*snapshot.Snapshot)) {
	s.init()
	s.mu.RLock()
	defer s.mu.RUnlock()
	read(s.snap)
}

// Write changes the snapshot, and passes the changes that write gives to OnChange.
func (s *Store) Write(write func(*snapshot.Snapshot, time.Time) []snapshot.Change) {
	s.init()
	s.mu.Lock()
	changes := write(s.snap, s.Clock.Now())
	s.mu.Unlock()
	if !s.hasSynced.Load() {
		return
	}
	for _, change := range changes {
		// A policy or a node is what can make an optional kind needed.
		switch change.Kind {
		case snapshot.NodeRulesChanged:
			s.wakeOptional(retryNow)
		case snapshot.NodeChanged:
			s.wakeOptional(checkIfNeeded)
		}
		if change.Kind != snapshot.Unchanged && s.OnChange != nil {
			s.OnChange(change)
		}
	}
}

func (s *Store) wakeOptional(reason wakeReason) {
	for _, f := range s.optional {
		f.wake(reason)
	}
}

// Tracker gives the evidence of whether the snapshot is in step with the API server.
func (s *Store) Tracker() *freshness.Tracker {
	s.init()
	return s.tracker
}

// Relist ends the watch of a kind, and has it listed again. A list that is under way goes on. It doesn't block.
func (s *Store) Relist(kind string) {
	s.init()
	s.feeds[kind].relist()
}

// ListVersions gives the names and resourceVersions of one page of a kind, from the API server.
func (s *Store) ListVersions(ctx context.Context, kind, namespace string, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	s.init()
	resource := s.feeds[kind].apiResource
	request := pageRequest{resource: resource, namespace: cmp.Or(resource.scope(s.Namespace), namespace), options: options, onlyVersions: true}
	page := &metav1.PartialObjectMetadataList{}
	var err error
	page.ListMeta, err = readerFor(s.Client).readPage(ctx, request, func(object client.Object) {
		version := metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}
		page.Items = append(page.Items, metav1.PartialObjectMetadata{ObjectMeta: version})
	})
	return page, err
}

// Run lists and watches until the context ends. It fails only if a kind that it needs is missing or
// forbidden at the start.
func (s *Store) Run(ctx context.Context) error {
	s.init()
	group, ctx := errgroup.WithContext(ctx)
	// The optional kinds come last, since the others say whether they are needed.
	for _, feeds := range [][]*feed{s.required, s.optional} {
		for _, f := range feeds {
			group.Go(func() error { return f.run(ctx) })
		}
		for _, f := range feeds {
			select {
			case <-f.synced:
			case <-ctx.Done():
				return group.Wait()
			}
		}
	}
	s.hasSynced.Store(true)
	close(s.synced)
	s.wakeOptional(checkIfNeeded)
	return group.Wait()
}
