package loops

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// windows keeps the status of MaintenanceWindows. No decision depends on it.
type windows struct {
	*shared
	loop   *Loop
	status *statusWriter
}

func newWindows(common *shared, status *statusWriter) *windows {
	w := &windows{shared: common, status: status}
	w.loop = newSingleKeyLoop("windows", w.reconcile)
	return w
}

func (w *windows) onChange(change snapshot.Change) {
	w.status.onChange(change)
	if change.Kind == snapshot.NodeRulesChanged {
		w.loop.wake(SingleKey, 0)
	}
}

func (w *windows) reconcile(context.Context) (time.Duration, error) {
	// 1. Read.
	var byName map[string]*policy.Window
	storedStatus := map[string]v1alpha1.MaintenanceWindowStatus{}
	w.Cache.Read(func(snap *snapshot.Snapshot) {
		byName = snap.Rules().Windows
		for name, window := range byName {
			storedStatus[name] = snapshot.Latest(snap, window.Object).Status
		}
	})

	// 2. Report.
	batch := w.status.newBatch(w.loop, w.Clock.Now())
	defer batch.finish()
	var wakeAt time.Time
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		validUntil := reportWindow(batch, byName[name], storedStatus[name])
		wakeAt = earliest(wakeAt, validUntil)
	}
	return w.until(wakeAt), nil
}

// reportWindow gives the time at which the status next changes, or zero if it never does.
func reportWindow(batch *statusBatch, window *policy.Window, stored v1alpha1.MaintenanceWindowStatus) (validUntil time.Time) {
	state := window.Calendar.At(batch.now)
	opens, closes := policy.NextChanges(window.Calendar, batch.now)
	status := v1alpha1.MaintenanceWindowStatus{Open: state.Open, NextOpen: optionalTime(opens), NextClose: optionalTime(closes)}

	draft := batch.newDraft(window.Object, stored.Observation, &status.Observation)
	reason, message := describeWindow(window, state)
	draft.setReady(window.Problems, reason, message)
	draft.Flag(v1alpha1.ConditionWarning, len(window.Warnings) > 0, "EitherDay", window.Warnings.String())
	submit(draft, stored, status)

	// The message names the active deny, which can change while the window stays closed.
	denyChanges := window.Calendar.DenyOnly().At(batch.now).Until
	return earliest(state.Until, denyChanges)
}

func describeWindow(window *policy.Window, state schedule.State) (reason, message string) {
	switch {
	case state.Open:
		return "Open", "the window is open"
	case len(window.Object.Spec.Allow) == 0:
		return "DenyOnly", "the window opens nothing; it only closes the policies that list it"
	case state.Deny != "":
		return "Closed", "deny " + state.Deny + " is active"
	}
	return "Closed", "the window is closed"
}
