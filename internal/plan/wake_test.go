package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

func bothPlans(s *snapshot.Snapshot, now time.Time) (texts [2]string, wakes [2]time.Time) {
	nodes := nodeplan.Decide(s, now)
	pods := podplan.Decide(s, now)
	texts = [2]string{nodePlanText(nodes), podOutcomeOf(pods)}
	for _, q := range pods.Queues {
		texts[1] += fmt.Sprintln("", q.Remaining, q.Blocked.Counts, blockerText(slices.Concat(q.Blockers, q.Spent)))
	}
	return texts, [2]time.Time{nodes.WakeAt, pods.WakeAt}
}

func firstChangedLine(before, after string) string {
	for line := range strings.Lines(before) {
		rest, same := strings.CutPrefix(after, line)
		if !same {
			changed, _, _ := strings.Cut(after, "\n")
			return "- " + line + "+ " + changed
		}
		after = rest
	}
	return "+ " + after
}

// checkWakes steps through 36 hours. An answer must hold, to the letter, until the time that came with it.
func checkWakes(t *testing.T, scene given) {
	s := scene.observed()
	held, wakes := bothPlans(s, tenAM)
	for now := tenAM; now.Before(tenAM.Add(36 * time.Hour)); now = now.Add(10 * time.Minute) {
		texts, next := bothPlans(s, now)
		for i, text := range texts {
			switch {
			case !next[i].IsZero() && !next[i].After(now):
				t.Fatalf("at %v WakeAt is %v, which would spin", now, next[i])
			case !wakes[i].IsZero() && !now.Before(wakes[i]):
				held[i] = text
				wakes[i] = next[i]
			case text != held[i]:
				t.Fatalf("at %v, before WakeAt %v, the answer changed:\n%s", now, wakes[i], firstChangedLine(held[i], text))
			}
		}
	}
}

func TestAnswerHoldsUntilWakeAt(t *testing.T) {
	office := given{aDailyWindow("w", 9, "7h"), aPolicy("p", "windows: [w]"), aCleanup("c", "windows: [w]"), aFailedPod("x", 0)}
	var claims given
	for i := range 12 {
		claims = claims.and(aKarpenterNode(fmt.Sprint("k", i), 60-i, 20*time.Hour)...)
	}
	for name, scene := range map[string]given{
		"a deny that outlasts the opening": office.and(aNode("a", 40), aWindow("w", "allow: ["+dailyAt(9, "7h")+"], deny: ["+dailyAt(15, "2h")+"]")),
		"an opening that begins under a deny": office.and(aNode("a", 40), aWindow("w", "allow: ["+dailyAt(9, "7h")+"], deny: ["+dailyAt(8, "3h")+"]"),
			aPolicy("p", "windows: [w], budget: {maxPerWindow: 2}"), aLedger(`accounts: {"nodes:p": `+spentToday+"}")),
		"a signal, and its deadline": office.and(aNode("a", 9, ofOldImage, signalSeen("image", time.Hour)),
			aSignalPolicy(onOldImage+", after: 3h, within: 12h}", "windows: [w], hardExpiry: {overrides: [Windows]}")),
		"ahead of hardExpiry": office.and(aNode("a", 28), aNode("b", 29), anAheadPolicy()),
		"holds": office.and(aNode("a", 1), aPod("y", "a"), aNode("b", 1), aPause("inc", "until: "+stampAgo(-2*time.Hour)),
			aWindow("w", "allow: ["+dailyAt(9, "7h")+"], deny: ["+dailyAt(13, "1h")+"]"), aPolicy("p", "windows: [w]", holdsAlways)),
		"deadlines":                  office.and(claims...),
		"a node that never joins":    office.and(aNode("a", 40), aNode("b", 0, isJoining)),
		"a protection that runs out": office.and(aNode("a", 40), aPod("y", "a", annotatedWith("karpenter.sh/do-not-disrupt: 50h"))),
		"back-to-back openings, part spent": office.and(aNode("a", 1), aDailyWindow("w", 16, "24h"), aPolicy("p", "windows: [w], budget: {maxConcurrent: 9, maxPerWindow: 3}"),
			aLedger(`accounts: {"nodes:p": `+spentToday+"}")),
	} {
		t.Run(name, func(t *testing.T) { checkWakes(t, scene) })
	}
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkWakes(t, randomScene(rand.New(rand.NewPCG(seed, 0)))) })
	}
}

func randomScene(r *rand.Rand) given {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	entry := func() string { return dailyAt(r.IntN(24), pick("1h", "3h", "7h", "24h")) }
	soon := func() string { return stampAgo(-time.Duration(r.IntN(30)) * time.Hour) }
	scene := given{
		aWindow("w", "allow: ["+entry()+", "+entry()+"]", pick("", "deny: ["+dailyAt(r.IntN(24), "2h")+"]")),
		aWindow("team", "allow: ["+entry()+"]"),
		aPolicy("p", "windows: [w], drain: {estimate: 30m}", pick("", "drain: {steerPods: true}"), pick("", "empty: {after: 5h}"),
			pick("", "budget: {maxPerWindow: 2}", "budget: {cooldown: 3h, maxConcurrent: 2}"),
			pick("", "hardExpiry: {after: 31d, overrides: [Windows, DoNotDisrupt]}", "createdBefore: "+soon())),
		aPolicy("trial", "dryRun: true, windows: [team]"),
		aCleanup("c", "windows: [w], idle: {after: 4h}", pick("", "budget: {maxPerWindow: 2}")),
		aPause("inc", "until: "+soon(), pick("", "targets: [Nodes]", "targets: [Pods]")),
		aLedger(`accounts: {"nodes:p": `+spentToday+`, "pods:c": `+spentToday+"}", `setbacks: {n0: {until: "2027-01-04T19:00:00.000000Z"}}`,
			pick("", `accounts: {"nodes:p": {lastEnd: "2027-01-04T09:30:00.000000Z"}}`)),
	}
	for i := range 5 {
		name := fmt.Sprint("n", i)
		scene = scene.and(
			aNode(name, 29+r.IntN(3), pick("", "", "", isProtected, isCordoned)),
			aPod(name, name, pick("", isIgnored, inTeamWindow, isProtected)),
			aFailedPod("failed-"+name, -time.Duration(r.IntN(20))*time.Hour),
			aKernel("kernel-"+name, time.Duration(r.IntN(5))*time.Hour, pick("", inTeamWindow)))
	}
	return scene
}

func TestTheOrderOfArrivalDoesNotShow(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 1))
		scene := randomScene(r).and(aPod("second", "n0", isProtected), aPDB("web", 0))
		want, _ := bothPlans(scene.observed(), tenAM)
		r.Shuffle(len(scene), func(i, j int) { scene[i], scene[j] = scene[j], scene[i] })
		if got, _ := bothPlans(scene.observed(), tenAM); got != want {
			t.Fatalf("seed %d: got\n%s\nwant\n%s", seed, got, want)
		}
	}
}

func TestNothingToWaitForNeedsNoWaking(t *testing.T) {
	s := given{aPolicy("p"), aNode("a", 40, isProtected), aCleanup("c"), aFailedPod("x", 2*time.Hour), aPause("inc")}.observed()
	if _, wakes := bothPlans(s, tenAM); wakes != [2]time.Time{} {
		t.Errorf("wakes at %v", wakes)
	}
}
