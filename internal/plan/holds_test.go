package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
)

const (
	isHeld = `metadata: {annotations: {karpenter.sh/do-not-disrupt: "true", cluster-autoscaler.kubernetes.io/scale-down-disabled: "true",
		ebbtide.dev/held: "karpenter.sh/do-not-disrupt,cluster-autoscaler.kubernetes.io/scale-down-disabled"}}`
	holdsAlways = "holdAutoscalers: [Paused, Denied, Closed]"
)

// holdChangesAt sums up the writes that a plan wants, in order, as "+a -b".
func holdChangesAt(scene given, now time.Time) string {
	var changes []string
	for _, wanted := range nodeplan.Decide(scene.observed(), now).Annotate {
		sign := "-"
		if wanted.Hold {
			sign = "+"
		}
		changes = append(changes, sign+wanted.Node.Name)
	}
	return strings.Join(changes, " ")
}

func TestWhichNodesAreHeld(t *testing.T) {
	fleet := given{aNode("busy", 1), aPod("x", "busy"), aNode("empty", 1), aDailyWindow("day", 9, "7h"), aDailyWindow("night", 22, "2h"), aFreeze("freeze")}
	const retiring = `metadata: {annotations: {ebbtide.dev/retiring: '{"method": "External"}'}}`
	for name, row := range map[string]struct {
		more given
		want string
	}{
		"none by default":               {given{aPolicy("p", "windows: [night, freeze]"), aPause("x")}, ""},
		"none in an open window":        {given{aPolicy("p", "windows: [day]", holdsAlways)}, ""},
		"all during a pause":            {given{aPolicy("p", holdsAlways), aPause("x")}, "+empty +busy"},
		"not for a pause of pods":       {given{aPolicy("p", holdsAlways), aPause("x", "targets: [Pods]")}, ""},
		"not for one that has ended":    {given{aPolicy("p", holdsAlways), aPause("x", "until: "+stampAgo(0))}, ""},
		"not for another policy's":      {given{aPolicy("p", holdsAlways), aPause("x", "policies: [other]")}, ""},
		"the busy in a freeze":          {given{aPolicy("p", "windows: [day, freeze], holdAutoscalers: [Denied]")}, "+busy"},
		"one with only an ignored pod":  {given{aPolicy("p", "windows: [night]", holdsAlways), aPod("x", "busy", isIgnored)}, "+busy"},
		"not for a DaemonSet's pod":     {given{aPolicy("p", "windows: [night]", holdsAlways), aPod("x", "busy", controlledBy("DaemonSet", "logs"))}, ""},
		"a freeze is not Closed":        {given{aPolicy("p", "windows: [day, freeze], holdAutoscalers: [Paused, Closed]")}, ""},
		"the busy outside a window":     {given{aPolicy("p", "windows: [night], holdAutoscalers: [Closed]")}, "+busy"},
		"Closed is not a freeze":        {given{aPolicy("p", "windows: [night], holdAutoscalers: [Paused, Denied]")}, ""},
		"a window that is missing":      {given{aPolicy("p", "windows: [gone]", holdsAlways)}, "+busy"},
		"a cap's freeze, for the owner": {given{aPolicy("p", holdsAlways), aCap("cap", "windows: [freeze]")}, "+busy"},
		"a cap, for the owner's pause":  {given{aPolicy("p"), aCap("cap", holdsAlways), aPause("x", "policies: [p]")}, "+empty +busy"},
		"a cap, by the owner's window":  {given{aPolicy("p", "windows: [night]"), aCap("cap", holdsAlways)}, "+busy"},
		"a cap, by its own window":      {given{aCap("cap", "windows: [night]", holdsAlways)}, "+busy"},
		"a cap with no window at all":   {given{aCap("cap", holdsAlways)}, ""},
		"not for a dry run":             {given{aPolicy("p", holdsAlways, "dryRun: true"), aPause("x")}, ""},
		"not one that we are retiring":  {given{aPolicy("p", "windows: [night]", holdsAlways), aNode("busy", 1, retiring)}, ""},
		"nothing to write once held":    {given{aPolicy("p", "windows: [night]", holdsAlways), aNode("busy", 1, isHeld)}, ""},
		"off when the policy is gone":   {given{aNode("busy", 1, isHeld)}, "-busy"},
		"holds before their ends":       {given{aPolicy("p", "windows: [night]", holdsAlways), aNode("empty", 1, isHeld)}, "+busy -empty"},
		"drifted nodes first":           {aClaimedNode("worn", "AMIDrift", 0).and(aPod("y", "worn"), aPod("z", "worn"), aPolicy("p", holdsAlways), aPause("x")), "+worn +empty +busy"},
	} {
		if got := holdChangesAt(fleet.and(row.more...), tenAM); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestAHoldIsOnBeforeItsWindowCloses(t *testing.T) {
	scene := given{aNode("a", 1), aPod("x", "a"), aDailyWindow("day", 9, "7h"), aPolicy("p", "windows: [day]", holdsAlways)}
	closes := tenAM.Add(6 * time.Hour)
	wake := nodeplan.Decide(scene.observed(), tenAM).WakeAt
	if !wake.Before(closes) || holdChangesAt(scene, wake) != "+a" || holdChangesAt(scene, wake.Add(-time.Second)) != "" {
		t.Errorf("the planner wakes at %s, and then wants %q", wake, holdChangesAt(scene, wake))
	}
}

func TestOurOwnHoldStopsNoRotation(t *testing.T) {
	external := aPolicy("p", "retire: {method: External}")
	outcomeRows{
		"ours":            {given{external, aNode("a", 99, isHeld)}, "a:starts"},
		"someone else's":  {given{external, aNode("a", 99, isHeld, annotatedWith(`ebbtide.dev/held: ""`))}, "a:DoNotDisrupt+CannotRetire"},
		"one of the two":  {given{external, aNode("a", 99, isHeld, annotatedWith("ebbtide.dev/held: cluster-autoscaler.kubernetes.io/scale-down-disabled"))}, "a:DoNotDisrupt"},
		"beside a person": {given{external, aNode("a", 99, isHeld, isProtected)}, "a:DoNotDisrupt"},
	}.check(t)
}

func TestAPauseNamesWhatCanStillDisrupt(t *testing.T) {
	const (
		unheldKarpenter = "Karpenter can replace drifted nodes (NodePool general) and consolidate (NodePool general) => set holdAutoscalers: [Paused] on policy p\n"
		neverHeld       = "Karpenter ends nodes that expire, fail or are interrupted, which nothing holds => \n"
		autoscaler      = "a cluster autoscaler, if one runs, can scale nodes down => "
	)
	karpenter := aClaimedNode("a", "", 0).and(aPause("x"))
	nodePool := func(disruption string) given {
		return karpenter.and(aPolicy("p"), aKarpenterObject("NodePool", "general", "spec: {disruption: {"+disruption+"}}"))
	}
	optedOut := annotatedWith(`cluster-autoscaler.kubernetes.io/scale-down-disabled: "false"`)
	for name, row := range map[string]struct {
		scene given
		want  string
	}{
		"Karpenter":                    {karpenter.and(aPolicy("p")), unheldKarpenter + neverHeld},
		"Karpenter, with the hold":     {karpenter.and(aPolicy("p", holdsAlways)), neverHeld},
		"a NodePool that does nothing": {nodePool(`budgets: [{nodes: "0"}]`), neverHeld},
		"one that only consolidates":   {nodePool(`budgets: [{nodes: "0", reasons: [Drifted]}]`), strings.Replace(unheldKarpenter, "replace drifted nodes (NodePool general) and ", "", 1) + neverHeld},
		"a disruption that has begun":  {aClaimedNode("a", "", 0, isHeld, "spec: {taints: [{key: karpenter.sh/disrupted}]}").and(aPause("x")), "Karpenter has begun to remove a, which cannot be recalled => \n" + neverHeld},
		"a node with no policy":        {given{aNode("a", 1), aPause("x")}, autoscaler + "add a policy with allNodes: true and holdAutoscalers: [Paused]\n"},
		"unless the pause names some":  {given{aNode("a", 1), aPause("x", "policies: [p]")}, ""},
		"a pause of pods":              {given{aNode("a", 1), aPause("x", "targets: [Pods]")}, ""},
		"a node that is held":          {given{aNode("a", 1, isHeld), aPolicy("p", holdsAlways), aPause("x")}, ""},
		"someone else's value":         {given{aNode("a", 1, isHeld, optedOut), aPolicy("p", holdsAlways), aPause("x")}, autoscaler + "remove the annotations"},
		"Cluster API":                  {given{aNode("a", 1, isHeld, ofOldRevision), aPause("x")}, "Cluster API can replace Machines in a rolling update, or after a health check => set spec.paused on the Cluster\n"},
	} {
		s := row.scene.observed()
		var got string
		for _, disruptor := range nodeplan.CanStillDisrupt(s, s.Rules(), s.Rules().Pauses[0]) {
			got += disruptor.Message + " => " + disruptor.Cure + "\n"
		}
		isOnlyTheStart := row.want != "" && !strings.HasSuffix(row.want, "\n")
		if got != row.want && (!isOnlyTheStart || !strings.HasPrefix(got, row.want)) {
			t.Errorf("%s: got\n%swant\n%s", name, got, row.want)
		}
	}
}
