package rotation

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// How soon the next step comes, if no watch brings it sooner.
const (
	// immediately is not zero, because Step gives zero when no further step is needed.
	immediately = time.Millisecond
	// pollInterval is for a wait that should be over within seconds.
	pollInterval = time.Second
	// resyncInterval covers what no watch reports, such as a change in a management cluster.
	resyncInterval = 30 * time.Second
)

// timestampPrecision is that of the times in status, which the API server rounds down.
const timestampPrecision = time.Second

// timestamp gives the present time as status will store it.
func (s *step) timestamp() *metav1.Time {
	return new(metav1.NewTime(s.Clock.Now().Truncate(timestampPrecision)))
}

// deadlineAfter gives the time by which limit has surely passed since a stored time, or zero if that is
// not set. The stored time was rounded down, so this allows for that: nothing times out early.
func deadlineAfter(since *metav1.Time, limit time.Duration) time.Time {
	if since == nil {
		return time.Time{}
	}
	return since.Truncate(timestampPrecision).Add(timestampPrecision + limit)
}

// reached reports whether a deadline has come. A zero deadline never does.
func (s *step) reached(deadline time.Time) bool {
	return !deadline.IsZero() && !s.now.Before(deadline)
}

// wakeAt asks for another step no later than at. It ignores the zero time.
func (s *step) wakeAt(at time.Time) {
	if at.IsZero() {
		return
	}
	if s.nextStep.IsZero() || at.Before(s.nextStep) {
		s.nextStep = at
	}
}

func (s *step) wakeIn(delay time.Duration) { s.wakeAt(s.now.Add(delay)) }

// wakeAtDeadline asks for another step at a deadline, unless that has been reached already.
func (s *step) wakeAtDeadline(deadline time.Time) {
	if !s.reached(deadline) {
		s.wakeAt(deadline)
	}
}
