package plan

import "time"

// Timer collects the earliest future time at which an answer could change. The controller does not poll,
// so every check that compares a time with Now must also tell the timer about that time.
type Timer struct {
	Now time.Time
	// Next is zero until a check asks to be woken.
	Next time.Time
}

// WakeAt asks for the checks to be made again at a time. A time that has come is ignored.
func (t *Timer) WakeAt(at time.Time) {
	if at.After(t.Now) && (t.Next.IsZero() || at.Before(t.Next)) {
		t.Next = at
	}
}

// ReachedElseWake reports whether a time has come. If it has not, it asks to be woken then.
func (t *Timer) ReachedElseWake(at time.Time) bool {
	t.WakeAt(at)
	return !t.Now.Before(at)
}

// Later gives the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Earlier gives the earlier of two times.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
