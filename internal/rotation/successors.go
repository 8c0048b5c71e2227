package rotation

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Kubernetes doesn't record which new pod replaces which old one. A rotation that waited for the whole
// workload would also wait for the pods that other rotations are moving. So it picks one new pod as the
// successor of each pod that it moved, and waits only for those.

// matchSuccessors records a successor, from among pods, for each of the workload's pods that has left.
// It reports whether as many of the successors are Ready as of the old pods were.
func (s *step) matchSuccessors(snap *snapshot.Snapshot, workload types.UID, pods []*snapshot.Pod, allPodsCreated bool) (ready bool) {
	drainedPods := s.rotation.Status.Pods
	candidates := s.successorCandidates(pods)
	var recorded, withoutSuccessor, unreadyBefore, unreadyNow int
	for i := range drainedPods {
		drained := &drainedPods[i]
		if drained.Workload != workload {
			continue
		}
		recorded++
		if !drained.Left && drain.CacheShowsOnNode(snap, s.rotation.Spec.NodeName, drained.UID) {
			continue
		}
		if !drained.Ready {
			unreadyBefore++
		}
		successor := s.chooseSuccessor(drained, candidates, allPodsCreated)
		if successor == nil {
			// If the workload has all its pods without one, it has been scaled down, and none will come.
			if !allPodsCreated {
				withoutSuccessor++
			}
			continue
		}
		drained.Successor = successor.UID.Unpack()
		if !successor.Ready {
			unreadyNow++
		}
	}
	return recorded > 0 && withoutSuccessor == 0 && unreadyNow <= unreadyBefore
}

// successorCandidates gives the pods that were created during the rotation, the likeliest successors first.
// A step follows each eviction closely, so those are the newest pods that are not Ready yet.
func (s *step) successorCandidates(pods []*snapshot.Pod) []*snapshot.Pod {
	candidates := slices.DeleteFunc(slices.Clone(pods), func(pod *snapshot.Pod) bool {
		// Both times are the API server's, so our clock doesn't matter.
		olderThanRotation := pod.Created.Time().Before(s.rotation.CreationTimestamp.Time)
		return olderThanRotation || s.drainedPod(pod.UID.Unpack()) != nil
	})
	slices.SortStableFunc(candidates, func(a, b *snapshot.Pod) int {
		return cmp.Or(policy.FalseFirst(a.Ready, b.Ready), cmp.Compare(b.Created, a.Created))
	})
	return candidates
}

// chooseSuccessor keeps an earlier choice for as long as that pod exists. A StatefulSet's successor has the
// old pod's name. Any other is chosen only once all pods have been created, since until then it may not exist.
func (s *step) chooseSuccessor(drained *v1alpha1.DrainedPod, candidates []*snapshot.Pod, allPodsCreated bool) *snapshot.Pod {
	chosen := snapshot.PackUID(drained.Successor)
	for _, pod := range candidates {
		if pod.UID == chosen || pod.Key() == drained.Name {
			return pod
		}
	}
	if !allPodsCreated {
		return nil
	}
	for _, pod := range candidates {
		if !s.isChosenSuccessor(pod) {
			return pod
		}
	}
	return nil
}

func (s *step) isChosenSuccessor(pod *snapshot.Pod) bool {
	uid := pod.UID.Unpack()
	return slices.ContainsFunc(s.rotation.Status.Pods, func(drained v1alpha1.DrainedPod) bool { return drained.Successor == uid })
}

// findUnschedulableSuccessor gives a new pod of a moved workload for which the scheduler found no node, or nil.
func (s *step) findUnschedulableSuccessor() (found *snapshot.Pod) {
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, workload := range s.rotation.Status.Workloads {
			for _, pod := range s.successorCandidates(snap.PodsOf(workload.Namespace, workload.UID)) {
				if pod.Unschedulable {
					found = pod
					return
				}
			}
		}
	})
	return found
}
