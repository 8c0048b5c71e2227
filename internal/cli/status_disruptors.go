package cli

import (
	"slices"

	"github.com/ebbtide-dev/ebbtide/internal/report"
)

// notPaused says what else can take nodes during the pauses, each thing once.
func (p *page) notPaused(pauses []report.Pause) {
	var lines []string
	toHold := 0
	for _, pause := range pauses {
		toHold = max(toHold, pause.NodesToHold)
		for _, disruptor := range pause.CanStillDisrupt {
			if line := describeDisruptor(disruptor); !slices.Contains(lines, line) {
				lines = append(lines, line)
			}
		}
	}
	if toHold > 0 {
		lines = slices.Insert(lines, 0, "autoscalers can take "+report.Count(toHold, "node")+" that the controller has yet to hold")
	}
	for _, line := range lines {
		p.line("Not paused: ", line)
	}
}
