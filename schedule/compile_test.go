package schedule

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/robfig/cron/v3"
)

func weeks(line string, everyWeeks int, weekOf string) Spec {
	return Spec{Allow: []Entry{{Schedule: line, Duration: "1h", EveryWeeks: everyWeeks, WeekOf: weekOf}}}
}

func TestRefusalsNameTheFieldAndTheCause(t *testing.T) {
	line := func(s string) Spec { return Spec{Allow: every(s, "1h")} }
	const schedule = "allow[0].schedule"
	for _, tc := range []struct {
		spec         Spec
		field, cause string
	}{
		{Spec{TimeZone: "Local"}, "timeZone", "IANA"},
		{Spec{TimeZone: "localtime"}, "timeZone", "IANA"},
		{Spec{TimeZone: "europe/berlin"}, "timeZone", "IANA"},
		{line(""), schedule, "five fields"},
		{line("0 0 9 * * mon"), schedule, "not 6"},
		{line("@every 1h"), schedule, "no fixed start"},
		{line("@reboot"), schedule, "@hourly"},
		{line("CRON_TZ=UTC 0 9 * * *"), schedule, "set timeZone"},
		{line("0 0 31 apr,jun *"), schedule, "never fires"},
		{line("*-5 * * * *"), schedule, "minute"},
		{line("*/90 * * * *"), schedule, "step"},
		{line("*/0 * * * *"), schedule, "step"},
		{line("0 24 * * *"), schedule, "hour"},
		{line("0 0 0 * *"), schedule, "day of month"},
		{line("0 0 * * 8"), schedule, "day of week"},
		{line("0 0 * * monday"), schedule, "sun to sat"},
		{line("0 0 * * tue#6"), schedule, "1 to 5"},
		{line("0 0 * * mon,"), schedule, "comma"},
		{line("0 0 * * mon#last"), schedule, "mon#L"},
		{weeks("0 9 * * tue", 2, ""), "allow[0].weekOf", "is required"},
		{weeks("0 9 * * tue", 0, "2027-01-04"), "allow[0].everyWeeks", "from 1 to 52"},
		{weeks("0 9 * * tue", 53, "2027-01-04"), "allow[0].everyWeeks", "from 1 to 52"},
		{weeks("0 9 * * tue", 2, "2027-02-30"), "allow[0].weekOf", "not a date"},
		{weeks("@yearly", 52, "2027-06-01"), "allow[0].everyWeeks", "does not fire"},
		{Spec{Deny: []Entry{{Start: "2027-01-01", End: "2027-01-02", EveryWeeks: 2, WeekOf: "2027-01-04"}}}, "deny[0]", "only for an entry with a schedule"},
		{Spec{Allow: every("@daily", "")}, "allow[0].duration", "required"},
		{Spec{Allow: every("@daily", "0s")}, "allow[0].duration", "above zero"},
		{Spec{Allow: []Entry{{Name: "empty"}}}, "allow[0]", "either"},
		{Spec{Allow: []Entry{{Schedule: "@daily", End: "2027-01-01"}}}, "allow[0]", "either"},
		{Spec{Deny: between("2027-01-01", "")}, "deny[0].end", "required"},
		{Spec{Deny: between("2027-02-30", "2027-03-01")}, "deny[0].start", "day out of range"},
		{Spec{Deny: between("1/2/2027", "2027-03-01")}, "deny[0].start", "not a date"},
		{Spec{Deny: between("2027-01-01T10:00", "2027-01-01T10:00")}, "deny[0].end", "not after"},
		{Spec{Deny: between("2027-01-01", "2027-01-03T00:00:00Z")}, "deny[0].end", "quote the date"},
		{Spec{TimeZone: "Asia/Tokyo", Deny: between("2027-01-01T00:00:00Z", "2027-01-03")}, "deny[0].start", "quote the date"},
		{Spec{Allow: slices.Repeat(every("@daily", "1h"), 33)}, "allow", "most is 32"},
		{Spec{Deny: slices.Repeat(every("@daily", "1h"), 129)}, "deny", "most is 128"},
		{Spec{Allow: slices.Repeat(every("* * * * *", "1h"), 2), Deny: every("@daily", "1h")}, "deny[0].schedule", "2881 starts"},
	} {
		_, err := Compile("w", tc.spec)
		if fault, ok := errors.AsType[*FieldError](err); !ok || fault.Field != tc.field || !strings.Contains(fault.Error(), tc.cause) {
			t.Errorf("%+v: got %v, want %s: ...%s...", tc.spec, err, tc.field, tc.cause)
		}
	}
}

func TestEveryFaultIsReported(t *testing.T) {
	_, err := Compile("w", Spec{TimeZone: "Mars", Allow: every("x", "8"), Deny: between("x", "y")})
	if err == nil || strings.Count(err.Error(), "\n") != 4 {
		t.Errorf("want five faults, got %v", err)
	}
}

func TestAnOffsetMeansTheSameInAnyZone(t *testing.T) {
	c := compile(t, Spec{TimeZone: "Asia/Tokyo", Allow: between("2027-02-01T10:00:00+01:00", "2027-02-03T00:00:00+00:00")})
	if got, _ := c.Next(at(t, monday), 0); got != (Interval{at(t, "2027-02-01T09:00:00Z"), at(t, "2027-02-03T00:00:00Z")}) {
		t.Errorf("got %v", got)
	}
}

func TestZIsAcceptedUnderEitherNameOfUTC(t *testing.T) {
	for _, zone := range []string{"", "UTC", "Etc/UTC"} {
		if c := compile(t, Spec{TimeZone: zone, Allow: between(monday, "2027-01-04T11:00:00Z")}); !c.At(at(t, monday)).Open {
			t.Errorf("%q: closed", zone)
		}
	}
}

func TestWarnsOfBothDayFields(t *testing.T) {
	for line, want := range map[string]int{"0 0 1 * mon": 1, "0 0 L * tue#2": 1, "0 0 ? * tue#2": 0, "0 0 L * *": 0, "@weekly": 0} {
		if got := compile(t, Spec{Allow: every(line, "1h")}).Warnings(); len(got) != want {
			t.Errorf("%q: got %v, want %d warnings", line, got, want)
		}
	}
}

func TestWarnsOfAStepOnAWeekday(t *testing.T) {
	for line, want := range map[string]string{"0 9 * * tue/2": "means tue,thu,sat: write that, or set everyWeeks", "0 9 * * */3": "means sun,wed,sat"} {
		if got := compile(t, Spec{Allow: every(line, "1h")}).Warnings(); len(got) != 1 || !strings.Contains(got[0].Error(), want) {
			t.Errorf("%q: got %v, want a warning that says %q", line, got, want)
		}
	}
	if got := compile(t, Spec{Allow: every("*/2 */2 * */2 */1", "1m")}).Warnings(); len(got) > 0 {
		t.Errorf("other steps got %v", got)
	}
}

// The year 2026 has 53 ISO weeks, so counting by the number of the week would go wrong at its end.
func TestEveryOtherWeekKeepsItsRhythmAcrossYears(t *testing.T) {
	for _, weekOf := range []string{"2027-01-04", "2027-01-10", "2031-03-12", "2027-01-04T00:00:00Z"} {
		var got []string
		for opening := range compile(t, weeks("0 9 * * tue", 2, weekOf)).Intervals(at(t, "2026-12-01T00:00:00Z"), at(t, "2027-01-20T00:00:00Z")) {
			got = append(got, opening.Start.Format(time.DateOnly))
		}
		if want := []string{"2026-12-08", "2026-12-22", "2027-01-05", "2027-01-19"}; !slices.Equal(got, want) {
			t.Errorf("weekOf %s: got %v, want %v", weekOf, got, want)
		}
	}
}

func TestAScheduleThatHasRestedForAgesHasNoLastOpening(t *testing.T) {
	if opening, found := compile(t, weeks("@yearly", 52, "2127-01-01")).Opening(at(t, monday)); found {
		t.Errorf("got %v", opening)
	}
}

func FuzzCron(f *testing.F) {
	for _, seed := range []string{
		"0 9 * * mon-thu", "*/7 22-2 L jan-mar 7", "0 0 * 2 tue#5", "5/10 1 */2 * 1,3", "0 0 29 2 *",
		"@hourly", "@daily", "@weekly", "@monthly", "@yearly", "0 0 * * mon#L", "TZ=UTC", ", * * * *",
	} {
		f.Add(seed, uint32(1_800_000_000))
	}
	f.Fuzz(func(t *testing.T, line string, seconds uint32) {
		c, err := Compile("w", Spec{Allow: every(line, "1s")})
		if err != nil {
			return
		}
		now := instant(int64(seconds))
		next, ok := c.Next(now.Add(time.Second), 0)
		if last, _ := c.Opening(next.Start); !ok || last != next {
			t.Fatalf("Next = %v, %t, but the opening then is %v", next, ok, last)
		}
		// Where the library reads the line too, and looks far enough, it must agree.
		if reference, err := cron.ParseStandard(line); err == nil {
			if want := reference.Next(now); !want.IsZero() && !want.Equal(next.Start) {
				t.Fatalf("Next = %v, want %v", next.Start, want)
			}
		}
	})
}
