package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

const (
	trimmedCacheFlag   = "trimmed-cache"
	trimmedCacheSynced = "the trimmed cache has synced"
)

// startTrimmedCache runs the baseline in a process of its own, and returns once it has synced.
func (t *testbed) startTrimmedCache(ctx context.Context) (*cluster.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	process, err := t.cluster.Run(trimmedCacheFlag, self, nil, "-"+trimmedCacheFlag, t.kubeconfig)
	if err != nil {
		return nil, err
	}
	syncedOrEnded := func() bool { return strings.Contains(process.Log(), trimmedCacheSynced) || process.Ended() }
	err = t.await(ctx, pollInterval, trimmedCacheSynced, syncedOrEnded)
	if process.Ended() {
		return nil, fmt.Errorf("the trimmed cache has ended:\n%s", process.Log())
	}
	return process, err
}

// runTrimmedCache is the baseline: controller-runtime's cache of pods and nodes, with a transform that keeps only
// the fields that Ebbtide reads. It caches none of the other kinds that Ebbtide does, and does no work on these.
func runTrimmedCache(ctx context.Context, kubeconfig string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	informers, err := cache.New(config, cache.Options{DefaultTransform: trim})
	if err != nil {
		return err
	}
	for _, kind := range []client.Object{&corev1.Pod{}, &corev1.Node{}} {
		if _, err := informers.GetInformer(ctx, kind); err != nil {
			return err
		}
	}
	go func() {
		if informers.WaitForCacheSync(ctx) {
			fmt.Println(trimmedCacheSynced)
		}
	}()
	return informers.Start(ctx)
}

// trim changes objects in place, which is the cheapest way. Each list is built anew, so that its old array is freed.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *corev1.Pod:
		trimPod(o)
	case *corev1.Node:
		trimNode(o)
	}
	return object, nil
}

// readDomains are those of the annotations that Ebbtide reads.
var readDomains = []string{"ebbtide.dev", "karpenter.sh", "cluster-autoscaler.kubernetes.io", "cluster.x-k8s.io"}

func trimMetadata(meta *metav1.ObjectMeta) {
	var annotations map[string]string
	for key, value := range meta.Annotations {
		domain, _, _ := strings.Cut(key, "/")
		if !slices.Contains(readDomains, domain) && key != corev1.MirrorPodAnnotationKey {
			continue
		}
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[key] = value
	}
	meta.Annotations = annotations
	meta.GenerateName = ""
	meta.ManagedFields = nil
}

func trimNode(node *corev1.Node) {
	trimMetadata(&node.ObjectMeta)
	node.Spec = corev1.NodeSpec{ProviderID: node.Spec.ProviderID, Unschedulable: node.Spec.Unschedulable, Taints: node.Spec.Taints}
	status := corev1.NodeStatus{Allocatable: node.Status.Allocatable, NodeInfo: corev1.NodeSystemInfo{BootID: node.Status.NodeInfo.BootID}}
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			status.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
		}
	}
	node.Status = status
}

func trimPod(pod *corev1.Pod) {
	finished := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	var statusWrites []metav1.ManagedFieldsEntry
	for _, entry := range pod.ManagedFields {
		if finished && entry.Subresource == "status" {
			statusWrites = append(statusWrites, metav1.ManagedFieldsEntry{Subresource: entry.Subresource, Time: entry.Time})
		}
	}
	trimMetadata(&pod.ObjectMeta)
	pod.ManagedFields = statusWrites
	pod.Spec = trimPodSpec(&pod.Spec)
	pod.Status = trimPodStatus(&pod.Status, finished)
}

func trimPodSpec(spec *corev1.PodSpec) corev1.PodSpec {
	var volumes []corev1.Volume
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			volumes = append(volumes, volume)
		}
	}
	return corev1.PodSpec{
		NodeName:                      spec.NodeName,
		NodeSelector:                  spec.NodeSelector,
		Affinity:                      spec.Affinity,
		Tolerations:                   spec.Tolerations,
		TopologySpreadConstraints:     spec.TopologySpreadConstraints,
		PriorityClassName:             spec.PriorityClassName,
		RestartPolicy:                 spec.RestartPolicy,
		TerminationGracePeriodSeconds: spec.TerminationGracePeriodSeconds,
		Overhead:                      spec.Overhead,
		Resources:                     spec.Resources,
		ResourceClaims:                spec.ResourceClaims,
		Volumes:                       volumes,
		InitContainers:                trimContainers(spec.InitContainers),
		Containers:                    trimContainers(spec.Containers),
	}
}

func trimContainers(containers []corev1.Container) (trimmed []corev1.Container) {
	for i := range containers {
		c := &containers[i]
		kept := corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy, Resources: corev1.ResourceRequirements{Requests: c.Resources.Requests}}
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				kept.Ports = append(kept.Ports, port)
			}
		}
		trimmed = append(trimmed, kept)
	}
	return trimmed
}

var readConditions = []corev1.PodConditionType{corev1.PodReady, corev1.PodScheduled, corev1.ContainersReady, corev1.PodResizePending}

func trimPodStatus(status *corev1.PodStatus, finished bool) corev1.PodStatus {
	trimmed := corev1.PodStatus{
		Phase:                 status.Phase,
		Reason:                status.Reason,
		StartTime:             status.StartTime,
		NominatedNodeName:     status.NominatedNodeName,
		InitContainerStatuses: trimContainerStatuses(status.InitContainerStatuses, finished),
		ContainerStatuses:     trimContainerStatuses(status.ContainerStatuses, finished),
	}
	for _, c := range status.Conditions {
		if slices.Contains(readConditions, c.Type) {
			kept := corev1.PodCondition{Type: c.Type, Status: c.Status, Reason: c.Reason, LastTransitionTime: c.LastTransitionTime}
			trimmed.Conditions = append(trimmed.Conditions, kept)
		}
	}
	trimmed.Conditions = slices.Clone(trimmed.Conditions) // This drops the spare capacity.
	return trimmed
}

// trimContainerStatuses keeps how a finished pod's containers ended, and what a running pod's have been given.
func trimContainerStatuses(statuses []corev1.ContainerStatus, finished bool) (trimmed []corev1.ContainerStatus) {
	for i := range statuses {
		s := &statuses[i]
		switch {
		case finished:
			trimmed = append(trimmed, corev1.ContainerStatus{Name: s.Name, State: corev1.ContainerState{Terminated: s.State.Terminated}})
		case s.Resources != nil || s.AllocatedResources != nil:
			trimmed = append(trimmed, corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources})
		}
	}
	return trimmed
}
