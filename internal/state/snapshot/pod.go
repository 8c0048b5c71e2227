package snapshot

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// LabelPlaceholder marks a surge placeholder. Its value is the UID of the pod that it stands in for.
const LabelPlaceholder = "ebbtide.dev/placeholder-for"

// Stamp is a time in whole seconds, a third of the size of a time.Time. Zero is no time.
type Stamp int64

func stamp(t *metav1.Time) Stamp {
	if t.IsZero() {
		return 0
	}
	return Stamp(t.Unix())
}

func stampRoundedUp(t time.Time) Stamp { return Stamp(t.Add(time.Second - time.Nanosecond).Unix()) }

// Time converts the stamp.
func (s Stamp) Time() time.Time { return time.Unix(int64(s), 0).UTC() }

// Pod is what the planner knows of a pod. It never changes: an update makes a new one.
//
// It fills a 96-byte allocation, so one more field would cost every pod 16 bytes. What few pods have belongs in Traits.
type Pod struct {
	*Shape
	Name, Node string
	UID        PodUID
	// DeletionDeadline is the deletionTimestamp of a terminating pod.
	Created, Started, DeletionDeadline Stamp
	// End is nil until the pod has finished.
	End                       *End
	Pending, Ready, Finalizer bool
	// Unschedulable is set once the scheduler has found no node for the pod, not even by preemption.
	Unschedulable bool
	// startSeconds is how long it took to become Ready, rounded up, or zero if that is not known.
	startSeconds uint16
}

// maxStartUp bounds what is taken for a start-up. A pod that turned Ready later had probably been Ready before.
const maxStartUp = time.Hour

// startSeconds measures how long a Ready pod took to start.
//
// It counts from the pod's scheduling, since the time that it waited for room says nothing of how fast
// its successor will start. It counts to ContainersReady and not to Ready, which also changes whenever
// the node loses touch with the API server.
func startSeconds(pod *corev1.Pod) uint16 {
	scheduled := pod.CreationTimestamp.Time
	var ready time.Time
	for _, condition := range pod.Status.Conditions {
		if condition.LastTransitionTime.IsZero() {
			continue
		}
		switch condition.Type {
		case corev1.PodScheduled:
			scheduled = condition.LastTransitionTime.Time
		case corev1.ContainersReady:
			ready = condition.LastTransitionTime.Time
		}
	}
	took := ready.Sub(scheduled)
	if ready.IsZero() || took < 0 || took >= maxStartUp {
		return 0
	}
	return uint16(took/time.Second) + 1
}

// StartUp gives how long the pod took to become Ready, or zero if that is not known.
func (p *Pod) StartUp() time.Duration { return time.Duration(p.startSeconds) * time.Second }

// NewPod makes the record of a pod that is not in a Snapshot, such as one from a live list.
func NewPod(pod *corev1.Pod, now time.Time) *Pod { return newPod(&interner{}, pod, nil, now) }

// newPod takes the earlier record under the same name, or nil.
func newPod(shared *interner, pod *corev1.Pod, old *Pod, now time.Time) *Pod {
	p := &Pod{
		Name:             pod.Name,
		Node:             pod.Spec.NodeName,
		UID:              PackUID(pod.UID),
		Created:          stamp(&pod.CreationTimestamp),
		Started:          stamp(pod.Status.StartTime),
		Finalizer:        len(pod.Finalizers) > 0,
		DeletionDeadline: stamp(pod.DeletionTimestamp),
		Pending:          pod.Status.Phase == corev1.PodPending || pod.Status.Phase == "",
	}
	// A new pod that has taken an old one's name inherits nothing from it.
	if old != nil && old.UID != p.UID {
		old = nil
	}
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		p.End = newEnd(pod, old, now)
	}
	for _, condition := range pod.Status.Conditions {
		switch condition.Type {
		case corev1.PodReady:
			p.Ready = condition.Status == corev1.ConditionTrue && p.Active()
		case corev1.PodScheduled:
			p.Unschedulable = condition.Reason == corev1.PodReasonUnschedulable && p.Node == "" && pod.Status.NominatedNodeName == ""
		}
	}
	if p.Ready {
		p.startSeconds = startSeconds(pod)
	}

	shape := newShape(shared, pod, p.End != nil)
	if old != nil && old.Placement == shape.Placement && old.EqualExceptPlacement(&shape) {
		p.Shape = old.Shape
	} else {
		p.Shape = shared.shape(shape)
	}
	return p
}

// Active reports whether the pod is neither finished nor terminating.
func (p *Pod) Active() bool { return p.End == nil && p.DeletionDeadline == 0 }

// Key gives NAMESPACE/NAME.
func (p *Pod) Key() string { return p.Namespace + "/" + p.Name }

// equal compares End by value. Shapes are shared, so comparing their pointers is enough.
func (p *Pod) equal(other *Pod) bool {
	withOtherEnd := *p
	withOtherEnd.End = other.End
	return withOtherEnd == *other && ptr.Equal(p.End, other.End)
}

// SchedulerMessage gives the scheduler's reason for not placing a pod, or "".
func SchedulerMessage(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled {
			return condition.Message
		}
	}
	return ""
}
