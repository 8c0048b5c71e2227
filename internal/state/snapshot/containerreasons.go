package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	// initPrefix is what kubectl puts before the reason of an init container or a sidecar.
	initPrefix      = "Init:"
	reasonSeparator = "\n"

	reasonCompleted = "Completed"
	reasonError     = "Error"
	// reasonNotStarted is that of a container which waits for the init containers before it.
	reasonNotStarted = "PodInitializing"
)

// ContainerReasons says why a finished pod's containers ended, in kubectl's words. It is the size of a pointer,
// and can be compared, because pods that ended alike share one string.
type ContainerReasons struct{ joined unique.Handle[string] }

func newContainerReasons(pod *corev1.Pod) ContainerReasons {
	reasons := containerReasons(pod)
	if len(reasons) == 0 {
		return ContainerReasons{}
	}
	slices.Sort(reasons)
	return ContainerReasons{joined: unique.Make(strings.Join(slices.Compact(reasons), reasonSeparator))}
}

func (r ContainerReasons) text() string {
	if r == (ContainerReasons{}) {
		return ""
	}
	return r.joined.Value()
}

// List gives the reasons in order.
func (r ContainerReasons) List() []string {
	if r.text() == "" {
		return nil
	}
	return strings.Split(r.text(), reasonSeparator)
}

// Has reports whether a container ended for that reason. Without Init: it may be a container of any kind.
func (r ContainerReasons) Has(wanted string) bool {
	for reason := range strings.SplitSeq(r.text(), reasonSeparator) {
		if reason != "" && (reason == wanted || strings.TrimPrefix(reason, initPrefix) == wanted) {
			return true
		}
	}
	return false
}

// containerReasons gives the reason of each container that did not complete. It gives Completed only if no main
// container failed, or a policy for completed pods would also remove those in which just one did.
func containerReasons(pod *corev1.Pod) []string {
	var reasons []string
	mainContainersRan := slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.State.Terminated != nil
	})
	for i := range pod.Status.InitContainerStatuses {
		status := &pod.Status.InitContainerStatuses[i]
		reason := containerReason(status.State)
		switch {
		case reason == "" || reason == reasonCompleted:
		case !isSidecar(pod, status.Name):
			// The containers after this one never ran, whatever their statuses say.
			return append(reasons, initPrefix+reason)
		case reason == reasonError && mainContainersRan:
			// The kubelet stops a sidecar once the main containers have ended, and many then exit with an error.
		default:
			reasons = append(reasons, initPrefix+reason)
		}
	}

	var anyCompleted, anyFailed bool
	for i := range pod.Status.ContainerStatuses {
		switch reason := containerReason(pod.Status.ContainerStatuses[i].State); reason {
		case "":
		case reasonCompleted:
			anyCompleted = true
		default:
			anyFailed = true
			reasons = append(reasons, reason)
		}
	}
	if anyCompleted && !anyFailed {
		reasons = append(reasons, reasonCompleted)
	}
	return reasons
}

// containerReason gives kubectl's word for a container's state, or "" if the state says nothing of how it ended.
func containerReason(state corev1.ContainerState) string {
	ended := state.Terminated
	switch {
	case state.Waiting != nil && state.Waiting.Reason != reasonNotStarted:
		return state.Waiting.Reason
	case ended == nil:
		return ""
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	case ended.ExitCode != 0:
		return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
	}
	return reasonCompleted
}

func isSidecar(pod *corev1.Pod, name string) bool {
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; container.Name == name {
			return ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		}
	}
	return false
}
