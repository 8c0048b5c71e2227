package nodeplan

import (
	"fmt"
	"slices"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

func nodeIsOutOfService(p *Planner, c *Candidate) []plan.Blocker {
	if c.resuming {
		return nil
	}
	if c.node.Rotation != "" {
		return plan.Block(plan.OutOfService,
			"the node still bears the mark of rotation "+c.node.Rotation,
			"wait for the controller to take it off, or run ebbtide release")
	}
	why := LeftToOthers(p.snapshot, c.node, c.Trigger)
	if why == "" {
		return nil
	}
	cure := "return it to service, or remove it"
	if p.snapshot.RemovalOf(c.node) == "" {
		cure = "return it to service, or have it replaced with ebbtide rotate " + c.node.Name
	}
	return plan.Block(plan.OutOfService, "the node "+why+", and is left to whoever took it out of service", cure)
}

// LeftToOthers says why a node is out of service, if that keeps a rotation from taking it, or gives "".
func LeftToOthers(s *snapshot.Snapshot, node *snapshot.Node, trigger v1alpha1.Trigger) string {
	if mayTakeOutOfService(s, node, trigger) {
		return ""
	}
	return s.OutOfService(node)
}

// mayTakeOutOfService reports whether a person has asked for the node, so that it may be cordoned or NotReady.
func mayTakeOutOfService(s *snapshot.Snapshot, node *snapshot.Node, trigger v1alpha1.Trigger) bool {
	return node.Rotate && trigger != v1alpha1.TriggerEmpty && s.RemovalOf(node) == ""
}

func nodeIsProtected(_ *Planner, c *Candidate) []plan.Blocker {
	return NodeProtection(c.node, c.overrides)
}

// NodeProtection gives the blockers that the node's own annotations raise.
func NodeProtection(node *snapshot.Node, overrides policy.Overrides) []plan.Blocker {
	if overrides.DoNotDisrupt {
		return nil
	}
	var blockers []plan.Blocker
	if node.Unreadable != "" {
		blockers = append(blockers, plan.BadAnnotation(nil, "the node's "+node.Unreadable))
	}
	if node.DoNotDisrupt != "" {
		blockers = append(blockers, plan.Blocker{
			Reason: plan.DoNotDisrupt,
			Cause:  "the node has the annotation " + node.DoNotDisrupt,
			Cure:   "kubectl annotate node " + node.Name + " " + node.DoNotDisrupt + "-",
		})
	}
	return blockers
}

func nodeIsBackingOff(p *Planner, c *Candidate) []plan.Blocker {
	setback, ok := p.ledger.Setbacks[c.node.UID]
	if !ok || c.resuming || p.ReachedElseWake(setback.Until.Time) {
		return nil
	}
	until := plan.FormatTime(setback.Until.Time)
	stopped := p.snapshot.Rotations[setback.Rotation]
	if stopped == nil || stopped.Status.Obstacle == nil {
		return plan.Block(plan.BackOff, fmt.Sprintf("rotation %s stopped short (%s)", setback.Rotation, setback.Reason), "wait until "+until)
	}

	// That rotation stopped for one pod that would not leave. Whatever may have cured that ends the wait early.
	obstacle := stopped.Status.Obstacle
	pod := p.snapshot.Pod(obstacle.Namespace, obstacle.Name)
	if mayBeCured(obstacle, pod, c.owner) {
		return nil
	}
	return plan.BlockForPod(plan.Reason(setback.Reason), pod, obstacle.Cause, obstacle.Cure+"; it is tried again at "+until)
}

func mayBeCured(obstacle *v1alpha1.Obstacle, pod *snapshot.Pod, owner *policy.NodePolicy) bool {
	if pod == nil || pod.UID.Unpack() != obstacle.UID || !pod.Active() {
		return true
	}
	return pod.HandOver || owner.Object.Generation != obstacle.PolicyGeneration
}

func retireMethodDoesNotFit(p *Planner, c *Candidate) []plan.Blocker {
	settings := c.owner.Retire
	misfits := [...]*retire.Misfit{
		retire.UnusableCronJob(p.snapshot, c.owner.Drain.Hook, "drain.beforeDrain.cronJob"),
		retire.Describe(settings.Method).Misfit(p.snapshot, c.node, settings),
		jobNeedsReadyNode(p.snapshot, c, c.owner.Drain.Hook),
		jobNeedsReadyNode(p.snapshot, c, settings.CronJob),
	}
	var blockers []plan.Blocker
	for _, misfit := range misfits {
		if misfit != nil {
			blockers = append(blockers, plan.Blocker{Reason: plan.CannotRetire, Cause: misfit.Cause, Cure: misfit.Cure})
		}
	}
	if settings.Method == "" {
		blockers = append(blockers, plan.Blocker{
			Reason: plan.CannotRetire,
			Cause:  "policy " + c.owner.Name + " has no retire.method",
			Cure:   "add retire and windows to the policy",
		})
	}
	return blockers
}

// jobNeedsReadyNode finds a Job that would never run, on a NotReady node that a person has asked for.
func jobNeedsReadyNode(s *snapshot.Snapshot, c *Candidate, cronJob string) *retire.Misfit {
	if c.node.Ready || !c.node.Rotate || !s.CronJobs[cronJob].RunsOnNode {
		return nil
	}
	return &retire.Misfit{
		Cause: "CronJob " + cronJob + " runs on the node, which is NotReady",
		Cure:  "restart the machine from outside, or give the node a policy whose Jobs run elsewhere",
	}
}

func nodeHasLocalVolume(p *Planner, c *Candidate) []plan.Blocker {
	return LocalVolumes(p.snapshot, c.node, c.owner.Drain, c.owner.Retire, nil)
}

// LocalVolumes gives a blocker if retiring the node would destroy the data of a volume. A generic ephemeral
// volume doesn't count, since it is deleted with its pod anyway. Nor do the volumes that except names.
func LocalVolumes(s *snapshot.Snapshot, node *snapshot.Node, drain policy.Drain, settings policy.Retire, except []string) []plan.Blocker {
	volumes := s.VolumesTiedTo(node)
	if len(volumes) == 0 || drain.DiscardVolumes || retire.InPlace(s, settings) {
		return nil
	}
	except = slices.Clone(except)
	for _, pod := range s.PodsOn(node.Name) {
		for _, volume := range s.EphemeralVolumesOf(pod) {
			except = append(except, volume.Name)
		}
	}
	var lost []string
	for _, volume := range volumes {
		if !slices.Contains(except, volume.Name) {
			lost = append(lost, volume.Name+" (claim "+volume.Claim.String()+")")
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return plan.Block(plan.LocalVolume,
		"ending the machine would destroy the local volume "+policy.FirstFew(lost),
		"move the data and delete the claim; or set retire.inPlace if the machine comes back with its disks; or set drain.localVolumes: Discard")
}

// nodeReplacedAnEmptyOne stops an endless loop. A node group at its minimum size launches a new node for each
// empty one that is removed, and the new one is empty too.
func nodeReplacedAnEmptyOne(p *Planner, c *Candidate) []plan.Blocker {
	if !c.forEmpty || p.snapshot.Used(c.node, c.owner) || !p.accountOf(c.owner).IsRefill(c.node.Born) {
		return nil
	}
	return plan.Block(plan.JustLaunched,
		"the node came just after an empty one was removed, and has run no work since, so it would be replaced again",
		"lower the minimum size of its node group, or set empty.keepNodes to that size")
}
