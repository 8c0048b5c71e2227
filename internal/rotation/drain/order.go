package drain

import (
	"cmp"
	"slices"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// group is a pod's place in the order of a drain.
type group int

// What may turn out not to leave goes first, so that a failure costs no other pod a move.
const (
	groupHandOver group = iota
	groupMayNotLeave
	groupOrdinary
	// Ordinary pods may need the system-critical ones, and all may need the node's storage.
	groupCritical
	groupNodeStorage
)

func groupOf(snap *snapshot.Snapshot, pod Pod) group {
	operator := pod.Record.Operator
	mayNotEndWithNode := pod.Replicated || hasPDB(snap, pod)
	switch {
	case operator != nil && operator.ServesNode:
		return groupNodeStorage
	case pod.HandOver:
		return groupHandOver
	case pod.Record.Critical:
		return groupCritical
	case pod.Action == nodeplan.Restart, pod.Action == nodeplan.StartFirst, mayNotEndWithNode && pod.toleratesCordon():
		return groupMayNotLeave
	}
	return groupOrdinary
}

// compareDrainOrder puts the node's storage last. The rest go by Cluster API's drain order, and then by group.
func compareDrainOrder(a, b Pod) int {
	return cmp.Or(
		policy.FalseFirst(a.group == groupNodeStorage, b.group == groupNodeStorage),
		cmp.Compare(a.Order, b.Order),
		cmp.Compare(a.group, b.group),
	)
}

// FirstGroup takes pods in the order of a Survey, and gives those that go first. The rest wait until these are gone.
func FirstGroup(pods []Pod) []Pod {
	end := slices.IndexFunc(pods, func(pod Pod) bool { return compareDrainOrder(pods[0], pod) != 0 })
	if end < 0 {
		return pods
	}
	return pods[:end]
}
