package rotation

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Without a PDB, nothing in Kubernetes stops two rotations from each evicting a pod because the other's is
// Ready. So a workload's pods are put in one order that every controller works out alike: by the order of
// the grants in the ledger, then by their order in the node's drain, with pods on other nodes last. A pod
// goes only if one that comes after it is Ready. The last in that order therefore always stays.

const (
	// maxSiblingReads bounds how many siblings are read from the API server for one pod in one step.
	maxSiblingReads = 3
	// siblingPollInterval is how often a pod with no Ready sibling is looked at again. A sibling also
	// begins to count when an earlier rotation stops short, and no watch wakes this rotation for that.
	siblingPollInterval = 5 * time.Second
)

func lastReplicaBlocker(pod drain.Pod) plan.Blocker {
	blocker := nodeplan.LastReadyPod(pod.Top)
	blocker.Pod = pod.Record
	return blocker
}

// isLastReplica reports whether drain.lastReplica keeps the pod for now.
func (s *step) isLastReplica(ctx context.Context, survey *drain.Survey, pod drain.Pod) (bool, error) {
	if !pod.Replicated || !pod.Record.Ready || hasReadySiblingLaterInDrain(survey, pod) {
		return false, nil
	}
	found, err := s.hasReadySiblingElsewhere(ctx, pod)
	return !found, err
}

func hasReadySiblingLaterInDrain(survey *drain.Survey, pod drain.Pod) bool {
	position := slices.IndexFunc(survey.Pods, func(other drain.Pod) bool { return other.Object == pod.Object })
	later := survey.Pods[position+1:]
	return slices.ContainsFunc(later, func(other drain.Pod) bool { return other.Top == pod.Top && other.Record.Ready })
}

// hasReadySiblingElsewhere takes candidates from the cache. That can be stale, so one counts only if
// the API server shows it Ready too.
func (s *step) hasReadySiblingElsewhere(ctx context.Context, pod drain.Pod) (bool, error) {
	for _, candidate := range s.cachedReadySiblings(pod) {
		var live corev1.Pod
		err := s.Client.Get(ctx, client.ObjectKey{Namespace: candidate.Namespace, Name: candidate.Name}, &live)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return false, err
		}
		if live.UID == candidate.UID.Unpack() && snapshot.NewPod(&live, s.now).Ready {
			return true, nil
		}
	}
	return false, nil
}

// cachedReadySiblings gives up to maxSiblingReads Ready pods of the same workload, on healthy nodes that drain after ours.
func (s *step) cachedReadySiblings(pod drain.Pod) (siblings []*snapshot.Pod) {
	s.View.Read(func(snap *snapshot.Snapshot) {
		siblings = slices.DeleteFunc(snap.PodsOf(pod.Record.Namespace, pod.Top.UID), func(sibling *snapshot.Pod) bool {
			n := snap.Nodes[sibling.Node]
			nodeIsHealthy := n != nil && n.Ready && n.Removal() == ""
			return !sibling.Ready || !nodeIsHealthy || !s.drainsAfterOurs(n)
		})
	})
	return siblings[:min(len(siblings), maxSiblingReads)]
}

// drainsAfterOurs reports whether the node is in no rotation that got its slot before this one did. A
// parked rotation counts as later, since its grant moves to the end when it resumes.
func (s *step) drainsAfterOurs(node *snapshot.Node) bool {
	for _, grant := range s.ledgerAsRead.Grants {
		if grant.NodeUID == node.UID && grant.State != ledger.Parked {
			return false
		}
		if grant.Rotation == s.name {
			break
		}
	}
	return true
}

// awaitSiblingsOfReturned protects a pod that came back to the node and so would end with it. It holds
// the drain until the pod has a Ready sibling elsewhere, and stops the rotation if none is on its way.
func (s *step) awaitSiblingsOfReturned(ctx context.Context, survey *drain.Survey) (waitingFor string, err error) {
	for _, pod := range survey.Returned {
		if !pod.Replicated || s.overrides().DoNotDisrupt {
			continue
		}
		found, err := s.hasReadySiblingElsewhere(ctx, pod)
		if err != nil {
			return "", err
		}
		if found {
			continue
		}
		blocker := plan.Blocker{
			Reason: plan.LastReplica,
			Pod:    pod.Record,
			Cause:  "ignores the cordon and came back to the node, and " + pod.Top.Kind + " " + pod.Top.Name + " has no Ready pod elsewhere",
			Cure:   "remove its toleration of " + corev1.TaintNodeUnschedulable + ", or set drain.lastReplica: Evict",
		}
		if allReplicasAreOnNode(survey, pod) {
			return "", s.rollBackForObstacle(blocker)
		}
		s.wakeIn(siblingPollInterval)
		return blocker.Message(), nil
	}
	return "", nil
}

// allReplicasAreOnNode reports whether the node has as many pods of this pod's workload as the workload wants.
func allReplicasAreOnNode(survey *drain.Survey, pod drain.Pod) bool {
	var onNode int32
	for _, other := range slices.Concat(survey.Pods, survey.Returned) {
		if other.Top == pod.Top && other.Record.Active() {
			onNode++
		}
	}
	return onNode >= pod.Wanted
}
