package retiring_test

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// These show drain.startFirst under each retire method but DeleteNode, which test/startfirst uses throughout.

func startsFirstUnderKarpenter(e *harness.Env) {
	app := deployOnNewNodePool(e, harness.NodePool{Name: "first"}, 1)
	e.ExpectSingleReplicaStartsFirst(app, func() { e.Rotate("first", harness.ByKarpenter, harness.StartingFirst) })
}

func (m capiManagement) startsFirst(e *harness.Env) {
	pool, app := m.addPoolWithDueNode(e, "first")
	e.ExpectSingleReplicaStartsFirst(app, func() {
		pool.replaceFirstMachine(func() { e.Policy("first", byClusterAPI, harness.StartingFirst) })
	})
}

func startsFirstUnderExternal(e *harness.Env) {
	app := e.AddDueNodeWithPod("first")
	e.ExpectSingleReplicaStartsFirst(app, func() {
		e.Policy("first", byExternal, harness.StartingFirst)
		e.AwaitDone(1, harness.Retire, "first")
		e.Delete(harness.Node("first-1"))
	})
}

func startsFirstUnderJob(e *harness.Env) {
	app := e.AddDueNodeWithPod("first")
	e.AddCronJob("first", jobPool)
	e.ExpectSingleReplicaStartsFirst(app, func() {
		e.FinishPod(retireByJob(e, "first", harness.StartingFirst), corev1.PodSucceeded)
		e.Must(e.Reboot(e.T.Context(), "first-1"))
	})
}
