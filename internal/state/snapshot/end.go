package snapshot

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// End describes a finished pod.
type End struct {
	At                             time.Time
	Phase, Reason, ResourceVersion string
	ContainerReasons               ContainerReasons
}

// newEnd takes the earlier record of the same pod, or nil.
func newEnd(pod *corev1.Pod, old *Pod, now time.Time) *End {
	firstSeen := now
	if old != nil && old.End != nil {
		firstSeen = old.End.At
	}
	return &End{
		At:               finishTime(pod, firstSeen),
		Phase:            string(pod.Status.Phase),
		Reason:           pod.Status.Reason,
		ResourceVersion:  pod.ResourceVersion,
		ContainerReasons: newContainerReasons(pod),
	}
}

// finishTime gives the best evidence of when a pod finished. It never gives a zero time, which would
// make the pod look very old and have it removed at once.
func finishTime(pod *corev1.Pod, firstSeen time.Time) time.Time {
	if ended, ok := lastContainerEnd(pod); ok {
		return ended.UTC()
	}
	if written := lastStatusWrite(pod); isPlausible(written, pod) {
		// The API server rounds this time down, and a pod must never go early.
		return written.Add(time.Second).UTC()
	}
	return firstSeen
}

// lastContainerEnd gives when the last container ended, or false unless every container says when it did.
func lastContainerEnd(pod *corev1.Pod) (time.Time, bool) {
	if len(pod.Status.ContainerStatuses) < max(1, len(pod.Spec.Containers)) {
		return time.Time{}, false
	}
	var latest time.Time
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			ended := statuses[i].State.Terminated
			if ended == nil || !isPlausible(ended.FinishedAt.Time, pod) {
				return time.Time{}, false
			}
			if ended.FinishedAt.After(latest) {
				latest = ended.FinishedAt.Time
			}
		}
	}
	return latest, true
}

func lastStatusWrite(pod *corev1.Pod) time.Time {
	var latest time.Time
	for _, entry := range pod.ManagedFields {
		if entry.Subresource == "status" && entry.Time != nil && entry.Time.After(latest) {
			latest = entry.Time.Time
		}
	}
	return latest
}

// isPlausible rules out a time that was never set, and one from before the pod existed.
func isPlausible(t time.Time, pod *corev1.Pod) bool {
	return t.Unix() > 0 && !t.Before(pod.CreationTimestamp.Time)
}
