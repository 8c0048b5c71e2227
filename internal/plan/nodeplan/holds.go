package nodeplan

import (
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

const (
	// AnnotationsPerSecond is how many nodes the controller annotates in a second, at most.
	AnnotationsPerSecond = 50
	// minHoldLead is how long before a window closes its holds begin, besides the time that it takes to write them.
	minHoldLead = 2 * time.Second
)

// holdReasons are those for which holdAutoscalers applies to the nodes of one class.
type holdReasons struct{ paused, byCalendar bool }

// wantsHold reports whether the autoscalers are to be kept off a node now.
func (p *Planner) wantsHold(node *snapshot.Node, reasons holdReasons) bool {
	switch {
	case reasons.paused:
		return true
	case !reasons.byCalendar:
		return false
	case node.Retirement != nil:
		// Our own retirement may be counting on the cluster autoscaler to remove the node.
		return false
	}
	// A pod that the trigger Empty ignores counts here, since removing its node would still evict it.
	return slices.ContainsFunc(p.snapshot.PodsOn(node.Name), func(pod *snapshot.Pod) bool { return pod.Active() && !pod.Pinned() })
}

func (p *Planner) holdReasonsOf(class *nodeClass) holdReasons {
	reasons := holdReasons{paused: len(pausesThatHold(&p.SharedChecks, class.policies)) > 0}
	// The marks take time to write, so they begin early enough to be on when the window closes.
	lead := minHoldLead + time.Duration(len(p.decisions))*time.Second/AnnotationsPerSecond
	for _, holder := range class.policies {
		for _, calendar := range class.calendarsThatHold(holder) {
			state := calendar.At(p.Now)
			p.WakeAt(state.Until)
			closesSoon := state.Open && !state.Until.IsZero() && !state.Bound && p.ReachedElseWake(state.Until.Add(-lead))
			reasons.byCalendar = reasons.byCalendar || !state.Open || closesSoon
		}
	}
	return reasons
}

// calendarsThatHold gives the calendars whose closing has a policy hold the nodes of this class.
func (c *nodeClass) calendarsThatHold(holder *policy.NodePolicy) (calendars []*schedule.Calendar) {
	if holder.Hold.Denied {
		for _, matching := range c.policies {
			binds := matching == holder || matching == c.ageOwner || matching.IsCap()
			if binds && len(matching.Hours.Names) > 0 {
				calendars = append(calendars, matching.Hours.Undenied)
			}
		}
	}
	if holder.Hold.Closed {
		// A cap that has no allow of its own goes by the windows of the node's owner.
		hours := holder.Hours
		if holder.IsCap() && !hours.HasOpenings && hours.Problem == "" {
			hours = c.ownersHours()
		}
		if hours != nil {
			calendars = append(calendars, hours.Calendar.AllowOnly())
		}
	}
	return calendars
}

// ownersHours gives nil if the nodes have no owner that lists windows.
func (c *nodeClass) ownersHours() *policy.Hours {
	for _, owner := range []*policy.NodePolicy{c.ageOwner, c.emptyOwner} {
		if owner != nil && len(owner.Hours.Names) > 0 {
			return owner.Hours
		}
	}
	return nil
}

// PausesThatHold gives a blocker for each pause under which the autoscalers are to be kept off the node.
func PausesThatHold(rules *policy.Rules, node *snapshot.Node, now time.Time) []plan.Blocker {
	if node.ControlPlane {
		return nil
	}
	checks := plan.NewSharedChecks(rules, now)
	return pausesThatHold(&checks, withoutDryRuns(rules.Matching(node.Labels)))
}

func pausesThatHold(checks *plan.SharedChecks, policies []*policy.NodePolicy) []plan.Blocker {
	if !slices.ContainsFunc(policies, holdsWhilePaused) {
		return nil
	}
	class := nodeClass{policies: policies}
	return checks.ActivePauses(v1alpha1.TargetNodes, class.policyNames()...)
}

func holdsWhilePaused(nodePolicy *policy.NodePolicy) bool { return nodePolicy.Hold.Paused }

// hasHold reports whether there is nothing left to write for a hold on the node.
func hasHold(s *snapshot.Snapshot, node *snapshot.Node) bool {
	return node.Hold.Complete || s.RemovalOf(node) != ""
}
