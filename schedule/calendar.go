package schedule

import (
	"iter"
	"slices"
	"time"
)

// Calendar says when one or more windows are open. It never changes, and is safe for concurrent use.
type Calendar struct {
	// The calendar is open while each of allowSets has an active rule, and no deny is active.
	allowSets [][]*rule
	denies    []*rule

	// allows has every allow rule once, for Opening.
	allows   []*rule
	warnings []*FieldError
	memo     memo
}

// Always returns a calendar that is always open.
func Always() *Calendar { return &Calendar{} }

// Union returns a calendar that is open while some allow of any of the calendars is
// active and no deny of any of them is. With no arguments it is never open.
func Union(calendars ...*Calendar) *Calendar {
	if len(calendars) == 1 {
		return calendars[0] // The calendar itself keeps the answers that it has cached.
	}
	union := withRulesOf(calendars)
	union.allowSets = [][]*rule{nil}
	for _, c := range calendars {
		// A calendar is an "and" of sets, each of which is an "or" of rules. Joining each of our sets with each of
		// theirs keeps that form, as (a and b) or c is (a or c) and (b or c). Always has no sets, and so leaves none.
		var sets [][]*rule
		for _, ours := range union.allowSets {
			for _, theirs := range c.allowSets {
				sets = append(sets, slices.Concat(ours, theirs))
			}
		}
		union.allowSets = sets
	}
	return union
}

// Intersect returns a calendar that is open while all of the calendars are.
func Intersect(calendars ...*Calendar) *Calendar {
	if len(calendars) == 1 {
		return calendars[0]
	}
	all := withRulesOf(calendars)
	for _, c := range calendars {
		all.allowSets = append(all.allowSets, c.allowSets...)
	}
	return all
}

// withRulesOf returns a calendar with the allows and denies of all the others, and no allowSets yet.
func withRulesOf(calendars []*Calendar) *Calendar {
	combined := &Calendar{}
	for _, c := range calendars {
		combined.allows = appendNew(combined.allows, c.allows)
		combined.denies = appendNew(combined.denies, c.denies)
	}
	return combined
}

// appendNew leaves out the rules that are there already, as when several windows share one holiday calendar.
func appendNew(rules, more []*rule) []*rule {
	known := rules
	for _, r := range more {
		if !slices.Contains(known, r) {
			rules = append(rules, r)
		}
	}
	return rules
}

// DenyOnly returns a calendar that is open whenever none of c's denies is active.
func (c *Calendar) DenyOnly() *Calendar {
	c.memo.denyOnce.Do(func() { c.memo.denyOnly = &Calendar{denies: c.denies} })
	return c.memo.denyOnly
}

// AllowOnly returns a calendar that is open whenever c would be if it had no denies.
func (c *Calendar) AllowOnly() *Calendar {
	c.memo.allowOnce.Do(func() { c.memo.allowOnly = &Calendar{allowSets: c.allowSets, allows: c.allows} })
	return c.memo.allowOnly
}

// State is a calendar at one moment.
type State struct {
	Open bool
	// Until is when Open next changes, and zero if it never does.
	Until time.Time
	// Bound says that the search stopped early: nothing changes before Until, so look again then.
	Bound bool
	// Deny names an active deny, as "window/entryName" or "window/deny[1]".
	Deny string
}

// At returns the state at t.
func (c *Calendar) At(t time.Time) State {
	t = t.UTC()
	if state, ok := c.memo.state(t); ok {
		return state
	}
	var state State
	var validUntil time.Time
	s := c.newSearch(never, searchEffort)
	state.Deny, validUntil = s.findDeny(t)
	state.Open, state.Until, state.Bound = s.nextChange(t)
	validUntil = earlier(validUntil, state.Until)
	if state.Bound {
		validUntil = earlier(validUntil, retryAt(t, state.Until))
	}
	state.Until = zeroIfNever(state.Until)
	c.memo.keepState(Interval{t, validUntil}, state)
	return state
}

// Next returns the first open stretch from t on that has at least need left.
// Its End is zero if it never closes. If it outlasts the search, End is as far
// as the search got.
//
// The search is bounded. It sees years ahead for daily schedules and less for
// denser ones, and beyond that it looks only at the dated allow entries.
func (c *Calendar) Next(t time.Time, need time.Duration) (Interval, bool) {
	t = t.UTC()
	answer, cached := c.memo.stretch(t, need)
	if !cached {
		answer = c.findStretch(t, need)
		c.memo.keepStretch(need, answer)
	}
	if !answer.ok {
		return Interval{}, false
	}
	return Interval{later(answer.found.Start, t), zeroIfNever(answer.found.End)}, true
}

func (c *Calendar) findStretch(t time.Time, need time.Duration) stretchAnswer {
	found, ok, bound := c.newSearch(never, searchEffort).stretch(t, need)
	validUntil := never
	if bound {
		validUntil = retryAt(t, found.End)
	}
	if bound && !ok {
		found, ok = c.datedStretch(found.End, need)
	}
	if ok && found.End.Before(never) {
		lastStart := found.End.Add(-max(need, 0))
		validUntil = earlier(validUntil, lastStart)
	}
	return stretchAnswer{valid: Interval{t, validUntil}, found: found, ok: ok}
}

// datedStretch looks briefly at each dated allow that a search stopped short of.
func (c *Calendar) datedStretch(from time.Time, need time.Duration) (Interval, bool) {
	var starts []time.Time
	for _, r := range slices.Concat(c.allowSets...) {
		if r.cron == nil && r.dates.End.After(from) {
			starts = append(starts, later(r.dates.Start, from))
		}
	}
	slices.SortFunc(starts, time.Time.Compare)
	left := datedSearchEffort
	for i := 0; i < len(starts) && left > 0; i++ {
		share := left / effort(len(starts)-i)
		s := c.newSearch(never, share)
		if found, ok, _ := s.stretch(starts[i], need); ok {
			return found, true
		}
		left -= s.work
	}
	return Interval{}, false
}

// Intervals yields the open time from from to to, in order, merged and clipped.
// Its cost grows with the range.
func (c *Calendar) Intervals(from, to time.Time) iter.Seq[Interval] {
	return func(yield func(Interval) bool) {
		s := c.newSearch(to, unbounded)
		for t := from.UTC(); ; {
			found, ok, _ := s.stretch(t, 0)
			if !ok || !yield(found) {
				return
			}
			t = found.End
		}
	}
}

// Freeze is a stretch in which one deny is active.
type Freeze struct {
	Interval
	// Name is as in State.Deny.
	Name string `json:"name"`
}

// Denies yields the active time of each deny from from to to, clipped, in order of start.
func (c *Calendar) Denies(from, to time.Time) iter.Seq[Freeze] {
	return func(yield func(Freeze) bool) {
		var queue freezeQueue
		for _, deny := range c.denies {
			whileActive := &Calendar{allowSets: [][]*rule{{deny}}}
			queue = queue.withNext(deny.name, whileActive.newSearch(to, unbounded), from.UTC())
		}
		for len(queue) > 0 {
			first := queue[0]
			if !yield(first.Freeze) {
				return
			}
			queue = queue[1:].withNext(first.Name, first.search, first.End)
		}
	}
}

// freezeQueue has the next freeze of each deny, in order of start.
type freezeQueue []queuedFreeze

type queuedFreeze struct {
	Freeze
	// search finds the later freezes of the same deny.
	search *search
}

// withNext adds a deny's first freeze from t on, if it has one. It goes behind those that start at the same time.
func (q freezeQueue) withNext(name string, s *search, t time.Time) freezeQueue {
	found, ok, _ := s.stretch(t, 0)
	if !ok {
		return q
	}
	i := len(q)
	for i > 0 && q[i-1].Start.After(found.Start) {
		i--
	}
	return slices.Insert(q, i, queuedFreeze{Freeze: Freeze{Interval: found, Name: name}, search: s})
}

// Opening returns a single opening of one allow entry, unmerged and whatever
// the denies say: of those active at t the one that ends last, or else the one
// that ended most recently. It returns false if none has begun. Always has none.
func (c *Calendar) Opening(t time.Time) (Interval, bool) {
	var best Interval
	found := false
	for _, r := range c.allows {
		opening, ok := r.lastOpening(t)
		if ok && (!found || opening.outlasts(best)) {
			best = opening
			found = true
		}
	}
	return best, found
}
