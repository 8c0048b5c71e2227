// Package drain has the parts of moving pods off a node: what is there, what goes next, and the requests that move it.
package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// Pod is a pod on the node, with the planner's ruling on it.
type Pod struct {
	Object *corev1.Pod
	Record *snapshot.Pod
	plan.Ruling
}

// Moves reports whether the drain has yet to move the pod.
func (p Pod) Moves() bool { return p.Action == plan.Evict || p.Action == plan.Restart }

// Subject is the rotation whose node is surveyed.
type Subject struct {
	Rotation   *v1alpha1.NodeRotation
	Node       *snapshot.Node
	Policy     *policy.Node
	DrainRules []snapshot.DrainRule
}

// Survey is what is on a node.
type Survey struct {
	// Pods are those that keep the node from being drained, in the order in which they go.
	Pods []Pod
	// Refusals stop the rotation, and Awaited hold it until their pods finish.
	Refusals, Awaited []plan.Blocker
	// Work is a pod that counts against the node's being empty, where that was the trigger.
	Work  *snapshot.Pod
	Teams []string
	// Attached are the volumes of moved pods that are still attached to the node.
	Attached []string
	// WakeAt is when a ruling could change by itself.
	WakeAt time.Time
}

// Take lists the node's pods from the API server, never from the cache, and rules on each.
func Take(ctx context.Context, c client.Reader, view snapshot.Reader, subject Subject, now time.Time) (*Survey, error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.MatchingFields{"spec.nodeName": subject.Node.Name}); err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	survey := &Survey{}
	view.Read(func(s *snapshot.Snapshot) {
		judge := plan.NewJudge(s, subject.Policy, subject.Node, subject.Rotation.Spec.Trigger, subject.DrainRules, now)
		var staying []snapshot.Volume
		for i := range list.Items {
			pod := Pod{Object: &list.Items[i], Record: snapshot.NewPod(&list.Items[i], now)}
			if pod.Object.Labels[v1alpha1.LabelRotation] == subject.Rotation.Name {
				continue // the pod of our own hook
			}
			pod.Ruling = judge.Rule(pod.Record)
			if pod.Action == plan.Evict && cameBack(pod, subject.Rotation) {
				pod.Ruling = ruleOnReturn(s, pod)
			}
			if survey.add(pod, subject); pod.Action == plan.Leave && pod.Record.End == nil {
				staying = append(staying, s.VolumesOf(pod.Record.Shape)...)
			}
		}
		for _, a := range s.Attachments {
			if a.Node == subject.Node.Name && a.Volume != "" && !slices.ContainsFunc(staying, func(v snapshot.Volume) bool { return v.Name == a.Volume }) {
				survey.Attached = append(survey.Attached, a.Volume)
			}
		}
		survey.WakeAt = judge.WakeAt()
	})
	slices.SortStableFunc(survey.Pods, inWaves)
	slices.Sort(survey.Teams)
	survey.Teams = slices.Compact(survey.Teams)
	return survey, nil
}

func (s *Survey) add(pod Pod, subject Subject) {
	if empty := subject.Policy.Empty; subject.Rotation.Spec.Trigger == v1alpha1.TriggerEmpty && empty != nil && pod.Record.Counts(empty) {
		s.Work = pod.Record
	}
	switch pod.Action {
	case plan.Leave:
		return
	case plan.Refuse:
		s.Refusals = append(s.Refusals, pod.Objections(pod.Record)...)
	case plan.Await:
		s.Awaited = append(s.Awaited, pod.Objections(pod.Record)...)
	default:
		s.Teams = append(s.Teams, pod.Teams...)
	}
	s.Pods = append(s.Pods, pod)
}

// cameBack reports whether the pod replaces one that this drain evicted, and has ignored the cordon.
func cameBack(pod Pod, rotation *v1alpha1.NodeRotation) bool {
	began := rotation.Status.DrainStartedAt
	return began != nil && pod.Object.CreationTimestamp.After(began.Time) &&
		slices.ContainsFunc(rotation.Status.Workloads, func(w v1alpha1.Workload) bool { return w.UID == pod.Record.Owner.UID }) &&
		pod.IgnoresCordon()
}

// IgnoresCordon reports whether the pod's replacement could land on the same node.
func (p Pod) IgnoresCordon() bool {
	cordon := &corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	return scheduling.TolerationsTolerateTaint(klog.Logger{}, p.Object.Spec.Tolerations, cordon, false)
}

// ruleOnReturn ends what would be an endless round of evictions. Such a pod asks to be treated as a
// DaemonSet's is, and so ends with the node, unless a PDB says that it must not.
func ruleOnReturn(s *snapshot.Snapshot, pod Pod) plan.Ruling {
	if len(s.GroupOf(pod.Record.Shape).PDBs()) == 0 {
		return plan.Ruling{Action: plan.Leave}
	}
	return plan.Ruling{Action: plan.Refuse, Blockers: []plan.Blocker{{
		Reason: plan.PodDisruptionBudget,
		Cause:  "has a PDB, but tolerates the cordon and came back to the node when it was evicted",
		Cure:   "remove its toleration of " + corev1.TaintNodeUnschedulable,
	}}}
}

// inWaves orders pods by Cluster API's drain order, and puts ordinary pods before the system-critical ones that they may need.
func inWaves(a, b Pod) int {
	return cmp.Or(cmp.Compare(a.Order, b.Order), policy.FalseFirst(a.Record.Critical, b.Record.Critical))
}

// Wave gives the pods that go now. The rest wait until these are gone.
func (s *Survey) Wave() []Pod {
	if end := slices.IndexFunc(s.Pods, func(p Pod) bool { return inWaves(s.Pods[0], p) != 0 }); end >= 0 {
		return s.Pods[:end]
	}
	return s.Pods
}
