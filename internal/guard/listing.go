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
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// listing is the node policies, windows and pauses as the API server listed them.
type listing struct {
	rules *policy.Rules
	// versions identifies the specs that the rules were compiled from.
	versions []specVersion
	// expires is when it is no longer trusted.
	expires time.Time
	// invalidations is the guard's count when the listing began.
	invalidations uint64
}

type specVersion struct {
	uid        types.UID
	generation int64
}

// renewal is a listing that one caller makes, and that others wait for.
type renewal struct {
	// done is closed once err has been set, or the listing has been stored.
	done chan struct{}
	err  error
}

// lasts reports whether the listing can be trusted for that much longer.
func (g *Guard) lasts(listed *listing, margin time.Duration) bool {
	if listed == nil || listed.invalidations != g.invalidations.Load() {
		return false
	}
	return !g.Clock.Now().Add(margin).After(listed.expires)
}

// freshListing gives the latest listing, and renews it well before it expires, so that a steady stream
// of requests doesn't stop for each renewal.
func (g *Guard) freshListing(ctx context.Context) (*listing, error) {
	if listed := g.latest.Load(); g.lasts(listed, renewBefore) {
		return listed, nil
	}
	ctx, cancel := context.WithTimeout(ctx, MaxReadLife)
	defer cancel()
	for {
		current, isOurs := g.joinRenewal()
		if isOurs {
			return g.renew(ctx, current)
		}
		if listed := g.latest.Load(); g.lasts(listed, reuseMargin) {
			return listed, nil
		}
		select {
		case <-current.done:
		case <-ctx.Done():
			return nil, listingFailed(ctx.Err())
		}
		// A failure is shared, so that a server in trouble gets one request and not one from each caller.
		if current.err != nil {
			return nil, current.err
		}
		if listed := g.latest.Load(); g.lasts(listed, reuseMargin) {
			return listed, nil
		}
	}
}

// joinRenewal gives the renewal that is under way, or else begins one that the caller must make.
func (g *Guard) joinRenewal() (current *renewal, isOurs bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.renewal != nil {
		return g.renewal, false
	}
	g.renewal = &renewal{done: make(chan struct{})}
	return g.renewal, true
}

func (g *Guard) renew(ctx context.Context, current *renewal) (*listing, error) {
	listed, err := g.listRules(ctx, g.latest.Load())
	if err != nil {
		current.err = listingFailed(err)
	} else {
		g.latest.Store(listed)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.renewal = nil
	close(current.done)
	return listed, current.err
}

func listingFailed(err error) error { return fmt.Errorf("checking for a pause: %w", err) }

// listRules reads the rules from the API server. It compiles them only if they differ from the previous listing, which may be nil.
func (g *Guard) listRules(ctx context.Context, previous *listing) (*listing, error) {
	listed := &listing{invalidations: g.invalidations.Load()}
	began := g.Clock.Now()
	lists := []client.ObjectList{&v1alpha1.NodeRotationPolicyList{}, &v1alpha1.MaintenanceWindowList{}, &v1alpha1.DisruptionPauseList{}}
	err := parallel.Each(ctx, lists, func(list client.ObjectList) error { return g.Reader.List(ctx, list) })
	if err != nil {
		return nil, err
	}
	// A pause can be created just after the API server has made its answer. So the time that the answer
	// took is added to the time in which the pause goes unseen, but only as far as the server is known to be slow.
	ended := g.Clock.Now()
	g.listingLatency.Note(began, ended)
	took := min(ended.Sub(began), g.listingTime())
	listed.expires = began.Add(took + rulesLife)

	objects, err := itemsOf(lists)
	if err != nil {
		return nil, err
	}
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

func itemsOf(lists []client.ObjectList) (objects []client.Object, err error) {
	for _, list := range lists {
		err := meta.EachListItem(list, func(item runtime.Object) error {
			objects = append(objects, item.(client.Object))
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}
