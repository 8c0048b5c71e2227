package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	ofOldImage = "metadata: {labels: {image: v41}}"
	onOldImage = "{name: image, selector: {matchLabels: {image: v41}}"
	ofNodePool = "metadata: {labels: {karpenter.sh/nodepool: general}}"
	// ofOldRevision is a node of Cluster API's, in a MachineSet that is no longer the newest.
	ofOldRevision = `spec: {taints: [{key: node.cluster.x-k8s.io/outdated-revision, effect: PreferNoSchedule}]}, metadata: {annotations: {
		cluster.x-k8s.io/machine: m, cluster.x-k8s.io/cluster-namespace: fleet, cluster.x-k8s.io/owner-kind: MachineSet, cluster.x-k8s.io/owner-name: old}}`
)

func aSignalPolicy(entries string, specs ...string) *v1alpha1.NodeRotationPolicy {
	return aPolicy("p", append([]string{`expireAfter: "", dueWhen: [` + entries + "]"}, specs...)...)
}

func withCondition(status string, ago time.Duration) string {
	return fmt.Sprintf(`status: {conditions: [{type: Ready, status: "True"}, {type: RebootRequired, status: %q, lastTransitionTime: %s}]}`, status, stampAgo(ago))
}

func withKernel(version string) string {
	return fmt.Sprintf("status: {nodeInfo: {kernelVersion: %q}}", version)
}

func signalSeen(name string, ago time.Duration) string {
	return annotatedWith(fmt.Sprintf(`ebbtide.dev/signals: '{%q: %s}'`, name, stampAgo(ago)))
}

// aKarpenterObject takes the members of a YAML flow mapping.
func aKarpenterObject(kind, name, members string) *unstructured.Unstructured {
	object := overlaid(&unstructured.Unstructured{}, name, "apiVersion: karpenter.sh/v1, kind: "+kind+", "+members)
	object.SetName(name)
	return object
}

// aClaimedNode has drifted for that reason, unless it is "".
func aClaimedNode(name, reason string, ago time.Duration, layers ...string) given {
	status := "status: {}"
	if reason != "" {
		status = fmt.Sprintf(`status: {conditions: [{type: Drifted, status: "True", reason: %s, lastTransitionTime: %s}]}`, reason, stampAgo(ago))
	}
	owner := "metadata: {ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodeClaim, name: " + name + "}]}"
	return given{aNode(name, 20, append([]string{owner, ofNodePool}, layers...)...), aKarpenterObject("NodeClaim", name, status)}
}

func TestWhichSignalsMakeANodeDue(t *testing.T) {
	const day = 24 * time.Hour
	reboot := aSignalPolicy("{name: reboot, condition: RebootRequired, after: 2d}")
	later := aSignalPolicy(onOldImage + ", after: 2d}")
	drift := aSignalPolicy("{name: image, drifted: {reasons: [AMIDrift]}, after: 2d}")
	claimFirst := aClaimedNode("a", "AMIDrift", 2*day)
	slices.Reverse(claimFirst)
	cve := aSignalPolicy(`{name: cve, kernelBelow: "6.12.40"}`)
	outcomeRows{
		"a condition, from its own time":     {given{reboot, aNode("a", 9, withCondition("True", 2*day)), aNode("b", 9, withCondition("True", day))}, "a:starts"},
		"a condition that is not True":       {given{reboot, aNode("a", 9, withCondition("False", 3*day)), aNode("b", 9, withCondition("Unknown", 3*day))}, ""},
		"a condition older than its node":    {given{reboot, aNode("a", 1, withCondition("True", 900*day))}, ""},
		"a label":                            {given{aSignalPolicy(onOldImage + "}"), aNode("a", 1, ofOldImage), aNode("b", 99)}, "a:starts"},
		"a label, from its recorded start":   {given{later, aNode("a", 9, ofOldImage, signalSeen("image", 2*day)), aNode("b", 9, ofOldImage, signalSeen("image", day))}, "a:starts"},
		"a label whose start is not known":   {given{later, aNode("a", 9, ofOldImage), aNode("b", 9, ofOldImage, annotatedWith("ebbtide.dev/signals: broken"))}, ""},
		"a recorded start, with no signal":   {given{later, aNode("a", 9, signalSeen("image", 3*day))}, ""},
		"drift":                              {aClaimedNode("a", "AMIDrift", 2*day).and(drift), "a:starts"},
		"drift that is seen before its node": {claimFirst.and(drift), "a:starts"},
		"drift that is too recent":           {aClaimedNode("a", "AMIDrift", day).and(drift), ""},
		"drift for another reason":           {aClaimedNode("a", "NodePoolDrifted", 3*day).and(drift), ""},
		"drift for any reason":               {aClaimedNode("a", "NodePoolDrifted", 0).and(aSignalPolicy("{name: image, drifted: {}}")), "a:starts"},
		"drift that has ended":               {aClaimedNode("a", "AMIDrift", 3*day).and(aClaimedNode("a", "", 0)[1], drift), ""},
		"a kernel":                           {given{cve, aNode("a", 1, withKernel("6.1.112-124.190.amzn2023.x86_64")), aNode("b", 1, withKernel("6.12.40-64.114"))}, "a:starts"},
		"a kernel that cannot be read":       {given{cve, aNode("a", 1, withKernel("custom")), aNode("b", 1)}, ""},
		"a kubelet":                          {given{aSignalPolicy(`{name: k, kubeletBelow: "1.32"}`), aNode("a", 1, "status: {nodeInfo: {kubeletVersion: v1.31.4-eks-aeac579}}")}, "a:starts"},
		"an outranked policy's signal":       {given{aSignalPolicy(onOldImage + "}"), aPolicy("a"), aNode("a", 1, ofOldImage)}, ""},
		"within that is shorter than after":  {given{aSignalPolicy(onOldImage+", after: 2d, within: 1d}", "hardExpiry: {overrides: [Windows]}"), aNode("a", 9, ofOldImage, signalSeen("image", 3*day))}, "a:PolicyInvalid"},
	}.check(t)
}

func TestOverridesApplyFromWithin(t *testing.T) {
	scene := given{
		aSignalPolicy(onOldImage+", within: 7d}", "windows: [night], budget: {maxConcurrent: 9}, hardExpiry: {overrides: [Windows]}"),
		aDailyWindow("night", 22, "2h"),
		aNode("late", 9, ofOldImage, signalSeen("image", 7*24*time.Hour)),
		aNode("early", 99, ofOldImage, signalSeen("image", 6*24*time.Hour)),
	}
	outcomeRows{
		"only for the node that is late": {scene, "early:WindowClosed late:starts"},
		"but never over a freeze":        {scene.and(aCap("cap", "windows: [freeze]"), aFreeze("freeze")), "early:WindowClosed late:WindowClosed"},
	}.check(t)
}

func TestAnOutdatedMachineHasDriftedOnlyUnderOnDelete(t *testing.T) {
	policy := aSignalPolicy("{name: image, drifted: {}}", "retire: {method: ClusterAPI}")
	set := snapshot.MachineSet("fleet", "old")
	for name, row := range map[string]struct {
		layer    string
		strategy []bool
		due      bool
	}{
		"before the strategy is known":  {due: false},
		"OnDelete":                      {strategy: []bool{true}, due: true},
		"a rolling update":              {strategy: []bool{false}, due: false},
		"a strategy that was changed":   {strategy: []bool{true, false}, layer: signalSeen("image", time.Hour), due: false},
		"a new controller, by the node": {layer: signalSeen("image", time.Hour), due: true},
	} {
		t.Run(name, func(t *testing.T) {
			s := given{policy, aNode("a", 1, ofOldRevision, row.layer)}.observed()
			for _, onDelete := range row.strategy {
				s.PutStrategy(set, onDelete)
			}
			p := nodeplan.Decide(s, tenAM)
			if due := decisionOn(t, p, "a").Due; due != row.due || len(p.Questions) != 1 {
				t.Errorf("due is %t, want %t, with the questions %v", due, row.due, p.Questions)
			}
		})
	}
}

func TestOnlyStartsThatNothingElseTellsAreRecorded(t *testing.T) {
	policy := aSignalPolicy(onOldImage + `}, {name: reboot, condition: RebootRequired}, {name: cve, kernelBelow: "6.12"}`)
	for name, row := range map[string]struct {
		scene given
		want  string
	}{
		"a new signal":               {given{policy, aNode("a", 1, ofOldImage, withKernel("6.1.0"))}, "[a:[image cve]]"},
		"one that is recorded":       {given{policy, aNode("a", 1, ofOldImage, signalSeen("image", time.Hour))}, "[]"},
		"a condition":                {given{policy, aNode("a", 1, withCondition("True", time.Hour))}, "[]"},
		"one that has cleared":       {given{policy, aNode("a", 1, signalSeen("image", time.Hour))}, "[a:[]]"},
		"one that is now unreadable": {given{policy, aNode("a", 1, signalSeen("cve", time.Hour))}, "[]"},
		"a policy that is gone":      {given{aNode("a", 1, ofOldImage, signalSeen("image", time.Hour))}, "[a:[]]"},
		"a dry run":                  {given{aSignalPolicy(onOldImage+"}", "dryRun: true"), aNode("a", 1, ofOldImage)}, "[]"},
	} {
		var got []string
		for _, wanted := range nodeplan.Decide(row.scene.observed(), tenAM).Annotate {
			got = append(got, fmt.Sprint(wanted.Node.Name, ":", wanted.Signals))
		}
		if fmt.Sprint(got) != row.want {
			t.Errorf("%s: got %v, want %s", name, got, row.want)
		}
	}
}

func TestProgressCountsEachNodeOnceAndExpectsAnEnd(t *testing.T) {
	old := func(name string, layers ...string) given {
		return given{aNode(name, 9, append([]string{withKernel("6.1.0"), signalSeen("cve", 3*time.Hour)}, layers...)...)}
	}
	patching := func(specs ...string) *v1alpha1.NodeRotationPolicy {
		return aSignalPolicy(`{name: cve, kernelBelow: "6.12", after: 2h}`, append([]string{"windows: [w], drain: {estimate: 1h}"}, specs...)...)
	}
	scene := slices.Concat(old("a"), old("b"), old("c"), old("blocked", isProtected), old("fresh", signalSeen("cve", time.Hour))).and(
		aNode("patched", 1, withKernel("6.12.1")), aNode("odd", 1, withKernel("custom")), patching(), aDailyWindow("w", 22, "2h"))

	progress := nodeplan.Decide(scene.observed(), tenAM).Policies[0].Progress[0]
	got := []int{progress.Done, progress.Unknown, progress.NotYetDue, progress.Due, progress.Blocked, progress.InFlight}
	if want := []int{1, 1, 1, 4, 1, 0}; !slices.Equal(got, want) || !strings.Contains(progress.WhyUnknown, `node odd reports the kernel version "custom"`) {
		t.Errorf("got %+v, want the counts %v", progress, want)
	}
	for name, row := range map[string]struct {
		more given
		want string
	}{
		"two a night":        {nil, "2027-01-06T00:00:00Z"},
		"two at a time":      {given{patching("budget: {maxConcurrent: 2}, drain: {estimate: 30m}")}, "2027-01-04T23:15:00Z"},
		"one for an opening": {given{aCap("cap", "windows: [w], budget: {maxPerWindow: 1}")}, "2027-01-07T23:00:00Z"},
		"a cap's freeze":     {given{aCap("cap", "windows: [freeze]"), aFreeze("freeze")}, "2027-01-07T00:00:00Z"},
		"a pause that ends":  {given{aPause("x", "until: "+stampAgo(-24*time.Hour))}, "2027-01-07T00:00:00Z"},
		"a pause for good":   {given{aPause("x")}, "0001-01-01T00:00:00Z"},
	} {
		policies := nodeplan.Decide(scene.and(row.more...).observed(), tenAM).Policies
		if got := policies[len(policies)-1].Progress[0].ExpectedEnd.Format(time.RFC3339); got != row.want {
			t.Errorf("%s: the expected end is %s, want %s", name, got, row.want)
		}
	}
}

func TestAWarningSaysWhenKarpenterWouldActOnDriftItself(t *testing.T) {
	for budget, warns := range map[string]bool{
		`{nodes: "10%"}`:                         true,
		`{nodes: "0", reasons: [Underutilized]}`: true,
		`{nodes: "0", reasons: [Drifted], schedule: "0 9 * * *", duration: 8h}`: true,
		`{nodes: "10%"}, {nodes: "0", reasons: [Drifted]}`:                      false,
		`{nodes: "0%"}`: false,
	} {
		pool := aKarpenterObject("NodePool", "general", "spec: {disruption: {budgets: ["+budget+"]}}")
		scene := aClaimedNode("a", "", 0).and(pool, aSignalPolicy("{name: image, drifted: {}}"))
		if got := nodeplan.Decide(scene.observed(), tenAM).Policies[0].DriftWarning; strings.Contains(got, "NodePool general") != warns {
			t.Errorf("under the budget %s the warning is %q", budget, got)
		}
	}
}
