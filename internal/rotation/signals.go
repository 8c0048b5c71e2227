package rotation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// This file keeps a signal of dueWhen from having nodes drained again and again.

const (
	// arrivalTime is how long after it has joined or rebooted a node may take to show a signal that it came with.
	arrivalTime = 10 * time.Minute
	// nodePoolEdited is Karpenter's reason for a node whose NodePool was edited after its launch. No node comes with that.
	nodePoolEdited = "NodePoolDrifted"
)

// outlastsItsSignal lets a drain go on whose signal has cleared. The evictions themselves can clear one, such as
// DiskPressure, which would come back with the pods. Taking the entry out of the policy still stops the drain.
func (s *step) outlastsItsSignal() bool {
	spec := s.rotation.Spec
	status := &s.rotation.Status
	if status.DrainStartedAt == nil || !nodeplan.StillOwns(s.rules, s.nodeRecord, spec.Policy, spec.Trigger) {
		return false
	}
	return slices.ContainsFunc(status.Signals, func(name string) bool { return s.policy.Signal(name) != nil })
}

// signalAfterReboot describes a signal that the node was rebooted for and still has, or gives "".
func (s *step) signalAfterReboot() string {
	if s.node == nil || s.policy == nil {
		return ""
	}
	for _, name := range s.rotation.Status.Signals {
		signal := s.policy.Signal(name)
		if signal != nil && nodeplan.ReadSignal(signal, s.nodeRecord).State == nodeplan.SignalRaised {
			return fmt.Sprintf("the node has rebooted, but still %s (dueWhen %s)", nodeplan.DescribeSignal(signal, s.nodeRecord), name)
		}
	}
	return ""
}

// checkReplacementsAreNotDue stops a rotation for a signal, before its cordon, if the nodes that came from the last
// ones have that signal too. A signal can take minutes to show, so those rotations could not have waited to see it.
func (s *step) checkReplacementsAreNotDue() (stop error) {
	if s.rotation.Spec.Trigger != v1alpha1.TriggerSignal {
		return nil
	}
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, name := range nodeplan.SignalsDue(s.policy, s.nodeRecord, s.now) {
			signal := s.policy.Signal(name)
			if node := s.replacementWithSignal(snap, signal); node != nil {
				stop = fail(reasonSignalPersists, fmt.Sprintf("replacements arrive already due for dueWhen %s: node %s %s; correct the image, or whatever sets the signal",
					name, node.Name, nodeplan.DescribeSignal(signal, node)))
				return
			}
		}
	})
	return stop
}

// replacementWithSignal gives the first node that came from a rotation for the signal, and came with it, or nil.
func (s *step) replacementWithSignal(snap *snapshot.Snapshot, signal *policy.Signal) (first *snapshot.Node) {
	earlier := s.earlierRotationsFor(snap, signal.Name)
	if len(earlier) == 0 {
		return nil
	}
	for _, node := range snap.Nodes {
		if !s.arrivedWith(signal, node) || !nodeplan.StillOwns(s.rules, node, s.policy.Name, v1alpha1.TriggerSignal) {
			continue
		}
		cameFrom := func(rotation *v1alpha1.NodeRotation) bool { return cameFromRotation(snap, node, rotation) }
		if slices.ContainsFunc(earlier, cameFrom) && (first == nil || node.Name < first.Name) {
			first = node
		}
	}
	return first
}

func (s *step) arrivedWith(signal *policy.Signal, node *snapshot.Node) bool {
	reading := nodeplan.ReadSignal(signal, node)
	if reading.State != nodeplan.SignalRaised || signal.Drifted != nil && node.Drift.Reason == nodePoolEdited {
		return false
	}
	return cmp.Or(reading.Since, s.now).Before(node.Born.Add(arrivalTime))
}

// cameFromRotation reports whether a rotation that has succeeded rebooted the node, or removed another when it joined.
func cameFromRotation(snap *snapshot.Snapshot, node *snapshot.Node, rotation *v1alpha1.NodeRotation) bool {
	if rebooted := snap.NodeOf(rotation); rebooted != nil {
		return node == rebooted
	}
	// A replacement that was not required may come after the rotation's end.
	return joinedDuring(node, rotation) && node.Created.Before(rotation.Status.FinishedAt.Add(arrivalTime))
}

// earlierRotationsFor gives the policy's rotations that have succeeded for the signal. It leaves out those from before
// the breaker last tripped for a signal, so that the policy can try again once a person has resumed it.
func (s *step) earlierRotationsFor(snap *snapshot.Snapshot, signal string) (succeeded []*v1alpha1.NodeRotation) {
	var lastTrip time.Time
	for _, rotation := range snap.Rotations {
		status := &rotation.Status
		if rotation.Spec.Policy != s.policy.Name || status.FinishedAt == nil {
			continue
		}
		if status.Reason == reasonSignalPersists && status.FinishedAt.After(lastTrip) {
			lastTrip = status.FinishedAt.Time
		}
		if status.Phase == v1alpha1.PhaseSucceeded && slices.Contains(status.Signals, signal) {
			succeeded = append(succeeded, rotation)
		}
	}
	return slices.DeleteFunc(succeeded, func(rotation *v1alpha1.NodeRotation) bool {
		return rotation.Status.StartedAt == nil || !rotation.Status.StartedAt.After(lastTrip)
	})
}
