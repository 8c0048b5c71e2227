package rotation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/condition"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

const (
	// settleDelay outlasts any step of another controller that read the rotation before it stopped.
	settleDelay = guard.Reach
	backOff     = 30 * time.Second
	// cancelBackOff gives the person who cancelled a rotation time to protect the node.
	cancelBackOff = 15 * time.Minute
	// history is how many finished rotations are kept.
	history = 100
)

// settle gives back the budget of a rotation that has ended.
func (s *step) settle(ctx context.Context) error {
	held, err := s.undo(ctx)
	switch {
	case err != nil:
		return err
	case s.grant == nil:
		return s.pruneHistory(ctx)
	case held != "" && s.grant.State == ledger.Held:
		s.wakeIn(lookAgain)
		return nil
	case s.grant.State == ledger.Held:
		return s.Keeper.UpdateGrant(ctx, s.name, func(book *ledger.Ledger, _ *ledger.Grant) bool {
			book.Revoke(s.name)
			return true
		})
	case !s.hasSettled():
		return nil
	}

	maxFailures, tripped, err := s.breaker(ctx)
	if err != nil {
		return err
	}
	s.wakeIn(atOnce)
	return s.Keeper.UpdateGrant(ctx, s.name, func(book *ledger.Ledger, g *ledger.Grant) bool {
		failures := book.Accounts[ledger.NodeAccount(g.Policy)].Failures
		// If another failure was counted meanwhile, the next step trips the breaker first.
		if g.State == ledger.Held || s.failed() && !tripped && failures+1 >= maxFailures {
			return false
		}
		s.account(book, g, tripped)
		s.forgoNode(book, g)
		if g.State = ledger.Held; held == "" {
			book.Revoke(s.name)
		}
		return true
	})
}

func (s *step) failed() bool { return s.rotation.Status.Phase == v1alpha1.PhaseFailed }

// hasSettled reports whether a rotation that stopped short has stopped affecting the cluster. Pods that it evicted count.
func (s *step) hasSettled() bool {
	status := &s.rotation.Status
	if status.Phase == v1alpha1.PhaseSucceeded || status.FinishedAt == nil {
		return true
	}
	if !s.elapsed(status.FinishedAt, settleDelay) {
		return false
	}
	_, settings := policy.Ending(status.Retire, status.Recovery)
	return status.Reason == reasonRecoveryTimeout || s.firstUnrecovered(status.FinishedAt) == "" || s.elapsed(status.FinishedAt, settings.Timeout)
}

// account enters the rotation's end in the ledger.
func (s *step) account(book *ledger.Ledger, g *ledger.Grant, tripped bool) {
	status, now := &s.rotation.Status, s.Clock.Now() // The step may have begun before the rotation ended.
	if status.CordonedAt == nil {
		refund(book, g)
	} else {
		startCooldown(book, g, now)
	}
	book.Edit(ledger.NodeAccount(g.Policy), func(a *ledger.Account) {
		if status.Phase == v1alpha1.PhaseSucceeded || tripped {
			a.Failures = 0
		} else if s.failed() {
			a.Failures++
		}
		if g.Trigger == string(v1alpha1.TriggerEmpty) && status.Retire != nil {
			a.NoteEmptied(g.At.Time, now)
		}
	})
	switch reason := status.Reason; {
	case status.Phase == v1alpha1.PhaseSucceeded || s.node == nil:
		delete(book.Setbacks, g.NodeUID)
	case reason == string(plan.Paused) || reason == reasonReleased:
	case reason == string(plan.WindowClosed) || reason == string(plan.TeamWindow) || reason == string(plan.WindowsNeverMeet):
		book.SetBack(g, reason, 0, now)
	case reason == reasonCancelled:
		book.SetBack(g, reason, cancelBackOff, now)
	default:
		book.SetBack(g, reason, backOff, now)
	}
}

// forgoNode lowers the count that earlier rotations wait for, since an empty node that goes gets no replacement.
func (s *step) forgoNode(book *ledger.Ledger, g *ledger.Grant) {
	if g.Trigger != string(v1alpha1.TriggerEmpty) || s.node != nil && s.node.DeletionTimestamp == nil {
		return
	}
	for i := 0; book.Grants[i].Rotation != g.Rotation; i++ {
		if earlier := &book.Grants[i]; slices.Contains(g.Charged, earlier.Policy) {
			earlier.ReadyNodes--
		}
	}
}

// refund takes back the spend of a rotation that never cordoned.
func refund(book *ledger.Ledger, g *ledger.Grant) {
	for _, name := range g.Charged {
		book.Edit(ledger.NodeAccount(name), func(a *ledger.Account) { a.Refund(g.At.Time, 1) })
	}
}

func startCooldown(book *ledger.Ledger, g *ledger.Grant, now time.Time) {
	for _, name := range g.Charged {
		book.Edit(ledger.NodeAccount(name), func(a *ledger.Account) { a.NoteEnd(now) })
	}
}

// breaker pauses the policy if this failure is one too many. The pause is made before the slot is given
// back, and the count stays at zero while it exists, so deleting it starts the count again.
func (s *step) breaker(ctx context.Context) (maxFailures int32, tripped bool, err error) {
	if !s.failed() {
		return 0, false, nil
	}
	rules, err := s.Guard.Rules(ctx)
	if err != nil {
		return 0, false, err
	}
	owner := rules.Node(s.grant.Policy)
	if owner == nil {
		return 0, true, nil
	}
	pause := &v1alpha1.DisruptionPause{ObjectMeta: metav1.ObjectMeta{Name: "breaker-" + owner.Name, Labels: map[string]string{v1alpha1.LabelBreaker: owner.Name}}}
	if err := s.Client.Get(ctx, client.ObjectKeyFromObject(pause), &v1alpha1.DisruptionPause{}); client.IgnoreNotFound(err) != nil || err == nil {
		return 0, true, err
	}
	failures := s.book.Accounts[ledger.NodeAccount(owner.Name)].Failures + 1
	if failures < owner.Recovery.MaxFailures {
		return owner.Recovery.MaxFailures, false, nil
	}
	pause.Spec = v1alpha1.DisruptionPauseSpec{
		Reason:   condition.Clip(fmt.Sprintf("failed rotations in a row: %d; the last, %s of node %s: %s", failures, s.name, s.grant.Node, s.rotation.Status.Message)),
		Targets:  []v1alpha1.PauseTarget{v1alpha1.TargetNodes},
		Policies: []string{owner.Name},
	}
	if err := s.Client.Create(ctx, pause); err != nil {
		return 0, true, client.IgnoreAlreadyExists(err)
	}
	s.Guard.Invalidate()
	s.event(owner.Object, pause, corev1.EventTypeWarning, "BreakerTripped", pause.Spec.Reason+"; when that is put right, run ebbtide resume "+pause.Name)
	return 0, true, nil
}

func (s *step) pruneHistory(ctx context.Context) error {
	var finished []*v1alpha1.NodeRotation
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, r := range snap.Rotations {
			if r.Status.Phase.Final() && s.book.Grant(r.Name) == nil {
				finished = append(finished, r)
			}
		}
	})
	slices.SortFunc(finished, func(a, b *v1alpha1.NodeRotation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	for _, r := range finished[:max(0, len(finished)-history)] {
		if err := s.Client.Delete(ctx, r.DeepCopy(), client.Preconditions{UID: &r.UID}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
