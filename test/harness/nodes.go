package harness

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

// Node returns an empty Node of that name, to read, patch or delete.
func Node(name string) *corev1.Node { return Named[corev1.Node](name) }

// MakeDue asks for the rotation of these nodes, and so not of their replacements.
func (e *Env) MakeDue(nodes ...string) {
	e.T.Helper()
	for _, name := range nodes {
		e.Annotate(Node(name), v1alpha1.AnnotationRotate, "true")
	}
}

// AwaitGone waits until the nodes no longer exist.
func (e *Env) AwaitGone(nodes ...string) {
	e.T.Helper()
	for _, name := range nodes {
		e.AwaitDeleted(Node(name))
	}
}

// AwaitHandedBack waits until the node is InService.
func (e *Env) AwaitHandedBack(node string) {
	e.T.Helper()
	e.Eventually("node "+node+" is handed back", e.InService(node))
}

// InService is a check that the nodes exist, uncordoned and with no mark of a rotation.
func (e *Env) InService(nodes ...string) func() error {
	return func() error {
		for _, name := range nodes {
			node := Node(name)
			if !e.Read(node) {
				return fmt.Errorf("node %s is gone", name)
			}
			marks := Marks(node)
			if node.Spec.Unschedulable || len(marks) > 0 {
				return fmt.Errorf("node %s: cordoned %t, marks %v", name, node.Spec.Unschedulable, marks)
			}
		}
		return nil
	}
}

// Cordoned is a check that the node exists and is cordoned.
func (e *Env) Cordoned(node string) func() error {
	return func() error {
		return Want(Get[corev1.Node](e, node).Spec.Unschedulable, "node %s is not cordoned", node)
	}
}

// Marks returns the keys of the labels, annotations and taints that a rotation has on the node.
func Marks(node *corev1.Node) []string {
	var keys []string
	for _, set := range []map[string]string{node.Labels, node.Annotations} {
		for key := range set {
			keys = append(keys, key)
		}
	}
	for _, taint := range node.Spec.Taints {
		keys = append(keys, taint.Key)
	}
	lasting := []string{
		v1alpha1.AnnotationRotate, v1alpha1.AnnotationRotateReason, v1alpha1.AnnotationRotatedAt, v1alpha1.AnnotationKeepCordoned,
		v1alpha1.AnnotationDoNotDisrupt, v1alpha1.AnnotationHeld, v1alpha1.AnnotationSignals,
	}
	return slices.DeleteFunc(keys, func(key string) bool {
		return !strings.HasPrefix(key, "ebbtide.dev/") || slices.Contains(lasting, key)
	})
}

func nodeInService(node *corev1.Node) bool {
	return !cordonedOrDeleted(node) && cluster.NodeReady(node)
}

func cordonedOrDeleted(node *corev1.Node) bool {
	return node.Spec.Unschedulable || node.DeletionTimestamp != nil
}
