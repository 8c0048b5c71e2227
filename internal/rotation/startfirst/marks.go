// Package startfirst has a pod's successor Ready before the pod goes.
//
// Taking the label pod-template-hash off a pod makes its ReplicaSet let go of it, and create another. Its Service
// and its PDB still select it. It is evicted once the successor is available. If the rotation stops first, the label
// is put back, and the ReplicaSet adopts the pod and removes the successor.
package startfirst

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// SurplusLife is how long a ReplicaSet gets to remove a surplus pod. One that is still there by then is needed after
// all, as when its Deployment has just been scaled up, and loses its mark.
const SurplusLife = 10 * time.Second

// lowestCost is the deletion cost that has a ReplicaSet remove a pod before any other that is Ready.
var lowestCost = strconv.Itoa(math.MinInt32)

// patch changes a pod if it is still as it was read. It leaves the caller's copy alone.
func patch(ctx context.Context, c client.Client, pod *corev1.Pod, change func(*corev1.Pod), options ...client.PatchOption) error {
	changed := pod.DeepCopy()
	change(changed)
	return c.Patch(ctx, changed, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{}), options...)
}

func setMark(pod *corev1.Pod, annotation string, mark snapshot.PodMark) {
	mark.Pod = pod.UID
	mark.At = mark.At.UTC()
	text, _ := json.Marshal(mark) // Strings and times of this era always marshal.
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotation, string(text))
}

// Refused reports whether admission or RBAC has turned a change to a pod down, so that trying again is of no use.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || drain.Denied(err)
}

// LetGo takes a pod out of its ReplicaSet, and records in the same patch how to undo that.
//
// The ReplicaSet would remove its own owner reference. So that is changed here into one that doesn't control the pod,
// which the ReplicaSet leaves alone. The pod is then still deleted along with its Deployment, with no controller running.
func LetGo(ctx context.Context, c client.Client, pod *corev1.Pod, rotation *v1alpha1.NodeRotation, options ...client.PatchOption) error {
	return patch(ctx, c, pod, func(changed *corev1.Pod) {
		mark := snapshot.PodMark{Rotation: rotation.Name, At: rotation.CreationTimestamp.Time, Hash: pod.Labels[snapshot.HashLabel]}
		setMark(changed, v1alpha1.AnnotationLetGo, mark)
		delete(changed.Labels, snapshot.HashLabel)
		if controller := metav1.GetControllerOfNoCopy(changed); controller != nil {
			controller.Controller = new(false)
		}
	}, options...)
}

// LetGoBy names the rotation that has let a pod go, or gives "". A pod that is terminating needs no undoing, so it gives "" too.
func LetGoBy(pod *corev1.Pod) string {
	mark := snapshot.ReadPodMark(pod, v1alpha1.AnnotationLetGo)
	if mark == nil || pod.DeletionTimestamp != nil {
		return ""
	}
	return mark.Rotation
}

// TakeBack undoes LetGo for pods that LetGoBy gives a name for. It goes on past an error, and gives the first.
// It also gives the successors that it has marked as surplus.
func TakeBack(ctx context.Context, c client.Client, pods []*corev1.Pod, now time.Time) (surplus []*corev1.Pod, err error) {
	sets := byReplicaSet(pods)
	err = parallel.Each(ctx, sets, func(set *replicaSet) error {
		if err := set.markSurplus(ctx, c, now); err != nil {
			return err
		}
		return parallel.Each(ctx, set.letGo, func(pod *corev1.Pod) error { return restoreLabel(ctx, c, pod) })
	})
	for _, set := range sets {
		surplus = append(surplus, set.surplus...)
	}
	return surplus, err
}

func restoreLabel(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	mark := snapshot.ReadPodMark(pod, v1alpha1.AnnotationLetGo)
	return client.IgnoreNotFound(patch(ctx, c, pod, func(changed *corev1.Pod) {
		delete(changed.Annotations, v1alpha1.AnnotationLetGo)
		if !metav1.HasLabel(changed.ObjectMeta, snapshot.HashLabel) {
			metav1.SetMetaDataLabel(&changed.ObjectMeta, snapshot.HashLabel, mark.Hash)
		}
	}))
}

// replicaSet is the pods that one rotation has taken out of one ReplicaSet.
type replicaSet struct {
	namespace string
	mark      *snapshot.PodMark
	letGo     []*corev1.Pod
	// surplus is filled by markSurplus.
	surplus []*corev1.Pod
}

func byReplicaSet(pods []*corev1.Pod) (sets []*replicaSet) {
	for _, pod := range pods {
		mark := snapshot.ReadPodMark(pod, v1alpha1.AnnotationLetGo)
		at := slices.IndexFunc(sets, func(set *replicaSet) bool {
			return set.namespace == pod.Namespace && set.mark.Hash == mark.Hash && set.mark.Rotation == mark.Rotation
		})
		if at < 0 {
			at = len(sets)
			sets = append(sets, &replicaSet{namespace: pod.Namespace, mark: mark})
		}
		sets[at].letGo = append(sets[at].letGo, pod)
	}
	return sets
}

// markSurplus comes before the pods are taken back, which gives their ReplicaSet too many. It removes those that
// are not Ready first. But among Ready ones it may well choose an original pod, unless the successors cost less.
func (r *replicaSet) markSurplus(ctx context.Context, c client.Client, now time.Time) error {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(r.namespace), client.MatchingLabels{snapshot.HashLabel: r.mark.Hash}); err != nil {
		return err
	}
	for _, successor := range r.successors(list.Items, now) {
		if !snapshot.NewPod(successor, now).Ready {
			continue
		}
		err := markAsSurplus(ctx, c, successor, r.mark.Rotation, now)
		switch {
		case err == nil:
			r.surplus = append(r.surplus, successor)
		case !apierrors.IsNotFound(err) && !Refused(err):
			return err
		}
	}
	return nil
}

// successors gives one of the ReplicaSet's newest pods for each pod that is Ready and let go.
func (r *replicaSet) successors(pods []corev1.Pod, now time.Time) (successors []*corev1.Pod) {
	var serving int
	var owner snapshot.Owner
	for _, pod := range r.letGo {
		if record := snapshot.NewPod(pod, now); record.Ready && record.LetGo {
			serving++
			owner = record.Owner
		}
	}
	for i := range pods {
		pod := &pods[i]
		record := snapshot.NewPod(pod, now)
		isNew := !pod.CreationTimestamp.Time.Before(r.mark.At)
		isAnothers := record.MarkedBy != "" && record.MarkedBy != r.mark.Rotation
		if record.Active() && record.Owner == owner && isNew && !isAnothers {
			successors = append(successors, pod)
		}
	}
	slices.SortFunc(successors, func(a, b *corev1.Pod) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return successors[:min(len(successors), serving)]
}

func markAsSurplus(ctx context.Context, c client.Client, pod *corev1.Pod, rotation string, now time.Time) error {
	if snapshot.ReadPodMark(pod, v1alpha1.AnnotationSurplus) != nil {
		return nil
	}
	return patch(ctx, c, pod, func(changed *corev1.Pod) {
		mark := snapshot.PodMark{Rotation: rotation, At: now}
		if cost, ok := pod.Annotations[corev1.PodDeletionCost]; ok {
			mark.Cost = &cost
		}
		setMark(changed, v1alpha1.AnnotationSurplus, mark)
		changed.Annotations[corev1.PodDeletionCost] = lowestCost
	})
}

// SurplusUntil gives when a pod's mark as surplus is to be taken off, or zero if there is none to take off.
func SurplusUntil(pod *corev1.Pod, now time.Time) time.Time {
	mark := snapshot.ReadPodMark(pod, v1alpha1.AnnotationSurplus)
	switch {
	case mark == nil || pod.DeletionTimestamp != nil:
		return time.Time{}
	case mark.At.After(now.Add(SurplusLife)):
		return now // It comes from a clock that is wrong.
	}
	return mark.At.Add(SurplusLife)
}

// UnmarkSurplus takes a pod for which SurplusUntil gives a time. A cost that someone has set since then stays.
func UnmarkSurplus(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	mark := snapshot.ReadPodMark(pod, v1alpha1.AnnotationSurplus)
	return client.IgnoreNotFound(patch(ctx, c, pod, func(changed *corev1.Pod) {
		delete(changed.Annotations, v1alpha1.AnnotationSurplus)
		switch {
		case changed.Annotations[corev1.PodDeletionCost] != lowestCost:
		case mark.Cost == nil:
			delete(changed.Annotations, corev1.PodDeletionCost)
		default:
			changed.Annotations[corev1.PodDeletionCost] = *mark.Cost
		}
	}))
}
