package harness

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

// PoolLabel is on every node of a pool, with the pool's name.
const PoolLabel = "pool"

// Pool starts a node group: NAME-1, NAME-2 and so on, with later numbers for replacements.
func (e *Env) Pool(name string, size int, zones ...string) *cluster.Group {
	e.T.Helper()
	group, err := e.StartNodeGroup(e.T.Context(), cluster.NodeGroup{Name: name, Size: size, Zones: zones, Labels: map[string]string{PoolLabel: name}})
	e.Must(err)
	return group
}

// Nodes returns the nodes of a pool.
func (e *Env) Nodes(pool string) []corev1.Node {
	e.T.Helper()
	var nodes corev1.NodeList
	e.Must(e.Client.List(e.T.Context(), &nodes, client.MatchingLabels{PoolLabel: pool}))
	return nodes.Items
}

// MakeDue asks for the rotation of these nodes, and so not of their replacements.
func (e *Env) MakeDue(nodes ...string) {
	e.T.Helper()
	for _, name := range nodes {
		e.Annotate(Named[corev1.Node](name), v1alpha1.AnnotationRotate, "true")
	}
}

// AwaitGone waits until the nodes no longer exist.
func (e *Env) AwaitGone(nodes ...string) {
	e.T.Helper()
	for _, name := range nodes {
		e.Eventually("node "+name+" is gone", func() error { return Want(!e.Read(Named[corev1.Node](name)), "it exists") })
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
			node := Named[corev1.Node](name)
			if !e.Read(node) {
				return fmt.Errorf("node %s is gone", name)
			}
			if marks := Marks(node); node.Spec.Unschedulable || len(marks) > 0 {
				return fmt.Errorf("node %s: cordoned %t, marks %v", name, node.Spec.Unschedulable, marks)
			}
		}
		return nil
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
	lasting := []string{v1alpha1.AnnotationRotate, v1alpha1.AnnotationRotatedAt, v1alpha1.AnnotationKeepCordoned, v1alpha1.AnnotationDoNotDisrupt}
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, "ebbtide.dev/") || slices.Contains(lasting, key) })
}

func nodeInService(node *corev1.Node) bool {
	return !withdrawn(node) && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func withdrawn(node *corev1.Node) bool {
	return node.Spec.Unschedulable || node.DeletionTimestamp != nil
}
