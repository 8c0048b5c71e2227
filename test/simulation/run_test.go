package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"strings"
	"time"
)

const (
	// faultPeriod is how long faults are injected and people interfere.
	faultPeriod = time.Hour
	// settleLimit is how long the cluster has to settle after that. It leaves room for the longest back-off,
	// and then for one rotation in each opening.
	settleLimit = 48 * time.Hour
	// maxEvents ends a run in which something spins.
	maxEvents = 2_000_000
)

// run is one seed. It must live in a synctest bubble, whose clock also drives the deadlines of contexts.
type run struct {
	random
	began time.Time
	// faultsOver is set once faultPeriod has passed.
	faultsOver bool

	// events has the next event last.
	events []event

	api         *server
	world       *world
	oracle      *oracle
	controllers []*controller
	odds        faultOdds
	slow        slowness

	// seen counts what happened, to show that the runs are not vacuous.
	seen   map[string]int
	trace  *strings.Builder
	breach *breach
	done   bool
}

// breach is a broken promise.
type breach struct {
	promise promise
	detail  string
}

func simulate(seed uint64, traced bool) *run {
	r := &run{random: random{rand.New(rand.NewPCG(seed, 0))}, began: time.Now(), seen: map[string]int{}}
	if traced {
		r.trace = &strings.Builder{}
	}
	r.api = newServer(r)
	r.oracle = newOracle(r)
	r.world = newWorld(r)
	r.world.build()
	r.startFaults()
	r.world.startPeople()
	r.after(faultPeriod, r.endFaults)

	for count := 0; !r.done && r.breach == nil; count++ {
		next := r.events[len(r.events)-1]
		r.events = r.events[:len(r.events)-1]
		time.Sleep(time.Until(next.at))
		next.do()
		if count == maxEvents {
			r.reportBreach(progress, "the run has not ended after %d events", count)
		}
	}
	for _, c := range r.controllers {
		c.stop()
	}
	return r
}

func (r *run) endFaults() {
	r.faultsOver = true
	r.tracef("world", "the faults are over")
	r.world.repair()
	deadline := time.Now().Add(settleLimit)
	var checkDone func()
	checkDone = func() {
		r.world.liftPauses()
		unfinished := r.oracle.unfinished()
		switch {
		case unfinished == nil:
			r.done = true
		case time.Now().After(deadline):
			r.reportBreach(unfinished.promise, "%s, %s after the last fault", unfinished.detail, settleLimit)
		default:
			r.after(10*time.Minute, checkDone)
		}
	}
	r.after(20*time.Minute, checkDone)
}

func (r *run) reportBreach(broken promise, format string, args ...any) {
	if r.breach == nil {
		r.breach = &breach{broken, fmt.Sprintf(format, args...)}
		r.tracef("ORACLE", "%s: %s", broken, r.breach.detail)
	}
}

func (r *run) tracef(who, format string, args ...any) {
	if r.trace != nil {
		fmt.Fprintf(r.trace, "%s %-7s %s\n", formatTime(time.Now()), who, fmt.Sprintf(format, args...))
	}
}

func formatTime(t time.Time) string { return t.UTC().Format("02 15:04:05.000") }

func (r *run) after(delay time.Duration, do func()) {
	at := time.Now().Add(delay)
	i := sort.Search(len(r.events), func(i int) bool { return !r.events[i].at.After(at) })
	r.events = slices.Insert(r.events, i, event{at, do})
}

// repeatDuringFaults does something again and again until the faults are over, at random times with about that gap.
func (r *run) repeatDuringFaults(gap time.Duration, do func()) {
	r.after(r.between(0, 2*gap), func() {
		if !r.faultsOver {
			do()
			r.repeatDuringFaults(gap, do)
		}
	})
}

// drawFault draws whether something goes wrong. Once the faults are over, nothing does.
func (r *run) drawFault(odds float64) bool { return !r.faultsOver && r.chance(odds) }

type event struct {
	at time.Time
	do func()
}

// random is a run's only source of chance.
type random struct{ *rand.Rand }

func (r random) chance(odds float64) bool { return r.Float64() < odds }

func (r random) between(least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func (r random) seconds(least, most time.Duration) time.Duration {
	return r.between(least*time.Second, most*time.Second)
}

// oneOf gives the zero value if there is no choice.
func oneOf[T any](source random, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[source.IntN(len(choices))]
	}
	return choice
}
