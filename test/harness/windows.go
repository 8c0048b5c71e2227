package harness

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// In returns the first whole second that is at least d from now.
func In(d time.Duration) time.Time { return time.Now().Add(d + time.Second).Truncate(time.Second) }

// Quoted returns a time as a string in YAML or JSON.
func Quoted(t time.Time) string { return strconv.Quote(t.UTC().Format(time.RFC3339)) }

// Between returns a window's entry, as YAML.
func Between(start, end time.Time) string {
	const layout = "2006-01-02T15:04:05+00:00"
	return fmt.Sprintf("{start: %q, end: %q}", start.UTC().Format(layout), end.UTC().Format(layout))
}

// Window makes or edits a window so that it is open from start to end, but for the deny entries.
func (e *Env) Window(name string, start, end time.Time, deny ...string) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	e.Apply("kind: MaintenanceWindow\nmetadata: {name: %s}\nspec: {allow: [%s], deny: [%s]}", name, Between(start, end), strings.Join(deny, ", "))
	return Named[v1alpha1.MaintenanceWindow](name)
}

// OpensAt makes or edits a window so that it opens at start, for an hour.
func (e *Env) OpensAt(name string, start time.Time) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	return e.Window(name, start, start.Add(time.Hour))
}

// ClosesAt makes or edits a window so that it has been open for a while, until end.
func (e *Env) ClosesAt(name string, end time.Time) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	return e.Window(name, In(-time.Hour), end)
}

// OpenWindow makes or edits a window so that it is open for the next hour.
func (e *Env) OpenWindow(name string) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	return e.ClosesAt(name, In(time.Hour))
}

// Freeze is OpenWindow with a deny that lasts as long.
func (e *Env) Freeze(name string) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	start := In(-time.Hour)
	end := In(time.Hour)
	return e.Window(name, start, end, Between(start, end))
}

// CloseWindow makes or edits a window so that it is closed for the next hour.
func (e *Env) CloseWindow(name string) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	return e.OpensAt(name, In(time.Hour))
}
