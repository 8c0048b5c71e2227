package schedule

import "time"

// effort counts the work of a search, so that its bound is the same on every machine.
// Looking at one rule is 1.
type effort int

const (
	cronEffort effort = 100
	// searchEffort takes a few daily schedules through several years.
	searchEffort effort = 600_000
	unbounded    effort = 1 << 62
)

// A cursor walks forward over the time that some of its rules cover.
type cursor struct {
	rules  []*rule
	covers []Interval // for each rule, its cover at an earlier time, good until it ends
	best   Interval
}

func newCursor(rules []*rule) *cursor {
	return &cursor{rules: rules, covers: make([]Interval, len(rules))}
}

// cover is rule.cover for any of the rules. t must not go back.
func (c *cursor) cover(t time.Time, work *effort) Interval {
	*work++
	if c.best.End.After(t) {
		return c.best
	}
	*work += effort(2 * len(c.rules))
	c.best = Interval{never, never}
	for i, r := range c.rules {
		if !c.covers[i].End.After(t) {
			c.covers[i] = r.cover(t, work)
		}
		next := c.covers[i]
		next.Start = later(next.Start, t)
		if order := next.Start.Compare(c.best.Start); order < 0 || order == 0 && next.End.After(c.best.End) {
			c.best = next
			if next.Start.Equal(t) && next.End.Unix()-t.Unix() > 366*daySeconds {
				break // far enough: the longest rules are also the dearest to look at
			}
		}
	}
	return c.best
}

// A search walks forward over a calendar, up to a time and up to an effort.
type search struct {
	allowSets    []*cursor
	denies       *cursor
	limit        time.Time
	work, budget effort
}

func (c *Calendar) search(limit time.Time, budget effort) *search {
	s := &search{denies: newCursor(c.denies), limit: earlier(limit.UTC(), never), budget: budget}
	for _, set := range c.allowSets {
		s.allowSets = append(s.allowSets, newCursor(set))
	}
	return s
}

func (s *search) spent() bool { return s.work >= s.budget }

// holds reports whether the calendar is open at t, and a later time before which that doesn't change.
func (s *search) holds(t time.Time) (open bool, until time.Time) {
	openUntil, closedUntil := never, t
	for _, set := range s.allowSets {
		allow := set.cover(t, &s.work)
		openUntil, closedUntil = earlier(openUntil, allow.End), later(closedUntil, allow.Start)
	}
	if deny := s.denies.cover(t, &s.work); deny.Start.After(t) {
		openUntil = earlier(openUntil, deny.Start)
	} else {
		closedUntil = later(closedUntil, deny.End)
	}
	if closedUntil.After(t) {
		return false, closedUntil
	}
	return true, openUntil
}

// run returns the state at t and when it changes, or the limit. If the
// budget runs out first, bound is set and until is how far it got.
func (s *search) run(t time.Time) (open bool, until time.Time, bound bool) {
	open, until = s.holds(t)
	for until.Before(s.limit) {
		still, next := s.holds(until)
		if still != open {
			return open, until, false
		}
		if until = next; s.spent() && until.Before(s.limit) {
			return open, until, true
		}
	}
	return open, s.limit, false
}

// stretch returns the first open stretch from t on that lasts for need. With
// none, its End is how far the search got; with one, bound says that it may go on.
func (s *search) stretch(t time.Time, need time.Duration) (found Interval, ok, bound bool) {
	for t.Before(s.limit) {
		open, until, bound := s.run(t)
		if open && bound {
			// Where a stretch ends matters too much to leave to what the way there has spared.
			s.budget += s.budget / 2
			if still, _ := s.holds(until); still {
				_, until, bound = s.run(until)
			} else {
				bound = false
			}
			s.budget = 0
		}
		if open && (until.Sub(t) >= need || until.Equal(never)) {
			return Interval{t, until}, true, bound
		}
		if t = until; s.spent() && t.Before(s.limit) {
			return Interval{t, t}, false, true
		}
	}
	return Interval{t, t}, false, false
}
