// Package guard stands before every destructive request. It checks pauses and windows against the API
// server itself, since a cache can be stale and a Lease doesn't stop an old leader.
package guard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// These limits are chosen.
const (
	// pauseDeadline is the promise: a pause stops every new request within this time.
	pauseDeadline = time.Second
	// MinReadLife is how old the caller's own reads may be when its request is sent.
	MinReadLife = 2 * time.Second
	// RequestTimeout is the deadline of a request, and so the longest that one can delay the acknowledgement of a pause.
	RequestTimeout = 5 * time.Second
	// transitTime is the time that a request is given to reach the API server before its window closes.
	transitTime = 250 * time.Millisecond
)

// These limits follow from those above.
const (
	// RulesLife is how long a listing of the rules is trusted, so every controller sees a pause within it.
	// The other half of pauseDeadline is left for a request that was admitted just before.
	RulesLife = pauseDeadline / 2
	// renewAfter is the age at which one caller lists the rules again, while the others go on with the old listing.
	renewAfter = RulesLife / 2
	// reuseLimit is the age at which those others wait for the new listing, since the old one could expire during their checks.
	reuseLimit = RulesLife * 9 / 10
	// Reach is how long after its reads began a request can still land.
	Reach = MinReadLife + RequestTimeout
)

// ErrStale means that the reads behind a request are too old, as after the process was frozen. Read again.
var ErrStale = errors.New("the API server answered too slowly for what was read to be acted on safely")

// Refusal is the error for a request that a pause, a window or an invalid policy forbids.
type Refusal struct{ Blockers []plan.Blocker }

func (r *Refusal) Error() string { return r.Blockers[0].Message() }

// Check says why a request may not be made at that time.
type Check func(rules *policy.Rules, at time.Time) []plan.Blocker

// Guard admits destructive requests.
type Guard struct {
	Reader client.Reader
	Clock  clock.PassiveClock

	// requests is held for reading by each request, so that WaitForRequests can wait for them all.
	requests sync.RWMutex
	// renewing is held while the rules are being listed.
	renewing sync.Mutex
	latest   atomic.Pointer[listing]
	// invalidations counts the calls of Invalidate. A listing that began before the last of them is not trusted.
	invalidations atomic.Uint64
}

// Request is one destructive request.
type Request struct {
	// What describes it in the status of a pause that waits for it, as in "the eviction of pod shop/web-0".
	What string
	// ReadAt is when the caller began the reads that led to it.
	ReadAt time.Time
	// Check may be called from another goroutine for as long as the request is outstanding.
	Check Check
	Send  func(context.Context) error
}

// ReadLife is how old a caller's own reads may be when its request is sent.
func (g *Guard) ReadLife() time.Duration { return MinReadLife }

// Do makes one request if its check allows it.
func (g *Guard) Do(ctx context.Context, request Request) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	g.requests.RLock()
	defer g.requests.RUnlock()

	listed, err := g.freshListing(ctx)
	if err != nil {
		return err
	}
	now := g.Clock.Now()
	for _, at := range []time.Time{now, now.Add(transitTime)} {
		if blockers := request.Check(listed.rules, at); len(blockers) > 0 {
			return &Refusal{blockers}
		}
	}
	if now.Sub(request.ReadAt) > g.ReadLife() || !g.isFresh(listed, RulesLife) {
		return ErrStale
	}
	return request.Send(ctx)
}

// Rules gives the windows, pauses and node policies, as the API server had them a moment ago.
func (g *Guard) Rules(ctx context.Context) (*policy.Rules, error) {
	listed, err := g.freshListing(ctx)
	if err != nil {
		return nil, err
	}
	return listed.rules, nil
}

// Invalidate makes the next request list the rules again.
func (g *Guard) Invalidate() { g.invalidations.Add(1) }

// WaitForRequests returns once every request that was admitted on earlier rules has ended.
func (g *Guard) WaitForRequests() {
	g.requests.Lock()
	defer g.requests.Unlock()
	g.Invalidate()
}
