package startfirst_test

import (
	"fmt"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

var undoScenarios = harness.Scenarios{
	"a pause": func(e *harness.Env) {
		m := holdMove(e, "paused", 3)
		e.Pause("paused", "paused")
		m.expectUndone()
	},
	// The ReplicaSet would rather remove the originals, which share a node.
	"a pause once the successors are Ready": func(e *harness.Env) {
		m := holdMove(e, "ready", 4)
		m.startSuccessorsUnavailable()
		e.AwaitDrainMessage(m.node, "has not been Ready for minReadySeconds")
		e.Pause("ready", "ready")
		m.expectUndone()
	},
	"a window that closes": func(e *harness.Env) {
		e.OpenWindow("closing")
		m := holdMove(e, "closing", 1, "windows: [closing]")
		e.ClosesAt("closing", harness.In(time.Second))
		e.ExpectFirstAttempt(m.node, v1alpha1.PhaseRolledBack, "WindowClosed")
		m.expectUndone()
	},
	"drain.timeout": func(e *harness.Env) {
		m := holdMove(e, "late", 1, "drain: {timeout: 10s}", harness.OneTry)
		e.ExpectFirstAttempt(m.node, v1alpha1.PhaseRolledBack, "DrainTimeout", "serves until its successor is available", "is not Ready")
		m.expectUndone()
	},
	"drain.timeout, in a pool with no room": func(e *harness.Env) {
		e.AddNodes("full", 1)
		app := e.Deploy(harness.App{Name: "service", Pool: "full"})
		m := &heldMove{Env: e, pool: "full", node: "full-1", app: app, originals: e.Pods(app), history: e.Record()}
		m.rotate("drain: {timeout: 10s}", harness.OneTry)
		e.ExpectFirstAttempt(m.node, v1alpha1.PhaseRolledBack, "DrainTimeout", "cannot be scheduled")
		m.expectUndone()
		e.ExpectBreaker("full", "has no node yet")
	},
	"a deleted NodeRotation": func(e *harness.Env) {
		m := holdMove(e, "cancelled", 2)
		e.Delete(e.AwaitPhase(m.node, v1alpha1.PhaseDraining))
		m.expectUndone()
	},
	"a deleted policy": func(e *harness.Env) {
		m := holdMove(e, "unruled", 2)
		e.Delete(harness.Named[v1alpha1.NodeRotationPolicy]("unruled"))
		m.expectUndone()
	},
	"someone who puts the label back": func(e *harness.Env) {
		m := holdMove(e, "by-hand", 1)
		const hash = appsv1.DefaultDeploymentUniqueLabelKey
		e.Label(&m.letGo[0], hash, m.originals[0].Labels[hash])
		e.ExpectFirstAttempt(m.node, v1alpha1.PhaseRolledBack, "CannotStartFirst", "has put its label pod-template-hash back")
		m.expectUndone()
	},
	"a policy that no longer starts first takes the pod back, and then evicts it": func(e *harness.Env) {
		m := holdMove(e, "edited", 1)
		e.Policy("edited", harness.NoReplacement)
		eviction := e.AwaitDone(1, harness.Evict, "edited")[0]
		name := m.originals[0].Name
		e.ExpectNames(e.Done(harness.PatchPod, "edited").Before(eviction.Received), name, name)
		m.expectFinished(1)
	},
	"an eviction that is on its way misses a pod that has been taken back": lateEvictionMisses,
	"a surplus pod that its ReplicaSet keeps loses its mark":               keptSurplusPodIsUnmarked,
	"a mark that was copied into a template is left alone":                 copiedMarkIsIgnored,
}

// The test plays a second controller, which takes the pod back while a webhook holds up the first one's eviction.
func lateEvictionMisses(e *harness.Env) {
	var asked atomic.Bool
	takenBack := make(chan struct{})
	e.Webhook("crossed", "pods/eviction", func(request *admissionv1.AdmissionRequest) *metav1.Status {
		if !ptr.Deref(request.DryRun, false) {
			asked.Store(true)
			select {
			case <-takenBack:
			case <-e.T.Context().Done():
			}
		}
		return nil
	})
	m := holdMove(e, "crossed", 1)
	successor := e.AwaitPending(m.app, 1)[0]
	e.Annotate(&successor, corev1.PodDeletionCost, "-1")
	e.Must(e.TryStartPod(e.T.Context(), &successor))
	e.Eventually("the eviction is on its way", func() error { return harness.Want(asked.Load(), "the webhook has not been called") })
	const hash = appsv1.DefaultDeploymentUniqueLabelKey
	e.Label(&m.letGo[0], hash, m.originals[0].Labels[hash])
	e.AwaitDeleted(&successor)
	close(takenBack)
	e.AwaitFirstAttempt(m.node)
	e.ExpectReadyThroughout(m.history, m.app, 1)
}

// A scale-up that crosses a roll-back cannot be timed from outside, so the test makes the mark that it leaves.
func keptSurplusPodIsUnmarked(e *harness.Env) {
	e.AddNodes("kept", 1)
	app := e.Deploy(harness.App{Name: "service", Pool: "kept", Annotations: map[string]string{corev1.PodDeletionCost: "7"}})
	originals := e.Pods(app)
	mark := fmt.Sprintf(`{"rotation":"long-gone","pod":%q,"at":%s,"cost":"7"}`, originals[0].UID, harness.Quoted(time.Now()))
	e.Patch(originals[0].DeepCopy(), `metadata: {annotations: {%q: %q, %q: "-2147483648"}}`, v1alpha1.AnnotationSurplus, mark, corev1.PodDeletionCost)
	e.AwaitOriginals(app, originals)
}

func copiedMarkIsIgnored(e *harness.Env) {
	e.AddNodes("copied", 1)
	mark := `{"rotation":"long-gone","pod":"of-another-pod","at":"2026-01-01T00:00:00Z","hash":"abc"}`
	e.Deploy(harness.App{Name: "service", Pool: "copied", Annotations: map[string]string{v1alpha1.AnnotationLetGo: mark}})
	e.Holds("the pod is not patched", func() error { return e.Writes().Of(harness.PatchPod).On("copied").None() })
}
