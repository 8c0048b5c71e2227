package guard

import "time"

// These limits are chosen.
const (
	// pauseDeadline is the promise: a pause stops every new request within this time, plus that of one read.
	pauseDeadline = time.Second
	// MinReadLife is how old the caller's own reads may be when its request is sent, if the API server is fast.
	MinReadLife = 2 * time.Second
	// MaxReadLife is the same for the slowest API server. One that needs more stops all disruption.
	MaxReadLife = 20 * time.Second
	// RequestTimeout is the deadline of a write. A webhook may take 30 s, and the API server itself gives up after 34 s.
	RequestTimeout = 40 * time.Second
	// minTransitTime is the time that a request is given to reach a fast API server before its window closes.
	minTransitTime = 250 * time.Millisecond
	// overrun is how long an outstanding request may go on after its window has closed.
	overrun = 5 * time.Second
)

// These limits follow from those above.
const (
	// rulesLife is how long a listing of the rules is trusted, beyond the time that it took. The other half
	// of pauseDeadline is left for a request that was admitted just before.
	rulesLife = pauseDeadline / 2
	// renewBefore is how long before a listing expires one caller lists again, while the others go on with the old one.
	renewBefore = rulesLife / 2
	// reuseMargin is how long before it expires those others wait for the new one, since it could expire during their checks.
	reuseMargin = rulesLife / 10
	// maxListingTime is the ceiling for the time of one read.
	maxListingTime = MaxReadLife / 4
	// Reach is how long after its reads began a request can still land.
	Reach = MaxReadLife + RequestTimeout
)

const (
	// headroom is how many times slower than lately the same reads may be.
	headroom = 2
	// tripsAfterReads allows for what comes between a caller's reads and its request: the record of its intent, and the listing.
	tripsAfterReads = 2
)

// NoteReads tells the guard that a caller has just read all that it needs, and when it began. Some reads, such
// as those from a management cluster, can be slow while the guard's own are fast.
func (g *Guard) NoteReads(began time.Time) { g.readLatency.Note(began, g.Clock.Now()) }

// ReadLife is how old a caller's own reads may be when its request is sent. It follows the latency that is seen.
func (g *Guard) ReadLife() time.Duration {
	reads := headroom * g.readLatency.Recent(g.Clock.Now())
	return min(MinReadLife+reads+tripsAfterReads*g.listingTime(), MaxReadLife)
}

// NoticeTime is how long a guard that sees the same latency as this one can go on without seeing a new pause.
func (g *Guard) NoticeTime() time.Duration { return rulesLife + g.listingTime() }

// listingTime is how much of the time that a listing took is put down to the API server, and not to a freeze.
func (g *Guard) listingTime() time.Duration {
	return min(headroom*g.listingLatency.Recent(g.Clock.Now()), maxListingTime)
}
