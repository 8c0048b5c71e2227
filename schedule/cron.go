package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// starBit is how robfig/cron marks a field written as *.
const starBit = 1 << 63

var descriptors = []string{"@hourly", "@daily", "@weekly", "@monthly"}

// A cronLine is a parsed schedule. It knows wall-clock readings only, and no zone.
type cronLine struct {
	spec *cron.SpecSchedule
	// A search looks starts up in these two tables, as stepping the library for each would
	// take too long. clock has those of one day, in seconds. months has the days as bits,
	// by the index in monthLengths and the weekday of the 1st.
	clock  []int64
	months [13][7]uint32

	lastDay             bool     // L
	nthWeekdays         [7]uint8 // bit n of [weekday] is weekday#n
	everyHour, everyDay bool
}

func parseCron(s string) (*cronLine, error) {
	c := &cronLine{}
	plain, err := c.rewrite(strings.Fields(strings.ToLower(s)))
	if err != nil {
		return nil, fmt.Errorf("%q: %w", s, err)
	}
	parsed, err := cron.ParseStandard(plain)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", s, err)
	}
	var ok bool
	if c.spec, ok = parsed.(*cron.SpecSchedule); !ok {
		return nil, fmt.Errorf("%q has no fixed times", s)
	}
	// A field that holds only L or weekday#n went to the library as a placeholder.
	if fields := strings.Fields(s); len(fields) == len(cronFields) {
		if strings.Trim(fields[dayOfMonth], "Ll,") == "" {
			c.spec.Dom = 0
		}
		if f := fields[dayOfWeek]; strings.Count(f, "#") > strings.Count(f, ",") {
			c.spec.Dow = 0
		}
	}
	var fires bool
	if fires, c.everyDay = c.tabulateDays(); !fires {
		return nil, fmt.Errorf("%q never fires: none of its months has such a day", s)
	}
	c.everyHour = bits.OnesCount64(c.spec.Hour&^starBit) == 24
	c.clock = startsOfDay(*c.spec)
	return c, nil
}

// rewrite turns our dialect into one that the library reads, keeping in c what it cannot say.
func (c *cronLine) rewrite(fields []string) (string, error) {
	switch {
	case len(fields) == 0:
		return "", errors.New(`is empty: write five fields, such as "0 9 * * mon-fri"`)
	case strings.HasPrefix(fields[0], "tz="), strings.HasPrefix(fields[0], "cron_tz="):
		return "", errors.New("a zone does not belong in the schedule: set timeZone")
	case fields[0] == "@every":
		return "", errors.New(`@every has no fixed start: write the times, such as "0 */6 * * *"`)
	case len(fields) == 1 && slices.Contains(descriptors, fields[0]):
		return fields[0], nil
	case fields[0][0] == '@':
		return "", fmt.Errorf("write five fields, or one of %s alone", strings.Join(descriptors, ", "))
	case len(fields) != len(cronFields):
		return "", fmt.Errorf("needs five fields (minute, hour, day of month, month, day of week; no seconds or year), not %d", len(fields))
	}
	for i, field := range cronFields {
		var err error
		if fields[i], err = c.rewriteField(i, fields[i]); err != nil {
			return "", fmt.Errorf("%s: %w", field.name, err)
		}
	}
	return strings.Join(fields, " "), nil
}

// startsOfDay steps the library through one day in UTC, where no clock changes.
func startsOfDay(spec cron.SpecSchedule) []int64 {
	const every = ^uint64(0)
	spec.Dom, spec.Month, spec.Dow, spec.Location = every, every, every, time.UTC
	var clock []int64
	for t := spec.Next(instant(-1)); t.Unix() < daySeconds; t = spec.Next(t.Add(time.Minute - time.Second)) {
		clock = append(clock, t.Unix())
	}
	return clock
}

// eitherDay reports whether both day fields are restricted, so that a day needs to match only one.
func (c *cronLine) eitherDay() bool { return (c.spec.Dom|c.spec.Dow)&starBit == 0 }

// monthLengths is indexed by month, with 0 for the February of a leap year.
var monthLengths = [13]int{29, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

// tabulateDays fills in c.months, and reports whether c starts on any day and on all.
func (c *cronLine) tabulateDays() (some, all bool) {
	all = true
	for kind, length := range monthLengths {
		listed := c.spec.Month&(1<<cmp.Or(kind, int(time.February))) != 0
		for first := range c.months[kind] {
			for date := 1; date <= length; date++ {
				if listed && c.startsOn(date, length, (first+date-1)%7) {
					c.months[kind][first] |= 1 << date
					some = true
				} else {
					all = false
				}
			}
		}
	}
	return some, all
}

func (c *cronLine) startsOn(date, monthLength, weekday int) bool {
	byDate := c.spec.Dom&(1<<date) != 0 || c.lastDay && date == monthLength
	byWeekday := c.spec.Dow&(1<<weekday) != 0 || c.nthWeekdays[weekday]&(1<<((date+6)/7)) != 0
	if c.eitherDay() {
		return byDate || byWeekday
	}
	return byDate && byWeekday
}

// days returns the days of a month on which c starts, as bits 1 to 31.
func (c *cronLine) days(year int, month time.Month) uint32 {
	if c.spec.Month&(1<<month) == 0 {
		return 0
	}
	kind := month
	if month == time.February && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		kind = 0
	}
	return c.months[kind][time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).Weekday()]
}

// longestGap returns the most seconds between two starts, if c starts every day.
func (c *cronLine) longestGap() int64 {
	var gap int64
	previous := c.clock[len(c.clock)-1] - daySeconds
	for _, start := range c.clock {
		gap, previous = max(gap, start-previous), start
	}
	return gap
}

// first returns the first start at or after wall. There is one, as parseCron saw c fire.
func (c *cronLine) first(wall int64) int64 {
	year, month, date := instant(wall).Date()
	days := c.days(year, month) >> date << date
	if days&(1<<date) != 0 {
		seconds := (wall%daySeconds + daySeconds) % daySeconds
		if i, _ := slices.BinarySearch(c.clock, seconds); i < len(c.clock) {
			return wall - seconds + c.clock[i]
		}
		days &^= 1 << date
	}
	for days == 0 {
		ahead := uint16(c.spec.Month) >> (month + 1) << (month + 1)
		if ahead == 0 {
			year, ahead = year+1, uint16(c.spec.Month)
		}
		month = time.Month(bits.TrailingZeros16(ahead))
		days = c.days(year, month)
	}
	return time.Date(year, month, bits.TrailingZeros32(days), 0, 0, 0, 0, time.UTC).Unix() + c.clock[0]
}
