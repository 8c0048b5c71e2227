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

func reportPause(batch *statusBatch, snap *snapshot.Snapshot, rules *policy.Rules, pause *policy.Pause, ack acknowledgement) {
	stored := snapshot.Latest(snap, pause.Object).Status
	status := v1alpha1.DisruptionPauseStatus{Active: pause.Active(batch.now)}
	draft := batch.newDraft(pause.Object, stored.Observation, &status.Observation)

	var deadlines []string
	if status.Active {
		status.Retiring = retiringNodes(snap, rules, pause)
		status.CanStillDisrupt = nodeplan.CanStillDisrupt(snap, rules, pause)
		deadlines = karpenterDeadlines(snap, rules, pause, batch.now)
	}
	switch {
	case !status.Active:
		draft.Set(v1alpha1.ConditionAcknowledged, false, "Expired", "spec.until has passed")
	case len(ack.outstanding) > 0:
		status.Outstanding = firstN(ack.outstanding, maxOutstanding)
		status.NodesToHold = int32(ack.nodesToHold)
		draft.Set(v1alpha1.ConditionAcknowledged, false, "RequestsOutstanding", "nothing new will start; waiting for "+policy.FirstFew(ack.outstanding))
	default:
		draft.Set(v1alpha1.ConditionAcknowledged, true, "Paused", "nothing that the pause covers is outstanding, and Ebbtide will start nothing")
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

// retiringNodes names the covered nodes whose retirement cannot be recalled.
func retiringNodes(snap *snapshot.Snapshot, rules *policy.Rules, pause *policy.Pause) (names []string) {
	for _, grant := range snap.Ledger.Grants {
		node := snap.Nodes[grant.Node]
		if node == nil || node.UID != grant.NodeUID {
			continue
		}
		if nodeplan.PauseCoversNode(rules, pause, node) && retire.PastRecall(node) {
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
		if !deadline.IsZero() && deadline.Before(end) && nodeplan.PauseCoversNode(rules, pause, node) {
			descriptions = append(descriptions, "at "+deadline.Format(time.RFC3339)+" node "+node.Name)
		}
	}
	return descriptions
}
