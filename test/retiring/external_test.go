package retiring_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

const byExternal = "retire: {method: External}"

func TestExternalRetirement(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.GrantStartFirst()
	e.StartController()
	e.Together(retireDelayScenarios, harness.Scenarios{
		"External labels the node for others to remove":      externalIsRemoved,
		"External takes a reboot for a rotation":             externalIsRebooted,
		"an External node that nobody removes is given back": externalIsIgnored,
		"a successor starts first under External":            startsFirstUnderExternal,
		"a pause takes the External label off":               externalIsPaused,

		"the autoscaler replaces a whole pool, with surge":       autoscalerReplacesThePool,
		"scale-down-disabled blocks, unless the node comes back": autoscalerMayNotScaleDown,
		"a group at its minimum size is drained only once":       autoscalerIsAtItsMinimum,
		"a removal that has begun is given a second timeout":     autoscalerRemovesLate,
		"a removal that outlasts both timeouts keeps the cordon": autoscalerNeverFinishes,
	})
}

// retireExternally rotates POOL-1 until it is drained and labelled.
func retireExternally(e *harness.Env, pool string, changes ...string) {
	e.T.Helper()
	e.AddDueNodeWithPod(pool)
	e.Policy(pool, append(changes, byExternal)...)
	labelled := e.AwaitDone(1, harness.Retire, pool)[0]
	evicted := e.Done(harness.Evict, pool).Before(labelled.Received)
	if labelled.Verb != "patch" || len(evicted) != 1 {
		e.T.Errorf("%s came after the evictions %v, want a label after one eviction", labelled, evicted)
	}
}

func externalIsRemoved(e *harness.Env) {
	retireExternally(e, "removed")
	e.Holds("the node waits to be removed", e.Cordoned("removed-1"))
	e.Delete(harness.Node("removed-1"))
	e.AwaitPhase("removed-1", v1alpha1.PhaseSucceeded)
}

func externalIsRebooted(e *harness.Env) {
	retireExternally(e, "patched")
	rebootAndExpectNewAge(e, "patched-1")
}

func externalIsIgnored(e *harness.Env) {
	retireExternally(e, "ignored", harness.OneTry, "retire: {timeout: 10s}")
	e.ExpectEnd("ignored-1", v1alpha1.PhaseFailed, "RetireTimeout")
	e.AwaitHandedBack("ignored-1")
	if at, ok := harness.Get[corev1.Node](e, "ignored-1").Annotations[v1alpha1.AnnotationRotatedAt]; ok {
		e.T.Errorf("the node never rebooted, yet counts as rotated at %s", at)
	}
}

func externalIsPaused(e *harness.Env) {
	retireExternally(e, "recalled")
	e.Pause("recalled", "recalled")
	e.AwaitHandedBack("recalled-1")
	e.ExpectEnd("recalled-1", v1alpha1.PhaseRolledBack, "Paused")
}

func startAutoscaler(e *harness.Env, group *cluster.Group, spec cluster.Autoscaling) *cluster.Autoscaler {
	e.T.Helper()
	autoscaler, err := group.StartAutoscaler(spec)
	e.Must(err)
	return autoscaler
}

func autoscalerReplacesThePool(e *harness.Env) {
	group := e.Pool("scaled", 3)
	// Each pod fills a node, so each placeholder needs a new one.
	app := e.Deploy(harness.App{Name: "service", Pool: "scaled", Replicas: 3, MinAvailable: 2, Edit: harness.RequestingCPU("5")})
	startAutoscaler(e, group, cluster.Autoscaling{MinSize: 3, MaxSize: 4, UnneededFor: 3 * time.Second})
	history := e.Record()
	old := e.Rotate("scaled", byExternal, harness.WithSurge)
	for _, node := range old {
		e.AwaitPhase(node, v1alpha1.PhaseSucceeded)
	}
	e.AwaitGone(old...)
	e.AwaitReady(app, 3)
	rotations := len(e.Rotations("scaled"))
	nodes := len(e.Nodes("scaled"))
	if rotations != 3 || nodes != 3 {
		e.T.Errorf("the pass took %d rotations and left %d nodes, want 3 of each", rotations, nodes)
	}
	if fewest := history.FewestReady(app); fewest < 2 {
		e.T.Errorf("only %d pods were Ready at one time, want at least 2", fewest)
	}
	deletions := e.Writes().Of(harness.Retire).On("scaled").Where(func(request harness.Request) bool { return request.Verb == "delete" })
	e.Must(deletions.None())
}

// addGroupWithDueNode adds a group of two nodes. The first is due, and each runs a pod so that the autoscaler keeps it.
func addGroupWithDueNode(e *harness.Env, pool string) *cluster.Group {
	e.T.Helper()
	group := e.Pool(pool, 2)
	e.Deploy(harness.OnFirstNode(pool, "service"))
	e.Deploy(harness.App{Name: "other", Pool: pool, Node: pool + "-2"})
	e.MakeDue(pool + "-1")
	return group
}

func autoscalerMayNotScaleDown(e *harness.Env) {
	group := addGroupWithDueNode(e, "pinned")
	e.Annotate(harness.Node("pinned-1"), cluster.ScaleDownDisabled, "true")
	startAutoscaler(e, group, cluster.Autoscaling{MinSize: 1, MaxSize: 2})
	e.Policy("pinned", byExternal)
	e.ExpectBlocked("pinned-1", "CannotRetire", cluster.ScaleDownDisabled)

	e.Policy("pinned", byExternal, "retire: {inPlace: true}")
	e.AwaitDone(1, harness.Retire, "pinned")
	e.Holds("the autoscaler leaves the drained node", e.Cordoned("pinned-1"))
	rebootAndExpectNewAge(e, "pinned-1")
}

func autoscalerIsAtItsMinimum(e *harness.Env) {
	group := e.Pool("smallest", 3)
	// The pods are small, so surge finds room without a new node.
	e.Deploy(harness.App{Name: "service", Pool: "smallest", Replicas: 3, Edit: harness.RequestingCPU("1")})
	startAutoscaler(e, group, cluster.Autoscaling{MinSize: 3, MaxSize: 4})
	nodes := e.Rotate("smallest", byExternal, harness.WithSurge, "retire: {timeout: 10s}", "recovery: {maxFailures: 10}")
	e.ExpectEnd("smallest", v1alpha1.PhaseFailed, "RetireTimeout")
	e.ExpectBreaker("smallest", "minimum size")
	drained := e.Rotations("smallest")[0].Spec.NodeName
	e.AwaitHandedBack(drained)
	e.Holds("every node is in service", e.InService(nodes...))
	e.Must(harness.Same("cordons", e.Done(harness.Cordon, "smallest").Names(), drained))
}

// beginSlowScaleDown rotates POOL-1 until the autoscaler has tainted it. The node then stays until ResumeRemovals.
func beginSlowScaleDown(e *harness.Env, pool string, timeout time.Duration) (*cluster.Autoscaler, *harness.History) {
	e.T.Helper()
	group := addGroupWithDueNode(e, pool)
	history := e.Record()
	e.Policy(pool, byExternal, harness.OneTry, "retire: {timeout: "+timeout.String()+"}")
	// An autoscaler that ran from the start could taint the empty node before its retirement is requested.
	e.AwaitDone(1, harness.Retire, pool)
	autoscaler := startAutoscaler(e, group, cluster.Autoscaling{MinSize: 1, MaxSize: 2, HoldRemovals: true})
	e.Eventually("the autoscaler has tainted the node", func() error {
		taints := harness.Get[corev1.Node](e, pool+"-1").Spec.Taints
		tainted := slices.ContainsFunc(taints, func(taint corev1.Taint) bool { return taint.Key == cluster.ToBeDeletedTaint })
		return harness.Want(tainted, "its taints are %v", taints)
	})
	return autoscaler, history
}

func autoscalerRemovesLate(e *harness.Env) {
	const timeout = 20 * time.Second
	autoscaler, history := beginSlowScaleDown(e, "tardy", timeout)
	deadline := retireDeadline(e, "tardy-1", timeout)
	e.Eventually("retire.timeout has passed", func() error { return harness.Want(time.Now().After(deadline), "it passes at %s", deadline) })
	e.Holds("the node stays cordoned", neverUncordoned(history, "tardy-1"))
	autoscaler.ResumeRemovals()
	e.AwaitPhase("tardy-1", v1alpha1.PhaseSucceeded)
	e.Must(neverUncordoned(history, "tardy-1")())
}

func autoscalerNeverFinishes(e *harness.Env) {
	_, history := beginSlowScaleDown(e, "stuck", 12*time.Second)
	e.ExpectEnd("stuck-1", v1alpha1.PhaseFailed, "RetireTimeout")
	e.Holds("the node stays cordoned", neverUncordoned(history, "stuck-1"))
}
