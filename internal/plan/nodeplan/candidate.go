package nodeplan

import (
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Candidate is what the checks are made on: a node, under one of the reasons for which it is due.
// A node that is both old and empty is a candidate twice, perhaps under two policies.
type Candidate struct {
	DueReason
	situation
	node *snapshot.Node
	// decision is nil in the guard.
	decision  *Decision
	overrides policy.Overrides

	// blockers are what the checks have found so far.
	blockers []plan.Blocker

	// The rest is what one check finds for those after it.

	// drainRules are the MachineDrainRules that apply to the node.
	drainRules []snapshot.DrainRule
	podChecker *fleetChecker
	// teams are the team windows of the pods that would move, in order, and teamKey is the same as one string.
	teams   []string
	teamKey string
	// needsPDBOverride is set if a pod can leave only because hardExpiry overrides its PDB.
	needsPDBOverride bool
	demands          []demand
}

// situation is the part of a candidate that many nodes have in common. It is the key under which answers are cached.
type situation struct {
	class *nodeClass
	owner *policy.NodePolicy
	// forEmpty is set if the node would go for being empty.
	forEmpty bool
	// resuming is for a parked rotation, whose node is already out of service and already counted.
	resuming bool
	// countsAsUnavailable is set if the node already counts against maxUnavailable, so that starting adds nothing to that.
	countsAsUnavailable bool
	windows             windowNeed
}

// windowNeed is what a rotation asks of its windows.
type windowNeed struct {
	// none is for a rotation that evicts nothing, or that a person has asked for with rotate --now.
	none bool
	// denyOnly lifts the need for an allow.
	denyOnly bool
	// overridden is set if hardExpiry is the cause of denyOnly. It also lifts a team window that does not exist,
	// since that can have no deny.
	overridden bool
	// openFor is how much open time must be left.
	openFor time.Duration
}

func (p *Planner) newCandidate(d *Decision, reason DueReason) Candidate {
	overrides := p.ownedNode(d, reason.Policy).overridesAt(reason.Trigger, p.Now)
	return Candidate{
		DueReason: reason,
		node:      d.Node,
		decision:  d,
		overrides: overrides,
		situation: situation{
			class:    d.class,
			owner:    reason.Policy,
			forEmpty: reason.Trigger == v1alpha1.TriggerEmpty,
			resuming: d.Grant != nil,

			countsAsUnavailable: d.Grant != nil || d.counted == asOutOfService && mayTakeOutOfService(p.snapshot, d.Node, reason.Trigger),
			windows: windowNeed{
				none:       overrides.Freezes,
				denyOnly:   overrides.Windows,
				overridden: overrides.Windows,
				openFor:    reason.Policy.Need(reason.Trigger),
			},
		},
	}
}

// isHeld reports whether an earlier check has given a blocker.
func (c *Candidate) isHeld() bool {
	return len(c.blockers) > 0
}

// isDecisive reports whether the next check decides if a real rotation starts. If not, its answer is only
// shown, and is not worth a long search.
func (p *Planner) isDecisive(c *Candidate) bool {
	return !c.isHeld() && p.purpose != forDryRun
}

// mayAskOutside reports whether the next check may have a question sent to another system.
func (p *Planner) mayAskOutside(c *Candidate) bool {
	return !c.isHeld() && p.purpose == forRotating
}
