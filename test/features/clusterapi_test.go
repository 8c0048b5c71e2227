package features_test

import (
	"os"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

const byClusterAPI = "retire: {method: ClusterAPI}"

func TestClusterAPI(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Must(e.InstallClusterAPICRDs(t.Context()))
	e.StartController()
	scenarios := harness.Scenarios{
		"the Machine is deleted after the drain":             machineIsDeleted,
		"the Machine may be in a management cluster":         machineIsElsewhere,
		"the drain label and MachineDrainRules are honoured": drainRulesAreHonoured,
		"a node that names no Machine is never cordoned": func(e *harness.Env) {
			addNodes(e, "nameless", 1)
			e.Rotate("nameless", byClusterAPI)
			staysFor(e, "nameless-1", "CannotRetire", "Machine")
		},
	}
	for pool, unfit := range map[string]struct{ kind, patch, says string }{
		"controlplane": {"Machine", `metadata: {labels: {cluster.x-k8s.io/control-plane: ""}}`, "control plane"},
		"paused":       {"Machine", `metadata: {annotations: {cluster.x-k8s.io/paused: ""}}`, "is paused"},
		"frozen":       {"Cluster", "spec: {paused: true}", "paused Cluster"},
		"ownerless":    {"Machine", "metadata: {ownerReferences: null}", "no owner"},
		"mismatched":   {"Machine", `spec: {providerID: "local://another"}`, "local://another"},
	} {
		scenarios["a Machine that is "+pool+" blocks before the cordon"] = func(e *harness.Env) {
			addNodes(e, pool, 1)
			addMachine(e, e, pool)
			e.Patch(capiObject(unfit.kind, pool), "%s", unfit.patch)
			e.Rotate(pool, byClusterAPI)
			staysFor(e, pool+"-1", "CannotRetire", unfit.says)
		}
	}
	e.Together(scenarios)
}

// capiObject names the pool's one object of that kind.
func capiObject(kind, pool string) *unstructured.Unstructured {
	object := harness.Named[unstructured.Unstructured](pool + "/" + pool)
	object.SetAPIVersion("cluster.x-k8s.io/v1beta2")
	object.SetKind(kind)
	return object
}

// addMachine gives POOL-1 a Cluster, a MachineSet and a Machine in the management cluster.
func addMachine(e, management *harness.Env, pool string) {
	e.T.Helper()
	const machine = "clusterName: %[1]s, bootstrap: {dataSecretName: none}, infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: TestMachine, name: %[1]s}"
	management.AddNamespace(pool)
	management.Apply(`
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {namespace: %[1]s, name: %[1]s}
spec: {paused: false}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineSet
metadata: {namespace: %[1]s, name: %[1]s}
spec: {clusterName: %[1]s, selector: {matchLabels: {pool: %[1]s}}, template: {spec: {`+machine+`}}}`, pool)
	set := capiObject("MachineSet", pool)
	management.Read(set)
	management.Apply(`
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  namespace: %[1]s
  name: %[1]s
  labels: {pool: %[1]s}
  finalizers: [machine.cluster.x-k8s.io]
  ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, name: %[1]s, uid: %[2]s, controller: true}]
spec: {providerID: "local://%[1]s-1", `+machine+`}`, pool, set.GetUID())
	e.Patch(harness.Named[corev1.Node](pool+"-1"), "metadata: {annotations: {cluster.x-k8s.io/machine: %[1]s, cluster.x-k8s.io/cluster-namespace: %[1]s}}", pool)
}

// replaceMachine plays Cluster API's controllers: once the Machine is being deleted, it ends POOL-1 and brings POOL-3.
func replaceMachine(e, management *harness.Env, pool string) {
	e.T.Helper()
	machine := capiObject("Machine", pool)
	e.Eventually("the Machine is being deleted", func() error {
		return harness.Want(management.Read(machine) && machine.GetDeletionTimestamp() != nil, "it is not")
	})
	e.Holds("the node is left to Cluster API", cordoned(e, pool+"-1"))
	e.Delete(harness.Named[corev1.Node](pool + "-1"))
	management.Patch(machine, "metadata: {finalizers: null}")
	e.AwaitPhase(pool, v1alpha1.PhaseRecovering)
	addNode(e, pool, cluster.Node{Name: pool + "-3"})
	e.AwaitPhase(pool, v1alpha1.PhaseSucceeded)
}

func machineIsDeleted(e *harness.Env) {
	servedPool(e, "local")
	addMachine(e, e, "local")
	e.Policy("local", byClusterAPI)
	replaceMachine(e, e, "local")
	var paths []string
	for _, request := range e.Destructive().On("local").Done() {
		paths = append(paths, request.Path())
	}
	e.Must(same("requests", paths, []string{"nodes", "pods/eviction", "machines"}))
}

func machineIsElsewhere(e *harness.Env) {
	other, err := cluster.Start(e.T.Context(), cluster.Options{StorageOnly: true})
	e.Must(err)
	e.T.Cleanup(other.Stop)
	e.Must(other.InstallClusterAPICRDs(e.T.Context()))
	management := &harness.Env{Cluster: other, T: e.T}
	servedPool(e, "remote")
	addMachine(e, management, "remote")

	e.Policy("remote", byClusterAPI)
	staysFor(e, "remote-1", "CannotRetire", "remote/remote does not exist")

	kubeconfig, err := os.ReadFile(other.Kubeconfig)
	e.Must(err)
	addSecret(e, "management", map[string]string{"value": string(kubeconfig)})
	e.Policy("remote", byClusterAPI, "retire: {kubeconfigSecretRef: {name: management}}")
	replaceMachine(e, management, "remote")
	e.AwaitDone(1, harness.Evict, "remote")
	e.Must(e.Writes().Of(harness.Retire).On("remote").None())
}

func drainRulesAreHonoured(e *harness.Env) {
	ordinary := servedPool(e, "ruled")
	addMachine(e, e, "ruled")
	deploy := func(name, drainLabel string) *corev1.Pod {
		app := onFirstNode("ruled", name)
		if drainLabel != "" {
			app.Edit = func(d *appsv1.Deployment) { d.Spec.Template.Labels["cluster.x-k8s.io/drain"] = drainLabel }
		}
		return &e.Pods(e.Deploy(app))[0]
	}
	deploy("skipped-by-label", "skip")
	deploy("skipped-by-rule", "")
	last, first := deploy("last", ""), e.Pods(ordinary)[0]
	awaited := e.RunPod(onFirstNode("ruled", "awaited"), func(pod *corev1.Pod) { pod.Labels["cluster.x-k8s.io/drain"] = "wait-completed" })
	for name, spec := range map[string]string{
		"skip":           "{drain: {behavior: Skip}, pods: [{selector: {matchLabels: {app: skipped-by-rule}}}]}",
		"order":          "{drain: {behavior: Drain, order: 10}, pods: [{selector: {matchLabels: {app: last}}}], machines: [{selector: {matchLabels: {pool: ruled}}}]}",
		"other-machines": "{drain: {behavior: Skip}, machines: [{selector: {matchLabels: {pool: other}}}]}",
	} {
		e.Apply("apiVersion: cluster.x-k8s.io/v1beta2\nkind: MachineDrainRule\nmetadata: {namespace: ruled, name: %s}\nspec: %s", name, spec)
	}

	e.Policy("ruled", byClusterAPI, "drain: {barePods: Evict}")
	staysFor(e, "ruled-1", "DoNotDisrupt", "ruled/awaited", "cluster.x-k8s.io/drain")
	finish(e, awaited, corev1.PodSucceeded)
	replaceMachine(e, e, "ruled")
	e.Must(same("evictions", e.Writes().Of(harness.Evict).On("ruled").Done().Names(), []string{first.Name, last.Name}))
}
