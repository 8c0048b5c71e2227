package harness

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

// KarpenterDoNotDisrupt keeps Karpenter off a node.
const KarpenterDoNotDisrupt = "karpenter.sh/do-not-disrupt"

// Held is a check that the nodes have the annotations that keep both autoscalers off them.
func (e *Env) Held(nodes ...string) func() error {
	return func() error {
		for _, name := range nodes {
			annotations := Get[corev1.Node](e, name).Annotations
			if annotations[KarpenterDoNotDisrupt] != "true" || annotations[cluster.ScaleDownDisabled] != "true" {
				return Want(false, "node %s has the annotations %v", name, annotations)
			}
		}
		return nil
	}
}

// Unmarked is a check that the pool's nodes are in service, with no hold and no other annotation of Ebbtide's.
func (e *Env) Unmarked(pool string) func() error {
	isMark := func(key string) bool {
		isOurs := strings.HasPrefix(key, "ebbtide.dev/") && key != v1alpha1.AnnotationRotatedAt
		return isOurs || key == KarpenterDoNotDisrupt || key == cluster.ScaleDownDisabled
	}
	return func() error {
		for _, node := range e.Nodes(pool) {
			if slices.ContainsFunc(slices.Collect(maps.Keys(node.Annotations)), isMark) {
				return Want(false, "node %s has the annotations %v", node.Name, node.Annotations)
			}
		}
		return e.InService(e.NodeNames(pool)...)()
	}
}

// AwaitProgress waits until the policy's first entry of dueWhen passes the check, and returns it.
func (e *Env) AwaitProgress(policy string, check func(v1alpha1.SignalProgress) bool) (progress v1alpha1.SignalProgress) {
	e.T.Helper()
	e.Eventually("policy "+policy+" shows the progress", func() error {
		all := Get[v1alpha1.NodeRotationPolicy](e, policy).Status.DueWhen
		if len(all) > 0 {
			progress = all[0]
		}
		return Want(len(all) > 0 && check(progress), "it has %+v", all)
	})
	return progress
}
