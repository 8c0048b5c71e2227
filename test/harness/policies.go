package harness

import (
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// Changes for [Env.Policy].
const (
	// NoReplacement is for the nodes of AddNodes, which nothing replaces.
	NoReplacement = "recovery: {requireNode: false}"
	// OneTry has the breaker stop a failed rotation from being tried again under the test's checks.
	OneTry        = "recovery: {maxFailures: 1}"
	WithSurge     = "surge: {enabled: true}"
	StartingFirst = "drain: {startFirst: true}"
	TwoAtOnce     = "budget: {maxConcurrent: 2}"
	ByKarpenter   = "retire: {method: Karpenter}"
)

// HardExpired is the change that makes POOL-1, and no other node, hard-expired with those overrides.
func HardExpired(pool, overrides string) string {
	return fmt.Sprintf("{nodeSelector: {matchLabels: {%s: %s}}, hardExpiry: {after: 1s, overrides: [%s]}}",
		corev1.LabelHostname, NodeName(pool, 1), overrides)
}

// Policy applies a NodeRotationPolicy named for the pool that it selects. It is always open,
// retires by DeleteNode, and takes only the nodes given to MakeDue. Each change
// is YAML that is merged into that spec; null removes a field.
func (e *Env) Policy(pool string, changes ...string) *v1alpha1.NodeRotationPolicy {
	e.T.Helper()
	spec := []byte("{}")
	base := fmt.Sprintf("{nodeSelector: {matchLabels: {%s: %s}}, windows: [always], expireAfter: 30d, drain: {estimate: 1s}, retire: {method: DeleteNode}}", PoolLabel, pool)
	for _, change := range append([]string{base}, changes...) {
		patch, err := e.mergePatch(change).Data(nil)
		e.Must(err)
		spec, err = jsonpatch.MergePatch(spec, patch)
		e.Must(err)
	}
	e.Apply("kind: NodeRotationPolicy\nmetadata: {name: %s}\nspec: %s", pool, spec)
	return Named[v1alpha1.NodeRotationPolicy](pool)
}

// Rotate makes the pool's present nodes due, applies Policy, and returns their names.
func (e *Env) Rotate(pool string, changes ...string) []string {
	e.T.Helper()
	names := e.NodeNames(pool)
	e.MakeDue(names...)
	e.Policy(pool, changes...)
	return names
}

// RotateUntilGone is Rotate, and waits until those nodes no longer exist.
func (e *Env) RotateUntilGone(pool string, changes ...string) {
	e.T.Helper()
	nodes := e.Rotate(pool, changes...)
	e.AwaitGone(nodes...)
}

// RotateFirstNode makes POOL-1 due, under a policy that asks for no replacement.
func (e *Env) RotateFirstNode(pool string, changes ...string) {
	e.T.Helper()
	// The controller's cache must have all that the test has set up before it plans the policy.
	e.Settle()
	e.MakeDue(NodeName(pool, 1))
	e.Policy(pool, append([]string{NoReplacement}, changes...)...)
}

// AwaitCondition waits until the object's status is current and has the condition, and returns that.
func (e *Env) AwaitCondition(object client.Object, kind string, status metav1.ConditionStatus) metav1.Condition {
	e.T.Helper()
	var found *metav1.Condition
	e.AwaitObject(fmt.Sprintf("%s has %s=%s", object.GetName(), kind, status), object, func() error {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		e.Must(err)
		var read struct {
			Status v1alpha1.Observation `json:"status"`
		}
		e.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &read))
		found = meta.FindStatusCondition(read.Status.Conditions, kind)
		current := read.Status.ObservedGeneration == object.GetGeneration()
		return Want(current && found != nil && found.Status == status, "its status is %+v", read.Status)
	})
	return *found
}

// AwaitBlocked waits until the policy's queue shows that the node, or any node if that is "", waits for the reason.
func (e *Env) AwaitBlocked(policy, node, reason string) (found v1alpha1.Blocker) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("policy %s has node %q waiting for %s", policy, node, reason), func() error {
		queue := Get[v1alpha1.NodeRotationPolicy](e, policy).Status.Queue
		for _, queued := range queue {
			for _, blocker := range queued.Blockers {
				if blocker.Reason == reason && (node == "" || node == queued.Node) {
					found = blocker
					return nil
				}
			}
		}
		return fmt.Errorf("its queue is %+v", queue)
	})
	return found
}

// AddSecret makes a Secret in the controller's namespace, and lets the controller read it, as the chart does.
func (e *Env) AddSecret(name string, data map[string]string) {
	e.T.Helper()
	secret := Named[corev1.Secret](Namespace + "/" + name)
	secret.StringData = data
	e.Create(secret)
	e.Apply(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: %[1]s, name: read-%[2]s}
rules: [{apiGroups: [""], resources: [secrets], resourceNames: [%[2]s], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: %[1]s, name: read-%[2]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-%[2]s}
subjects: [{kind: User, name: %[3]q}]`, Namespace, name, User)
	e.Eventually("the controller may read Secret "+name, func() error {
		_, err := e.Cluster.Kubectl(e.T.Context(), "", "auth", "can-i", "get", "secret/"+name, "--namespace", Namespace, "--as", User)
		return err
	})
}

// AddCronJob makes a template for hooks and retire Jobs in the controller's namespace. Its pods have
// the variable REGION, belong to the App of that name, and run on the pool until FinishPod.
func (e *Env) AddCronJob(name, pool string) {
	e.T.Helper()
	e.Apply(`
apiVersion: batch/v1
kind: CronJob
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  schedule: "@yearly"
  suspend: true
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        metadata: {labels: {app: %[2]s}}
        spec:
          nodeSelector: {pool: %[3]s}
          restartPolicy: Never
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
          - name: main
            image: none
            env: [{name: REGION, value: north}]
            securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`, Namespace, name, pool)
}
