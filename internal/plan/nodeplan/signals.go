package nodeplan

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// SignalState is whether a node has the signal of an entry of dueWhen.
type SignalState int

// The states.
const (
	SignalClear SignalState = iota
	SignalRaised
	SignalUnknown
)

// Reading is what a node shows of one signal.
type Reading struct {
	State SignalState
	// Since is when a raised signal began. It is zero until the controller has recorded that.
	Since time.Time
	// NeedsRecord is set if the signal carries no time of its own, so that its start is kept on the node.
	NeedsRecord bool
}

// ReadSignal looks for a signal on a node. It is called for every node in every pass, so it builds no text.
func ReadSignal(signal *policy.Signal, node *snapshot.Node) Reading {
	state, since := readSource(signal, node)
	if state != SignalRaised {
		return Reading{State: state}
	}
	if !since.IsZero() {
		// The time of a condition comes from the node's clock, which can be years behind while it boots.
		return Reading{State: state, Since: plan.Later(since, node.Created)}
	}
	return Reading{State: state, Since: node.SignalStarts[signal.Name], NeedsRecord: true}
}

// readSource also gives the signal's start, if its source tells that.
func readSource(signal *policy.Signal, node *snapshot.Node) (SignalState, time.Time) {
	switch {
	case signal.Drifted != nil:
		return readDrift(signal, node), node.Drift.Since
	case signal.Selector != nil:
		return raisedIf(signal.Selector.Matches(&node.Labels)), time.Time{}
	case signal.KernelBelow != nil:
		return readVersion(node.Kernel, signal.KernelBelow), time.Time{}
	case signal.KubeletBelow != nil:
		return readVersion(node.Kubelet, signal.KubeletBelow), time.Time{}
	}
	for _, condition := range node.Conditions {
		if condition.Type == signal.Condition {
			return SignalRaised, condition.Since
		}
	}
	return SignalClear, time.Time{}
}

func raisedIf(raised bool) SignalState {
	if raised {
		return SignalRaised
	}
	return SignalClear
}

func readVersion(reported snapshot.Version, limit *policy.Version) SignalState {
	below, known := reported.Value().Below(*limit)
	if !known {
		return SignalUnknown
	}
	return raisedIf(below)
}

func readDrift(signal *policy.Signal, node *snapshot.Node) SignalState {
	reasons := signal.Drifted.Reasons
	switch {
	case node.NodeClaim == "" && node.Machine.Name == "":
		return SignalUnknown
	case node.Drift.Reason == "", len(reasons) > 0 && !slices.Contains(reasons, node.Drift.Reason):
		return SignalClear
	}
	// A start is recorded only for confirmed drift. So the record serves a new controller, and the command line.
	if _, recorded := node.SignalStarts[signal.Name]; node.Drift.Unconfirmed && !recorded {
		return SignalUnknown
	}
	return SignalRaised
}

// ReadSignalIn is ReadSignal for a report. It doesn't take a node for clear whose NodeClaim has not been seen.
func ReadSignalIn(s *snapshot.Snapshot, signal *policy.Signal, node *snapshot.Node) Reading {
	if signal.Drifted != nil && node.NodeClaim != "" {
		if _, found := s.NodeClaims[node.NodeClaim]; !found {
			return Reading{State: SignalUnknown}
		}
	}
	return ReadSignal(signal, node)
}

// DescribeSignal says what a node shows that has the signal, as in "has the kernel 6.1.9, which is below 6.12".
func DescribeSignal(signal *policy.Signal, node *snapshot.Node) string {
	switch {
	case signal.Drifted != nil:
		return "has drifted (" + node.Drift.Reason + ")"
	case signal.Selector != nil:
		return "has labels that match " + signal.Selector.String()
	case signal.KernelBelow != nil:
		return "has the kernel " + node.Kernel.Value().Text + ", which is below " + signal.KernelBelow.Text
	case signal.KubeletBelow != nil:
		return "has the kubelet " + node.Kubelet.Value().Text + ", which is below " + signal.KubeletBelow.Text
	}
	return "has the condition " + signal.Condition
}

// DescribeUnknownSignal says why it cannot be told whether a node has the signal.
func DescribeUnknownSignal(s *snapshot.Snapshot, owner *policy.NodePolicy, signal *policy.Signal, node *snapshot.Node) string {
	const cannotCompare = "reports the %s version %.60q, which cannot be compared with %s"
	listError := s.Unseen[snapshot.NodeClaimKind.Kind]
	switch {
	case signal.KernelBelow != nil:
		return fmt.Sprintf(cannotCompare, "kernel", node.Kernel.Value().Text, signal.KernelBelow.Text)
	case signal.KubeletBelow != nil:
		return fmt.Sprintf(cannotCompare, "kubelet", node.Kubelet.Value().Text, signal.KubeletBelow.Text)
	case node.NodeClaim != "" && listError != "":
		return "has a NodeClaim that cannot be read (chart value features.karpenter): " + listError
	case node.NodeClaim != "":
		return "has a NodeClaim that was not found"
	case node.Machine.Name == "":
		return "has neither a NodeClaim nor a Machine, so nothing reports its drift"
	case !retire.ReadsMachines(owner):
		return "is of an old revision, which counts as drift only under retire.method: ClusterAPI"
	}
	return "is of an old revision, but its MachineDeployment is not known to have the strategy OnDelete"
}

// SignalsDue names the entries of dueWhen for which the node is due.
func SignalsDue(owner *policy.NodePolicy, node *snapshot.Node, now time.Time) (names []string) {
	subject := ownedNode{node: node, owner: owner, firstSeen: now}
	for i := range owner.Signals {
		signal := &owner.Signals[i]
		if start, raised := subject.startOf(signal); raised && !start.Add(signal.After).After(now) {
			names = append(names, signal.Name)
		}
	}
	return names
}

// startOf gives the time from which after and within count, or false if the node doesn't have the signal.
func (n ownedNode) startOf(signal *policy.Signal) (time.Time, bool) {
	reading := ReadSignal(signal, n.node)
	switch {
	case !reading.Since.IsZero() || reading.State != SignalRaised:
		return reading.Since, reading.State == SignalRaised
	case n.owner.DryRun:
		// A dry run writes nothing on nodes, so it takes the earliest time at which it could have seen the signal.
		if created := n.owner.Object.CreationTimestamp; !created.IsZero() {
			return plan.Later(created.Time, n.node.Born), true
		}
	}
	return n.firstSeen, true
}

// dueBySignal gives the first time at which a signal of the node has lasted for its after.
func (n ownedNode) dueBySignal() (time.Time, bool) {
	return n.firstSignalAt(func(signal *policy.Signal) (time.Duration, bool) { return signal.After, true })
}

// signalDeadline gives the first time at which one has lasted for its within.
func (n ownedNode) signalDeadline() (time.Time, bool) {
	return n.firstSignalAt(func(signal *policy.Signal) (time.Duration, bool) { return signal.Within, signal.Within > 0 })
}

func (n ownedNode) firstSignalAt(delayOf func(*policy.Signal) (time.Duration, bool)) (first time.Time, found bool) {
	for i := range n.owner.Signals {
		signal := &n.owner.Signals[i]
		delay, applies := delayOf(signal)
		if !applies {
			continue
		}
		start, raised := n.startOf(signal)
		if at := start.Add(delay); raised && (!found || at.Before(first)) {
			first = at
			found = true
		}
	}
	return first, found
}
