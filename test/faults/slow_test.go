package faults_test

import (
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// slowDown delays every such call. Faults that were added before it come first.
func (n *network) slowDown(c call, delay time.Duration) {
	n.add(&fault{call: c, act: cluster.Delay(delay)})
}

func TestEveryRequestTakesASecond(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.DetectRaces()
	e.GrantStartFirst()
	n := startNetwork(e)
	e.StartControllerVia(n.Proxy)
	lateEviction := n.delay(evictionsIn("late"))
	n.slowDown(call{}, time.Second)
	e.Together(harness.Scenarios{
		"a node rotates with surge, within its PDB, and keeps a last replica": func(e *harness.Env) {
			e.Pool("web", 2)
			guarded := e.Deploy(harness.App{Name: "guarded", Pool: "web", Node: "web-1", Replicas: 2, MinAvailable: 1})
			pair := e.Deploy(harness.App{Name: "pair", Pool: "web", Node: "web-1", Replicas: 2})
			history := e.Record()
			e.MakeDue("web-1")
			e.Policy("web", "surge: {enabled: true}")
			e.AwaitDone(1, harness.Evict, "web")
			e.ExpectSuccess("web-1")
			e.ExpectWithinPDB(history, guarded)
			pair.MinAvailable = 1
			e.ExpectWithinPDB(history, pair)
		},
		"successors start first": func(e *harness.Env) {
			app := e.AddDueNodeWithPod("first")
			e.Deploy(harness.OnFirstNode("first", "neighbour"))
			e.ExpectSingleReplicaStartsFirst(app, func() { e.Policy("first", harness.NoReplacement, harness.StartingFirst) })
		},
		"several nodes rotate at once, each at its first attempt": func(e *harness.Env) {
			e.Pool("many", 8)
			nodes := e.Rotate("many", "budget: {maxConcurrent: 8, maxUnavailable: 8}")
			e.ExpectSuccess(nodes...)
		},
		"a pause is acknowledged, and nothing lands after that": func(e *harness.Env) {
			e.FinishedPods("batch", 40)
			policy := e.CleanupPolicy("batch", "ttlAfterFinished: 0s, budget: {perSecond: 2}")
			e.AwaitDone(2, harness.DeletePod, "batch")
			drain := e.StallDrain("halt")
			e.Pause("halt", "halt", "batch/"+policy.Name)
			acknowledged := e.AcknowledgedAt("halt")
			drain.MakeRoom()
			e.AwaitHandedBack(drain.Node)
			e.Must(e.Destructive().On("halt").After(acknowledged).None())
			e.Must(e.Destructive().On("batch").After(acknowledged).None())
		},
		"a pod that is protected after it was read stays": func(e *harness.Env) {
			e.Pool("late", 2)
			pod := e.DeployOne(harness.OnFirstNode("late", "web"))
			e.MakeDue("late-1")
			e.Policy("late")
			lateEviction.await(e, 1)
			e.Annotate(pod, v1alpha1.AnnotationDoNotDisrupt, "true")
			lateEviction.lift()
			e.ExpectEnd("late-1", v1alpha1.PhaseRolledBack, "DoNotDisrupt", pod.Name)
			if now := harness.Get[corev1.Pod](e, "late/"+pod.Name); now.DeletionTimestamp != nil {
				e.T.Error("the pod was evicted")
			}
		},
	})
}

func (n *network) manyPodsAreNoSlowServer(e *harness.Env) {
	const pods = 100
	e.AddNodes("crowded", 1)
	e.Deploy(harness.App{Name: "web", Pool: "crowded", Replicas: pods, MinAvailable: 1})
	blames := n.add(&fault{call: call{method: http.MethodPut, path: "/noderotations/crowded-", body: "too slowly"}, act: passOn})
	n.slowDown(evictionsIn("crowded"), 25*time.Millisecond)
	e.Rotate("crowded")
	e.Eventually("all the pods that the PDB allows are evicted", func() error {
		evicted := len(e.Done(harness.Evict, "crowded"))
		return harness.Want(evicted == pods-1, "%d are", evicted)
	})
	if hits := blames.await(e, 0); len(hits) > 0 {
		e.T.Errorf("status blamed the API server %d times", len(hits))
	}
}

func passOn(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) }
