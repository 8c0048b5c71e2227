package rotation

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// errRequestInFlight keeps a node cordoned while a slow request could still end it.
var errRequestInFlight = errors.New("a request to retire the node may still be on its way")

// stopping undoes the rotation's marks, and then ends it in the phase that it has recorded.
func (s *step) stopping(ctx context.Context) error {
	status := &s.rotation.Status
	whyCordoned, err := s.undo(ctx)
	if err != nil {
		return err
	}
	message := whyStopping(status)
	if cause := s.causeThatWouldRecur(whyCordoned != ""); cause != "" {
		if status.Reason == reasonRetireTimeout {
			message += "; " + cause
		}
		if err := s.tripBreakerAtOnce(ctx, cause); err != nil {
			return err
		}
	}
	if whyCordoned != "" {
		message += "; the node stays cordoned, since " + whyCordoned
	}
	s.enterPhase(status.Stopping, message)
	return nil
}

// undo removes all that the rotation has made, and only that. If the node's retirement is under way it
// leaves the node cordoned, and says why. A pause doesn't hold it back.
func (s *step) undo(ctx context.Context) (whyCordoned string, err error) {
	// The pods come first, or their successors could be scheduled on the node. Neither part waits for the other to succeed.
	podsErr := s.undoPodMarks(ctx)
	whyCordoned, err = s.undoAllButPods(ctx)
	return whyCordoned, cmp.Or(podsErr, err)
}

func (s *step) undoAllButPods(ctx context.Context) (whyCordoned string, err error) {
	if s.hasMarksOnNode() {
		// Only the write to the node can show that the node is gone. A NotFound from this look may be for a Secret.
		hold, err := s.Retirer.FindHold(ctx, s.retireTarget(s.lastKnownRetireSettings()), s.now)
		if err != nil {
			return "", err
		}
		whyCordoned, err = s.handBackUnlessHeld(ctx, hold)
		if apierrors.IsNotFound(err) {
			s.node = nil
			s.nodeRecord = nil
		} else if err != nil {
			return "", err
		}
	}
	if err := s.Surger.Clear(ctx, s.name); err != nil {
		return "", err
	}
	return whyCordoned, s.deleteRunningHook(ctx)
}

// handBackUnlessHeld puts the node back in service, or else says why it must stay cordoned.
func (s *step) handBackUnlessHeld(ctx context.Context, hold retire.Hold) (whyCordoned string, err error) {
	if requestMayBeInFlight(hold, s.rotation, s.Guard.Identity(), s.now) {
		return "", errRequestInFlight
	}
	s.wakeAt(hold.Until)
	if hold.Announce != nil {
		if err := marks.AnnounceRetirement(ctx, s.Client, s.node, *hold.Announce); err != nil {
			return hold.Why, err
		}
	}
	if hold.Why != "" {
		return hold.Why, nil
	}
	return "", marks.HandBack(ctx, s.Client, s.node, s.now)
}

// requestMayBeInFlight reports whether a request to retire the node, of which there is no trace yet, could
// still arrive. Its time may come from another controller's clock, and so may lie in the future.
func requestMayBeInFlight(hold retire.Hold, rotation *v1alpha1.NodeRotation, controller string, now time.Time) bool {
	if hold.RequestedAt.IsZero() {
		return false
	}
	age := now.Sub(hold.RequestedAt).Abs()
	if rotation == nil {
		return age < announcementLife+guard.Reach
	}
	return age < unrecordedReach || len(OtherSenders(&rotation.Status, controller, now)) > 0
}

// hasMarksOnNode reports whether there is anything of the rotation's on its node.
//
// The label says so. But a person, or a tool that resets labels, may take it off and leave the rest. Those marks
// name no rotation, so they belong to the one that holds the node's grant.
func (s *step) hasMarksOnNode() bool {
	switch {
	case marks.Marked(s.node, s.name):
		return true
	case !s.ownsUnlabelledMarks():
		return false
	case marks.HasLeftovers(s.node):
		return true
	}
	// Once a rotation has ended, a cordon with no other mark is one that was left on purpose.
	if s.rotation == nil {
		return s.grant.AbandonedAt == nil && marks.CordonedByUs(s.node)
	}
	status := &s.rotation.Status
	recorded := status.CordonedAt != nil && marks.OurCordon(s.node)
	return !status.Phase.Final() && (recorded || marks.CordonedByUs(s.node))
}

func (s *step) ownsUnlabelledMarks() bool {
	released := s.rotation != nil && s.rotation.Status.Reason == reasonReleased
	return s.node != nil && s.nodeRecord.Rotation == "" && s.grant != nil && !released
}

// recallAnnouncement makes up for the announcement of a retirement that someone has taken off the node. Without
// it, a node would be handed back while its retire Job runs. This changes only the step's own copy of the node.
func (s *step) recallAnnouncement() {
	if s.rotation == nil || s.node == nil || s.nodeRecord.Retirement != nil {
		return
	}
	status := &s.rotation.Status
	if status.RetireRequestedAt == nil || !s.hasMarksOnNode() {
		return
	}
	announcement := retire.Announcement(s.lastKnownRetireSettings(), s.nodeRecord, status.RetireRequestedAt.Time)
	announcement.BootID = status.BootID
	if status.FinishedAt != nil {
		announcement.JobEndedAt = status.FinishedAt.Time
	}
	marks.SetAnnouncement(s.node, *announcement)
	s.makeNodeRecord()
}

// lastKnownRetireSettings gives those that the rotation has recorded, else those of its policy, else the defaults.
func (s *step) lastKnownRetireSettings() policy.Retire {
	var policyName string
	var spec *v1alpha1.Retire
	switch {
	case s.rotation != nil:
		policyName = s.rotation.Spec.Policy
		spec = s.rotation.Status.Retire
	case s.grant != nil:
		policyName = s.grant.Policy
	}
	if spec == nil {
		s.View.Read(func(snap *snapshot.Snapshot) {
			if owner := snap.Rules().NodePolicy(policyName); owner != nil {
				spec = owner.Object.Spec.Retire
			}
		})
	}
	settings, _ := policy.CompileRetireAndRecovery(spec, nil)
	return settings
}

// hasUnrecordedCordon reports whether the node bears the mark of a stopped rotation whose status has no
// cordon. That happens when the cordon's answer is lost, or when another controller's cordon arrives late.
func (s *step) hasUnrecordedCordon() bool {
	status := &s.rotation.Status
	stopped := status.Stopping != "" || status.Phase.Final()
	return stopped && status.CordonedAt == nil && s.hasMarksOnNode()
}

// recordLateCordon comes before the undo. Once the mark is off the node, nothing else would show that
// the rotation counts against maxPerWindow and starts a cooldown.
func (s *step) recordLateCordon(ctx context.Context) error {
	s.rotation.Status.CordonedAt = s.timestamp()
	s.wakeIn(immediately)
	return s.save(ctx)
}
