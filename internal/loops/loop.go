package loops

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/ebbtide-dev/ebbtide/internal/guard"
)

const (
	// SingleKey is the only key of a loop that looks at all its objects each time.
	SingleKey = "all"
	// ReconcileTimeout is the deadline to give each call of Reconcile. It allows for slow reads, and then for
	// slowWrites that a webhook holds up for as long as it can.
	ReconcileTimeout = guard.MaxReadLife + slowWrites*guard.RequestTimeout
	slowWrites       = 4

	// After an error, a key is tried again with a delay that doubles from minBackoff to maxBackoff.
	minBackoff = 100 * time.Millisecond
	maxBackoff = 15 * time.Second
	// requeueNow is the shortest delay that a reconcile can ask for, since zero means no requeue.
	requeueNow = time.Millisecond
)

// NewBackoff gives the delays with which to retry the keys of one loop after errors.
func NewBackoff() workqueue.TypedRateLimiter[string] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[string](minBackoff, maxBackoff)
}

// Queue is the part of a work queue that a loop uses. It holds each key once, for the earliest time asked for.
type Queue interface {
	Add(key string)
	AddAfter(key string, delay time.Duration)
}

// Loop is one reconciler, with the queue that feeds it.
type Loop struct {
	// Name is the controller's name in logs and metrics.
	Name string
	// Workers is how many keys may be reconciled at once.
	Workers int

	initialKeys func() []string
	// reconcile gives the delay after which to reconcile the key again, or zero.
	reconcile func(ctx context.Context, key string) (time.Duration, error)
	// queue is nil until the loop has started, and so always on a standby.
	queue atomic.Pointer[Queue]
}

// newSingleKeyLoop makes a loop that looks at all its objects each time.
func newSingleKeyLoop(name string, reconcile func(context.Context) (time.Duration, error)) *Loop {
	return &Loop{
		Name:        name,
		Workers:     1,
		initialKeys: func() []string { return []string{SingleKey} },
		reconcile:   func(ctx context.Context, _ string) (time.Duration, error) { return reconcile(ctx) },
	}
}

// Start gives the loop its queue, and adds the work that is waiting. Call it on the leader, once the cache has synced.
func (l *Loop) Start(queue Queue) {
	l.queue.Store(&queue)
	for _, key := range l.initialKeys() {
		queue.Add(key)
	}
}

// Reconcile handles one key. The caller requeues it after the delay unless that is zero, or with back-off after an error.
func (l *Loop) Reconcile(ctx context.Context, key string) (requeueAfter time.Duration, err error) {
	requeueAfter, err = l.reconcile(ctx, key)
	if err != nil && requeueAfter > 0 {
		// The back-off may be longer than the delay that was asked for, so the key is queued for that time too.
		l.wake(key, requeueAfter)
		return 0, err
	}
	return requeueAfter, err
}

// wake has the key reconciled within that time. One reconcile serves all the wakes that come before it.
func (l *Loop) wake(key string, within time.Duration) {
	if queue := l.queue.Load(); queue != nil {
		(*queue).AddAfter(key, within)
	}
}

func (l *Loop) started() bool { return l.queue.Load() != nil }
