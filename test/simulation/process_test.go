package simulation

import (
	"iter"
	"runtime/debug"
	"slices"
	"time"
)

// process runs a controller's worker as a coroutine, which is suspended at every API call and resumed
// by an event of the run. So only one thing runs at a time, in an order that the seed decides.
type process struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
	// latestResume numbers the event that will resume the coroutine. Any earlier one does nothing.
	latestResume int
	// idle is set while the worker waits for a task.
	idle bool
	// frozenUntil is when the latest freeze ends.
	frozenUntil time.Time
	// delaysEnd has the end of each freeze and each slow request.
	delaysEnd []time.Time
}

// killed is the panic that unwinds the worker's stack when its process crashes or is stopped.
type killed struct{}

func (c *controller) start() {
	c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer c.exit()
		c.yield = yield
		c.work()
	})
	c.resumeIn(0)
}

// exit must be deferred.
func (c *controller) exit() {
	if cause := recover(); cause != nil && cause != (killed{}) {
		c.reportBreach(progress, "%s panicked: %v\n%s", c.name, cause, debug.Stack())
	}
	// The list is copied, since whoever stops this controller may be ranging over it.
	c.controllers = slices.DeleteFunc(slices.Clone(c.controllers), func(other *controller) bool { return other == c })
	c.cache.closed = true
}

func (c *controller) suspend() {
	if !c.yield(struct{}{}) {
		panic(killed{})
	}
}

func (c *controller) cancelResume() { c.latestResume++ }

// resumeIn replaces any earlier request to resume. A freeze puts the resumption off until it ends.
func (c *controller) resumeIn(delay time.Duration) {
	c.cancelResume()
	thisResume := c.latestResume
	c.after(delay, func() {
		switch {
		case thisResume != c.latestResume:
		case time.Now().Before(c.frozenUntil):
			c.resumeIn(time.Until(c.frozenUntil))
		default:
			c.resume()
		}
	})
}

func (c *controller) sleep(length time.Duration) {
	c.resumeIn(length)
	c.suspend()
}
