// Package surge proves that there is room for a pod before it is evicted. A low-priority placeholder
// with the pod's needs makes an autoscaler bring a node, and holds the room until the pod moves.
package surge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/drain"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// PriorityClass is the class of placeholders. At -1 any ordinary pod preempts them, and the cluster
// autoscaler, which ignores pods below -10, still brings nodes for them.
const (
	PriorityClass = "ebbtide-placeholder"
	priority      = -1
)

// Surger keeps placeholders.
type Surger struct {
	Client           client.Client
	View             snapshot.Reader
	Namespace, Image string
}

// Room is what the placeholders of one rotation have found.
type Room struct {
	// Placed has the placeholders that are on a Ready node, by the UID of the pod that each stands in for.
	Placed map[types.UID]*corev1.Pod
	// Lack describes the first pod that has no room yet, and is empty if all have.
	Lack string
}

// Needed reports whether a pod would come back elsewhere, and so needs room.
func Needed(pod drain.Pod) bool { return pod.Moves() && pod.Record.Owner.UID != "" }

// CanPreempt reports whether the pod's successor can take a placeholder's room by itself.
func CanPreempt(pod *corev1.Pod) bool {
	return ptr.Deref(pod.Spec.Priority, 0) > priority && ptr.Deref(pod.Spec.PreemptionPolicy, "") != corev1.PreemptNever
}

// Ensure makes the placeholders match the pods that still have to move. That of a pod that has left stays
// while its owner is unrecovered, for the successor to preempt: freed, the room could be counted twice.
func (s *Surger) Ensure(ctx context.Context, rotation *v1alpha1.NodeRotation, node *corev1.Node, pods []drain.Pod, unrecovered map[types.UID]string) (Room, error) {
	spare, err := s.list(ctx, rotation.Name)
	if err != nil {
		return Room{}, err
	}
	room := Room{Placed: map[types.UID]*corev1.Pod{}}
	var missing []*corev1.Pod
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, pod := range pods {
			if !Needed(pod) {
				continue
			}
			holder, why := spare[pod.Object.UID], "its placeholder is being made"
			if holder == nil {
				missing = append(missing, s.placeholder(snap, rotation, node, pod.Object, pod.Record))
			} else if lack, useless := judge(snap, holder); !useless {
				delete(spare, pod.Object.UID)
				why = lack
			}
			if why == "" {
				room.Placed[pod.Object.UID] = holder
			} else {
				room.Lack = cmp.Or(room.Lack, "no room yet for pod "+pod.Record.Key()+": "+why)
			}
		}
		// The cache may not know yet that a pod has left, and so that its owner is short of one.
		stillHere := func(uid types.UID) bool {
			return slices.ContainsFunc(snap.PodsOn(node.Name), func(p *snapshot.Pod) bool { return p.UID == uid && p.Active() })
		}
		maps.DeleteFunc(spare, func(uid types.UID, holder *corev1.Pod) bool {
			lack, useless := judge(snap, holder)
			return lack == "" && !useless && (unrecovered[types.UID(holder.Labels[labelSiblingOf])] != "" || stillHere(uid))
		})
	})
	if err := s.releaseAll(ctx, spare); err != nil {
		return room, err
	}
	return room, s.create(ctx, missing)
}

// judge says why a placeholder proves no room yet, and whether it never will and must be made again.
func judge(snap *snapshot.Snapshot, holder *corev1.Pod) (lack string, useless bool) {
	node := snap.Nodes[holder.Spec.NodeName]
	switch {
	case holder.DeletionTimestamp != nil || holder.Status.Phase == corev1.PodFailed || holder.Status.Phase == corev1.PodSucceeded:
		return "", true
	case holder.Spec.NodeName == "":
		for _, c := range holder.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Message != "" {
				return c.Message, false
			}
		}
		return "its placeholder is not scheduled", false
	case node == nil || node.NeverReady:
		return "node " + holder.Spec.NodeName + " is not Ready yet", false
	}
	return "", snap.OutOfService(node) != ""
}

func (s *Surger) create(ctx context.Context, placeholders []*corev1.Pod) error {
	if len(placeholders) == 0 {
		return nil
	}
	class := &schedulingv1.PriorityClass{
		ObjectMeta: metav1.ObjectMeta{Name: PriorityClass}, Value: priority, PreemptionPolicy: new(corev1.PreemptNever),
		Description: "Placeholders with which Ebbtide reserves room for the pods of a node.",
	}
	err := s.Client.Get(ctx, client.ObjectKeyFromObject(class), &schedulingv1.PriorityClass{})
	if apierrors.IsNotFound(err) {
		err = client.IgnoreAlreadyExists(s.Client.Create(ctx, class))
	}
	for i := 0; err == nil && i < len(placeholders); i++ {
		err = client.IgnoreAlreadyExists(s.Client.Create(ctx, placeholders[i]))
	}
	if err != nil {
		return fmt.Errorf("making a placeholder: %w", err)
	}
	return nil
}

// Release frees the room that one placeholder holds.
func (s *Surger) Release(ctx context.Context, holder *corev1.Pod) error {
	err := s.Client.Delete(ctx, holder, client.Preconditions{UID: &holder.UID}, client.GracePeriodSeconds(0))
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// Clear removes the placeholders of a rotation.
func (s *Surger) Clear(ctx context.Context, rotation string) error {
	holders, err := s.list(ctx, rotation)
	return cmp.Or(err, s.releaseAll(ctx, holders))
}

func (s *Surger) releaseAll(ctx context.Context, holders map[types.UID]*corev1.Pod) (err error) {
	for _, uid := range slices.Sorted(maps.Keys(holders)) {
		err = cmp.Or(err, s.Release(ctx, holders[uid]))
	}
	return err
}

func (s *Surger) list(ctx context.Context, rotation string) (map[types.UID]*corev1.Pod, error) {
	var list corev1.PodList
	if err := s.Client.List(ctx, &list, client.InNamespace(s.Namespace), client.MatchingLabels{v1alpha1.LabelRotation: rotation}); err != nil {
		return nil, err
	}
	holders := map[types.UID]*corev1.Pod{}
	for i := range list.Items {
		if uid := list.Items[i].Labels[snapshot.LabelPlaceholder]; uid != "" {
			holders[types.UID(uid)] = &list.Items[i]
		}
	}
	return holders, nil
}
