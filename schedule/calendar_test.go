package schedule

import (
	"slices"
	"sync"
	"testing"
	"time"
)

func at(t testing.TB, s string) time.Time {
	t.Helper()
	if s == "" {
		return time.Time{}
	}
	parsed, err := time.Parse(time.RFC3339, s)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func compile(t testing.TB, spec Spec) *Calendar {
	t.Helper()
	c, err := Compile("w", spec)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func every(schedule, duration string) []Entry {
	return []Entry{{Schedule: schedule, Duration: duration}}
}

func between(start, end string) []Entry { return []Entry{{Start: start, End: end}} }

const monday = "2027-01-04T10:00:00Z"

func TestAt(t *testing.T) {
	office := compile(t, Spec{Allow: every("0 9 * * mon-fri", "8h")})
	holiday := compile(t, Spec{Deny: []Entry{{Start: "2026-01-01", End: "2026-01-01"}, {Start: "2027-01-04", End: "2027-01-05"}}})
	forGood := compile(t, Spec{TimeZone: "America/Adak", Deny: []Entry{{Name: "stop", Start: "2020-01-01", End: "9999-12-31"}}})
	for _, tc := range []struct {
		name        string
		calendar    *Calendar
		open        bool
		until, deny string
	}{
		{"always is open for good", Always(), true, "", ""},
		{"a union of nothing is closed for good", Union(), false, "", ""},
		{"an intersection of nothing is open", Intersect(), true, "", ""},
		{"a window closes", office, true, "2027-01-04T17:00:00Z", ""},
		{"always outlasts a window", Union(office, Always()), true, "", ""},
		{"a deny binds the other windows", Union(office, holiday), false, "2027-01-06T09:00:00Z", "w/deny[1]"},
		{"a deny binds always", Union(Always(), holiday), false, "2027-01-06T00:00:00Z", "w/deny[1]"},
		{"deny-only drops the allows", Union(office, holiday).DenyOnly(), false, "2027-01-06T00:00:00Z", "w/deny[1]"},
		{"a deny-only window opens no intersection", Intersect(office, holiday), false, "", "w/deny[1]"},
		{"a freeze to the year 9999 never ends", Union(office, forGood), false, "", "w/stop"},
		{"openings that touch never close", compile(t, Spec{Allow: every("@daily", "24h")}), true, "", ""},
		{"24h leaves a gap in a day of 25", compile(t, Spec{TimeZone: "Europe/Berlin", Allow: every("@daily", "24h")}), true, "2027-10-31T22:00:00Z", ""},
		{"the rarest schedule is found", compile(t, Spec{Allow: every("0 0 * feb tue#5", "1h")}), false, "2028-02-29T00:00:00Z", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			want := State{Open: tc.open, Until: at(t, tc.until), Deny: tc.deny}
			if got := tc.calendar.At(at(t, monday)); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestLeapDaysEightYearsApart(t *testing.T) {
	c := compile(t, Spec{TimeZone: "Europe/Berlin", Allow: every("0 0 29 2 *", "1h")})
	now := at(t, "2096-03-01T00:00:00Z")
	if got, _ := c.Next(now, 0); !got.Start.Equal(at(t, "2104-02-28T23:00:00Z")) {
		t.Errorf("Next = %v", got)
	}
	if got, _ := c.Opening(now.AddDate(7, 0, 0)); !got.Start.Equal(at(t, "2096-02-28T23:00:00Z")) {
		t.Errorf("Opening = %v", got)
	}
}

func TestNext(t *testing.T) {
	nightly := every("0 2 * * *", "1h")
	for _, tc := range []struct {
		name       string
		calendar   *Calendar
		need       time.Duration
		start, end string
	}{
		{"always has room for anything", Always(), maxDuration, monday, ""},
		{"an exact fit counts", compile(t, Spec{Allow: every("0 9 * * *", "2h")}), time.Hour, monday, "2027-01-04T11:00:00Z"},
		{"too little left means the next one", compile(t, Spec{Allow: every("0 9 * * *", "2h")}), time.Hour + 1, "2027-01-05T09:00:00Z", "2027-01-05T11:00:00Z"},
		{"no opening is long enough", compile(t, Spec{Allow: nightly}), 2 * time.Hour, "", ""},
		{
			"a dated entry beyond the search", compile(t, Spec{Allow: slices.Concat(nightly, between("2090-05-01T10:00", "2090-05-01T14:00"))}),
			2 * time.Hour, "2090-05-01T10:00:00Z", "2090-05-01T14:00:00Z",
		},
		{
			"the far side of a long freeze", compile(t, Spec{Allow: nightly, Deny: between("2027-01-01", "2089-12-31")}),
			time.Hour, "2090-01-01T02:00:00Z", "2090-01-01T03:00:00Z",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			want := Interval{at(t, tc.start), at(t, tc.end)}
			if got, ok := tc.calendar.Next(at(t, monday), tc.need); got != want || ok != (tc.start != "") {
				t.Errorf("got %v, %t, want %v", got, ok, want)
			}
		})
	}
}

func TestWindowsThatNeverMeetAreSearchedFor400Days(t *testing.T) {
	holidays := slices.Repeat(between("2027-05-01", "2027-05-01"), MaxDeny-1)
	days := compile(t, Spec{TimeZone: "Europe/Berlin", Allow: every("0 9 * * *", "8h"), Deny: append(holidays, every("0 12 * * *", "1h")...)})
	nights := compile(t, Spec{TimeZone: "Europe/London", Allow: every("0 22 * * *", "4h")})
	now := at(t, monday)
	if got := Intersect(days, nights).At(now); got.Open || !got.Bound || got.Until.Sub(now) < 400*day {
		t.Errorf("got %+v", got)
	}
}

func TestDeniesComeInOrderMergedAndClipped(t *testing.T) {
	c := compile(t, Spec{Deny: []Entry{
		{Name: "lunch", Schedule: "0 12,13 * * *", Duration: "1h"},
		{Start: "2027-01-01", End: "2027-01-04"},
	}})
	want := []Freeze{
		{Interval{at(t, monday), at(t, "2027-01-05T00:00:00Z")}, "w/deny[1]"},
		{Interval{at(t, "2027-01-04T12:00:00Z"), at(t, "2027-01-04T14:00:00Z")}, "w/lunch"},
		{Interval{at(t, "2027-01-05T12:00:00Z"), at(t, "2027-01-05T12:30:00Z")}, "w/lunch"},
	}
	if got := slices.Collect(Intersect(c, c).Denies(at(t, monday), want[2].End)); !slices.Equal(got, want) {
		t.Errorf("\n got %v\nwant %v", got, want)
	}
}

func TestNoOpeningBeforeTheFirst(t *testing.T) {
	for name, c := range map[string]*Calendar{"always": Always(), "dated": compile(t, Spec{Allow: between("2028-01-01", "2028-01-01")})} {
		if got, ok := c.Opening(at(t, monday)); ok {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestSharedBetweenGoroutines(t *testing.T) {
	c := compile(t, Spec{Allow: every("0 * * * *", "30m")})
	origin := at(t, monday)
	var wg sync.WaitGroup
	for n := range 8 {
		wg.Go(func() {
			now := origin.Add(time.Duration(n) * 30 * time.Minute)
			for range 200 {
				next, _ := c.Next(now, time.Minute)
				open := n%2 == 0
				if c.At(now).Open != open || next.Start.Equal(now) != open || !c.DenyOnly().At(now).Open {
					t.Errorf("wrong answer at %v", now)
					return
				}
			}
		})
	}
	wg.Wait()
}
