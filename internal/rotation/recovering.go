package rotation

import (
	"cmp"
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// foreignGrace is how long an owner of a kind that Ebbtide doesn't read gets to replace its pods.
// After that, it is taken to want as many as it has.
const foreignGrace = 30 * time.Second

// recovering holds the slot until the moved workloads, and the node count if required, are back.
func (s *step) recovering(ctx context.Context) error {
	status := &s.rotation.Status
	_, settings := policy.Ending(status.Retire, status.Recovery)
	lack, err := s.freeRoom(ctx)
	if err != nil {
		return err
	}
	if lack == "" && settings.RequireNode && s.rotation.Spec.Trigger != v1alpha1.TriggerEmpty {
		lack = s.missingNode()
	}
	if lack == "" {
		s.enter(v1alpha1.PhaseSucceeded, "the node was retired, and its workloads have recovered")
		return nil
	}
	if s.say(lack); s.elapsed(status.PhaseStartedAt, settings.Timeout) {
		s.timeOut(v1alpha1.PhaseFailed, reasonRecoveryTimeout, "recovery.timeout", settings.Timeout)
	}
	return nil
}

// freeRoom removes the placeholders that no successor has needed, once the workloads have recovered. Until then it says what they lack.
func (s *step) freeRoom(ctx context.Context) (lack string, err error) {
	if lack = s.firstUnrecovered(s.rotation.Status.PhaseStartedAt); lack == "" {
		err = s.Surger.Clear(ctx, s.name)
	}
	return lack, err
}

func (s *step) firstUnrecovered(since *metav1.Time) (lack string) {
	lacks := s.unrecovered(since)
	for _, w := range s.rotation.Status.Workloads {
		lack = cmp.Or(lack, lacks[w.UID])
	}
	return lack
}

// unrecovered describes each workload that has fewer Ready pods than it should.
func (s *step) unrecovered(since *metav1.Time) map[types.UID]string {
	status, lacks := &s.rotation.Status, map[types.UID]string{}
	s.View.Read(func(snap *snapshot.Snapshot) {
		// Once the drain has ended, a pod from before it that the cache still shows there is an echo.
		echoes := map[types.UID]int32{}
		for _, pod := range snap.PodsOn(s.rotation.Spec.NodeName) {
			if pod.Ready && status.Retire != nil && s.isEcho(snap, pod) {
				echoes[pod.Owner.UID]++
			}
		}
		behind := snapshot.LaterVersion(snap.PodsVersion, status.PodsVersion) != snap.PodsVersion
		for _, w := range status.Workloads {
			if behind {
				lacks[w.UID] = "waiting for the watch on pods to catch up"
				s.wakeIn(time.Second)
				continue
			}
			ready, want := snap.ReadyPods(w.UID)-echoes[w.UID], min(w.Ready, s.wanted(snap, w, since))
			if ready < want {
				lacks[w.UID] = fmt.Sprintf("waiting for %s %s/%s, which has %d of %d pods Ready", w.Kind, w.Namespace, w.Name, ready, want)
			}
		}
	})
	return lacks
}

// isEcho reports whether a pod that the cache shows under the node's name is from before the drain.
func (s *step) isEcho(snap *snapshot.Snapshot, pod *snapshot.Pod) bool {
	if s.node == nil {
		heir := snap.Nodes[s.rotation.Spec.NodeName] // A replacement may have the same name.
		return heir == nil || heir.UID == s.rotation.Spec.NodeUID || pod.Started.Time().Before(heir.Created)
	}
	began, started := s.rotation.Status.DrainStartedAt.Time, max(pod.Created, pod.Started).Time()
	return started.Before(began) || started.Equal(began) && s.node.Spec.Unschedulable
}

// wanted is how many pods a workload now wants. One that is gone wants none.
func (s *step) wanted(snap *snapshot.Snapshot, w v1alpha1.Workload, since *metav1.Time) (count int32) {
	if known, ok := snap.Workloads[w.UID]; ok {
		return known.Replicas
	}
	switch w.Kind {
	case "ReplicaSet", "ReplicationController", "StatefulSet":
	default:
		if !s.elapsed(since, foreignGrace) {
			return w.Ready
		}
	}
	for pod := range snap.Namespace(w.Namespace).Pods() {
		if pod.Owner.UID == w.UID && pod.Active() {
			count++
		}
	}
	return count
}

// missingNode credits new nodes to rotations in the order of their grants, so each waits for one of its own.
func (s *step) missingNode() (lack string) {
	owner := s.rules.Node(s.rotation.Spec.Policy)
	if owner == nil {
		return ""
	}
	var gone types.UID
	if s.node == nil {
		gone = s.rotation.Spec.NodeUID
	}
	s.View.Read(func(snap *snapshot.Snapshot) {
		ready, want, later := plan.ReadyNodes(snap, owner.Selector, gone), s.grant.ReadyNodes, false
		for i := range s.book.Grants {
			g := &s.book.Grants[i]
			if later && g.Policy == owner.Name && g.HasSlot() && !plan.Present(snap, g) {
				want--
			}
			later = later || g.Rotation == s.name
		}
		if ready < want {
			lack = fmt.Sprintf("waiting for a replacement node: policy %s has %d of %d nodes Ready", owner.Name, ready, want)
		}
	})
	return lack
}
