package nodeplan

import (
	"cmp"
	"slices"

	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// askAboutOutdatedMachines has the strategy of each old MachineSet read, through one of its nodes. No watch tells of that.
// The question only reads, so it is asked for a dry run too.
func (p *Planner) askAboutOutdatedMachines() {
	for _, nodePolicy := range p.Rules.NodePolicies {
		if nodePolicy.ActsOnDrift() && retire.ReadsMachines(nodePolicy) {
			p.askAboutOutdatedMachinesOf(nodePolicy)
		}
	}
}

func (p *Planner) askAboutOutdatedMachinesOf(nodePolicy *policy.NodePolicy) {
	var outdated []*Decision
	for _, d := range p.decisions {
		if d.Node.Outdated && nodePolicy.Selector.Matches(&d.Node.Labels) {
			outdated = append(outdated, d)
		}
	}
	// A Machine that is being deleted says nothing of its MachineSet, so a node in service is preferred.
	slices.SortFunc(outdated, func(a, b *Decision) int {
		return cmp.Or(
			cmp.Compare(a.Node.Group.Name, b.Node.Group.Name),
			policy.FalseFirst(p.snapshot.OutOfService(a.Node) != "", p.snapshot.OutOfService(b.Node) != ""),
			cmp.Compare(a.Node.Name, b.Node.Name),
		)
	})
	for _, d := range slices.CompactFunc(outdated, func(a, b *Decision) bool { return a.Node.Group == b.Node.Group }) {
		question := machineQuestion(d.Node, nodePolicy)
		p.KeepRecent(question, p.snapshot.Answers[question], machineMaxAge)
	}
}

// driftWarning names the NodePools in which Karpenter would replace drifted nodes itself, outside the policy's budget.
func (p *Planner) driftWarning(owner *policy.NodePolicy) string {
	if !owner.ActsOnDrift() {
		return ""
	}
	pools := set{}
	for _, d := range p.ownedBy(owner) {
		group := d.Node.Group
		pool, found := p.snapshot.NodePools[group.Name]
		if group.Kind == snapshot.NodePoolKind.Kind && found && !pool.NeverDrifts {
			pools[group.Name] = true
		}
	}
	if len(pools) == 0 {
		return ""
	}
	return "Karpenter itself replaces the drifted nodes of NodePool " + pools.String() +
		`, outside this policy's budget; add {nodes: "0", reasons: [Drifted]} to the NodePool's spec.disruption.budgets`
}
