package triggers_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

const holdingOff = "holdAutoscalers: [Paused, Denied, Closed]"

func TestHoldsAndRequests(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.DetectRaces()
	controller := e.StartController()
	e.Together(rotateScenarios, harness.Scenarios{
		"a pause keeps the cluster autoscaler off, new nodes too": pauseHoldsTheAutoscaler,
		"an annotation that someone else set stays":               othersAnnotationsStay,
		"our own rotation goes on under our own hold":             ownRotationIsNotHeld,
		"a hold ends with its window, or its policy":              holdEndsWithItsReason,
		"a pause isn't acknowledged while a hold is refused":      refusedHoldIsTold,
	})
	e.Step("each node costs one write, and release takes the holds off", func(e *harness.Env) { manyNodesAreHeldAndReleased(e, controller) })
}

func pauseHoldsTheAutoscaler(e *harness.Env) {
	group := e.Pool("idle", 2)
	e.Policy("idle")
	pauseCommand := []string{"pause", "idle", "--reason=an incident", "--policies=idle"}
	const cure = "set holdAutoscalers: [Paused] on policy idle"
	e.ExpectMention(e.CLI(pauseCommand...), "cluster autoscaler", cure)
	e.ExpectMention(e.CLI("status"), cure)
	e.CLI("resume", "idle")

	e.Policy("idle", holdingOff)
	if output := e.CLI(pauseCommand...); harness.Mentions(output, "not paused") == nil {
		e.T.Errorf("with the hold, pause says:\n%s", output)
	}
	e.Must(e.Held("idle-1", "idle-2")())
	e.Delete(harness.Node("idle-2"))
	e.AwaitObject("a new node has joined", harness.Node("idle-3"), func() error { return nil })
	e.Eventually("the new node is held", e.Held("idle-3"))
	_, err := group.StartAutoscaler(cluster.Autoscaling{MaxSize: 2})
	e.Must(err)
	e.Holds("the empty nodes stay", e.InService("idle-1", "idle-3"))

	e.CLI("resume", "idle")
	e.AwaitGone("idle-1", "idle-3")
}

func othersAnnotationsStay(e *harness.Env) {
	e.AddNodes("theirs", 4)
	e.Annotate(harness.Node("theirs-1"), harness.KarpenterDoNotDisrupt, "true")
	e.Annotate(harness.Node("theirs-2"), cluster.ScaleDownDisabled, "false")
	e.Policy("theirs", holdingOff)
	pause := e.Pause("theirs", "theirs")
	e.ExpectMention(fmt.Sprint(pause.Status.CanStillDisrupt), "theirs-2")

	// One person comes to want the same as we do, and another takes our annotation off.
	const apply = `{apiVersion: v1, kind: Node, metadata: {name: theirs-3, annotations: {karpenter.sh/do-not-disrupt: "true"}}}`
	_, err := e.Cluster.Kubectl(e.T.Context(), "#\n"+apply, "apply", "--server-side", "--field-manager=gitops", "-f", "-")
	e.Must(err)
	e.Kubectl("annotate", "node", "theirs-4", harness.KarpenterDoNotDisrupt+"-")
	e.Eventually("the hold is put back", e.Held("theirs-4"))

	e.Delete(pause)
	e.Eventually("only the others' annotations are left", func() error {
		var left []string
		for _, node := range e.Nodes("theirs") {
			for _, key := range []string{harness.KarpenterDoNotDisrupt, cluster.ScaleDownDisabled, v1alpha1.AnnotationHeld} {
				if value, ok := node.Annotations[key]; ok {
					left = append(left, node.Name+" "+key+"="+value)
				}
			}
		}
		return harness.Same("annotations", left,
			"theirs-1 "+harness.KarpenterDoNotDisrupt+"=true", "theirs-2 "+cluster.ScaleDownDisabled+"=false", "theirs-3 "+harness.KarpenterDoNotDisrupt+"=true")
	})
}

func ownRotationIsNotHeld(e *harness.Env) {
	group := e.Pool("own", 2)
	// Each pod fills a node, so the placeholder needs a new one.
	app := e.Deploy(harness.App{Name: "service", Pool: "own", Replicas: 2, Edit: harness.RequestingCPU("5")})
	_, err := group.StartAutoscaler(cluster.Autoscaling{MinSize: 2, MaxSize: 3, UnneededFor: 3 * time.Second})
	e.Must(err)
	e.Freeze("own")
	e.Policy("own", holdingOff, harness.WithSurge, "{windows: [own], retire: {method: External}}")
	e.Eventually("the freeze holds the nodes", e.Held("own-1", "own-2"))
	e.CLI("rotate", "own-1", "--now", "--reason=a test")
	e.ExpectSuccess("own-1")
	e.AwaitReady(app, 2)
	e.Eventually("the other nodes are held", e.Held("own-2", "own-3"))
}

func holdEndsWithItsReason(e *harness.Env) {
	e.AddNodes("closing", 2)
	e.Deploy(harness.OnFirstNode("closing", "service"))
	e.OpensAt("closing", harness.In(15*time.Second))
	policy := e.Policy("closing", holdingOff, "windows: [closing]")
	e.Eventually("the busy node is held", e.Held("closing-1"))
	e.AwaitMetric(1, "ebbtide_nodes_held", "policy=closing")
	e.AwaitObject("the policy counts the held node", policy, func() error {
		return harness.Want(policy.Status.HeldNodes == 1, "it counts %d", policy.Status.HeldNodes)
	})
	e.Eventually("the hold ends when the window opens", e.Unmarked("closing"))
	e.Must(nodeWrites(e, "closing-2").None())

	e.Freeze("closing")
	e.Eventually("the busy node is held again", e.Held("closing-1"))
	e.Delete(policy)
	e.Eventually("the hold ends with its policy", e.Unmarked("closing"))
}

func refusedHoldIsTold(e *harness.Env) {
	e.AddNodes("guarded", 2)
	var allowed atomic.Bool
	hook := harness.Hook{
		Resources:  []string{"nodes"},
		Operations: []registrationv1.OperationType{registrationv1.Update},
		When:       `request.name == "guarded-1"`,
		Timeout:    30 * time.Second,
	}
	e.WebhookOn(hook, func(request *admissionv1.AdmissionRequest) *metav1.Status {
		if allowed.Load() || request.UserInfo.Username != harness.User {
			return nil
		}
		return harness.Deny(http.StatusBadRequest, "no annotations here")
	})
	e.Policy("guarded", holdingOff)
	pause := e.CreatePause("guarded", "guarded")
	e.AwaitObject("the pause says what it waits for", pause, func() error {
		return harness.Mentions(fmt.Sprint(pause.Status.NodesToHold, pause.Status.Outstanding), "1 [", "guarded-1", "no annotations here")
	})
	e.AwaitCondition(pause, v1alpha1.ConditionAcknowledged, metav1.ConditionFalse)
	e.Must(e.Held("guarded-2")())
	allowed.Store(true)
	e.AwaitAcknowledged(pause)
	e.Must(e.Held("guarded-1")())
}

func nodeWrites(e *harness.Env, name string) harness.Requests {
	return e.Writes().On(name).Where(func(request harness.Request) bool { return request.Resource == "nodes" })
}

func manyNodesAreHeldAndReleased(e *harness.Env, controller *harness.Controller) {
	const count, mostPerSecond = 200, 50
	// These have no kubelet, so nothing else writes to them.
	for i := range count {
		node := harness.Node(harness.NodeName("many", i+1))
		node.Labels = map[string]string{harness.PoolLabel: "many", rebootLabel: "true"}
		e.Create(node)
	}
	e.Policy("many", holdingOff)
	e.CLI("pause", "many", "--reason=an incident", "--policies=many")
	acknowledged := e.AcknowledgedAt("many")
	e.Holds("each node has had one write", func() error {
		writes := nodeWrites(e, "many")
		return harness.Want(len(writes) == count && len(writes.Before(acknowledged)) == count, "there were %d, %d of them in time", len(writes), len(writes.Before(acknowledged)))
	})
	// A busy machine can only make this slower. The margin is for the first batch, and for requests that bunch up.
	writes := nodeWrites(e, "many")
	if took := writes[count-1].Received.Sub(writes[0].Received); took < count/mostPerSecond*time.Second/2 {
		e.T.Errorf("%d writes took only %s", count, took)
	}

	e.Policy("many", holdingOff, onLabel("after: 1h"))
	awaitSignalStart(e, "many-1")
	e.Must(controller.Stop())
	e.CLI("release", "--namespace", harness.Namespace)
	isMarked := func(node corev1.Node) bool { return len(node.Annotations) > 0 }
	if nodes := e.Nodes("many"); slices.ContainsFunc(nodes, isMarked) {
		e.T.Errorf("after release, a node has the annotations %v", nodes[slices.IndexFunc(nodes, isMarked)].Annotations)
	}
}
