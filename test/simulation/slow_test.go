package simulation

import (
	"context"
	"slices"
	"time"
)

const (
	// webhookTimeout is the longest that a webhook can hold up a write.
	webhookTimeout = 30 * time.Second
	// slowMemory is how long after a slow spell a controller may still allow for it. It has to see a delay
	// twice, at most 5 minutes apart, and then allows for it for 5 minutes.
	slowMemory = 11 * time.Minute
	// maxReadTime and maxReadAge are the ceilings that the manual states for the time of one read, and the age of a step's reads.
	maxReadTime = 5 * time.Second
	maxReadAge  = 20 * time.Second
)

// slowness is what delays the requests of every controller for now.
type slowness struct {
	// latency is added to each request until slowUntil.
	latency   time.Duration
	slowUntil time.Time
	// A webhook holds up each write of the kind hooked for up to hookDelay, until hookedUntil.
	hooked      callKind
	hookDelay   time.Duration
	hookedUntil time.Time
}

func (r *run) startSlowSpells() {
	if r.chance(0.4) {
		r.repeatDuringFaults(oneOf(r.random, 5*time.Minute, 20*time.Minute), r.slowDownServer)
	}
	if r.chance(0.4) {
		r.repeatDuringFaults(oneOf(r.random, 5*time.Minute, 20*time.Minute), r.hangWebhook)
	}
}

func (r *run) slowDownServer() {
	r.slow.latency = oneOf(r.random, 200*time.Millisecond, 600*time.Millisecond, time.Second, time.Second, 3*time.Second)
	r.slow.slowUntil = time.Now().Add(r.seconds(10, 600))
	r.tracef("server", "FAULT each request takes up to %s, until %s", r.slow.latency, formatTime(r.slow.slowUntil))
}

func (r *run) hangWebhook() {
	r.slow.hooked = oneOf(r.random, disrupting, disrupting, recording)
	r.slow.hookDelay = oneOf(r.random, 10*time.Second, webhookTimeout)
	r.slow.hookedUntil = time.Now().Add(r.seconds(10, 600))
	r.tracef("server", "FAULT a webhook holds writes of kind %d for up to %s, until %s", r.slow.hooked, r.slow.hookDelay, formatTime(r.slow.hookedUntil))
}

// drawLatency gives how long a request is delayed on one of its two ways.
func (r *run) drawLatency() time.Duration {
	if r.faultsOver || time.Now().After(r.slow.slowUntil) {
		return 0
	}
	return r.between(r.slow.latency/4, r.slow.latency/2)
}

// drawWebhookDelay also has a person act while a destructive request waits, or the wait would test little.
func (r *run) drawWebhookDelay(kind callKind) time.Duration {
	if r.faultsOver || kind != r.slow.hooked || time.Now().After(r.slow.hookedUntil) {
		return 0
	}
	delay := r.between(r.slow.hookDelay/2, r.slow.hookDelay)
	if kind == disrupting && r.chance(0.3) {
		r.after(r.between(0, delay/4), r.world.intervene)
	}
	return delay
}

// wait holds up a request, but not past its deadline.
func (c *controller) wait(ctx context.Context, delay time.Duration) {
	if delay == 0 {
		return
	}
	if deadline, ok := ctx.Deadline(); ok {
		delay = min(delay, max(0, time.Until(deadline)))
	}
	c.noteDelay(delay)
	c.sleep(delay)
}

// noteDelay records a slow request or a freeze that begins now.
func (c *controller) noteDelay(length time.Duration) {
	c.delaysEnd = append(c.delaysEnd, time.Now().Add(length))
}

// delayedSince reports whether the controller was held up at some time after that.
func (c *controller) delayedSince(t time.Time) bool {
	return c.countDelaysSince(t, 1) > 0
}

// hasSeenSlowness reports whether the controller had cause, at that time, to allow for a slow server. One freeze is no cause.
func (c *controller) hasSeenSlowness(at time.Time) bool {
	return c.countDelaysSince(at.Add(-slowMemory), 2) == 2
}

func (c *controller) countDelaysSince(t time.Time, most int) (count int) {
	for _, end := range slices.Backward(c.delaysEnd) {
		if count == most || !end.After(t) {
			break
		}
		count++
	}
	return count
}

// pauseGrace is the promise: a request may be made a second after a pause, plus the time of one read.
func (r *request) pauseGrace() time.Duration {
	if r.by.hasSeenSlowness(r.made) {
		return time.Second + maxReadTime
	}
	return time.Second
}

// editGrace is how long any other edit may go unseen by a step that reads from the API server.
func (r *request) editGrace() time.Duration {
	if r.by.hasSeenSlowness(r.made) {
		return time.Second + maxReadAge
	}
	return 3 * time.Second
}

// countSlowDisruption shows that work goes on during the faults, and is not just put off until they are over.
func (c *controller) countSlowDisruption(req *request) {
	if time.Now().Before(c.slow.slowUntil) && c.slow.latency >= time.Second {
		c.seen["disruption on a slow server"]++
	}
	if time.Since(req.made) > webhookTimeout/2 && c.frozenUntil.Before(req.made) {
		c.seen["disruption that outlasts a webhook"]++
	}
}
