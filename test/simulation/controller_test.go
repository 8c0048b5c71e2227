package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/internal/loops"
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
)

const (
	ownNamespace = "ebbtide-system"
	// rotationResync is the delay with which a rotation covers what no watch announces.
	rotationResync = 30 * time.Second
)

// reportingLoops do nothing but write statuses here, where no policy cleans up pods. No promise may rest
// on a status being current, so these loops lag in most controllers. That also saves many writes, and much time.
var reportingLoops = []string{"status", "windows", "pods"}

// controller is one leader. It runs the product's own loops, and stands in only for the manager: the
// work queues and their workers. All the loops share one worker, because a second worker that waited for the
// first one's listing of the rules would stop the simulated clock.
type controller struct {
	*run
	name  string
	cache *cache
	loops *loops.Set
	process

	// tasks is the work of all the queues, with the earliest first.
	tasks []task
	// cacheAsOf is the time up to which the cache was complete when the current task began.
	cacheAsOf time.Time
}

// task is a key of one of the queues, or else background work.
type task struct {
	at    time.Time
	queue *workQueue
	key   string
	// periodic is set if nothing but rotationResync asked for it.
	periodic   bool
	background func(context.Context)
}

// workQueue is one loop's view of its controller's tasks.
type workQueue struct {
	owner   *controller
	loop    *loops.Loop
	backoff workqueue.TypedRateLimiter[string]
	// lag delays every key, as when the workers are behind.
	lag time.Duration
}

func (q *workQueue) Add(key string) { q.AddAfter(key, 0) }

func (q *workQueue) AddAfter(key string, delay time.Duration) {
	q.owner.enqueue(task{at: time.Now().Add(delay + q.lag), queue: q, key: key})
}

func (r *run) startController() {
	r.seen["controller"]++
	c := &controller{run: r, name: fmt.Sprintf("ctl-%d", r.seen["controller"])}
	c.cache = newCache(c)
	c.loops = loops.New(loops.Options{
		Client:           &apiClient{owner: c, api: r.api},
		Cache:            c.cache,
		Monitoring:       monitoring{owner: c},
		Clock:            clock.RealClock{},
		Events:           &events.FakeRecorder{},
		Namespace:        ownNamespace,
		PlaceholderImage: "pause",
		// No loop wakes just to look at the clock, so that a deadline missing from a plan stalls the run.
		MaxSleep:     faultPeriod + settleLimit,
		InBackground: c.inBackground,
		OnNodePlan:   r.oracle.checkReasons,
	})
	r.controllers = append(r.controllers, c)
	if len(r.controllers) > 1 {
		r.seen["two leaders"]++
	}
	r.tracef(c.name, "starts")
	reportLag := oneOf(r.random, 0, time.Minute, 5*time.Minute, 5*time.Minute, 15*time.Minute)
	for _, loop := range c.loops.Loops() {
		queue := &workQueue{owner: c, loop: loop, backoff: loops.NewBackoff()}
		if slices.Contains(reportingLoops, loop.Name) {
			queue.lag = reportLag
		}
		loop.Start(queue)
	}
	c.start()
}

func (c *controller) inBackground(_ context.Context, work func(context.Context)) {
	c.insert(task{at: time.Now(), background: work})
}

// enqueue keeps only the earliest time for each key, as a work queue does.
func (c *controller) enqueue(added task) {
	i := slices.IndexFunc(c.tasks, func(queued task) bool { return queued.queue == added.queue && queued.key == added.key })
	if i >= 0 {
		c.tasks[i].periodic = false
		if !added.at.Before(c.tasks[i].at) {
			return
		}
		c.tasks = slices.Delete(c.tasks, i, i+1)
		added.periodic = false
	}
	c.insert(added)
}

func (c *controller) insert(added task) {
	i := slices.IndexFunc(c.tasks, func(queued task) bool { return queued.at.After(added.at) })
	if i < 0 {
		i = len(c.tasks)
	}
	c.tasks = slices.Insert(c.tasks, i, added)
	if i == 0 && c.idle {
		c.resumeIn(time.Until(added.at))
	}
}

// work is the one worker. It runs until the process is killed.
func (c *controller) work() {
	ctx := log.IntoContext(context.Background(), logr.Discard())
	ctx = parallel.WithRunner(ctx, c.runInAnyOrder)
	for {
		for len(c.tasks) == 0 || c.tasks[0].at.After(time.Now()) {
			c.waitForTask()
		}
		next := c.tasks[0]
		c.tasks = slices.Delete(c.tasks, 0, 1)
		c.cacheAsOf = c.cache.asOf()
		if next.background != nil {
			next.background(ctx)
		} else {
			c.reconcile(ctx, next)
		}
	}
}

// runInAnyOrder stands for requests that are made side by side, which the API server may serve in any order.
func (c *controller) runInAnyOrder(tasks []func()) {
	for _, i := range c.Perm(len(tasks)) {
		tasks[i]()
	}
}

func (c *controller) waitForTask() {
	c.cancelResume()
	if len(c.tasks) > 0 {
		c.resumeIn(time.Until(c.tasks[0].at))
	}
	c.idle = true
	c.suspend()
	c.idle = false
}

// reconcile handles one key, and requeues it as controller-runtime would.
func (c *controller) reconcile(ctx context.Context, current task) {
	ctx, cancel := context.WithTimeout(ctx, loops.ReconcileTimeout)
	defer cancel()
	queue := current.queue
	began := time.Now()
	if current.periodic && c.cacheAsOf.Equal(began) {
		c.oracle.beginPeriodicStep(c, current.key)
		defer c.oracle.endPeriodicStep()
	}

	requeueAfter, err := queue.loop.Reconcile(ctx, current.key)
	if err != nil {
		c.tracef(c.name, "%s %s: %v", queue.loop.Name, current.key, err)
		queue.AddAfter(current.key, queue.backoff.When(current.key))
		return
	}
	queue.backoff.Forget(current.key)
	if requeueAfter > 0 {
		at := time.Now().Add(requeueAfter + queue.lag)
		periodic := queue.loop.Name == loops.RotationsLoop && at.Sub(began) == rotationResync
		c.enqueue(task{at: at, queue: queue, key: current.key, periodic: periodic})
	}
}
