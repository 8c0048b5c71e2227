package nodeplan

import (
	"cmp"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// DueReason is why and since when a policy wants a node rotated, or why and when it will.
type DueReason struct {
	Policy  *policy.NodePolicy
	Trigger v1alpha1.Trigger
	// At is zero where a person asked for the rotation.
	At time.Time
	// rank is the trigger's place in ageTriggers, so it is lower for a more urgent one.
	rank int
}

// dueByAge gives the most urgent trigger that has fired, with the time since which the node has been
// due. If none has, it gives the first that will. Its Policy is nil if none ever will.
func dueByAge(timer *plan.Timer, subject ownedNode) DueReason {
	if subject.owner == nil {
		return DueReason{}
	}
	var earliest, mostUrgent DueReason
	for rank, trigger := range ageTriggers {
		at, applies := trigger.firesAt(subject)
		if !applies {
			continue
		}
		reason := DueReason{Policy: subject.owner, Trigger: trigger.name, At: at, rank: rank}
		fired := timer.ReachedElseWake(at)
		if fired && mostUrgent.Policy == nil {
			mostUrgent = reason
		}
		if !at.IsZero() && (earliest.Policy == nil || at.Before(earliest.At)) {
			earliest = reason
		}
	}
	if mostUrgent.Policy == nil {
		return earliest
	}
	if earliest.isDue(timer.Now) {
		mostUrgent.At = earliest.At
	}
	return mostUrgent
}

func (r DueReason) isDue(now time.Time) bool {
	return r.Policy != nil && !r.At.After(now)
}

func (p *Planner) ownedNode(d *Decision, owner *policy.NodePolicy) ownedNode {
	return ownedNode{node: d.Node, owner: owner, firstSeen: p.began, aheadAt: p.aheadAt[d]}
}

// findDueReason works out whether, why and since when a node is due.
func (p *Planner) findDueReason(d *Decision) {
	d.DueReason = dueByAge(&p.Timer, p.ownedNode(d, d.class.ageOwner))
	d.Due = d.isDue(p.Now)

	owner := d.class.emptyOwner
	if owner == nil || d.Grant != nil || d.Node.NeverReady {
		return
	}
	since, isEmpty := p.snapshot.EmptySince(d.Node, owner)
	if !isEmpty {
		return
	}
	d.EmptySince = since
	state := p.states[owner.Name]
	state.Empty = append(state.Empty, d)

	empty := DueReason{Policy: owner, Trigger: v1alpha1.TriggerEmpty, At: since.Add(owner.Empty.After), rank: len(ageTriggers)}
	emptyIsDue := p.ReachedElseWake(empty.At)
	switch {
	case d.Due && emptyIsDue:
		d.alsoEmpty = empty
	case !d.Due && (d.Policy == nil || empty.At.Before(d.At)):
		d.DueReason = empty
		d.Due = emptyIsDue
	}
}

// reasonsToTry gives the reasons for which a due node could go, in order. An old node that is also empty needs no
// replacement, so that reason is first. Its Policy is nil if it doesn't apply.
func (d *Decision) reasonsToTry() [2]DueReason {
	return [2]DueReason{d.alsoEmpty, d.DueReason}
}

// ownersAmong gives the first policy that has an age trigger, and the first that removes empty nodes.
func ownersAmong(policies []*policy.NodePolicy) (age, empty *policy.NodePolicy) {
	for _, nodePolicy := range policies {
		if age == nil && nodePolicy.OwnsAge {
			age = nodePolicy
		}
		if empty == nil && nodePolicy.Empty != nil {
			empty = nodePolicy
		}
	}
	return age, empty
}

// StillOwns reports whether the policy is still the one that would rotate the node for that trigger.
func StillOwns(rules *policy.Rules, node *snapshot.Node, policyName string, trigger v1alpha1.Trigger) bool {
	owner, emptyOwner := ownersAmong(withoutDryRuns(rules.Matching(node.Labels)))
	if trigger == v1alpha1.TriggerEmpty {
		owner = emptyOwner
	}
	return !node.ControlPlane && owner != nil && owner.Name == policyName
}

// StillDue reports whether the policy still owns the node and, for an age trigger, still wants it gone.
func StillDue(rules *policy.Rules, node *snapshot.Node, policyName string, trigger v1alpha1.Trigger, now time.Time) bool {
	if !StillOwns(rules, node, policyName, trigger) {
		return false
	}
	owner := rules.NodePolicy(policyName)
	if trigger == v1alpha1.TriggerEmpty || trigger == v1alpha1.TriggerHardExpiryAhead && owner.Ahead {
		return true
	}
	return dueByAge(&plan.Timer{Now: now}, ownedNode{node: node, owner: owner, firstSeen: now}).isDue(now)
}

// QueueOrder puts the most urgent first, else the oldest. A node that has been tried goes behind those that have not.
// It returns at the first difference, rather than using cmp.Or, because sorting is a large part of a pass.
func QueueOrder(a, b *Decision) int {
	if order := a.lastSetback.Compare(b.lastSetback); order != 0 {
		return order
	}
	if order := policy.FalseFirst(!a.rotateNow, !b.rotateNow); order != 0 {
		return order
	}
	if order := policy.FalseFirst(a.Deadline.IsZero(), b.Deadline.IsZero()); order != 0 {
		return order
	}
	if order := a.Deadline.Compare(b.Deadline); order != 0 {
		return order
	}
	if a.rank != b.rank {
		return cmp.Compare(a.rank, b.rank)
	}
	if order := a.born.Compare(b.born); order != 0 {
		return order
	}
	return cmp.Compare(a.Node.Name, b.Node.Name)
}
