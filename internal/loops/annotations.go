package loops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/report/condition"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// annotationBatch is how many nodes are annotated side by side, and annotationInterval the time from one batch to the next.
	annotationBatch    = 10
	annotationInterval = annotationBatch * time.Second / nodeplan.AnnotationsPerSecond
)

// annotationBackoff spaces out the attempts on one node, whether they fail or someone else undoes them.
var annotationBackoff = backoff.Limits{First: annotationInterval, Longest: time.Minute}

// annotator gives nodes the marks of holdAutoscalers and the starts of their signals, as the latest plan wants them.
// It has one key, so that it keeps to the plan's order and to one rate.
type annotator struct {
	*shared
	loop *Loop
	plan atomic.Pointer[nodeplan.Plan]
	// nextBatch is used only by reconcile.
	nextBatch time.Time

	mu sync.Mutex
	// attempts has the last attempt on each node that has lately had one.
	attempts map[types.UID]annotationAttempt
}

type annotationAttempt struct {
	wanted nodeplan.Annotations
	delay  backoff.Delay
	// failure is nil if the attempt worked.
	failure error
}

func newAnnotator(common *shared) *annotator {
	a := &annotator{shared: common, attempts: map[types.UID]annotationAttempt{}}
	a.loop = newSingleKeyLoop("annotations", a.reconcile)
	return a
}

// follow replaces the plan.
func (a *annotator) follow(nodePlan *nodeplan.Plan) {
	a.plan.Store(nodePlan)
	if len(nodePlan.Annotate) > 0 {
		a.loop.wake(SingleKey, 0)
	}
}

func (a *annotator) reconcile(ctx context.Context) (time.Duration, error) {
	now := a.Clock.Now()
	if now.Before(a.nextBatch) {
		return a.nextBatch.Sub(now), nil
	}
	batch, wait := a.chooseBatch(now)
	if len(batch) == 0 {
		return wait, nil
	}
	a.nextBatch = now.Add(annotationInterval)
	// An error is not returned, since the queue's back-off would then delay the other nodes.
	_ = parallel.Each(ctx, batch, func(wanted nodeplan.Annotations) error {
		a.noteAttempt(ctx, wanted, a.annotate(ctx, wanted))
		return nil
	})
	return a.until(a.nextBatch), nil
}

// chooseBatch gives the first nodes that may be tried now. If there are none, it says how long to wait, or gives zero.
func (a *annotator) chooseBatch(now time.Time) (batch []nodeplan.Annotations, wait time.Duration) {
	nodePlan := a.plan.Load()
	if nodePlan == nil {
		return nil, 0
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.attempts, func(_ types.UID, last annotationAttempt) bool { return last.delay.IsOld(annotationBackoff, now) })
	for _, wanted := range nodePlan.Annotate {
		last, tried := a.attempts[wanted.Node.UID]
		left := last.delay.Left(now)
		if last.failure == nil && last.wanted.Node == wanted.Node {
			// The plan rests on the same record of the node as the write did, so it has not seen that write yet.
			left = annotationBackoff.Longest
		}
		switch {
		case !tried || !isSameChange(last.wanted, wanted) || left == 0:
			batch = append(batch, wanted)
		case wait == 0 || left < wait:
			wait = left
		}
		if len(batch) == annotationBatch {
			break
		}
	}
	return batch, wait
}

func isSameChange(a, b nodeplan.Annotations) bool {
	return a.Hold == b.Hold && slices.Equal(a.Signals, b.Signals)
}

func (a *annotator) annotate(ctx context.Context, wanted nodeplan.Annotations) error {
	ctx, cancel := context.WithTimeout(ctx, guard.RequestTimeout)
	defer cancel()
	readAt := a.Clock.Now()
	var node corev1.Node
	if err := a.Client.Get(ctx, client.ObjectKey{Name: wanted.Node.Name}, &node); err != nil || node.UID != wanted.Node.UID {
		return client.IgnoreNotFound(err)
	}
	send := func(ctx context.Context) error {
		return client.IgnoreNotFound(marks.Annotate(ctx, a.Client, &node, wanted.Hold, wanted.Signals, readAt))
	}
	record := snapshot.NewNode(&node)
	if wanted.Hold || !record.Hold.Ours {
		return send(ctx)
	}
	// Taking a hold off lets others disrupt the node, so a pause stops it as it does an eviction.
	return a.guard.Do(ctx, guard.Request{
		What:   "the end of the hold on node " + node.Name,
		ReadAt: readAt,
		Check: func(rules *policy.Rules, at time.Time) []plan.Blocker {
			return nodeplan.PausesThatHold(rules, record, at)
		},
		Send: send,
	})
}

func (a *annotator) noteAttempt(ctx context.Context, wanted nodeplan.Annotations, err error) {
	_, refused := errors.AsType[*guard.Refusal](err)
	if err != nil && !refused && !apierrors.IsConflict(err) {
		log.FromContext(ctx).Error(err, "The node cannot be annotated", "node", wanted.Node.Name)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	attempt := a.attempts[wanted.Node.UID]
	if !isSameChange(attempt.wanted, wanted) {
		attempt.delay.Reset()
	}
	attempt.wanted = wanted
	attempt.failure = err
	attempt.delay.Grow(annotationBackoff, a.Clock.Now())
	a.attempts[wanted.Node.UID] = attempt
}

// describeHoldsToCome says what a pause is waiting for, with the cause if a hold on one of those nodes has failed.
func (a *annotator) describeHoldsToCome(nodes []string) string {
	a.mu.Lock()
	defer a.mu.Unlock()
	var failures []string
	for _, attempt := range a.attempts {
		name := attempt.wanted.Node.Name
		if attempt.failure != nil && !apierrors.IsConflict(attempt.failure) && slices.Contains(nodes, name) {
			failures = append(failures, fmt.Sprintf("; that of node %s fails: %s", name, attempt.failure))
		}
	}
	description := "the marks of holdAutoscalers"
	if len(failures) > 0 {
		description += slices.Min(failures)
	}
	return condition.Clip(description)
}
