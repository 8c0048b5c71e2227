package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Confined reports whether a running pod's successor could run only on the node that the pod is on. If that node's
// name is not given, only the keys that are known to name a node show this.
func Confined(s *snapshot.Snapshot, pod *snapshot.Shape, on string) bool {
	if pod.Operator != nil && pod.Operator.ServesNode {
		return true
	}
	spec := &pod.Placement.Spec
	if spec.NodeSelector[corev1.LabelHostname] != "" {
		return true
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		if allowsOneNode(spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, on) {
			return true
		}
	}
	return slices.ContainsFunc(s.VolumesOf(pod), func(v snapshot.Volume) bool { return allowsOneNode(v.Affinity, on) })
}

// allowsOneNode reports whether a selector that the node is known to match can match no other.
func allowsOneNode(selector *corev1.NodeSelector, on string) bool {
	if selector == nil || len(selector.NodeSelectorTerms) != 1 {
		return false
	}
	term := selector.NodeSelectorTerms[0]
	for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		allowsOneValue := requirement.Operator == corev1.NodeSelectorOpIn && len(requirement.Values) == 1
		if allowsOneValue && (snapshot.NamesANode(requirement.Key) || requirement.Values[0] == on) {
			return true
		}
	}
	return false
}
