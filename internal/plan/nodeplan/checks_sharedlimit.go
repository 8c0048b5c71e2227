package nodeplan

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// roundMargin is how many times slower than foreseen a limit's rounds may be, without a drain timing out.
const roundMargin = 2

// limitUse is the drains in flight that have yet to move pods behind one limit.
type limitUse struct {
	drains []drainBehindLimit
	// blocker names those drains. It is worked out when it is first needed.
	blocker []plan.Blocker
}

type drainBehindLimit struct {
	demand
	node     string
	timeLeft time.Duration
}

// limitIsShared holds a node while other drains need one of its PDBs, or the maxSurge of one of its Deployments.
// Started together, they would take turns at that room, and all time out with their nodes half drained.
func limitIsShared(p *Planner, c *Candidate) []plan.Blocker {
	if len(c.demands) > 0 {
		p.loadDrainsInFlight()
	}
	for _, d := range c.demands {
		use := p.limitUses[d.limit]
		if use == nil || !use.couldTimeOutWith(d, c.owner) {
			continue
		}
		if use.blocker == nil {
			use.blocker = sharedLimitBlocker(d, use.drains)
		}
		return use.blocker
	}
	return nil
}

// couldTimeOutWith reports whether a new drain, or one in flight, could time out if the new one began.
func (u *limitUse) couldTimeOutWith(d demand, owner *policy.NodePolicy) bool {
	if len(u.drains) == 0 {
		return false
	}
	// Pods that will be deleted in spite of their PDB don't wait for each other.
	if d.pdb != nil && d.pdb.NeverHasRoom() && !d.handOver {
		return false
	}
	pods := d.pods
	round := d.round
	timeLeft := owner.Drain.Timeout
	if d.handOver {
		timeLeft = min(timeLeft, owner.Drain.HandOver.Timeout)
	}
	for _, drain := range u.drains {
		pods += drain.pods
		round = max(round, drain.round)
		timeLeft = min(timeLeft, drain.timeLeft)
	}
	room := d.maxSurge
	if d.pdb != nil {
		room = max(d.pdb.Allowed, 1)
	}
	rounds := roundsNeeded(pods, room)
	return rounds > 1 && time.Duration(rounds)*round*roundMargin > timeLeft
}

func sharedLimitBlocker(d demand, drains []drainBehindLimit) []plan.Blocker {
	var nodes []string
	for _, drain := range drains {
		nodes = append(nodes, drain.node)
	}
	reason := plan.SharedPDB
	if d.pdb == nil {
		reason = plan.MaxSurge
	}
	name, cure := d.describe()
	return plan.Block(reason,
		fmt.Sprintf("%s paces the drain of %s, and one more behind it might not finish within drain.timeout", name, policy.FirstFew(nodes)),
		"wait for that drain, or "+cure+", or raise drain.timeout")
}

// loadDrainsInFlight enters the rotations that were in flight before this pass, unless that has been done.
func (p *Planner) loadDrainsInFlight() {
	if p.limitUses != nil {
		return
	}
	p.limitUses = map[limit]*limitUse{}
	for _, d := range p.decisions {
		if d.Grant == nil || !d.Grant.HasSlot() {
			continue
		}
		owner := p.Rules.NodePolicy(d.Grant.Policy)
		if owner == nil {
			continue
		}
		timeLeft := owner.Drain.Timeout
		if rotation := p.snapshot.Rotations[d.Grant.Rotation]; rotation != nil && rotation.Status.DrainStartedAt != nil {
			timeLeft -= p.Now.Sub(rotation.Status.DrainStartedAt.Time)
		}
		settings := checkerSettingsFor(owner, d.Node, v1alpha1.Trigger(d.Grant.Trigger), p.Now)
		demands, _ := p.demandsOf(d.Node, p.checkerFor(settings, nil).Checker)
		p.addDrain(d, demands, timeLeft)
	}
}

// addDrain notes that the node's drain uses those limits.
func (p *Planner) addDrain(decision *Decision, demands []demand, timeLeft time.Duration) {
	for _, d := range demands {
		use := p.limitUses[d.limit]
		if use == nil {
			use = &limitUse{}
			p.limitUses[d.limit] = use
		}
		use.drains = append(use.drains, drainBehindLimit{demand: d, node: decision.Node.Name, timeLeft: timeLeft})
		use.blocker = nil
		decision.limitUses = append(decision.limitUses, use)
	}
}

// removeDrain undoes addDrain.
func removeDrain(d *Decision) {
	for _, use := range d.limitUses {
		use.drains = slices.DeleteFunc(use.drains, func(drain drainBehindLimit) bool { return drain.node == d.Node.Name })
		use.blocker = nil
	}
	d.limitUses = nil
}
