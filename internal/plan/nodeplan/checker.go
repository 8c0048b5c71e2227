package nodeplan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Action is what a drain does with a pod.
type Action int

// The actions.
const (
	Leave            Action = iota // it ends with the node
	AwaitTermination               // it is terminating
	Evict
	Restart         // its Deployment is rolled
	AwaitCompletion // it is protected, and the policy waits for it to finish
	Refuse          // it stops the rotation
	StartFirst      // its ReplicaSet lets it go, and it is evicted once its successor is Ready
)

// terminationOverrun is how long a terminating pod is waited for after its grace period has ended.
const terminationOverrun = time.Minute

// Outcome is what a drain does with one pod, and why.
type Outcome struct {
	Action Action
	// Blockers are the reasons for AwaitCompletion and Refuse. Their Pod is not set.
	Blockers []plan.Blocker
	// RefusedByPDB is why the Eviction API would refuse the pod now or, for StartFirst, even once its successor is
	// Ready. Its Pod is not set.
	RefusedByPDB *plan.Blocker
	// NotYet keeps a pod that starts first from being let go for now. Its Pod is not set.
	NotYet *plan.Blocker
	// WhyNotFirst says why the policy's drain.startFirst doesn't apply to the pod.
	WhyNotFirst string
	// HandOver is set if an operator moves the pod. Its PDB then holds back no rotation, and a refusal means "wait".
	HandOver bool
	// Replicated is set if drain.lastReplica covers the pod, and LastReady if it is the last that is Ready.
	Replicated bool
	LastReady  *plan.Blocker
	// Lifted is a protection that hardExpiry sets aside.
	Lifted *plan.Blocker
	// Order is the pod's Cluster API drain order.
	Order int64
	Teams []string
}

// BlockersFor gives all the blockers of an outcome, each naming the pod.
func (o Outcome) BlockersFor(pod *snapshot.Pod) []plan.Blocker {
	return o.appendBlockers(nil, pod)
}

func (o Outcome) appendBlockers(blockers []plan.Blocker, pod *snapshot.Pod) []plan.Blocker {
	first := len(blockers)
	blockers = append(blockers, o.Blockers...)
	if o.hasMultiplePDBs() || (o.RefusedByPDB != nil && !o.HandOver) {
		blockers = append(blockers, *o.RefusedByPDB)
	}
	if o.LastReady != nil {
		blockers = append(blockers, *o.LastReady)
	}
	if o.NotYet != nil {
		blockers = append(blockers, *o.NotYet)
	}
	for i := first; i < len(blockers); i++ {
		blockers[i].Pod = pod
	}
	return blockers
}

// MayHoldUntilTimeout reports whether the pod waits for something that a hardExpiry which overrides PDBs sets aside
// at drain.timeout.
func (o Outcome) MayHoldUntilTimeout() bool { return o.RefusedByPDB != nil || o.NotYet != nil }

// WithPDBsOverridden gives the outcome without those blockers.
func (o Outcome) WithPDBsOverridden() Outcome {
	o.RefusedByPDB = nil
	o.NotYet = nil
	return o
}

// hasMultiplePDBs reports whether the Eviction API would refuse the pod however long anyone waited.
func (o Outcome) hasMultiplePDBs() bool {
	return o.RefusedByPDB != nil && o.RefusedByPDB.Reason == plan.MultiplePDBs
}

// Checker makes the podChecks for nodes that one policy rotates. The planner and the drain both use it, so they agree.
type Checker struct {
	// ServerAhead is how far the API server's clock is ahead of the time that the checker was given.
	ServerAhead time.Duration
	// Forced is set for a drain that hardExpiry carries on past drain.timeout. It waits for no more successors.
	Forced bool

	checkerSettings
	timer      *plan.Timer
	snapshot   *snapshot.Snapshot
	method     *retire.Method
	drainRules []snapshot.DrainRule

	// wantedBefore has how many pods the workloads of the rotations in flight wanted before their drains.
	wantedBefore map[types.UID]int32
	findings     map[*snapshot.Shape]*findings
	// latest has the findings for the group that was screened last, and latestShape is that group's. A pod
	// with a shape to itself is checked right after its screening, and so needs no entry in findings.
	latest      findings
	latestShape *snapshot.Shape
}

// checkerSettings is what two nodes must have in common to share a Checker.
type checkerSettings struct {
	policy    *policy.NodePolicy
	overrides policy.Overrides
	forEmpty  bool
}

func checkerSettingsFor(owner *policy.NodePolicy, node *snapshot.Node, trigger v1alpha1.Trigger, now time.Time) checkerSettings {
	return checkerSettings{
		policy:    owner,
		overrides: OverridesAt(owner, node, trigger, now),
		forEmpty:  trigger == v1alpha1.TriggerEmpty,
	}
}

// NewChecker makes a Checker for the pods of one node.
func NewChecker(s *snapshot.Snapshot, owner *policy.NodePolicy, node *snapshot.Node, trigger v1alpha1.Trigger, drainRules []snapshot.DrainRule, now time.Time) *Checker {
	return newChecker(s, &plan.Timer{Now: now}, checkerSettingsFor(owner, node, trigger, now), drainRules)
}

func newChecker(s *snapshot.Snapshot, timer *plan.Timer, settings checkerSettings, drainRules []snapshot.DrainRule) *Checker {
	return &Checker{
		checkerSettings: settings,
		timer:           timer,
		snapshot:        s,
		method:          retire.Describe(settings.policy.Retire.Method),
		drainRules:      drainRules,
		findings:        map[*snapshot.Shape]*findings{},
	}
}

// WakeAt is when an outcome could change by itself. It is zero if none could.
func (c *Checker) WakeAt() time.Time {
	return c.timer.Next
}

// Wanted gives how many pods a top workload wants. One of a kind that Ebbtide doesn't read is taken to
// want as many as it has, or as it had before a rotation in flight evicted some.
func (c *Checker) Wanted(top types.UID) int32 {
	if wanted, known := c.snapshot.Wanted(top); known {
		return wanted
	}
	c.loadRotationsInFlight()
	return max(c.snapshot.CountPods(top).Active, c.wantedBefore[top])
}

// Remember tells the checker of workloads that a rotation has recorded, which the snapshot may not show yet.
func (c *Checker) Remember(workloads []v1alpha1.Workload) {
	c.loadRotationsInFlight()
	for _, workload := range workloads {
		c.wantedBefore[workload.UID] = max(c.wantedBefore[workload.UID], workload.Wanted)
	}
}

// loadRotationsInFlight fills wantedBefore, unless that has been done.
func (c *Checker) loadRotationsInFlight() {
	if c.wantedBefore != nil {
		return
	}
	c.wantedBefore = map[types.UID]int32{}
	for _, grant := range c.snapshot.Ledger.Grants {
		if rotation := c.snapshot.Rotations[grant.Rotation]; rotation != nil {
			c.Remember(rotation.Status.Workloads)
		}
	}
}

// runPodChecks overwrites f with what the podChecks find.
func (c *Checker) runPodChecks(group *snapshot.Group, f *findings) {
	// DaemonSet pods and mirror pods belong to the node.
	*f = findings{ignored: group.Pinned()}
	for _, check := range podChecks {
		check(c, group, f)
		if f.ignored {
			f.staysOnNode = true
			return
		}
	}
}

func (c *Checker) findingsFor(shape *snapshot.Shape) *findings {
	if shape == c.latestShape {
		return &c.latest
	}
	f := c.findings[shape]
	if f == nil {
		f = &findings{}
		c.runPodChecks(c.snapshot.GroupOf(shape), f)
		c.findings[shape] = f
	}
	return f
}

// Check says what a drain does with a pod.
func (c *Checker) Check(pod *snapshot.Pod) Outcome {
	if pod.End != nil || pod.Placeholder {
		return Outcome{Action: Leave}
	}
	f := c.findingsFor(pod.Shape)
	if pod.DeletionDeadline != 0 {
		return c.checkTerminating(pod, f)
	}

	outcome := Outcome{
		Action:     Evict,
		Blockers:   c.protections(pod, f),
		HandOver:   f.handOver,
		Replicated: f.replicated,
		Lifted:     f.lifted,
		Order:      f.drainOrder,
		Teams:      f.teams,

		WhyNotFirst: f.whyNotFirst,
	}
	// A pod that is waited for is never evicted, so what would stop its eviction doesn't matter.
	if len(outcome.Blockers) > 0 && c.policy.Drain.Wait && !c.forEmpty {
		outcome.Action = AwaitCompletion
		return outcome
	}
	if len(f.refusals) > 0 {
		outcome.Blockers = slices.Concat(outcome.Blockers, f.refusals)
	}
	// A pod that is not Ready serves no one, and its successor may be no better, so it is just evicted.
	startsFirst := f.startFirst && (pod.Ready || pod.LetGo || f.mustStartFirst)
	if f.startFirst && !startsFirst {
		outcome.WhyNotFirst = "it is not Ready"
	}
	successorMakesRoom := startsFirst && len(f.pdbs) == 1 && f.pdbs[0].AdmitsWithSuccessor()
	if !successorMakesRoom && !plan.PDBsAdmit(f.pdbs, pod) {
		if f.pdbRefusal == nil {
			f.pdbRefusal = new(plan.PDBRefusal(f.pdbs, pod))
		}
		outcome.RefusedByPDB = f.pdbRefusal
	}
	if startsFirst && !pod.LetGo {
		outcome.NotYet = f.notYet
	}
	if pod.Ready && !startsFirst {
		outcome.LastReady = f.lastReady
	}

	switch {
	case len(outcome.Blockers) > 0:
		outcome.Action = Refuse
	case outcome.hasMultiplePDBs() && !c.overrides.PodDisruptionBudgets:
		outcome.Action = Refuse
	case f.staysOnNode:
		outcome.Action = Leave
	case startsFirst:
		outcome.Action = StartFirst
	case f.restart:
		outcome.Action = Restart
	}
	return outcome
}

// protections gives the blockers that will end with the pod, or sooner. An annotation may protect a pod for a
// limited time, which counts from the pod's start.
func (c *Checker) protections(pod *snapshot.Pod, f *findings) []plan.Blocker {
	if len(f.byAnnotation) == 0 {
		return f.untilFinished
	}
	hasEnd := pod.ProtectedFor != 0 && pod.Started != 0
	if hasEnd && c.timer.ReachedElseWake(pod.Started.Time().Add(pod.ProtectedFor)) {
		return f.untilFinished
	}
	return slices.Concat(f.byAnnotation, f.untilFinished)
}

func (c *Checker) checkTerminating(pod *snapshot.Pod, f *findings) Outcome {
	graceEnds := pod.DeletionDeadline.Time().Add(-c.ServerAhead)
	if f.staysOnNode || c.timer.ReachedElseWake(graceEnds.Add(terminationOverrun)) {
		return Outcome{Action: Leave}
	}
	// A slow pod stops holding its node once what is left of its grace period fits into a drain.
	if f.slowToStop && !c.timer.ReachedElseWake(graceEnds.Add(-c.policy.Drain.Timeout)) {
		return Outcome{Action: Refuse, Blockers: []plan.Blocker{gracePeriodTooLong(pod.Shape, c.policy)}}
	}
	return Outcome{Action: AwaitTermination, Order: f.drainOrder, HandOver: f.handOver}
}
