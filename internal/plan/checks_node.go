package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// nodeChecks are the reasons for waiting that lie in the node itself.
var nodeChecks = []func(*pass, *Verdict) []Blocker{
	someoneElseHasIt,
	nodeIsProtected,
	backingOff,
	methodDoesNotFit,
	replacedAnEmptyNode,
}

func someoneElseHasIt(p *pass, v *Verdict) []Blocker {
	why := p.s.OutOfService(v.Node)
	if v.Grant != nil || why == "" && v.Node.Rotation == "" {
		return nil
	}
	if v.Node.Rotation != "" {
		return block(OutOfService, "the node still bears the mark of rotation "+v.Node.Rotation, "wait for the controller to take it off, or run ebbtide release")
	}
	return block(OutOfService, "the node "+why+", and is left to whoever took it out of service", "return it to service, or remove it")
}

func nodeIsProtected(p *pass, v *Verdict) []Blocker {
	return NodeProtection(v.Node, v.Policy.OverridesAt(v.Trigger, v.Node.Born, p.now))
}

// NodeProtection gives the blockers that the node's own annotations raise.
func NodeProtection(n *snapshot.Node, overrides policy.Overrides) (blockers []Blocker) {
	if n.Unreadable != "" && !overrides.DoNotDisrupt {
		blockers = append(blockers, unreadable(nil, "the node's "+n.Unreadable))
	}
	if n.DoNotDisrupt != "" && !overrides.DoNotDisrupt {
		blockers = append(blockers, block(DoNotDisrupt, "the node has the annotation "+n.DoNotDisrupt,
			"kubectl annotate node "+n.Name+" "+n.DoNotDisrupt+"-")...)
	}
	return blockers
}

func backingOff(p *pass, v *Verdict) []Blocker {
	setback, ok := p.book.Setbacks[v.Node.UID]
	if !ok || v.Grant != nil || p.passed(setback.Until.Time) {
		return nil
	}
	return block(BackOff, fmt.Sprintf("rotation %s stopped short (%s)", setback.Rotation, setback.Reason), "wait until "+when(setback.Until.Time))
}

func methodDoesNotFit(p *pass, v *Verdict) []Blocker {
	n, retire := v.Node, v.Policy.Retire
	blockers := p.cronJobIsUnusable(v.Policy.Drain.Hook, "drain.beforeDrain.cronJob")
	unfit := func(cause, cure string) []Blocker { return append(blockers, block(CannotRetire, cause, cure)...) }
	const another = "give the node a policy with another retire.method"
	switch retire.Method {
	case "":
		return unfit("policy "+v.Policy.Name+" has no retire.method", "add retire and windows to the policy")
	case v1alpha1.RetireKarpenter:
		claim, found := p.s.NodeClaims[n.NodeClaim]
		switch why := p.s.Unseen[snapshot.NodeClaimKind.Kind]; {
		case n.NodeClaim == "":
			return unfit("the node has no NodeClaim, so Karpenter does not manage it", another)
		case why != "":
			return unfit("NodeClaims cannot be listed: "+why, "grant the right (chart value features.karpenter)")
		case !found:
			return unfit("the node's NodeClaim "+n.NodeClaim+" does not exist", another)
		case claim.ProviderID != n.ProviderID:
			return unfit("NodeClaim "+n.NodeClaim+" has another provider ID than the node", "wait for Karpenter to put that right")
		}
	case v1alpha1.RetireClusterAPI:
		if n.Machine.Name == "" || n.Machine.Namespace == "" {
			return unfit("the node has no annotation that names a Cluster API Machine", another)
		}
	case v1alpha1.RetireJob:
		return append(blockers, p.cronJobIsUnusable(retire.CronJob, "retire.cronJob")...)
	}
	return blockers
}

func (p *pass) cronJobIsUnusable(name, field string) []Blocker {
	switch suspended, found := p.s.Suspended[name]; {
	case name == "" || suspended:
		return nil
	case p.s.Unseen["CronJob"] != "" && p.s.Ledger.ControllerNamespace == "":
		return nil // Where to look is not known yet, which ledgerIsNotReady says.
	case p.s.Unseen["CronJob"] != "":
		return block(CannotRetire, "CronJobs cannot be listed: "+p.s.Unseen["CronJob"], "grant the right (chart value features.jobs)")
	case !found:
		return block(CannotRetire, field+" names CronJob "+name+", which is not in the controller's namespace", "create it there, suspended")
	}
	return block(CannotRetire, "CronJob "+name+" is not suspended, so it would also run by itself", "set its spec.suspend to true")
}

// replacedAnEmptyNode stops a loop: whatever launched this node would launch another.
func replacedAnEmptyNode(p *pass, v *Verdict) []Blocker {
	if v.Trigger != v1alpha1.TriggerEmpty || p.s.Used(v.Node, v.Policy) || !p.account(p.pools[v.Policy.Name]).IsRefill(v.Node.Born) {
		return nil
	}
	return block(JustLaunched, "the node came just after an empty one was removed, and has run no work since, so it would be replaced again",
		"lower the minimum size of its node group, or set empty.keepNodes to that size")
}

func anotherZoneIsInFlight(_ *pass, v *Verdict) (blockers []Blocker) {
	for _, pool := range v.class.pools {
		key := pool.Policy.TopologyKey
		if len(pool.zones) == 0 || len(pool.zones) == 1 && pool.zones[v.Node.Labels.Get(key)] > 0 {
			continue
		}
		if pool.zoneBlocker == nil {
			pool.zoneBlocker = block(Topology,
				fmt.Sprintf("policy %s rotates one value of %s at a time, and %q is in flight", pool.Policy.Name, key, strings.Join(slices.Sorted(maps.Keys(pool.zones)), ", ")),
				"wait for those rotations to end")
		}
		blockers = append(blockers, pool.zoneBlocker...)
	}
	return blockers
}

// ownHoursAreClosed makes the checks of time that depend on the node's pods.
func ownHoursAreClosed(p *pass, v *Verdict) []Blocker {
	if closed := teamWindowIsClosed(p, v); len(closed) > 0 {
		return closed
	}
	return noTimeToForce(p, v)
}

// noTimeToForce holds a node whose drain would be rolled back before hardExpiry may delete its pods.
func noTimeToForce(p *pass, v *Verdict) []Blocker {
	if !v.forced || v.Policy.Drain.Finish || v.Policy.Hours.Problem != "" {
		return nil
	}
	h := p.situation(v).hours()
	if p.outsideHours(h) != nil {
		return nil
	}
	h.need += v.Policy.Drain.Timeout
	blockers := slices.Concat(p.outsideHours(h), p.outsideTeamHours(h, v.teams))
	for i := range blockers {
		blockers[i].Cause += " with drain.timeout, which must pass before a PDB is overridden"
	}
	return blockers
}

type teamSituation struct {
	situation
	teams string
}

func teamWindowIsClosed(p *pass, v *Verdict) []Blocker {
	if len(v.teams) == 0 || v.Policy.Hours.Problem != "" {
		return nil
	}
	key := teamSituation{p.situation(v), v.teamKey}
	blockers, ok := p.teams[key]
	if !ok {
		blockers = p.outsideTeamHours(key.hours(), v.teams)
		p.teams[key] = blockers
	}
	return blockers
}
