package icalendar

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"
	"github.com/teambition/rrule-go"
)

// maxOccurrences bounds the work on one rule. A daily event has had fewer since 1800.
const maxOccurrences = 100_000

// startsOf gives the starts of an event up to the end of the range, without those that were excluded, moved or cancelled.
func (r *reader) startsOf(event *ics.VEvent, first moment) ([]moment, error) {
	if event.HasProperty(ics.ComponentPropertyRecurrenceId) {
		return []moment{first}, nil
	}
	if event.HasProperty(ics.ComponentPropertyExrule) {
		return nil, errors.New("EXRULE cannot be converted: list the exceptions as EXDATE")
	}
	starts := []moment{first}
	for _, rule := range event.GetProperties(ics.ComponentPropertyRrule) {
		more, err := r.expand(rule.Value, first)
		if err != nil {
			return nil, fmt.Errorf("RRULE %q: %w", rule.Value, err)
		}
		starts = append(starts, more...)
	}
	added, err := r.readMoments(event.GetProperties(ics.ComponentPropertyRdate))
	if err != nil {
		return nil, err
	}
	for _, start := range added {
		starts = append(starts, asOccurrenceOf(first, start))
	}

	removed, err := r.readMoments(slices.Concat(event.GetProperties(ics.ComponentPropertyExdate), r.edited[event.Id()]))
	if err != nil {
		return nil, err
	}
	isRemoved := map[int64]bool{}
	for _, start := range removed {
		isRemoved[asOccurrenceOf(first, start).instant().Unix()] = true
	}
	return slices.DeleteFunc(starts, func(start moment) bool { return isRemoved[start.instant().Unix()] }), nil
}

// asOccurrenceOf gives the start that a moment names in a series. Programs write a date for a timed series, and a time for an all-day one.
func asOccurrenceOf(first, named moment) moment {
	if first.isDate == named.isDate {
		return named
	}
	timeOfDay := first.wall.Sub(first.wall.Truncate(day))
	first.wall = named.date().Add(timeOfDay)
	return first
}

// expand gives the starts of a recurrence rule up to the end of the range.
func (r *reader) expand(rule string, first moment) (starts []moment, err error) {
	// The rule counts in clock readings, which are less than a day from the instants that they stand for.
	end := r.To.Add(day)
	rule, untilText := cutUntil(rule)
	isPastUntil := func(moment) bool { return false }
	if untilText != "" {
		until, err := r.parseMoment(untilText, "")
		if err != nil {
			return nil, err
		}
		isPastUntil = func(start moment) bool { return isPast(start, until) }
	}
	option, err := rrule.StrToROption(rule)
	switch {
	case err != nil:
		return nil, err
	case option.Freq > rrule.DAILY:
		return nil, errors.New("it repeats more often than daily: write it as a deny entry with a schedule")
	}
	option.Dtstart = first.wall
	option.Until = end
	recurrence, err := rrule.NewRRule(*option)
	if err != nil {
		return nil, err
	}
	next := recurrence.Iterator()
	for wall, ok := next(); ok; wall, ok = next() {
		start := first
		start.wall = wall
		if isPastUntil(start) {
			break
		}
		if len(starts) == maxOccurrences {
			return nil, fmt.Errorf("it has over %d occurrences: write it as a deny entry with a schedule", maxOccurrences)
		}
		starts = append(starts, start)
	}
	return starts, nil
}

// cutUntil takes UNTIL out of a rule. It may be a date, or an instant in UTC, and the library would compare either with a clock reading.
func cutUntil(rule string) (rest, until string) {
	var parts []string
	for part := range strings.SplitSeq(strings.ToUpper(rule), ";") {
		if text, isUntil := strings.CutPrefix(part, "UNTIL="); isUntil {
			until = text
		} else if part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ";"), until
}

// isPast reports whether a start lies beyond a rule's UNTIL, which is itself included.
func isPast(start, until moment) bool {
	switch {
	case until.isDate:
		return start.wall.Truncate(day).After(until.wall)
	case !until.inUTC:
		return start.wall.After(until.wall)
	case !start.isDate:
		return start.instant().After(until.instant())
	case until.wall.Second() == 59:
		// This is the last second of the last day, and not its midnight.
		until.wall = until.wall.Add(time.Second - day)
	}
	return start.wall.After(until.date())
}
