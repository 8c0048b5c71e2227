package harness

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

const (
	// patience is long because several clusters share a busy machine. Only a failing test uses it up.
	patience              = 2 * time.Minute
	firstPoll, lastPoll   = 25 * time.Millisecond, 400 * time.Millisecond
	passesThatShowHolding = 3
	// betweenPasses lets a wrong plan become a request, which nothing observable announces.
	betweenPasses = 750 * time.Millisecond
)

// Want returns nil if ok, and otherwise the complaint.
func Want(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Eventually waits until check passes.
func (e *Env) Eventually(what string, check func() error) {
	e.T.Helper()
	deadline := time.Now().Add(patience)
	for poll := firstPoll; ; poll = min(poll*3/2, lastPoll) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			e.T.Fatalf("waited %s until %s: %v", patience, what, err)
		}
		time.Sleep(poll)
	}
}

// Holds shows that check passes, and still does after the controller has had several chances to act.
func (e *Env) Holds(what string, check func() error) {
	e.T.Helper()
	for pass := range passesThatShowHolding {
		if pass > 0 {
			time.Sleep(betweenPasses)
		}
		e.Settle()
		if err := check(); err != nil {
			e.T.Fatalf("it is no longer so that %s: %v", what, err)
		}
	}
}

// Settle returns once the controller has planned nodes and pods anew. It makes
// two dry-run policies that match nothing, waits for their status, and deletes them.
func (e *Env) Settle() {
	e.T.Helper()
	e.mu.Lock()
	e.probes++
	name := metav1.ObjectMeta{Name: fmt.Sprintf("probe-%d", e.probes)}
	e.mu.Unlock()
	nothing := &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{PoolLabel: "probe"}}
	nodes := &v1alpha1.NodeRotationPolicy{ObjectMeta: name, Spec: v1alpha1.NodeRotationPolicySpec{NodeSelector: nothing, DryRun: true}}
	pods := &v1alpha1.ClusterPodCleanupPolicy{ObjectMeta: name}
	pods.Spec.PodCleanupRules = v1alpha1.PodCleanupRules{PodSelector: nothing, DryRun: true, Windows: []v1alpha1.ObjectName{v1alpha1.WindowAlways}}
	e.Create(nodes, pods)
	e.Eventually("the controller has planned", func() error {
		return Want(e.Read(nodes) && nodes.Status.ObservedGeneration > 0 && e.Read(pods) && pods.Status.ObservedGeneration > 0,
			"the policies named %s have no status", name.Name)
	})
	e.Delete(nodes, pods)
}
