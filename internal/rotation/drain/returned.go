package drain

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/fit"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// maxLateEvictions is how many of one workload's pods are evicted that came after the drain began. The
// scheduler can bind one or two before it has seen the cordon. More mean that something ignores it.
const maxLateEvictions = 2

// cameBack reports whether the pod is the successor of one that the drain has moved, and has ignored the
// cordon. A pod's timestamps come from another clock than ours, so it goes by the pods that the rotation has recorded.
func cameBack(pod Pod, recorded []v1alpha1.DrainedPod) bool {
	var predecessors, lateEvictions int
	for _, other := range recorded {
		if other.UID == pod.Object.UID {
			return false
		}
		sameName := other.Name == pod.Record.Key()
		sameWorkload := other.Workload != "" && other.Workload == pod.Top.UID
		if !sameName && !sameWorkload {
			continue
		}
		predecessors++
		if other.Late && other.Left {
			lateEvictions++
		}
	}
	if lateEvictions >= maxLateEvictions {
		return true
	}
	return predecessors > 0 && (pod.toleratesCordon() || pod.skippedScheduler())
}

func (p Pod) toleratesCordon() bool { return fit.ToleratesCordon(&p.Object.Spec) }

// skippedScheduler reports whether the pod was created with its nodeName. The field then has a manager,
// which it doesn't get from a scheduler's binding.
func (p Pod) skippedScheduler() bool {
	return slices.ContainsFunc(p.Object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`))
	})
}

// outcomeOfReturned decides on a pod that came back. Evicting it would only bring another, for ever. So it
// ends with the node, as a DaemonSet's pod does. If a PDB, singleReplica: Restart or startFirst forbids that, the rotation stops.
func outcomeOfReturned(snap *snapshot.Snapshot, pod Pod) nodeplan.Outcome {
	blocker := plan.Blocker{Cure: "remove its toleration of " + corev1.TaintNodeUnschedulable + ", or whatever else puts it on this node"}
	switch {
	case hasPDB(snap, pod):
		blocker.Reason = plan.PodDisruptionBudget
		blocker.Cause = "has a PDB, but ignores the cordon and came back to the node when it was evicted"
	case pod.Action == nodeplan.Restart:
		blocker.Reason = plan.PinnedPod
		blocker.Cause = "ignores the cordon, and came back to the node when its Deployment was restarted"
	case pod.Action == nodeplan.StartFirst:
		blocker.Reason = plan.PinnedPod
		blocker.Cause = "was to start on another node, but ignores the cordon"
	default:
		return nodeplan.Outcome{Action: nodeplan.Leave, Replicated: pod.Replicated}
	}
	return nodeplan.Outcome{Action: nodeplan.Refuse, Blockers: []plan.Blocker{blocker}}
}
