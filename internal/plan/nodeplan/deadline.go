package nodeplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// PauseHorizon is how long a pause with no end is taken to last, in warning of Karpenter's deadlines.
	PauseHorizon = 24 * time.Hour
	// minDeadlineRecheck keeps a node with almost no time to spare from waking the planner again and again.
	minDeadlineRecheck = time.Minute
)

// KarpenterDeadline gives the time at which Karpenter deletes the node whatever the budgets say, or zero.
func KarpenterDeadline(s *snapshot.Snapshot, node *snapshot.Node) time.Time {
	if claim := s.NodeClaims[node.NodeClaim]; node.NodeClaim != "" && !claim.Deleting {
		return claim.Deadline
	}
	return time.Time{}
}

// markDeadlines sets Deadline on those of the nodes that Karpenter would expire before their rotations could end.
func (p *Planner) markDeadlines(decisions []*Decision) {
	byOwner := map[*policy.NodePolicy][]*Decision{}
	for _, d := range decisions {
		owner := d.class.ageOwner
		if owner != nil && d.Grant == nil && !KarpenterDeadline(p.snapshot, d.Node).IsZero() {
			byOwner[owner] = append(byOwner[owner], d)
		}
	}
	for owner, owned := range byOwner {
		p.markDeadlinesOf(p.states[owner.Name], owned)
	}
}

func (p *Planner) markDeadlinesOf(state *PolicyState, decisions []*Decision) {
	slices.SortFunc(decisions, expectedOrder)
	table := p.newTimetable(state.Policy, bestPace(state))
	for _, d := range decisions {
		deadline := KarpenterDeadline(p.snapshot, d.Node)
		var end time.Time
		if d.Policy != nil {
			end = table.add(d.At, deadline)
		}
		if end.IsZero() {
			d.Deadline = deadline
			state.AtRisk = append(state.AtRisk, d)
			continue
		}
		// The time to spare shrinks no faster than time passes, or all at once when the window closes.
		// So the node cannot come to be at risk before that much time has passed.
		limit := deadline
		if closes := table.opening.End; !closes.IsZero() && closes.Before(limit) {
			limit = closes
		}
		p.WakeAt(p.Now.Add(max(limit.Sub(end), minDeadlineRecheck)))
	}
	slices.SortStableFunc(state.AtRisk, func(a, b *Decision) int { return a.Deadline.Compare(b.Deadline) })
}

// expectedOrder is the order in which nodes would start if none had a deadline: the queue, and then the others as
// they become due.
func expectedOrder(a, b *Decision) int {
	if a.Due && b.Due {
		return QueueOrder(a, b)
	}
	return cmp.Or(policy.FalseFirst(!a.Due, !b.Due), a.At.Compare(b.At), cmp.Compare(a.Node.Name, b.Node.Name))
}
