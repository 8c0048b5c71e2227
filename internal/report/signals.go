package report

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/report/condition"
)

// SignalProgress gives the progress of each entry of a policy's dueWhen, as its status and the command line show it.
func SignalProgress(state *nodeplan.PolicyState) (all []v1alpha1.SignalProgress) {
	for _, progress := range state.Progress {
		shown := v1alpha1.SignalProgress{
			Name:      progress.Signal.Name,
			Done:      int32(progress.Done),
			Unknown:   int32(progress.Unknown),
			NotYetDue: int32(progress.NotYetDue),
			Due:       int32(progress.Due),
			Blocked:   int32(progress.Blocked),
			InFlight:  int32(progress.InFlight),
			Message:   condition.Clip(progress.WhyUnknown),
		}
		if !progress.ExpectedEnd.IsZero() {
			shown.ExpectedEnd = new(metav1.NewTime(progress.ExpectedEnd))
		}
		all = append(all, shown)
	}
	return all
}

// Signal is an entry of dueWhen whose signal a node has, or may have.
type Signal struct {
	Name string `json:"name"`
	// Unknown is set if it cannot be told whether the node has it.
	Unknown bool   `json:"unknown,omitempty"`
	Message string `json:"message"`
	// Since is absent until the controller has recorded the signal's start. ForcedFrom is when within passes.
	Since      time.Time `json:"since,omitzero"`
	ForcedFrom time.Time `json:"forcedFrom,omitzero"`
}

func (f *Fleet) signals(decision *nodeplan.Decision) (signals []Signal) {
	owner, _ := decision.Owners()
	if owner == nil {
		return nil
	}
	for i := range owner.Signals {
		signal := &owner.Signals[i]
		shown := Signal{Name: signal.Name}
		switch reading := nodeplan.ReadSignalIn(f.snapshot, signal, decision.Node); reading.State {
		case nodeplan.SignalClear:
			continue
		case nodeplan.SignalUnknown:
			shown.Unknown = true
			shown.Message = "the node " + nodeplan.DescribeUnknownSignal(f.snapshot, owner, signal, decision.Node)
		case nodeplan.SignalRaised:
			shown.Message = "the node " + nodeplan.DescribeSignal(signal, decision.Node)
			shown.Since = utcSeconds(reading.Since)
			if signal.Within > 0 {
				shown.ForcedFrom = utcSeconds(cmp.Or(reading.Since, f.now).Add(signal.Within))
			}
		}
		signals = append(signals, shown)
	}
	return signals
}
