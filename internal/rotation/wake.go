package rotation

import (
	"slices"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Unfinished names every rotation that may have something left to do, or to undo.
func Unfinished(snap *snapshot.Snapshot) (names []string) {
	for _, grant := range snap.Ledger.Grants {
		names = append(names, grant.Rotation)
	}
	for name, rotation := range snap.Rotations {
		if !rotation.Status.Phase.Final() {
			names = append(names, name)
		}
	}
	for _, node := range snap.Nodes {
		if node.Rotation != "" {
			names = append(names, node.Rotation)
		}
	}
	for pod := range snap.Namespace(snap.Ledger.ControllerNamespace).Pods() {
		if pod.Placeholder {
			names = append(names, pod.Owner.Name)
		}
	}
	for _, pod := range snap.MarkedPods() {
		names = append(names, pod.MarkedBy)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Concerned names the rotations for which a change may matter.
func Concerned(snap *snapshot.Snapshot, change snapshot.Change) (names []string) {
	if change.Rotation != "" {
		names = append(names, change.Rotation)
	}
	if change.Kind == snapshot.LedgerChanged {
		names = append(names, snap.NewGrants...)
	}
	for i := range snap.Ledger.Grants {
		grant := &snap.Ledger.Grants[i]
		var status v1alpha1.NodeRotationStatus
		if rotation := snap.Rotations[grant.Rotation]; rotation != nil {
			status = rotation.Status
		}
		if concerns(snap, change, grant.Node, &status) {
			names = append(names, grant.Rotation)
		}
	}
	return names
}

// concerns reports whether a change may matter to the rotation of the named node.
func concerns(snap *snapshot.Snapshot, change snapshot.Change, nodeName string, status *v1alpha1.NodeRotationStatus) bool {
	if change.Node == nodeName || change.LocalVolume || change.Selectors {
		return true
	}
	phase := status.Phase
	mayAwaitReplacement := phase == v1alpha1.PhaseRecovering || phase.Final()
	switch change.Kind {
	case snapshot.NodeRulesChanged:
		return true
	case snapshot.LedgerChanged:
		awaitsGrant := phase == "" || phase == v1alpha1.PhaseWaiting
		return awaitsGrant || mayAwaitReplacement
	case snapshot.NodeChanged:
		return mayAwaitReplacement || hasPlaceholder(snap, change.Node)
	case snapshot.PDBChanged, snapshot.NamespaceChanged:
		return phase == v1alpha1.PhaseDraining && hasPodToMove(snap, nodeName, change.Namespace)
	}
	if change.Owner == "" || len(status.Workloads) == 0 {
		return false
	}
	top := snap.Top(snapshot.Owner{UID: change.Owner})
	return hasWorkload(status, top.UID) || hasWorkload(status, change.Owner)
}

func hasPlaceholder(snap *snapshot.Snapshot, nodeName string) bool {
	return slices.ContainsFunc(snap.PodsOn(nodeName), func(pod *snapshot.Pod) bool { return pod.Placeholder })
}

func hasPodToMove(snap *snapshot.Snapshot, nodeName, namespace string) bool {
	return slices.ContainsFunc(snap.PodsOn(nodeName), func(pod *snapshot.Pod) bool { return pod.Namespace == namespace && !pod.Pinned() })
}
