package simulation

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	labelHash = appsv1.DefaultDeploymentUniqueLabelKey
	// revision is the hash of every Deployment's one ReplicaSet. There are no rollouts.
	revision = "v1"
)

func (w *world) newDeployment(meta metav1.ObjectMeta, count *int32) *appsv1.Deployment {
	maxSurge := intstr.FromInt32(oneOf[int32](w.random, 0, 1, 1, 1, 2, 2))
	return &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Replicas:        count,
		Selector:        &metav1.LabelSelector{MatchLabels: map[string]string{labelApp: meta.Name}},
		Strategy:        appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: &maxSurge}},
		MinReadySeconds: oneOf[int32](w.random, 0, 0, 15),
	}}
}

// maxSurge is zero for a workload that is no Deployment.
func (app *workload) maxSurge() int {
	if deployment, ok := app.object.(*appsv1.Deployment); ok {
		return deployment.Spec.Strategy.RollingUpdate.MaxSurge.IntValue()
	}
	return 0
}

func isLetGo(pod *corev1.Pod) bool {
	return len(pod.OwnerReferences) > 0 && pod.OwnerReferences[0].Name == pod.Labels[labelApp]+"-"+revision && pod.Labels[labelHash] == ""
}

// runDeployment plays the controllers of a Deployment and of its ReplicaSet.
func (w *world) runDeployment(app *workload, deployment *appsv1.Deployment) {
	set := w.ensureReplicaSet(deployment)
	if deployment.Status.ObservedGeneration != deployment.Generation {
		edit(w.api, deployment, func(deployment *appsv1.Deployment) { deployment.Status.ObservedGeneration = deployment.Generation })
	}
	pods := slices.DeleteFunc(w.podsOf(app), isLetGo)
	for _, pod := range pods {
		if metav1.GetControllerOf(pod) == nil {
			w.seen["pod adopted again"]++
			edit(w.api, pod, func(pod *corev1.Pod) { pod.OwnerReferences[0].Controller = new(true) })
		}
	}

	want := int(*set.Spec.Replicas)
	slices.SortStableFunc(pods, firstToRemove)
	for _, pod := range pods[:max(0, len(pods)-want)] {
		w.api.terminate(pod)
	}
	for range want - len(pods) {
		pod := newPod(w.unique(deployment.Name), ownedBy("ReplicaSet", set.Name, set.UID))
		pod.Labels = map[string]string{labelApp: deployment.Name, labelHash: revision}
		pod.Annotations = app.annotations
		w.api.create(pod)
	}
}

func (w *world) ensureReplicaSet(deployment *appsv1.Deployment) *appsv1.ReplicaSet {
	name := deployment.Name + "-" + revision
	switch set := named[*appsv1.ReplicaSet](w.api, workNamespace, name); {
	case set == nil:
		owners := []metav1.OwnerReference{*ownedBy("Deployment", deployment.Name, deployment.UID)}
		meta := metav1.ObjectMeta{Namespace: workNamespace, Name: name, OwnerReferences: owners}
		w.api.create(&appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: new(*deployment.Spec.Replicas)}})
	case *set.Spec.Replicas != *deployment.Spec.Replicas:
		edit(w.api, set, func(set *appsv1.ReplicaSet) { *set.Spec.Replicas = *deployment.Spec.Replicas })
	}
	return named[*appsv1.ReplicaSet](w.api, workNamespace, name)
}

// firstToRemove is a ReplicaSet's order, as far as it can be relied on: pods with no node, those that are not Ready, the cheapest.
func firstToRemove(a, b *corev1.Pod) int {
	rank := func(pod *corev1.Pod) []int {
		cost, _ := strconv.Atoi(pod.Annotations[corev1.PodDeletionCost])
		switch {
		case pod.Spec.NodeName == "":
			return []int{0, cost}
		case !podReady(pod):
			return []int{1, cost}
		}
		return []int{2, cost}
	}
	return cmp.Or(slices.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}
