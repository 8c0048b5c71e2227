package freshness

import (
	"cmp"
	"hash/maphash"
	"maps"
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
	// identitiesIn is set for a kind whose records the snapshot can list.
	identitiesIn func(*snapshot.Snapshot) snapshot.Identities

	// mu may be taken while the snapshot is locked, and never the other way round.
	mu       sync.Mutex
	versions map[nameHash]version
	// identities is what it takes to remove an object that was deleted unseen. To save memory, it stays
	// empty if there is identitiesIn.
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
		Name:         kindName(empty),
		tracker:      tracker,
		empty:        empty,
		isPods:       isPods,
		identitiesIn: snapshot.IdentitiesOf(kindName(empty)),
		versions:     map[nameHash]version{},
		identities:   map[types.NamespacedName]types.UID{},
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
	changes = k.removeReplaced(snap, object, now)
	if k.identitiesIn == nil {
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
func (k *Kind) Remove(snap *snapshot.Snapshot, object client.Object, now time.Time) []snapshot.Change {
	k.mu.Lock()
	defer k.mu.Unlock()
	changes := k.removeReplaced(snap, object, now)
	k.forget(client.ObjectKeyFromObject(object))
	return append(changes, snap.Remove(object, now))
}

// removeReplaced is for an object that was deleted and created again unseen. Where the snapshot keeps
// records by UID, that of the earlier object would stay for good.
func (k *Kind) removeReplaced(snap *snapshot.Snapshot, object client.Object, now time.Time) (changes []snapshot.Change) {
	name := client.ObjectKeyFromObject(object)
	if !snapshot.KeptByUID(k.Name) || k.versions[hashOf(name)] == absent || snap.HasUID(object.GetUID()) {
		return nil
	}
	for _, earlier := range k.cached(snap, func(cached types.NamespacedName) bool { return cached == name }) {
		changes = append(changes, k.removeUnseen(snap, earlier, now))
	}
	return changes
}

// identity is enough of an object to remove it from the snapshot.
type identity struct {
	types.NamespacedName
	uid types.UID
}

func (k *Kind) removeUnseen(snap *snapshot.Snapshot, id identity, now time.Time) snapshot.Change {
	deleted := k.empty.DeepCopyObject().(client.Object)
	deleted.SetNamespace(id.Namespace)
	deleted.SetName(id.Name)
	deleted.SetUID(id.uid)
	k.forget(id.NamespacedName)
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
		for _, deleted := range k.cached(snap, isUnlisted) {
			changes = append(changes, k.removeUnseen(snap, deleted, now))
		}
		// Some objects have a version and no record, such as a volume with no claim.
		maps.DeleteFunc(k.versions, func(hash nameHash, _ version) bool { return !k.listed.Has(hash) })
	}
	k.listed = nil
	k.listedAt = now
	k.doubts = nil
	k.awaitsList = false
	return append(changes, snapshot.Change{Kind: snapshot.OtherChanged})
}

// cached gives the matching objects that the snapshot has, in order. It needs the snapshot if there is identitiesIn, and otherwise mu.
func (k *Kind) cached(snap *snapshot.Snapshot, matches func(types.NamespacedName) bool) (found []identity) {
	all := maps.All(k.identities)
	if k.identitiesIn != nil {
		all = k.identitiesIn(snap)
	}
	for name, uid := range all {
		if matches(name) {
			found = append(found, identity{name, uid})
		}
	}
	slices.SortFunc(found, func(a, b identity) int { return compareNames(a.NamespacedName, b.NamespacedName) })
	return found
}

// compareNames orders names as the API server lists them, which is by the text NAMESPACE/NAME.
func compareNames(a, b types.NamespacedName) int {
	if a.Namespace == b.Namespace {
		return cmp.Compare(a.Name, b.Name)
	}
	return cmp.Compare(a.Namespace+"/", b.Namespace+"/")
}
