package icalendar

import (
	"errors"
	"fmt"
	"slices"
	"time"

	ics "github.com/arran4/golang-ical"

	"github.com/ebbtide-dev/ebbtide/schedule"
)

// zone is a time zone that has an IANA name, or one that a file defines for itself.
type zone struct {
	name     string
	offsetAt func(instant time.Time) time.Duration
}

func zoneOf(location *time.Location) zone {
	return zone{name: location.String(), offsetAt: func(instant time.Time) time.Duration {
		_, seconds := instant.In(location).Zone()
		return time.Duration(seconds) * time.Second
	}}
}

// instantOf reads the clock as iCalendar prescribes: a reading that is repeated or skipped has the offset from before the change.
func (z zone) instantOf(wall time.Time) time.Time {
	before := z.offsetAt(wall.Add(-day))
	after := z.offsetAt(wall.Add(day))
	existsBefore := z.offsetAt(wall.Add(-before)) == before
	existsAfter := z.offsetAt(wall.Add(-after)) == after
	if existsAfter && !existsBefore {
		return wall.Add(-after)
	}
	return wall.Add(-before)
}

// namedLocation takes an IANA name or a Windows one. It gives nil for any other.
func namedLocation(name string) *time.Location {
	if location, err := schedule.LoadZone(name); err == nil && name != "" {
		return location
	}
	return ics.WindowsTimezoneToIANA(name)
}

// findZone prefers a name that is known to the file's own definition, which may be older than the last change of the law.
func (r *reader) findZone(name string) (zone, error) {
	if known, ok := r.zones[name]; ok {
		return known, nil
	}
	if location := namedLocation(name); location != nil {
		r.zones[name] = zoneOf(location)
		return r.zones[name], nil
	}
	for _, definition := range r.calendar.Timezones() {
		if value(&definition.ComponentBase, ics.ComponentPropertyTzid) != name {
			continue
		}
		changes, err := r.clockChanges(definition)
		if err != nil {
			return zone{}, fmt.Errorf("the file's definition of the time zone %q: %w", name, err)
		}
		r.zones[name] = zone{name: name, offsetAt: changes.offsetAt}
		return r.zones[name], nil
	}
	return zone{}, fmt.Errorf("%q is no IANA or Windows time zone, and the file does not define it: choose another for the event", name)
}

// clockChange is an instant from which a zone has another offset.
type clockChange struct {
	at       time.Time
	from, to time.Duration
}

// clockChanges are in order, and there is at least one.
type clockChanges []clockChange

func (changes clockChanges) offsetAt(instant time.Time) time.Duration {
	i, exact := slices.BinarySearchFunc(changes, instant, func(change clockChange, t time.Time) int { return change.at.Compare(t) })
	switch {
	case exact:
		return changes[i].to
	case i == 0:
		return changes[0].from
	}
	return changes[i-1].to
}

// clockChanges reads a definition such as Outlook's "Customized Time Zone". Each of its parts recurs as an event does.
func (r *reader) clockChanges(definition *ics.VTimezone) (changes clockChanges, err error) {
	for _, component := range definition.SubComponents() {
		part := &ics.VEvent{ComponentBase: ics.ComponentBase{Properties: component.UnknownPropertiesIANAProperties()}}
		from, fromErr := parseOffset(value(&part.ComponentBase, ics.ComponentProperty(ics.PropertyTzoffsetfrom)))
		to, toErr := parseOffset(value(&part.ComponentBase, ics.ComponentProperty(ics.PropertyTzoffsetto)))
		if err := errors.Join(fromErr, toErr); err != nil {
			return nil, err
		}
		// A change is dated by the clock as it was before. An event that starts in the range may end well after it.
		before := newReader(ics.NewCalendar(), Options{Zone: time.FixedZone("before", int(from.Seconds())), To: r.To.AddDate(1, 0, 0)})
		first, err := before.readMoment(part, ics.ComponentPropertyDtStart)
		if err != nil {
			return nil, err
		}
		starts, err := before.startsOf(part, first)
		if err != nil {
			return nil, err
		}
		for _, start := range starts {
			changes = append(changes, clockChange{at: start.instant(), from: from, to: to})
		}
	}
	if len(changes) == 0 {
		return nil, errors.New("it gives no offset from UTC")
	}
	slices.SortFunc(changes, func(a, b clockChange) int { return a.at.Compare(b.at) })
	return changes, nil
}

func parseOffset(text string) (time.Duration, error) {
	for _, layout := range []string{"-0700", "-070000"} {
		if parsed, err := time.Parse(layout, text); err == nil {
			_, seconds := parsed.Zone()
			return time.Duration(seconds) * time.Second, nil
		}
	}
	return 0, fmt.Errorf("%q is not an offset from UTC, such as +0100", text)
}
