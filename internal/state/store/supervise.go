package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// A quiet kind has no events, and the API server promises no bookmarks. But it does close each watch
// when its timeoutSeconds have passed. So a watch that stays open and silent for longer is dead. The
// reflector would not notice: it asks for five minutes or more, and sets no deadline of its own.
const (
	// watchLife is the timeoutSeconds of a watch. Renewing one is a request that reads nothing from etcd.
	watchLife = 30 * time.Second
	// trialWatchLife takes its place after a failure, so that a quiet watch soon shows whether it works.
	trialWatchLife = 5 * time.Second
	// watchGrace is how long a watch may be silent once it should have been closed.
	watchGrace = 10 * time.Second
	// watchStartTimeout is how long the API server may take to answer the request for a watch.
	watchStartTimeout = 30 * time.Second
	// minWorkingLife is how long a watch must last for its end to show that it worked. It is less than
	// trialWatchLife, since the server starts counting before we have its answer.
	minWorkingLife = trialWatchLife / 5
)

var errWatchEndsAtOnce = errors.New("its watch ends as soon as it begins")

// silenceError is a watch that has sent nothing since that time, and has not been closed when it should.
type silenceError struct{ since time.Time }

func (*silenceError) Error() string { return "its watch has gone silent" }

// supervisedWatch passes on the events of a watch, and tells the tracker how it is doing.
type supervisedWatch struct {
	feed   *feed
	source watch.Interface
	life   time.Duration
	events chan watch.Event
	cancel context.CancelFunc
	// abort stops the reflector, with the cause.
	abort context.CancelCauseFunc
}

func (w *supervisedWatch) ResultChan() <-chan watch.Event { return w.events }
func (w *supervisedWatch) Stop()                          { w.cancel() }

func (f *feed) startWatch(ctx context.Context, options metav1.ListOptions, abort context.CancelCauseFunc) (watch.Interface, error) {
	life := watchLife
	if f.tracked.AwaitsWorkingWatch() {
		life = trialWatchLife
	}
	options.TimeoutSeconds = new(int64(life.Seconds()))

	watchCtx, cancel := context.WithCancel(ctx)
	timeout := time.AfterFunc(watchStartTimeout, cancel)
	askedAt := f.store.Clock.Now()
	source, err := readerFor(f.store.Client).watch(watchCtx, f.apiResource, f.scope(f.store.Namespace), options)
	if answered := timeout.Stop(); !answered && err != nil {
		err = &silenceError{since: askedAt}
	} else if err != nil {
		err = fmt.Errorf("its watch fails: %w", err)
	}
	if err != nil {
		cancel()
		if ctx.Err() == nil {
			// The reflector tries again after some errors without telling anyone.
			f.tracked.WatchFailed(askedAt, err.Error())
		}
		return nil, err
	}
	w := &supervisedWatch{feed: f, source: source, life: life, events: make(chan watch.Event), cancel: cancel, abort: abort}
	go w.run(watchCtx)
	return w, nil
}

func (w *supervisedWatch) run(ctx context.Context) {
	defer close(w.events)
	defer w.source.Stop()
	clock := w.feed.store.Clock
	began := clock.Now()
	lastHeard := began
	overdue := time.NewTimer(w.life + watchGrace)
	defer overdue.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-overdue.C:
			if clock.Since(lastHeard) >= watchGrace {
				w.abort(&silenceError{since: lastHeard})
				return
			}
			overdue.Reset(watchGrace)
		case event, open := <-w.source.ResultChan():
			if ctx.Err() != nil {
				return
			}
			if !open {
				w.recordClose(began)
				return
			}
			if event.Type == watch.Error {
				w.abort(fmt.Errorf("its watch fails: %w", apierrors.FromObject(event.Object)))
				return
			}
			w.feed.tracked.WatchWorks()
			select {
			case w.events <- event:
			case <-ctx.Done():
				return
			}
			lastHeard = clock.Now()
		}
	}
}

// recordClose takes the end of a watch as a sign of life, unless it comes at once. That is also how client-go
// reports a connection that has timed out or been reset.
func (w *supervisedWatch) recordClose(began time.Time) {
	if w.feed.store.Clock.Since(began) < minWorkingLife {
		w.abort(errWatchEndsAtOnce)
		return
	}
	w.feed.tracked.WatchWorks()
}
