package guard

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// listing is the node policies, windows and pauses as the API server listed them.
type listing struct {
	rules *policy.Rules
	// versions identifies the specs that the rules were compiled from.
	versions []specVersion
	// startedAt is when the first list request was sent, and pausesListedAt when the last was.
	startedAt, pausesListedAt time.Time
	// invalidations is the guard's count when the listing began.
	invalidations uint64
}

type specVersion struct {
	uid        types.UID
	generation int64
}

// isFresh reports whether the listing's pauses are at most maxAge old. Its policies and windows may
// be older by ReadLife, like the caller's own reads.
func (g *Guard) isFresh(listed *listing, maxAge time.Duration) bool {
	if listed == nil || listed.invalidations != g.invalidations.Load() {
		return false
	}
	return g.Clock.Since(listed.pausesListedAt) <= maxAge && g.Clock.Since(listed.startedAt) <= maxAge+MinReadLife
}

// freshListing gives the latest listing, and renews it well before it expires, so that a steady stream
// of requests doesn't stop for each renewal.
func (g *Guard) freshListing(ctx context.Context) (*listing, error) {
	listed := g.latest.Load()
	if g.isFresh(listed, renewAfter) {
		return listed, nil
	}
	if !g.renewing.TryLock() {
		if g.isFresh(listed, reuseLimit) {
			return listed, nil
		}
		g.renewing.Lock()
	}
	defer g.renewing.Unlock()

	// Another caller may have renewed it while this one waited for the lock.
	listed = g.latest.Load()
	if g.isFresh(listed, renewAfter) {
		return listed, nil
	}
	renewed, err := g.listRules(ctx, listed)
	if err != nil {
		return nil, fmt.Errorf("checking for a pause: %w", err)
	}
	g.latest.Store(renewed)
	return renewed, nil
}

// listRules reads the rules from the API server. It compiles them only if they differ from the previous listing, which may be nil.
func (g *Guard) listRules(ctx context.Context, previous *listing) (*listing, error) {
	listed := &listing{invalidations: g.invalidations.Load(), startedAt: g.Clock.Now()}
	policies, err := g.list(ctx, &v1alpha1.NodeRotationPolicyList{})
	if err != nil {
		return nil, err
	}
	windows, err := g.list(ctx, &v1alpha1.MaintenanceWindowList{})
	if err != nil {
		return nil, err
	}
	// Pauses must be the freshest, so they come last. Otherwise the other lists could use up RulesLife on a slow server.
	listed.pausesListedAt = g.Clock.Now()
	pauses, err := g.list(ctx, &v1alpha1.DisruptionPauseList{})
	if err != nil {
		return nil, err
	}

	objects := slices.Concat(policies, windows, pauses)
	for _, object := range objects {
		listed.versions = append(listed.versions, specVersion{object.GetUID(), object.GetGeneration()})
	}
	if previous != nil && slices.Equal(previous.versions, listed.versions) {
		listed.rules = previous.rules
		return listed, nil
	}
	var set policy.Set
	for _, object := range objects {
		set.Put(object)
	}
	listed.rules = set.Rules()
	return listed, nil
}

func (g *Guard) list(ctx context.Context, list client.ObjectList) (objects []client.Object, err error) {
	if err := g.Reader.List(ctx, list); err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(client.Object))
		return nil
	})
	return objects, err
}
