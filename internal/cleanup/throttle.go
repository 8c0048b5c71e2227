package cleanup

import (
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// maxConcurrentRemovals is how many requests may be in flight at once, those in side places apart.
	maxConcurrentRemovals = 16
	// sidePlaces is how many requests may be in flight for the namespaces that fail or are slow.
	sidePlaces = 4 * maxConcurrentRemovals
	// maxInSidePlaces also counts the requests that were moved there on turning out to be slow. Each
	// occupies the API server, so they are bounded even if every namespace hangs.
	maxInSidePlaces = 4 * sidePlaces
	// slowLimit is the limit of a throttle that has just turned out to be slow. The second request shows
	// whether the delay lies with one pod or with the namespace.
	slowLimit = 2
	// throttleLife is how long a throttle is kept after its last request.
	throttleLife = 10 * time.Minute
)

// namespaceBackoff starts short, since the next pod may well be accepted.
var namespaceBackoff = backoff.Limits{First: 250 * time.Millisecond, Longest: time.Minute}

// throttleKey names the requests that are likely to get the same answer.
type throttleKey struct {
	namespace string
	// evictions are admitted by other webhooks and policies than deletions are.
	evictions bool
	// retries are the pods whose removal has failed before. With a throttle of their own, a pod that is
	// always refused does not hold back the rest of its namespace.
	retries bool
}

// throttle limits such requests by the answers that they have had.
type throttle struct {
	key throttleKey
	// limit is how many may be in flight. It starts at one and rises with each success, so a namespace
	// gets no more places than it has shown that it can use.
	limit, inFlight int
	delay           backoff.Delay
	// slow is set while requests take long, or end without showing whether the pod went. Such a request
	// ties up a part of maxPerWindow.
	slow bool
	// cause is for status. It is "" unless the requests fail or hang. causeAt is when it was taken from an error.
	cause   string
	causeAt time.Time
	usedAt  time.Time
}

// throttleFor gives the throttle for the next removal of a pod.
func (c *Cleaner) throttleFor(pod *snapshot.Pod) *throttle {
	_, failedBefore := c.failedAt[pod.UID]
	key := throttleKey{namespace: pod.Namespace, evictions: pod.End == nil, retries: failedBefore}
	t := c.throttles[key]
	if t == nil {
		t = &throttle{key: key, limit: 1, usedAt: c.Clock.Now()}
		c.throttles[key] = t
	}
	return t
}

// isTroubled reports whether the last request failed or was slow. The next then uses a side place.
func (t *throttle) isTroubled() bool { return t.slow || t.delay.HasGrown() }

func (t *throttle) isUnused(now time.Time) bool {
	return t.inFlight == 0 && now.Sub(t.usedAt) > throttleLife
}

func (t *throttle) noteSlow() {
	t.slow = true
	t.limit = slowLimit
}

func (t *throttle) noteSuccess(slow bool) {
	t.slow = slow
	t.limit = min(t.limit+1, maxConcurrentRemovals)
	t.delay.Reset()
}

func (t *throttle) noteFailure(slow bool, now time.Time) {
	t.slow = slow
	t.limit = 1
	t.delay.Grow(namespaceBackoff, now)
}

// places counts the requests in flight. Troubled namespaces have places of their own, and so cannot fill the others.
type places struct{ main, side int }

func (p *places) hasFree(side bool) bool {
	if side {
		return p.side < sidePlaces
	}
	return p.main < maxConcurrentRemovals
}

func (p *places) add(side bool, n int) {
	if side {
		p.side += n
	} else {
		p.main += n
	}
}

// moveToSide frees a main place whose request is slow, and reports whether it could.
func (p *places) moveToSide() bool {
	if p.side >= maxInSidePlaces {
		return false
	}
	p.main--
	p.side++
	return true
}
