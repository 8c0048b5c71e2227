package simulation

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

const (
	// lateLimit is the deadline of a destructive request. Only a freeze or a webhook makes one land that late.
	lateLimit = 40 * time.Second
	// overrun is how long after the end of its window such a request may land.
	overrun = 5 * time.Second
)

// disruption is a destructive request as it lands.
type disruption struct {
	*request
	what     string
	rotation *rotationHistory
	// pod is set if the request moves one.
	pod *corev1.Pod
}

// forbid breaks a promise if every set of rules that the controller could have read objects to the disruption.
func (o *oracle) forbid(broken promise, action disruption, objection func(rules *ruleSet, owner *policy) string) {
	var why string
	for _, rules := range o.rulesSince(action.made.Add(-action.editGrace())) {
		owner := rules.policy(action.rotation.policy)
		switch {
		case owner == nil:
			why = "its policy is gone"
		case action.rotation.forEmpty:
			why = objection(rules, withoutOverrides(owner))
		default:
			why = objection(rules, owner)
		}
		if why == "" {
			return
		}
	}
	o.reportBreach(broken, "%s %s for rotation %s, but %s", action.by.name, action.what, action.rotation.name, why)
}

// checkDisruption makes the checks that every destructive request must pass.
func (o *oracle) checkDisruption(action disruption) {
	rotation := action.rotation
	node := rotation.node
	o.noteProgress(action.what)
	if late := time.Since(action.made); late > lateLimit {
		o.reportBreach(pauses, "%s %s %s after its checks", action.by.name, action.what, late)
	}
	recentRules := o.rulesSince(action.made.Add(-action.pauseGrace()))
	if !slices.ContainsFunc(recentRules, func(rules *ruleSet) bool { return rules.pauseOn(node.Node) == "" }) {
		o.reportBreach(pauses, "%s %s, but %s", action.by.name, action.what, recentRules[0].pauseOn(node.Node))
	}
	var pods []*corev1.Pod
	if action.pod != nil {
		pods = append(pods, action.pod)
	}
	o.forbid(windows, action, func(rules *ruleSet, owner *policy) string {
		askedNow := node.Annotations[v1alpha1.AnnotationRotate] == v1alpha1.RotateNow || node.askedNow.After(action.made.Add(-action.editGrace()))
		if askedNow && !rotation.forEmpty {
			o.seen["disruption asked for now"]++
			return ""
		}
		// Only a delay may carry a request past the end of its window.
		at := time.Now()
		if action.by.delayedSince(action.made) {
			at = at.Add(-min(time.Since(action.made), overrun))
		}
		return rules.outsideHours(owner, node.Node, pods, at, !rotation.cordoned.IsZero())
	})
	o.forbid(protected, action, func(rules *ruleSet, owner *policy) string {
		asked := node.asked.After(action.made.Add(-action.editGrace())) || node.Annotations[v1alpha1.AnnotationRotate] != ""
		annotated := func(at time.Time) bool {
			return !at.IsZero() && action.made.Sub(at) > action.editGrace() && !overrides(owner, node.Node, v1alpha1.OverrideDoNotDisrupt)
		}
		switch {
		case rules.owner(node.Node, rotation.forEmpty) != rules.policy(owner.Name):
			return "policy " + owner.Name + " does not own the node"
		case !rotation.forEmpty && !asked && !tooOld(owner, node.Node) && !hasSignal(owner, node.Node):
			return "the node is not due"
		case annotated(o.protectedAt[node.UID]):
			return "the node has do-not-disrupt"
		case action.pod == nil:
			return ""
		case annotated(o.protectedAt[action.pod.UID]):
			return "the pod has do-not-disrupt"
		case ownerKind(action.pod) == "DaemonSet":
			return "the pod is a DaemonSet's"
		case rotation.forEmpty && action.pod.Annotations[v1alpha1.AnnotationIgnoreForEmpty] == "":
			return "the node was to go for being empty"
		}
		return protection(owner, node.Node, action.pod)
	})
}

func (o *oracle) checkNodeWrite(history *nodeHistory, write change, req *request) {
	old := history.Node
	if write.now == nil {
		o.checkRetirement(disruption{request: req, what: "deleted node " + history.Name, rotation: history.rotation})
		return
	}
	node := write.now.(*corev1.Node)
	mark := node.Labels[v1alpha1.LabelRotation]
	oldMark := old.Labels[v1alpha1.LabelRotation]
	switch {
	case mark != "" && mark != oldMark, node.Spec.Unschedulable && !old.Spec.Unschedulable:
		// A second leader that has not yet seen the rotation end may cordon once more.
		rotation := o.rotation(mark)
		granted := rotation != nil && rotation.node == history
		taken := oldMark != "" || old.Spec.Unschedulable && old.Annotations[v1alpha1.AnnotationRotate] == ""
		repeated := granted && !rotation.cordoned.IsZero() && req.made.Sub(rotation.ended) > req.editGrace()
		if !granted || taken || repeated {
			o.reportBreach(tidiness, "%s cordoned node %s for %q, but that has no grant, has done so before, or found the node taken", req.by.name, history.Name, mark)
			return
		}
		action := disruption{request: req, what: "cordoned node " + history.Name, rotation: rotation}
		o.checkDisruption(action)
		o.checkStart(action)
		rotation.cordoned = write.at
		rotation.unmarked = time.Time{}
		rotation.bootID = node.Status.NodeInfo.BootID
		history.rotation = rotation
		rotation.foundCordoned = old.Spec.Unschedulable
		history.ourCordon = !rotation.foundCordoned
		if rotation.foundCordoned {
			o.seen["rotation of a node that a person had cordoned"]++
		}
	case drained(node) && !drained(old):
		o.checkRetirement(disruption{request: req, what: "labelled node " + history.Name + " as drained", rotation: history.rotation})
	case node.Labels[corev1.LabelNodeExcludeBalancers] != "" && old.Labels[corev1.LabelNodeExcludeBalancers] == "":
		o.seen["exclusion from load balancers"]++
		o.checkDisruption(disruption{request: req, what: "took node " + history.Name + " out of load balancers", rotation: history.rotation})
	case mark != oldMark, node.Spec.Unschedulable != old.Spec.Unschedulable:
		o.checkHandBack(history, node)
	case isHeld(old) && !isHeld(node):
		o.checkEndOfHold(node, req)
	}
}

func (o *oracle) checkEndOfHold(node *corev1.Node, req *request) {
	o.seen["end of a hold"]++
	if !slices.ContainsFunc(o.rulesSince(req.made.Add(-req.pauseGrace())), func(rules *ruleSet) bool { return !rules.holds(node) }) {
		o.reportBreach(pauses, "%s took the hold off node %s during a pause", req.by.name, node.Name)
	}
}

func (o *oracle) checkHandBack(history *nodeHistory, node *corev1.Node) {
	ours := history.ourCordon && node.Annotations[v1alpha1.AnnotationKeepCordoned] == ""
	rebooted := node.Status.NodeInfo.BootID != history.rotation.bootID
	stamped := !ageCountsFrom(node).Equal(ageCountsFrom(history.Node))
	job := named[*batchv1.Job](o.api, ownNamespace, history.rotation.name+"-retire")
	switch {
	case ours && node.Spec.Unschedulable:
		o.reportBreach(tidiness, "node %s lost its mark, but is still cordoned", history.Name)
	case !ours && history.Spec.Unschedulable && !node.Spec.Unschedulable:
		o.reportBreach(tidiness, "node %s was uncordoned, though a person wanted it cordoned", history.Name)
	case stamped && !rebooted:
		o.reportBreach(tidiness, "node %s was stamped as rotated, but has not rebooted", history.Name)
	case job != nil && len(job.Status.Conditions) == 0 && !rebooted:
		o.reportBreach(protected, "node %s was handed back while its retire Job runs", history.Name)
	}
	history.ourCordon = false
	history.rotation.unmarked = time.Now()
}

// disruptionOf finds the rotation for which a request moves a pod, and reports a breach if there is none.
func (o *oracle) disruptionOf(pod *corev1.Pod, what string, req *request) (action disruption, ok bool) {
	action = disruption{request: req, what: what, pod: pod}
	for _, node := range o.nodes {
		if node.Name == pod.Spec.NodeName {
			action.rotation = cmp.Or(node.rotation, action.rotation)
		}
	}
	if action.rotation == nil || action.rotation.lostCordonBefore(req.made.Add(-req.editGrace())) {
		o.reportBreach(protected, "%s %s on node %s, which no rotation has cordoned", req.by.name, what, pod.Spec.NodeName)
		return action, false
	}
	return action, true
}

func (o *oracle) checkRemoval(pod *corev1.Pod, req *request) {
	action, ok := o.disruptionOf(pod, "removed pod "+pod.Name, req)
	if !ok {
		return
	}
	rotation := action.rotation
	o.checkLossOfPod(action)
	o.checkSuccessor(action)
	o.checkDisruption(action)
	o.checkMove(action)
	if app := o.world.workloadOf(pod.Labels[labelApp]); app != nil {
		rotation.evicted[app] = append(rotation.evicted[app], time.Now())
		if podReady(pod) {
			rotation.tookReady[app]++
		}
	}
	if req.eviction {
		o.seen["eviction"]++
		return
	}
	o.seen["forced deletion"]++
	o.forbid(protected, action, func(_ *ruleSet, owner *policy) string {
		if !overrides(owner, rotation.node.Node, v1alpha1.OverridePodDisruptionBudgets) || time.Since(rotation.cordoned) < duration(owner.Spec.Drain.Timeout) {
			return "not by eviction"
		}
		return ""
	})
}

// lostCordonBefore reports whether the node had by then been handed back, or cordoned or uncordoned by a person.
func (r *rotationHistory) lostCordonBefore(t time.Time) bool {
	handedBack := !r.unmarked.IsZero() && r.unmarked.Before(t)
	takenOver := r.node.touched.After(r.cordoned) && r.node.touched.Before(t)
	return handedBack || takenOver
}

func (o *oracle) checkJob(job *batchv1.Job, req *request) {
	action := disruption{request: req, what: "started Job " + job.Name, rotation: o.rotation(job.Labels[v1alpha1.LabelRotation])}
	if isHook(job) {
		o.seen["hook"]++
		o.checkDisruption(action)
	} else {
		o.checkRetirement(action)
	}
}

func (o *oracle) checkRetirement(action disruption) {
	rotation := action.rotation
	if rotation == nil || rotation.node.gone.IsZero() && !rotation.unmarked.IsZero() || !rotation.retired.IsZero() {
		o.reportBreach(protected, "%s %s, but the node is in no rotation, has been handed back, or was retired before", action.by.name, action.what)
		return
	}
	o.checkDisruption(action)
	o.checkMove(action)
	o.checkLossOfVolume(action)
	rotation.retired = time.Now()
	if !rotation.node.gone.IsZero() || rotation.node.touched.After(action.made.Add(-action.editGrace())) {
		return // A Job cannot be created with a precondition on the node, so a change just before it may be missed.
	}
	stillRuns := func(pod *corev1.Pod) bool {
		return mustMove(pod) || pod.DeletionTimestamp != nil && pod.Status.Phase != corev1.PodSucceeded
	}
	cordoned := rotation.node.ourCordon || rotation.foundCordoned && rotation.node.Spec.Unschedulable
	if !cordoned || slices.ContainsFunc(podsOn(o.api, rotation.node.Name), stillRuns) {
		o.reportBreach(protected, "%s %s, but the node is not cordoned and drained", action.by.name, action.what)
	}
}

// checkSuccess checks that the slot was kept until the node had gone and the evicted workloads were back.
// A workload is also back if as many of its pods have become Ready as this rotation took. Caches lag, so the
// number of Ready pods to expect is the lowest that any cache behind the rotation could have shown.
func (o *oracle) checkSuccess(rotation *rotationHistory) {
	if rotation.node.gone.IsZero() && rotation.node.Status.NodeInfo.BootID == rotation.bootID {
		o.reportBreach(progress, "rotation %s succeeded, but its node has neither gone nor rebooted", rotation.name)
	}
	for _, app := range o.world.workloads {
		times := rotation.evicted[app]
		if len(times) == 0 {
			continue
		}
		history := o.health[app]
		want := int32(unlimited)
		var best int32
		gained := 0
		for i, sample := range history {
			if i+1 < len(history) && history[i+1].from.Before(rotation.oldestCache) {
				continue
			}
			want = min(want, sample.want)
			if sample.from.Before(times[0]) {
				want = min(want, sample.ready)
			} else {
				best = max(best, sample.ready)
				gained += int(max(0, sample.ready-history[i-1].ready))
			}
		}
		if best < want && gained < rotation.tookReady[app] {
			o.reportBreach(budget, "rotation %s succeeded, but %s has had at most %d of %d pods Ready since its eviction", rotation.name, describe(app.object), best, want)
		}
	}
}
