package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	weekSeconds   = 7 * daySeconds
	maxEveryWeeks = 52
)

// A weekCycle picks one week in every few. Its zero value picks every week.
type weekCycle struct {
	// monday is the wall-clock reading at which one such week begins, and seconds is the time from one to the next.
	monday, seconds int64
}

// skipTo returns wall if that lies in a week of the cycle, and else the beginning of the next such week.
func (w weekCycle) skipTo(wall int64) int64 {
	if w.seconds == 0 {
		return wall
	}
	intoCycle := remainder(wall-w.monday, w.seconds)
	if intoCycle < weekSeconds {
		return wall
	}
	return wall - intoCycle + w.seconds
}

// remainder is never negative, unlike the result of %.
func remainder(a, b int64) int64 { return (a%b + b) % b }

func (entry Entry) countsWeeks() bool { return entry.EveryWeeks != 0 || entry.WeekOf != "" }

// compileWeeks keeps a schedule to the weeks that its entry names.
func (c *compiler) compileWeeks(path string, entry Entry, line *cronLine) {
	if entry.EveryWeeks < 1 || entry.EveryWeeks > maxEveryWeeks {
		c.check(path+".everyWeeks", fmt.Errorf("must be from 1 to %d where weekOf is set, such as 2 for every other week", maxEveryWeeks))
		return
	}
	monday, err := mondayOf(entry.WeekOf)
	if err != nil {
		c.check(path+".weekOf", err)
		return
	}
	line.weeks = weekCycle{monday: monday, seconds: int64(entry.EveryWeeks) * weekSeconds}
	line.everyDay = line.everyDay && entry.EveryWeeks == 1
	if line.first(monday) > monday+maxStartGap {
		c.check(path+".everyWeeks", fmt.Errorf("%q does not fire in any of those weeks for 40 years: write * for the day of month and the month", entry.Schedule))
	}
}

// mondayOf returns the wall-clock reading at which the week of a date begins.
func mondayOf(date string) (int64, error) {
	if date == "" {
		return 0, errors.New("is required with everyWeeks: write a date in one of the weeks, such as 2027-01-04")
	}
	// Kustomize adds this to an unquoted date. Here it loses nothing.
	plain := strings.TrimSuffix(date, "T00:00:00Z")
	t, err := time.Parse(time.DateOnly, plain)
	if err != nil {
		return 0, fmt.Errorf("%q is not a date: write one such as 2027-01-04", date)
	}
	sinceMonday := remainder(int64(t.Weekday()-time.Monday), 7)
	return t.Unix() - sinceMonday*daySeconds, nil
}
