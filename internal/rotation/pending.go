package rotation

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/report/condition"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/startfirst"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// dryRunLimit bounds the dry runs for one node, so that the grant is still good for a cordon afterwards. It
// outlasts the 10 s that a webhook has by default.
const dryRunLimit = minGrantLife / 2

// pending checks on live data what the planner checked on cached, and cordons the node.
func (s *step) pending(ctx context.Context) error {
	status := &s.rotation.Status
	// An earlier step may have cordoned the node, and then failed to save the next phase.
	needsCordon := !marks.Marked(s.node, s.name)
	if needsCordon && s.grantExpired() {
		return rollBack(reasonStale, "the node was not cordoned soon enough after its checks; the last word was: "+status.Message)
	}
	if err := s.enforcePreconditions(); err != nil {
		return err
	}
	if needsCordon {
		if err := s.checkInService(); err != nil {
			return err
		}
		if err := s.checkReplacementsAreNotDue(); err != nil {
			return err
		}
		if err := s.checkRights(ctx); err != nil {
			return err
		}
	}
	survey, err := s.surveyNode(ctx)
	if err != nil {
		return err
	}
	if needsCordon {
		if err := s.dryRunEvictions(ctx, survey.Pods); err != nil {
			return err
		}
		if err := s.cordon(ctx); err != nil {
			return err
		}
	}

	status.CordonedAt = s.timestamp()
	s.recordWhy()
	if len(survey.Protected) > 0 {
		s.enterPhase(v1alpha1.PhaseWaiting, "waiting for "+describeBlockers(survey.Protected))
	} else {
		s.enterSurgingOrDraining()
	}
	return nil
}

// recordWhy keeps in status what the node shows of the cause, since that goes with the node.
func (s *step) recordWhy() {
	status := &s.rotation.Status
	status.Signals = nodeplan.SignalsDue(s.policy, s.nodeRecord, s.now)
	if s.nodeRecord.Rotate {
		status.RotateReason = condition.Clip(s.node.Annotations[v1alpha1.AnnotationRotateReason])
	}
	if s.overrides().Freezes {
		s.noteForced(v1alpha1.OverrideWindows)
	}
}

// checkInService leaves a node to whoever has taken it out of service, unless a person has asked for its rotation.
func (s *step) checkInService() error {
	var why string
	s.View.Read(func(snap *snapshot.Snapshot) {
		why = nodeplan.LeftToOthers(snap, s.nodeRecord, s.rotation.Spec.Trigger)
	})
	if s.nodeRecord.Rotation != "" {
		why = "bears the mark of rotation " + s.nodeRecord.Rotation
	}
	if why != "" {
		return rollBack(string(plan.OutOfService), "the node "+why)
	}
	return nil
}

// dryRunEvictions asks admission, once in a rotation, about each pod that the drain would evict or let go.
// Only a denial or a webhook that is down stops the rotation. The drain copes with any other answer.
func (s *step) dryRunEvictions(ctx context.Context, pods []drain.Pod) error {
	status := &s.rotation.Status
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod drain.Pod) bool {
		isEvicted := pod.Action == nodeplan.Evict || pod.Action == nodeplan.StartFirst
		return !isEvicted || s.denialMeansWait(pod)
	})
	if status.CheckedAt != nil || len(pods) == 0 {
		return nil
	}
	dryRunCtx, cancel := context.WithTimeout(ctx, dryRunLimit)
	defer cancel()
	err := parallel.Each(ctx, pods, func(pod drain.Pod) error {
		err := drain.DryRunEviction(dryRunCtx, s.Client, pod.Object)
		if drain.Denied(err) || drain.WebhookIsDown(err) {
			return s.rollBackForObstacle(evictionDenied(pod, err))
		}
		if pod.Action != nodeplan.StartFirst || pod.Record.MarkedBy != "" {
			return nil
		}
		err = startfirst.LetGo(dryRunCtx, s.Client, pod.Object, s.rotation, client.DryRunAll)
		if startfirst.Refused(err) || drain.WebhookIsDown(err) {
			return s.rollBackForObstacle(cannotLetGo(pod, err.Error()))
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Slow dry runs make the step's reads too old for the guard. Saving now lets the next step skip them and cordon.
	status.CheckedAt = s.timestamp()
	s.hasWritten = true
	return s.recordAsSender(ctx)
}

func (s *step) cordon(ctx context.Context) error {
	err := s.sendGuarded(ctx, "the cordon of node "+s.node.Name, func(ctx context.Context) error {
		return marks.Cordon(ctx, s.Client, s.node, s.name)
	})
	if err != nil {
		return err
	}
	s.reportCordon()
	return nil
}
