package fit

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2" //nolint:depguard // Kubernetes' taint matcher takes a logger, and is given one that discards.
	"k8s.io/utils/ptr"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// RequiredAffinity gives a pod's required pod affinity.
func RequiredAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

// RequiredAntiAffinity gives a pod's required pod anti-affinity.
func RequiredAntiAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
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

// ToleratesCordon reports whether the scheduler may put a pod on a cordoned node.
func ToleratesCordon(spec *corev1.PodSpec) bool {
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return scheduling.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, cordon, false)
}

// Selects reports whether a term of a pod in namespace home selects pods of that shape.
func Selects(s *snapshot.Snapshot, term corev1.PodAffinityTerm, home string, shape *snapshot.Shape) bool {
	return coversNamespace(s, term, home, shape.Namespace) && matches(term.LabelSelector, shape.Labels)
}

func coversNamespace(s *snapshot.Snapshot, term corev1.PodAffinityTerm, home, namespace string) bool {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return namespace == home
	}
	return slices.Contains(term.Namespaces, namespace) || matches(term.NamespaceSelector, s.Namespace(namespace).Labels)
}

func matches(selector *metav1.LabelSelector, labels snapshot.Labels) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels)
}

// AntiAffinity is a running pod's anti-affinity that reaches beyond its own node.
type AntiAffinity struct {
	term      corev1.PodAffinityTerm
	namespace string
}

// AntiAffinities finds those of the whole cluster.
func AntiAffinities(s *snapshot.Snapshot) (found []AntiAffinity) {
	seen := make([]bool, s.Groups())
	for name := range s.Nodes {
		_, groups := s.GroupsOn(name)
		for _, id := range groups {
			shape := s.Group(id).Shape
			if seen[id] || shape.Placement == nil {
				continue
			}
			seen[id] = true
			for _, term := range RequiredAntiAffinity(&shape.Placement.Spec) {
				if term.TopologyKey != corev1.LabelHostname {
					found = append(found, AntiAffinity{term: term, namespace: shape.Namespace})
				}
			}
		}
	}
	return found
}

// SpreadRulesNodesOut reports whether a hard spread over host names would keep the pod's successor off
// some node that has pods of its kind.
func SpreadRulesNodesOut(s *snapshot.Snapshot, pod *snapshot.Pod, spread corev1.TopologySpreadConstraint) bool {
	selector, err := metav1.LabelSelectorAsSelector(spread.LabelSelector)
	if err != nil {
		return false
	}
	counts := map[string]int32{}
	for other := range s.Namespace(pod.Namespace).Pods() {
		if other.Active() && other.Node != "" && selector.Matches(other.Labels) {
			counts[other.Node]++
		}
	}
	moving := counts[pod.Node]
	delete(counts, pod.Node)
	others := slices.Collect(maps.Values(counts))
	// Unless taints are honoured, the drained node still counts, and it will have none of these pods.
	if ptr.Deref(spread.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyIgnore {
		most := slices.Max(append(others, 0))
		return most+moving > spread.MaxSkew
	}
	return len(others) > 0 && slices.Max(others)-fewestOnANode(s, pod, counts) >= spread.MaxSkew
}

// fewestOnANode gives the lowest count among the nodes in service that the pod's selectors allow.
func fewestOnANode(s *snapshot.Snapshot, pod *snapshot.Pod, counts map[string]int32) int32 {
	mover := NewMover(s, pod, s.Nodes[pod.Node])
	fewest := int32(math.MaxInt32)
	for name, n := range s.Nodes {
		if name != pod.Node && counts[name] < fewest && s.OutOfService(n) == "" && mover.mayRunOn(NewTarget(s, n)) {
			fewest = counts[name]
		}
	}
	return fewest
}
