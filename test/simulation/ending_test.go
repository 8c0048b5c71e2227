package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
)

// unfinished gives the promise that would be broken if the run ended now, or nil.
func (o *oracle) unfinished() *breach {
	if what := o.leftover(); what != "" {
		return &breach{tidiness, what + " is left"}
	}
	rules := readRules(o.api)
	for _, node := range o.nodes {
		if what := wrongAnnotation(rules, node.Node); what != "" && node.gone.IsZero() {
			return &breach{tidiness, "node " + node.Name + " " + what}
		}
		for _, forEmpty := range []bool{false, true} {
			owner := rules.owner(node.Node, forEmpty)
			if owner != nil && node.gone.IsZero() && o.due(owner, node, forEmpty) && !o.blocked(rules, owner, node, forEmpty) {
				return &breach{progress, fmt.Sprintf("node %s is due under policy %s (empty: %t), and nothing should block it, but the plan says %v", node.Name, owner.Name, forEmpty, node.blockers)}
			}
		}
	}
	return nil
}

func (o *oracle) leftover() string {
	for _, stored := range all[*ledger.Ledger](o.api) {
		for _, grant := range stored.Grants {
			return "the grant of " + grant.Rotation
		}
	}
	for _, rotation := range all[*v1alpha1.NodeRotation](o.api) {
		if !rotation.Status.Phase.Final() {
			return "unfinished " + describe(rotation)
		}
	}
	for _, node := range o.nodes {
		labelled := node.Labels[v1alpha1.LabelRotation] != "" || drained(node.Node) || node.Labels[corev1.LabelNodeExcludeBalancers] != ""
		if node.gone.IsZero() && (node.ourCordon || labelled || strayAnnotation(node.Node)) {
			return "a mark on node " + node.Name
		}
	}
	for _, pod := range all[*corev1.Pod](o.api) {
		if isPlaceholder(pod) {
			return "placeholder " + pod.Name
		}
		if what := podLeftover(pod); what != "" {
			return what
		}
	}
	for _, job := range all[*batchv1.Job](o.api) {
		if len(job.Status.Conditions) == 0 {
			return "running " + describe(job)
		}
	}
	return ""
}

// wrongAnnotation judges the marks that belong to no rotation, and last as long as their reasons.
func wrongAnnotation(rules *ruleSet, node *corev1.Node) string {
	owner := rules.owner(node, false)
	_, hasStart := node.Annotations[v1alpha1.AnnotationSignals]
	switch {
	case isHeld(node) && !rules.holds(node):
		return "is held for no reason"
	case !isHeld(node) && rules.holds(node):
		return "is not held during a pause"
	case hasStart && (owner == nil || !hasSignal(owner, node)):
		return "has the start of a signal that is gone"
	}
	return ""
}

func strayAnnotation(node *corev1.Node) bool {
	lasting := []string{
		v1alpha1.AnnotationRotatedAt, v1alpha1.AnnotationRotate, v1alpha1.AnnotationDoNotDisrupt, v1alpha1.AnnotationKeepCordoned,
		v1alpha1.AnnotationHeld, v1alpha1.AnnotationSignals,
	}
	for key := range node.Annotations {
		if strings.HasPrefix(key, "ebbtide.dev/") && !slices.Contains(lasting, key) {
			return true
		}
	}
	return false
}

// due leaves out an empty node that came during the run, which may be the refill of another.
func (o *oracle) due(owner *policy, node *nodeHistory, forEmpty bool) bool {
	if forEmpty {
		return ageCountsFrom(node.Node).Before(o.began) && !slices.ContainsFunc(podsOn(o.api, node.Name), mustMove)
	}
	return tooOld(owner, node.Node) || hasSignal(owner, node.Node) || node.Annotations[v1alpha1.AnnotationRotate] != ""
}

// blocked reports whether something that outlasts the faults holds the node for good.
func (o *oracle) blocked(rules *ruleSet, owner *policy, history *nodeHistory, forEmpty bool) bool {
	node := history.Node
	var extra time.Duration
	if forEmpty {
		owner = withoutOverrides(owner)
	}
	leftToPerson := node.Spec.Unschedulable && (forEmpty || node.Annotations[v1alpha1.AnnotationRotate] == "")
	if leftToPerson || !o.protectedAt[history.UID].IsZero() && !overrides(owner, node, v1alpha1.OverrideDoNotDisrupt) {
		return true
	}
	if o.localVolumeOn(node, time.Now()) != "" && !mayLoseVolumes(owner, owner.Spec.Retire) {
		return true
	}
	pods := slices.DeleteFunc(podsOn(o.api, history.Name), func(pod *corev1.Pod) bool { return !mustMove(pod) })
	for _, pod := range pods {
		app := o.world.workloadOf(pod.Labels[labelApp])
		held := app != nil && o.neverMovesInTime(app, history, owner)
		if protection(owner, node, pod) != "" || held && !overrides(owner, node, v1alpha1.OverridePodDisruptionBudgets) {
			return true
		}
		if held {
			extra = duration(owner.Spec.Drain.Timeout) // Only then is the pod deleted.
		}
	}
	for _, nodePolicy := range rules.binding(node) {
		nodes := where(o.api, func(node *corev1.Node) bool { return matches(nodePolicy, node) })
		allowed := limitsOf(nodePolicy, len(nodes))
		inService := len(slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return node.Spec.Unschedulable }))
		kept := forEmpty && nodePolicy.Name == owner.Name && inService <= int(nodePolicy.Spec.Empty.KeepNodes)
		if allowed.concurrent == 0 || len(nodes)-inService >= allowed.unavailable || kept {
			return true
		}
	}
	return !hasOpening(rules, owner, node, pods, extra)
}

// neverMovesInTime reports whether the node's pods of a workload could not all pass its PDB, or its maxSurge, in
// drain.timeout, even if each started as fast as the fastest has.
func (o *oracle) neverMovesInTime(app *workload, node *nodeHistory, owner *policy) bool {
	var here int32
	fastest := settleLimit
	for _, pod := range o.world.podsOf(app) {
		if podReady(pod) {
			fastest = min(fastest, startUp(pod))
		}
		if pod.Spec.NodeName == node.Name {
			here++
		}
	}
	if surge := int32(app.maxSurge()); owner.Spec.Drain.StartFirst && surge > 0 {
		minReady := time.Duration(app.object.(*appsv1.Deployment).Spec.MinReadySeconds) * time.Second
		return time.Duration((here+surge-1)/surge)*(fastest+minReady) > duration(owner.Spec.Drain.Timeout)
	}
	if app.maxUnavailable == 0 {
		return true
	}
	hasPDB := named[*policyv1.PodDisruptionBudget](o.api, workNamespace, app.object.GetName()) != nil
	return hasPDB && time.Duration((here-1)/app.maxUnavailable)*fastest > duration(owner.Spec.Drain.Timeout)
}

// hasOpening looks, minute by minute, for a stretch in which a whole rotation fits.
func hasOpening(rules *ruleSet, owner *policy, node *corev1.Node, pods []*corev1.Pod, extra time.Duration) bool {
	need := max(duration(owner.Spec.Drain.Estimate), 3*time.Minute) + duration(owner.Spec.Retire.Delay) + extra
	if owner.Spec.Surge.Enabled {
		need += duration(owner.Spec.Surge.Timeout)
	}
	var open time.Duration
	for minute := range 90 {
		open += time.Minute
		at := time.Now().Add(time.Duration(minute) * time.Minute)
		if rules.outsideHours(owner, node, pods, at, false) != "" {
			open = 0
		}
		if open >= need {
			return true
		}
	}
	return false
}
