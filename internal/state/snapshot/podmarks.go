package snapshot

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// HashLabel is the label by which a Deployment's ReplicaSet tells its pods from those of other revisions.
const HashLabel = appsv1.DefaultDeploymentUniqueLabelKey

// PodMark is the value of an annotation that drain.startFirst puts on a pod. It has all that is needed to undo
// it, so that this can be done without the NodeRotation.
type PodMark struct {
	Rotation string `json:"rotation"`
	// Pod is the pod's own UID. A mark that has been copied into a template or onto another pod is ignored.
	Pod types.UID `json:"pod"`
	// At is, for a pod that is let go, when its rotation was created; its successor is no older. For a surplus
	// pod it is when that was marked.
	At time.Time `json:"at"`
	// Hash is the value of the label that was taken off a pod that is let go.
	Hash string `json:"hash,omitempty"`
	// Cost is the deletion cost that a surplus pod had, or nil.
	Cost *string `json:"cost,omitempty"`
}

// ReadPodMark reads v1alpha1.AnnotationLetGo or AnnotationSurplus. It gives nil if the pod has no such mark.
func ReadPodMark(pod metav1.Object, annotation string) *PodMark {
	text, ok := pod.GetAnnotations()[annotation]
	if !ok {
		return nil
	}
	mark := &PodMark{}
	if err := json.Unmarshal([]byte(text), mark); err != nil || mark.Pod != pod.GetUID() {
		return nil
	}
	// A tenant can write anything here, and these two are put into requests.
	if len(validation.IsDNS1123Label(mark.Rotation)) > 0 || len(validation.IsValidLabelValue(mark.Hash)) > 0 {
		return nil
	}
	return mark
}

func (s *Shape) readMarks(pod *corev1.Pod) {
	letGo := ReadPodMark(pod, v1alpha1.AnnotationLetGo)
	surplus := ReadPodMark(pod, v1alpha1.AnnotationSurplus)
	if mark := cmp.Or(letGo, surplus); mark != nil {
		s.MarkedBy = mark.Rotation
		s.LetGo = letGo != nil && !metav1.HasLabel(pod.ObjectMeta, HashLabel)
		s.Surplus = letGo == nil
	}
}

// formerReplicaSet takes a pod that has no controller. It gives the ReplicaSet that has let the pod go, or that is
// about to adopt it again, or nil. Such a pod is no bare pod: its ReplicaSet makes another in its place.
func formerReplicaSet(pod *corev1.Pod, letGo bool) *metav1.OwnerReference {
	hash := pod.Labels[HashLabel]
	for i := range pod.OwnerReferences {
		owner := &pod.OwnerReferences[i]
		hasItsLabel := hash != "" && strings.HasSuffix(owner.Name, "-"+hash)
		if owner.Kind == "ReplicaSet" && (letGo || hasItsLabel) {
			return owner
		}
	}
	return nil
}

// MarkedPods gives the pods on which a rotation has a mark, by name. It leaves out those that are terminating.
func (s *Snapshot) MarkedPods() []*Pod {
	pods := slices.DeleteFunc(slices.Clone(s.markedPods), func(pod *Pod) bool { return pod.DeletionDeadline != 0 })
	slices.SortFunc(pods, func(a, b *Pod) int { return cmp.Compare(a.Key(), b.Key()) })
	return pods
}
