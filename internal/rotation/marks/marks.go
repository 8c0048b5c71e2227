// Package marks makes and undoes every change that Ebbtide makes to a Node. Each is one patch under
// the node's resourceVersion, so it never overwrites what someone else did meanwhile.
package marks

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	fieldManager = "ebbtide"
	// leftCordonManager is the manager, in managedFields, of a cordon that Ebbtide has left on purpose.
	leftCordonManager = "ebbtide-left-cordoned"
	// annotationExcluded says that the label which keeps load balancers off the node is ours.
	annotationExcluded = "ebbtide.dev/excluded-from-load-balancers"
	// annotationWasCordoned says that the node was cordoned before its rotation began, so that the cordon is not ours.
	annotationWasCordoned = "ebbtide.dev/was-cordoned"
)

// patch applies change to the node, and sends no request if that changes nothing. On success it updates node in place.
func patch(ctx context.Context, c client.Client, node *corev1.Node, change func(*corev1.Node)) error {
	return patchAs(ctx, c, fieldManager, node, change)
}

func patchAs(ctx context.Context, c client.Client, manager string, node *corev1.Node, change func(*corev1.Node)) error {
	changed := node.DeepCopy()
	change(changed)
	if equality.Semantic.DeepEqual(node, changed) {
		return nil
	}
	difference := client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{})
	if err := c.Patch(ctx, changed, difference, client.FieldOwner(manager)); err != nil {
		return err
	}
	*node = *changed
	return nil
}

// Cordon cordons the node and marks it as the rotation's. A cordon that is there already stays someone else's.
func Cordon(ctx context.Context, c client.Client, node *corev1.Node, rotation string) error {
	return patch(ctx, c, node, func(changed *corev1.Node) {
		if changed.Spec.Unschedulable {
			metav1.SetMetaDataAnnotation(&changed.ObjectMeta, annotationWasCordoned, "true")
		}
		changed.Spec.Unschedulable = true
		metav1.SetMetaDataLabel(&changed.ObjectMeta, v1alpha1.LabelRotation, rotation)
	})
}

// Marked reports whether the node bears the rotation's mark.
func Marked(node *corev1.Node, rotation string) bool {
	return node != nil && node.Labels[v1alpha1.LabelRotation] == rotation
}

// OurCordon reports whether a marked node still has the cordon that came with the mark. Someone who
// uncordons it and cordons it again has become the manager of that field.
func OurCordon(node *corev1.Node) bool {
	return node.Spec.Unschedulable && !wasCordoned(node) && !slices.ContainsFunc(node.ManagedFields, isOthersCordon)
}

// StillCordoned is OurCordon, or else the cordon that the rotation found on the node.
func StillCordoned(node *corev1.Node) bool {
	return OurCordon(node) || node.Spec.Unschedulable && wasCordoned(node)
}

func wasCordoned(node *corev1.Node) bool {
	return metav1.HasAnnotation(node.ObjectMeta, annotationWasCordoned)
}

// CordonedByUs reports whether the node's cordon is Ebbtide's by the word of its managedFields alone.
func CordonedByUs(node *corev1.Node) bool {
	return OurCordon(node) && slices.ContainsFunc(node.ManagedFields, managesCordon)
}

func isOthersCordon(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager != fieldManager && managesCordon(entry)
}

func managesCordon(entry metav1.ManagedFieldsEntry) bool {
	return snapshot.Manages(entry, "unschedulable")
}

// HasLeftovers reports whether the node has a rotation's marks other than its label and its cordon.
func HasLeftovers(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, v1alpha1.LabelDrained) ||
		metav1.HasAnnotation(node.ObjectMeta, snapshot.AnnotationRetiring) ||
		metav1.HasAnnotation(node.ObjectMeta, annotationExcluded) ||
		wasCordoned(node)
}

// AnnounceRetirement records that the node's retirement may begin.
func AnnounceRetirement(ctx context.Context, c client.Client, node *corev1.Node, retirement snapshot.Retirement) error {
	return patch(ctx, c, node, func(changed *corev1.Node) { SetAnnouncement(changed, retirement) })
}

// SetAnnouncement is AnnounceRetirement with no request.
func SetAnnouncement(node *corev1.Node, retirement snapshot.Retirement) {
	text, _ := json.Marshal(retirement) // Strings and times of this era always marshal.
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, snapshot.AnnotationRetiring, string(text))
}

// ExcludeFromLoadBalancers takes the node out of load balancers, which a cordon doesn't do. A label
// that is there already is someone else's, and stays so.
func ExcludeFromLoadBalancers(ctx context.Context, c client.Client, node *corev1.Node) error {
	return patch(ctx, c, node, func(changed *corev1.Node) {
		if !metav1.HasLabel(changed.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
			metav1.SetMetaDataLabel(&changed.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
			metav1.SetMetaDataAnnotation(&changed.ObjectMeta, annotationExcluded, "true")
		}
	})
}

// LabelDrained asks outside automation to remove the node.
func LabelDrained(ctx context.Context, c client.Client, node *corev1.Node) error {
	return patch(ctx, c, node, func(changed *corev1.Node) {
		metav1.SetMetaDataLabel(&changed.ObjectMeta, v1alpha1.LabelDrained, "true")
	})
}

// HandBack takes a rotation's marks off a node, and its cordon too, unless someone is removing the node.
func HandBack(ctx context.Context, c client.Client, node *corev1.Node, now time.Time) error {
	return patch(ctx, c, node, func(changed *corev1.Node) {
		if OurCordon(changed) && !keepCordoned(changed) && snapshot.NewNode(changed).Removal() == "" {
			changed.Spec.Unschedulable = false
		}
		unmark(changed, now)
	})
}

// Unmark is HandBack for a node that must stay cordoned.
func Unmark(ctx context.Context, c client.Client, node *corev1.Node, now time.Time) error {
	return patch(ctx, c, node, func(changed *corev1.Node) { unmark(changed, now) })
}

// unmark removes the rotation's labels and annotations. A node that has rebooted since its retirement
// was announced counts as rotated: its age starts again, and it is no longer due.
func unmark(node *corev1.Node, now time.Time) {
	record := snapshot.NewNode(node)
	if record.Retirement != nil && record.RebootedSince(record.Retirement.BootID) {
		node.Annotations[v1alpha1.AnnotationRotatedAt] = now.UTC().Format(time.RFC3339)
		delete(node.Annotations, v1alpha1.AnnotationRotate)
		delete(node.Annotations, v1alpha1.AnnotationRotateReason)
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, isSteeringTaint)
	}
	if metav1.HasAnnotation(node.ObjectMeta, annotationExcluded) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(node.Labels, v1alpha1.LabelRotation)
	delete(node.Labels, v1alpha1.LabelDrained)
	delete(node.Annotations, annotationExcluded)
	delete(node.Annotations, annotationWasCordoned)
	delete(node.Annotations, snapshot.AnnotationRetiring)
	disownCordon(node)
}

// disownCordon gives a cordon that stays to another manager. Otherwise it would look like the cordon of a
// rotation whose label someone has taken off, and a step that runs again would undo it.
func disownCordon(node *corev1.Node) {
	if !CordonedByUs(node) {
		return
	}
	// The API server keeps only one entry for each manager.
	node.ManagedFields = slices.DeleteFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == leftCordonManager })
	node.ManagedFields[slices.IndexFunc(node.ManagedFields, managesCordon)].Manager = leftCordonManager
}

// keepCordoned takes a value that cannot be read as true, since whoever set it meant something by it.
func keepCordoned(node *corev1.Node) bool {
	text, ok := node.Annotations[v1alpha1.AnnotationKeepCordoned]
	if !ok {
		return false
	}
	keep, err := strconv.ParseBool(text)
	return keep || err != nil
}

// Steer puts on, or takes off, the taint that makes pods prefer other nodes.
func Steer(ctx context.Context, c client.Client, node *corev1.Node, on bool) error {
	return patch(ctx, c, node, func(changed *corev1.Node) {
		if !on {
			changed.Spec.Taints = slices.DeleteFunc(changed.Spec.Taints, isSteeringTaint)
		} else if !slices.ContainsFunc(changed.Spec.Taints, isSteeringTaint) {
			changed.Spec.Taints = append(changed.Spec.Taints, corev1.Taint{Key: v1alpha1.TaintDue, Effect: corev1.TaintEffectPreferNoSchedule})
		}
	})
}

func isSteeringTaint(taint corev1.Taint) bool { return taint.Key == v1alpha1.TaintDue }
