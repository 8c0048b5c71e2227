package rotation

import (
	"context"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// retiring ends the node, and waits for it to go or to come back rebooted.
func (s *step) retiring(ctx context.Context) error {
	status := &s.rotation.Status
	settings, _ := policy.CompileRetireAndRecovery(status.Retire, nil)
	method := retire.Describe(settings.Method)

	// 1. Finish if the node has gone or is back in service, and give up if that has taken too long.
	if s.node == nil {
		s.enterPhase(v1alpha1.PhaseRecovering, "the node is gone")
		return nil
	}
	rebooted := s.rebootedByRetirement(method)
	if rebooted && s.nodeRecord.Ready && s.nodeRecord.Removal() == "" {
		return s.handBackRebootedNode(ctx)
	}
	deadline := s.retireDeadline(method, settings)
	if s.reached(deadline) {
		return fail(reasonRetireTimeout, timeoutMessage("retire.timeout", settings.Timeout, status.Message))
	}
	s.wakeAt(deadline)

	// 2. Ask the method how far the retirement has come.
	progress, err := s.Retirer.Inspect(ctx, s.retireTarget(settings))
	if err != nil {
		return err
	}
	if progress.State == retire.Done {
		if err := s.recordJobEnd(ctx); err != nil {
			return err
		}
	}

	// 3. Begin it, or follow it. The request is never made twice, since a second reboot or termination
	// could hit a node that is back in service.
	var stop error
	switch {
	case rebooted:
		s.setMessage("the node has rebooted; waiting for it to be Ready")
	case progress.State == retire.NotBegun && status.RetireRequestedAt == nil:
		return s.beginRetirement(ctx, settings, progress)
	default:
		stop = s.followRetirement(method, progress)
	}
	if _, err := s.releaseUnneededPlaceholders(ctx); err != nil {
		return err
	}
	return stop
}

// rebootedByRetirement leaves out a reboot that came before the retirement was announced on the node.
// A node without the rotation's label counts too: an earlier step may have handed it back, which
// removes the announcement, and then failed to save the next phase.
func (s *step) rebootedByRetirement(method *retire.Method) bool {
	if !method.MayReboot || !s.nodeRecord.RebootedSince(s.rotation.Status.BootID) {
		return false
	}
	announced := s.nodeRecord.Retirement != nil
	return announced || !marks.Marked(s.node, s.name)
}

func (s *step) handBackRebootedNode(ctx context.Context) error {
	s.enterPhase(v1alpha1.PhaseRecovering, "the node has rebooted, and is back in service")
	if !s.hasMarksOnNode() {
		return nil
	}
	return marks.HandBack(ctx, s.Client, s.node, s.now)
}

func (s *step) retireDeadline(method *retire.Method, settings policy.Retire) time.Time {
	limit := settings.Delay + settings.Timeout
	// Outside automation may use most of retire.timeout before it acts. Once it has begun to remove the
	// node, it gets as long again to finish.
	if method.Recallable && s.nodeRecord.Removal() != "" {
		limit += settings.Timeout
	}
	return deadlineAfter(s.rotation.Status.PhaseStartedAt, limit)
}

// recordJobEnd notes on the node, once, when its retire Job ended. If the rotation stops, the node stays
// cordoned for retire.timeout from then.
func (s *step) recordJobEnd(ctx context.Context) error {
	updated := retire.WithJobEnd(s.nodeRecord, s.now)
	if updated == nil {
		return nil
	}
	return marks.AnnounceRetirement(ctx, s.Client, s.node, *updated)
}

// followRetirement shows the progress of a retirement in status, and stops the rotation if it has gone wrong.
func (s *step) followRetirement(method *retire.Method, progress retire.Progress) error {
	status := &s.rotation.Status
	requested := status.RetireRequestedAt != nil
	announced := s.nodeRecord.Retirement != nil
	switch {
	case progress.State == retire.NotBegun:
		s.setMessage("the request was made; waiting for the node to go")
	case progress.Machine.InRollout && !requested:
		return rollBack(string(plan.Rollout), progress.Message)
	case progress.State == retire.Impossible && !announced:
		return fail(reasonRetireFailed, progress.Message)
	case progress.State == retire.Failed && s.nodeRecord.Ready:
		return fail(reasonRetireFailed, progress.Message)
	default:
		// An earlier step may have made the request, and then failed to save that.
		if !requested && announced && progress.State != retire.Impossible {
			status.RetireRequestedAt = s.timestamp()
		}
		s.setMessage(progress.Message)
	}
	if method.Recallable && !retire.PastRecall(s.nodeRecord) {
		return s.checkNotPausedOrUncordoned()
	}
	return nil
}

// checkNotPausedOrUncordoned has the only two causes for which a request to retire the node is taken back.
func (s *step) checkNotPausedOrUncordoned() error {
	if !s.hasOurCordon() {
		return rollBack(reasonCancelled, "someone uncordoned the node")
	}
	withoutWindows := nodeplan.Rotation{Policy: s.rotation.Spec.Policy, Node: s.nodeRecord, Stage: nodeplan.Parked}
	if blockers, _ := withoutWindows.Blockers(s.rules, s.now); plan.Has(blockers, plan.Paused) {
		return rollBackFor(blockers...)
	}
	return nil
}

// beginRetirement checks everything once more, since its request cannot be undone.
func (s *step) beginRetirement(ctx context.Context, settings policy.Retire, progress retire.Progress) error {
	if err := s.enforcePreconditions(); err != nil {
		return err
	}
	survey, err := s.surveyPods(ctx, settings, progress.Machine.DrainRules)
	if err != nil {
		return err
	}
	if len(survey.Pods) > 0 {
		s.enterPhase(v1alpha1.PhaseDraining, "pod "+survey.Pods[0].Record.Key()+" has arrived")
		return nil
	}
	waitingForSibling, err := s.awaitSiblingsOfReturned(ctx, survey)
	if err != nil {
		return err
	}
	if waitingForSibling != "" {
		s.enterPhase(v1alpha1.PhaseDraining, waitingForSibling)
		return nil
	}
	if waiting, err := s.awaitLoadBalancers(ctx, settings.Delay); err != nil || waiting {
		return err
	}
	return s.requestRetirement(ctx, settings, progress)
}

// awaitLoadBalancers labels the node so that load balancers stop using it, and gives them retire.delay to do so.
func (s *step) awaitLoadBalancers(ctx context.Context, delay time.Duration) (waiting bool, err error) {
	if delay == 0 {
		return false, nil
	}
	status := &s.rotation.Status
	if status.ExcludedAt == nil {
		err := s.sendGuarded(ctx, "the exclusion of node "+s.node.Name+" from load balancers", func(ctx context.Context) error {
			return marks.ExcludeFromLoadBalancers(ctx, s.Client, s.node)
		})
		if err != nil {
			return false, err
		}
		status.ExcludedAt = s.timestamp()
	}
	s.setMessage("waiting retire.delay (" + schedule.FormatDuration(delay) + ") for load balancers to stop using the node")
	deadline := deadlineAfter(status.ExcludedAt, delay)
	s.wakeAtDeadline(deadline)
	return !s.reached(deadline), nil
}

// requestRetirement records its intent in status and on the node before it makes the request. So the node
// is looked after even if the controller crashes, or the NodeRotation is deleted.
func (s *step) requestRetirement(ctx context.Context, settings policy.Retire, progress retire.Progress) error {
	status := &s.rotation.Status
	status.BootID = s.node.Status.NodeInfo.BootID
	if err := s.recordAsSender(ctx); err != nil {
		return err
	}
	announcement := retire.Announcement(settings, s.nodeRecord, s.now)
	if !stillServes(s.nodeRecord.Retirement, announcement) {
		if err := marks.AnnounceRetirement(ctx, s.Client, s.node, *announcement); err != nil {
			return err
		}
	}
	if err := s.sendGuarded(ctx, "the retirement of node "+s.node.Name, progress.Begin); err != nil {
		return err
	}
	s.reportIfWindowOverridden()
	status.RetireRequestedAt = s.timestamp()
	s.setMessage(progress.Message)
	s.wakeIn(immediately)
	return nil
}

// announcementLife is how long the announcement of a retirement serves later attempts too. A webhook can make
// writing it so slow that the step's reads are too old by its end, and the next step must then do without that write.
const announcementLife = maxWriteAllowance

// stillServes reports whether a node's announcement, which may be nil, says the same as a new one and is recent.
func stillServes(earlier, wanted *snapshot.Retirement) bool {
	if earlier == nil {
		return false
	}
	same := earlier.Method == wanted.Method && earlier.KubeconfigSecret == wanted.KubeconfigSecret && earlier.BootID == wanted.BootID
	age := wanted.At.Sub(earlier.At)
	return same && age >= 0 && age < announcementLife
}
