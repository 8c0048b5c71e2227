package loops

import (
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/ledger/ledgerclient"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// ledgerRetry is how soon a planner looks again when the ledger is not ready, or someone else wrote it first.
// Usually the next write to the ledger wakes it sooner.
const ledgerRetry = time.Second

var ledgerBackoff = backoff.Limits{First: ledgerRetry, Longest: 30 * time.Second}

// ledgerHealth keeps the snapshot's LedgerFailure from the results of the writes for nodes. Clean-up's
// writes have no part in it, so that their failure never holds a node.
type ledgerHealth struct {
	*shared

	mu sync.Mutex
	// delay is the wait before the planner tries the ledger again. A probe that works does not reset it,
	// since what refuses a grant may let a probe pass.
	delay backoff.Delay
	// writingSince is when the planner's write began. It is zero if there is none.
	writingSince time.Time
	// lostVersion is the cached ledger's resourceVersion when the planner last lost a race. That was at
	// lostAt, and lostSince is when it first did so with that version.
	lostVersion       string
	lostAt, lostSince time.Time
	// published is the snapshot's LedgerFailure.
	published string
}

// wait gives how long the planner must wait before its next write.
func (h *ledgerHealth) wait() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.delay.Left(h.Clock.Now())
}

// timeWrite runs one of the planner's writes, which checkOverdue can look at meanwhile.
func (h *ledgerHealth) timeWrite(write func() error) error {
	h.setWritingSince(h.Clock.Now())
	defer h.setWritingSince(time.Time{})
	return write()
}

func (h *ledgerHealth) setWritingSince(at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.writingSince = at
}

// checkOverdue publishes a failure if the planner's write has been unanswered for too long. Otherwise it
// gives the time until that is so, or zero if there is no write.
func (h *ledgerHealth) checkOverdue() (overdue bool, left time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.writingSince.IsZero() {
		return false, 0
	}
	if left := ledgerclient.OverdueAfter - h.Clock.Since(h.writingSince); left > 0 {
		return false, left
	}
	h.publish(ledgerclient.ErrOverdue)
	return true, 0
}

// notePlannerWrite takes the result of a write that was planned from the cached ledger of that version.
// It reports whether the write failed, as opposed to working or losing a race.
func (h *ledgerHealth) notePlannerWrite(version string, err error) (failed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if isLostRace(err) {
		if h.lostSince.IsZero() || h.lostVersion != version {
			h.lostVersion = version
			h.lostSince = h.Clock.Now()
		}
		h.lostAt = h.Clock.Now()
		// The winner's write brings a new version. If none comes, the cache is stale or the conflict is a refusal.
		if h.Clock.Since(h.lostSince) < ledgerclient.OverdueAfter {
			return false
		}
	}
	h.noteResult(err)
	return err != nil
}

// hasJustLostWith reports whether a write from that version has lost its race, and is not yet due for another try.
func (h *ledgerHealth) hasJustLostWith(version string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.lostSince.IsZero() && h.lostVersion == version && h.Clock.Since(h.lostAt) < ledgerRetry
}

// noteRotationWrite takes the result of a rotation's write.
func (h *ledgerHealth) noteRotationWrite(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// During a back-off, the cause stays as it is. Its text can differ each time, and each change costs a status.
	if err == nil || !isLostRace(err) && h.delay.Left(h.Clock.Now()) == 0 {
		h.noteResult(err)
	}
}

// noteProbe takes the result of a probe.
func (h *ledgerHealth) noteProbe(err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil {
		h.delay.Grow(ledgerBackoff, h.Clock.Now())
	}
	h.publish(err)
}

func (h *ledgerHealth) noteResult(err error) {
	if err == nil {
		h.delay.Reset()
		h.lostSince = time.Time{}
	} else {
		h.delay.Grow(ledgerBackoff, h.Clock.Now())
	}
	h.publish(err)
}

// publish sets the snapshot's LedgerFailure, and wakes both planners if that is news. The caller holds the mutex.
func (h *ledgerHealth) publish(err error) {
	failure := ""
	if err != nil {
		failure = ledgerclient.DescribeFailure(err)
	}
	if failure == h.published {
		return
	}
	h.published = failure
	h.Cache.Write(func(snap *snapshot.Snapshot, _ time.Time) []snapshot.Change {
		snap.LedgerFailure = failure
		return []snapshot.Change{{Kind: snapshot.Answered}}
	})
}

// isLostRace reports whether an error only means that someone else changed the ledger first. That
// change brings another pass when it reaches the cache.
func isLostRace(err error) bool {
	lost := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	return lost && !drain.Denied(err)
}
