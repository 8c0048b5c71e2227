package rotation

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/report/condition"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// externalReasons are the reasons for a roll-back that say nothing about whether the policy's drains can end.
var externalReasons = []string{
	string(plan.Paused), string(plan.PolicyInvalid), string(plan.Rollout),
	reasonCancelled, reasonReleased, reasonNodeGone, reasonNoLongerDue, reasonNoGrant, reasonStale,
}

func isClosedWindow(reason string) bool {
	return slices.Contains([]plan.Reason{plan.WindowClosed, plan.TeamWindow, plan.WindowsNeverMeet}, plan.Reason(reason))
}

// countsAsFailure reports whether a rotation that has ended counts towards recovery.maxFailures.
func (s *step) countsAsFailure() bool {
	status := &s.rotation.Status
	switch {
	case status.Phase != v1alpha1.PhaseRolledBack:
		return status.Phase == v1alpha1.PhaseFailed
	case s.timedOutAwaitingSuccessors():
		// Nothing was lost, but the next node's successors would probably find no room either.
		return true
	case !s.hasEvicted() || slices.Contains(externalReasons, status.Reason):
		return false
	case isClosedWindow(status.Reason):
		// Any closing of a window can interrupt a drain. It shows a fault only if the node's previous
		// rotation evicted pods for nothing too.
		return s.ledgerAsRead.Setbacks[s.rotation.Spec.NodeUID].Evicted
	}
	return true
}

func (s *step) timedOutAwaitingSuccessors() bool {
	status := &s.rotation.Status
	return status.Reason == reasonDrainTimeout && slices.ContainsFunc(status.Pods, mayBeLetGo)
}

// failuresWithThisOne is the policy's count of failures in a row, once the grant's rotation is added to it.
func failuresWithThisOne(counts *ledger.Ledger, grant *ledger.Grant) int32 {
	return counts.Accounts[ledger.NodeAccount(grant.Policy)].Failures + 1
}

// causeThatWouldRecur takes a rotation that is stopping. It says why the next node would be lost, or
// drained for nothing, in the same way. It gives "" if there is no reason to think so.
func (s *step) causeThatWouldRecur(staysCordoned bool) string {
	status := &s.rotation.Status
	requestWasIgnored := status.RetireRequestedAt != nil && s.node != nil && !staysCordoned
	switch {
	case status.Reason == reasonRecoveryTimeout && s.owesReplacement():
		return "the pool did not refill: " + whyStopping(status)
	case status.Reason == reasonSignalPersists:
		return whyStopping(status)
	case status.Reason == reasonRetireTimeout && requestWasIgnored:
		return retire.Describe(s.lastKnownRetireSettings().Method).IfIgnored
	}
	return ""
}

// tripBreakerAtOnce pauses the policy whatever recovery.maxFailures is.
func (s *step) tripBreakerAtOnce(ctx context.Context, cause string) error {
	rules, err := s.Guard.Rules(ctx)
	if err != nil {
		return err
	}
	s.rotation.Status.TrippedBreaker = true
	owner := rules.NodePolicy(s.rotation.Spec.Policy)
	if owner == nil {
		return nil
	}
	return s.createBreakerPause(ctx, owner, fmt.Sprintf("rotation %s of node %s: %s", s.name, s.rotation.Spec.NodeName, cause))
}

// breakerState is what the end of a rotation needs to know of its policy's breaker.
type breakerState struct {
	// tripped is set if the breaker's pause exists, or the policy is gone. The count of failures is then
	// kept at zero, so that deleting the pause starts it again.
	tripped bool
	// maxFailures is set if the rotation counts as a failure and the breaker has not tripped.
	maxFailures int32
}

// tripBreakerAtMaxFailures pauses the policy if this rotation brings its failures to recovery.maxFailures.
func (s *step) tripBreakerAtMaxFailures(ctx context.Context) (breakerState, error) {
	status := &s.rotation.Status
	if status.TrippedBreaker || !s.countsAsFailure() {
		return breakerState{tripped: status.TrippedBreaker}, nil
	}
	rules, err := s.Guard.Rules(ctx)
	if err != nil {
		return breakerState{}, err
	}
	owner := rules.NodePolicy(s.grant.Policy)
	if owner == nil {
		return breakerState{tripped: true}, nil
	}
	err = s.Client.Get(ctx, client.ObjectKey{Name: breakerName(owner)}, &v1alpha1.DisruptionPause{})
	if err == nil {
		return breakerState{tripped: true}, nil
	}
	if !apierrors.IsNotFound(err) {
		return breakerState{}, err
	}

	failures := failuresWithThisOne(s.ledgerAsRead, s.grant)
	if failures < owner.Recovery.MaxFailures {
		return breakerState{maxFailures: owner.Recovery.MaxFailures}, nil
	}
	outcome := "failed"
	if status.Phase == v1alpha1.PhaseRolledBack && s.hasEvicted() {
		outcome = "evicted pods for nothing"
	}
	reason := fmt.Sprintf("failed rotations in a row: %d; the last, %s of node %s, %s: %s", failures, s.name, s.grant.Node, outcome, status.Message)
	return breakerState{tripped: true}, s.createBreakerPause(ctx, owner, reason)
}

func breakerName(owner *policy.NodePolicy) string { return "breaker-" + owner.Name }

func (s *step) createBreakerPause(ctx context.Context, owner *policy.NodePolicy, reason string) error {
	pause := &v1alpha1.DisruptionPause{
		ObjectMeta: metav1.ObjectMeta{
			Name:   breakerName(owner),
			Labels: map[string]string{v1alpha1.LabelBreaker: owner.Name},
		},
		Spec: v1alpha1.DisruptionPauseSpec{
			Reason:   condition.Clip(reason),
			Targets:  []v1alpha1.PauseTarget{v1alpha1.TargetNodes},
			Policies: []string{owner.Name},
		},
	}
	if err := s.Client.Create(ctx, pause); err != nil {
		return client.IgnoreAlreadyExists(err)
	}
	s.Guard.Invalidate()
	note := pause.Spec.Reason + "; when that is put right, run ebbtide resume " + pause.Name
	s.emitEvent(owner.Object, pause, corev1.EventTypeWarning, "BreakerTripped", note)
	return nil
}
