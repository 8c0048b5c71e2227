package freshness

import (
	"path"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// maxDoubts bounds the doubts about one kind, and so the reads that settle them. One is enough to find a stale cache.
const maxDoubts = 8

// Doubt is an object about which a live read and the snapshot have disagreed. Any event for the object ends it.
//
// One disagreement proves nothing, since a read and an event can overtake each other. A second read,
// made while no event has come, shows that the snapshot is behind. From then on the watch is late.
type Doubt struct {
	Name     types.NamespacedName
	RaisedAt time.Time

	// confirmedAt is when a second read disagreed too, and contradiction says how.
	confirmedAt   time.Time
	contradiction string
}

// raiseDoubt needs mu.
func (k *Kind) raiseDoubt(name types.NamespacedName) {
	if k.listedAt.IsZero() || len(k.doubts) == maxDoubts || k.indexOfDoubt(name) >= 0 {
		return
	}
	k.doubts = append(k.doubts, &Doubt{Name: name, RaisedAt: k.tracker.clock.Now()})
	if len(k.doubts) == 1 {
		k.notify()
	}
}

func (k *Kind) indexOfDoubt(name types.NamespacedName) int {
	return slices.IndexFunc(k.doubts, func(doubt *Doubt) bool { return doubt.Name == name })
}

func (k *Kind) dropDoubt(name types.NamespacedName) {
	i := k.indexOfDoubt(name)
	if i < 0 {
		return
	}
	if k.doubts[i] == k.confirmedDoubt() {
		k.notify()
	}
	k.doubts = slices.Delete(k.doubts, i, i+1)
}

// confirmedDoubt gives nil if there is none. Doubts are settled oldest first, so only the oldest can be confirmed.
func (k *Kind) confirmedDoubt() *Doubt {
	if len(k.doubts) == 0 || k.doubts[0].confirmedAt.IsZero() {
		return nil
	}
	return k.doubts[0]
}

// NextDoubt gives the doubt that needs a second read, or nil. There is none while another stands confirmed.
func (k *Kind) NextDoubt() *Doubt {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.doubts) == 0 || k.confirmedDoubt() != nil {
		return nil
	}
	return k.doubts[0]
}

// Settle confirms or ends a doubt, given what a list of that one name has found since NextDoubt.
func (k *Kind) Settle(doubt *Doubt, found []metav1.PartialObjectMetadata) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.Contains(k.doubts, doubt) {
		return
	}
	live := absent
	if len(found) > 0 {
		live = parseVersion(found[0].ResourceVersion)
	}
	cached := k.versions[hashOf(doubt.Name)]
	if cached == live {
		k.dropDoubt(doubt.Name)
		return
	}
	doubt.confirmedAt = k.tracker.clock.Now()
	doubt.contradiction = describeContradiction(path.Join(doubt.Name.Namespace, doubt.Name.Name), cached, live)
}

func describeContradiction(name string, cached, live version) string {
	switch {
	case cached == absent:
		return "it has missed the creation of " + name
	case live == absent:
		return "it has missed the deletion of " + name
	case live < cached:
		return "it has a later version of " + name + " than the API server, as after etcd is restored"
	}
	return "it has missed a change to " + name
}
