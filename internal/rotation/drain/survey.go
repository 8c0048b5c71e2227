// Package drain has the parts of moving pods off a node: what is there, what goes next, and the requests that move it.
package drain

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/fit"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Pod is a pod on the node, with what the planner's checks say about it.
type Pod struct {
	Object *corev1.Pod
	Record *snapshot.Pod
	nodeplan.Outcome
	// Top is its top workload, and Wanted how many pods that wants.
	Top    snapshot.Owner
	Wanted int32
	// Volumes names its PersistentVolumes.
	Volumes []string
	// Confined is set if its successor could run only on this node.
	Confined bool
	// PDB names its PodDisruptionBudget as NAMESPACE/NAME, or is "".
	PDB string

	group group
}

// Moves reports whether the drain has yet to move the pod.
func (p Pod) Moves() bool {
	return p.Action == nodeplan.Evict || p.Action == nodeplan.Restart || p.Action == nodeplan.StartFirst
}

// OwnBlockers gives the blockers of the pod's outcome, each naming the pod.
func (p Pod) OwnBlockers() []plan.Blocker { return p.BlockersFor(p.Record) }

func hasPDB(snap *snapshot.Snapshot, pod Pod) bool {
	return len(snap.GroupOf(pod.Record.Shape).PDBs()) > 0
}

// CacheShowsOnNode reports whether the cache still has the pod on the node, and neither finished nor terminating.
func CacheShowsOnNode(snap *snapshot.Snapshot, nodeName string, uid types.UID) bool {
	return slices.ContainsFunc(snap.PodsOn(nodeName), func(pod *snapshot.Pod) bool { return pod.UID.Unpack() == uid && pod.Active() })
}

// Target is a node to drain, with its rotation.
type Target struct {
	Rotation *v1alpha1.NodeRotation
	Node     *snapshot.Node
	Policy   *policy.NodePolicy
	// Retire is how the node is going to be retired.
	Retire     policy.Retire
	DrainRules []snapshot.DrainRule
	// Forced is set once hardExpiry carries the drain on past drain.timeout.
	Forced bool
}

// Survey is what is on a node.
type Survey struct {
	// Pods are those that keep the node from being drained, in the order in which they go.
	Pods []Pod
	// Returned are the successors of evicted pods that came back to the node, and so end with it.
	Returned []Pod
	// Refusals stop the rotation.
	Refusals []plan.Blocker
	// Protected hold the rotation until their pods finish.
	Protected []plan.Blocker
	// NotEmpty is a pod that counts as work on a node whose trigger was Empty, or nil.
	NotEmpty *snapshot.Pod
	// TeamWindows are the windows that the pods or their namespaces name.
	TeamWindows []string
	// Attached are the volumes of moved pods that are still attached to the node.
	Attached []string
	// WakeAt is when time alone could change a pod's outcome.
	WakeAt time.Time
	// ServerAhead is how far the API server's clock is at least ahead of ours.
	ServerAhead time.Duration
}

// ListPods lists a node's pods from the API server, never from the cache.
func ListPods(ctx context.Context, c client.Reader, nodeName string) (*corev1.PodList, error) {
	list := &corev1.PodList{}
	if err := c.List(ctx, list, client.MatchingFields{"spec.nodeName": nodeName}); err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return list, nil
}

// SurveyNode checks each of the pods that ListPods gave.
func SurveyNode(list *corev1.PodList, view snapshot.Reader, target Target, now time.Time) *Survey {
	var survey *Survey
	view.Read(func(snap *snapshot.Snapshot) { survey = newSurvey(snap, list.Items, target, now) })
	slices.SortStableFunc(survey.Pods, compareDrainOrder)
	slices.Sort(survey.TeamWindows)
	survey.TeamWindows = slices.Compact(survey.TeamWindows)
	return survey
}

func newSurvey(snap *snapshot.Snapshot, objects []corev1.Pod, target Target, now time.Time) *Survey {
	rotation := target.Rotation
	checker := nodeplan.NewChecker(snap, target.Policy, target.Node, rotation.Spec.Trigger, target.DrainRules, now)
	checker.ServerAhead = serverAhead(rotation)
	checker.Forced = target.Forced
	checker.Remember(rotation.Status.Workloads)
	mustBeEmpty := rotation.Spec.Trigger == v1alpha1.TriggerEmpty && target.Policy.Empty != nil

	survey := &Survey{ServerAhead: checker.ServerAhead}
	var all []Pod
	for i := range objects {
		// The pod of our own hook is no part of the drain.
		if objects[i].Labels[v1alpha1.LabelRotation] == rotation.Name {
			continue
		}
		pod := checkPod(snap, checker, &objects[i], target.Node, now)
		if mustBeEmpty && pod.Record.Counts(target.Policy.Empty) {
			survey.NotEmpty = pod.Record
		}
		if pod.Moves() && cameBack(pod, rotation.Status.Pods) {
			pod.Outcome = outcomeOfReturned(snap, pod)
			survey.Returned = append(survey.Returned, pod)
		}
		survey.add(pod)
		all = append(all, pod)
	}
	survey.Attached = volumesToDetach(snap, all, target)
	survey.Refusals = append(survey.Refusals, localVolumeBlockers(snap, all, target)...)
	survey.WakeAt = checker.WakeAt()
	return survey
}

// serverAhead gives how far the API server's clock is at least ahead of ours. It compares two times of
// nearly the same moment: the rotation's creation by the server's clock, and its start by ours. The start
// was rounded down by up to a second.
func serverAhead(rotation *v1alpha1.NodeRotation) time.Duration {
	if rotation.Status.StartedAt == nil {
		return 0
	}
	return rotation.CreationTimestamp.Sub(rotation.Status.StartedAt.Time) - time.Second
}

func checkPod(snap *snapshot.Snapshot, checker *nodeplan.Checker, object *corev1.Pod, node *snapshot.Node, now time.Time) Pod {
	record := snapshot.NewPod(object, now)
	pod := Pod{Object: object, Record: record, Outcome: checker.Check(record), Top: snap.Top(record.Owner)}
	for _, volume := range slices.Concat(snap.VolumesOf(record.Shape), snap.EphemeralVolumesOf(record)) {
		pod.Volumes = append(pod.Volumes, volume.Name)
	}
	if pod.Moves() {
		pod.Wanted = checker.Wanted(pod.Top.UID)
		pod.Confined = fit.Confined(snap, record.Shape, node.Name)
	}
	if pdbs := snap.GroupOf(record.Shape).PDBs(); len(pdbs) > 0 {
		pod.PDB = record.Namespace + "/" + pdbs[0].Name
	}
	pod.group = groupOf(snap, pod)
	return pod
}

// add puts a pod in the lists that its outcome calls for.
func (s *Survey) add(pod Pod) {
	switch pod.Action {
	case nodeplan.Leave:
		return
	case nodeplan.Refuse:
		s.Refusals = append(s.Refusals, pod.OwnBlockers()...)
	case nodeplan.AwaitCompletion:
		s.Protected = append(s.Protected, pod.OwnBlockers()...)
	default:
		s.TeamWindows = append(s.TeamWindows, pod.Teams...)
	}
	s.Pods = append(s.Pods, pod)
}
