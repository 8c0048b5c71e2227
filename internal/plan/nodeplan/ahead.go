package nodeplan

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

const (
	day = 24 * time.Hour
	// hardExpiry.ahead looks at the openings from aheadLookBack ago until aheadHorizon from now. Those that have
	// passed show since when a node has been due. The horizon is longer than any forecast.
	aheadLookBack = 35 * day
	aheadHorizon  = 400 * day

	// aheadSlack is how many times as long as usual each rotation is planned to take.
	aheadSlack = 1.5
	// A node is due from the start of its opening, but in a long one only this much before its turn: a share
	// of hardExpiry.after, up to a limit. No node is due ahead before it has lived for that share.
	aheadLeadShare = 0.1
	maxAheadLead   = day
)

// planAhead works out when hardExpiry.ahead makes each node due.
func (p *Planner) planAhead() {
	for _, state := range p.states {
		if owner := state.Policy; owner.Ahead && len(owner.Problems) == 0 {
			p.planAheadFor(owner, p.ownedBy(owner))
		}
	}
}

// planAheadFor gives each node the last turn that ends before its deadline, beginning with the youngest. The nodes
// that don't fit in an opening move to the one before it. A node's turn depends only on the younger ones, so it
// stays where it is while the older ones go.
func (p *Planner) planAheadFor(owner *policy.NodePolicy, owned []*Decision) {
	if len(owned) == 0 {
		return
	}
	if p.aheadAt == nil {
		p.aheadAt = map[*Decision]time.Time{}
	}
	slices.SortFunc(owned, func(a, b *Decision) int { return cmp.Or(b.born.Compare(a.born), cmp.Compare(b.Node.Name, a.Node.Name)) })

	// The range moves only once a day, so that the answers don't change with every pass.
	today := p.Now.Truncate(day)
	from := today.Add(-min(aheadLookBack, owner.HardAfter.Truncate(day)+day))
	horizon := today.Add(aheadHorizon)
	p.WakeAt(today.Add(day))

	share := time.Duration(float64(owner.HardAfter) * aheadLeadShare)
	turns := newLastTurns(p.usualPace(owner, owned), from, plan.Earlier(owned[0].born.Add(owner.HardAfter), horizon))
	for _, d := range owned {
		deadline := d.born.Add(owner.HardAfter)
		if deadline.After(horizon) {
			continue
		}
		earliest := plan.Later(turns.firstUsefulTime(d.born, owner.HardAfter), d.born.Add(share))
		dueAt := from
		if start, opening, found := turns.takeBefore(deadline, earliest); found {
			dueAt = plan.Later(opening.Start, start.Add(-min(share, maxAheadLead)))
		}
		p.aheadAt[d] = plan.Later(dueAt, earliest)
		// A rotation that has begun stays due, however the turns have moved since.
		if d.Grant != nil && d.Grant.Trigger == string(v1alpha1.TriggerHardExpiryAhead) {
			p.aheadAt[d] = plan.Earlier(p.aheadAt[d], d.Grant.At.Time)
		}
	}
}

// lastTurns hands out a policy's open time backwards, from the latest opening to the earliest.
type lastTurns struct {
	pace
	// openings are those that may still have a turn, in order.
	openings []schedule.Interval
	// earliestTaken is the start of the last turn that was handed out, or zero.
	earliestTaken time.Time
	// taken counts the turns that go against one maxPerWindow, by the start of the opening, whatever denies split it.
	taken map[time.Time]int
}

func newLastTurns(pace pace, from, until time.Time) *lastTurns {
	pace.interval = time.Duration(float64(pace.interval) * aheadSlack)
	return &lastTurns{pace: pace, openings: slices.Collect(pace.calendar.Intervals(from, until)), taken: map[time.Time]int{}}
}

// takeBefore hands out the last turn that ends by the deadline. It keeps a turn that begins before earliest, which
// the node could not use. Each deadline must be no later than the one before.
func (t *lastTurns) takeBefore(deadline, earliest time.Time) (start time.Time, opening schedule.Interval, found bool) {
	for ; len(t.openings) > 0; t.openings = t.openings[:len(t.openings)-1] {
		opening = t.openings[len(t.openings)-1]
		start = plan.Earlier(opening.End, deadline).Add(-t.length)
		if !t.earliestTaken.IsZero() {
			start = plan.Earlier(start, t.earliestTaken.Add(-t.interval))
		}
		if start.Before(opening.Start) {
			continue
		}
		whole, _ := t.calendar.Opening(start)
		if t.taken[whole.Start] >= t.maxPerOpening {
			continue
		}
		if !start.Before(earliest) {
			t.taken[whole.Start]++
			t.earliestTaken = start
		}
		return start, opening, true
	}
	return time.Time{}, schedule.Interval{}, false
}

// firstUsefulTime keeps a node from being replaced again and again before a closed stretch that is longer than a
// node's life. From this time on, its replacement would last until the next opening, or the node is half way to its deadline.
func (t *lastTurns) firstUsefulTime(born time.Time, life time.Duration) time.Time {
	halfWay := born.Add(life / 2)
	next, opens := t.calendar.Next(born.Add(life), t.length)
	if !opens {
		return halfWay
	}
	return plan.Earlier(halfWay, next.Start.Add(t.length-life))
}
