package simulation

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

type policy = v1alpha1.NodeRotationPolicy

// ruleSet is the windows, policies and pauses as they were from one moment. It reads them as the
// documentation says, and shares no code with the planner.
type ruleSet struct {
	from     time.Time
	policies []*policy
	windows  []*v1alpha1.MaintenanceWindow
	pauses   []*v1alpha1.DisruptionPause
}

func readRules(api *server) *ruleSet {
	rules := &ruleSet{
		from:     time.Now(),
		policies: where(api, func(nodePolicy *policy) bool { return !nodePolicy.Spec.DryRun }),
		windows:  all[*v1alpha1.MaintenanceWindow](api),
		pauses:   all[*v1alpha1.DisruptionPause](api),
	}
	slices.SortStableFunc(rules.policies, func(a, b *policy) int { return cmp.Compare(b.Spec.Priority, a.Spec.Priority) })
	return rules
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func duration[T ~string](text T) time.Duration {
	return must(time.ParseDuration(cmp.Or(string(text), "0s")))
}

func matches(nodePolicy *policy, node *corev1.Node) bool {
	if _, controlPlane := node.Labels[labelControlPlane]; controlPlane {
		return false
	}
	if nodePolicy.Spec.AllNodes {
		return true
	}
	for key, value := range nodePolicy.Spec.NodeSelector.MatchLabels {
		if node.Labels[key] != string(value) {
			return false
		}
	}
	return true
}

func isCap(nodePolicy *policy) bool { return nodePolicy.Spec.Retire == nil }

func (r *ruleSet) first(wanted func(*policy) bool) *policy {
	if i := slices.IndexFunc(r.policies, wanted); i >= 0 {
		return r.policies[i]
	}
	return nil
}

func (r *ruleSet) policy(name string) *policy {
	return r.first(func(nodePolicy *policy) bool { return nodePolicy.Name == name })
}

func (r *ruleSet) binding(node *corev1.Node) []*policy {
	return slices.DeleteFunc(slices.Clone(r.policies), func(nodePolicy *policy) bool { return !matches(nodePolicy, node) })
}

func (r *ruleSet) owner(node *corev1.Node, forEmpty bool) *policy {
	return r.first(func(nodePolicy *policy) bool {
		return matches(nodePolicy, node) && !isCap(nodePolicy) && (!forEmpty || nodePolicy.Spec.Empty != nil)
	})
}

func ageCountsFrom(node *corev1.Node) time.Time {
	if text := node.Annotations[v1alpha1.AnnotationRotatedAt]; text != "" {
		return must(time.Parse(time.RFC3339, text))
	}
	return node.CreationTimestamp.Time
}

func hardExpired(nodePolicy *policy, node *corev1.Node) bool {
	return nodePolicy.Spec.HardExpiry != nil && time.Since(ageCountsFrom(node)) >= duration(nodePolicy.Spec.HardExpiry.After)
}

func overrides(nodePolicy *policy, node *corev1.Node, what v1alpha1.Override) bool {
	return hardExpired(nodePolicy, node) && slices.Contains(nodePolicy.Spec.HardExpiry.Overrides, what)
}

// withoutOverrides is the policy as it applies to an empty node, which is never urgent.
func withoutOverrides(nodePolicy *policy) *policy {
	nodePolicy = nodePolicy.DeepCopy()
	nodePolicy.Spec.HardExpiry = nil
	return nodePolicy
}

func tooOld(nodePolicy *policy, node *corev1.Node) bool {
	return hardExpired(nodePolicy, node) || nodePolicy.Spec.ExpireAfter != v1alpha1.Never && time.Since(ageCountsFrom(node)) >= duration(nodePolicy.Spec.ExpireAfter)
}

// hasSignal knows only the one entry of dueWhen that these clusters use.
func hasSignal(nodePolicy *policy, node *corev1.Node) bool {
	return len(nodePolicy.Spec.DueWhen) > 0 && node.Labels[labelOldImage] != ""
}

// holds reports whether the autoscalers are to be kept off the node. These clusters ask for that only during a pause.
func (r *ruleSet) holds(node *corev1.Node) bool {
	asksForHold := func(nodePolicy *policy) bool { return len(nodePolicy.Spec.HoldAutoscalers) > 0 }
	return slices.ContainsFunc(r.binding(node), asksForHold) && r.pauseOn(node) != ""
}

func isHeld(node *corev1.Node) bool { return node.Annotations["karpenter.sh/do-not-disrupt"] == "true" }

// pauseOn names a pause that covers the node.
func (r *ruleSet) pauseOn(node *corev1.Node) string {
	for _, pause := range r.pauses {
		spec := pause.Spec
		until, err := time.Parse(time.RFC3339, cmp.Or(string(spec.Until), "2100-01-01T00:00:00Z"))
		coversNodes := spec.Targets == nil || slices.Contains(spec.Targets, v1alpha1.TargetNodes)
		isNamed := func(nodePolicy *policy) bool { return slices.Contains(spec.Policies, nodePolicy.Name) }
		coversPolicy := spec.Policies == nil || slices.ContainsFunc(r.binding(node), isNamed)
		if err != nil || coversNodes && coversPolicy && time.Now().Before(until) {
			return describe(pause) + " is in force"
		}
	}
	return ""
}

// lastStart gives the latest start of an hourly entry that is not after t.
func lastStart(entry v1alpha1.WindowEntry, t time.Time) (last time.Time) {
	minutes, _, _ := strings.Cut(entry.Schedule, " ")
	for minute := range strings.SplitSeq(minutes, ",") {
		start := t.Truncate(time.Hour).Add(time.Duration(must(strconv.Atoi(minute))) * time.Minute)
		if start.After(t) {
			start = start.Add(-time.Hour)
		}
		if start.After(last) {
			last = start
		}
	}
	return last
}

func anyActive(entries []v1alpha1.WindowEntry, t time.Time) bool {
	return slices.ContainsFunc(entries, func(entry v1alpha1.WindowEntry) bool {
		if entry.Schedule != "" {
			return t.Sub(lastStart(entry, t)) < duration(entry.Duration)
		}
		start := must(time.Parse(time.RFC3339, entry.Start))
		end := must(time.Parse(time.RFC3339, entry.End))
		return !t.Before(start) && t.Before(end)
	})
}

func (r *ruleSet) window(name v1alpha1.ObjectName) *v1alpha1.MaintenanceWindow {
	if i := slices.IndexFunc(r.windows, func(window *v1alpha1.MaintenanceWindow) bool { return window.Name == string(name) }); i >= 0 {
		return r.windows[i]
	}
	return nil
}

// closed says why the windows, taken together, are not open at t.
func (r *ruleSet) closed(names []v1alpha1.ObjectName, t time.Time, needsAllow bool) string {
	for _, name := range names {
		window := r.window(name)
		switch {
		case name == v1alpha1.WindowAlways:
			needsAllow = false
		case window == nil:
			return fmt.Sprintf("window %s is missing", name)
		case anyActive(window.Spec.Deny, t):
			return fmt.Sprintf("window %s denies it", name)
		case anyActive(window.Spec.Allow, t):
			needsAllow = false
		}
	}
	if needsAllow {
		return fmt.Sprintf("windows %v are closed", names)
	}
	return ""
}

// outsideHours says why the owner may not disrupt the node, and move those pods, at t.
func (r *ruleSet) outsideHours(owner *policy, node *corev1.Node, pods []*corev1.Pod, t time.Time, underway bool) string {
	mayFinish := underway && owner.Spec.Drain.OnWindowClose == v1alpha1.WindowCloseFinish
	needsAllow := !overrides(owner, node, v1alpha1.OverrideWindows) && !mayFinish
	why := r.closed(owner.Spec.Windows, t, needsAllow)
	for _, nodePolicy := range r.binding(node) {
		if isCap(nodePolicy) {
			why = cmp.Or(why, r.closed(nodePolicy.Spec.Windows, t, false))
		}
	}
	for _, pod := range pods {
		if team := pod.Annotations[v1alpha1.AnnotationWindow]; team != "" {
			if r.window(v1alpha1.ObjectName(team)) == nil && overrides(owner, node, v1alpha1.OverrideWindows) {
				continue
			}
			why = cmp.Or(why, r.closed([]v1alpha1.ObjectName{v1alpha1.ObjectName(team)}, t, needsAllow))
		}
	}
	return why
}

// protection says why the owner may not evict the pod.
func protection(owner *policy, node *corev1.Node, pod *corev1.Pod) string {
	drain := owner.Spec.Drain
	switch {
	case overrides(owner, node, v1alpha1.OverrideDoNotDisrupt):
	case runsOnce(pod) && drain.JobPods != v1alpha1.JobPodsEvict:
		return "it runs once, and has not finished"
	case ownerKind(pod) == "" && drain.BarePods != v1alpha1.BarePodsEvict:
		return "it has no owner"
	}
	return ""
}

func runsOnce(pod *corev1.Pod) bool { return pod.Spec.RestartPolicy == corev1.RestartPolicyNever }

type limits struct{ concurrent, unavailable, perWindow int }

const unlimited = math.MaxInt32

func limitsOf(nodePolicy *policy, nodes int) limits {
	read := func(limit *intstr.IntOrString, otherwise int) int {
		switch {
		case limit != nil:
			return must(intstr.GetScaledValueFromIntOrPercent(limit, nodes, true))
		case isCap(nodePolicy):
			return unlimited
		}
		return otherwise
	}
	budget := nodePolicy.Spec.Budget
	concurrent := read(budget.MaxConcurrent, 1)
	return limits{concurrent, read(budget.MaxUnavailable, concurrent+nodes/10), read(budget.MaxPerWindow, unlimited)}
}
