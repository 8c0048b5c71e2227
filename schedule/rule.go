package schedule

import "time"

const (
	// maxStartGap is longer than the time between any two starts of a schedule that skips no weeks. A fifth Tuesday
	// in February can take 40 years.
	maxStartGap = 41 * yearSeconds

	// lastStart first looks back by firstStride seconds, and then strideFactor times as far each time.
	firstStride  = 60 * 60
	strideFactor = 16
)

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
	// byClock is set for a deny of whole days. It is the schedule without the starts that the clocks repeat,
	// since such a start shows the same time as an earlier one, and so would end with it.
	byClock *cronLine
}

// followClockIfWholeDays has an opening last until the same time on the clock, where that is later than its
// length says. Otherwise a deny of one day would leave a hole in a day of 25 hours.
func (r *rule) followClockIfWholeDays() {
	if r.cron != nil && r.length%day == 0 {
		r.byClock = new(*r.cron)
		r.byClock.everyHour = false
	}
}

// coverByClock finds an opening whose length has passed at t, but which the clocks have not ended yet.
func (r *rule) coverByClock(t time.Time, work *effort) (Interval, bool) {
	length := int64(r.length / time.Second)
	at := t.Unix()
	from := r.zone.resolve(r.zone.highestWall(at) - length + 1)
	if from > at-length {
		return Interval{}, false // The clocks have not gone back meanwhile.
	}
	*work += cronEffort
	start := r.zone.firstStart(r.byClock, from)
	if start > at {
		return Interval{}, false
	}
	end := r.zone.resolve(r.zone.highestWall(start) + length)
	return Interval{instant(start), earlier(instant(end), never)}, true
}

func (r *rule) startAfter(at int64, work *effort) int64 {
	start := r.zone.firstStart(r.cron, at+1)
	monthsSearched := (start - at) / monthSeconds
	*work += cronEffort + effort(monthsSearched)
	return start
}

func (r *rule) opening(start int64) Interval {
	t := instant(start)
	return Interval{earlier(t, never), earlier(t.Add(r.length), never)}
}

// lastStart returns the last start up to at. There must be one after floor.
func (r *rule) lastStart(floor, at int64, work *effort) int64 {
	// Look back in growing strides, since most schedules have started lately.
	low := at + 1
	high := at
	for stride := int64(firstStride); low > at; stride *= strideFactor {
		from := max(floor, at-stride)
		low = r.startAfter(from, work)
		if low > at {
			high = from
		}
	}
	// Now bisect. All along, low is a start, and there is no start after high and up to at.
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
		if r.byClock != nil {
			if covered, active := r.coverByClock(t, work); active {
				return covered
			}
		}
		return r.opening(start)
	}
	if following := r.startAfter(start, work); following <= at {
		start = r.lastStart(following-1, at, work)
	}
	covered := r.opening(start)
	if r.seamlessAfter > 0 {
		*work += cronEffort
		// Each opening reaches the next, so there is no need to visit them: the rule stays active until the
		// clocks next change. That holds only if they have not changed since the previous start.
		previousStart := at - r.seamlessAfter
		period := r.zone.periodAt(previousStart)
		if previousStart >= period.repeatEnd() {
			periodEnd := instant(min(period.end, never.Unix()))
			covered.End = later(covered.End, periodEnd)
		}
	}
	return covered
}

// lastOpening returns the latest opening that has begun by t.
func (r *rule) lastOpening(t time.Time) (Interval, bool) {
	if r.cron == nil {
		return r.dates, !r.dates.Start.After(t)
	}
	var uncounted effort
	floor := t.Unix() - maxStartGap
	if r.startAfter(floor, &uncounted) > t.Unix() {
		return Interval{}, false
	}
	start := r.lastStart(floor, t.Unix(), &uncounted)
	return r.opening(start), true
}
