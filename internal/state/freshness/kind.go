package freshness

import (
	"cmp"
	"hash/maphash"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Kind knows which version of each object of one kind the snapshot has. Whoever feeds the snapshot does so through it.
type Kind struct {
	Name string

	tracker *Tracker
	empty   client.Object
	isPods  bool

	// mu may be taken while the snapshot is locked, and never the other way round.
	mu       sync.Mutex
	versions map[nameHash]version
	// identities is what it takes to remove an object that was deleted unseen. For pods it stays empty to
	// save memory: the snapshot can list them.
	identities map[types.NamespacedName]types.UID
	// listed has what the list in progress has given so far. It is nil if there was nothing in the snapshot before.
	listed sets.Set[nameHash]
	// listedAt is when the last whole list ended. It is zero while the kind is not watched.
	listedAt time.Time

	doubts []*Doubt
	// outage is zero while the watch works.
	outage outage
	// distrust is why a new list was asked for. It stays until that list has ended and a watch after it has worked.
	distrust   string
	awaitsList bool
}

// nameHash stands for an object's namespace and name, which would take several times the memory.
type nameHash uint64

var hashSeed = maphash.MakeSeed()

func hashOf(name types.NamespacedName) nameHash { return nameHash(maphash.Comparable(hashSeed, name)) }

// version is a resourceVersion.
type version uint64

// absent is the version of an object that doesn't exist.
const absent version = 0

func parseVersion(resourceVersion string) version {
	number, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil || version(number) == absent {
		// A server whose versions are not numbers still has its versions told apart.
		return version(maphash.String(hashSeed, resourceVersion))
	}
	return version(number)
}

func newKind(tracker *Tracker, empty client.Object) *Kind {
	_, isPods := empty.(*corev1.Pod)
	return &Kind{
		Name:       kindName(empty),
		tracker:    tracker,
		empty:      empty,
		isPods:     isPods,
		versions:   map[nameHash]version{},
		identities: map[types.NamespacedName]types.UID{},
	}
}

func (k *Kind) notify() {
	if k.tracker.OnNews != nil {
		k.tracker.OnNews(k.Name)
	}
}

// IsWatched reports whether the kind has been listed, and is meant to be watched.
func (k *Kind) IsWatched() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return !k.listedAt.IsZero()
}

// Put adds or replaces an object in the snapshot.
func (k *Kind) Put(snap *snapshot.Snapshot, object client.Object, now time.Time) (changes []snapshot.Change) {
	k.mu.Lock()
	defer k.mu.Unlock()
	name := client.ObjectKeyFromObject(object)
	if !k.isPods {
		// The snapshot keeps workloads by UID, so one that was recreated unseen would stay beside the new one.
		oldUID := k.identities[name]
		if _, isWorkload := snap.Workloads[oldUID]; isWorkload && oldUID != object.GetUID() {
			changes = append(changes, k.removeByName(snap, name, now))
		}
		k.identities[name] = object.GetUID()
	}
	hash := hashOf(name)
	k.versions[hash] = parseVersion(object.GetResourceVersion())
	if k.listed != nil {
		k.listed.Insert(hash)
	}
	k.dropDoubt(name)
	return append(changes, snap.Put(object, now))
}

// Remove takes an object out of the snapshot.
func (k *Kind) Remove(snap *snapshot.Snapshot, object client.Object, now time.Time) snapshot.Change {
	k.mu.Lock()
	defer k.mu.Unlock()
	name := client.ObjectKeyFromObject(object)
	if uid, known := k.identities[name]; known && uid != object.GetUID() {
		// The object was recreated unseen, so the snapshot has the one before it.
		return k.removeByName(snap, name, now)
	}
	k.forget(name)
	return snap.Remove(object, now)
}

func (k *Kind) removeByName(snap *snapshot.Snapshot, name types.NamespacedName, now time.Time) snapshot.Change {
	deleted := k.empty.DeepCopyObject().(client.Object)
	deleted.SetNamespace(name.Namespace)
	deleted.SetName(name.Name)
	deleted.SetUID(k.identities[name])
	k.forget(name)
	return snap.Remove(deleted, now)
}

func (k *Kind) forget(name types.NamespacedName) {
	delete(k.identities, name)
	delete(k.versions, hashOf(name))
	k.dropDoubt(name)
}

// BeginList says that every object of the kind is about to be Put.
func (k *Kind) BeginList() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.listed = nil
	if len(k.versions) > 0 {
		k.listed = make(sets.Set[nameHash], len(k.versions))
	}
}

// EndList removes the objects that have not been Put since BeginList, since they were deleted unseen.
func (k *Kind) EndList(snap *snapshot.Snapshot, resourceVersion string, now time.Time) (changes []snapshot.Change) {
	defer k.notify()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.isPods {
		// Pods may have come and gone while there was no watch, so no node counts as empty from before now.
		snap.Since = now
		snap.PodsVersion = resourceVersion
	}
	if k.listed != nil {
		isUnlisted := func(name types.NamespacedName) bool { return !k.listed.Has(hashOf(name)) }
		for _, name := range k.cachedNames(snap, isUnlisted) {
			changes = append(changes, k.removeByName(snap, name, now))
		}
	}
	k.listed = nil
	k.listedAt = now
	k.doubts = nil
	k.awaitsList = false
	return append(changes, snapshot.Change{Kind: snapshot.OtherChanged})
}

// cachedNames gives the matching names that the snapshot has, in order. It needs the snapshot only for pods, and mu for the rest.
func (k *Kind) cachedNames(snap *snapshot.Snapshot, matches func(types.NamespacedName) bool) (names []types.NamespacedName) {
	for name := range k.identities {
		if matches(name) {
			names = append(names, name)
		}
	}
	if k.isPods {
		for namespace := range snap.Namespaces() {
			for pod := range namespace.Pods() {
				if name := (types.NamespacedName{Namespace: namespace.Name, Name: pod.Name}); matches(name) {
					names = append(names, name)
				}
			}
		}
	}
	slices.SortFunc(names, compareNames)
	return names
}

// compareNames orders names as the API server lists them, which is by the text NAMESPACE/NAME.
func compareNames(a, b types.NamespacedName) int {
	if a.Namespace == b.Namespace {
		return cmp.Compare(a.Name, b.Name)
	}
	return cmp.Compare(a.Namespace+"/", b.Namespace+"/")
}
