package schedule

import (
	"slices"
	"testing"
	"time"
)

func worstSpecs() map[string]Spec {
	const zone = "America/Santiago"
	full := func(allow, deny []Entry) Spec {
		return Spec{zone, slices.Repeat(allow, maxAllow), slices.Repeat(deny, MaxDeny)}
	}
	return map[string]Spec{
		"every minute for 100 years":  {zone, every("* * * * *", "36525d"), nil},
		"every minute but a few":      {zone, every("* * 1-30 * *", "1m"), nil},
		"dense allows, dense denies":  {zone, every("* * * * *", "30s"), every("* * * * *", "45s")},
		"160 entries that cancel":     full(every("0 0-17 * * *", "10m"), every("0 0-17 * * *", "20m")),
		"160 entries of 100 years":    full(every("0-17 3 * * sun", "36525d"), every("0-17 3 * * sun", "36525d")),
		"160 of the rarest schedules": full(every("0-17 3 * feb tue#5", "36525d"), every("0-17 3 * feb tue#5", "36525d")),
		"far-off dates, all denied": {
			zone, append(slices.Repeat(between("2090-01-01", "2095-01-01"), maxAllow-1), every("0 0-17 * * *", "10m")...),
			slices.Repeat(every("0 0-17 * * mon-sun", "7h"), MaxDeny-1),
		},
	}
}

func TestWorstSpecsStayWithinTheEffort(t *testing.T) {
	for name, spec := range worstSpecs() {
		s := compile(t, spec).newSearch(never, searchEffort)
		now := at(t, monday)
		found, _, _ := s.stretch(now, day)
		if s.work > 3*searchEffort || !found.End.After(now) {
			t.Errorf("%s: effort %d took the search to %v", name, s.work, found.End)
		}
	}
}

// BenchmarkWorstSpecs times calls that the memo can't answer. x-ordinary is
// the cost as a multiple of the same calls on an ordinary window.
func BenchmarkWorstSpecs(b *testing.B) {
	now := at(b, monday)
	ask := func(c *Calendar) {
		fresh := &Calendar{allowSets: c.allowSets, denies: c.denies, allows: c.allows}
		fresh.At(now)
		fresh.Next(now, time.Hour)
	}
	ordinary := compile(b, Spec{"Europe/Berlin", every("0 9 * * mon-thu", "7h"), every("0 12 * * *", "1h")})
	const rounds = 10_000
	began := time.Now()
	for range rounds {
		ask(ordinary)
	}
	baseline := time.Since(began).Seconds() / rounds
	for name, spec := range worstSpecs() {
		c := compile(b, spec)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				ask(c)
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/baseline, "x-ordinary")
		})
	}
}
