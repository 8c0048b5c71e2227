package loops

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// maxWarnings bounds the Events of one pass. A template can put the same mistake on thousands of pods.
const maxWarnings = 50

// warnings raises one Warning Event for each annotation that a planner cannot read.
type warnings struct {
	*shared
	// raised has the warnings of the last pass that have had their Event.
	raised map[warning]bool
}

type warning struct {
	object corev1.ObjectReference
	cause  string
}

func (w *warnings) raiseForNodes(nodePlan *nodeplan.Plan) {
	var found []warning
	for _, decision := range nodePlan.Decisions {
		if node := decision.Node; node.Unreadable != "" && len(decision.Policies()) > 0 {
			object := corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
			found = append(found, warning{object, node.Unreadable})
		}
		found = append(found, w.fromBlockers(decision.Blockers)...)
	}
	w.raise(found)
}

func (w *warnings) raiseForPods(podPlan *podplan.Plan) {
	var found []warning
	for _, queue := range podPlan.Queues {
		if queue.Blocked.Counts[plan.UnreadableAnnotation] == 0 {
			continue
		}
		for _, decision := range queue.Pods {
			found = append(found, w.fromBlockers(decision.Blockers)...)
		}
	}
	w.raise(found)
}

// fromBlockers finds the pods that an unreadable annotation holds. Each warning is for the object that
// has the annotation: the pod, or else its namespace.
func (w *warnings) fromBlockers(blockers []plan.Blocker) (found []warning) {
	for _, blocker := range blockers {
		pod := blocker.Pod
		if blocker.Reason != plan.UnreadableAnnotation || pod == nil {
			continue
		}
		switch blocker.Cause {
		case pod.Unreadable, pod.UnreadableWindow, pod.UnreadableCleanup:
			object := corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID.Unpack()}
			found = append(found, warning{object, blocker.Cause})
		default:
			found = append(found, w.namespaceWarning(pod.Namespace))
		}
	}
	return found
}

func (w *warnings) namespaceWarning(name string) (found warning) {
	w.Cache.Read(func(snap *snapshot.Snapshot) {
		namespace := snap.Namespace(name)
		found.object = corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}
		found.cause = namespace.Unreadable
	})
	return found
}

// raise records an Event for each warning that is new. It forgets those that no longer hold, so the set stays small.
func (w *warnings) raise(found []warning) {
	raised := map[warning]bool{}
	events := 0
	for _, each := range found {
		if !w.raised[each] && !raised[each] {
			if events == maxWarnings {
				continue
			}
			events++
			w.Events.Eventf(new(each.object), nil, corev1.EventTypeWarning, string(plan.UnreadableAnnotation), "Protect",
				"%s; Ebbtide leaves it alone until that is corrected", each.cause)
		}
		raised[each] = true
	}
	w.raised = raised
}
