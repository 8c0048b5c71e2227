package features_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func TestSteerPodsMovesEachPodAboutOnce(t *testing.T) {
	t.Parallel()
	e := start(t)
	var with, without float64
	e.Together(harness.Scenarios{
		"with":    func(e *harness.Env) { with = movesPerPod(e, "steered", true) },
		"without": func(e *harness.Env) { without = movesPerPod(e, "free", false) },
	})
	t.Logf("over 20 nodes, a pod moves %.2f times with steerPods and %.2f times without", with, without)
	if with < 1 || with > 1.2 || with >= without {
		t.Error("want 1 to 1.2 moves with steerPods, and more without")
	}
}

// movesPerPod rotates a whole pool, one node at a time, and gives the evictions for each pod.
func movesPerPod(e *harness.Env, pool string, steer bool) float64 {
	const nodes, apps, replicas = 20, 6, 10
	e.Pool(pool, nodes)
	for i := range apps {
		e.Deploy(harness.App{Name: fmt.Sprint("service", i), Pool: pool, Replicas: replicas, Edit: requesting("500m")})
	}
	e.AwaitGone(e.Rotate(pool, fmt.Sprintf("drain: {steerPods: %t}", steer))...)
	e.Must(same("tainted nodes after the pass", steered(e, pool), nil))
	return float64(len(e.Writes().Of(harness.Evict).On(pool).Done())) / (apps * replicas)
}

func steered(e *harness.Env, pool string) (names []string) {
	for _, node := range e.Nodes(pool) {
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
			return taint.Key == v1alpha1.TaintDue && taint.Effect == corev1.TaintEffectPreferNoSchedule
		}) {
			names = append(names, node.Name)
		}
	}
	return names
}

func steeringFollowsPauseAndWindow(e *harness.Env) {
	awaitSteered := func(when string, want ...string) {
		e.T.Helper()
		e.Eventually("the right nodes are tainted "+when, func() error { return same("tainted", steered(e, "marked"), want) })
	}
	addNodes(e, "marked", 3)
	e.MakeDue("marked-1", "marked-2")
	openWindow(e, "marked")
	// Nobody removes the first node, so the second stays due.
	e.Policy("marked", "{windows: [marked], drain: {steerPods: true}, retire: {method: External}}")
	awaitSteered("in the window", "marked-1", "marked-2")

	pause := e.Pause("marked", "marked")
	awaitSteered("in a pause")
	e.Delete(pause)
	awaitSteered("after the pause", "marked-1", "marked-2")
	e.ClosesAt("marked", harness.In(2*time.Second))
	awaitSteered("after the window")
}
