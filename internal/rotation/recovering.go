package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// unknownOwnerGrace is how long an owner of a kind that Ebbtide doesn't read gets to replace its pods.
// After that, it is taken to want as many as it has.
const unknownOwnerGrace = 30 * time.Second

// replicatedKinds are the kinds of workload whose number of replicas Ebbtide reads.
var replicatedKinds = []string{"Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"}

// recovering holds the slot until the moved pods have successors that are Ready, and the node its replacement if one is required.
func (s *step) recovering(ctx context.Context) error {
	unrecovered, err := s.releaseUnneededPlaceholders(ctx)
	if err != nil {
		return err
	}
	var waitingFor string
	if s.owesReplacement() {
		waitingFor, err = s.awaitReplacement(ctx)
		if err != nil {
			return err
		}
	}

	limit := s.recoverySettings().Timeout
	deadline := deadlineAfter(s.rotation.Status.PhaseStartedAt, limit)
	s.wakeAtDeadline(deadline)
	if s.reached(deadline) {
		// A rollout can be slow for reasons of its own. It holds the slot up to the timeout, but doesn't fail the rotation.
		unrecovered = slices.DeleteFunc(unrecovered, func(workload unrecoveredWorkload) bool { return workload.onlyRollingOut })
	}
	if waitingFor == "" && len(unrecovered) > 0 {
		waitingFor = unrecovered[0].message
	}

	if signal := s.signalAfterReboot(); waitingFor == "" && signal != "" {
		if s.reached(deadline) {
			return fail(reasonSignalPersists, timeoutMessage("recovery.timeout", limit, signal+"; another reboot would not clear that, so put right what sets it"))
		}
		waitingFor = "waiting for the signal to clear: " + signal
	}

	switch {
	case waitingFor == "":
		s.enterPhase(v1alpha1.PhaseSucceeded, "the node was retired, and its workloads have recovered")
	case s.reached(deadline):
		waitingFor += s.explainUnschedulable(ctx)
		return fail(reasonRecoveryTimeout, timeoutMessage("recovery.timeout", limit, waitingFor))
	default:
		s.setMessage(waitingFor)
	}
	return nil
}

// recoverySettings gives those that the rotation has recorded, with their defaults.
func (s *step) recoverySettings() policy.Recovery {
	_, settings := policy.CompileRetireAndRecovery(s.rotation.Status.Retire, s.rotation.Status.Recovery)
	return settings
}

// unrecoveredWorkload is a workload that the rotation still has to wait for.
type unrecoveredWorkload struct {
	uid     types.UID
	message string
	// onlyRollingOut is set if it is in a rollout, and none of its pods is unschedulable.
	onlyRollingOut bool
}

// trackRecovery notes in status which pods are the successors of those that left, and gives the workloads
// that have not recovered. unknownOwnerGrace counts from graceStart.
func (s *step) trackRecovery(graceStart *metav1.Time) (unrecovered []unrecoveredWorkload) {
	status := &s.rotation.Status
	s.View.Read(func(snap *snapshot.Snapshot) {
		// A cache that is older than the drain may show a workload whole that has since lost pods.
		cacheIsBehind := snapshot.LaterVersion(snap.PodsVersion, status.PodsVersion) != snap.PodsVersion
		for _, workload := range status.Workloads {
			if cacheIsBehind {
				unrecovered = append(unrecovered, unrecoveredWorkload{uid: workload.UID, message: "waiting for the watch on pods to catch up"})
				s.wakeIn(pollInterval)
			} else if found := s.trackWorkload(snap, workload, graceStart); found != nil {
				unrecovered = append(unrecovered, *found)
			}
		}
	})
	return unrecovered
}

// trackWorkload gives nil if the workload has as many Ready pods as it had, or if the pods that this
// rotation moved have successors that are Ready. Other rotations wait for the pods that they have moved.
func (s *step) trackWorkload(snap *snapshot.Snapshot, workload v1alpha1.Workload, graceStart *metav1.Time) *unrecoveredWorkload {
	// A rotation that an earlier version began has recorded the ReplicaSet, and not its Deployment.
	top := snap.Top(snapshot.Owner{UID: workload.UID}).UID
	pods := slices.DeleteFunc(snap.PodsOf(workload.Namespace, top), func(pod *snapshot.Pod) bool { return s.hasLeft(snap, pod) })
	name := workload.Kind + " " + workload.Namespace + "/" + workload.Name

	// A rollout takes pods down as soon as others are Ready, so no count shows that it is safe to take another node.
	if snap.Workloads[top].RollingOut {
		unschedulable := slices.ContainsFunc(pods, func(pod *snapshot.Pod) bool { return pod.Unschedulable })
		return &unrecoveredWorkload{uid: top, message: "waiting for the rollout of " + name, onlyRollingOut: !unschedulable}
	}

	existing := int32(len(pods))
	wanted, known := snap.Wanted(top)
	if !known {
		// A workload that is gone wants no more pods than it has. One of an unknown kind may still be making them.
		wanted = existing
		graceEnd := deadlineAfter(graceStart, unknownOwnerGrace)
		if !slices.Contains(replicatedKinds, workload.Kind) && !s.reached(graceEnd) {
			wanted = max(workload.Wanted, workload.Ready)
			s.wakeAt(graceEnd)
		}
	}

	allPodsCreated := existing >= min(wanted, workload.Wanted)
	successorsReady := s.matchSuccessors(snap, workload.UID, pods, allPodsCreated)
	ready := countReady(pods)
	target := readyTarget(workload, wanted)
	if successorsReady || ready >= target {
		return nil
	}
	return &unrecoveredWorkload{uid: top, message: fmt.Sprintf("waiting for %s, which has %d of %d pods Ready", name, ready, target)}
}

// readyTarget is how many Ready pods show that a workload has recovered. Pods that a scale-up has added
// raise it, or they would pass for the successors of the moved pods.
func readyTarget(before v1alpha1.Workload, wantedNow int32) int32 {
	wantedBefore := cmp.Or(before.Wanted, wantedNow) // An earlier version did not record it.
	added := max(0, wantedNow-wantedBefore)
	return min(wantedNow, before.Ready+added)
}

func countReady(pods []*snapshot.Pod) (ready int32) {
	for _, pod := range pods {
		if pod.Ready {
			ready++
		}
	}
	return ready
}

// hasLeft reports whether a pod that the cache shows as running is known to have been evicted, or to have ended with the node.
func (s *step) hasLeft(snap *snapshot.Snapshot, pod *snapshot.Pod) bool {
	spec := s.rotation.Spec
	if pod.Node != spec.NodeName {
		return false
	}
	if drained := s.drainedPod(pod.UID.Unpack()); drained != nil && drained.Left {
		return true
	}
	if s.node != nil {
		return false
	}
	// A replacement may have the same name as the old node. A pod that started after it joined is running on it.
	sameName := snap.Nodes[spec.NodeName]
	if sameName == nil || sameName.UID == spec.NodeUID {
		return true
	}
	return pod.Started.Time().Before(sameName.Created)
}

// explainUnschedulable gives an addition to the message of a timeout, if a moved workload has a pod that found no node.
func (s *step) explainUnschedulable(ctx context.Context) string {
	pod := s.findUnschedulableSuccessor()
	if pod == nil {
		return ""
	}
	text := "; pod " + pod.Key() + " cannot be scheduled, so the pool seems to be full: add room or an autoscaler"
	if !slices.ContainsFunc(s.rotation.Status.Pods, mayBeLetGo) {
		text += ", and turn on surge"
	}
	var live corev1.Pod
	if err := s.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: pod.Name}, &live); err == nil {
		text += " (" + snapshot.SchedulerMessage(&live) + ")"
	}
	return text
}
