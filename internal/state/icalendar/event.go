package icalendar

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	ics "github.com/arran4/golang-ical"
	"github.com/sosodev/duration"
)

// reader converts the events of one calendar.
type reader struct {
	Options
	calendar *ics.Calendar
	// edited has, by the UID of a series, the RECURRENCE-IDs of its occurrences that were moved or cancelled.
	edited map[string][]*ics.IANAProperty
	zones  map[string]zone
}

func newReader(calendar *ics.Calendar, options Options) *reader {
	r := &reader{Options: options, calendar: calendar, edited: map[string][]*ics.IANAProperty{}, zones: map[string]zone{}}
	for _, event := range calendar.Events() {
		if id := event.GetProperty(ics.ComponentPropertyRecurrenceId); id != nil && event.Id() != "" {
			r.edited[event.Id()] = append(r.edited[event.Id()], id)
		}
	}
	return r
}

// freezesOf gives the occurrences of an event that overlap the range. One that was moved is an event of its own.
func (r *reader) freezesOf(event *ics.VEvent) ([]Freeze, error) {
	if parameter(event.GetProperty(ics.ComponentPropertyRecurrenceId), ics.ParameterRange) != "" {
		return nil, errors.New("it changes all later occurrences (RANGE), which cannot be converted: make those a series of their own")
	}
	if strings.EqualFold(value(&event.ComponentBase, ics.ComponentPropertyStatus), string(ics.ObjectStatusCancelled)) {
		return nil, nil
	}
	first, err := r.readMoment(event, ics.ComponentPropertyDtStart)
	if err != nil {
		return nil, err
	}
	length, err := r.lengthOf(event, first)
	if err != nil {
		return nil, err
	}
	starts, err := r.startsOf(event, first)
	if err != nil {
		return nil, err
	}

	name := value(&event.ComponentBase, ics.ComponentPropertySummary)
	var freezes []Freeze
	for _, start := range starts {
		freeze := Freeze{Name: name, Start: start.instant(), End: length.endFrom(start), AllDay: start.isDate && length.isWholeDays(), HasNoZone: start.hasNoZone}
		hasEnded := !freeze.End.After(r.From) && freeze.Start.Before(r.From)
		switch {
		case hasEnded || !freeze.Start.Before(r.To):
		case !freeze.End.After(freeze.Start):
			return nil, errors.New("it does not end after its start, so it would freeze nothing: give it an end, or delete it")
		case !utf8.ValidString(name):
			return nil, errors.New("its title is not in UTF-8: save the file as UTF-8")
		default:
			freezes = append(freezes, freeze)
		}
	}
	return freezes, nil
}

// length is how long each occurrence lasts. A freeze from Friday 18:00 to Monday 08:00 ends at 08:00 in the week of a
// clock change too, so the part that is read off the clock is kept apart from the part that elapses.
type length struct{ onClock, elapsed time.Duration }

func (l length) isWholeDays() bool { return l.onClock%day == 0 && l.elapsed == 0 }

func (l length) endFrom(start moment) time.Time {
	return start.zone.instantOf(start.wall.Add(l.onClock)).Add(l.elapsed)
}

func (r *reader) lengthOf(event *ics.VEvent, start moment) (length, error) {
	var found length
	var err error
	switch {
	case event.HasProperty(ics.ComponentPropertyDtEnd):
		found, err = r.lengthUntilEnd(event, start)
	case event.HasProperty(ics.ComponentPropertyDuration):
		found, err = parseLength(value(&event.ComponentBase, ics.ComponentPropertyDuration))
	}
	// An all-day event with no end lasts for its day. Some programs write its own date as the end.
	if start.isDate && found == (length{}) {
		found.onClock = day
	}
	return found, err
}

func (r *reader) lengthUntilEnd(event *ics.VEvent, start moment) (length, error) {
	end, err := r.readMoment(event, ics.ComponentPropertyDtEnd)
	switch {
	case err != nil:
		return length{}, err
	case end.isDate != start.isDate:
		return length{}, errors.New("one of DTSTART and DTEND is a date and the other a time: write both in the same way")
	case end.zone.name != start.zone.name:
		return length{elapsed: end.instant().Sub(start.instant())}, nil
	}
	return length{onClock: end.wall.Sub(start.wall)}, nil
}

func parseLength(text string) (length, error) {
	parsed, err := duration.Parse(strings.TrimPrefix(strings.ToUpper(text), "+"))
	if err != nil || parsed.Negative || parsed.Years != 0 || parsed.Months != 0 {
		return length{}, fmt.Errorf("DURATION %q cannot be read: write weeks, days or hours, such as P2D or PT4H", text)
	}
	days := duration.Duration{Weeks: parsed.Weeks, Days: parsed.Days}
	return length{onClock: days.ToTimeDuration(), elapsed: parsed.ToTimeDuration() - days.ToTimeDuration()}, nil
}
