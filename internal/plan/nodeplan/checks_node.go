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
	if why := p.snapshot.OutOfService(c.node); why != "" {
		return plan.Block(plan.OutOfService,
			"the node "+why+", and is left to whoever took it out of service",
			"return it to service, or remove it")
	}
	return nil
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
