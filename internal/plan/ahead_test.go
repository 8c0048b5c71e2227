package plan_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/projection"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

func anAheadPolicy(specs ...string) *v1alpha1.NodeRotationPolicy {
	return aPolicy("p", append([]string{`expireAfter: "", windows: [w], drain: {estimate: 1h}, hardExpiry: {after: 30d, ahead: true}`}, specs...)...)
}

func freezeBetween(start, end string) given {
	return given{aCap("cap", "windows: [freeze]"), aWindow("freeze", fmt.Sprintf("deny: [{start: %q, end: %q}]", start, end))}
}

func TestAheadMakesANodeDueInTheLastWindowThatHasRoom(t *testing.T) {
	// The present is Monday the 4th. A node of 20 days reaches its deadline on Thursday the 14th, at 10:00.
	tuesdays := given{anAheadPolicy(), aWindow("w", `allow: [{schedule: "0 9 * * tue", duration: 4h}]`), aNode("a", 20)}
	younger := given{aNode("b", 19), aNode("c", 18), aNode("d", 17)}
	always := anAheadPolicy("windows: [always]")
	for name, row := range map[string]struct {
		scene given
		want  string
	}{
		"the last window":                {tuesdays, "01-12 09:00"},
		"one earlier, for the queue":     {tuesdays.and(younger...), "01-05 09:00"},
		"but not with a wider budget":    {tuesdays.and(younger...).and(anAheadPolicy("budget: {maxConcurrent: 2}")), "01-12 09:00"},
		"one earlier, for maxPerWindow":  {tuesdays.and(younger[0], anAheadPolicy("budget: {maxPerWindow: 1}")), "01-05 09:00"},
		"one earlier, for a cap":         {tuesdays.and(younger[0], aCap("cap", "budget: {cooldown: 3h}")), "01-05 09:00"},
		"before a freeze":                {tuesdays.and(freezeBetween("2027-01-11", "2027-01-20")...), "01-05 09:00"},
		"always open: a day before":      {given{always, aNode("a", 20)}, "01-13 09:00"},
		"always open, but for a freeze":  {freezeBetween("2027-01-11", "2027-01-20").and(always, aNode("a", 20)), "01-09 23:00"},
		"a new node, in a longer freeze": {freezeBetween("2027-01-05", "2027-03-01").and(always, aNode("a", 0)), "01-19 10:00"},
		"an old one, before it":          {freezeBetween("2027-01-05", "2027-03-01").and(always, aNode("a", 20)), "01-03 23:00"},
		"a life shorter than the week":   {tuesdays.and(anAheadPolicy("hardExpiry: {after: 4d, ahead: true}"), aNode("a", 0)), "01-06 10:00"},
	} {
		d := decisionOn(t, nodeplan.Decide(row.scene.observed(), tenAM), "a")
		if got := d.At.Format("01-02 15:04"); got != row.want || d.Trigger != v1alpha1.TriggerHardExpiryAhead {
			t.Errorf("%s: it is due at %s by %s, want %s", name, got, d.Trigger, row.want)
		}
	}
}

// The projection makes the planner's own checks, with rotations that take longer than their estimate.
func TestAheadEndsEveryRotationBeforeItsDeadline(t *testing.T) {
	const life = 30 * 24 * time.Hour
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 2))
		pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
		scene := freezeBetween("2027-01-22", pick("2027-01-22", "2027-01-26", "2027-02-01")).and(
			aWindow("w", `allow: [{schedule: "0 9 * * `+pick("*", "mon-thu", "tue,fri")+`", duration: 8h}]`, pick("", "deny: ["+dailyAt(12, "1h")+"]")),
			anAheadPolicy("drain: {estimate: 20m}", pick("", "budget: {maxConcurrent: 3}", "budget: {cooldown: 10m}", "budget: {maxPerWindow: 8}")))
		for i := range 1 + r.IntN(30) {
			scene = scene.and(aNode(fmt.Sprint("n", i), 0, "metadata: {creationTimestamp: "+stampAgo(time.Duration(r.IntN(12*24))*time.Hour)+"}"))
		}
		scenario := projection.Scenario{From: tenAM, Until: tenAM.Add(life), Duration: func(*policy.NodePolicy) time.Duration { return 25 * time.Minute }}
		for _, forecast := range projection.Project(scene.observed(), scenario) {
			deadline := forecast.Node.Born.Add(life)
			if forecast.Start.IsZero() || forecast.Start.Add(20*time.Minute).After(deadline) {
				t.Errorf("seed %d: node %s starts at %s, with its deadline at %s", seed, forecast.Node.Name, forecast.Start, deadline)
			}
		}
	}
}
