// Package backoff spaces out the attempts at something that keeps failing.
//
// A work queue's own back-off is not enough for that, since any change that wakes a key cuts it short.
package backoff

import "time"

// Limits are the first delay and the longest.
type Limits struct{ First, Longest time.Duration }

// Delay is the wait before the next attempt. Its zero value allows one now.
type Delay struct {
	until  time.Time
	length time.Duration
}

// Grow begins a wait that is twice as long as the last. It does nothing during a wait, so that requests
// which were sent together and fail together count as one attempt.
func (d *Delay) Grow(limits Limits, now time.Time) {
	if d.Left(now) == 0 {
		d.Double(limits, now)
	}
}

// Double is Grow for an attempt that counts even though it was made during a wait.
func (d *Delay) Double(limits Limits, now time.Time) {
	d.length = min(max(2*d.length, limits.First), limits.Longest)
	d.until = now.Add(d.length)
}

// GrowOrRestart is Grow for what has no success to end it, such as undoing what someone else keeps doing.
// After a quiet time, the wait is the first again.
func (d *Delay) GrowOrRestart(limits Limits, now time.Time) {
	if d.IsOld(limits, now) {
		d.Reset()
	}
	d.Grow(limits, now)
}

// Reset allows an attempt now, and makes the next wait the first.
func (d *Delay) Reset() { *d = Delay{} }

// Left gives what is left of the wait, or zero.
func (d Delay) Left(now time.Time) time.Duration {
	if !d.until.After(now) {
		return 0
	}
	return d.until.Sub(now)
}

// Length gives the whole length of the last wait, or zero.
func (d Delay) Length() time.Duration { return d.length }

// HasGrown reports whether there has been a wait since the last Reset.
func (d Delay) HasGrown() bool { return d.length > 0 }

// IsOld reports whether the last wait ended so long ago that a new attempt has nothing to do with it.
func (d Delay) IsOld(limits Limits, now time.Time) bool {
	return now.After(d.until.Add(limits.Longest))
}
