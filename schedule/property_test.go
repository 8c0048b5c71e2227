package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// The model in this file shares nothing with the evaluator. It watches a wall
// clock minute by minute, and knows each cron field only as a Go function.

const (
	modelDays    = 16
	modelMinutes = modelDays * 24 * 60
	// The first days are left out of comparisons, as openings from before the model may reach into them.
	modelLeadIn = 4 * 24 * 60
)

var clockChanges = []struct{ zone, date string }{
	{"UTC", "2028-02-29"},
	{"America/New_York", "2027-03-14"}, {"America/New_York", "2027-11-07"},
	{"Europe/Berlin", "2027-03-28"}, {"Europe/Berlin", "2027-10-31"}, {"Europe/Berlin", "2040-12-31"},
	{"Europe/Dublin", "2045-10-29"},
	{"America/Santiago", "2026-09-06"}, {"America/Santiago", "2027-04-04"},
	{"America/Havana", "2027-03-14"}, {"America/Havana", "2027-11-07"},
	{"Africa/Cairo", "2027-04-30"}, {"Africa/Cairo", "2027-10-28"},
	{"Australia/Lord_Howe", "2027-04-04"}, {"Australia/Lord_Howe", "2027-10-03"},
	{"Antarctica/Troll", "2027-03-28"}, {"Antarctica/Troll", "2027-10-31"},
	{"Pacific/Chatham", "2027-09-26"}, {"America/Nuuk", "2027-03-28"},
	{"Pacific/Apia", "2011-12-30"}, {"Pacific/Kwajalein", "1969-09-30"},
	{"Asia/Kathmandu", "1986-01-01"},
}

type modelField struct {
	text    string
	matches func(wall time.Time) bool
}

func anyTime(time.Time) bool { return true }

func oneOf(text string, part func(time.Time) int, values ...int) modelField {
	return modelField{text, func(w time.Time) bool { return slices.Contains(values, part(w)) }}
}

func weekday(w time.Time) int { return int(w.Weekday()) }
func month(w time.Time) int   { return int(w.Month()) }

var modelFields = [5][]modelField{
	{
		{"*", anyTime}, oneOf("0", time.Time.Minute, 0), oneOf("30", time.Time.Minute, 30),
		oneOf("*/20", time.Time.Minute, 0, 20, 40), oneOf("58-1", time.Time.Minute, 58, 59, 0, 1),
		oneOf("15/30", time.Time.Minute, 15, 45),
	},
	{
		{"*", anyTime}, {"0-23", anyTime}, oneOf("0", time.Time.Hour, 0), oneOf("1", time.Time.Hour, 1),
		oneOf("2", time.Time.Hour, 2), oneOf("23", time.Time.Hour, 23), oneOf("22-2", time.Time.Hour, 22, 23, 0, 1, 2),
		oneOf("21-3/2,12", time.Time.Hour, 21, 23, 1, 3, 12),
	},
	{
		{"*", anyTime}, {"*", anyTime}, {"*", anyTime}, {"*", anyTime},
		oneOf("30-4", time.Time.Day, 30, 31, 1, 2, 3, 4), oneOf("*/7", time.Time.Day, 1, 8, 15, 22, 29),
		{"L", func(w time.Time) bool { return w.Add(day).Day() == 1 }},
		{"7,l", func(w time.Time) bool { return w.Day() == 7 || w.Add(day).Day() == 1 }},
	},
	{{"*", anyTime}, {"*", anyTime}, {"*", anyTime}, oneOf("Oct-MAR", month, 10, 11, 12, 1, 2, 3)},
	{
		{"*", anyTime}, {"*", anyTime}, {"*", anyTime}, oneOf("7", weekday, 0), oneOf("sat-sun", weekday, 6, 0),
		oneOf("5-7", weekday, 5, 6, 0), oneOf("Thu-mon/2", weekday, 4, 6, 1),
		{"sun#1,fri#5", func(w time.Time) bool { return weekday(w) == 0 && w.Day() <= 7 || weekday(w) == 5 && w.Day() > 28 }},
		{"7#4,wed", func(w time.Time) bool { return weekday(w) == 0 && (w.Day()-1)/7 == 3 || weekday(w) == 3 }},
		{"sun#L,SAT#l,thu#1", func(w time.Time) bool {
			isLast := w.AddDate(0, 0, 7).Month() != w.Month()
			return isLast && (weekday(w) == 0 || weekday(w) == 6) || weekday(w) == 4 && w.Day() <= 7
		}},
		oneOf("tue/2", weekday, 2, 4, 6),
	},
}

var (
	anyValue = modelField{"*", anyTime}
	minute0  = oneOf("0", time.Time.Minute, 0)
	hour0    = oneOf("0", time.Time.Hour, 0)
	firstDay = oneOf("1", time.Time.Day, 1)
)

var modelMacros = []struct {
	text   string
	fields [5]modelField
}{
	{"@hourly", [5]modelField{minute0, anyValue, anyValue, anyValue, anyValue}},
	{"@daily", [5]modelField{minute0, hour0, anyValue, anyValue, anyValue}},
	{"@Midnight", [5]modelField{minute0, hour0, anyValue, anyValue, anyValue}},
	{"@weekly", [5]modelField{minute0, hour0, anyValue, anyValue, oneOf("0", weekday, 0)}},
	{"@monthly", [5]modelField{minute0, hour0, firstDay, anyValue, anyValue}},
	{"@yearly", [5]modelField{minute0, hour0, firstDay, oneOf("1", month, 1), anyValue}},
	{"@annually", [5]modelField{minute0, hour0, firstDay, oneOf("1", month, 1), anyValue}},
}

type model struct {
	rand   *rand.Rand
	zone   string
	origin time.Time
	// walls has what the clock shows at each minute, and highest the latest that it has shown by then.
	walls, highest []time.Time
}

func newModel(t *testing.T, zone, date string, seed uint64) *model {
	loc, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	m := &model{rand: rand.New(rand.NewPCG(seed, 1)), zone: zone, origin: at(t, date+"T00:00:00Z").Add(-modelDays / 2 * day)}
	var highest time.Time
	for i := range modelMinutes {
		local := m.time(i).In(loc)
		wall := time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
		m.walls = append(m.walls, wall)
		highest = later(highest, wall)
		m.highest = append(m.highest, highest)
	}
	return m
}

func (m *model) time(minute int) time.Time { return m.origin.Add(time.Duration(minute) * time.Minute) }

func pick[T int | time.Duration | modelField](m *model, from []T) T {
	return from[m.rand.IntN(len(from))]
}

type modelOpening struct{ start, end int }

// reached returns the first minute at which the clock shows wall or later, or else the model's end.
func (m *model) reached(wall time.Time) int {
	if i := slices.IndexFunc(m.walls, func(w time.Time) bool { return !w.Before(wall) }); i >= 0 {
		return i
	}
	return modelMinutes
}

func (m *model) dated() (Entry, []modelOpening) {
	start := m.walls[modelMinutes/2-1500+m.rand.IntN(3000)].Add(time.Hour)
	end := start.Add(time.Duration(25*60+m.rand.IntN(1500)) * time.Minute)
	const layout = "2006-01-02T15:04"
	return Entry{Start: start.Format(layout), End: end.Format(layout)}, []modelOpening{{m.reached(start), m.reached(end)}}
}

// schedule returns a macro or five fields.
func (m *model) schedule() (text string, f [5]modelField) {
	if m.rand.IntN(5) == 0 {
		macro := modelMacros[m.rand.IntN(len(modelMacros))]
		return macro.text, macro.fields
	}
	for i := range f {
		f[i] = pick(m, modelFields[i])
	}
	return fmt.Sprintf("%s %s %s %s %s", f[0].text, f[1].text, f[2].text, f[3].text, f[4].text), f
}

// skipWeeks may set an entry's everyWeeks. It returns whether a reading lies in one of the entry's weeks.
func (m *model) skipWeeks(entry *Entry) func(wall time.Time) bool {
	if m.rand.IntN(3) != 0 {
		return anyTime
	}
	entry.EveryWeeks = pick(m, []int{1, 2, 2, 3})
	weekOf := m.origin.AddDate(0, 0, m.rand.IntN(140)-70)
	entry.WeekOf = weekOf.Format(time.DateOnly)
	weeks := map[[2]int]bool{}
	for n := -15; n <= 15; n++ {
		year, week := weekOf.AddDate(0, 0, 7*n*entry.EveryWeeks).ISOWeek()
		weeks[[2]int{year, week}] = true
	}
	return func(wall time.Time) bool {
		year, week := wall.ISOWeek()
		return weeks[[2]int{year, week}]
	}
}

func (m *model) recurring() (Entry, []modelOpening) {
	text, f := m.schedule()
	length := pick(m, []int{1, 15, 20, 30, 60, 60, 90, 8 * 60, 24 * 60, 24 * 60, 24 * 60, 2 * 24 * 60, 3 * 24 * 60})
	entry := Entry{Schedule: text, Duration: fmt.Sprintf("%dm", length)}
	inWeeks := m.skipWeeks(&entry)
	matches := func(w time.Time) bool {
		if !f[0].matches(w) || !f[1].matches(w) || !f[3].matches(w) || !inWeeks(w) {
			return false
		}
		if f[2].text != "*" && f[4].text != "*" {
			return f[2].matches(w) || f[4].matches(w)
		}
		return f[2].matches(w) && f[4].matches(w)
	}
	var openings []modelOpening
	highest := m.walls[0].Add(-time.Minute)
	for i, wall := range m.walls {
		starts := (f[1].text == "*" || f[1].text == "0-23") && matches(wall)
		for highest.Before(wall) {
			highest = highest.Add(time.Minute)
			starts = starts || matches(highest)
		}
		if starts {
			openings = append(openings, modelOpening{i, i + length})
		}
	}
	return entry, openings
}

// byClock makes each opening of whole days last until the clock shows the time of its start again.
func (m *model) byClock(openings []modelOpening) {
	for i := range openings {
		o := &openings[i]
		length := time.Duration(o.end-o.start) * time.Minute
		for length%day == 0 && o.end < modelMinutes && m.highest[o.end].Before(m.walls[o.start].Add(length)) {
			o.end++
		}
	}
}

func (m *model) entries(n int, areDenies bool) (entries []Entry, openings []modelOpening) {
	for range n {
		generate := m.recurring
		if m.rand.IntN(6) == 0 {
			generate = m.dated
		}
		e, o := generate()
		if areDenies && e.Schedule != "" {
			m.byClock(o)
		}
		entries = append(entries, e)
		openings = append(openings, o...)
	}
	return entries, openings
}

func covered(openings []modelOpening) []bool {
	var ends [modelMinutes]int
	for _, o := range openings {
		ends[o.start] = max(ends[o.start], o.end)
	}
	active := make([]bool, modelMinutes)
	reach := 0
	for i := range active {
		reach = max(reach, ends[i])
		active[i] = i < reach
	}
	return active
}

// A trial is a calendar beside what the model says of it.
type trial struct {
	*model
	calendar     *Calendar
	allows       []modelOpening
	open, denied []bool
}

func (m *model) trial(t *testing.T) trial {
	var calendars []*Calendar
	var allows [2][]modelOpening
	var denies []modelOpening
	for i := range allows {
		spec := Spec{TimeZone: m.zone}
		var denied []modelOpening
		spec.Allow, allows[i] = m.entries(1, false)
		spec.Deny, denied = m.entries(m.rand.IntN(2), true)
		t.Logf("%+v", spec)
		calendars = append(calendars, compile(t, spec))
		denies = append(denies, denied...)
	}
	tr := trial{model: m, calendar: Union(calendars...), allows: slices.Concat(allows[:]...), denied: covered(denies)}
	both := m.rand.IntN(3) == 0
	if both {
		tr.calendar = Intersect(calendars...)
	}
	first, second := covered(allows[0]), covered(allows[1])
	for i, denied := range tr.denied {
		allowed := first[i] || second[i]
		if both {
			allowed = first[i] && second[i]
		}
		tr.open = append(tr.open, allowed && !denied)
	}
	return tr
}

// change returns the first minute after i whose state differs, or the model's end.
func (tr trial) change(i int) int {
	if n := slices.Index(tr.open[i:], !tr.open[i]); n >= 0 {
		return i + n
	}
	return modelMinutes
}

// agrees reports whether got is the given minute, or lies beyond the model if that does.
func (tr trial) agrees(got time.Time, minute int) bool {
	if minute == modelMinutes {
		return got.IsZero() || !got.Before(tr.time(minute))
	}
	return got.Equal(tr.time(minute))
}

func (tr trial) checkIntervals(t *testing.T) {
	var want []Interval
	for i := modelLeadIn; i < modelMinutes; i = tr.change(i) {
		if tr.open[i] {
			want = append(want, Interval{tr.time(i), tr.time(tr.change(i))})
		}
	}
	if got := slices.Collect(tr.calendar.Intervals(tr.time(modelLeadIn), tr.time(modelMinutes))); !slices.Equal(got, want) {
		t.Fatalf("Intervals\n got %v\nwant %v", got, want)
	}
}

func (tr trial) checkAt(t *testing.T, i int, now time.Time) {
	got := tr.calendar.At(now)
	change := tr.change(i)
	untilOK := tr.agrees(got.Until, change)
	if got.Bound {
		untilOK = got.Until.After(now) && (change == modelMinutes || !got.Until.After(tr.time(change)))
	}
	if got.Open != tr.open[i] || (got.Deny != "") != tr.denied[i] || !untilOK {
		t.Fatalf("At(%v) = %+v, want open %t, denied %t, until %v", now, got, tr.open[i], tr.denied[i], tr.time(change))
	}
}

func (tr trial) checkNext(t *testing.T, i int, now time.Time, need time.Duration) {
	got, ok := tr.calendar.Next(now, need)
	// A dense schedule may use up the search, but not within a day.
	horizon := now.Add(day)
	for ; i < modelMinutes; i = tr.change(i) {
		start := later(now, tr.time(i))
		end := tr.change(i)
		if !tr.open[i] || tr.time(end).Sub(start) < need {
			continue
		}
		cutShort := got.End.After(horizon) && got.End.Before(tr.time(end))
		matches := ok && got.Start.Equal(start) && (tr.agrees(got.End, end) || cutShort)
		if !matches && start.Before(horizon) {
			t.Fatalf("Next(%v, %v) = %v, %t, want %v to %v", now, need, got, ok, start, tr.time(end))
		}
		if ok && got.Start.Before(start) {
			t.Fatalf("Next(%v, %v) = %v, before the first that is long enough, at %v", now, need, got, start)
		}
		return
	}
	if ok && got.Start.Add(need).Before(tr.time(modelMinutes)) {
		t.Fatalf("Next(%v, %v) = %v, want none so soon", now, need, got)
	}
}

func (tr trial) checkOpening(t *testing.T, i int, now time.Time) {
	var want modelOpening
	for _, o := range tr.allows {
		if o.start <= i && (o.end > want.end || o.end == want.end && o.start < want.start) {
			want = o
		}
	}
	got, ok := tr.calendar.Opening(now)
	if want.end < modelLeadIn {
		if ok && got.End.After(tr.time(modelLeadIn)) {
			t.Fatalf("Opening(%v) = %v, want none so late", now, got)
		}
	} else if !ok || got != (Interval{tr.time(want.start), tr.time(want.end)}) {
		t.Fatalf("Opening(%v) = %v, %t, want %v to %v", now, got, ok, tr.time(want.start), tr.time(want.end))
	}
}

func TestAgreesWithBruteForceAcrossClockChanges(t *testing.T) {
	const trialsEach = 10
	for seed, change := range clockChanges {
		m := newModel(t, change.zone, change.date, uint64(seed))
		for n := range trialsEach {
			t.Run(fmt.Sprintf("%s/%s/%d", change.zone, change.date, n), func(t *testing.T) {
				tr := m.trial(t)
				tr.checkIntervals(t)
				need := pick(m, []time.Duration{0, 10 * time.Minute, time.Hour, 5 * time.Hour})
				// Time mostly goes forward, which tests the memo, and often lands right on a change.
				for i, probes := modelMinutes/2-2000, 0; i < modelMinutes && probes < 16; probes++ {
					now := tr.time(i).Add(pick(m, []time.Duration{0, 0, time.Second, time.Minute - 1}))
					tr.checkAt(t, i, now)
					tr.checkNext(t, i, now, need)
					tr.checkOpening(t, i, now)
					i = pick(m, []int{i + 1, i + m.rand.IntN(900), i + m.rand.IntN(900), i - 30, min(tr.change(i), i+900)})
				}
			})
		}
	}
}

// Random calendars seldom have a deny that ends within a clock change, so this tries little else.
func TestDeniesOfWholeDaysAgreeWithBruteForce(t *testing.T) {
	const trialsEach = 12
	for seed, change := range clockChanges {
		m := newModel(t, change.zone, change.date, uint64(seed))
		for n := 0; n < trialsEach; {
			deny, openings := m.recurring()
			if length, _ := ParseDuration(deny.Duration); length%day != 0 || len(openings) == 0 {
				continue
			}
			n++
			t.Run(fmt.Sprintf("%s/%s/%d", change.zone, change.date, n), func(t *testing.T) {
				t.Logf("%+v", deny)
				m.byClock(openings)
				tr := trial{model: m, calendar: compile(t, Spec{TimeZone: m.zone, Deny: []Entry{deny}}).DenyOnly(), denied: covered(openings)}
				for _, denied := range tr.denied {
					tr.open = append(tr.open, !denied)
				}
				tr.checkIntervals(t)
				for i := modelLeadIn; i < modelMinutes; i = tr.change(i) {
					tr.checkAt(t, i-1, tr.time(i).Add(-time.Second))
				}
			})
		}
	}
}
