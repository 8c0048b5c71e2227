package harness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// Policy applies a NodeRotationPolicy named for the pool that it selects. It is always open,
// retires by DeleteNode, and takes only the nodes given to MakeDue. Each change
// is YAML that is merged into that spec; null removes a field.
func (e *Env) Policy(pool string, changes ...string) *v1alpha1.NodeRotationPolicy {
	e.T.Helper()
	spec := []byte("{}")
	base := fmt.Sprintf("{nodeSelector: {matchLabels: {%s: %s}}, windows: [always], expireAfter: 30d, drain: {estimate: 1s}, retire: {method: DeleteNode}}", PoolLabel, pool)
	for _, change := range append([]string{base}, changes...) {
		patch, err := e.mergePatch(change).Data(nil)
		e.Must(err)
		spec, err = jsonpatch.MergePatch(spec, patch)
		e.Must(err)
	}
	e.Apply("kind: NodeRotationPolicy\nmetadata: {name: %s}\nspec: %s", pool, spec)
	return Named[v1alpha1.NodeRotationPolicy](pool)
}

// Rotate makes the pool's present nodes due, applies Policy, and returns their names.
func (e *Env) Rotate(pool string, changes ...string) []string {
	e.T.Helper()
	var names []string
	for _, node := range e.Nodes(pool) {
		names = append(names, node.Name)
	}
	e.MakeDue(names...)
	e.Policy(pool, changes...)
	return names
}

// In returns the first whole second that is at least d from now.
func In(d time.Duration) time.Time { return time.Now().Add(d + time.Second).Truncate(time.Second) }

// Between returns a window's entry, as YAML.
func Between(start, end time.Time) string {
	const layout = "2006-01-02T15:04:05+00:00"
	return fmt.Sprintf("{start: %q, end: %q}", start.UTC().Format(layout), end.UTC().Format(layout))
}

// Window makes or edits a window so that it is open from start to end, but for the deny entries.
func (e *Env) Window(name string, start, end time.Time, deny ...string) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	e.Apply("kind: MaintenanceWindow\nmetadata: {name: %s}\nspec: {allow: [%s], deny: [%s]}", name, Between(start, end), strings.Join(deny, ", "))
	return Named[v1alpha1.MaintenanceWindow](name)
}

// OpensAt makes or edits a window so that it opens at start, for an hour.
func (e *Env) OpensAt(name string, start time.Time) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	return e.Window(name, start, start.Add(time.Hour))
}

// ClosesAt makes or edits a window so that it has been open for a while, until end.
func (e *Env) ClosesAt(name string, end time.Time) *v1alpha1.MaintenanceWindow {
	e.T.Helper()
	return e.Window(name, In(-time.Hour), end)
}

// Pause pauses the policies, or everything, and returns once that is acknowledged. Delete lifts it.
func (e *Env) Pause(name string, policies ...string) *v1alpha1.DisruptionPause {
	e.T.Helper()
	pause := Named[v1alpha1.DisruptionPause](name)
	pause.Spec = v1alpha1.DisruptionPauseSpec{Reason: "a test", Policies: policies}
	e.Create(pause)
	e.AwaitCondition(pause, v1alpha1.ConditionAcknowledged, metav1.ConditionTrue)
	return pause
}

// AwaitCondition waits until the object's status is current and has the condition, and returns that.
func (e *Env) AwaitCondition(object client.Object, kind string, status metav1.ConditionStatus) metav1.Condition {
	e.T.Helper()
	var found *metav1.Condition
	e.Eventually(fmt.Sprintf("%s has %s=%s", object.GetName(), kind, status), func() error {
		if !e.Read(object) {
			return fmt.Errorf("%T does not exist", object)
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		e.Must(err)
		var read struct {
			Status v1alpha1.Observation `json:"status"`
		}
		e.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &read))
		found = meta.FindStatusCondition(read.Status.Conditions, kind)
		return Want(found != nil && found.Status == status && read.Status.ObservedGeneration == object.GetGeneration(), "its status is %+v", read.Status)
	})
	return *found
}

// AwaitBlocked waits until the policy's queue shows that the node, or any node if that is "", waits for the reason.
func (e *Env) AwaitBlocked(policy, node, reason string) (found v1alpha1.Blocker) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("policy %s has node %q waiting for %s", policy, node, reason), func() error {
		queue := Get[v1alpha1.NodeRotationPolicy](e, policy).Status.Queue
		for _, queued := range queue {
			for _, found = range queued.Blockers {
				if found.Reason == reason && (node == "" || node == queued.Node) {
					return nil
				}
			}
		}
		return fmt.Errorf("its queue is %+v", queue)
	})
	return found
}

// Rotations returns the NodeRotations of a node or a policy, oldest first.
func (e *Env) Rotations(nodeOrPolicy string) []v1alpha1.NodeRotation {
	e.T.Helper()
	var list v1alpha1.NodeRotationList
	e.Must(e.Client.List(e.T.Context(), &list))
	slices.SortStableFunc(list.Items, func(a, b v1alpha1.NodeRotation) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return slices.DeleteFunc(list.Items, func(r v1alpha1.NodeRotation) bool {
		return r.Spec.NodeName != nodeOrPolicy && r.Spec.Policy != nodeOrPolicy
	})
}

// AwaitPhase waits until a rotation of the node or the policy is in that phase, and returns it.
func (e *Env) AwaitPhase(nodeOrPolicy string, phase v1alpha1.RotationPhase) *v1alpha1.NodeRotation {
	e.T.Helper()
	var found v1alpha1.NodeRotation
	e.Eventually(fmt.Sprintf("a rotation of %s is %s", nodeOrPolicy, phase), func() error {
		var seen []string
		for _, found = range e.Rotations(nodeOrPolicy) {
			if found.Status.Phase == phase {
				return nil
			}
			seen = append(seen, fmt.Sprintf("%s: %s", found.Status.Phase, found.Status.Message))
		}
		return fmt.Errorf("its rotations are %q", seen)
	})
	return &found
}
