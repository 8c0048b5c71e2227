package report

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// StartFirst says what drain.startFirst does for the pods that drains of some nodes would move.
type StartFirst struct {
	// Pods counts those whose successors would be Ready first.
	Pods int `json:"pods"`
	// Others has the rest, by workload.
	Others []NotFirst `json:"others"`
}

// NotFirst is the pods of one workload that drain.startFirst doesn't apply to, for one reason.
type NotFirst struct {
	// Workload is KIND NAMESPACE/NAME.
	Workload string `json:"workload"`
	Pods     int    `json:"pods"`
	// Why speaks of one of the pods.
	Why string `json:"why"`
}

// NewStartFirst gives nil unless the policy has drain.startFirst.
func NewStartFirst(s *snapshot.Snapshot, p *policy.NodePolicy, nodes []*snapshot.Node, now time.Time) *StartFirst {
	if p == nil || !p.Drain.StartFirst {
		return nil
	}
	out := &StartFirst{Others: []NotFirst{}}
	others := map[NotFirst]int{}
	for _, node := range nodes {
		checker := nodeplan.NewChecker(s, p, node, v1alpha1.TriggerExpired, nil, now)
		for _, pod := range s.PodsOn(node.Name) {
			outcome := checker.Check(pod)
			switch outcome.Action {
			case nodeplan.StartFirst:
				out.Pods++
			case nodeplan.Evict, nodeplan.Restart:
				others[NotFirst{Workload: describeWorkload(s, pod), Why: outcome.WhyNotFirst}]++
			}
		}
	}
	for other, count := range others {
		other.Pods = count
		out.Others = append(out.Others, other)
	}
	slices.SortFunc(out.Others, func(a, b NotFirst) int {
		return cmp.Or(cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Why, b.Why))
	})
	return out
}

func describeWorkload(s *snapshot.Snapshot, pod *snapshot.Pod) string {
	top := s.Top(pod.Owner)
	if top.Kind == "" {
		return "Pod " + pod.Key()
	}
	return top.Kind + " " + pod.Namespace + "/" + top.Name
}

// Total counts all the pods that would move.
func (s *StartFirst) Total() int {
	total := s.Pods
	for _, other := range s.Others {
		total += other.Pods
	}
	return total
}
