package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// checkLossOfPod checks that neither unfinished work nor a workload's last Ready pod is removed. It is called after the removal.
func (o *oracle) checkLossOfPod(action disruption) {
	last := o.tookLastReplica(action)
	o.forbid(harm, action, func(_ *ruleSet, owner *policy) string {
		drain := owner.Spec.Drain
		switch {
		case overrides(owner, action.rotation.node.Node, v1alpha1.OverrideDoNotDisrupt):
		case runsOnce(action.pod) && active(action.pod) && drain.JobPods != v1alpha1.JobPodsEvict:
			return "nothing will run its work again"
		case last && drain.LastReplica != v1alpha1.LastReplicaEvict:
			return "it was the last Ready pod of its workload"
		}
		return ""
	})
}

// tookLastReplica is false if the controller could not have known: another pod failed a moment before, or
// the workload wanted only one as far as the cache showed.
func (o *oracle) tookLastReplica(action disruption) bool {
	name := action.pod.Labels[labelApp]
	app := o.world.workloadOf(name)
	if app == nil || !podReady(action.pod) || o.world.readyPods(app) > 0 || named[*policyv1.PodDisruptionBudget](o.api, workNamespace, name) != nil {
		return false
	}
	history := o.health[app]
	for i, sample := range history {
		current := i+1 == len(history) || !history[i+1].from.Before(action.by.cacheAsOf)
		if current && sample.want < 2 {
			return false
		}
	}
	return action.made.Sub(o.lostPodAt[name]) > action.editGrace()
}

// checkLossOfVolume checks that a retirement destroys no local volume, unless the policy allows that.
func (o *oracle) checkLossOfVolume(action disruption) {
	volume := o.localVolumeOn(action.rotation.node.Node, action.by.cacheAsOf)
	if volume == "" {
		return
	}
	o.seen["retirement with a local volume"]++
	o.forbid(harm, action, func(_ *ruleSet, owner *policy) string {
		if mayLoseVolumes(owner, action.rotation.status.Retire) {
			return ""
		}
		return "volume " + volume + " is on the node's disk"
	})
}

// localVolumeOn names a volume that has been on the node since before that time.
func (o *oracle) localVolumeOn(node *corev1.Node, before time.Time) string {
	for _, volume := range all[*corev1.PersistentVolume](o.api) {
		onNode := volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchFields[0].Values[0]
		if onNode == node.Name && o.volumeAt[volume.UID].Before(before) {
			return volume.Name
		}
	}
	return ""
}

func mayLoseVolumes(owner *policy, retire *v1alpha1.Retire) bool {
	return retire.InPlace || owner.Spec.Drain.LocalVolumes == v1alpha1.LocalVolumesDiscard
}

// checkRefill checks a rotation that has just given its budget back. If it ended a node that had to be
// replaced, then a new node can take pods and is its alone, or else the breaker has stopped the pool.
func (o *oracle) checkRefill(rotation *rotationHistory) {
	// Deleting a NodeRotation, or the ledger of one that has ended, is a person's way to give up on it.
	givenUp := rotation.deleted || o.ledgerLost.After(rotation.granted) && rotation.phase != v1alpha1.PhaseSucceeded
	if rotation.retired.IsZero() || rotation.node.gone.IsZero() || rotation.forEmpty || givenUp || !*rotation.status.Recovery.RequireNode {
		return
	}
	if rotation.node.Status.NodeInfo.BootID != rotation.bootID || !rotation.unmarked.IsZero() {
		return // It was back in service before someone else removed it.
	}
	if uid := rotation.status.Replacement.NodeUID; uid != "" {
		o.checkReplacement(rotation, o.node(uid))
		return
	}
	stopped := slices.ContainsFunc(o.rulesSince(rotation.node.gone), func(rules *ruleSet) bool {
		isBreaker := func(pause *v1alpha1.DisruptionPause) bool {
			return pause.Labels[v1alpha1.LabelBreaker] == rotation.policy
		}
		return rules.policy(rotation.policy) == nil || slices.ContainsFunc(rules.pauses, isBreaker)
	})
	if rotation.phase == v1alpha1.PhaseSucceeded || !stopped {
		o.reportBreach(refill, "rotation %s is %s and has given its budget back, but its node has no replacement, and no breaker stopped the pool", rotation.name, rotation.phase)
	}
	o.seen["pool stopped for want of a replacement"]++
}

func (o *oracle) checkReplacement(rotation *rotationHistory, node *nodeHistory) {
	switch {
	case node.created.Before(rotation.oldestCache):
		o.reportBreach(refill, "rotation %s took node %s for its replacement, which was there before", rotation.name, node.Name)
	case !node.usable && !rotation.node.tainted:
		o.reportBreach(refill, "rotation %s took node %s for its replacement, which has never been able to take pods", rotation.name, node.Name)
	case node.replaces != nil && !o.ledgerLost.After(node.replaces.granted):
		o.reportBreach(refill, "rotations %s and %s both took node %s for their replacement", node.replaces.name, rotation.name, node.Name)
	}
	node.replaces = rotation
	o.seen["replacement"]++
}
