package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// Attractions gives a pod's required pod affinity.
func Attractions(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// Repulsions gives a pod's required pod anti-affinity.
func Repulsions(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// HardSpreads gives the topology spread constraints that can keep a pod Pending.
func HardSpreads(spec *corev1.PodSpec) []corev1.TopologySpreadConstraint {
	return slices.DeleteFunc(slices.Clone(spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable != corev1.DoNotSchedule
	})
}

// Selects reports whether a term of a pod in namespace home selects pods of that shape.
func Selects(s *snapshot.Snapshot, term corev1.PodAffinityTerm, home string, shape *snapshot.Shape) bool {
	covered := slices.Contains(term.Namespaces, shape.Namespace) ||
		len(term.Namespaces) == 0 && term.NamespaceSelector == nil && home == shape.Namespace ||
		matches(term.NamespaceSelector, s.Namespace(shape.Namespace).Labels)
	return covered && matches(term.LabelSelector, shape.Labels)
}

func matches(selector *metav1.LabelSelector, labels snapshot.Labels) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels)
}

// Aversion is a running pod's anti-affinity that reaches beyond its own node.
type Aversion struct {
	term      corev1.PodAffinityTerm
	namespace string
}

// Aversions finds those of the whole cluster.
func Aversions(s *snapshot.Snapshot) (found []Aversion) {
	seen := make([]bool, s.Groups())
	for name := range s.Nodes {
		_, groups := s.GroupsOn(name)
		for _, id := range groups {
			shape := s.Group(id).Shape
			if seen[id] || shape.Placement == nil {
				continue
			}
			seen[id] = true
			for _, term := range Repulsions(&shape.Placement.Spec) {
				if term.TopologyKey != corev1.LabelHostname {
					found = append(found, Aversion{term, shape.Namespace})
				}
			}
		}
	}
	return found
}
