// Package icalendar turns the events of an iCalendar file into the deny entries of a window.
//
// A freeze that is lost lets nodes go when they must not. So whatever cannot be converted is an error that names
// the event, and where a file can be read in two ways, the longer freeze is taken.
package icalendar

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	ics "github.com/arran4/golang-ical"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileSize is several times the export of a busy person's whole calendar.
const maxFileSize = 64 << 20

var lineEnd = regexp.MustCompile("\r+\n?")

// valuesWithoutSpaces are the properties in which a space can only be a slip, as at the end of a folded line.
var valuesWithoutSpaces = []string{"DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID"}

// Options say which part of a calendar to convert.
type Options struct {
	// Zone is where all-day events, and times with no zone, are read.
	Zone *time.Location
	// The freezes that overlap the time from From to To are converted, each of them whole.
	From, To time.Time
}

// Freeze is one occurrence of an event, or several that touch.
type Freeze struct {
	Name       string
	Start, End time.Time
	AllDay     bool
	// HasNoZone is set if it was read in the zone of the options.
	HasNoZone bool
}

// Calendar is a file that has been parsed.
type Calendar struct {
	parsed *ics.Calendar
	// Ignored names the kinds of item in it that are no events, such as tasks.
	Ignored []string
}

// Parse reads a file.
func Parse(in io.Reader) (*Calendar, error) {
	limited := http.MaxBytesReader(nil, io.NopCloser(in), maxFileSize)
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, fmt.Errorf("the file is over the limit of %d MiB: export a calendar that has only the freezes", maxFileSize>>20)
	}
	if err != nil {
		return nil, err
	}
	text = bytes.TrimSpace(lineEnd.ReplaceAll(text, []byte("\n")))
	capitals := bytes.ToUpper(text)
	switch {
	case !bytes.HasPrefix(capitals, []byte("BEGIN:VCALENDAR")):
		return nil, errors.New("this is no iCalendar file, which begins with BEGIN:VCALENDAR: export the calendar as .ics, and unpack it if it comes as a .zip")
	case !bytes.HasSuffix(capitals, []byte("END:VCALENDAR")):
		// The library would take what there is for the whole calendar.
		return nil, errors.New("the file does not end with END:VCALENDAR, so events may have been cut off: export it again")
	}
	parsed, err := ics.ParseCalendarWithOptions(bytes.NewReader(text), ics.WithPropertyParser(parseProperty))
	if err != nil {
		return nil, fmt.Errorf("this is not one iCalendar calendar: %w", err)
	}

	c := &Calendar{parsed: parsed}
	for _, component := range parsed.Components {
		if kind := ignoredKind(component); kind != "" && !slices.Contains(c.Ignored, kind) {
			c.Ignored = append(c.Ignored, kind)
		}
	}
	return c, nil
}

// parseProperty puts names into capitals. The format allows any case, but the library would pass over "rrule".
func parseProperty(line ics.ContentLine) (*ics.BaseProperty, error) {
	trimmed := strings.TrimSpace(string(line))
	if trimmed == "" {
		return nil, ics.ErrPropertySkipped
	}
	property, err := ics.ParseProperty(ics.ContentLine(trimmed))
	if err != nil || property == nil {
		return nil, cmp.Or(err, fmt.Errorf("%.60q has no value", trimmed))
	}
	// The library would pass over whatever stands before the first letter, and could so take an RRULE for something else.
	if !strings.HasPrefix(trimmed, property.IANAToken) {
		return nil, fmt.Errorf("%.60q does not begin with the name of a property", trimmed)
	}
	property.IANAToken = strings.ToUpper(property.IANAToken)
	if slices.Contains(valuesWithoutSpaces, property.IANAToken) {
		property.Value = strings.Join(strings.Fields(property.Value), "")
	}
	if property.IANAToken == "BEGIN" || property.IANAToken == "END" {
		property.Value = strings.ToUpper(property.Value)
	}
	parameters := map[string][]string{}
	for name, values := range property.ICalParameters {
		parameters[strings.ToUpper(name)] = values
	}
	property.ICalParameters = parameters
	return property, nil
}

func ignoredKind(component ics.Component) string {
	switch other := component.(type) {
	case *ics.VTodo:
		return "VTODO"
	case *ics.VJournal:
		return "VJOURNAL"
	case *ics.VBusy:
		return "VFREEBUSY"
	case *ics.GeneralComponent:
		return other.Token
	}
	return ""
}

// Zone gives the calendar's own time zone: the one that it names, or else the only one in which its events start.
// It gives nil if there is none that has an IANA name.
func (c *Calendar) Zone() *time.Location {
	for _, property := range c.parsed.CalendarProperties {
		if property.IANAToken == string(ics.PropertyXWRTimezone) {
			return namedLocation(property.Value)
		}
	}
	var names []string
	for _, event := range c.parsed.Events() {
		name := parameter(event.GetProperty(ics.ComponentPropertyDtStart), ics.ParameterTzid)
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) != 1 {
		return nil
	}
	return namedLocation(names[0])
}

// Freezes gives the freezes in order of start. Its error names each event that cannot be converted.
func (c *Calendar) Freezes(options Options) ([]Freeze, error) {
	r := newReader(c.parsed, options)
	var freezes []Freeze
	var faults []error
	for _, event := range c.parsed.Events() {
		found, err := r.freezesOf(event)
		if err != nil {
			faults = append(faults, fmt.Errorf("event %s: %w", describe(event), err))
		}
		freezes = append(freezes, found...)
	}
	return joinTouching(freezes), errors.Join(faults...)
}

// joinTouching makes one freeze of those that have the same name and no gap between them, since a window's entries are limited.
func joinTouching(freezes []Freeze) (joined []Freeze) {
	slices.SortFunc(freezes, func(a, b Freeze) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Name, b.Name), a.End.Compare(b.End))
	})
	lastOfName := map[string]int{}
	for _, freeze := range freezes {
		i, seen := lastOfName[freeze.Name]
		if !seen || joined[i].End.Before(freeze.Start) {
			lastOfName[freeze.Name] = len(joined)
			joined = append(joined, freeze)
			continue
		}
		if freeze.End.After(joined[i].End) {
			joined[i].End = freeze.End
			joined[i].AllDay = joined[i].AllDay && freeze.AllDay
		}
	}
	return joined
}

// value gives the text of a property, or "".
func value(component *ics.ComponentBase, name ics.ComponentProperty) string {
	if property := component.GetProperty(name); property != nil {
		return property.Value
	}
	return ""
}

// parameter gives a parameter of a property, which may be nil, or "".
func parameter(property *ics.IANAProperty, name ics.Parameter) string {
	if property == nil {
		return ""
	}
	return strings.Join(property.ICalParameters[string(name)], ",")
}

// describe names an event as a person would look for it in the calendar.
func describe(event *ics.VEvent) string {
	name := cmp.Or(value(&event.ComponentBase, ics.ComponentPropertySummary), event.Id())
	text := fmt.Sprintf("%.80q", name)
	if start := value(&event.ComponentBase, ics.ComponentPropertyDtStart); start != "" {
		text += " of " + start
	}
	return text
}
