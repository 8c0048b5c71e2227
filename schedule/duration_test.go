package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "90s": 90 * time.Second, "1d12h": 36 * time.Hour, "1.5d": 36 * time.Hour,
		"2w": 14 * day, "500ms": time.Second / 2, "36525d": maxDuration,
	} {
		if got, err := ParseDuration(text); err != nil || got != want {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for text, cause := range map[string]string{
		"": "required", "0": "needs a unit", "30": "30d", "-1h": "negative", "1h30": "not a duration", "1y": "not a duration",
		"1 h": "not a duration", "200000d": "100 years", "36525d1ns": "100 years", "99999999999999999999w": "100 years",
	} {
		if _, err := ParseDuration(text); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want ...%s...", text, err, cause)
		}
	}
}

func TestFormatDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 30 * day: "30d", 36*time.Hour + time.Minute: "1d12h", 90 * time.Second: "1m30s",
		day + time.Second: "1d", -time.Hour: "-1h", 250*time.Millisecond + 7: "250ms",
	} {
		if got := FormatDuration(d); got != want {
			t.Errorf("%v: got %q, want %q", d, got, want)
		}
	}
}

func TestParseTimeTakesOnlyRFC3339(t *testing.T) {
	if got, err := ParseTime("2027-01-04T11:00:00+01:00"); err != nil || !got.Equal(at(t, monday)) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"", "2027-01-04", "2027-01-04T10:00", "2027-01-04t10:00:00z", "2027-01-04T1:00:00Z", "2027-02-30T10:00:00Z", "2027-01-04T10:00:00+24:00"} {
		if got, err := ParseTime(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90s", "1d12h", "1.5w", "200000d", "0", "1h1ns"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := ParseDuration(text)
		if err != nil {
			return
		}
		if want, err := time.ParseDuration(text); d < 0 || d > maxDuration || err == nil && d != want {
			t.Fatalf("got %v", d)
		}
		if back, err := ParseDuration(FormatDuration(d)); err != nil || back > d || d-back >= time.Hour {
			t.Fatalf("%v came back as %v, %v", d, back, err)
		}
	})
}
