package triggers_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

const (
	rebootLabel = "reboot-required"
	// byReboot leaves the reboot to the test.
	byReboot = "retire: {method: External, inPlace: true}"
)

func TestSignals(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	controller := e.StartController()
	e.Together(harness.Scenarios{
		"only the nodes below a kernel go, and an odd version is told": oldKernelsGo,
		"a condition has its node rebooted once":                       conditionIsClearedByAReboot,
		"a signal that clears takes its node out of the queue":         signalClearsInTheQueue,
		"a signal that clears before the drain hands the node back":    signalClearsBeforeTheDrain,
		"a signal that the drain clears doesn't stop it":               signalClearsDuringTheDrain,
		"a reboot that doesn't clear its signal trips the breaker":     signalOutlastsAReboot,
		"a signal that returns after the reboot trips it too":          signalReturnsAfterAReboot,
		"replacements that arrive due trip the breaker":                replacementsArriveDue,
		"from within, the overrides apply":                             withinForcesTheNode,
		"ahead takes a node in the last window before its deadline":    aheadBeatsTheDeadline,
	})
	e.Step("a signal's start survives a restart", func(e *harness.Env) { startSurvivesARestart(e, controller) })
}

// onLabel is the change for a policy that takes only the nodes with rebootLabel. more is for its entry of dueWhen.
func onLabel(more string) string {
	return fmt.Sprintf(`{expireAfter: null, dueWhen: [{name: reboot, selector: {matchLabels: {%s: "true"}}, %s}]}`, rebootLabel, more)
}

func raise(e *harness.Env, node string) { e.Label(harness.Node(node), rebootLabel, "true") }

func lower(e *harness.Env, node string) {
	e.Patch(harness.Node(node), "metadata: {labels: {%s: null}}", rebootLabel)
}

func patchStatus(e *harness.Env, node, status string) {
	e.T.Helper()
	e.Kubectl("patch", "node", node, "--subresource=status", `--patch={"status": `+status+"}")
}

func oldKernelsGo(e *harness.Env) {
	e.AddNodes("cve", 3)
	for node, kernel := range map[string]string{"cve-1": "5.15.0-1073-azure", "cve-2": "5.15.0-1075-azure", "cve-3": "home-made"} {
		patchStatus(e, node, `{"nodeInfo": {"kernelVersion": "`+kernel+`"}}`)
	}
	opens := harness.In(time.Hour)
	e.OpensAt("cve", opens)
	policy := e.Policy("cve", harness.NoReplacement, `{windows: [cve], expireAfter: null, dueWhen: [{name: cve, kernelBelow: "5.15.0-1075"}]}`)
	progress := e.AwaitProgress("cve", func(p v1alpha1.SignalProgress) bool { return p.Done == 1 && p.Due == 1 && p.Unknown == 1 })
	if end := progress.ExpectedEnd; end == nil || end.Time.Before(opens) || end.After(opens.Add(2*time.Minute)) {
		e.T.Errorf("the expected end is %v, want it just after %s", end, opens)
	}
	e.ExpectMention(e.AwaitCondition(policy, v1alpha1.ConditionWarning, metav1.ConditionTrue).Message, "cve-3", `"home-made"`)
	e.AwaitMetric(1, "ebbtide_signal_nodes", "policy=cve", "state=due")

	e.OpenWindow("cve")
	e.ExpectSuccess("cve-1")
	e.Holds("the others stay", e.InService("cve-2", "cve-3"))
}

func conditionIsClearedByAReboot(e *harness.Env) {
	setCondition := func(status string) {
		patchStatus(e, "kured-1", `{"conditions": [{"type": "RebootRequired", "status": "`+status+`"}]}`)
	}
	e.AddNodes("kured", 2)
	e.Policy("kured", byReboot, "{expireAfter: null, dueWhen: [{name: reboot, condition: RebootRequired}]}")
	setCondition("True")
	e.AwaitDone(1, harness.Retire, "kured")
	e.Must(e.Reboot(e.T.Context(), "kured-1"))

	// Whatever sets the condition needs some time to run again.
	e.Eventually("the rotation waits for the signal", func() error {
		return harness.Mentions(e.AwaitPhase("kured-1", v1alpha1.PhaseRecovering).Status.Message, "waiting for the signal to clear")
	})
	setCondition("False")
	e.ExpectSuccess("kured-1")
	e.Eventually("no mark is left", e.Unmarked("kured"))
	e.Holds("it is not cordoned again", e.HasDone(1, harness.Cordon, "kured"))
}

func signalClearsInTheQueue(e *harness.Env) {
	e.AddNodes("queued", 1)
	raise(e, "queued-1")
	e.CloseWindow("queued")
	e.Policy("queued", onLabel(""), "windows: [queued]")
	e.AwaitBlocked("queued", "queued-1", "WindowClosed")
	awaitSignalStart(e, "queued-1")
	lower(e, "queued-1")
	e.Eventually("the signal's start is taken off", e.Unmarked("queued"))
	e.OpenWindow("queued")
	e.Holds("the node is left alone", e.Untouched("queued"))
}

func signalClearsBeforeTheDrain(e *harness.Env) {
	e.AddNodes("early", 1)
	e.Deploy(harness.OnFirstNode("early", "service"))
	raise(e, "early-1")
	// With one node there is no room for a placeholder, so the surge lasts.
	e.Policy("early", onLabel(""), harness.WithSurge)
	e.AwaitPhase("early-1", v1alpha1.PhaseSurging)
	lower(e, "early-1")
	e.ExpectFirstAttempt("early-1", v1alpha1.PhaseRolledBack, "NoLongerDue")
	e.Eventually("no mark is left", e.Unmarked("early"))
	e.Must(e.NoEviction("early")())
}

func signalClearsDuringTheDrain(e *harness.Env) {
	e.AddNodes("relieved", 2)
	app := harness.OnFirstNode("relieved", "service")
	app.Annotations = harness.StayingTerminating()
	pod := e.DeployOne(app)
	raise(e, "relieved-1")
	e.Policy("relieved", onLabel(""), harness.NoReplacement)
	e.AwaitDone(1, harness.Evict, "relieved")
	lower(e, "relieved-1")
	e.Holds("the drain goes on", e.Cordoned("relieved-1"))
	e.ForceDelete(pod)
	e.ExpectSuccess("relieved-1")
}

func signalOutlastsAReboot(e *harness.Env) {
	e.AddNodes("stubborn", 1)
	raise(e, "stubborn-1")
	e.Policy("stubborn", onLabel(""), byReboot, "recovery: {timeout: 3s, maxFailures: 10}")
	e.AwaitDone(1, harness.Retire, "stubborn")
	e.Must(e.Reboot(e.T.Context(), "stubborn-1"))
	e.ExpectFirstAttempt("stubborn-1", v1alpha1.PhaseFailed, "SignalPersists")
	e.ExpectBreaker("stubborn", "has rebooted, but still", rebootLabel)
	e.AwaitReason("stubborn-1", "Paused")
	e.Holds("it is not cordoned again", e.HasDone(1, harness.Cordon, "stubborn"))
}

func signalReturnsAfterAReboot(e *harness.Env) {
	rebootAndClear := func(node string) {
		e.AwaitDone(1, harness.Retire, node)
		lower(e, node)
		e.Must(e.Reboot(e.T.Context(), node))
		e.ExpectSuccess(node)
	}
	e.AddNodes("relapse", 1)
	raise(e, "relapse-1")
	e.Policy("relapse", onLabel(""), byReboot)
	rebootAndClear("relapse-1")

	// A node that joins with the signal is no replacement of one that was rebooted.
	e.AddToPool("relapse", cluster.Node{Name: "relapse-2", Labels: map[string]string{rebootLabel: "true"}})
	rebootAndClear("relapse-2")

	raise(e, "relapse-1")
	e.ExpectBreaker("relapse", "already due", "relapse-1")
	e.Holds("each node was cordoned once", e.HasDone(2, harness.Cordon, "relapse"))
}

func replacementsArriveDue(e *harness.Env) {
	labels := map[string]string{harness.PoolLabel: "stale", rebootLabel: "true"}
	_, err := e.StartNodeGroup(e.T.Context(), cluster.NodeGroup{Name: "stale", Size: 3, Labels: labels})
	e.Must(err)
	e.Policy("stale", onLabel(""), "recovery: {maxFailures: 10}")
	breaker := e.ExpectBreaker("stale", "replacements arrive already due", "stale-4")
	e.Holds("only one node has gone", e.HasDone(1, harness.Cordon, "stale"))

	// After a resume it tries one more, since a person may have put the image right.
	e.AwaitSlotFree("stale-2")
	e.Delete(breaker)
	e.AwaitDone(2, harness.Retire, "stale")
	e.ExpectBreaker("stale", "stale-5")
	e.Holds("only two nodes have gone", e.HasDone(2, harness.Cordon, "stale"))
}

func withinForcesTheNode(e *harness.Env) {
	const within = 8 * time.Second
	e.AddNodes("overdue", 1)
	e.CloseWindow("overdue")
	e.Policy("overdue", onLabel("within: "+within.String()), harness.NoReplacement, "{windows: [overdue], hardExpiry: {overrides: [Windows]}}")
	raised := time.Now().Truncate(time.Second)
	raise(e, "overdue-1")
	e.ExpectSuccess("overdue-1")
	e.Must(e.Done(harness.Cordon, "overdue").Before(raised.Add(within)).None())
	if forced := e.Attempts("overdue-1")[0].Status.Forced; fmt.Sprint(forced) != "[Windows]" {
		e.T.Errorf("the rotation records %v as forced, want Windows", forced)
	}
}

func aheadBeatsTheDeadline(e *harness.Env) {
	// The node is due a tenth of its life before the freeze, which is 20 s here.
	const life = 200 * time.Second
	e.AddNodes("ahead", 1)
	born := harness.Get[corev1.Node](e, "ahead-1").CreationTimestamp.Time
	e.Window("ahead", harness.In(-time.Hour), harness.In(time.Hour), harness.Between(born.Add(42*time.Second), born.Add(life)))
	e.Policy("ahead", harness.NoReplacement, "{expireAfter: null, windows: [ahead], hardExpiry: {after: "+life.String()+", ahead: true}}")
	e.ExpectSuccess("ahead-1")
	rotation := e.Attempts("ahead-1")[0]
	if rotation.Spec.Trigger != v1alpha1.TriggerHardExpiryAhead || len(rotation.Status.Forced) > 0 {
		e.T.Errorf("the trigger is %s, and %v was forced", rotation.Spec.Trigger, rotation.Status.Forced)
	}
}

func awaitSignalStart(e *harness.Env, node string) time.Time {
	e.T.Helper()
	var starts map[string]time.Time
	e.Eventually("the signal's start is recorded", func() error {
		return json.Unmarshal([]byte(harness.Get[corev1.Node](e, node).Annotations[v1alpha1.AnnotationSignals]), &starts)
	})
	return starts["reboot"]
}

func startSurvivesARestart(e *harness.Env, controller *harness.Controller) {
	const after = 5 * time.Second
	e.AddNodes("patient", 1)
	e.CloseWindow("patient")
	e.Policy("patient", onLabel("after: "+after.String()), "windows: [patient]")
	raise(e, "patient-1")
	start := awaitSignalStart(e, "patient-1")
	controller.Kill()
	e.Eventually("a new start would be a later one", func() error { return harness.Want(time.Since(start) > 2*time.Second, "it is too soon") })
	e.StartController()
	e.Settle()
	e.AwaitBlocked("patient", "patient-1", "WindowClosed")
	if since := harness.Get[v1alpha1.NodeRotationPolicy](e, "patient").Status.Queue[0].DueSince; !since.Time.Equal(start.Add(after)) {
		e.T.Errorf("the node is due since %s, want %s after %s", since, after, start)
	}
}
