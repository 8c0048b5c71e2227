package podplan

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// policyChecks is the specification of why a clean-up policy removes nothing. The planner makes all of them. The guard
// repeats those that are marked for it before each removal, with the rules and the time, and no snapshot.
var policyChecks = []struct {
	run   func(*planner, *policy.CleanupPolicy) []plan.Blocker
	guard bool
}{
	{run: pauseIsActive, guard: true},
	{run: policyIsInvalid, guard: true},
	{run: windowIsClosed, guard: true},
	{run: cacheIsStale},
	{run: rateIsZero},
	{run: ledgerCannotCount},
	{run: policyIsDryRun},
}

func (p *planner) checkPolicy(queue *Queue) {
	for _, check := range policyChecks {
		queue.Blockers = append(queue.Blockers, check.run(p, queue.Policy)...)
	}
}

// GuardBlockers makes the guard's checks for a pod that has those team windows. The policy may come from older rules.
func GuardBlockers(rules *policy.Rules, cleanupPolicy *policy.CleanupPolicy, teams []string, now time.Time) []plan.Blocker {
	p := &planner{SharedChecks: plan.NewSharedChecks(rules, now)}
	var blockers []plan.Blocker
	for _, check := range policyChecks {
		if check.guard {
			blockers = append(blockers, check.run(p, cleanupPolicy)...)
		}
	}
	return append(blockers, p.ClosedTeamWindows(teams, false)...)
}

func pauseIsActive(p *planner, cleanupPolicy *policy.CleanupPolicy) []plan.Blocker {
	return p.ActivePauses(v1alpha1.TargetPods, cleanupPolicy.Name)
}

func policyIsInvalid(_ *planner, cleanupPolicy *policy.CleanupPolicy) []plan.Blocker {
	if len(cleanupPolicy.Problems) == 0 {
		return nil
	}
	return plan.InvalidPolicy(cleanupPolicy.Name, cleanupPolicy.Problems)
}

func windowIsClosed(p *planner, cleanupPolicy *policy.CleanupPolicy) []plan.Blocker {
	if len(cleanupPolicy.Problems) > 0 {
		return nil
	}
	// The windows are looked up again, since the guard's may be newer than those that the policy was compiled with.
	windows := p.Rules.Hours(cleanupPolicy.Windows...)
	return p.ClosedWindows(windows.Calendar, windows.Names)
}

// kindsBehindRemoval are those that decide whether a pod may go. The Ledger is left out, since a stale one cannot be written.
var kindsBehindRemoval = sets.New(
	"Pod", "Namespace", "Job", "PodDisruptionBudget",
	"PodCleanupPolicy", "ClusterPodCleanupPolicy", "MaintenanceWindow", "DisruptionPause",
)

func cacheIsStale(p *planner, _ *policy.CleanupPolicy) []plan.Blocker {
	return plan.StaleKinds(p.snapshot, kindsBehindRemoval.Has)
}

func rateIsZero(_ *planner, cleanupPolicy *policy.CleanupPolicy) []plan.Blocker {
	if cleanupPolicy.PerSecond != 0 {
		return nil
	}
	return plan.Block(plan.RateZero, "policy "+cleanupPolicy.Name+" allows no removals", "raise its budget.perSecond")
}

// ledgerCannotCount holds only a policy with a maxPerWindow. The others don't use the ledger.
func ledgerCannotCount(p *planner, cleanupPolicy *policy.CleanupPolicy) []plan.Blocker {
	if !cleanupPolicy.CountsOpenings() {
		return nil
	}
	return plan.UnreadyLedger(p.snapshot.Ledger, p.snapshot.LedgerFailure)
}

func policyIsDryRun(_ *planner, cleanupPolicy *policy.CleanupPolicy) []plan.Blocker {
	if !cleanupPolicy.DryRun {
		return nil
	}
	return plan.Block(plan.DryRun, "policy "+cleanupPolicy.Name+" is a dry run", "set dryRun: false")
}
