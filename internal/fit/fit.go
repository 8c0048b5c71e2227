// Package fit says whether a running pod could be scheduled on another node. Where it cannot tell, it says no.
package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// Free gives what is left of a node once those pods are on it.
func Free(n *snapshot.Node, pods []*snapshot.Pod) snapshot.Resources {
	free := snapshot.Resources{}
	maps.Copy(free, n.Allocatable)
	for _, pod := range pods {
		if pod.End == nil {
			free[corev1.ResourcePods]--
			for name, amount := range pod.Placement.Requests {
				free[name] -= amount
			}
		}
	}
	return free
}

// Mover is a pod that is looking for another node.
type Mover struct {
	s        *snapshot.Snapshot
	pod      *snapshot.Pod
	from     *snapshot.Node
	affinity nodeaffinity.RequiredNodeAffinity
	volumes  []*nodeaffinity.LazyErrorNodeSelector
	// domains are the topology keys, wider than a node, of the pod's rules about other pods. Those
	// rules held where the pod is, so they hold on any node with the same values.
	domains []string
}

// NewMover prepares the checks for a pod that is on from.
func NewMover(s *snapshot.Snapshot, pod *snapshot.Pod, from *snapshot.Node) *Mover {
	spec := &pod.Placement.Spec
	m := &Mover{s: s, pod: pod, from: from, affinity: nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity)}
	for _, volume := range s.VolumesOf(pod.Shape) {
		if volume.Affinity != nil {
			m.volumes = append(m.volumes, nodeaffinity.NewLazyErrorNodeSelector(volume.Affinity))
		}
	}
	for _, term := range slices.Concat(Attractions(spec), Repulsions(spec)) {
		m.domains = append(m.domains, term.TopologyKey)
	}
	for _, spread := range HardSpreads(spec) {
		m.domains = append(m.domains, spread.TopologyKey)
	}
	m.domains = slices.DeleteFunc(m.domains, func(key string) bool { return key == corev1.LabelHostname })
	return m
}

// BoundToDomain reports whether the answer depends on where the pod now is.
func (m *Mover) BoundToDomain() bool { return len(m.domains) > 0 }

// Fits reports whether the pod fits on a node that has free resources, once the guests have arrived there too.
func (m *Mover) Fits(to *snapshot.Node, free snapshot.Resources, guests []*snapshot.Pod) bool {
	// Devices that are claimed by name are the scheduler's to find.
	if len(m.pod.Placement.Spec.ResourceClaims) > 0 || !m.hasRoom(free, guests) || !m.suits(to) {
		return false
	}
	return m.getsOnWith(slices.DeleteFunc(slices.Concat(m.s.PodsOn(to.Name), guests), func(p *snapshot.Pod) bool { return p.End != nil }))
}

func (m *Mover) hasRoom(free snapshot.Resources, guests []*snapshot.Pod) bool {
	for name, amount := range m.pod.Placement.Requests {
		left := free[name]
		for _, guest := range guests {
			left -= guest.Placement.Requests[name]
		}
		if amount > 0 && amount > left {
			return false
		}
	}
	return free[corev1.ResourcePods] > int64(len(guests))
}

func (m *Mover) suits(to *snapshot.Node) bool {
	if slices.ContainsFunc(m.domains, func(key string) bool { return to.Labels.Get(key) != m.from.Labels.Get(key) }) {
		return false
	}
	hard := func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }
	if _, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, to.Taints, m.pod.Placement.Spec.Tolerations, hard, false); repelled {
		return false
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: to.Name, Labels: to.Labels.Unpack()}}
	if ok, err := m.affinity.Match(node); !ok || err != nil {
		return false
	}
	return !slices.ContainsFunc(m.volumes, func(volume *nodeaffinity.LazyErrorNodeSelector) bool {
		ok, err := volume.Match(node)
		return !ok || err != nil
	})
}

// getsOnWith checks the rules between pods on one node.
func (m *Mover) getsOnWith(neighbours []*snapshot.Pod) bool {
	spec := &m.pod.Placement.Spec
	anyMatches := func(term corev1.PodAffinityTerm) bool {
		return slices.ContainsFunc(neighbours, func(other *snapshot.Pod) bool { return Selects(m.s, term, m.pod.Namespace, other.Shape) })
	}
	for _, term := range Attractions(spec) {
		if term.TopologyKey == corev1.LabelHostname && !anyMatches(term) {
			return false
		}
	}
	for _, term := range Repulsions(spec) {
		if term.TopologyKey == corev1.LabelHostname && anyMatches(term) {
			return false
		}
	}
	// A node with none of the spread pods can always take one.
	for _, spread := range HardSpreads(spec) {
		if spread.TopologyKey == corev1.LabelHostname && anyMatches(corev1.PodAffinityTerm{LabelSelector: spread.LabelSelector}) {
			return false
		}
	}
	return !slices.ContainsFunc(neighbours, func(other *snapshot.Pod) bool {
		return sharePort(spec, &other.Placement.Spec) || slices.ContainsFunc(Repulsions(&other.Placement.Spec), func(term corev1.PodAffinityTerm) bool {
			return Selects(m.s, term, other.Namespace, m.pod.Shape)
		})
	})
}

func sharePort(a, b *corev1.PodSpec) bool {
	return len(a.Containers) > 0 && len(b.Containers) > 0 && slices.ContainsFunc(a.Containers[0].Ports, func(port corev1.ContainerPort) bool {
		return slices.Contains(b.Containers[0].Ports, port)
	})
}
