package icalendar

import (
	"fmt"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"
)

const (
	day        = 24 * time.Hour
	dateLayout = "20060102"
	timeLayout = "20060102T150405"
)

// moment is a date or a time as a calendar writes it.
type moment struct {
	// wall is what the clock shows, taken as if it were in UTC. Recurrence rules count in such readings.
	wall   time.Time
	zone   zone
	isDate bool
	// hasNoZone is set if zone is that of the options. inUTC is set for a time that ends in Z.
	hasNoZone, inUTC bool
}

func (m moment) instant() time.Time { return m.zone.instantOf(m.wall) }

// readMoment reads a property that an event must have once.
func (r *reader) readMoment(event *ics.VEvent, name ics.ComponentProperty) (moment, error) {
	moments, err := r.readMoments(event.GetProperties(name))
	if err != nil {
		return moment{}, err
	}
	if len(moments) != 1 {
		return moment{}, fmt.Errorf("it needs one %s, and has %d", name, len(moments))
	}
	return moments[0], nil
}

// readMoments reads properties that may each have a list.
func (r *reader) readMoments(properties []*ics.IANAProperty) (moments []moment, err error) {
	for _, property := range properties {
		for text := range strings.SplitSeq(property.Value, ",") {
			parsed, err := r.parseMoment(text, parameter(property, ics.ParameterTzid))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", property.IANAToken, err)
			}
			moments = append(moments, parsed)
		}
	}
	return moments, nil
}

// parseMoment takes a date, and a time with no zone, to be in the zone of the options. The library's own reader
// would take them to be in that of the machine.
func (r *reader) parseMoment(text, zoneName string) (moment, error) {
	local, inUTC := strings.CutSuffix(strings.ToUpper(strings.TrimSpace(text)), "Z")
	if date, err := time.Parse(dateLayout, local); err == nil {
		return moment{wall: date, zone: zoneOf(r.Zone), isDate: true, hasNoZone: true}, nil
	}
	wall, err := time.Parse(timeLayout, local)
	switch {
	case err != nil:
		return moment{}, fmt.Errorf("%q is not a date or a time, such as 20270109 or 20270109T100000", text)
	case inUTC:
		return moment{wall: wall, zone: zoneOf(time.UTC), inUTC: true}, nil
	case zoneName == "":
		return moment{wall: wall, zone: zoneOf(r.Zone), hasNoZone: true}, nil
	}
	named, err := r.findZone(zoneName)
	return moment{wall: wall, zone: named}, err
}

// furthestEast is how far ahead of UTC the clocks of New Zealand are in summer. Hawaii's are less than a day behind those.
const furthestEast = 13 * time.Hour

// date gives the day that a moment stands for in an all-day series. Outlook writes such a day as the instant of its
// midnight, in a zone that the file need not name.
func (m moment) date() time.Time {
	if m.inUTC {
		return m.wall.Add(furthestEast).Truncate(day)
	}
	return m.wall.Truncate(day)
}
