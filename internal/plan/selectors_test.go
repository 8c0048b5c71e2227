package plan_test

import (
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
)

const (
	unreadableSelector = `{matchLabels: {"a b": c}}`
	unreadableNodes    = "allNodes: false, nodeSelector: " + unreadableSelector
)

func TestAnUnreadableNodeSelectorHoldsWhatItMayMean(t *testing.T) {
	one := dueNodes(1).and(aPolicy("p"))
	for name, row := range map[string]struct {
		scene given
		want  string
	}{
		"of a cap":                           {one.and(aCap("cap", unreadableNodes)), "PolicyInvalid"},
		"of a policy that would outrank":     {one.and(aPolicy("a", unreadableNodes, "expireAfter: Never")), "PolicyInvalid"},
		"of a policy with a longer expiry":   {one.and(aPolicy("a", unreadableNodes, "expireAfter: 365d")), "PolicyInvalid"},
		"of a policy whose budget would add": {one.and(aPolicy("z", unreadableNodes)), "PolicyInvalid"},
		"of a policy for empty nodes":        {one.and(aPolicy("z", unreadableNodes, `expireAfter: "", empty: {after: 1m}`)), "PolicyInvalid"},
		"not of a dry run":                   {one.and(aCap("cap", unreadableNodes, "dryRun: true")), ""},
	} {
		s := row.scene.observed()
		planned := decisionOn(t, nodeplan.Decide(s, tenAM), "n0")
		guarded, _ := nodeplan.Rotation{Policy: "p", Node: s.Nodes["n0"], Stage: nodeplan.Underway}.Blockers(s.Rules(), tenAM)
		if reasonsIn(planned.Blockers) != row.want || reasonsIn(guarded) != row.want {
			t.Errorf("%s: the planner says %q and the guard %q, want %q", name, blockerText(planned.Blockers), blockerText(guarded), row.want)
		}
	}
}

func TestAnUnreadablePodSelectorHoldsWhatItMayMean(t *testing.T) {
	x := given{theShop(), aFailedPod("x", 2*time.Hour), aCleanup("c")}
	outcomeRows{
		"in its namespace":            {x.and(aCleanup("shop/n", "podSelector: "+unreadableSelector)), "shop/n[x:PolicyInvalid]"},
		"and in no other":             {x.and(aCleanup("other/n", "podSelector: "+unreadableSelector)), "c[x:goes]"},
		"with a longer TTL":           {x.and(aCleanup("z", "ttlAfterFinished: 30d, namespaceSelector: "+unreadableSelector)), "z[x:PolicyInvalid]"},
		"not if it would never own":   {x.and(aCleanup("z", "ttlAfterFinished: 1m, namespaceSelector: "+unreadableSelector)), "c[x:goes]"},
		"not what the rest rules out": {x.and(aCleanup("shop/n", `podSelector: {matchLabels: {app: db, "a b": c}}`)), "c[x:goes]"},
	}.checkPods(t)
}
