package rotation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// stuckPDBTimeout is how long a PDB must look stuck before it stops a rotation. A PDB's status lags
// behind its pods, so a healthy one can look stuck for a moment.
const stuckPDBTimeout = 8 * time.Second

// awaitStuckPDBs holds the whole drain while a pod's PDB looks as if it will never have room, since
// the other pods would then move for nothing. If that lasts, it stops the rotation.
func (s *step) awaitStuckPDBs(pods []drain.Pod) (waiting bool, err error) {
	// An operator rearranges its PDBs while it moves a pod, so they prove nothing during a hand-over.
	handingOver := pods[0].HandOver
	if handingOver || s.overrides().PodDisruptionBudgets {
		return false, nil
	}
	for _, pod := range pods {
		stuck, err := s.awaitStuckPDB(pod, pod.Object.UID)
		if err != nil {
			return false, err
		}
		if stuck {
			s.setMessage(describeBlockers(pod.OwnBlockers()))
			waiting = true
		}
	}
	return waiting, nil
}

// awaitStuckPDB runs the timer of that key while the pod's PDB looks stuck, and gives a stop once it has run out.
func (s *step) awaitStuckPDB(pod drain.Pod, timer types.UID) (stuck bool, err error) {
	if !s.hasStuckPDB(pod) {
		s.stuckPDBs.Forget(timer)
		return false, nil
	}
	deadline := s.stuckPDBs.Record(timer, "", s.now).Since.Add(stuckPDBTimeout)
	if s.reached(deadline) {
		return true, rollBackFor(pod.OwnBlockers()...)
	}
	s.wakeAt(deadline)
	return true, nil
}

// hasStuckPDB reports whether a PDB holds the pod that has failed, or that has no room although no pod is missing.
func (s *step) hasStuckPDB(pod drain.Pod) (stuck bool) {
	if !mustWaitForPDB(pod) {
		return false
	}
	s.View.Read(func(snap *snapshot.Snapshot) {
		// A PDB with a plain minAvailable expects only the pods that exist. Until a successor has been
		// created, it looks as if it had all its pods and no room.
		noPodMissing := snap.CountPods(pod.Top.UID).Active >= pod.Wanted
		stuck = slices.ContainsFunc(snap.GroupOf(pod.Record.Shape).PDBs(), func(pdb *snapshot.PDB) bool {
			return pdb.Failure != "" || (noPodMissing && pdb.NeverHasRoom())
		})
	})
	return stuck
}

// mustWaitForPDB reports whether the pod's PDB has no room, and no operator is going to make any.
func mustWaitForPDB(pod drain.Pod) bool { return pod.RefusedByPDB != nil && !pod.HandOver }

// describePodHeldByPDB describes the first pod that must wait for its PDB, or gives "".
func describePodHeldByPDB(pods []drain.Pod) string {
	i := slices.IndexFunc(pods, mustWaitForPDB)
	if i < 0 {
		return ""
	}
	return describeBlockers(pods[i].OwnBlockers())
}
