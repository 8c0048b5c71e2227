// Package schedule turns cron lines, dates and a time zone into the intervals
// in which a maintenance window is open.
//
// An interval includes its start and excludes its end. A duration is elapsed
// time, but a deny of whole days lasts until the same time on the clock if that
// is later. A start that the clocks skip opens at the first instant after the
// gap; one that they repeat opens the first time only, unless its schedule runs
// in every hour of the day.
package schedule

import (
	"errors"
	"fmt"
	"slices"
)

// MaxDeny is the most deny entries that a window may have.
const MaxDeny = 128

const (
	maxAllow       = 32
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
type Entry struct {
	Name, Schedule, Duration, Start, End string
	// EveryWeeks keeps a Schedule to every so many weeks, counted both ways from the week of
	// the date WeekOf. Weeks start on Monday. Zero is every week.
	EveryWeeks int
	WeekOf     string
}

// FieldError is a fault in one field of a Spec.
type FieldError struct {
	// Field is a path such as "allow[0].schedule".
	Field string
	Err   error
}

// Error returns "field: cause".
func (entry *FieldError) Error() string { return entry.Field + ": " + entry.Err.Error() }

// Unwrap returns the cause.
func (entry *FieldError) Unwrap() error { return entry.Err }

// Compile checks a window's spec and returns its calendar. The name prefixes those of its denies.
// The error joins a *FieldError for each fault.
//
// A window has at most 32 allow and 128 deny entries, with 2,880 starts a day between them.
func Compile(name string, spec Spec) (*Calendar, error) {
	c := compiler{window: name}
	var err error
	c.zone.loc, err = LoadZone(spec.TimeZone)
	c.check("timeZone", err)
	allow := c.compileEntries("allow", spec.Allow, maxAllow)
	deny := c.compileEntries("deny", spec.Deny, MaxDeny)
	for _, r := range deny {
		r.followClockIfWholeDays()
	}
	if len(c.faults) > 0 {
		return nil, errors.Join(c.faults...)
	}
	return &Calendar{allowSets: [][]*rule{allow}, allows: allow, denies: deny, warnings: c.warnings}, nil
}

// Warnings returns what Compile accepted but the author may not have meant.
func (c *Calendar) Warnings() []*FieldError {
	warnings := slices.Clone(c.warnings)
	for i, warning := range warnings {
		warnings[i] = new(*warning)
	}
	return warnings
}

type compiler struct {
	window string
	zone   zone
	// starts counts the starts in a day of the entries so far.
	starts   int
	faults   []error
	warnings []*FieldError
}

// check records err, unless it is nil, as a fault of the field.
func (c *compiler) check(field string, err error) {
	if err != nil {
		c.faults = append(c.faults, &FieldError{Field: field, Err: err})
	}
}

func (c *compiler) warn(field string, warning error) {
	c.warnings = append(c.warnings, &FieldError{Field: field, Err: warning})
}

func (c *compiler) compileEntries(field string, entries []Entry, limit int) []*rule {
	if len(entries) > limit {
		c.check(field, fmt.Errorf("has %d entries, and the most is %d: split the window", len(entries), limit))
		return nil
	}
	rules := make([]*rule, len(entries))
	for i, entry := range entries {
		path := fmt.Sprintf("%s[%d]", field, i)
		r := &rule{name: c.window + "/" + path, zone: c.zone}
		if entry.Name != "" {
			r.name = c.window + "/" + entry.Name
		}
		recurs := entry.Schedule != "" || entry.Duration != ""
		dated := entry.Start != "" || entry.End != ""
		switch {
		case recurs == dated:
			c.check(path, errors.New("set either schedule and duration, or start and end"))
		case dated && entry.countsWeeks():
			c.check(path, errors.New("everyWeeks and weekOf are only for an entry with a schedule"))
		case recurs:
			c.compileRecurring(path, entry, r)
		default:
			c.compileDated(path, entry, r)
		}
		rules[i] = r
	}
	return rules
}

func (c *compiler) compileRecurring(path string, entry Entry, r *rule) {
	line, lineErr := parseCron(entry.Schedule)
	c.check(path+".schedule", lineErr)
	length, lengthErr := ParseDuration(entry.Duration)
	if lengthErr == nil && length == 0 {
		lengthErr = fmt.Errorf("%q covers no time: write a duration above zero", entry.Duration)
	}
	c.check(path+".duration", lengthErr)
	if lineErr != nil {
		return
	}

	c.countStarts(path+".schedule", len(line.startsInDay))
	if line.eitherDay() {
		c.warn(path+".schedule", fmt.Errorf("%q sets both day of month and day of week, so it starts on days that match either: for the first Monday of a month, write * and mon#1", entry.Schedule))
	}
	if line.weekdayStep != nil {
		c.warn(path+".schedule", line.weekdayStep)
	}
	if entry.countsWeeks() {
		c.compileWeeks(path, entry, line)
	}
	r.cron = line
	r.length = length
	if gap := line.longestGap(); line.everyDay && gap <= int64(length.Seconds()) {
		r.seamlessAfter = gap
	}
}

// countStarts adds an entry's starts to the window's. Only the entry that takes it over the limit gets a fault.
func (c *compiler) countStarts(field string, starts int) {
	wasWithinLimit := c.starts <= maxStartsInDay
	c.starts += starts
	if wasWithinLimit && c.starts > maxStartsInDay {
		c.check(field, fmt.Errorf("brings the window to %d starts a day, and the most is %d: use fewer starts with longer durations", c.starts, maxStartsInDay))
	}
}

func (c *compiler) compileDated(path string, entry Entry, r *rule) {
	start, startErr := parseEdge(entry.Start, c.zone, false)
	end, endErr := parseEdge(entry.End, c.zone, true)
	if startErr == nil && endErr == nil && !end.After(start) {
		endErr = fmt.Errorf("%q is not after the start, %q", entry.End, entry.Start)
	}
	c.check(path+".start", startErr)
	c.check(path+".end", endErr)
	r.dates = Interval{earlier(start, never), earlier(end, never)}
}
