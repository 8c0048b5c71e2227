package nodeplan

import (
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// expectedEndPrecision keeps an expected end from changing the status in every pass.
const expectedEndPrecision = time.Minute

// Progress is how far a policy has come with the nodes that have one signal.
type Progress struct {
	Signal *policy.Signal
	// Each node that the policy owns counts under one of these.
	Done, Unknown, NotYetDue, Due, InFlight int
	// Blocked counts those of the due nodes that need more than their turn.
	Blocked int
	// ExpectedEnd leaves out the blocked nodes. It is zero if none is left, or no end is in sight.
	ExpectedEnd time.Time
	// WhyUnknown describes the first of the unknown nodes.
	WhyUnknown string
}

// turnReasons are those for which a node only waits for its turn. They end with time, or hold every node alike.
var turnReasons = []plan.Reason{
	plan.PolicyInvalid, plan.LedgerNotReady, plan.StaleCache, plan.Paused, plan.Gate, plan.DryRun,
	plan.WindowClosed, plan.WindowTooShort, plan.TeamWindow, plan.Cooldown, plan.Topology,
	plan.MaxConcurrent, plan.MaxUnavailable, plan.MaxPerWindow, plan.SharedPDB, plan.MaxSurge, plan.SurgeCapacity,
}

func (d *Decision) isBlocked() bool {
	return d.Grant == nil && slices.ContainsFunc(d.Blockers, func(blocker plan.Blocker) bool { return !slices.Contains(turnReasons, blocker.Reason) })
}

func (p *Planner) progressOf(owner *policy.NodePolicy) []Progress {
	if len(owner.Signals) == 0 {
		return nil
	}
	owned := p.ownedBy(owner)
	ends := p.expectedEnds(owner, owned)
	all := make([]Progress, len(owner.Signals))
	for i := range owner.Signals {
		all[i] = p.progressOfSignal(owner, &owner.Signals[i], owned, ends)
	}
	return all
}

func (p *Planner) progressOfSignal(owner *policy.NodePolicy, signal *policy.Signal, owned []*Decision, ends map[*Decision]time.Time) Progress {
	progress := Progress{Signal: signal}
	var firstUnknown *Decision
	endsInSight := true
	for _, d := range owned {
		switch ReadSignalIn(p.snapshot, signal, d.Node).State {
		case SignalClear:
			progress.Done++
		case SignalUnknown:
			progress.Unknown++
			if firstUnknown == nil || d.Node.Name < firstUnknown.Node.Name {
				firstUnknown = d
			}
		case SignalRaised:
			progress.countRaised(d)
			if !d.isBlocked() {
				endsInSight = endsInSight && !ends[d].IsZero()
				progress.ExpectedEnd = plan.Later(progress.ExpectedEnd, ends[d])
			}
		}
	}
	if !endsInSight {
		progress.ExpectedEnd = time.Time{}
	}
	if firstUnknown != nil {
		progress.WhyUnknown = "node " + firstUnknown.Node.Name + " " + DescribeUnknownSignal(p.snapshot, owner, signal, firstUnknown.Node)
	}
	return progress
}

func (p *Progress) countRaised(d *Decision) {
	switch {
	case d.Grant != nil:
		p.InFlight++
	case !d.Due:
		p.NotYetDue++
	case d.isBlocked():
		p.Due++
		p.Blocked++
	default:
		p.Due++
	}
}

// expectedEnds says when the rotations of the nodes that are due, or that have a signal, should end.
func (p *Planner) expectedEnds(owner *policy.NodePolicy, owned []*Decision) map[*Decision]time.Time {
	var inFlight, queue []*Decision
	anySignal := false
	for _, d := range owned {
		_, hasSignal := p.ownedNode(d, owner).dueBySignal()
		anySignal = anySignal || hasSignal
		if d.Grant != nil {
			inFlight = append(inFlight, d)
		} else if (d.Due || hasSignal) && !d.isBlocked() {
			queue = append(queue, d)
		}
	}
	if !anySignal || p.isPausedForGood(owned) {
		return nil
	}
	usual := p.usualPace(owner, owned)
	table := p.newTimetable(owner, usual)
	// The planner's own ledger has the starts of this pass, and those nodes are still in the queue.
	account := p.snapshot.Ledger.Accounts[ledger.NodeAccount(owner.Name)]
	table.allowFor(len(inFlight), account.Current(owner.Hours.Calendar, p.Now))

	ends := map[*Decision]time.Time{}
	for _, d := range inFlight {
		ends[d] = roundUp(plan.Later(p.Now, d.Grant.At.Add(usual.length)))
	}
	slices.SortFunc(queue, expectedOrder)
	for _, d := range queue {
		if end := table.add(d.At, p.Now.Add(aheadHorizon)); !end.IsZero() {
			ends[d] = roundUp(end)
		}
	}
	return ends
}

func roundUp(t time.Time) time.Time {
	return t.Add(expectedEndPrecision - time.Nanosecond).Truncate(expectedEndPrecision)
}

// isPausedForGood reports whether a pause with no end covers any of the nodes.
func (p *Planner) isPausedForGood(decisions []*Decision) bool {
	states := statesOf(decisions)
	return slices.ContainsFunc(p.Rules.Pauses, func(pause *policy.Pause) bool {
		covers := func(state *PolicyState) bool { return pause.Covers(v1alpha1.TargetNodes, state.Policy.Name) }
		return pause.Until.IsZero() && slices.ContainsFunc(states, covers)
	})
}
