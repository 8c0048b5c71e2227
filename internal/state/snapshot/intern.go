package snapshot

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// interner keeps one copy of equal values. Every object is decoded into memory of its own, so without it each
// record would have its own copy of its namespace's name, its placement and so on.
type interner struct {
	// shapes and traits are keyed by hash. With the value itself as the key, each would be stored twice.
	shapes table[uint64, *Shape]
	traits table[uint64, *Traits]
	texts  table[string, string]
	// These are keyed by an encoding of the value.
	placements  table[string, *Placement]
	selectors   table[string, *corev1.NodeSelector]
	allocatable table[string, Resources]
}

// maxInterned bounds each table. Sharing only saves memory, so a full table starts again.
const maxInterned = 1 << 14

type table[K comparable, V any] map[K]V

func (t *table[K, V]) put(key K, value V) {
	if *t == nil || len(*t) >= maxInterned {
		*t = table[K, V]{}
	}
	(*t)[key] = value
}

// share gives the value that the table has for the key. If it has none, this one is entered.
func (t *table[K, V]) share(key K, value V) V {
	if known, ok := (*t)[key]; ok {
		return known
	}
	t.put(key, value)
	return value
}

var hashSeed = maphash.MakeSeed()

// shareByHash gives the table's pointer to an equal value. If it has none, a copy of this one is entered.
func shareByHash[V comparable](t *table[uint64, *V], value V) *V {
	key := maphash.Comparable(hashSeed, value)
	if known := (*t)[key]; known != nil && *known == value {
		return known
	}
	shared := new(value)
	t.put(key, shared)
	return shared
}

func (in *interner) text(text string) string { return in.texts.share(text, text) }

// shape gives the copy of a shape to keep. Many pods have a shape to themselves, so even a new one shares its strings.
func (in *interner) shape(shape Shape) *Shape {
	shape.Traits = shareByHash(&in.traits, *shape.Traits)
	shape.Namespace = in.text(shape.Namespace)
	shape.Owner.Kind = in.text(shape.Owner.Kind)
	shape.Owner.Name = in.ownerText(shape.Owner.Name, shape.Labels)
	shape.Owner.UID = types.UID(in.ownerText(string(shape.Owner.UID), shape.Labels))
	// A shape that no other pod can have would only crowd the others out of the table.
	if slices.ContainsFunc(perPodLabels, shape.Labels.Has) {
		return new(shape)
	}
	return shareByHash(&in.shapes, shape)
}

// perPodLabels have another value on each pod of a workload.
var perPodLabels = []string{appsv1.StatefulSetPodNameLabel, batchv1.JobCompletionIndexAnnotation}

// ownerText shares an owner's name or UID. A Job's pod has both among its labels already.
func (in *interner) ownerText(text string, labels Labels) string {
	if start := strings.Index(labels.values, text); start >= 0 {
		return labels.values[start : start+len(text)]
	}
	return in.text(text)
}

// placement takes the result of placementSpec.
func (in *interner) placement(spec corev1.PodSpec) *Placement {
	key, err := spec.Marshal()
	if known := in.placements[string(key)]; known != nil {
		return known
	}
	shared := &Placement{Requests: newResources(spec.Overhead), Spec: spec}
	shared.Spec.Overhead = nil
	if err == nil {
		in.placements.put(string(key), shared)
	}
	return shared
}

// selector takes a volume's node affinity, which is the same for all volumes of a zone.
func (in *interner) selector(selector *corev1.NodeSelector) *corev1.NodeSelector {
	if selector == nil {
		return nil
	}
	key, err := selector.Marshal()
	if err != nil {
		return selector
	}
	return in.selectors.share(string(key), selector)
}

// resources takes what a node can allocate, which is the same for most nodes of a pool.
func (in *interner) resources(resources Resources) Resources {
	return in.allocatable.share(fmt.Sprintf("%#v", resources), resources)
}
