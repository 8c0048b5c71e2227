// Package schedule turns cron lines, dates and a time zone into the intervals
// in which a maintenance window is open.
//
// An interval includes its start and excludes its end. A duration is elapsed
// time. A start that the clocks skip opens at the first instant after the gap;
// one that they repeat opens the first time only, unless its schedule runs in
// every hour of the day.
package schedule

import (
	"errors"
	"fmt"
	"slices"
)

const (
	maxAllow       = 32
	maxDeny        = 128
	maxStartsInDay = 2880
)

// Spec describes one window.
type Spec struct {
	// TimeZone is an IANA name. Empty means UTC.
	TimeZone    string
	Allow, Deny []Entry
}

// Entry is either recurring (Schedule and Duration) or dated (Start and End).
// Start and End are RFC 3339, or a local time or date; a date as End includes that day.
type Entry struct{ Name, Schedule, Duration, Start, End string }

// FieldError is a fault in one field of a Spec.
type FieldError struct {
	// Field is a path such as "allow[0].schedule".
	Field string
	Err   error
}

// Error returns "field: cause".
func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }

// Unwrap returns the cause.
func (e *FieldError) Unwrap() error { return e.Err }

// Compile checks a window's spec and returns its calendar. The name prefixes those of its denies.
// The error joins a *FieldError for each fault.
//
// A window has at most 32 allow and 128 deny entries, with 2,880 starts a day between them.
func Compile(name string, spec Spec) (*Calendar, error) {
	c := compiler{window: name}
	var err error
	c.zone, err = loadZone(spec.TimeZone)
	c.check("timeZone", err)
	allow := c.list("allow", spec.Allow, maxAllow)
	deny := c.list("deny", spec.Deny, maxDeny)
	if len(c.faults) > 0 {
		return nil, errors.Join(c.faults...)
	}
	return &Calendar{allowSets: [][]*rule{allow}, allows: allow, denies: deny, warnings: c.warnings}, nil
}

// Warnings returns what Compile accepted but the author may not have meant.
func (c *Calendar) Warnings() []*FieldError {
	warnings := slices.Clone(c.warnings)
	for i, w := range warnings {
		warnings[i] = new(*w)
	}
	return warnings
}

type compiler struct {
	window   string
	zone     zone
	starts   int
	faults   []error
	warnings []*FieldError
}

func (c *compiler) check(field string, err error) bool {
	if err != nil {
		c.faults = append(c.faults, &FieldError{field, err})
	}
	return err == nil
}

func (c *compiler) list(field string, entries []Entry, limit int) []*rule {
	if len(entries) > limit {
		c.check(field, fmt.Errorf("has %d entries, and the most is %d: split the window", len(entries), limit))
		return nil
	}
	rules := make([]*rule, len(entries))
	for i, e := range entries {
		path := fmt.Sprintf("%s[%d]", field, i)
		r := &rule{name: c.window + "/" + path, zone: c.zone}
		if e.Name != "" {
			r.name = c.window + "/" + e.Name
		}
		switch recurs, dated := e.Schedule+e.Duration != "", e.Start+e.End != ""; {
		case recurs == dated:
			c.check(path, errors.New("set either schedule and duration, or start and end"))
		case recurs:
			c.recurring(path, e, r)
		default:
			c.dated(path, e, r)
		}
		rules[i] = r
	}
	return rules
}

func (c *compiler) recurring(path string, e Entry, r *rule) {
	var err error
	r.cron, err = parseCron(e.Schedule)
	parsed := c.check(path+".schedule", err)
	if r.length, err = ParseDuration(e.Duration); err == nil && r.length == 0 {
		err = fmt.Errorf("%q covers no time: write a duration above zero", e.Duration)
	}
	c.check(path+".duration", err)
	if !parsed {
		return
	}
	before := c.starts
	if c.starts += len(r.cron.clock); c.starts > maxStartsInDay && before <= maxStartsInDay {
		c.check(path+".schedule", fmt.Errorf("brings the window to %d starts a day, and the most is %d: use fewer starts with longer durations", c.starts, maxStartsInDay))
	}
	if r.cron.eitherDay() {
		c.warnings = append(c.warnings, &FieldError{path + ".schedule", fmt.Errorf(
			"%q sets both day of month and day of week, so it starts on days that match either: for the first Monday of a month, write * and mon#1", e.Schedule)})
	}
	if gap := r.cron.longestGap(); r.cron.everyDay && gap <= int64(r.length.Seconds()) {
		r.seamlessAfter = gap
	}
}

func (c *compiler) dated(path string, e Entry, r *rule) {
	start, startErr := parseEdge(e.Start, c.zone, false)
	end, endErr := parseEdge(e.End, c.zone, true)
	if startErr == nil && endErr == nil && !end.After(start) {
		endErr = fmt.Errorf("%q is not after the start, %q", e.End, e.Start)
	}
	c.check(path+".start", startErr)
	c.check(path+".end", endErr)
	r.dates = Interval{earlier(start, never), earlier(end, never)}
}
