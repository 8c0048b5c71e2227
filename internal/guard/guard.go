// Package guard stands before every destructive request. It checks pauses and windows against the API
// server itself, since a cache can be stale and a Lease doesn't stop an old leader.
package guard

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// ErrStale means that the reads behind a request are too old, as after the process was frozen. Read again.
var ErrStale = errors.New("the API server answered too slowly for what was read to be acted on safely")

// identityLength is that of the random part of a guard's identity.
const identityLength = 10

// Refusal is the error for a request that a pause, a window or an invalid policy forbids.
type Refusal struct{ Blockers []plan.Blocker }

func (r *Refusal) Error() string { return r.Blockers[0].Message() }

// Check says why a request may not be made at that time.
type Check func(rules *policy.Rules, at time.Time) []plan.Blocker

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

// Guard admits destructive requests.
type Guard struct {
	Reader client.Reader
	Clock  clock.PassiveClock

	latest atomic.Pointer[listing]
	// invalidations counts the calls of Invalidate. A listing that began before the last of them is not trusted.
	invalidations atomic.Uint64

	listingLatency, readLatency Latency

	// mu covers the fields below. It is never held during a request.
	mu sync.Mutex
	// renewal is the listing that is under way, or nil.
	renewal     *renewal
	outstanding []*Request
	identity    string
}

// Identity tells this guard's requests from those of every other controller, an earlier process in the same pod included.
func (g *Guard) Identity() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.identity == "" {
		host, _ := os.Hostname() // It is only there for people to recognise.
		g.identity = host + "_" + rand.String(identityLength)
	}
	return g.identity
}

// Do makes one request if its check allows it.
func (g *Guard) Do(ctx context.Context, request Request) error {
	listed, err := g.freshListing(ctx)
	if err != nil {
		return err
	}
	now := g.Clock.Now()
	arrival := now.Add(minTransitTime + g.listingTime())
	for _, at := range []time.Time{now, arrival} {
		if blockers := request.Check(listed.rules, at); len(blockers) > 0 {
			return &Refusal{blockers}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeoutFor(request, listed.rules, now))
	defer cancel()
	if err := g.admit(&request, listed); err != nil {
		return err
	}
	defer g.end(&request)
	return request.Send(context.WithValue(ctx, admitted{}, true))
}

// timeoutFor cuts RequestTimeout short if a window closes before it has passed, so that a slow webhook cannot
// carry the request far into closed hours.
func timeoutFor(request Request, rules *policy.Rules, now time.Time) time.Duration {
	for timeout := overrun; timeout < RequestTimeout; timeout += overrun {
		if blockers := request.Check(rules, now.Add(timeout)); len(blockers) > 0 {
			return timeout
		}
	}
	return RequestTimeout
}

// admit checks the listing and records the request under one lock. So after a call of Invalidate, each request
// is either among the outstanding ones, or is judged on a listing that began later.
func (g *Guard) admit(request *Request, listed *listing) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Clock.Since(request.ReadAt) > g.ReadLife() || !g.lasts(listed, 0) {
		return ErrStale
	}
	g.outstanding = append(g.outstanding, request)
	return nil
}

func (g *Guard) end(request *Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.outstanding = slices.DeleteFunc(g.outstanding, func(other *Request) bool { return other == request })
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

// Outstanding describes the requests that have been sent and not answered, and that a pause among these rules covers.
func (g *Guard) Outstanding(rules *policy.Rules) (descriptions []string) {
	g.mu.Lock()
	requests := slices.Clone(g.outstanding)
	g.mu.Unlock()
	for _, request := range requests {
		if plan.Has(request.Check(rules, g.Clock.Now()), plan.Paused) {
			descriptions = append(descriptions, request.What)
		}
	}
	return descriptions
}
