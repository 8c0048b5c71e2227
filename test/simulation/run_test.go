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
	stormLength = time.Hour
	// calmLimit leaves room for the longest back-off, and then for one rotation in each opening.
	calmLimit = 48 * time.Hour
	// maxEvents ends a run in which something spins.
	maxEvents = 2_000_000
)

// run is one seed. It must live in a synctest bubble, whose clock also drives the deadlines of contexts.
type run struct {
	dice
	began time.Time
	calm  bool

	// agenda has the next event last.
	agenda []event

	api         *server
	world       *world
	oracle      *oracle
	controllers []*controller
	odds        faultOdds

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
	r := &run{dice: dice{rand.New(rand.NewPCG(seed, 0))}, began: time.Now(), seen: map[string]int{}}
	if traced {
		r.trace = &strings.Builder{}
	}
	r.api, r.oracle, r.world = newServer(r), newOracle(r), newWorld(r)
	r.world.build()
	r.startFaults()
	r.world.startPeople()
	r.after(stormLength, r.beginCalm)

	for events := 0; !r.done && r.breach == nil; events++ {
		next := r.agenda[len(r.agenda)-1]
		r.agenda = r.agenda[:len(r.agenda)-1]
		time.Sleep(time.Until(next.at))
		next.do()
		if events == maxEvents {
			r.broke(progress, "the run has not ended after %d events", events)
		}
	}
	for _, c := range r.controllers {
		c.stop()
	}
	return r
}

func (r *run) beginCalm() {
	r.calm = true
	r.say("world", "the storm is over")
	r.world.repair()
	deadline := time.Now().Add(calmLimit)
	var look func()
	look = func() {
		r.world.liftPauses()
		switch unfinished := r.oracle.unfinished(); {
		case unfinished == nil:
			r.done = true
		case time.Now().After(deadline):
			r.broke(unfinished.promise, "%s, %s after the last fault", unfinished.detail, calmLimit)
		default:
			r.after(10*time.Minute, look)
		}
	}
	r.after(20*time.Minute, look)
}

func (r *run) broke(p promise, format string, args ...any) {
	if r.breach == nil {
		r.breach = &breach{p, fmt.Sprintf(format, args...)}
		r.say("ORACLE", "%s: %s", p, r.breach.detail)
	}
}

func (r *run) say(who, format string, args ...any) {
	if r.trace != nil {
		fmt.Fprintf(r.trace, "%s %-7s %s\n", stamp(time.Now()), who, fmt.Sprintf(format, args...))
	}
}

func stamp(t time.Time) string { return t.UTC().Format("02 15:04:05.000") }

func (r *run) after(d time.Duration, do func()) {
	at := time.Now().Add(d)
	i := sort.Search(len(r.agenda), func(i int) bool { return !r.agenda[i].at.After(at) })
	r.agenda = slices.Insert(r.agenda, i, event{at, do})
}

// duringStorm does something again and again, at random times with about that gap.
func (r *run) duringStorm(gap time.Duration, do func()) {
	r.after(r.between(0, 2*gap), func() {
		if !r.calm {
			do()
			r.duringStorm(gap, do)
		}
	})
}

// mishap reports whether something goes wrong, which in the calm nothing does.
func (r *run) mishap(odds float64) bool { return !r.calm && r.chance(odds) }

type event struct {
	at time.Time
	do func()
}

// dice are a run's only source of chance.
type dice struct{ *rand.Rand }

func (d dice) chance(odds float64) bool { return d.Float64() < odds }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)))
}

func (d dice) seconds(least, most time.Duration) time.Duration {
	return d.between(least*time.Second, most*time.Second)
}

// oneOf gives the zero value if there is no choice.
func oneOf[T any](d dice, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[d.IntN(len(choices))]
	}
	return choice
}
