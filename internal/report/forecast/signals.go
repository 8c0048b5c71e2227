package forecast

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/projection"
	"github.com/ebbtide-dev/ebbtide/internal/report"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

func hasSignals(p *policy.NodePolicy) bool { return len(p.Signals) > 0 }

func raisedSignals(forecast *projection.NodeForecast) (names []string) {
	if forecast.Owner == nil {
		return nil
	}
	for i := range forecast.Owner.Signals {
		signal := &forecast.Owner.Signals[i]
		if nodeplan.ReadSignal(signal, forecast.Node).State == nodeplan.SignalRaised {
			names = append(names, signal.Name)
		}
	}
	return names
}

// summarizeSignals gives a sentence, after a space, for each entry of dueWhen whose signal some node has.
func summarizeSignals(p *policy.NodePolicy, nodes []Node) (sentences string) {
	for _, signal := range p.Signals {
		var total, left int
		var end time.Time
		for _, node := range nodes {
			if node.Policy != p.Name || !slices.Contains(node.Signals, signal.Name) {
				continue
			}
			total++
			end = plan.Later(end, node.End)
			if node.End.IsZero() {
				left++
			}
		}
		switch {
		case left > 0:
			sentences += fmt.Sprintf(" dueWhen %s is on %s, and on %d still when the forecast ends.", signal.Name, report.Count(total, "node"), left)
		case total > 0:
			sentences += fmt.Sprintf(" dueWhen %s is on %s, done by %s.", signal.Name, report.Count(total, "node"), plan.FormatTime(end))
		}
	}
	return sentences
}
