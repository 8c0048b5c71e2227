package loops

import (
	"context"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/internal/state/freshness"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// CacheLoop names the loop whose keys are the kinds in the cache. It writes nothing to the API server, and runs
	// on standbys too, so that none takes over with a stale cache.
	CacheLoop = "cache"
	// cacheWorkers is more than there are kinds, so that a read which hangs delays no other kind.
	cacheWorkers = 24

	// relistDeadline is the promise: a stale kind is listed again within this time.
	relistDeadline = 2 * time.Minute
	probeInterval  = relistDeadline / 2
	// maxCacheLag is how long the cache may be behind the API server before it is stale.
	maxCacheLag = relistDeadline / 8
	// While a kind stays stale, the time from one list to the next doubles from minRelistDelay to maxRelistDelay.
	minRelistDelay = relistDeadline / 8
	maxRelistDelay = relistDeadline * 3 / 4
	// relistDelayReset is how long after its last list a kind that is not stale is taken to have recovered.
	relistDelayReset = 2 * relistDeadline

	// unwatchedPauseDeadline is the promise: a pause is acknowledged within this time, even if its watch is
	// silent. The next two use half of it, and leave the rest for doubtDelay and for slow requests.
	unwatchedPauseDeadline = 30 * time.Second
	pauseProbeInterval     = unwatchedPauseDeadline / 3
	maxPauseCacheLag       = unwatchedPauseDeadline / 6
	pauseKind              = "DisruptionPause"
)

// cacheChecker notices a kind whose records are stale, has the planners hold back, and has it listed again.
type cacheChecker struct {
	*shared
	loop *Loop
	// replan has both planners run.
	replan func()
	// readBackoff spaces out the tries to settle a doubt. The loop's own back-off would be cut short by every wake.
	readBackoff workqueue.TypedRateLimiter[string]

	mu    sync.Mutex
	kinds map[string]*checkedKind
}

// checkedKind is what the loop remembers of one kind.
type checkedKind struct {
	*freshness.Kind
	probeInterval time.Duration
	limits        freshness.Limits

	// stale is the cause that the snapshot has.
	stale string
	// relistedAt is when a list was last asked for, and relistDelay the least time from one list to the next.
	relistedAt  time.Time
	relistDelay time.Duration

	probedAt time.Time
	cursor   freshness.Cursor
	// retryReadAt is when the read for a doubt may be tried again, after it has failed.
	retryReadAt time.Time
}

func newCacheChecker(common *shared, replan func()) *cacheChecker {
	c := &cacheChecker{shared: common, replan: replan, readBackoff: NewBackoff(), kinds: map[string]*checkedKind{}}
	tracker := common.Cache.Tracker()
	c.loop = &Loop{Name: CacheLoop, Workers: cacheWorkers, initialKeys: tracker.Watched, reconcile: c.reconcile}
	tracker.OnNews = func(kind string) { c.loop.wake(kind, newsDelay) }
	return c
}

func (c *cacheChecker) kind(name string) *checkedKind {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kinds[name] == nil {
		kind := &checkedKind{
			Kind:          c.Cache.Tracker().Kind(name),
			probeInterval: probeInterval,
			limits:        freshness.Limits{Lag: maxCacheLag, Outage: maxCacheLag},
			relistDelay:   minRelistDelay,
			probedAt:      c.Clock.Now(),
		}
		if name == pauseKind {
			kind.probeInterval = pauseProbeInterval
			kind.limits.Lag = maxPauseCacheLag
		}
		c.kinds[name] = kind
	}
	return c.kinds[name]
}

func (c *cacheChecker) reconcile(ctx context.Context, name string) (time.Duration, error) {
	kind := c.kind(name)

	// 1. Read.
	nextRead := c.readIfDue(ctx, kind)

	// 2. Decide.
	verdict := kind.Judge(c.Clock.Now(), kind.limits)

	// 3. Report, and act.
	c.report(ctx, kind, verdict.Stale)
	nextList := c.relistIfDue(kind, verdict)
	return c.until(earliest(nextRead, earliest(nextList, verdict.ChangesAt))), nil
}

// report puts the cause into the snapshot, where the planners, the metrics and the readiness check find it.
func (c *cacheChecker) report(ctx context.Context, kind *checkedKind, cause string) {
	if cause == kind.stale {
		return
	}
	kind.stale = cause
	c.Cache.Write(func(snap *snapshot.Snapshot, _ time.Time) []snapshot.Change {
		if cause == "" {
			delete(snap.Stale, kind.Name)
		} else {
			snap.Stale[kind.Name] = cause
		}
		return nil
	})
	c.replan()
	if cause == "" {
		log.FromContext(ctx).Info("The cache is current again")
	} else {
		log.FromContext(ctx).Info("The cache is stale, so nothing new starts", "cause", cause)
	}
}

// relistIfDue gives the time at which to look again, or zero.
func (c *cacheChecker) relistIfDue(kind *checkedKind, verdict freshness.Verdict) (next time.Time) {
	now := c.Clock.Now()
	if verdict.Stale == "" {
		if now.Sub(verdict.ListedAt) > relistDelayReset {
			kind.relistDelay = minRelistDelay
		}
		return time.Time{}
	}
	if due := kind.nextListAt(verdict); now.Before(due) {
		return due
	}
	kind.Distrust(verdict.Stale)
	c.Cache.Relist(kind.Name)
	kind.relistedAt = now
	kind.relistDelay = min(2*kind.relistDelay, maxRelistDelay)
	return kind.nextListAt(verdict)
}

func (k *checkedKind) nextListAt(verdict freshness.Verdict) time.Time {
	// Someone waits for a pause that the cache has wrong, and listing pauses costs no more than a probe.
	if k.Name == pauseKind && verdict.Contradicted {
		return k.relistedAt.Add(pauseProbeInterval)
	}
	if verdict.ListedAt.After(k.relistedAt) {
		return verdict.ListedAt.Add(k.relistDelay)
	}
	return k.relistedAt.Add(k.relistDelay)
}
