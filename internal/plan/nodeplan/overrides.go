package nodeplan

import (
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// OverridesAt gives the protections that are set aside for a node now: by hardExpiry, and by rotate --now.
func OverridesAt(owner *policy.NodePolicy, node *snapshot.Node, trigger v1alpha1.Trigger, now time.Time) policy.Overrides {
	return ownedNode{node: node, owner: owner, firstSeen: now}.overridesAt(trigger, now)
}

// OverridesFrom gives the time from which hardExpiry.overrides apply to a node, or zero if there is none.
func OverridesFrom(owner *policy.NodePolicy, node *snapshot.Node, now time.Time) time.Time {
	return ownedNode{node: node, owner: owner, firstSeen: now}.overridesFrom()
}

// overridesAt sets nothing aside for a node that is rotated for being empty, since another policy may own its age.
func (n ownedNode) overridesAt(trigger v1alpha1.Trigger, now time.Time) (overrides policy.Overrides) {
	if trigger == v1alpha1.TriggerEmpty {
		return overrides
	}
	if from := n.overridesFrom(); !from.IsZero() && !now.Before(from) {
		overrides = n.owner.Overrides
	}
	if n.node.RotateNow {
		overrides.Windows = true
		overrides.Freezes = true
	}
	return overrides
}

func (n ownedNode) overridesFrom() time.Time {
	from, _ := n.signalDeadline()
	if byAge, applies := n.hardExpiry(); applies && (from.IsZero() || byAge.Before(from)) {
		return byAge
	}
	return from
}
