package plan_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
)

const askedForNow = "metadata: {annotations: {ebbtide.dev/rotate: now}}"

func TestRotateNowSetsAsideOnlyWindowsAndFreezes(t *testing.T) {
	closed := given{aPolicy("p", "windows: [night, freeze]"), aDailyWindow("night", 22, "2h"), aFreeze("freeze"), aNode("a", 1, askedForNow)}
	outcomeRows{
		"a closed window and a freeze":   {closed.and(aNode("b", 1, askedFor)), "a:starts b:WindowClosed+MaxConcurrent"},
		"a cap's freeze":                 {closed.and(aCap("cap", "windows: [freeze]")), "a:starts"},
		"a team's window":                {closed.and(aDailyWindow("team", 3, "1h"), aPod("x", "a", inTeamWindow)), "a:starts"},
		"it goes before any other":       {given{aPolicy("p", "hardExpiry: {after: 40d}"), aNode("a", 1, askedForNow), aNode("b", 99)}, "a:starts b:MaxConcurrent"},
		"a pause holds":                  {closed.and(aPause("x")), "a:Paused"},
		"a PDB holds":                    {closed.and(aPod("x", "a"), aPDB("web", 0)), "a:PodDisruptionBudget"},
		"a gate holds":                   {closed.and(aCap("cap", withGate)), "a:Gate"},
		"the budget holds":               {closed.and(aNode("b", 1, askedForNow)), "a:starts b:MaxConcurrent"},
		"do-not-disrupt holds":           {closed.and(aPod("x", "a", isProtected)), "a:DoNotDisrupt"},
		"hardExpiry's overrides are off": {closed.and(aPolicy("p", "hardExpiry: {after: 40d, overrides: [DoNotDisrupt]}"), aPod("x", "a", isProtected)), "a:DoNotDisrupt"},
	}.check(t)
}

func TestRotateTakesANodeThatIsOutOfServiceAndCountsItOnce(t *testing.T) {
	one := given{aPolicy("p", "budget: {maxConcurrent: 9, maxUnavailable: 1}")}
	two := given{aPolicy("p", "budget: {maxConcurrent: 9, maxUnavailable: 2}")}
	const beingRemoved = "spec: {taints: [{key: ToBeDeletedByClusterAutoscaler, effect: NoSchedule}]}"
	outcomeRows{
		"cordoned":                     {one.and(aNode("a", 1, askedFor, isCordoned)), "a:starts"},
		"NotReady":                     {one.and(aNode("a", 1, askedFor, isNotReady)), "a:starts"},
		"but only when it's asked for": {two.and(aNode("a", 99, isCordoned)), "a:OutOfService"},
		"and not once it's going":      {two.and(aNode("a", 1, askedFor, beingRemoved)), "a:OutOfService"},
		"it leaves room for another":   {two.and(aNode("a", 1, askedFor, isCordoned), aNode("b", 99), aNode("c", 98)), "a:starts b:starts c:MaxUnavailable"},
		"over the limit, it waits":     {one.and(aNode("a", 1, askedFor, isCordoned), aNode("b", 1, isNotReady)), "a:MaxUnavailable"},
	}.check(t)
}

func TestAJobCannotRunOnANodeThatIsNotReady(t *testing.T) {
	reboot := overlaid(&batchv1.CronJob{}, "reboot", "spec: {suspend: true}", annotatedWith(`ebbtide.dev/run-on-node: "true"`))
	scene := given{aPolicy("p", "retire: {method: Job, cronJob: reboot}"), reboot}
	outcomeRows{
		"NotReady": {scene.and(aNode("a", 1, askedFor, isNotReady)), "a:CannotRetire"},
		"cordoned": {scene.and(aNode("a", 1, askedFor, isCordoned)), "a:starts"},
	}.check(t)
}
