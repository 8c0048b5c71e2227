package freshness

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// liveList is the answer to one list request.
type liveList struct {
	objects []metav1.Object
	// covers reports whether the answer would have an object of that name, if it existed. It is nil if that is not known.
	covers func(types.NamespacedName) bool
	// node is set if the answer has all the pods of that node.
	node string
	// asOf is set if the answer is known to show the past. Whatever has changed since then is left out of the comparison.
	asOf version
}

func nameOf(object metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

// compare raises a doubt unless the snapshot has that version, or one later than a non-zero asOf.
func (k *Kind) compare(name types.NamespacedName, live, asOf version) {
	k.mu.Lock()
	defer k.mu.Unlock()
	cached := k.versions[hashOf(name)]
	changedSince := asOf != absent && cached > asOf
	if cached != live && !changedSince {
		k.raiseDoubt(name)
	}
}

func (k *Kind) compareList(list liveList) {
	listed := make(map[types.NamespacedName]bool, len(list.objects))
	for _, object := range list.objects {
		listed[nameOf(object)] = true
		k.compare(nameOf(object), parseVersion(object.GetResourceVersion()), list.asOf)
	}
	for _, expected := range k.expectedIn(list) {
		if !listed[expected.NamespacedName] {
			k.compare(expected.NamespacedName, absent, list.asOf)
		}
	}
}

// expectedIn gives the objects that the list would have if the snapshot were right.
func (k *Kind) expectedIn(list liveList) (expected []identity) {
	switch {
	case list.node != "":
		k.tracker.view.Read(func(snap *snapshot.Snapshot) {
			for _, pod := range snap.PodsOn(list.node) {
				expected = append(expected, identity{NamespacedName: types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}})
			}
		})
	case list.covers == nil:
	case k.identitiesIn != nil:
		k.tracker.view.Read(func(snap *snapshot.Snapshot) { expected = k.cached(snap, list.covers) })
	default:
		// This doesn't wait for the snapshot's lock, which would delay the guard's list of pauses.
		k.mu.Lock()
		defer k.mu.Unlock()
		expected = k.cached(nil, list.covers)
	}
	return expected
}

// Cursor is a place in a list that is compared with the snapshot a page at a time. The zero value is the start.
type Cursor struct {
	// Continue is the token with which to ask for the next page.
	Continue string
	last     types.NamespacedName
}

// ComparePage compares the page at a cursor with the snapshot, and gives the next cursor. After the last page comes the first.
func (k *Kind) ComparePage(at Cursor, page *metav1.PartialObjectMetadataList) (next Cursor) {
	var list liveList
	last := at.last
	for i := range page.Items {
		list.objects = append(list.objects, &page.Items[i])
		last = nameOf(&page.Items[i])
	}
	isFirst := at.Continue == ""
	isLast := page.Continue == ""
	list.covers = func(name types.NamespacedName) bool {
		return (isFirst || compareNames(name, at.last) > 0) && (isLast || compareNames(name, last) <= 0)
	}
	if !isFirst {
		// A later page shows the cluster as it was when the first was read.
		list.asOf = parseVersion(page.ResourceVersion)
	}
	k.compareList(list)
	if isLast {
		return Cursor{}
	}
	return Cursor{Continue: page.Continue, last: last}
}
