package nodeplan

import (
	"cmp"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/budgets"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// timetable hands out a policy's open time to one node after another.
type timetable struct {
	pace

	nextStart time.Time
	// opening is the open stretch that is being filled.
	opening schedule.Interval
	// started counts the rotations that go against maxPerWindow until countEnds. A deny doesn't end that count.
	started   int
	countEnds time.Time
	// closed is set once it is known that no more rotations can start.
	closed bool
}

func (p *Planner) newTimetable(owner *policy.NodePolicy, pace pace) *timetable {
	table := &timetable{pace: pace, nextStart: p.Now, closed: pace.stopped}
	for _, pause := range p.Rules.Pauses {
		if pause.Covers(v1alpha1.TargetNodes, owner.Name) {
			end := cmp.Or(pause.Until, p.Now.Add(PauseHorizon))
			table.nextStart = plan.Later(table.nextStart, end)
		}
	}
	return table
}

// allowFor enters the rotations that are in flight, and the count of the present opening, which may be nil.
func (t *timetable) allowFor(inFlight int, spend *ledger.Spend) {
	t.nextStart = t.nextStart.Add(time.Duration(inFlight) * t.interval)
	if spend != nil {
		t.started = spend.Used()
		t.countEnds = spend.OpeningEnd.Time
	}
}

// add enters a rotation at the first free time from due on, and gives its end. If that would be past the
// deadline, it enters nothing and gives zero.
func (t *timetable) add(due, deadline time.Time) time.Time {
	lastStart := deadline.Add(-t.length)
	start := plan.Later(t.nextStart, due)
	if t.closed || start.After(lastStart) {
		return time.Time{}
	}
	isLimited := t.maxPerOpening != budgets.Unlimited
	if isLimited && t.started >= t.maxPerOpening {
		start = plan.Later(start, t.countEnds)
	}
	if !t.fitsOpening(start) {
		opening, found := t.calendar.Next(start, t.length)
		t.opening = opening
		t.closed = !found
	}
	start = plan.Later(start, t.opening.Start)
	if t.closed || start.After(lastStart) {
		return time.Time{}
	}
	t.nextStart = start.Add(t.interval)
	if isLimited {
		t.count(start)
	}
	return start.Add(t.length)
}

func (t *timetable) count(start time.Time) {
	if !start.Before(t.countEnds) {
		whole, _ := t.calendar.Opening(start)
		t.countEnds = whole.End
		t.started = 0
	}
	t.started++
}

// fitsOpening reports whether a rotation that starts then would end within the opening that is being filled.
func (t *timetable) fitsOpening(start time.Time) bool {
	if t.opening.Start.IsZero() {
		return false
	}
	if t.opening.End.IsZero() {
		return true
	}
	return start.Before(t.opening.End) && !start.Add(t.length).After(t.opening.End)
}
