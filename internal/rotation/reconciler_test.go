package rotation

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// These are races too rare for a few hundred seeds of the simulation, each set up at its decisive moment.

func TestANodeStaysCordonedWhileItsRetireJobMayStillArrive(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseRetiring, Stopping: v1alpha1.PhaseRolledBack, CordonedAt: atBegin()})
	f.cordon()
	f.must(marks.AnnounceRetirement(t.Context(), f.Client, f.node, snapshot.Retirement{Method: v1alpha1.RetireJob, At: begin}))
	f.stepAfter(unrecordedReach - time.Second)
	if !f.node.Spec.Unschedulable {
		t.Fatal("the node was handed back while the request could still land")
	}
	f.stepAfter(time.Second)
	if f.node.Spec.Unschedulable {
		t.Error("the node was not handed back afterwards")
	}
}

func TestANodeWhoseNodeClaimSomeoneDeletedStaysCordoned(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseSurging, Stopping: v1alpha1.PhaseRolledBack, CordonedAt: atBegin()})
	f.snap.Put(&v1alpha1.NodeRotationPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.NodeRotationPolicySpec{Retire: &v1alpha1.Retire{Method: v1alpha1.RetireKarpenter}},
	}, begin)
	f.node.OwnerReferences = []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim", Name: "claim"}}
	f.must(f.Client.Update(t.Context(), f.node))
	f.cordon()
	claim := &unstructured.Unstructured{}
	claim.SetGroupVersionKind(snapshot.NodeClaimKind)
	claim.SetName("claim")
	claim.SetFinalizers([]string{"karpenter.sh/termination"})
	f.must(f.Client.Create(t.Context(), claim))
	f.must(f.Client.Delete(t.Context(), claim))
	if status, _ := f.stepAfter(0); !f.node.Spec.Unschedulable || !strings.Contains(status.Message, "stays cordoned") {
		t.Fatalf("while the NodeClaim is being deleted: cordoned %t, %q", f.node.Spec.Unschedulable, status.Message)
	}
	f.must(f.Client.Patch(t.Context(), claim, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
	f.stepAfter(time.Minute)
	if !f.node.Spec.Unschedulable {
		t.Error("it was uncordoned once the NodeClaim had gone")
	}
}

func TestASlotOutlastsASlowRequest(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseRolledBack, FinishedAt: atBegin()})
	if _, stored := f.stepAfter(unrecordedReach - time.Second); stored.Grant("r") == nil {
		t.Fatal("the slot was given back while another controller's cordon could still land")
	}
	f.cordon()
	_, stored := f.stepAfter(2 * time.Second)
	if stored.Grant("r") != nil || f.node.Spec.Unschedulable {
		t.Errorf("grants %v, cordoned %t; want both undone", stored.Grants, f.node.Spec.Unschedulable)
	}
	if stored.Accounts[ledger.NodeAccount("p")].LastEnd == nil {
		t.Error("the late cordon started no cooldown")
	}
}

func TestNoDrainWithoutASlot(t *testing.T) {
	f := newFixture(t, ledger.Parked, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseDraining, CordonedAt: atBegin()})
	f.cordon()
	if status, _ := f.stepAfter(0); status.Phase != v1alpha1.PhaseRolledBack || status.Reason != reasonNoGrant {
		t.Errorf("got %s for %s", status.Phase, status.Reason)
	}
}

func TestARollBackThatCannotFinishSaysWhy(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseDraining, Stopping: v1alpha1.PhaseRolledBack, Message: "paused", CordonedAt: atBegin()})
	f.cordon()
	f.patchError = errors.New("a webhook says no")
	if status, _ := f.stepAfter(0); !strings.HasPrefix(status.Message, "paused") || strings.Count(status.Message, "a webhook says no") != 1 {
		t.Errorf("while it fails: %q", status.Message)
	}
	f.patchError = nil
	if status, _ := f.stepAfter(0); status.Phase != v1alpha1.PhaseRolledBack || status.Message != "paused" {
		t.Errorf("afterwards: %s, %q", status.Phase, status.Message)
	}
}

func TestReleaseDoesNotCallARetirementRolledBack(t *testing.T) {
	for method, want := range map[v1alpha1.RetireMethod]v1alpha1.RotationPhase{
		v1alpha1.RetireKarpenter: v1alpha1.PhaseRetiring, v1alpha1.RetireExternal: v1alpha1.PhaseRolledBack,
	} {
		f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseRetiring, RetireRequestedAt: atBegin(), Retire: &v1alpha1.Retire{Method: method}})
		f.must(Release(t.Context(), f.Client, "own", begin, func(string) {}))
		var rotation v1alpha1.NodeRotation
		f.must(f.Client.Get(t.Context(), client.ObjectKey{Name: "r"}, &rotation))
		if rotation.Status.Phase != want {
			t.Errorf("%s: got %s, want %s", method, rotation.Status.Phase, want)
		}
	}
}

func TestAFreezeDoesNotShortenTheCooldown(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseSucceeded, CordonedAt: atBegin()})
	f.readDelay = time.Minute
	if _, stored := f.stepAfter(0); !stored.Accounts[ledger.NodeAccount("p")].LastEnd.After(begin.Add(time.Minute)) {
		t.Errorf("the cooldown counts from %v, before the rotation was read", stored.Accounts[ledger.NodeAccount("p")].LastEnd)
	}
}

func TestRecoveryIsNotJudgedOnAViewFromBeforeTheDrain(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{
		Phase: v1alpha1.PhaseRecovering, PhaseStartedAt: atBegin(), PodsVersion: "100", Retire: &v1alpha1.Retire{Method: v1alpha1.RetireExternal},
		Workloads: []v1alpha1.Workload{{Kind: "ReplicaSet", UID: "web", Ready: 1}},
	})
	f.snap.PodsVersion = "99"
	if status, _ := f.stepAfter(0); status.Phase != v1alpha1.PhaseRecovering {
		t.Fatalf("on a stale view: %s", status.Phase)
	}
	f.snap.PodsVersion = "100"
	if status, _ := f.stepAfter(0); status.Phase != v1alpha1.PhaseSucceeded {
		t.Errorf("on a current view: %s, %s", status.Phase, status.Message)
	}
}

func TestARebuiltLedgerKeepsTheCooldownOfAHeldNode(t *testing.T) {
	f := newFixture(t, ledger.Held, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseFailed, FinishedAt: atBegin()})
	f.cordon()
	f.snap.Put(f.node, begin)
	f.must(f.Client.Delete(t.Context(), &ledger.Ledger{ObjectMeta: metav1.ObjectMeta{Name: ledger.Name}}))
	f.must(f.Ledger.Ensure(t.Context()))
	stored, err := f.Ledger.Get(t.Context())
	f.must(err)
	if g := stored.Grant("r"); g == nil || g.State != ledger.Held || stored.Accounts[ledger.NodeAccount("p")].LastEnd == nil {
		t.Errorf("grants %+v, accounts %+v", stored.Grants, stored.Accounts)
	}
}

func TestTheLedgerWakesARotationThatItsGrantConcerns(t *testing.T) {
	for phase, wakesAgain := range map[v1alpha1.RotationPhase]bool{v1alpha1.PhaseDraining: false, v1alpha1.PhaseFailed: true} {
		s := snapshot.New(begin)
		s.Put(&v1alpha1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Status: v1alpha1.NodeRotationStatus{Phase: phase}}, begin)
		wakes := func() bool {
			change := s.Put(&ledger.Ledger{Grants: []ledger.Grant{{Rotation: "r", Node: "n"}}}, begin)
			return slices.Contains(Concerned(s, change), "r")
		}
		first := wakes()
		second := wakes()
		if !first || second != wakesAgain {
			t.Errorf("%s: woken by its grant's arrival %t, by a later write %t", phase, first, second)
		}
	}
}
