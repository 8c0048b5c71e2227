package loops

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
)

const steeringWorkers = 4

// steeringBackoff spaces out the attempts on one node, whether they fail or someone else undoes them.
// It starts short, since the usual failure is that someone has just changed something else on the node.
var steeringBackoff = backoff.Limits{First: 50 * time.Millisecond, Longest: time.Minute}

// steering keeps the taint of drain.steerPods on the nodes that the latest plan names, and on no others.
type steering struct {
	*shared
	loop *Loop
	plan atomic.Pointer[nodeplan.Plan]

	mu sync.Mutex
	// delays has the wait before the next attempt at each change that has lately been tried.
	delays map[taintChange]backoff.Delay
}

type taintChange struct {
	node string
	add  bool
}

func newSteering(common *shared) *steering {
	s := &steering{shared: common, delays: map[taintChange]backoff.Delay{}}
	s.loop = &Loop{Name: "steering", Workers: steeringWorkers, initialKeys: s.nodesToChange, reconcile: s.reconcile}
	return s
}

// follow replaces the plan.
func (s *steering) follow(nodePlan *nodeplan.Plan) {
	s.plan.Store(nodePlan)
	s.forgetOldAttempts()
	for _, name := range s.nodesToChange() {
		s.loop.wake(name, 0)
	}
}

// nodesToChange names the nodes that lack the taint and should have it, or have it and should not.
func (s *steering) nodesToChange() (names []string) {
	nodePlan := s.plan.Load()
	if nodePlan == nil {
		return nil
	}
	for _, decision := range nodePlan.Decisions {
		if node := decision.Node; node.Steered != nodePlan.Steer[node.Name] {
			names = append(names, node.Name)
		}
	}
	return names
}

func (s *steering) reconcile(ctx context.Context, name string) (time.Duration, error) {
	change := taintChange{node: name, add: s.plan.Load().Steer[name]}
	if wait := s.wait(change); wait > 0 {
		return wait, nil
	}
	var node corev1.Node
	err := s.Client.Get(ctx, client.ObjectKey{Name: name}, &node)
	if apierrors.IsNotFound(err) {
		return 0, nil
	}
	if err == nil {
		err = marks.Steer(ctx, s.Client, &node, change.add)
	}
	wait := s.noteAttempt(change)
	switch {
	case err == nil:
		return 0, nil
	case apierrors.IsConflict(err):
		return wait, nil
	}
	return wait, err
}

func (s *steering) wait(change taintChange) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.delays[change].Left(s.Clock.Now())
}

// noteAttempt gives the wait before the next attempt at the same change. The opposite change need not wait.
func (s *steering) noteAttempt(change taintChange) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.Clock.Now()
	delay := s.delays[change]
	delay.GrowOrRestart(steeringBackoff, now)
	s.delays[change] = delay
	delete(s.delays, taintChange{node: change.node, add: !change.add})
	return delay.Left(now)
}

func (s *steering) forgetOldAttempts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.Clock.Now()
	maps.DeleteFunc(s.delays, func(_ taintChange, delay backoff.Delay) bool { return delay.IsOld(steeringBackoff, now) })
}
