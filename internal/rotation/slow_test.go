package rotation

import (
	"errors"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// drainedFixture has a node that is due and has no pods, so that its next request is the retirement.
func drainedFixture(t *testing.T) *fixture {
	retire := &v1alpha1.Retire{Method: v1alpha1.RetireExternal}
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseRetiring, CordonedAt: atBegin(), Retire: retire})
	f.cordon()
	policy := &v1alpha1.NodeRotationPolicy{}
	f.must(f.Client.Get(t.Context(), client.ObjectKey{Name: "p"}, policy))
	policy.Spec.Windows = []v1alpha1.ObjectName{v1alpha1.WindowAlways}
	policy.Spec.ExpireAfter = "1m"
	policy.Spec.Retire = retire
	f.must(f.Client.Update(t.Context(), policy))
	return f
}

func TestAStepThatStaysSlowGetsThroughUpToTheCeiling(t *testing.T) {
	for name, row := range map[string]struct {
		readDelay, writeDelay time.Duration
		retired               bool
	}{
		"reads that are slower than the guard's own": {readDelay: guard.MinReadLife, retired: true},
		"a webhook that holds up every write":        {writeDelay: 30 * time.Second, retired: true},
		"reads beyond the ceiling":                   {readDelay: guard.MaxReadLife / 2},
	} {
		f := drainedFixture(t)
		f.readDelay = row.readDelay
		f.writeDelay = row.writeDelay
		status, _ := f.stepAfter(0)
		retired := f.node.Labels[v1alpha1.LabelDrained] != ""
		if retired != row.retired || strings.Contains(status.Message, "too slowly") == retired {
			t.Errorf("%s: retired %t, and status says %q", name, retired, status.Message)
		}
	}
}

func TestAnotherControllersRequestsHoldTheSlotAndTheCordon(t *testing.T) {
	const left = 42 * time.Second
	other := []v1alpha1.Sender{{Controller: "other", Until: metav1.NewTime(begin.Add(left))}}

	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseRolledBack, FinishedAt: atBegin(), Senders: other})
	if _, stored := f.stepAfter(left - time.Second); stored.Grant("r") == nil {
		t.Error("the slot was given back while the request could still land")
	}
	if _, stored := f.stepAfter(time.Second); stored.Grant("r") != nil {
		t.Error("the slot was not given back afterwards")
	}

	f = newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseRetiring, Stopping: v1alpha1.PhaseRolledBack, CordonedAt: atBegin(), Senders: other})
	f.cordon()
	f.must(marks.AnnounceRetirement(t.Context(), f.Client, f.node, snapshot.Retirement{Method: v1alpha1.RetireJob, At: begin}))
	f.stepAfter(left - time.Second)
	if !f.node.Spec.Unschedulable {
		t.Error("the node was handed back while its retirement could still land")
	}
	f.stepAfter(time.Second)
	if f.node.Spec.Unschedulable {
		t.Error("the node was not handed back afterwards")
	}
}

func TestAStepThatFailsBacksOffHoweverOftenItIsWoken(t *testing.T) {
	f := newFixture(t, ledger.Active, v1alpha1.NodeRotationStatus{Phase: v1alpha1.PhaseDraining, Stopping: v1alpha1.PhaseRolledBack, CordonedAt: atBegin()})
	f.cordon()
	f.patchError = errors.New("a webhook says no")
	fails := func() bool {
		f.clock.Step(10 * time.Millisecond)
		_, err := f.Step(t.Context(), "r")
		return err != nil
	}
	attempts := 0
	for f.clock.Since(begin) < maxRetryDelay {
		if fails() {
			attempts++
		}
	}
	if attempts < 5 || attempts > 10 {
		t.Errorf("%d attempts in %s", attempts, maxRetryDelay)
	}
	f.RulesChanged()
	if !fails() || fails() {
		t.Error("a change of the rules should bring exactly one attempt forward")
	}
}
