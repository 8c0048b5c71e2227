package store

import (
	"context"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// loadTries is how often Load tries one page. Someone is waiting, so it gives up within seconds.
const loadTries = 5

// Load lists the cluster once, for a command that runs the planner itself.
func Load(ctx context.Context, c client.WithWatch, now time.Time) (*snapshot.Snapshot, error) {
	l := &loader{client: c, now: now, snap: snapshot.New(now)}
	// What may forbid is read even if no policy in the cluster needs it, since a policy in a file may.
	dependsOnOthers := func(r apiResource) bool { return r.isOptional() && !r.mayForbid }
	if err := l.listSideBySide(ctx, slices.DeleteFunc(resources(), dependsOnOthers)); err != nil {
		return nil, err
	}
	var optional []apiResource
	for _, r := range resources() {
		switch {
		case !dependsOnOthers(r):
		case r.inControllerNamespace && l.snap.Ledger.ControllerNamespace == "":
			l.snap.Unseen[r.kind] = "no controller has recorded its namespace yet"
		case r.inControllerNamespace || r.neededBy(l.snap):
			// So are CronJobs.
			optional = append(optional, r)
		}
	}
	if err := l.listSideBySide(ctx, optional); err != nil {
		return nil, err
	}
	l.snap.AdoptStatus(now)
	return l.snap, nil
}

type loader struct {
	client client.WithWatch
	now    time.Time

	mu   sync.Mutex
	snap *snapshot.Snapshot
}

// listSideBySide gives the error of the first kind that has one, and not the error that came first, so that it is always the same.
func (l *loader) listSideBySide(ctx context.Context, kinds []apiResource) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	namespace := l.snap.Ledger.ControllerNamespace
	var results []chan error
	for _, r := range kinds {
		result := make(chan error, 1)
		results = append(results, result)
		go func() { result <- l.list(ctx, r, namespace) }()
	}
	for _, result := range results {
		if err := <-result; err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) list(ctx context.Context, r apiResource, namespace string) error {
	_, err := pager{resource: r, client: l.client, namespace: namespace, onObject: l.put, maxTries: loadTries}.listAll(ctx)
	if !r.isOptional() || !isMissingOrForbidden(err) {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snap.Unseen[r.kind] = err.Error()
	return nil
}

func (l *loader) put(object client.Object) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.snap.Put(object, l.now)
}
