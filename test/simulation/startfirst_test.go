package simulation

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// checkPodPatch is for a write that leaves a pod running. Only letting it go is a disruption; the rest undoes that.
func (o *oracle) checkPodPatch(old, pod *corev1.Pod, req *request) {
	req.patchedPod = true
	switch {
	case isLetGo(pod) && !isLetGo(old):
		o.checkLetGo(old, req)
	case isLetGo(old) && !isLetGo(pod):
		o.seen["pod taken back"]++
		delete(o.letGoAt, pod.UID)
	case pod.Annotations[v1alpha1.AnnotationSurplus] != "":
		o.seen["successor marked as surplus"]++
	}
}

func (o *oracle) checkLetGo(pod *corev1.Pod, req *request) {
	o.seen["pod let go"]++
	o.letGoAt[pod.UID] = time.Now()
	action, ok := o.disruptionOf(pod, "let pod "+pod.Name+" go", req)
	if !ok {
		return
	}
	o.checkDisruption(action)
	o.checkMove(action)
	o.forbid(successor, action, func(_ *ruleSet, owner *policy) string {
		if !owner.Spec.Drain.StartFirst {
			return "its policy has no startFirst"
		}
		return ""
	})
	app := o.world.workloadOf(pod.Labels[labelApp])
	if letGo := o.letGoPods(app); len(letGo) > app.maxSurge() {
		o.reportBreach(successor, "%s %s, which makes %d beyond the replicas of %s, whose maxSurge is %d", req.by.name, action.what, len(letGo), describe(app.object), app.maxSurge())
	}
}

func (o *oracle) letGoPods(app *workload) []*corev1.Pod {
	return slices.DeleteFunc(o.world.podsOf(app), func(pod *corev1.Pod) bool { return !isLetGo(pod) })
}

// checkSuccessor is called after the removal of a pod.
func (o *oracle) checkSuccessor(action disruption) {
	app := o.world.workloadOf(action.pod.Labels[labelApp])
	if app == nil || !podReady(action.pod) {
		return
	}
	known := action.made.Add(-action.editGrace())
	lacking := o.lacking(app, action.rotation, known)
	if isLetGo(action.pod) {
		o.seen["eviction of a pod that was let go"]++
	}
	hasPDB := named[*policyv1.PodDisruptionBudget](o.api, workNamespace, app.object.GetName()) != nil
	spentRoom := hasPDB && slices.ContainsFunc(o.letGoPods(app), func(pod *corev1.Pod) bool {
		return podReady(pod) && o.letGoAt[pod.UID].Before(known) && readySince(pod).Add(time.Second).Before(known)
	})
	o.forbid(successor, action, func(_ *ruleSet, owner *policy) string {
		startsFirst := owner.Spec.Drain.StartFirst && app.maxSurge() > 0
		forced := overrides(owner, action.rotation.node.Node, v1alpha1.OverridePodDisruptionBudgets) &&
			time.Since(action.rotation.cordoned) >= duration(owner.Spec.Drain.Timeout)
		switch {
		case forced:
		case startsFirst && !isLetGo(action.pod):
			return "no successor was started for it"
		case isLetGo(action.pod) && startsFirst && lacking > 0:
			return "its successor is not available"
		case !isLetGo(action.pod) && spentRoom:
			return "its PDB counts a pod that is let go"
		}
		return ""
	})
	if !isLetGo(action.pod) {
		o.evictedAt[app] = time.Now()
	}
}

// lacking counts the replicas that nothing serves for, leaving out those that were there before the rotation and are
// not Ready. It gives zero if the workload has lost a pod, or grown, since the controller could have looked.
func (o *oracle) lacking(app *workload, rotation *rotationHistory, known time.Time) int {
	deployment, ok := o.api.stored(app.object).(*appsv1.Deployment)
	if !ok || o.lostPodAt[deployment.Name].After(known) || o.evictedAt[app].After(known) {
		return 0
	}
	want := *deployment.Spec.Replicas
	history := o.health[app]
	for i, sample := range history {
		if i+1 == len(history) || history[i+1].from.After(known) {
			want = min(want, sample.want)
		}
	}
	minReady := time.Duration(deployment.Spec.MinReadySeconds) * time.Second
	lacking := int(want)
	for _, pod := range o.world.podsOf(app) {
		available := podReady(pod) && time.Since(readySince(pod)) >= minReady
		if available || isLetGo(pod) || pod.CreationTimestamp.Before(&rotation.created) {
			lacking--
		}
	}
	return lacking
}

func readySince(pod *corev1.Pod) time.Time { return pod.Status.Conditions[0].LastTransitionTime.Time }

// podLeftover names a pod that still has a trace of startFirst, or gives "".
func podLeftover(pod *corev1.Pod) string {
	for _, key := range []string{v1alpha1.AnnotationLetGo, v1alpha1.AnnotationSurplus, corev1.PodDeletionCost} {
		if _, has := pod.Annotations[key]; has && pod.DeletionTimestamp == nil {
			return "the annotation " + key + " on pod " + pod.Name
		}
	}
	if active(pod) && isLetGo(pod) {
		return "pod " + pod.Name + ", which is out of its ReplicaSet,"
	}
	return ""
}
