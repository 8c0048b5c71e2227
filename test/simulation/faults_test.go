package simulation

import (
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// faultOdds are a run's odds for each write. Some are zero, since a mix of few faults reaches states
// that all of them together would not.
type faultOdds struct {
	failure, lostAnswer, crash, freeze float64
	// lastMomentEdit is the odds that a person acts just as a destructive request is on its way.
	lastMomentEdit float64
}

type callKind int

const (
	reading callKind = iota
	// reporting is a write of the status of a policy, a window or a pause.
	reporting
	// recording is a write of the ledger, a NodeRotation or the breaker's pause.
	recording
	// disrupting is a write of a node, a pod or a Job.
	disrupting
)

// faultWeights scale the odds of a fault. Reads and reports far outnumber other requests, and a late
// destructive request does the most harm.
var faultWeights = [...]float64{reading: 0.1, reporting: 0.1, recording: 1, disrupting: 2}

func kindOfWrite(object client.Object) callKind {
	switch object.(type) {
	case *corev1.Node, *corev1.Pod, *batchv1.Job:
		return disrupting
	}
	return recording
}

func (r *run) startFaults() {
	some := func() float64 { return oneOf(r.random, 0, 0.01, 0.04) }
	r.odds = faultOdds{failure: some(), lostAnswer: some(), crash: some(), freeze: some(), lastMomentEdit: 3 * some()}
	r.startSlowSpells()
	r.startController()
	if r.chance(0.6) {
		r.after(r.seconds(0, 60), r.startController)
	}
	if r.chance(0.7) {
		r.repeatDuringFaults(oneOf(r.random, time.Minute, 5*time.Minute), r.stallWatches)
	}
	// Only one leader outlasts the faults, so that another cannot make up for a lost wake-up.
	r.after(faultPeriod-time.Second, func() {
		for len(r.controllers) > 1 {
			r.tracef(r.controllers[1].name, "is shut down")
			r.controllers[1].stop()
		}
	})
}

func (r *run) stallWatches() {
	c := oneOf(r.random, r.controllers...)
	length := r.seconds(1, oneOf[time.Duration](r.random, 10, 180))
	for _, kindTable := range r.api.order {
		if c != nil && len(kindTable.objects) > 0 && r.chance(0.4) {
			r.tracef(c.name, "FAULT its watch of %s stalls for %s", resourceOf(kindTable.objects[0]).Resource, length.Round(time.Millisecond))
			c.cache.watch(kindTable.index).stuckUntil = time.Now().Add(length)
		}
	}
}

// call carries one request to the server and its answer back, with whatever goes wrong on the way.
func (c *controller) call(ctx context.Context, kind callKind, serve func() error) error {
	req := &request{by: c, made: time.Now()}
	weight := faultWeights[kind]
	if kind == disrupting && c.drawFault(c.odds.lastMomentEdit) {
		if c.odds.freeze > 0 && c.chance(0.7) {
			c.freeze(c.seconds(2, 6))
		} else {
			c.after(c.between(0, 2*time.Millisecond), c.world.intervene)
		}
	} else if c.drawFault(c.odds.freeze * weight) {
		c.freeze(c.freezeLength())
	}
	c.sleep(c.between(time.Millisecond, 8*time.Millisecond))
	c.wait(ctx, c.drawLatency()+c.drawWebhookDelay(kind))
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		c.seen["request cut by its deadline"]++
		return context.DeadlineExceeded
	}
	if c.drawFault(c.odds.failure * max(weight, 0.2)) {
		c.fault("server error")
		return oneOf(c.random, apierrors.NewInternalError(errors.New("etcd is unwell")), apierrors.NewTooManyRequests("slow down", 1))
	}

	c.api.request = req
	err := serve()
	c.api.request = nil

	wrote := kind != reading && err == nil
	if wrote && kind == disrupting {
		c.countSlowDisruption(req)
	}
	c.wait(ctx, c.drawLatency())
	switch {
	case wrote && c.drawFault(c.odds.crash*min(weight, 1)):
		c.fault("crash after a write")
		if req.patchedPod {
			c.seen["crash after a write to a pod"]++
		}
		c.after(c.seconds(0, oneOf[time.Duration](c.random, 1, 5, 20, 400)), c.startController)
		panic(killed{})
	case wrote && c.drawFault(c.odds.lostAnswer*min(weight, 1)):
		c.fault("write that commits and times out")
		c.sleep(c.seconds(0, 5))
		return context.DeadlineExceeded
	case c.drawFault(c.odds.freeze * weight):
		c.freeze(c.freezeLength())
		c.sleep(0)
	}
	return err
}

func (c *controller) freezeLength() time.Duration {
	return c.seconds(0, oneOf[time.Duration](c.random, 6, 6, 6, 50, 50, 400))
}

// freeze stops the process, watches and all. A freeze tests something only if the cluster changes
// meanwhile, so usually a person is made to act during it.
func (c *controller) freeze(length time.Duration) {
	if length > time.Minute {
		c.seen["long freeze"]++
	}
	c.tracef(c.name, "FAULT frozen for %s", length.Round(time.Millisecond))
	c.frozenUntil = time.Now().Add(length)
	c.noteDelay(length)
	if c.chance(0.7) {
		c.after(c.between(0, length/8+1), c.world.intervene)
	}
}

func (c *controller) fault(name string) {
	c.seen[name]++
	c.tracef(c.name, "FAULT %s", name)
}
