package nodeplan

import (
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// ownedNode is a node with the policy that owns it for age.
type ownedNode struct {
	node  *snapshot.Node
	owner *policy.NodePolicy
	// firstSeen stands for the start of a signal that has not been recorded yet.
	firstSeen time.Time
	// aheadAt is when hardExpiry.ahead makes the node due, or zero. It depends on the other nodes, so only a pass knows it.
	aheadAt time.Time
}

// ageTrigger is one way in which the policy that owns a node for age can make it due.
type ageTrigger struct {
	name v1alpha1.Trigger
	// setting is what people write to ask for it.
	setting string
	// firesAt returns false if the trigger will never fire for the node.
	firesAt func(ownedNode) (time.Time, bool)
}

// ageTriggers has the most urgent first. The trigger Empty has an owner of its own, and is less urgent than these.
var ageTriggers = []ageTrigger{
	{v1alpha1.TriggerManual, "the rotate annotation", ownedNode.askedForNow},
	{v1alpha1.TriggerHardExpired, "hardExpiry", ownedNode.hardExpiry},
	{v1alpha1.TriggerSignal, "dueWhen", ownedNode.signalDeadline},
	{v1alpha1.TriggerManual, "the rotate annotation", ownedNode.askedFor},
	{v1alpha1.TriggerHardExpiryAhead, "hardExpiry.ahead", ownedNode.aheadOfHardExpiry},
	{v1alpha1.TriggerSignal, "dueWhen", ownedNode.dueBySignal},
	{v1alpha1.TriggerCreatedBefore, "createdBefore", ownedNode.createdBefore},
	{v1alpha1.TriggerExpired, "expireAfter", ownedNode.expiry},
}

func (n ownedNode) askedForNow() (time.Time, bool) { return time.Time{}, n.node.RotateNow }

func (n ownedNode) askedFor() (time.Time, bool) { return time.Time{}, n.node.Rotate }

func (n ownedNode) aheadOfHardExpiry() (time.Time, bool) { return n.aheadAt, !n.aheadAt.IsZero() }

func (n ownedNode) hardExpiry() (time.Time, bool) {
	return n.node.Born.Add(n.owner.HardAfter), n.owner.HardAfter > 0
}

func (n ownedNode) createdBefore() (time.Time, bool) {
	return n.owner.CreatedBefore, n.node.Born.Before(n.owner.CreatedBefore)
}

func (n ownedNode) expiry() (time.Time, bool) {
	return n.node.Born.Add(n.owner.ExpireAfter), n.owner.ExpireAfter > 0
}

// SettingOf names what people write to ask for a trigger. It gives "" for one that this version doesn't know.
func SettingOf(name v1alpha1.Trigger) string {
	if name == v1alpha1.TriggerEmpty {
		return "empty.after"
	}
	for _, trigger := range ageTriggers {
		if trigger.name == name {
			return trigger.setting
		}
	}
	return ""
}
