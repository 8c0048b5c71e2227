package triggers_test

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

var rotateScenarios = harness.Scenarios{
	"rotate --now passes a freeze, but no pause or budget": rotateNowPassesAFreeze,
	"a person's cordon outlasts a roll-back and a reboot":  cordonStaysThePersons,
	"an uncordon cancels the rotation of a cordoned node":  uncordonCancels,
	"a NotReady node is replaced, and counts once":         notReadyNodeIsReplaced,
}

func rotateNowPassesAFreeze(e *harness.Env) {
	e.Pool("urgent", 2)
	app := e.Deploy(harness.App{Name: "service", Pool: "urgent", Replicas: 2, MinAvailable: 1})
	history := e.Record()
	e.Freeze("urgent")
	e.Policy("urgent", "windows: [urgent]")
	pause := e.Pause("urgent", "urgent")
	e.ExpectMention(e.CLI("rotate", "-l", "pool=urgent", "--now", "--reason", `CVE-2027-1234: "root" escape`), "node/urgent-1", "node/urgent-2", "Paused")
	// A colleague's ordinary request must not take the urgency away.
	e.CLI("rotate", "urgent-1")
	e.ExpectBlocked("urgent-1", "Paused")

	e.Delete(pause)
	e.ExpectSuccess("urgent-1", "urgent-2")
	e.ExpectMostOutOfService(history, 1, "urgent")
	e.ExpectWithinPDB(history, app)
	for _, rotation := range e.Attempts("urgent") {
		if status := rotation.Status; fmt.Sprint(status.Forced) != "[Windows]" || status.RotateReason != `CVE-2027-1234: "root" escape` {
			e.T.Errorf("rotation %s records %v as forced, for the reason %q", rotation.Name, status.Forced, status.RotateReason)
		}
	}
	e.ExpectMention(e.AwaitEvent("Node", "urgent-1", "ForcedWindows").Note, "rotate --now", "CVE-2027-1234")
}

func cordonStaysThePersons(e *harness.Env) {
	e.AddNodes("suspect", 1)
	e.Kubectl("cordon", "suspect-1")
	history := e.Record()
	e.Policy("suspect", byReboot, "budget: {maxUnavailable: 1}")
	e.CLI("rotate", "suspect-1", "--reason=a bad disk")
	e.AwaitDone(1, harness.Retire, "suspect")
	pause := e.Pause("suspect", "suspect")
	e.ExpectFirstAttempt("suspect-1", v1alpha1.PhaseRolledBack, "Paused")
	e.AwaitSlotFree("suspect-1")
	e.Must(harness.Same("marks", harness.Marks(harness.Get[corev1.Node](e, "suspect-1"))))

	e.Delete(pause)
	e.AwaitDone(2, harness.Retire, "suspect")
	e.Must(e.Reboot(e.T.Context(), "suspect-1"))
	e.AwaitPhase("suspect-1", v1alpha1.PhaseSucceeded)
	for _, change := range history.Nodes() {
		if node := change.Object; node.Name == "suspect-1" && !node.Spec.Unschedulable {
			e.T.Fatalf("the node was uncordoned, with the annotations %v", node.Annotations)
		}
	}
	e.Kubectl("uncordon", "suspect-1")
	e.Holds("nothing of the request is left", e.Unmarked("suspect"))
}

func uncordonCancels(e *harness.Env) {
	e.AddNodes("spared", 1)
	e.Kubectl("cordon", "spared-1")
	e.Rotate("spared", byReboot)
	e.AwaitDone(1, harness.Retire, "spared")
	e.Kubectl("uncordon", "spared-1")
	e.ExpectFirstAttempt("spared-1", v1alpha1.PhaseRolledBack, "Cancelled")
	e.AwaitHandedBack("spared-1")
}

func notReadyNodeIsReplaced(e *harness.Env) {
	e.Pool("dead", 2)
	app := harness.OnFirstNode("dead", "service")
	// No kubelet is there to confirm that an evicted pod has stopped.
	app.Annotations = harness.StayingTerminating()
	app.Edit = func(deployment *appsv1.Deployment) {
		deployment.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	e.Deploy(app)
	e.Must(e.SetNodeReady(e.T.Context(), "dead-1", false))
	e.Policy("dead", "budget: {maxUnavailable: 1}")
	e.CLI("rotate", "dead-1")
	e.ExpectSuccess("dead-1")
	e.AwaitGone("dead-1")
	e.AwaitReady(app, 1)
}
