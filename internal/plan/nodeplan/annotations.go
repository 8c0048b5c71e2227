package nodeplan

import (
	"cmp"
	"slices"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Annotations are what a node should have of the marks that belong to no rotation.
type Annotations struct {
	Node *snapshot.Node
	// Hold is whether it should have those of holdAutoscalers.
	Hold bool
	// Signals names the entries of dueWhen whose starts should be recorded on it.
	Signals []string

	// lacksHold is set if the hold is what it lacks, and pods counts the pods on it.
	lacksHold bool
	pods      int
}

// nodesToAnnotate finds the nodes that don't have the annotations that they should.
func (p *Planner) nodesToAnnotate() (changes []Annotations) {
	anyHolds := slices.ContainsFunc(p.Rules.NodePolicies, func(nodePolicy *policy.NodePolicy) bool { return nodePolicy.Hold != policy.Hold{} })
	reasons := map[*nodeClass]holdReasons{}
	for _, d := range p.decisions {
		node := d.Node
		wanted := Annotations{Node: node, Signals: signalsToRecord(d.class.ageOwner, node)}
		if anyHolds {
			if _, known := reasons[d.class]; !known {
				reasons[d.class] = p.holdReasonsOf(d.class)
			}
			wanted.Hold = p.wantsHold(node, reasons[d.class])
		}
		wanted.lacksHold = wanted.Hold && !hasHold(p.snapshot, node)
		if wanted.lacksHold || !wanted.Hold && node.Hold.Ours || !recordsExactly(node.SignalStarts, wanted.Signals) {
			wanted.pods = len(p.snapshot.PodsOn(node.Name))
			changes = append(changes, wanted)
		}
	}
	slices.SortFunc(changes, likeliestVictimFirst)
	return changes
}

// likeliestVictimFirst puts holds before other changes. Autoscalers take drifted nodes first, and then those with the fewest pods.
func likeliestVictimFirst(a, b Annotations) int {
	return cmp.Or(
		policy.FalseFirst(!a.lacksHold, !b.lacksHold),
		policy.FalseFirst(a.Node.Drift.Reason == "", b.Node.Drift.Reason == ""),
		cmp.Compare(a.pods, b.pods),
		cmp.Compare(a.Node.Name, b.Node.Name),
	)
}

// signalsToRecord takes nil for a node that has no owner.
func signalsToRecord(owner *policy.NodePolicy, node *snapshot.Node) (names []string) {
	if owner == nil {
		return nil
	}
	for i := range owner.Signals {
		signal := &owner.Signals[i]
		reading := ReadSignal(signal, node)
		// A start is kept while its signal cannot be read, or a typo in the policy would put off its deadline.
		_, recorded := node.SignalStarts[signal.Name]
		cannotTell := reading.State == SignalUnknown || len(owner.Problems) > 0
		if reading.NeedsRecord || recorded && cannotTell {
			names = append(names, signal.Name)
		}
	}
	return names
}

func recordsExactly(starts snapshot.SignalStarts, names []string) bool {
	isMissing := func(name string) bool { return starts[name].IsZero() }
	return len(starts) == len(names) && !slices.ContainsFunc(names, isMissing)
}
