package faults_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

var ledgerUpdates = call{method: http.MethodPut, path: "/ledgers"}

// denyInNewWords refuses every such call as a webhook would, with a text that differs each time.
func (n *network) denyInNewWords(c call, code int) *fault {
	var count atomic.Int64
	return n.add(&fault{call: c, act: func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		cluster.Refuse(w, code, fmt.Sprintf("a webhook denied the request: ticket %d", count.Add(1)))
	}})
}

// awaitLedgerCause waits until a policy waits for the ledger, with those words in the cause.
func awaitLedgerCause(e *harness.Env, policy client.Object, words ...string) {
	e.T.Helper()
	e.Eventually("policy "+policy.GetName()+" names the cause", func() error {
		waiting := e.AwaitCondition(policy, v1alpha1.ConditionWaiting, "True")
		return harness.Mentions(waiting.Reason+": "+waiting.Message, append(words, "LedgerNotReady", "cannot be written")...)
	})
}

// The steps share one ledger, and so run one after the other.
func TestStatusStaysTrueWhateverHappensToWrites(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.DetectRaces()
	n := startNetwork(e)
	e.OpenWindow("open")

	e.Step("a ledger that cannot be created is named, and no budget is lost by that", func(e *harness.Env) {
		refusal := n.refuse(call{method: http.MethodPost, path: "/ledgers"}, http.StatusServiceUnavailable)
		e.Pool("first", 1)
		e.Rotate("first", "{windows: [open], budget: {maxPerWindow: 1}}")
		e.FinishedPods("counted", 2)
		counted := e.CleanupPolicy("counted", "ttlAfterFinished: 0s, windows: [open], budget: {maxPerWindow: 2}")
		e.StartControllerVia(n.Proxy)
		awaitLedgerCause(e, harness.Named[v1alpha1.NodeRotationPolicy]("first"), "the proxy refuses")
		awaitLedgerCause(e, counted, "the proxy refuses")
		e.AwaitMetric(1, "ebbtide_nodes_blocked", "policy=first", "reason=LedgerNotReady")

		refusal.lift()
		e.AwaitPods("counted")
		e.AwaitPhase("first-1", v1alpha1.PhaseSucceeded)
		awaitNoGrants(e)
	})

	e.Step("writes that are refused back off, and show nothing as started", func(e *harness.Env) {
		refusal := n.denyInNewWords(ledgerUpdates, http.StatusConflict)
		e.Pool("second", 1)
		e.Rotate("second")
		e.AwaitBlocked("second", "second-1", "LedgerNotReady")
		policy := harness.Get[v1alpha1.NodeRotationPolicy](e, "second")
		e.Must(harness.Want(policy.Status.InFlight == 0, "the status is %+v", policy.Status))
		awaitLedgerCause(e, policy, "ticket")
		if tries := refusal.await(e, 5); tries[4].Sub(tries[0]) < 2*time.Second {
			e.T.Errorf("the controller tried at %v", tries)
		}

		refusal.lift()
		e.AwaitPhase("second-1", v1alpha1.PhaseSucceeded)
		awaitNoGrants(e)
	})

	e.Step("writes that hang are named while they do", func(e *harness.Env) {
		reservation := n.delay(call{method: http.MethodPut, path: "/ledgers", body: "pods:waiting/clean"})
		e.FinishedPods("waiting", 1)
		cleanup := e.CleanupPolicy("waiting", "ttlAfterFinished: 0s, windows: [open], budget: {maxPerWindow: 2}")
		reservation.await(e, 1)
		grant := n.delay(ledgerUpdates)
		e.Pool("third", 1)
		e.Rotate("third")
		grant.await(e, 1)

		// It takes a while for a write to count as hanging, which this step uses.
		e.Step("a late write to a status is put right", lateStatusWritesArePutRight)
		awaitLedgerCause(e, harness.Named[v1alpha1.NodeRotationPolicy]("third"), "has not answered")
		awaitLedgerCause(e, cleanup, "has not answered")
		e.AwaitMetric(1, "ebbtide_nodes_blocked", "policy=third", "reason=LedgerNotReady")

		reservation.lift()
		grant.lift()
		e.AwaitPods("waiting")
		e.AwaitPhase("third-1", v1alpha1.PhaseSucceeded)
	})

	e.Step("clean-up works at a second a request", func(e *harness.Env) {
		const pods = 40
		e.FinishedPods("slow", pods)
		var inFlight, mostInFlight atomic.Int64
		n.add(&fault{call: call{method: http.MethodDelete}, act: func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if now := inFlight.Add(1); now > mostInFlight.Load() {
				mostInFlight.Store(now)
			}
			defer inFlight.Add(-1)
			cluster.Delay(time.Second)(w, r, next)
		}})
		n.slowDown(call{}, time.Second)
		e.CleanupPolicy("slow", "ttlAfterFinished: 0s, windows: [open], budget: {maxPerWindow: 100}")
		e.AwaitPods("slow")
		e.Must(harness.Want(mostInFlight.Load() >= 8, "at most %d deletions were in flight at once", mostInFlight.Load()))
	})
}

func awaitNoGrants(e *harness.Env) {
	e.T.Helper()
	e.Eventually("the ledger has no grant", func() error {
		grants := harness.Get[ledger.Ledger](e, ledger.Name).Grants
		return harness.Want(len(grants) == 0, "it has %v", grants)
	})
}

func lateStatusWritesArePutRight(e *harness.Env) {
	const lateStatus = `{"status": {"conditions": [{"type": "Ready", "status": "False", "reason": "Late", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}]}}`
	overwrite := func(object client.Object) {
		e.Must(e.Client.Status().Patch(e.T.Context(), object, client.RawPatch(types.MergePatchType, []byte(lateStatus))))
	}
	writesTo := func(name string) harness.Requests {
		return e.Writes().On(name).Where(func(r harness.Request) bool { return r.Subresource == "status" })
	}
	e.AddNamespace("late")
	window := e.OpenWindow("late")
	pause := e.Pause("late", "late/clean")
	for _, object := range []client.Object{window, e.CleanupPolicy("late", "ttlAfterFinished: 1h"), harness.Named[v1alpha1.NodeRotationPolicy]("first"), pause} {
		e.AwaitCondition(object, v1alpha1.ConditionReady, "True")
		overwrite(object)
		e.AwaitCondition(object, v1alpha1.ConditionReady, "True")
	}

	// The test plays a live controller that disagrees, and then one that agrees but for the time of a transition.
	for range 2 {
		overwrite(pause)
		e.AwaitCondition(pause, v1alpha1.ConditionReady, "True")
	}
	var corrections harness.Requests
	e.Eventually("the audit log has the corrections", func() error {
		corrections = writesTo("late").Where(func(r harness.Request) bool { return r.Resource == "disruptionpauses" })
		return harness.Want(len(corrections) >= 4, "it has %v", corrections)
	})
	if last := len(corrections) - 1; corrections[last].Received.Sub(corrections[last-1].Received) < 2*time.Second {
		e.T.Errorf("the corrections do not slow down: %v", corrections)
	}

	e.Read(window)
	meta.FindStatusCondition(window.Status.Conditions, v1alpha1.ConditionReady).LastTransitionTime.Time = harness.In(-time.Hour)
	e.Must(e.Client.Status().Update(e.T.Context(), window))
	agreed := time.Now()
	e.Holds("nothing is written while nothing changes", func() error { return writesTo("late").After(agreed).None() })
}
