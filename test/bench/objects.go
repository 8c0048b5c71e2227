package main

import (
	"context"
	_ "embed"
	"fmt"
	"iter"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

var (
	//go:embed testdata/pod.yaml
	podManifest []byte
	//go:embed testdata/node.yaml
	nodeManifest []byte
)

const (
	namespaces = 100
	replicas   = 20
)

// patterns are one node and one pod as the API server stores them, with defaults and managedFields.
type patterns struct {
	node *corev1.Node
	pod  *corev1.Pod
}

func newPatterns(ctx context.Context, c client.Client) (*patterns, error) {
	p := &patterns{&corev1.Node{}, &corev1.Pod{}}
	if err := c.Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "default"}}); err != nil {
		return nil, err
	}
	for object, manifest := range map[client.Object][]byte{p.node: nodeManifest, p.pod: podManifest} {
		if err := yaml.UnmarshalStrict(manifest, object); err != nil {
			return nil, err
		}
		if err := c.Create(ctx, object, client.FieldOwner("kube-controller-manager")); err != nil {
			return nil, err
		}
		patch, err := yaml.YAMLToJSON(manifest)
		if err == nil {
			err = c.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), client.FieldOwner("kubelet"))
		}
		if err == nil {
			err = c.Delete(ctx, object.DeepCopyObject().(client.Object), client.GracePeriodSeconds(0))
		}
		if err != nil {
			return nil, err
		}
		object.SetResourceVersion("")
	}
	return p, nil
}

func nodeName(i int) string { return fmt.Sprintf("ip-10-0-%d-%d.compute.internal", i/250, i%250) }

func namespaceOf(app int) string { return fmt.Sprintf("team-%02d", app%namespaces) }

func appName(app int) string { return fmt.Sprintf("service-%04d", app) }

func replicaSetOf(app int) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: appName(app) + "-6d4cf56db6", UID: types.UID(fmt.Sprintf("00000000-0000-4000-8000-%012d", app)), Controller: new(true)}
}

// nodes are all between 40 and 41 days old.
func (p *patterns) nodes(from, to int) iter.Seq[client.Object] {
	return func(yield func(client.Object) bool) {
		for i := from; i < to; i++ {
			node := p.node.DeepCopy()
			node.Name, node.UID = nodeName(i), uuid.NewUUID()
			node.CreationTimestamp = metav1.NewTime(time.Now().Add(-40*24*time.Hour - time.Duration(i)*time.Second))
			node.Labels[corev1.LabelHostname], node.Labels[corev1.LabelTopologyZone] = node.Name, fmt.Sprintf("zone-%d", i%3)
			node.Spec.ProviderID = fmt.Sprintf("aws:///zone-%d/i-%017x", i%3, i)
			if !yield(node) {
				return
			}
		}
	}
}

func (p *patterns) newPod(app int, name, node string) *corev1.Pod {
	pod := p.pod.DeepCopy()
	pod.Namespace, pod.Name, pod.UID, pod.Spec.NodeName = namespaceOf(app), name, uuid.NewUUID(), node
	pod.CreationTimestamp = metav1.NewTime(time.Now().Add(-48 * time.Hour))
	pod.Labels["app.kubernetes.io/name"] = appName(app)
	pod.OwnerReferences = []metav1.OwnerReference{replicaSetOf(app)}
	return pod
}

func (p *patterns) runningPod(size scale, i int) *corev1.Pod {
	app := i / replicas
	pod := p.newPod(app, fmt.Sprintf("%s-%05d", replicaSetOf(app).Name, i%replicas), nodeName(i%size.nodes))
	pod.UID = types.UID(fmt.Sprintf("00000000-0000-4000-9000-%012d", i))
	return pod
}

// services gives a Deployment, its ReplicaSet, a PDB and their pods for each twenty running pods.
func (p *patterns) services(size scale) iter.Seq[client.Object] {
	return func(yield func(client.Object) bool) {
		for app := range size.running / replicas {
			objects := p.owners(app)
			for i := app * replicas; i < (app+1)*replicas; i++ {
				objects = append(objects, p.runningPod(size, i))
			}
			for _, object := range objects {
				if !yield(object) {
					return
				}
			}
		}
	}
}

func (p *patterns) owners(app int) []client.Object {
	pod, owner := p.newPod(app, "", ""), replicaSetOf(app)
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": appName(app)}}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(pod.Labels)}, Spec: pod.Spec}
	named := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: pod.Namespace, Name: appName(app), UID: uuid.NewUUID(), CreationTimestamp: pod.CreationTimestamp, Generation: 1}
	}
	deployment := &appsv1.Deployment{ObjectMeta: named(), Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: selector, Template: template}}
	set := &appsv1.ReplicaSet{ObjectMeta: named(), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(replicas)), Selector: selector, Template: template}}
	set.Name, set.UID = owner.Name, owner.UID
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	return []client.Object{deployment, set, &policyv1.PodDisruptionBudget{
		ObjectMeta: named(),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selector, MaxUnavailable: new(intstr.FromInt32(1))},
		Status:     policyv1.PodDisruptionBudgetStatus{ObservedGeneration: 1, DisruptionsAllowed: 1, CurrentHealthy: replicas, DesiredHealthy: replicas - 1, ExpectedPods: replicas},
	}}
}

// evictedPods gives count pods that failed a day ago. Each batch has names of its own.
func (p *patterns) evictedPods(size scale, batch, count int) iter.Seq[client.Object] {
	return func(yield func(client.Object) bool) {
		for i := range count {
			app := i % (size.running / replicas)
			pod := p.newPod(app, fmt.Sprintf("%s-e%d-%d", replicaSetOf(app).Name, batch, i), nodeName(i%size.nodes))
			pod.Status.Phase, pod.Status.Reason, pod.Status.Message = corev1.PodFailed, "Evicted", "The node was low on resource: memory."
			ended := &corev1.ContainerStateTerminated{ExitCode: 137, FinishedAt: metav1.NewTime(time.Now().Add(-24 * time.Hour))}
			for c := range pod.Status.ContainerStatuses {
				pod.Status.ContainerStatuses[c].State = corev1.ContainerState{Terminated: ended}
			}
			if !yield(pod) {
				return
			}
		}
	}
}
