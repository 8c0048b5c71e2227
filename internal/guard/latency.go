package guard

import (
	"slices"
	"sync"
	"time"
)

const (
	// slowAfter is how long something must take to be worth remembering. The shortest limits allow for that much.
	slowAfter = 100 * time.Millisecond
	// latencyMemory is how long a slow spell keeps the limits raised.
	latencyMemory = 5 * time.Minute
	// maxSamples bounds the memory, and the work for each request. The oldest go first.
	maxSamples = 256
)

// Latency remembers how slow the API server has been.
//
// A process that was frozen also finds that its requests took long, and must not act on their answers. But one
// freeze delays only requests that overlap in time. So a duration counts once it has been seen twice, one after the other.
type Latency struct {
	mu      sync.Mutex
	samples []sample
}

type sample struct {
	ended time.Time
	took  time.Duration
	// repeated is the part of took that an earlier sample, which had ended before this one began, took too.
	repeated time.Duration
}

// Note records how long something took.
func (l *Latency) Note(began, ended time.Time) {
	latest := sample{ended: ended, took: ended.Sub(began)}
	if latest.took < slowAfter {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.samples = slices.DeleteFunc(l.samples, func(old sample) bool { return ended.Sub(old.ended) > latencyMemory })
	for _, old := range l.samples {
		if !old.ended.After(began) {
			latest.repeated = max(latest.repeated, min(old.took, latest.took))
		}
	}
	l.samples = append(l.samples, latest)
	l.samples = l.samples[max(0, len(l.samples)-maxSamples):]
}

// Recent gives the longest duration that has lately been seen twice.
func (l *Latency) Recent(now time.Time) (longest time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, known := range l.samples {
		if now.Sub(known.ended) <= latencyMemory {
			longest = max(longest, known.repeated)
		}
	}
	return longest
}
