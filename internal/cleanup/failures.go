package cleanup

import (
	"maps"
	"slices"
	"strings"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// Failures is what keeps a policy's due pods from going, beyond what the planner knows.
type Failures struct {
	// Removal names the namespaces in which removals fail, and why. It is "" if there are none.
	Removal string
	// Ledger says why removals cannot be reserved, or is "".
	Ledger string
}

// Failures describes the failures of a policy in the plan that was last followed.
func (c *Cleaner) Failures(policyName string) (failures Failures) {
	c.mu.Lock()
	defer c.mu.Unlock()
	q := c.queues[policyName]
	if q == nil || len(q.throttles) == 0 {
		return failures
	}
	failures.Removal = q.failure
	if failures.Removal == "" {
		failures.Removal = describeNamespaces(q.throttles)
	}
	if q.lacksReservation() && !q.budgetUsedUp {
		failures.Ledger = c.pending.failure
	}
	return failures
}

// describeNamespaces names the namespaces whose throttles have a cause, and gives the causes of the first few.
func describeNamespaces(throttles []*throttle) string {
	const causesShown = 3
	causes := map[string]string{}
	for _, t := range throttles {
		if t.cause != "" && causes[t.key.namespace] == "" {
			causes[t.key.namespace] = t.cause
		}
	}
	if len(causes) == 0 {
		return ""
	}
	namespaces := slices.Sorted(maps.Keys(causes))
	parts := []string{"removals fail in namespace " + policy.FirstFew(namespaces) + ", and are tried again with a growing delay"}
	for _, namespace := range namespaces[:min(len(namespaces), causesShown)] {
		parts = append(parts, causes[namespace])
	}
	return strings.Join(parts, "; ")
}

// setFailure takes "" for a success. Each change costs a new plan, so only the start and the end
// of a run of failures are recorded.
func (c *Cleaner) setFailure(recorded *string, failure string) {
	wasFailing := *recorded != ""
	isFailing := failure != ""
	if wasFailing != isFailing {
		*recorded = failure
		c.Replan()
	}
}
