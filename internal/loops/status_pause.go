package loops

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// maxOutstanding bounds the requests that a pause's status names.
const maxOutstanding = 20

// reportPause takes the requests that the pause's acknowledgement waits for.
func reportPause(batch *statusBatch, snap *snapshot.Snapshot, rules *policy.Rules, pause *policy.Pause, outstanding []string) {
	stored := snapshot.Latest(snap, pause.Object).Status
	status := v1alpha1.DisruptionPauseStatus{Active: pause.Active(batch.now)}
	draft := batch.newDraft(pause.Object, stored.Observation, &status.Observation)

	var deadlines []string
	if status.Active {
		status.Retiring = retiringNodes(snap, rules, pause)
		deadlines = karpenterDeadlines(snap, rules, pause, batch.now)
	}
	switch {
	case !status.Active:
		draft.Set(v1alpha1.ConditionAcknowledged, false, "Expired", "spec.until has passed")
	case len(outstanding) > 0:
		status.Outstanding = firstN(outstanding, maxOutstanding)
		draft.Set(v1alpha1.ConditionAcknowledged, false, "RequestsOutstanding", "nothing new will start; waiting for "+policy.FirstFew(outstanding))
	default:
		draft.Set(v1alpha1.ConditionAcknowledged, true, "Paused", "nothing that the pause covers is outstanding, and nothing will start")
	}

	unmatched := rules.Unmatched(pause)
	switch {
	case len(pause.Problems) > 0:
		draft.Ready(false, "Invalid", pause.Problems.String()+"; until this is corrected, everything is paused")
	case len(unmatched) > 0 && status.Active:
		draft.Ready(false, "UnknownPolicy", "spec.policies: no policy is named "+strings.Join(unmatched, ", ")+"; a namespaced one is NAMESPACE/NAME")
	case status.Active:
		draft.Ready(true, "Active", "the pause is in force")
	default:
		draft.Ready(true, "Expired", "the pause has ended, and can be deleted")
	}
	draft.Flag(v1alpha1.ConditionKarpenterDeadline, len(deadlines) > 0, "KarpenterDeadline",
		"Karpenter's own expireAfter cannot be paused, and will delete "+policy.FirstFew(deadlines))
	submit(draft, stored, status)
}

func pauseCoversNode(rules *policy.Rules, pause *policy.Pause, node *snapshot.Node) bool {
	return slices.ContainsFunc(rules.NodePolicies, func(nodePolicy *policy.NodePolicy) bool {
		return !nodePolicy.DryRun && pause.Covers(v1alpha1.TargetNodes, nodePolicy.Name) && nodePolicy.Selector.Matches(&node.Labels)
	})
}

// retiringNodes names the covered nodes whose retirement cannot be recalled.
func retiringNodes(snap *snapshot.Snapshot, rules *policy.Rules, pause *policy.Pause) (names []string) {
	for _, grant := range snap.Ledger.Grants {
		node := snap.Nodes[grant.Node]
		if node == nil || node.UID != grant.NodeUID {
			continue
		}
		if pauseCoversNode(rules, pause, node) && retire.PastRecall(node) {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return names
}

// karpenterDeadlines describes the covered nodes that Karpenter will expire during the pause. Each
// description begins with the time, so that sorting them puts the soonest first.
func karpenterDeadlines(snap *snapshot.Snapshot, rules *policy.Rules, pause *policy.Pause, now time.Time) (descriptions []string) {
	end := cmp.Or(pause.Until, now.Add(nodeplan.PauseHorizon))
	for _, node := range snap.Nodes {
		deadline := nodeplan.KarpenterDeadline(snap, node)
		if !deadline.IsZero() && deadline.Before(end) && pauseCoversNode(rules, pause, node) {
			descriptions = append(descriptions, "at "+deadline.Format(time.RFC3339)+" node "+node.Name)
		}
	}
	return descriptions
}
