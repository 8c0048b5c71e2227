package rotation

import (
	"context"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// enforcePreconditions makes the checks that every step repeats until the node's retirement has begun.
// It stops the rotation if one fails, and asks for a step when time alone could change the answer.
func (s *step) enforcePreconditions() error {
	spec := s.rotation.Spec
	switch {
	case s.node == nil:
		return rollBack(reasonNodeGone, "someone else removed the node")
	case s.rotation.DeletionTimestamp != nil:
		return rollBack(reasonCancelled, "someone is deleting the NodeRotation")
	case s.nodeRecord.Removal() != "":
		return rollBack(reasonNodeGone, "someone else is removing the node")
	case s.wasCordoned() && !s.hasOurCordon():
		return rollBack(reasonCancelled, "someone uncordoned the node, or took the rotation's label off it")
	}
	if err := s.enforcePausesAndWindows(); err != nil {
		return err
	}
	if !nodeplan.StillDue(s.rules, s.nodeRecord, spec.Policy, spec.Trigger, s.now) && !s.outlastsItsSignal() {
		return rollBack(reasonNoLongerDue, "the node is no longer due under policy "+spec.Policy)
	}
	s.wakeAtDeadline(nodeplan.OverridesFrom(s.policy, s.nodeRecord, s.now))
	if blockers := nodeplan.NodeProtection(s.nodeRecord, s.overrides()); len(blockers) > 0 {
		return rollBackFor(blockers...)
	}
	return nil
}

// wasCordoned also goes by the node's label, since a step can end between the cordon and its record in status.
func (s *step) wasCordoned() bool {
	return s.rotation.Status.CordonedAt != nil || marks.Marked(s.node, s.name)
}

// hasOurCordon reports whether the node still has the rotation's label, and the cordon that it gave or found.
func (s *step) hasOurCordon() bool {
	return marks.Marked(s.node, s.name) && marks.StillCordoned(s.node)
}

// overrides gives the protections that are set aside for the node now.
func (s *step) overrides() policy.Overrides {
	return nodeplan.OverridesAt(s.policy, s.nodeRecord, s.rotation.Spec.Trigger, s.now)
}

// pausesAndWindows describes the rotation for the planner's checks of pauses and windows.
func (s *step) pausesAndWindows() nodeplan.Rotation {
	stage := nodeplan.Underway
	switch s.rotation.Status.Phase {
	case v1alpha1.PhasePending:
		stage = nodeplan.Starting
	case v1alpha1.PhaseWaiting:
		stage = nodeplan.Parked
	}
	spec := s.rotation.Spec
	return nodeplan.Rotation{Policy: spec.Policy, Node: s.nodeRecord, Trigger: spec.Trigger, Stage: stage, Teams: s.teamWindows}
}

// enforcePausesAndWindows stops the rotation if they forbid it now, and asks for a step when they next change.
func (s *step) enforcePausesAndWindows() error {
	blockers, changesAt := s.pausesAndWindows().Blockers(s.rules, s.now)
	s.wakeAt(changesAt)
	if len(blockers) > 0 {
		return rollBackFor(blockers...)
	}
	return nil
}

// sendGuarded makes a destructive request if the pauses and windows allow it at this moment. what describes it
// for a pause that has to wait for it. Once recordAsSender has succeeded, several may be made side by side.
func (s *step) sendGuarded(ctx context.Context, what string, request func(context.Context) error) error {
	if err := s.recordAsSender(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.sendUntil.Sub(s.Clock.Now()))
	defer cancel()
	rotation := s.pausesAndWindows()
	check := func(rules *policy.Rules, at time.Time) []plan.Blocker {
		blockers, _ := rotation.Blockers(rules, at)
		return blockers
	}
	send := func(ctx context.Context) error {
		s.hasSent.Store(true)
		return request(ctx)
	}
	return s.Guard.Do(ctx, guard.Request{What: what, ReadAt: s.now, Check: check, Send: send})
}

func (s *step) retireTarget(settings policy.Retire) retire.Target {
	return retire.Target{Node: s.node, Rotation: s.name, Settings: settings}
}

// surveyNode is surveyPods, after a check that the retire method can still end the node.
func (s *step) surveyNode(ctx context.Context) (*drain.Survey, error) {
	progress, err := s.Retirer.Inspect(ctx, s.retireTarget(s.policy.Retire))
	switch {
	case err != nil:
		return nil, err
	case progress.Machine.InRollout:
		return nil, rollBack(string(plan.Rollout), progress.Message)
	case progress.State == retire.Impossible:
		return nil, rollBack(string(plan.CannotRetire), progress.Message)
	case progress.State == retire.Underway:
		return nil, rollBack(reasonNodeGone, "someone else is removing the node: "+progress.Message)
	}
	return s.surveyPods(ctx, s.policy.Retire, progress.Machine.DrainRules)
}

// surveyPods reads the node's pods from the API server, and stops the rotation if they rule out the drain.
func (s *step) surveyPods(ctx context.Context, settings policy.Retire, drainRules []snapshot.DrainRule) (*drain.Survey, error) {
	target := drain.Target{Rotation: s.rotation, Node: s.nodeRecord, Policy: s.policy, Retire: settings, DrainRules: drainRules}
	if s.rotation.Status.Phase == v1alpha1.PhaseDraining {
		timing, _ := s.drainTiming()
		target.Forced = timing == drainForced
	}
	if err := s.ensurePods(ctx, s.node.Name); err != nil {
		return nil, err
	}
	survey := drain.SurveyNode(s.podsOnNode, s.View, target, s.now)
	s.wakeAt(survey.WakeAt)
	if survey.NotEmpty != nil {
		return nil, rollBack(reasonNoLongerDue, "the node is no longer empty: it has pod "+survey.NotEmpty.Key())
	}
	for _, pod := range survey.Returned {
		if pod.Action == nodeplan.Refuse {
			return nil, s.rollBackForObstacle(pod.OwnBlockers()[0])
		}
	}
	if len(survey.Refusals) > 0 {
		return nil, rollBackFor(survey.Refusals...)
	}
	// The windows of the pods' teams were not known at the first check.
	s.teamWindows = survey.TeamWindows
	if err := s.enforcePausesAndWindows(); err != nil {
		return nil, err
	}
	return survey, nil
}
