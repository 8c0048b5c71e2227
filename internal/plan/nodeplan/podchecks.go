package nodeplan

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// podChecks is the specification of what a drain does with a pod, and of why a pod holds its node. Each check adds
// to the findings for a group of pods that look alike. The rest are skipped once drains are known to ignore the pod.
var podChecks = []func(*Checker, *snapshot.Group, *findings){
	podIsProtected, // This is made for every pod, since even one that is never evicted ends with its node.
	clusterAPIRuleApplies,
	operatorMovesPod,
	podRunsOnce,
	podHasNoController,
	podStartsFirst,
	podIsTheOnlyReplica,
	podHasPDBs,
	podMayBeTheLastReplica,
	podTemplateNamesTheNode,
	podMayStopTooSlowly,
	podHasTeamWindows,
}

// findings is what the podChecks found for every pod of one group.
type findings struct {
	// ignored is set if drains pass the pod over.
	ignored bool
	// staysOnNode is set for those, and for a pod that is not evicted because it would come straight back.
	staysOnNode bool
	// restart is set if the pod's Deployment is rolled in place of an eviction.
	restart  bool
	handOver bool
	// replicated is set if drain.lastReplica covers the pod.
	replicated bool
	slowToStop bool

	// startFirst is set if the pod's successor is Ready before it goes. If the policy asks for that and it cannot
	// be done, whyNotFirst says why.
	startFirst  bool
	whyNotFirst string
	// mustStartFirst is set if drain.singleReplica rules out any other way, even while the pod is not Ready.
	mustStartFirst bool
	// notYet keeps a pod that starts first from being let go for now.
	notYet *plan.Blocker

	// byAnnotation may run out, untilFinished last until the pod finishes, and refusals need a person.
	byAnnotation, untilFinished, refusals []plan.Blocker
	// lifted is a blocker that hardExpiry sets aside.
	lifted *plan.Blocker
	// lastReady holds the pod if it is Ready.
	lastReady *plan.Blocker

	pdbs []*snapshot.PDB
	// pdbRefusal is worked out when it is first needed.
	pdbRefusal *plan.Blocker

	drainOrder int64
	teams      []string
}

// addUnlessLifted adds a blocker to one of the findings' lists, unless hardExpiry sets it aside.
func (c *Checker) addUnlessLifted(f *findings, list *[]plan.Blocker, blocker plan.Blocker) {
	if c.overrides.DoNotDisrupt {
		f.lifted = new(blocker)
	} else {
		*list = append(*list, blocker)
	}
}

func podIsProtected(c *Checker, group *snapshot.Group, f *findings) {
	if group.Unreadable != "" {
		c.addUnlessLifted(f, &f.refusals, plan.BadAnnotation(nil, group.Unreadable))
	}
	if group.ProtectedBy != "" {
		c.addUnlessLifted(f, &f.byAnnotation, plan.Blocker{
			Reason: plan.DoNotDisrupt,
			Cause:  "has the annotation " + group.ProtectedBy,
			Cure:   "wait for the pod to finish, or remove the annotation",
		})
	}
}

// Cluster API's label for a pod, and the behaviours of a MachineDrainRule that the label can also ask for.
const (
	clusterAPIDrainLabel  = "cluster.x-k8s.io/drain"
	behaviorSkip          = "Skip"
	behaviorWaitCompleted = "WaitCompleted"
)

// clusterAPIRuleApplies honours the label and the rules that Cluster API's own drain would. The label wins.
func clusterAPIRuleApplies(c *Checker, group *snapshot.Group, f *findings) {
	if !c.method.ReadsMachine {
		return
	}
	source := "the label " + clusterAPIDrainLabel
	var behavior string
	switch strings.ToLower(group.Labels.Get(clusterAPIDrainLabel)) {
	case "skip":
		behavior = behaviorSkip
	case "wait-completed", "waitcompleted":
		behavior = behaviorWaitCompleted
	default:
		if rule := firstRuleFor(group, c.drainRules); rule != nil {
			source = "MachineDrainRule " + rule.Name
			behavior = rule.Behavior
			f.drainOrder = rule.Order
		}
	}

	switch behavior {
	case behaviorSkip:
		f.ignored = true
	case behaviorWaitCompleted:
		c.addUnlessLifted(f, &f.untilFinished, plan.Blocker{
			Reason: plan.DoNotDisrupt,
			Cause:  source + " says to let it complete",
			Cure:   "wait for the pod to finish",
		})
	}
}

func firstRuleFor(group *snapshot.Group, rules []snapshot.DrainRule) *snapshot.DrainRule {
	for i, rule := range rules {
		if rule.Pods.Matches(group.Labels) && rule.Namespaces.Matches(group.Space.Labels) {
			return &rules[i]
		}
	}
	return nil
}

// operatorMovesPod finds a pod that is handed over. Its own annotation wins over the policy.
func operatorMovesPod(c *Checker, group *snapshot.Group, f *findings) {
	settings := &c.policy.Drain.HandOver
	if group.HandOver || group.NoHandOver || !settings.Enabled {
		f.handOver = group.HandOver
		return
	}
	selected := settings.Pods != nil && settings.Pods.Matches(&group.Labels)
	f.handOver = selected || group.Operator != nil
}

func podRunsOnce(c *Checker, group *snapshot.Group, f *findings) {
	if !group.RunsOnce() || c.policy.Drain.EvictJobs || f.handOver {
		return
	}
	blocker := plan.Blocker{Reason: plan.JobPod, Cause: "belongs to the running Job " + group.Owner.Name}
	if group.Owner.Kind != "Job" {
		blocker.Cause = "runs once, for " + strings.TrimSpace(group.OwnerKind()+" "+group.Owner.Name) + ", and has not finished"
	}
	// An operator's pod, such as a virtual machine, doesn't finish by itself. Waiting for it would be of no use.
	if group.Operator != nil {
		blocker.Cure = plan.HandOverCure(group.Operator)
		c.addUnlessLifted(f, &f.refusals, blocker)
		return
	}
	// Both cures are constants, since a pass may meet tens of thousands of such pods.
	const cure = "wait for it to finish, or set drain.jobPods: Evict"
	blocker.Cure = cure
	if !c.policy.Drain.Wait {
		blocker.Cure = cure + " or drain.protectedPods: Wait"
	}
	c.addUnlessLifted(f, &f.untilFinished, blocker)
}

func podHasNoController(c *Checker, group *snapshot.Group, f *findings) {
	if group.Owner.Kind != "" || c.policy.Drain.EvictBare || f.handOver {
		return
	}
	// Whoever marks a pod as not keeping its node from being empty has agreed to lose it with the node.
	if c.forEmpty && group.IgnoreForEmpty {
		return
	}
	c.addUnlessLifted(f, &f.refusals, plan.Blocker{
		Reason: plan.BarePod,
		Cause:  "has no controller, so nothing would recreate it",
		Cure:   "remove the pod, or set drain.barePods: Evict",
	})
}

func podIsTheOnlyReplica(c *Checker, group *snapshot.Group, f *findings) {
	if c.policy.Drain.SingleReplica == v1alpha1.SingleReplicaEvict || group.RunsOnce() {
		return
	}
	workload, known := c.snapshot.TopWorkload(group.Owner)
	if !known || workload.Replicas != 1 {
		return
	}
	if f.startFirst {
		f.mustStartFirst = true
		return
	}
	cause := "is the only replica of " + workload.Kind + " " + workload.Name
	if c.policy.Drain.SingleReplica == v1alpha1.SingleReplicaRestart {
		why := whyRestartLeavesGap(workload, c.snapshot.VolumesOf(group.Shape))
		if why == "" {
			f.restart = true
			return
		}
		cause += ", which cannot be restarted without a gap: " + why
	}
	c.addUnlessLifted(f, &f.refusals, plan.Blocker{
		Reason: plan.SingleReplica,
		Cause:  cause,
		Cure:   "run a second replica, or change drain.singleReplica",
	})
}

// whyRestartLeavesGap gives "" if a rollout would have the new pod Ready before it stops the old one.
func whyRestartLeavesGap(workload snapshot.Workload, volumes []snapshot.Volume) string {
	if workload.Kind != "Deployment" {
		return "only a Deployment can start the new pod first"
	}
	if workload.NoRestart != "" {
		return workload.NoRestart
	}
	return volumeOfOneNode(volumes)
}

// podHasPDBs leaves out a pod that is restarted, since a rollout does not go through the Eviction API.
func podHasPDBs(_ *Checker, group *snapshot.Group, f *findings) {
	if !f.restart {
		f.pdbs = group.PDBs()
	}
}

// podMayBeTheLastReplica stands in for the PDB that a replicated workload lacks.
func podMayBeTheLastReplica(c *Checker, group *snapshot.Group, f *findings) {
	if len(f.pdbs) > 0 || c.policy.Drain.EvictLastReplica || group.Owner.UID == "" || group.RunsOnce() {
		return
	}
	top := c.snapshot.Top(group.Owner)
	if c.Wanted(top.UID) < 2 {
		return
	}
	f.replicated = true
	if !c.overrides.DoNotDisrupt && c.snapshot.CountPods(top.UID).Ready < 2 {
		f.lastReady = new(LastReadyPod(top))
	}
}

// LastReadyPod is the blocker for a pod that drain.lastReplica keeps.
func LastReadyPod(top snapshot.Owner) plan.Blocker {
	return plan.Blocker{
		Reason: plan.LastReplica,
		Cause:  "is the last Ready pod of " + top.Kind + " " + top.Name,
		Cure:   "wait for another of its pods to be Ready, or set drain.lastReplica: Evict",
	}
}

// podTemplateNamesTheNode finds a pod whose successor would skip the scheduler, and so come straight back in spite
// of the cordon. If the machine comes back too, and nothing asks for more care, the pod is left where it is.
func podTemplateNamesTheNode(c *Checker, group *snapshot.Group, f *findings) {
	if !c.snapshot.TemplateNamesNode(group.Owner.UID) {
		return
	}
	top := c.snapshot.Top(group.Owner)
	blocker := plan.Blocker{
		Reason: plan.PinnedPod,
		Cause:  "would come straight back, since the pod template of " + top.Kind + " " + top.Name + " has a nodeName",
		Cure:   "take nodeName out of the template",
	}
	hasPDB := len(f.pdbs) > 0
	needsCare := hasPDB || f.replicated || f.restart
	switch {
	case hasPDB && !c.overrides.PodDisruptionBudgets:
		f.refusals = append(f.refusals, blocker)
	case needsCare || !retire.InPlace(c.snapshot, c.policy.Retire):
		c.addUnlessLifted(f, &f.refusals, blocker)
	}
	f.staysOnNode = true
	f.restart = false
	f.pdbs = nil
}

// podMayStopTooSlowly finds a pod whose grace period is longer than the drain may take. Nearly every pod has the
// default grace period without needing it, so only one that someone has raised counts.
func podMayStopTooSlowly(c *Checker, group *snapshot.Group, f *findings) {
	if f.staysOnNode || f.handOver || c.overrides.DoNotDisrupt {
		return
	}
	if group.GraceSeconds > corev1.DefaultTerminationGracePeriodSeconds && group.Grace() > c.policy.Drain.Timeout {
		f.slowToStop = true
		f.refusals = append(f.refusals, gracePeriodTooLong(group.Shape, c.policy))
	}
}

func gracePeriodTooLong(shape *snapshot.Shape, owner *policy.NodePolicy) plan.Blocker {
	return plan.Blocker{
		Reason: plan.GracePeriod,
		Cause:  "may take " + schedule.FormatDuration(shape.Grace()) + " to stop, and drain.timeout is " + schedule.FormatDuration(owner.Drain.Timeout),
		Cure:   "raise drain.timeout, or lower the pod's terminationGracePeriodSeconds",
	}
}

func podHasTeamWindows(_ *Checker, group *snapshot.Group, f *findings) {
	f.teams = plan.TeamWindowsOf(group)
	// No override lifts these, because the window that was meant may have a deny.
	if group.UnreadableWindow != "" {
		f.refusals = append(f.refusals, plan.BadAnnotation(nil, group.UnreadableWindow))
	}
	if group.Space.Unreadable != "" {
		f.refusals = append(f.refusals, plan.BadAnnotation(nil, "its namespace's "+group.Space.Unreadable))
	}
}
