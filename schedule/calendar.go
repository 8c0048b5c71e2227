package schedule

import (
	"iter"
	"slices"
	"time"
)

// Calendar says when one or more windows are open. It never changes, and is safe for concurrent use.
type Calendar struct {
	// It is open while each set has an active rule and no deny is active.
	allowSets [][]*rule
	denies    []*rule

	allows   []*rule
	warnings []*FieldError
	memo     memo
}

// Always returns a calendar that is always open.
func Always() *Calendar { return &Calendar{} }

// Union returns a calendar that is open while some allow of any of cs is
// active and no deny of any of them is. With no arguments it is never open.
func Union(cs ...*Calendar) *Calendar {
	if len(cs) == 1 {
		return cs[0] // with what it remembers
	}
	u := pool(cs)
	u.allowSets = [][]*rule{nil}
	for _, c := range cs {
		// (a and b) or c is (a or c) and (b or c). Always has no sets, and so leaves none.
		var sets [][]*rule
		for _, ours := range u.allowSets {
			for _, theirs := range c.allowSets {
				sets = append(sets, slices.Concat(ours, theirs))
			}
		}
		u.allowSets = sets
	}
	return u
}

// Intersect returns a calendar that is open while all of cs are.
func Intersect(cs ...*Calendar) *Calendar {
	if len(cs) == 1 {
		return cs[0]
	}
	all := pool(cs)
	for _, c := range cs {
		all.allowSets = append(all.allowSets, c.allowSets...)
	}
	return all
}

func pool(cs []*Calendar) *Calendar {
	p := &Calendar{}
	for _, c := range cs {
		p.allows, p.denies = appendNew(p.allows, c.allows), appendNew(p.denies, c.denies)
	}
	return p
}

// appendNew counts a shared holiday calendar once, however many windows bring it along.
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
	s := c.search(never, searchEffort)
	s.denies.cover(t, &s.work)
	good := never
	for i, deny := range s.denies.covers {
		if !deny.Start.After(t) {
			state.Deny, good = c.denies[i].name, earlier(good, deny.End)
			break
		}
		good = earlier(good, deny.Start)
	}
	state.Open, state.Until, state.Bound = s.run(t)
	good = earlier(good, state.Until)
	if state.Bound {
		good = earlier(good, retryAt(t, state.Until))
	}
	state.Until = zeroIfNever(state.Until)
	c.memo.keepState(Interval{t, good}, state)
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
	a, ok := c.memo.stretch(t, need)
	if !ok {
		a = c.findStretch(t, need)
		c.memo.keepStretch(need, a)
	}
	if !a.ok {
		return Interval{}, false
	}
	return Interval{later(a.found.Start, t), zeroIfNever(a.found.End)}, true
}

func (c *Calendar) findStretch(t time.Time, need time.Duration) stretchAnswer {
	found, ok, bound := c.search(never, searchEffort).stretch(t, need)
	good := never
	if bound {
		good = retryAt(t, found.End)
	}
	if bound && !ok {
		found, ok = c.datedStretch(found.End, need)
	}
	if ok && found.End.Before(never) {
		good = earlier(good, found.End.Add(-max(need, 0)))
	}
	return stretchAnswer{good: Interval{t, good}, found: found, ok: ok}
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
	left := searchEffort / 2
	for i := 0; i < len(starts) && left > 0; i++ {
		s := c.search(never, left/effort(len(starts)-i))
		if found, ok, _ := s.stretch(starts[i], need); ok {
			return found, true
		}
		left -= s.work
	}
	return Interval{}, false
}

func zeroIfNever(t time.Time) time.Time {
	if t.Before(never) {
		return t
	}
	return time.Time{}
}

// Intervals yields the open time from from to to, in order, merged and clipped.
// Its cost grows with the range.
func (c *Calendar) Intervals(from, to time.Time) iter.Seq[Interval] {
	return func(yield func(Interval) bool) {
		s := c.search(to, unbounded)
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
	type stream struct {
		Freeze
		search *search
	}
	return func(yield func(Freeze) bool) {
		var queue []stream
		advance := func(s stream) {
			var ok bool
			if s.Interval, ok, _ = s.search.stretch(s.End, 0); ok {
				i := len(queue)
				for i > 0 && queue[i-1].Start.After(s.Start) {
					i--
				}
				queue = slices.Insert(queue, i, s)
			}
		}
		for _, r := range c.denies {
			active := &Calendar{allowSets: [][]*rule{{r}}}
			advance(stream{Freeze{Interval{End: from.UTC()}, r.name}, active.search(to, unbounded)})
		}
		for len(queue) > 0 && yield(queue[0].Freeze) {
			head := queue[0]
			queue = queue[1:]
			advance(head)
		}
	}
}

// Opening returns a single opening of one allow entry, unmerged and whatever
// the denies say: of those active at t the one that ends last, or else the one
// that ended most recently. It returns false if none has begun. Always has none.
func (c *Calendar) Opening(t time.Time) (Interval, bool) {
	var best Interval
	found := false
	for _, r := range c.allows {
		o, ok := r.lastOpening(t)
		if ok && (!found || o.End.After(best.End) || o.End.Equal(best.End) && o.Start.Before(best.Start)) {
			best, found = o, true
		}
	}
	return best, found
}
