// Package cleanup removes the pods that the planner has found due: fairly between tenants, at the
// set rates, and within the number that the ledger has reserved.
//
// Each policy has a queue, which holds its pods in groups, by namespace. What the API server's answers have
// shown of a namespace is in its throttles, which all policies share. turns.go chooses the next pod, remove.go
// makes the request, and batch.go writes the ledger.
package cleanup

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/budgets"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/ledger/ledgerclient"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/report/metrics"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// burstsPerSecond sizes a rate limiter's burst as a fraction of its rate. Timers fire late, so
// without any burst the real rate would fall short of the set one.
const burstsPerSecond = 50

// Options are what a Cleaner needs. Its client must not cache.
type Options struct {
	Client   client.Client
	View     snapshot.Reader
	Guard    *guard.Guard
	Ledger   *ledgerclient.Client
	Clock    clock.PassiveClock
	Counters *metrics.Counters
	// PerSecond limits all policies together. Zero lifts the limit.
	PerSecond float64
}

// Cleaner works through the latest plan. One goroutine chooses each pod, and others make the requests.
type Cleaner struct {
	Options
	// Replan asks for another plan: the last is out of date, or Failures has a new answer. It must not block.
	Replan func()

	limiter *rate.Limiter
	// mayRemove tells Run that there may be a pod to remove now, and mayReserve that there is something for the ledger.
	mayRemove, mayReserve signal
	// running counts the goroutines that Run has started.
	running sync.WaitGroup

	// mu covers the fields below, and every queue and throttle. It is never held during a request.
	mu sync.Mutex
	// edits says which pods the latest plan still holds for.
	edits edits
	// queues has one queue for each policy, by the policy's name.
	queues map[string]*queue
	turns  turns
	// removing has the pods whose removal is under way, or is done and not yet seen by the cache.
	removing map[snapshot.PodUID]*snapshot.Pod
	// failedAt has the pods whose last removal failed, and when.
	failedAt  map[snapshot.PodUID]time.Time
	throttles map[throttleKey]*throttle
	places    places
	pending   pendingBatch
}

// New makes a Cleaner.
func New(options Options) *Cleaner {
	if options.PerSecond == 0 {
		options.PerSecond = budgets.Unlimited
	}
	return &Cleaner{
		Options:    options,
		Replan:     func() {},
		limiter:    newLimiter(options.PerSecond),
		mayRemove:  make(signal, 1),
		mayReserve: make(signal, 1),
		throttles:  map[throttleKey]*throttle{},
	}
}

func newLimiter(perSecond float64) *rate.Limiter {
	if perSecond >= budgets.Unlimited {
		return rate.NewLimiter(rate.Inf, 0)
	}
	burst := int(math.Ceil(perSecond / burstsPerSecond))
	return rate.NewLimiter(rate.Limit(perSecond), burst)
}

// Follow replaces the plan.
func (c *Cleaner) Follow(result *podplan.Plan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.mayRemove.notify()
	now := c.Clock.Now()
	maps.DeleteFunc(c.throttles, func(_ throttleKey, t *throttle) bool { return t.isUnused(now) })
	c.keepRecordsOfDuePods(result)
	c.edits = edits{planned: result.Rules, latest: result.Rules}

	earlier := c.queues
	c.queues = map[string]*queue{}
	var inOrder []*queue
	for _, planned := range result.Queues {
		name := planned.Policy.Name
		q := earlier[name]
		delete(earlier, name)
		if q == nil {
			q = &queue{}
		}
		q.follow(planned)
		c.fill(q, planned)
		c.queues[name] = q
		inOrder = append(inOrder, q)
	}
	c.turns.follow(inOrder)

	for _, q := range earlier {
		q.groups = nil
		if q.reservation.Count > 0 {
			c.askLedger(q)
		}
	}
}

// keepRecordsOfDuePods forgets the pods that are gone or no longer due.
func (c *Cleaner) keepRecordsOfDuePods(result *podplan.Plan) {
	removing := map[snapshot.PodUID]*snapshot.Pod{}
	failedAt := map[snapshot.PodUID]time.Time{}
	for _, planned := range result.Queues {
		for _, decision := range planned.Ready {
			pod := decision.Pod
			// A request for a pod that has changed fails on its precondition. A changed pod has a
			// new record, so it is left out here, and is tried again.
			if c.removing[pod.UID] == pod {
				removing[pod.UID] = pod
			}
			if at, failed := c.failedAt[pod.UID]; failed {
				failedAt[pod.UID] = at
			}
		}
	}
	c.removing = removing
	c.failedAt = failedAt
}

// Run removes pods until the context ends, and then gives back what it had reserved.
func (c *Cleaner) Run(ctx context.Context) {
	c.running.Go(func() { c.writeBatches(ctx) })
	// The wait for the rate limit comes first, so that the choice of pod is fresh when its request is made.
	for c.limiter.Wait(ctx) == nil {
		next := c.awaitRemoval(ctx)
		if next == nil {
			break
		}
		c.running.Go(func() { c.remove(ctx, next) })
	}
	c.running.Wait()
	c.refundAll(context.WithoutCancel(ctx))
}

// awaitRemoval blocks until there is a pod to remove. It gives nil once the context has ended.
func (c *Cleaner) awaitRemoval(ctx context.Context) *removal {
	for ctx.Err() == nil {
		next, wait := c.takeNext()
		if next != nil {
			return next
		}
		c.mayRemove.await(ctx, wait)
	}
	return nil
}
