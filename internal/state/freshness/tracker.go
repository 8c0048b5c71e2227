// Package freshness keeps the evidence of whether a snapshot is in step with the API server: how each
// watch is doing, and where live reads have disagreed with it. The loop "cache" acts on that evidence.
package freshness

import (
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Tracker has the evidence for each kind in one snapshot.
type Tracker struct {
	// OnNews, if set, is told of a kind whose Verdict may have changed, or that has a new Doubt. It must
	// not block, nor read the snapshot. Set it before the first list.
	OnNews func(kind string)

	view   snapshot.Reader
	clock  clock.PassiveClock
	kinds  []*Kind
	byName map[string]*Kind
}

// NewTracker takes an empty object of each kind.
func NewTracker(view snapshot.Reader, clock clock.PassiveClock, objects ...client.Object) *Tracker {
	t := &Tracker{view: view, clock: clock, byName: map[string]*Kind{}}
	for _, object := range objects {
		kind := newKind(t, object)
		t.kinds = append(t.kinds, kind)
		t.byName[kind.Name] = kind
	}
	return t
}

// Kind gives nil for a kind that the snapshot doesn't hold.
func (t *Tracker) Kind(name string) *Kind { return t.byName[name] }

// KindOf gives the kind of an object, or nil.
func (t *Tracker) KindOf(object client.Object) *Kind { return t.Kind(kindName(object)) }

// Watched names the kinds that have been listed, and are meant to be watched.
func (t *Tracker) Watched() (names []string) {
	for _, kind := range t.kinds {
		if kind.IsWatched() {
			names = append(names, kind.Name)
		}
	}
	return names
}

// kindName falls back on the Go type, since clients leave the kind of a typed object empty.
func kindName(object runtime.Object) string {
	if name := object.GetObjectKind().GroupVersionKind().Kind; name != "" {
		return name
	}
	return reflect.TypeOf(object).Elem().Name()
}
