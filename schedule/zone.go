package schedule

import (
	"fmt"
	"math"
	"regexp"
	"time"
	_ "time/tzdata" // the image has no zone files
)

// In this file and in cron.go a time is a count of seconds: either an instant
// (Unix time), or a wall-clock reading taken as if it were in UTC.
const (
	daySeconds = 24 * 60 * 60
	// These two are round figures, for bounds and costs.
	monthSeconds = 30 * daySeconds
	yearSeconds  = 366 * daySeconds
	// maxShift is more than any clock change, and more than any offset from UTC.
	maxShift = 2 * daySeconds
)

// zoneName keeps out files such as "localtime" and "right/UTC", which only some machines have.
var zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)

type zone struct{ loc *time.Location }

// LoadZone reads a window's time zone. Empty means UTC, which it also returns with an error.
func LoadZone(name string) (*time.Location, error) {
	if name == "" {
		return time.UTC, nil
	}
	if name != "Local" && zoneName.MatchString(name) {
		if loc, err := time.LoadLocation(name); err == nil {
			return loc, nil
		}
	}
	return time.UTC, fmt.Errorf("%q is not a time zone: write an IANA name such as Europe/Berlin, or UTC", name)
}

func instant(seconds int64) time.Time { return time.Unix(seconds, 0).UTC() }

// A period is a run of instants with one offset from UTC.
type period struct {
	start, end, offset int64
	// shift is how far the clocks went forward at start. It is left 0 once that is long ago.
	shift int64
}

// repeatEnd returns when the clocks have caught up after going back at start. If they did not go back, it is start.
func (p period) repeatEnd() int64 { return p.start - min(p.shift, 0) }

func (z zone) periodAt(at int64) period {
	t := time.Unix(at, 0).In(z.loc)
	_, offset := t.Zone()
	start, end := t.ZoneBounds()
	p := period{start: math.MinInt64 / 2, end: math.MaxInt64 / 2, offset: int64(offset)}
	if !end.IsZero() {
		p.end = end.Unix()
	}
	if p.end <= at {
		// ZoneBounds ends a year after 365 days, so 31 December of a leap year lies beyond it.
		p.end += daySeconds
	}
	if !start.IsZero() {
		p.start = start.Unix()
	}
	if at-p.start < maxShift {
		_, before := time.Unix(p.start-1, 0).In(z.loc).Zone()
		p.shift = int64(offset - before)
	}
	return p
}

// resolve returns the first instant at which the clocks show wall, or a later time if they skip it.
func (z zone) resolve(wall int64) int64 {
	for at := wall - maxShift; ; {
		p := z.periodAt(at)
		if wall-p.offset < p.end {
			return max(wall-p.offset, at)
		}
		at = p.end
	}
}

// highestWall returns the latest reading that the clocks have shown by that instant.
func (z zone) highestWall(at int64) int64 {
	p := z.periodAt(at)
	return max(at, p.repeatEnd()-1) + p.offset
}

// firstStart returns the first instant from at on at which line starts in this zone.
func (z zone) firstStart(line *cronLine, at int64) int64 {
	for {
		p := z.periodAt(at)
		if p.shift > 0 && at == p.start {
			// The clocks have just gone forward. A start at a time that they skipped happens now.
			wall := at + p.offset
			if line.first(wall-p.shift) < wall {
				return at
			}
		}
		if p.shift < 0 && !line.everyHour {
			// The clocks have gone back. A start at a time that they repeat has happened already.
			at = max(at, p.repeatEnd())
		}
		start := line.first(at+p.offset) - p.offset
		switch {
		case start < p.end:
			return start
		case p.end-at > maxShift:
			// The next clock change is too far off to bring back the present wall time, so no start can
			// come much before the one found. Skip to just before it, past any changes on the way.
			at = max(p.end, start-maxShift)
		default:
			at = max(at, p.end)
		}
	}
}
