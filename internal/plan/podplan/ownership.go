package podplan

import (
	"cmp"
	"math"
	"slices"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// stillRunning is the finish time of a pod that has none. It sorts after every real one.
const stillRunning int64 = math.MaxInt64

// assignPods makes a queue for each policy, and gives each pod to its owner and to every dry run that matches it.
func assignPods(s *snapshot.Snapshot, rules *policy.Rules) []*Queue {
	var queues []*Queue
	// The cluster-wide policies are under "".
	byNamespace := map[string][]*Queue{}
	for _, cleanupPolicy := range rules.CleanupPolicies {
		queue := &Queue{Policy: cleanupPolicy}
		queues = append(queues, queue)
		byNamespace[cleanupPolicy.Namespace] = append(byNamespace[cleanupPolicy.Namespace], queue)
	}

	for namespace := range s.Namespaces() {
		if len(namespace.Removable) == 0 {
			continue
		}
		covering := slices.Concat(byNamespace[namespace.Name], byNamespace[""])
		covering = slices.DeleteFunc(covering, func(queue *Queue) bool { return !selectsNamespace(queue.Policy, namespace) })
		forFinished := ownersOfFinishedPods(covering)
		forIdle := ownersOfIdlePods(covering)
		for _, pod := range namespace.Removable {
			if pod.End != nil {
				assignPod(pod, forFinished)
			} else if !pod.Pending {
				assignPod(pod, forIdle)
			}
		}
	}
	return queues
}

func selectsNamespace(cleanupPolicy *policy.CleanupPolicy, namespace *snapshot.Namespace) bool {
	if cleanupPolicy.Namespaces.Empty() {
		return true
	}
	// The labels of a namespace that has not been seen yet are unknown, and might not match.
	return namespace.Known && cleanupPolicy.Namespaces.Matches(namespace.Labels)
}

// ownersOfFinishedPods gives the queues in order of ownership. A policy that is only about idle pods goes last,
// so that it doesn't take finished pods from one that would clean them.
func ownersOfFinishedPods(queues []*Queue) []*Queue {
	queues = slices.Clone(queues)
	slices.SortStableFunc(queues, func(a, b *Queue) int { return policy.FalseFirst(a.Policy.OnlyIdle(), b.Policy.OnlyIdle()) })
	return queues
}

// ownersOfIdlePods gives the queues in order of ownership: the namespace's own first, and then the one that waits longest.
func ownersOfIdlePods(queues []*Queue) []*Queue {
	queues = slices.DeleteFunc(slices.Clone(queues), func(queue *Queue) bool { return queue.Policy.Idle == nil })
	slices.SortStableFunc(queues, func(a, b *Queue) int {
		return cmp.Or(
			policy.FalseFirst(a.Policy.Namespace == "", b.Policy.Namespace == ""),
			cmp.Compare(b.Policy.Idle.After, a.Policy.Idle.After),
			cmp.Compare(a.Policy.Name, b.Policy.Name),
		)
	})
	return queues
}

func assignPod(pod *snapshot.Pod, queues []*Queue) {
	d := Decision{Pod: pod, finishedAt: stillRunning}
	if pod.End != nil {
		d.finishedAt = pod.End.At.UnixMicro()
	}
	owned := false
	for _, queue := range queues {
		if owned && !queue.Policy.DryRun {
			continue
		}
		if Mismatch(queue.Policy, pod) == "" {
			queue.Pods = append(queue.Pods, d)
			owned = owned || !queue.Policy.DryRun
		}
	}
}

// Mismatch names the field of a policy that leaves out a pod of a namespace that it covers, or gives "".
func Mismatch(cleanupPolicy *policy.CleanupPolicy, pod *snapshot.Pod) string {
	switch {
	case !cleanupPolicy.Pods.Matches(&pod.Labels):
		return "podSelector"
	case pod.End == nil:
		return ""
	case len(cleanupPolicy.Phases) > 0 && !slices.Contains(cleanupPolicy.Phases, pod.End.Phase):
		return "phases"
	case len(cleanupPolicy.ContainerReasons) > 0 && !listsReason(cleanupPolicy, pod.End):
		return "containerReasons"
	case len(cleanupPolicy.Reasons) > 0 && !listsReason(cleanupPolicy, pod.End):
		return "reasons"
	case !slices.Contains(cleanupPolicy.OwnerKinds, pod.OwnerKind()):
		return "ownerKinds"
	}
	return ""
}

// listsReason reports whether reasons has the pod's reason, or containerReasons has that of one of its containers.
func listsReason(cleanupPolicy *policy.CleanupPolicy, end *snapshot.End) bool {
	return slices.Contains(cleanupPolicy.Reasons, end.Reason) ||
		slices.ContainsFunc(cleanupPolicy.ContainerReasons, end.ContainerReasons.Has)
}
