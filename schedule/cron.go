package schedule

import (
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

var descriptors = []string{"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"}

// A cronLine is a parsed schedule. It knows wall-clock readings only, and no zone.
type cronLine struct {
	spec *cron.SpecSchedule
	// Asking the library for each start would take too long, so a search looks them up in two tables.
	// startsInDay has the starts of one day, in seconds from midnight.
	startsInDay []int64
	// daysInMonth has the days with starts, as bits. It goes by the index in monthLengths, and then by the weekday of the 1st.
	daysInMonth [13][7]uint32

	lastDay             bool     // L
	nthWeekdays         [7]uint8 // bit n of [weekday] is weekday#n, and bit lastOfMonth is weekday#L
	everyHour, everyDay bool
	weeks               weekCycle
	// weekdayStep is the warning for a step in the day of week, or nil.
	weekdayStep error
}

const lastOfMonth = 0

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
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("%q has no fixed times", s)
	}
	c.spec = spec
	c.clearPlaceholders(strings.Fields(s))
	someDay, everyDay := c.tabulateDays()
	if !someDay {
		return nil, fmt.Errorf("%q never fires: none of its months has such a day", s)
	}
	c.everyDay = everyDay
	c.everyHour = bits.OnesCount64(c.spec.Hour&^starBit) == 24
	c.startsInDay = startsOfDay(*c.spec)
	return c, nil
}

// clearPlaceholders takes out the placeholder that the library was given for a field with only L or weekday#n in it.
func (c *cronLine) clearPlaceholders(fields []string) {
	if len(fields) != len(cronFields) {
		return
	}
	onlyLastDay := strings.Trim(fields[dayOfMonth], "Ll,") == ""
	if onlyLastDay {
		c.spec.Dom = 0
	}
	weekdayItems := strings.Count(fields[dayOfWeek], ",") + 1
	if strings.Count(fields[dayOfWeek], "#") >= weekdayItems {
		c.spec.Dow = 0
	}
}

// rewrite turns our dialect into one that the library reads. It records in c what that one cannot express.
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
		plain, err := c.rewriteField(i, fields[i])
		if err != nil {
			return "", fmt.Errorf("%s: %w", field.name, err)
		}
		fields[i] = plain
	}
	return strings.Join(fields, " "), nil
}

// startsOfDay steps the library through one day in UTC, where no clock changes.
func startsOfDay(spec cron.SpecSchedule) []int64 {
	const every = ^uint64(0)
	spec.Dom = every
	spec.Month = every
	spec.Dow = every
	spec.Location = time.UTC
	var starts []int64
	t := spec.Next(instant(-1))
	for t.Unix() < daySeconds {
		starts = append(starts, t.Unix())
		// The library tries each second in turn, and starts are on whole minutes, so skip the rest of this minute.
		t = spec.Next(t.Add(time.Minute - time.Second))
	}
	return starts
}

// eitherDay reports whether both day fields are restricted, so that a day needs to match only one.
func (c *cronLine) eitherDay() bool { return (c.spec.Dom|c.spec.Dow)&starBit == 0 }

// leapFebruary is the index of a leap year's February in monthLengths. The other indexes are months.
const leapFebruary = 0

var monthLengths = [13]int{29, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

func isLeapYear(year int) bool { return year%4 == 0 && (year%100 != 0 || year%400 == 0) }

func (c *cronLine) hasMonth(month time.Month) bool { return c.spec.Month&(1<<month) != 0 }

// tabulateDays fills in c.daysInMonth, and returns whether c starts on any day and on all.
func (c *cronLine) tabulateDays() (someDay, everyDay bool) {
	everyDay = true
	for index, length := range monthLengths {
		month := time.Month(index)
		if index == leapFebruary {
			month = time.February
		}
		for firstWeekday := range c.daysInMonth[index] {
			for date := 1; date <= length; date++ {
				weekday := (firstWeekday + date - 1) % 7
				if c.hasMonth(month) && c.startsOn(date, length, weekday) {
					c.daysInMonth[index][firstWeekday] |= 1 << date
					someDay = true
				} else {
					everyDay = false
				}
			}
		}
	}
	return someDay, everyDay
}

func (c *cronLine) startsOn(date, monthLength, weekday int) bool {
	nth := (date + 6) / 7 // The 8th to the 14th are each the second of their weekday, and so on.
	byDate := c.spec.Dom&(1<<date) != 0 || (c.lastDay && date == monthLength)
	places := uint8(1) << nth
	if date+7 > monthLength {
		places |= 1 << lastOfMonth
	}
	byWeekday := c.spec.Dow&(1<<weekday) != 0 || c.nthWeekdays[weekday]&places != 0
	if c.eitherDay() {
		return byDate || byWeekday
	}
	return byDate && byWeekday
}

// days returns the days of a month on which c starts, as bits 1 to 31.
func (c *cronLine) days(year int, month time.Month) uint32 {
	if !c.hasMonth(month) {
		return 0
	}
	index := int(month)
	if month == time.February && isLeapYear(year) {
		index = leapFebruary
	}
	firstWeekday := time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).Weekday()
	return c.daysInMonth[index][firstWeekday]
}

// longestGap returns the most seconds between two starts, if c starts every day.
func (c *cronLine) longestGap() int64 {
	var gap int64
	previous := c.startsInDay[len(c.startsInDay)-1] - daySeconds
	for _, start := range c.startsInDay {
		gap = max(gap, start-previous)
		previous = start
	}
	return gap
}

// first returns the first start at or after wall. If the weeks leave none, it returns one beyond the end of time.
func (c *cronLine) first(wall int64) int64 {
	for {
		start := c.firstInAnyWeek(wall)
		wall = c.weeks.skipTo(start)
		if wall == start || start > never.Unix()+maxShift {
			return start
		}
	}
}

// firstInAnyWeek always finds a start, since parseCron refuses a line that never fires.
func (c *cronLine) firstInAnyWeek(wall int64) int64 {
	year, month, date := instant(wall).Date()
	days := clearBitsBelow(c.days(year, month), date)
	today := uint32(1) << date
	if days&today != 0 {
		sinceMidnight := remainder(wall, daySeconds)
		if i, _ := slices.BinarySearch(c.startsInDay, sinceMidnight); i < len(c.startsInDay) {
			return wall - sinceMidnight + c.startsInDay[i]
		}
		days &^= today
	}
	months := uint32(c.spec.Month) // This drops starBit.
	for days == 0 {
		monthsLeft := clearBitsBelow(months, int(month)+1)
		if monthsLeft == 0 {
			year++
			monthsLeft = months
		}
		month = time.Month(bits.TrailingZeros32(monthsLeft))
		days = c.days(year, month)
	}
	midnight := time.Date(year, month, bits.TrailingZeros32(days), 0, 0, 0, 0, time.UTC)
	return midnight.Unix() + c.startsInDay[0]
}

func clearBitsBelow(set uint32, n int) uint32 { return set >> n << n }
