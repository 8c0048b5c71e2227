package draining_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func TestSteerPodsMovesEachPodAboutOnce(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.StartController()
	if moves := movesPerPod(e, "steered"); moves < 1 || moves > 1.2 {
		t.Errorf("over 20 nodes, a pod moves %.2f times, want 1 to 1.2", moves)
	}
}

// movesPerPod rotates a whole pool, one node at a time, and gives the evictions for each pod.
func movesPerPod(e *harness.Env, pool string) float64 {
	e.Pool(pool, 20)
	pods := 0
	for i, service := range []struct {
		replicas int32
		cpu      string
	}{{20, "100m"}, {10, "250m"}, {10, "250m"}, {5, "1"}, {5, "2"}, {10, "4"}} {
		e.Deploy(harness.App{Name: fmt.Sprint("service", i), Pool: pool, Replicas: service.replicas, Edit: func(deployment *appsv1.Deployment) {
			harness.RequestingCPU(service.cpu)(deployment)
			deployment.Spec.Template.Spec.TopologySpreadConstraints = nil
		}})
		pods += int(service.replicas)
	}
	e.RotateUntilGone(pool, "drain: {steerPods: true}")
	e.Must(harness.Same("tainted nodes after the pass", steered(e, pool)))
	return float64(len(e.Done(harness.Evict, pool))) / float64(pods)
}

// movesPastADueNode rotates two nodes. The second is the scheduler's choice for the pod of the first, as the third is small.
func movesPastADueNode(e *harness.Env, pool string, steer bool, want int) {
	e.AddNodes(pool, 1)
	app := e.Deploy(harness.App{Name: "service", Pool: pool, Edit: harness.RequestingCPU("1")})
	e.AddNumberedNode(pool, 2)
	e.AddToPool(pool, cluster.Node{Name: pool + "-3", Allocatable: harness.CPU("1")})
	e.MakeDue(pool+"-1", pool+"-2")
	e.Policy(pool, harness.NoReplacement, fmt.Sprintf("drain: {steerPods: %t}", steer))
	e.AwaitGone(pool+"-1", pool+"-2")
	e.AwaitReady(app, 1)
	if evictions := e.Done(harness.Evict, pool); len(evictions) != want {
		e.T.Errorf("the evictions are %v, want %d", evictions, want)
	}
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
		e.Eventually("the right nodes are tainted "+when, func() error { return harness.Same("tainted", steered(e, "marked"), want...) })
	}
	e.AddNodes("marked", 3)
	e.MakeDue("marked-1", "marked-2")
	e.OpenWindow("marked")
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
