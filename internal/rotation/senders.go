package rotation

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
)

// A request can wait most of a minute for a webhook. Only the process that sent it knows when it has ended, and
// another may stop the rotation meanwhile. So a controller enters itself in status.senders before it sends
// anything, and leaves again afterwards. That write fails if the rotation has been stopped. Whoever stops it
// later sees the entry, and waits.

const (
	// unrecordedReach is how long after its reads began a request of an earlier version can land. That
	// version has no status.senders, and may still be running during an upgrade.
	unrecordedReach = 7 * time.Second
	// writesBeforeRequest are the most that a slow webhook can put between a step's reads and the request of a later
	// step: the entry, the announcement of a retirement, and the entry again with a longer life.
	writesBeforeRequest = 3
	// maxWriteAllowance is the longest that those writes can take.
	maxWriteAllowance = writesBeforeRequest * guard.RequestTimeout
	// maxSenderLife is the longest life that an entry is given. One that claims more comes from a wrong clock.
	maxSenderLife = guard.Reach + maxWriteAllowance + timestampPrecision
)

// OtherSenders gives the controllers, apart from the named one, whose requests for a rotation may still land.
func OtherSenders(status *v1alpha1.NodeRotationStatus, controller string, now time.Time) (others []v1alpha1.Sender) {
	for _, sender := range status.Senders {
		left := sender.Until.Sub(now)
		if sender.Controller != controller && left > 0 && left <= maxSenderLife {
			others = append(others, sender)
		}
	}
	return others
}

// othersSendUntil gives the latest time at which another controller's request can land, or zero if none can.
func (s *step) othersSendUntil() (until time.Time) {
	for _, sender := range OtherSenders(&s.rotation.Status, s.Guard.Identity(), s.now) {
		if sender.Until.After(until) {
			until = sender.Until.Time
		}
	}
	return until
}

// recordAsSender saves the status with an entry that outlasts the requests of this step.
//
// A webhook can make that write so slow that the step's reads are too old by its end. The entry is then made long
// enough to serve the next step too, which so needs no write between its reads and its requests.
func (s *step) recordAsSender(ctx context.Context) error {
	if !s.sendUntil.IsZero() {
		return nil
	}
	if !s.hasWritten {
		s.Guard.NoteReads(s.now)
	}
	status := &s.rotation.Status
	needed := s.now.Add(s.Guard.ReadLife() + guard.RequestTimeout)
	own := slices.IndexFunc(status.Senders, func(sender v1alpha1.Sender) bool { return sender.Controller == s.Guard.Identity() })
	if own >= 0 && !status.Senders[own].Until.Time.Before(needed) {
		s.sendUntil = status.Senders[own].Until.Time
		return s.save(ctx)
	}

	allowance := min(writesBeforeRequest*s.memory.saveTime, maxWriteAllowance)
	until := needed.Add(allowance + timestampPrecision).Truncate(timestampPrecision)
	s.leaveSenders()
	status.Senders = append(status.Senders, v1alpha1.Sender{Controller: s.Guard.Identity(), Until: metav1.NewTime(until)})
	if err := s.save(ctx); err != nil {
		return err
	}
	s.sendUntil = until
	return nil
}

// leaveSenders removes this controller's entry, and any that has expired. The caller saves the status.
func (s *step) leaveSenders() {
	status := &s.rotation.Status
	status.Senders = OtherSenders(status, s.Guard.Identity(), s.now)
}
