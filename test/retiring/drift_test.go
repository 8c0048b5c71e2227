package retiring_test

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

const (
	onDrift      = "{expireAfter: null, dueWhen: [{name: image, drifted: {}}]}"
	holdingOff   = "holdAutoscalers: [Paused, Denied, Closed]"
	driftsFreely = `{nodes: "100%"}`
)

// changeNodePool drifts every node of a NodePool.
func changeNodePool(e *harness.Env, name, image string) {
	e.T.Helper()
	e.Kubectl("patch", "nodepool", name, "--type=merge", `--patch={"spec": {"template": {"metadata": {"labels": {"image": "`+image+`"}}}}}`)
}

// awaitKarpenterDrift has Karpenter replace the node of a NodePool that nothing holds. That shows that it has had its chance at the others.
func awaitKarpenterDrift(e *harness.Env, app harness.App, image string) {
	e.T.Helper()
	old := e.AwaitInitialized(app.Pool, 1)
	changeNodePool(e, app.Pool, image)
	e.AwaitGone(old...)
	e.AwaitReady(app, 1)
}

func changedNodePoolIsRolledOutByEbbtide(e *harness.Env) {
	const pool = "imaged"
	unheld := deployOnNewNodePool(e, harness.NodePool{Name: "unheld", Budget: driftsFreely}, 1)
	app := deployOnNewNodePool(e, harness.NodePool{Name: pool, Budget: driftsFreely}, 3)
	old := e.AwaitInitialized(pool, 3)
	history := e.Record()
	e.OpenWindow(pool)
	changes := []string{harness.ByKarpenter, harness.StartingFirst, onDrift, "windows: [" + pool + "]"}
	policy := e.Policy(pool, changes...)
	e.ExpectMention(e.AwaitCondition(policy, v1alpha1.ConditionWarning, metav1.ConditionTrue).Message, "NodePool "+pool, "reasons: [Drifted]")

	// Without the hold, the pause says what it doesn't stop.
	pauseCommand := []string{"pause", pool, "--reason=an incident", "--policies=" + pool}
	e.ExpectMention(e.CLI(pauseCommand...), "Karpenter can replace drifted nodes (NodePool "+pool+")", "set holdAutoscalers: [Paused] on policy "+pool)
	e.CLI("resume", pool)

	e.Policy(pool, append(changes, holdingOff)...)
	if output := e.CLI(pauseCommand...); harness.Mentions(output, "drifted") == nil {
		e.T.Errorf("with the hold, pause says:\n%s", output)
	}
	e.Must(e.Held(old...)())
	changeNodePool(e, pool, "v2")
	e.AwaitProgress(pool, func(progress v1alpha1.SignalProgress) bool { return progress.Due == 3 })
	awaitKarpenterDrift(e, unheld, "v2")
	nothingHasChanged := func() error { return harness.Same("nodes", e.NodeNames(pool), slices.Sorted(slices.Values(old))...) }
	e.Must(nothingHasChanged())

	e.Freeze(pool)
	e.CLI("resume", pool)
	e.AwaitBlocked(pool, "", "WindowClosed")
	awaitKarpenterDrift(e, unheld, "v3")
	e.Must(nothingHasChanged())
	e.ExpectMostOutOfService(history, 0, pool)

	e.Kubectl("patch", "nodepool", pool, "--type=merge", `--patch={"spec": {"disruption": {"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]}}}`)
	expectRollOut(e, pool, app, history, old)
	for _, node := range e.Nodes(pool) {
		e.Must(harness.Want(node.Labels["image"] == "v2", "node %s has the labels %v", node.Name, node.Labels))
	}
}

// expectRollOut opens the pool's window, and shows that Ebbtide replaces the old nodes one by one, with no pod short and no mark left.
func expectRollOut(e *harness.Env, pool string, app harness.App, history *harness.History, old []string) {
	e.T.Helper()
	e.Must(e.Writes().Of(harness.Evict).On(pool).None())
	e.OpenWindow(pool)
	e.ExpectSuccess(old...)
	for _, rotation := range e.Attempts(pool) {
		if rotation.Spec.Trigger != v1alpha1.TriggerSignal || !slices.Equal(rotation.Status.Signals, []string{"image"}) {
			e.T.Errorf("rotation %s has the trigger %s, and the signals %v", rotation.Name, rotation.Spec.Trigger, rotation.Status.Signals)
		}
	}
	e.AwaitProgress(pool, func(progress v1alpha1.SignalProgress) bool {
		return progress == v1alpha1.SignalProgress{Name: "image", Done: int32(len(old))}
	})
	e.Holds("no mark is left", e.Unmarked(pool))
	e.Must(e.IsWhole(app, int(app.Replicas))())
	e.ExpectReadyThroughout(history, app, int(app.Replicas))
	e.ExpectMostOutOfService(history, 1, pool)
	if attempts := len(e.Attempts(pool)); attempts != len(old) {
		e.T.Errorf("%d nodes took %d rotations", len(old), attempts)
	}
}

func (m capiManagement) changedTemplateIsRolledOutByEbbtide(e *harness.Env) {
	const name = "ondelete"
	pool := m.addPool(e, cluster.MachineDeployment{Name: name, Replicas: 2, OnDelete: true})
	app := e.Deploy(harness.App{Name: "service", Pool: name, Replicas: 2})
	old := e.NodeNames(name)
	oldSet := pool.machineSetOf(old[0]).GetName()
	history := e.Record()
	e.OpenWindow(name)
	e.Policy(name, byClusterAPI, harness.StartingFirst, onDrift, holdingOff, "windows: ["+name+"]")
	e.ExpectMention(e.CLI("pause", name, "--reason=an incident", "--policies="+name), "Cluster API can replace Machines")
	e.Must(e.Held(old...)())

	pool.changeTemplate()
	e.AwaitProgress(name, func(progress v1alpha1.SignalProgress) bool { return progress.Due == 2 })
	e.ExpectBlocked(old[0], "Paused")
	e.Eventually("explain knows of the drift", func() error {
		return harness.Mentions(e.CLI("explain", "node/"+old[0]), "by dueWhen", "OutdatedRevision")
	})
	e.Freeze(name)
	e.CLI("resume", name)
	e.ExpectBlocked(old[0], "WindowClosed", "deny")
	e.ExpectMostOutOfService(history, 0, name)

	expectRollOut(e, name, app, history, old)
	for _, node := range e.NodeNames(name) {
		if set := pool.machineSetOf(node).GetName(); set == oldSet {
			e.T.Errorf("node %s is still of MachineSet %s", node, set)
		}
	}
}

func (m capiManagement) rollingUpdateIsNoDrift(e *harness.Env) {
	pool := m.addPool(e, cluster.MachineDeployment{Name: "updating", Replicas: 2})
	pool.HoldBoots()
	pool.changeTemplate()
	e.Policy("updating", byClusterAPI, onDrift)
	e.AwaitProgress("updating", func(progress v1alpha1.SignalProgress) bool { return progress.Done == 2 })
	e.Holds("the nodes are left to Cluster API", e.Unmarked("updating"))
}
