package planning_test

import (
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func TestAStoredSelectorThatCannotBeReadHoldsWhatItMayMean(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	storeUnreadableSelectors(e)
	e.StartController()

	e.Step("nodes", func(e *harness.Env) {
		e.AddNodes("gpu", 1)
		e.AddNodes("web", 1)
		e.Rotate("gpu", harness.NoReplacement)
		e.Rotate("web", harness.NoReplacement)
		e.ExpectBlocked("web-1", "PolicyInvalid", "policy cap", "spec.nodeSelector")
		e.ExpectBlocked("gpu-1", "PolicyInvalid", "policy never", "spec.nodeSelector")

		// Its status and its other fields can still be written.
		capPolicy := harness.Named[v1alpha1.NodeRotationPolicy]("cap")
		e.Patch(capPolicy, "spec: {budget: {maxConcurrent: 2}}")
		e.AwaitCondition(capPolicy, v1alpha1.ConditionReady, metav1.ConditionFalse)

		e.Patch(capPolicy, `spec: {nodeSelector: {matchLabels: {"pool=web": null, pool: web}}}`)
		e.AwaitGone("web-1")
		e.Must(e.Untouched("gpu-1")())
	})
	e.Step("pods", func(e *harness.Env) {
		e.FinishedPod("audit", "evidence")
		e.FinishedPods("other", 1)
		e.Apply("kind: ClusterPodCleanupPolicy\nmetadata: {name: all}\nspec: {ttlAfterFinished: 0s, windows: [always]}")
		e.AwaitPods("other")
		e.AwaitPodsBlocked(harness.Named[v1alpha1.PodCleanupPolicy]("audit/clean"), "PolicyInvalid", 1)
		e.Holds("the pod stays", e.HasPods("audit", "evidence"))
	})
}

// storeUnreadableSelectors takes the rules on keys out of the CRDs for long enough to store policies that break them.
func storeUnreadableSelectors(e *harness.Env) {
	const (
		spec      = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/"
		nodeCRD   = "noderotationpolicies.ebbtide.dev"
		unchecked = `
kind: NodeRotationPolicy
metadata: {name: cap}
spec: {nodeSelector: {matchLabels: {"pool=web": ""}}, budget: {maxConcurrent: 1}}
---
kind: NodeRotationPolicy
metadata: {name: never}
spec:
  nodeSelector: {matchExpressions: [{key: pool, operator: In, values: [gpu]}, {key: "a b", operator: Exists}]}
  priority: 1
  expireAfter: Never
---
kind: PodCleanupPolicy
metadata: {namespace: audit, name: clean}
spec: {podSelector: {matchLabels: {"app: audit": ""}}, ttlAfterFinished: 30d, windows: [always]}`
	)
	removeRules := func(crd, selector, field string) {
		path := spec + selector + "/properties/" + field + "/x-kubernetes-validations"
		e.Kubectl("patch", "crd", crd, "--type=json", "--patch", `[{"op": "remove", "path": "`+path+`"}]`)
	}
	removeRules(nodeCRD, "nodeSelector", "matchLabels")
	removeRules(nodeCRD, "nodeSelector", "matchExpressions")
	removeRules("podcleanuppolicies.ebbtide.dev", "podSelector", "matchLabels")
	e.AddNamespace("audit")
	e.Eventually("the policies are stored", func() error { return e.TryApply(unchecked) })

	e.Must(e.InstallCRDs(e.T.Context(), filepath.Join(cluster.Root(), "config", "crd")))
	e.Eventually("an edit that adds a bad key is refused", func() error {
		const edit = `{"spec": {"nodeSelector": {"matchLabels": {"c d": "e"}}}}`
		answer, _ := e.Cluster.Kubectl(e.T.Context(), "", "patch", "noderotationpolicy", "cap", "--dry-run=server", "--type=merge", "--patch", edit)
		return harness.Mentions(answer, "a key that no label can have")
	})
}
