package rotation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// findPodThatInflatesPDB names a pod that the PDB of an ordinary eviction counts as healthy, although it is let
// go or is a surplus successor. It gives "" if there is none.
//
// The room that such a pod makes is for itself. The Eviction API cannot reserve it, and two rotations could not share
// the rest without a race, so no other pod under that PDB is evicted until it has gone or has been taken back.
func (s *step) findPodThatInflatesPDB(ctx context.Context, pod drain.Pod) (string, error) {
	var selector labels.Selector
	s.View.Read(func(snap *snapshot.Snapshot) {
		pdbs := snap.GroupOf(pod.Record.Shape).PDBs()
		mayHaveMarks := s.rules.UsesStartFirst() || len(snap.MarkedPods()) > 0
		if len(pdbs) == 1 && mayHaveMarks {
			selector = pdbs[0].Selector()
		}
	})
	if selector == nil {
		return "", nil
	}
	var list corev1.PodList
	if err := s.Client.List(ctx, &list, client.InNamespace(pod.Record.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return "", err
	}
	for i := range list.Items {
		if other := snapshot.NewPod(&list.Items[i], s.now); other.Ready && other.MarkedBy != "" {
			return other.Key(), nil
		}
	}
	return "", nil
}

// holdEvictionsUnderInflatedPDBs takes evictions of the pods of one PDB, or of a pod that has none.
func (s *step) holdEvictionsUnderInflatedPDBs(ctx context.Context, sharingPDB []*eviction) error {
	spendRoom := slices.DeleteFunc(slices.Clone(sharingPDB), func(e *eviction) bool {
		return e.pod.Action == nodeplan.StartFirst || e.force || !e.pod.Record.Ready
	})
	if len(spendRoom) == 0 {
		return nil
	}
	other, err := s.findPodThatInflatesPDB(ctx, spendRoom[0].pod)
	if other == "" {
		return err
	}
	for _, e := range spendRoom {
		e.needsPoll = true
		e.waitingFor = "pod " + e.pod.Record.Key() + " waits while PDB " + e.pod.PDB + " counts pod " + other + ", which is being replaced"
	}
	return nil
}
