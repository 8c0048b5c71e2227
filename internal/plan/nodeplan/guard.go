package nodeplan

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Stage is how far a rotation has come, which decides what a closed window means for it.
type Stage int

// The stages.
const (
	Starting Stage = iota // needs an open window
	Underway              // the same, unless the policy says Finish
	Parked                // evicts nothing, and needs no window
)

// Rotation is a rotation that has its grant, as far as pauses and windows are concerned.
type Rotation struct {
	Policy  string
	Node    *snapshot.Node
	Trigger v1alpha1.Trigger
	Stage   Stage
	// Teams are the team windows of the pods that move.
	Teams []string
	// WithoutOverrides asks what would hold the rotation if nothing were set aside for its node.
	WithoutOverrides bool
}

// emptySnapshot is what the guard's checks see. They decide on rules that were just read from the API server,
// and a cache that may be stale must have no say. Nothing writes to it.
var emptySnapshot = snapshot.New(time.Time{})

// Blockers makes the guard's checks. It says why the rotation may not go on now, and when to ask again.
func (r Rotation) Blockers(rules *policy.Rules, now time.Time) ([]plan.Blocker, time.Time) {
	p := &Planner{
		SharedChecks: plan.NewSharedChecks(rules, now),
		snapshot:     emptySnapshot,
		teamBlockers: map[teamSituation][]plan.Blocker{},
	}
	policies := withoutDryRuns(rules.Matching(r.Node.Labels))
	owner := rules.NodePolicy(r.Policy)
	if !slices.Contains(policies, owner) {
		blockers := p.ActivePauses(v1alpha1.TargetNodes, r.Policy)
		cause := fmt.Sprintf("policy %s is gone, is a dry run, or no longer matches the node", r.Policy)
		return append(blockers, plan.Blocker{Reason: plan.PolicyInvalid, Cause: cause}), p.Next
	}

	c := r.asCandidate(owner, policies, now)
	var blockers []plan.Blocker
	for _, check := range checks {
		if check.guard {
			blockers = append(blockers, check.run(p, c)...)
		}
	}
	// A rotation that stops takes its reason from the first blocker. If someone has paused it, that is the one to show.
	slices.SortStableFunc(blockers, func(a, b plan.Blocker) int {
		return policy.FalseFirst(a.Reason != plan.Paused, b.Reason != plan.Paused)
	})
	return blockers, p.Next
}

func (r Rotation) asCandidate(owner *policy.NodePolicy, policies []*policy.NodePolicy, now time.Time) *Candidate {
	var overrides policy.Overrides
	if !r.WithoutOverrides {
		overrides = OverridesAt(owner, r.Node, r.Trigger, now)
	}
	mayFinish := r.Stage == Underway && owner.Drain.Finish
	return &Candidate{
		node:  r.Node,
		teams: r.Teams,
		situation: situation{
			class: &nodeClass{policies: policies},
			owner: owner,
			windows: windowNeed{
				none:       r.Stage == Parked || overrides.Freezes,
				denyOnly:   overrides.Windows || mayFinish,
				overridden: overrides.Windows,
			},
		},
	}
}
