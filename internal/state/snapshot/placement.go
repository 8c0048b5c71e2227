package snapshot

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/component-helpers/resource"
)

// Resources are amounts of resources: thousandths for CPU, and whole units for the rest.
type Resources map[corev1.ResourceName]int64

func newResources(list corev1.ResourceList) Resources {
	resources := make(Resources, len(list))
	for name, amount := range list {
		if name == corev1.ResourceCPU {
			resources[name] = amount.MilliValue()
		} else {
			resources[name] = amount.Value()
		}
	}
	return resources
}

// Placement is what a pod needs of a node.
type Placement struct {
	Requests Resources
	// Spec has only the fields that rule nodes out, and one container with the pod's host ports.
	Spec corev1.PodSpec
}

// Requests gives what the scheduler reserves for a pod.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	// Taking the status into account triples the work, and matters only for the few pods that are being resized.
	return resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: isBeingResized(pod)})
}

func isBeingResized(pod *corev1.Pod) bool {
	return resource.IsPodResizeInfeasible(pod) ||
		statusHasOtherRequests(pod.Spec.Containers, pod.Status.ContainerStatuses) ||
		statusHasOtherRequests(pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
}

func statusHasOtherRequests(containers []corev1.Container, statuses []corev1.ContainerStatus) bool {
	for i := range statuses {
		status := &statuses[i]
		at := slices.IndexFunc(containers, func(container corev1.Container) bool { return container.Name == status.Name })
		if at < 0 {
			continue
		}
		differs := func(given corev1.ResourceList) bool {
			return given != nil && !maps.EqualFunc(given, containers[at].Resources.Requests, apiresource.Quantity.Equal)
		}
		if differs(status.AllocatedResources) || status.Resources != nil && differs(status.Resources.Requests) {
			return true
		}
	}
	return false
}

// placementSpec trims a pod to what decides where it can run. The marshalled result is the key by which
// placements are shared, so it must hold the requests too: they are put in Overhead.
func placementSpec(pod *corev1.Pod, movable bool) corev1.PodSpec {
	spec := corev1.PodSpec{Overhead: Requests(pod)}
	var ports []corev1.ContainerPort
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for _, port := range containers[i].Ports {
				if port.HostPort != 0 {
					ports = append(ports, corev1.ContainerPort{HostPort: port.HostPort, Protocol: port.Protocol})
				}
			}
		}
	}
	if len(ports) > 0 {
		spec.Containers = []corev1.Container{{Ports: ports}}
	}
	// Each DaemonSet pod has an affinity of its own, which would defeat sharing.
	if movable {
		spec.NodeSelector = pod.Spec.NodeSelector
		spec.Affinity = pod.Spec.Affinity
		spec.Tolerations = pod.Spec.Tolerations
		spec.TopologySpreadConstraints = pod.Spec.TopologySpreadConstraints
		spec.ResourceClaims = pod.Spec.ResourceClaims
	}
	return spec
}
