package policy

import (
	"errors"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// Window is a compiled MaintenanceWindow.
type Window struct {
	Object   *v1alpha1.MaintenanceWindow
	Problems Problems
	Warnings Problems
	// Calendar is never open if there are Problems.
	Calendar *schedule.Calendar
}

// CompileWindow compiles a MaintenanceWindow.
func CompileWindow(object *v1alpha1.MaintenanceWindow) *Window {
	w := &Window{Object: object, Calendar: neverOpen()}
	calendar, err := schedule.Compile(object.Name, schedule.Spec{
		TimeZone: object.Spec.TimeZone,
		Allow:    scheduleEntries(object.Spec.Allow),
		Deny:     scheduleEntries(object.Spec.Deny),
	})
	if err != nil {
		w.Problems = fieldProblems(err)
		return w
	}
	w.Calendar = calendar
	for _, warning := range calendar.Warnings() {
		w.Warnings = append(w.Warnings, fieldProblems(warning)...)
	}
	return w
}

func neverOpen() *schedule.Calendar { return schedule.Union() }

func scheduleEntries(in []v1alpha1.WindowEntry) []schedule.Entry {
	out := make([]schedule.Entry, len(in))
	for i, e := range in {
		out[i] = schedule.Entry{
			Name:       e.Name,
			Schedule:   e.Schedule,
			Duration:   string(e.Duration),
			EveryWeeks: int(e.EveryWeeks),
			WeekOf:     e.WeekOf,
			Start:      e.Start,
			End:        e.End,
		}
	}
	return out
}

func fieldProblems(err error) (problems Problems) {
	var joined interface{ Unwrap() []error }
	var field *schedule.FieldError
	switch {
	case errors.As(err, &joined):
		for _, each := range joined.Unwrap() {
			problems = append(problems, fieldProblems(each)...)
		}
	case errors.As(err, &field):
		problems = Problems{{Field: "spec." + field.Field, Message: field.Err.Error()}}
	default:
		problems = Problems{{Field: "spec", Message: err.Error()}}
	}
	return problems
}

// Hours is a list of windows, taken together.
type Hours struct {
	Names []string
	// Problem says which window is missing or invalid. Every calendar here is then closed.
	Problem string
	// Missing is set if that window does not exist.
	Missing bool
	// Calendar is open while some allow is active and no deny is.
	Calendar *schedule.Calendar
	// Undenied is open while no deny is active.
	Undenied *schedule.Calendar
	// HasOpenings is whether some real window has an allow entry, for maxPerWindow to count by.
	HasOpenings bool
}

func resolveHours(names []string, windows map[string]*Window) *Hours {
	h := &Hours{Names: names}
	var parts []*schedule.Calendar
	for _, name := range names {
		w := windows[name]
		switch {
		case name == v1alpha1.WindowAlways:
			parts = append(parts, schedule.Always())
		case w == nil:
			h.Problem = "window " + name + " does not exist"
			h.Missing = true
		case len(w.Problems) > 0:
			h.Problem = "window " + name + " is invalid: " + w.Problems.String()
		default:
			parts = append(parts, w.Calendar)
			h.HasOpenings = h.HasOpenings || len(w.Object.Spec.Allow) > 0
		}
		if h.Problem != "" {
			h.Calendar = neverOpen()
			h.Undenied = neverOpen()
			return h
		}
	}
	h.Calendar = schedule.Union(parts...)
	h.Undenied = h.Calendar.DenyOnly()
	return h
}

// appendProblems adds what is wrong with the windows to a policy's own problems, which it leaves unchanged.
func (h *Hours) appendProblems(own Problems, countsOpenings bool) Problems {
	all := slices.Clip(own)
	switch {
	case h.Problem != "":
		all = append(all, Problem{Field: "spec.windows", Message: h.Problem})
	case countsOpenings && !h.HasOpenings:
		all = append(all, Problem{Field: "spec.budget.maxPerWindow", Message: "needs a window with an allow entry, to count by"})
	}
	return all
}

// NextChanges gives the times at which a calendar next opens and next closes. Either is zero if it is not in sight.
func NextChanges(calendar *schedule.Calendar, now time.Time) (opens, closes time.Time) {
	searchFrom := now
	if state := calendar.At(now); state.Open {
		if state.Bound || state.Until.IsZero() {
			return time.Time{}, time.Time{}
		}
		closes = state.Until
		searchFrom = closes
	}
	next, ok := calendar.Next(searchFrom, 0)
	if !ok {
		return time.Time{}, closes
	}
	// Where the search stopped early, next.End is only how far it got.
	if closes.IsZero() && !calendar.At(next.Start).Bound {
		closes = next.End
	}
	return next.Start, closes
}
