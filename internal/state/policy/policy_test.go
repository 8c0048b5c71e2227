package policy

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

func withSpec[T Object](t *testing.T, object T, spec string) T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("spec: {"+spec+"}"), object); err != nil {
		t.Fatal(err)
	}
	object.SetName("x")
	return object
}

func problemFields(problems Problems) (fields []string) {
	for _, p := range problems {
		fields = append(fields, p.Field[len("spec."):])
	}
	return fields
}

const validSpec = "allNodes: true, windows: [always], retire: {method: DeleteNode}, "

func TestANodePolicyGetsTheDocumentedDefaults(t *testing.T) {
	p := CompileNodePolicy(withSpec(t, &v1alpha1.NodeRotationPolicy{}, validSpec+"expireAfter: 1d12h, surge: {enabled: true}"))
	drain := Drain{Estimate: 5 * time.Minute, Timeout: 30 * time.Minute, WaitTimeout: 24 * time.Hour, SingleReplica: v1alpha1.SingleReplicaEvict}
	drain.HandOver.Timeout = 10 * time.Minute
	if len(p.Problems) > 0 || p.ExpireAfter != 36*time.Hour || p.SurgeTimeout != 10*time.Minute || p.Cooldown != 0 || p.Drain != drain ||
		p.Retire != (Retire{Method: v1alpha1.RetireDeleteNode, Timeout: 20 * time.Minute}) || p.Recovery != (Recovery{10 * time.Minute, nil, 3}) {
		t.Errorf("got %+v", p)
	}
}

func TestEachProblemNamesItsField(t *testing.T) {
	node := func(spec string) Object { return withSpec(t, &v1alpha1.NodeRotationPolicy{}, spec) }
	pod := func(spec string) Object { return withSpec(t, &v1alpha1.ClusterPodCleanupPolicy{}, spec) }
	for _, row := range []struct {
		object Object
		want   []string
	}{
		{node("allNodes: true"), nil},
		{node("allNodes: true, expireAfter: Never"), nil},
		{node(""), []string{"nodeSelector"}},
		{node("allNodes: true, nodeSelector: {matchLabels: {a: b}}"), []string{"nodeSelector"}},
		{node(`nodeSelector: {matchLabels: {"a b": c}, matchExpressions: [{key: a, operator: In}]}`), []string{"nodeSelector.matchLabels", "nodeSelector.matchExpressions[0]"}},
		{node("allNodes: true, expireAfter: 1d"), []string{"windows", "retire.method"}},
		{node(validSpec + "expireAfter: 30"), []string{"expireAfter"}},
		{node(validSpec + "expireAfter: 0s, hardExpiry: {after: 200000d}"), []string{"expireAfter", "hardExpiry.after"}},
		{node(validSpec + `createdBefore: "2027-02-30T00:00:00Z"`), []string{"createdBefore"}},
		{node(validSpec + `createdBefore: "0001-01-01T00:00:00Z"`), []string{"createdBefore"}},
		{node(validSpec + "empty: {after: 1m, ignorePods: {}}"), []string{"empty.ignorePods"}},
		{node("allNodes: true, windows: [always], retire: {method: ClusterAPI}, empty: {after: 1m}"), []string{"empty"}},
		{node(validSpec + `budget: {maxConcurrent: -1, maxUnavailable: 200%, topologyKey: "a b"}`), []string{"budget.maxConcurrent", "budget.maxUnavailable", "budget.topologyKey"}},
		{node(validSpec + "budget: {maxPerWindow: 1}"), []string{"budget.maxPerWindow"}},
		{node(validSpec + "drain: {timeout: 0s}"), []string{"drain.timeout"}},
		{node(validSpec + "gates: [{name: a, alertmanager: {minUptime: 1.2.3s}}]"), []string{"gates[0].alertmanager.minUptime"}},
		{pod("windows: [always], ttlAfterFinished: 0s"), nil},
		{pod("ttlAfterFinished: 60"), []string{"ttlAfterFinished", "windows"}},
		{pod("windows: [gone]"), []string{"windows"}},
		{pod("windows: [always], budget: {maxPerWindow: 1}"), []string{"budget.maxPerWindow"}},
		{pod("windows: [always], idle: {after: 0s, prometheus: {threshold: NaN}}"), []string{"idle.after", "idle.prometheus.threshold"}},
		{withSpec(t, &v1alpha1.MaintenanceWindow{}, `timeZone: Mars/Base, allow: [{schedule: "0 9 * * *", duration: 1h}]`), []string{"timeZone"}},
		{withSpec(t, &v1alpha1.DisruptionPause{}, "until: soon, targets: [Cats]"), []string{"until", "targets"}},
	} {
		var set Set
		set.Put(row.object)
		var got Problems
		switch r := set.Rules(); {
		case len(r.NodePolicies) > 0:
			got = r.NodePolicies[0].Problems
		case len(r.CleanupPolicies) > 0:
			got = r.CleanupPolicies[0].Problems
		case len(r.Pauses) > 0:
			got = r.Pauses[0].Problems
		default:
			got = r.Windows["x"].Problems
		}
		if !slices.Equal(problemFields(got), row.want) {
			t.Errorf("got %q, want problems with %v", got, row.want)
		}
	}
}

func TestAnUnreadableSelectorExemptsNoPod(t *testing.T) {
	const selector = `{matchLabels: {"a b": c, app: web}}`
	p := CompileNodePolicy(withSpec(t, &v1alpha1.NodeRotationPolicy{},
		validSpec+"empty: {after: 1m, ignorePods: "+selector+"}, drain: {handOver: {pods: "+selector+"}}"))
	pod := labels.Set{"app": "web"}
	if p.Empty.Ignore.Matches(pod) || p.Drain.HandOver.Pods.Matches(pod) {
		t.Errorf("it ignores %q and hands over %q", p.Empty.Ignore, p.Drain.HandOver.Pods)
	}
}

func TestAReasonInTheWrongListIsAWarning(t *testing.T) {
	for spec, want := range map[string][]string{
		"reasons: [Evicted, OutOfcpu, DeadlineExceeded, UnexpectedAdmissionError]": nil,
		"containerReasons: [OOMKilled, Error, 'Init:Error']":                       nil,
		"reasons: [Evicted, OOMKilled, Error]":                                     {"reasons[1]", "reasons[2]"},
		"reasons: [Completed, 'Init:Error', 'ExitCode:2', OomKilled]":              {"reasons[0]", "reasons[1]", "reasons[2]", "reasons[3]"},
		"containerReasons: [Error, Evicted]":                                       {"containerReasons[1]"},
	} {
		p := CompileCleanupPolicy(withSpec(t, &v1alpha1.PodCleanupPolicy{}, "windows: [always], "+spec))
		if !slices.Equal(problemFields(p.Warnings), want) || len(p.Problems) > 0 {
			t.Errorf("%s: got the warnings %q and the problems %q, want warnings about %v", spec, p.Warnings, p.Problems, want)
		}
	}
}

func TestRulesFollowAWindowButEarlierOnesDoNotChange(t *testing.T) {
	var set Set
	window := withSpec(t, &v1alpha1.MaintenanceWindow{}, `allow: [{schedule: "0 9 * * *", duration: 7h}]`)
	set.Put(withSpec(t, &v1alpha1.NodeRotationPolicy{}, "allNodes: true, windows: [always, x]"))
	before := set.Rules()
	set.Put(window)
	with := set.Rules()
	set.Remove(window)
	for i, rules := range []*Rules{before, with, set.Rules()} {
		p := rules.NodePolicy("x")
		want := rules == with
		if open := p.Hours.Calendar.At(time.Unix(0, 0)).Open; open != want || (len(p.Problems) == 0) != want {
			t.Errorf("rules %d: open %t, problems %q", i, open, p.Problems)
		}
	}
}

func TestAPauseNamesPoliciesOfItsTargets(t *testing.T) {
	var set Set
	tenant := withSpec(t, &v1alpha1.PodCleanupPolicy{}, "")
	tenant.Namespace = "shop"
	set.Put(tenant)
	set.Put(withSpec(t, &v1alpha1.NodeRotationPolicy{}, ""))
	for targets, want := range map[string][]string{"null": {"typo"}, "[Nodes]": {"shop/x", "typo"}, "[Pods]": {"x", "typo"}} {
		pause := CompilePause(withSpec(t, &v1alpha1.DisruptionPause{}, "policies: [x, shop/x, typo], targets: "+targets))
		if got := set.Rules().Unmatched(pause); !slices.Equal(got, want) {
			t.Errorf("targets %s: %v match nothing, want %v", targets, got, want)
		}
	}
}

func TestNextOpenAndClose(t *testing.T) {
	hour := func(h int) time.Time { return time.Date(2027, 1, 4, h, 0, 0, 0, time.UTC) }
	const daily, once = `{schedule: "0 9 * * *", duration: 7h}`, `{start: "2027-01-04T09:00", end: "2027-01-04T16:00"}`
	for _, row := range []struct {
		allow              string
		now, opens, closes time.Time
	}{
		{daily, hour(8), hour(9), hour(16)},
		{daily, hour(9), hour(33), hour(16)},
		{once, hour(9), time.Time{}, hour(16)},
		{once, hour(16), time.Time{}, time.Time{}},
		{`{schedule: "@daily", duration: 24h}`, hour(9), time.Time{}, time.Time{}},
	} {
		w := CompileWindow(withSpec(t, &v1alpha1.MaintenanceWindow{}, "allow: ["+row.allow+"]"))
		if opens, closes := NextChanges(w.Calendar, row.now); !opens.Equal(row.opens) || !closes.Equal(row.closes) {
			t.Errorf("%s at %v: opens %v and closes %v", row.allow, row.now, opens, closes)
		}
	}
}
