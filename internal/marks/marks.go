// Package marks makes and undoes every change that Ebbtide makes to a Node. Each is one patch under
// the node's resourceVersion, so it never overwrites what someone else did meanwhile.
package marks

import (
	"bytes"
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
)

const (
	fieldManager       = "ebbtide"
	annotationRetiring = "ebbtide.dev/retiring"
)

// Retirement is written on a node before it is retired. It lets the node be looked after even if its NodeRotation is deleted.
type Retirement struct {
	Method           v1alpha1.RetireMethod `json:"method"`
	KubeconfigSecret string                `json:"kubeconfigSecret,omitempty"`
	BootID           string                `json:"bootID,omitempty"`
	// At is when the reads behind the latest attempt began.
	At time.Time `json:"at,omitzero"`
}

func patch(ctx context.Context, c client.Client, node *corev1.Node, change func(*corev1.Node)) error {
	changed := node.DeepCopy()
	if change(changed); equality.Semantic.DeepEqual(node, changed) {
		return nil
	}
	err := c.Patch(ctx, changed, client.MergeFromWithOptions(node, client.MergeFromWithOptimisticLock{}), client.FieldOwner(fieldManager))
	if err == nil {
		*node = *changed
	}
	return err
}

// Cordon cordons the node and marks it as the rotation's.
func Cordon(ctx context.Context, c client.Client, node *corev1.Node, rotation string) error {
	return patch(ctx, c, node, func(n *corev1.Node) {
		n.Spec.Unschedulable = true
		metav1.SetMetaDataLabel(&n.ObjectMeta, v1alpha1.LabelRotation, rotation)
	})
}

// Marked reports whether the node bears the rotation's mark.
func Marked(node *corev1.Node, rotation string) bool {
	return node != nil && node.Labels[v1alpha1.LabelRotation] == rotation
}

// OurCordon reports whether a marked node still has the cordon that came with the mark. Someone who
// uncordons it and cordons it again has become the manager of that field.
func OurCordon(node *corev1.Node) bool {
	return node.Spec.Unschedulable && !slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != fieldManager && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:unschedulable"`))
	})
}

// AnnounceRetirement records that the node's retirement may begin.
func AnnounceRetirement(ctx context.Context, c client.Client, node *corev1.Node, r Retirement) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return patch(ctx, c, node, func(n *corev1.Node) { metav1.SetMetaDataAnnotation(&n.ObjectMeta, annotationRetiring, string(text)) })
}

// Announced gives the node's Retirement, if it has one.
func Announced(node *corev1.Node) (r Retirement, ok bool) {
	ok = json.Unmarshal([]byte(node.Annotations[annotationRetiring]), &r) == nil
	return r, ok
}

// LabelDrained asks outside automation to remove the node.
func LabelDrained(ctx context.Context, c client.Client, node *corev1.Node) error {
	return patch(ctx, c, node, func(n *corev1.Node) { metav1.SetMetaDataLabel(&n.ObjectMeta, v1alpha1.LabelDrained, "true") })
}

// Rebooted reports whether the node has a boot ID other than the one that it had.
func Rebooted(node *corev1.Node, before string) bool {
	return node.Status.NodeInfo.BootID != "" && node.Status.NodeInfo.BootID != before
}

// HandBack takes a rotation's marks off a node. A node that has rebooted since its retirement was
// announced has been rotated, and gets a fresh age.
func HandBack(ctx context.Context, c client.Client, node *corev1.Node, now time.Time) error {
	return patch(ctx, c, node, func(n *corev1.Node) {
		if r, ok := Announced(n); ok && Rebooted(n, r.BootID) {
			n.Annotations[v1alpha1.AnnotationRotatedAt] = now.UTC().Format(time.RFC3339)
			delete(n.Annotations, v1alpha1.AnnotationRotate)
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, isSteering)
		}
		if OurCordon(n) && !keepCordoned(n) && n.DeletionTimestamp == nil {
			n.Spec.Unschedulable = false
		}
		delete(n.Labels, v1alpha1.LabelRotation)
		delete(n.Labels, v1alpha1.LabelDrained)
		delete(n.Annotations, annotationRetiring)
	})
}

// keepCordoned also holds for a value that cannot be read.
func keepCordoned(node *corev1.Node) bool {
	text, ok := node.Annotations[v1alpha1.AnnotationKeepCordoned]
	keep, err := strconv.ParseBool(text)
	return ok && (keep || err != nil)
}

// Steer puts on, or takes off, the taint that makes pods prefer other nodes.
func Steer(ctx context.Context, c client.Client, node *corev1.Node, on bool) error {
	return patch(ctx, c, node, func(n *corev1.Node) {
		if !on {
			n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, isSteering)
		} else if !slices.ContainsFunc(n.Spec.Taints, isSteering) {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: v1alpha1.TaintDue, Effect: corev1.TaintEffectPreferNoSchedule})
		}
	})
}

func isSteering(taint corev1.Taint) bool { return taint.Key == v1alpha1.TaintDue }
