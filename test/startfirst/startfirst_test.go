package startfirst_test

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func TestMovesAndTheirUndoing(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.GrantStartFirst()
	e.StartController()
	e.Together(moveScenarios)
	e.Together(undoScenarios)
}

func TestWhatHappensMeanwhile(t *testing.T) {
	t.Parallel()
	e := harness.NewWith(t, cluster.Options{MoreControllers: []string{"resourcequota", "horizontalpodautoscaling"}})
	e.GrantStartFirst()
	e.StartController()
	e.Together(meanwhileScenarios, quotaScenarios)
}

// heldMove is a drain of POOL-1 that has let pods go, and whose successors stay Pending until a scenario starts them.
type heldMove struct {
	*harness.Env
	pool, node string
	app        harness.App
	originals  []corev1.Pod
	letGo      []corev1.Pod
	history    *harness.History
}

// holdMove runs that many replicas on the first of two nodes. Their maxSurge lets two go at a time.
func holdMove(e *harness.Env, pool string, replicas int32, changes ...string) *heldMove {
	e.T.Helper()
	m := deployForHeldMove(e, pool, replicas)
	m.rotate(changes...)
	return m
}

func deployForHeldMove(e *harness.Env, pool string, replicas int32) *heldMove {
	e.T.Helper()
	e.AddNodes(pool, 2)
	app := harness.OnFirstNode(pool, "service")
	app.Replicas = replicas
	app.Edit = harness.WithMaxSurge(2)
	app = e.DeployWithManualStart(app)
	return &heldMove{Env: e, pool: pool, node: app.Node, app: app, originals: e.Pods(app), history: e.Record()}
}

func (m *heldMove) rotate(changes ...string) {
	m.T.Helper()
	m.RotateFirstNode(m.pool, append([]string{harness.StartingFirst}, changes...)...)
	count := min(len(m.originals), 2)
	m.letGo = m.AwaitLetGo(m.app, count)
	m.AwaitPending(m.app, count)
}

func (m *heldMove) deployment() *appsv1.Deployment {
	return harness.Named[appsv1.Deployment](m.pool + "/" + m.app.Name)
}

// startSuccessorsUnavailable makes the successors Ready, under a minReadySeconds that keeps the drain waiting.
func (m *heldMove) startSuccessorsUnavailable() {
	m.T.Helper()
	m.Patch(m.deployment(), "spec: {minReadySeconds: 500}")
	for _, pod := range m.AwaitPending(m.app, len(m.letGo)) {
		m.Must(m.TryStartPod(m.T.Context(), &pod))
	}
	m.AwaitReady(m.app, len(m.originals)+len(m.letGo))
}

// expectUndone takes a move that something has stopped. It wants everything as it was, with nothing lost on the way.
func (m *heldMove) expectUndone() {
	m.T.Helper()
	m.AwaitOriginals(m.app, m.originals)
	m.Eventually("the node is handed back", func() error {
		node := harness.Get[corev1.Node](m.Env, m.node)
		// A node that is still due keeps the taint that steers pods away.
		marks := slices.DeleteFunc(harness.Marks(node), func(key string) bool { return key == v1alpha1.TaintDue })
		return harness.Want(!node.Spec.Unschedulable && len(marks) == 0, "cordoned %t, marks %v", node.Spec.Unschedulable, marks)
	})
	m.ExpectReadyThroughout(m.history, m.app, len(m.originals))
	m.Must(m.NoEviction(m.pool)())
}

// expectFinished lets every pod start, and wants the rotation to succeed with that many replicas left.
func (m *heldMove) expectFinished(replicas int) {
	m.T.Helper()
	m.StartEveryPod(m.app)
	m.ExpectSuccess(m.node)
	m.Eventually("the app is whole", m.IsWhole(m.app, replicas))
}
