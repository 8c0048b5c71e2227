package schedule

import "time"

// never stands for the end of time. It is early enough that an end of
// 9999-12-31 means "never" in every zone, and no year has five digits.
var never = time.Date(9999, time.December, 30, 0, 0, 0, 0, time.UTC)

// rarest is longer than any schedule rests: a fifth Tuesday in February can take 40 years.
const rarest = 41 * 366 * daySeconds

// Interval is a stretch of time in UTC that includes Start and excludes End.
type Interval struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// A rule is one compiled allow or deny entry.
type rule struct {
	name  string
	dates Interval // if cron is nil

	cron   *cronLine
	zone   zone
	length time.Duration
	// seamlessAfter is set if each opening reaches the next while the clocks don't
	// change. It is the most seconds between two starts.
	seamlessAfter int64
}

func (r *rule) startAfter(at int64, work *effort) int64 {
	start := r.zone.firstStart(r.cron, at+1)
	*work += cronEffort + effort((start-at)/(30*daySeconds))
	return start
}

func (r *rule) opening(start int64) Interval {
	t := instant(start)
	return Interval{earlier(t, never), earlier(t.Add(r.length), never)}
}

// lastStart returns the last start up to at. There must be one after floor.
func (r *rule) lastStart(floor, at int64, work *effort) int64 {
	// Look back in growing strides, since most schedules have started lately.
	low, high := at+1, at
	for stride := int64(3600); low > at; stride *= 16 {
		from := max(floor, at-stride)
		if low = r.startAfter(from, work); low > at {
			high = from
		}
	}
	// low is a start, and there is none from high, excluded, to at.
	for {
		following := r.startAfter(low, work)
		if following > at {
			return low
		}
		low = following
		middle := low + (high-low)/2
		if start := r.startAfter(middle, work); start <= at {
			low = start
		} else {
			high = middle
		}
	}
}

// cover returns time that the rule covers without a break: from t or before
// if it is active at t, and else from its next start.
func (r *rule) cover(t time.Time, work *effort) Interval {
	if r.cron == nil {
		if r.dates.End.After(t) {
			return r.dates
		}
		return Interval{never, never}
	}
	at := t.Unix()
	start := r.startAfter(t.Add(-r.length).Unix(), work)
	if start > at {
		return r.opening(start)
	}
	if following := r.startAfter(start, work); following <= at {
		start = r.lastStart(following-1, at, work)
	}
	covered := r.opening(start)
	if r.seamlessAfter > 0 {
		*work += cronEffort
		if p := r.zone.periodAt(at - r.seamlessAfter); at-r.seamlessAfter >= p.start-min(p.shift, 0) {
			covered.End = later(covered.End, instant(min(p.end, never.Unix())))
		}
	}
	return covered
}

// lastOpening returns the latest opening that has begun by t.
func (r *rule) lastOpening(t time.Time) (Interval, bool) {
	if r.cron == nil {
		return r.dates, !r.dates.Start.After(t)
	}
	return r.opening(r.lastStart(t.Unix()-rarest, t.Unix(), new(effort))), true
}
