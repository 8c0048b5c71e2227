package rotation

import (
	"errors"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

func storedStatus(t *testing.T, text string) (status v1alpha1.NodeRotationStatus) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &status); err != nil {
		t.Fatal(err)
	}
	return status
}

func TestAFailedUndoLeavesNoTraceInTheFinalMessage(t *testing.T) {
	for name, pauseReason := range map[string]string{
		"a plain cause":                       "an incident",
		"a cause that quotes a failed undo":   "rotation x: paused; still undoing it, after an error: no answer",
		"a cause that leaves no room for one": strings.Repeat("x", 970),
	} {
		t.Run(name, func(t *testing.T) {
			// pauseAndRollBack gives the final status of a draining rotation whose undo first meets undoError.
			pauseAndRollBack := func(undoError error) v1alpha1.NodeRotationStatus {
				f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseDraining, CordonedAt: atBegin()})
				f.cordon()
				pause := &v1alpha1.DisruptionPause{Spec: v1alpha1.DisruptionPauseSpec{Reason: pauseReason}}
				pause.Name = "pause"
				f.must(f.Client.Create(t.Context(), pause))
				f.patchError = undoError
				f.stepAfter(0)
				f.patchError = nil
				return f.expectPhase(0, v1alpha1.PhaseRolledBack, "once the node can be patched")
			}
			want := pauseAndRollBack(nil)
			got := pauseAndRollBack(errors.New("a webhook says no"))
			if got.Message != want.Message || !strings.Contains(got.Message, pauseReason) {
				t.Errorf("the message is %q, and without the error %q", got.Message, want.Message)
			}
			if got.StoppingMessage != "" {
				t.Errorf("it has ended, and is still stopping for %q", got.StoppingMessage)
			}
		})
	}
}

func TestAFailedUndoThatAnEarlierVersionStoredFinishes(t *testing.T) {
	const stored = `
phase: Draining
stopping: RolledBack
reason: Cancelled
message: "someone is deleting the NodeRotation; still undoing it, after an error: the old error"
cordonedAt: "2027-01-04T10:00:00Z"`
	const why = "someone is deleting the NodeRotation"

	for name, failsAgain := range map[string]bool{"at once": false, "after another error": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, ledger.Active, storedStatus(t, stored))
			f.cordon()
			if failsAgain {
				f.patchError = errors.New("the new error")
				status := f.expectPhase(0, v1alpha1.PhaseDraining, "while the undo fails")
				if status.StoppingMessage != why || status.Message != why+"; still undoing it, after an error: the new error" {
					t.Errorf("it is stopping for %q, and says %q", status.StoppingMessage, status.Message)
				}
				f.patchError = nil
			}
			status := f.expectPhase(0, v1alpha1.PhaseRolledBack, "once the undo works")
			if status.Message != why || status.Reason != reasonCancelled || f.node.Spec.Unschedulable {
				t.Errorf("it ended for %s with %q; cordoned %t", status.Reason, status.Message, f.node.Spec.Unschedulable)
			}
			if _, after := f.stepAfter(slotHoldAfterDeletion + timestampPrecision); after.Grant("r") != nil {
				t.Error("its grant was not given back")
			}
		})
	}
}

func TestTheBreakerNamesTheCauseAndNotAnErrorOfTheUndo(t *testing.T) {
	f := recoveringFixture(t, v1alpha1.RetireDeleteNode, storedStatus(t, `
stopping: Failed
reason: RecoveryTimeout
stoppingMessage: no node has joined
message: "no node has joined; still undoing it, after an error: no answer"`))
	f.expectPhase(0, v1alpha1.PhaseFailed, "once the undo works")
	var breaker v1alpha1.DisruptionPause
	f.must(f.Client.Get(t.Context(), client.ObjectKey{Name: "breaker-p"}, &breaker))
	if want := "rotation r of node n: the pool did not refill: no node has joined"; breaker.Spec.Reason != want {
		t.Errorf("the breaker says %q, want %q", breaker.Spec.Reason, want)
	}
}

func TestAMissingSecretIsNotTakenForAMissingNode(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseRetiring, Stopping: v1alpha1.PhaseFailed, CordonedAt: atBegin()})
	f.node.Annotations = map[string]string{"cluster.x-k8s.io/cluster-namespace": "fleet", "cluster.x-k8s.io/machine": "m"}
	f.must(f.Client.Update(t.Context(), f.node))
	f.cordon()
	retirement := snapshot.Retirement{Method: v1alpha1.RetireClusterAPI, KubeconfigSecret: "deleted", At: begin}
	f.must(marks.AnnounceRetirement(t.Context(), f.Client, f.node, retirement))

	_, err := f.Step(t.Context(), "r")
	var rotation v1alpha1.NodeRotation
	f.must(f.Client.Get(t.Context(), client.ObjectKey{Name: "r"}, &rotation))
	if err == nil || rotation.Status.Phase.Final() || !strings.Contains(rotation.Status.Message, "kubeconfigSecretRef") {
		t.Errorf("it should go on stopping, and name the Secret; got %s, %q, and the error %v", rotation.Status.Phase, rotation.Status.Message, err)
	}
}
