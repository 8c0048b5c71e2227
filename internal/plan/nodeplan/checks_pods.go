package nodeplan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// podCannotLeave gives the blockers that a node's pods raise before the cordon, and notes their team windows.
func podCannotLeave(p *Planner, c *Candidate) []plan.Blocker {
	c.podChecker = p.checkerFor(checkerSettings{c.owner, c.overrides, c.forEmpty}, c.drainRules)

	blockers := p.podBlockers[:0]
	var teams []string
	pods, groups := p.snapshot.GroupsOn(c.node.Name)
	for i, group := range groups {
		if c.podChecker.screen(group) == neverHolds {
			continue
		}
		pod := pods[i]
		if pod.Placeholder && pod.Active() && !c.resuming {
			blockers = append(blockers, plan.Blocker{
				Reason: plan.SurgeCapacity,
				Pod:    pod,
				Cause:  "holds room for rotation " + pod.Owner.Name,
				Cure:   "wait for that rotation to end",
			})
		}

		outcome := c.podChecker.Check(pod)
		if c.overrides.PodDisruptionBudgets && outcome.MayHoldUntilTimeout() {
			c.needsPDBOverride = c.needsPDBOverride || !outcome.HandOver
			outcome = outcome.WithPDBsOverridden()
		}
		// A pod that is waited for lets a rotation start and park. It then keeps the rotation from resuming.
		if outcome.Action != AwaitCompletion || c.resuming {
			blockers = outcome.appendBlockers(blockers, pod)
		}
		if outcome.Action != AwaitCompletion {
			teams = append(teams, outcome.Teams...)
		}
	}

	slices.Sort(teams)
	c.teams = slices.Compact(teams)
	c.teamKey = strings.Join(c.teams, ",")
	if len(blockers) == 0 {
		return nil
	}
	p.podBlockers = blockers
	slices.SortStableFunc(blockers, byPod)
	return slices.Clone(blockers)
}

func byPod(a, b plan.Blocker) int {
	if a.Pod.Namespace != b.Pod.Namespace {
		return cmp.Compare(a.Pod.Namespace, b.Pod.Namespace)
	}
	return cmp.Compare(a.Pod.Name, b.Pod.Name)
}

// fleetChecker is a Checker that serves many nodes. Reading every pod's record would take most of a pass, and
// nearly no pod holds its node. So it first screens each group of pods once, and the harmless are never read.
type fleetChecker struct {
	*Checker
	// screened is indexed by GroupID. It is nil if the checker serves one node, where screening would gain nothing.
	screened []screening
}

// screening is whether some pod of a group, in whatever state, could hold its node.
type screening uint8

const (
	notScreened screening = iota
	neverHolds
	mayHold
)

// checkerFor gives the pass's checker for those settings. Drain rules are a Machine's own, so a node that has some
// gets a checker to itself.
func (p *Planner) checkerFor(settings checkerSettings, drainRules []snapshot.DrainRule) *fleetChecker {
	if drainRules != nil {
		return &fleetChecker{Checker: newChecker(p.snapshot, &p.Timer, settings, drainRules)}
	}
	checker := p.checkers[settings]
	if checker == nil {
		checker = &fleetChecker{
			Checker:  newChecker(p.snapshot, &p.Timer, settings, nil),
			screened: make([]screening, p.snapshot.Groups()),
		}
		p.checkers[settings] = checker
	}
	return checker
}

// screen is called for every pod of every due node, so it is kept small enough for the compiler to inline.
func (c *fleetChecker) screen(id snapshot.GroupID) screening {
	if c.screened != nil && c.screened[id] == neverHolds {
		return neverHolds
	}
	return c.screenOnce(id)
}

func (c *fleetChecker) screenOnce(id snapshot.GroupID) screening {
	if c.screened == nil {
		return mayHold
	}
	if c.screened[id] == notScreened {
		group := c.snapshot.Group(id)
		c.runPodChecks(group, &c.latest)
		c.latestShape = group.Shape
		c.screened[id] = mayHold
		if !group.Placeholder && c.latest.holdNothing() {
			c.screened[id] = neverHolds
		}
	}
	return c.screened[id]
}

// holdNothing reports whether any pod with these findings could be evicted now, at any hour.
func (f *findings) holdNothing() bool {
	if len(f.byAnnotation) > 0 || len(f.untilFinished) > 0 || len(f.refusals) > 0 || f.lastReady != nil || f.notYet != nil {
		return false
	}
	if len(f.teams) > 0 || len(f.pdbs) > 1 {
		return false
	}
	return len(f.pdbs) == 0 || f.pdbs[0].Admits(true)
}
