package rotation

import (
	"maps"
	"sync"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/backoff"
)

const (
	// After a step has failed, the next waits for a time that doubles from minRetryDelay to maxRetryDelay.
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 15 * time.Second
	// forgetAfter is how long after its last step a rotation is forgotten. One that has not ended gets a step far more often.
	forgetAfter = 10 * resyncInterval
)

// stepMemory is what one step of a rotation leaves for the next. Losing it costs only time and requests.
type stepMemory struct {
	// rotation is the NodeRotation as the last step read or wrote it, or nil. Nothing changes it.
	rotation *v1alpha1.NodeRotation
	// saveTime is how long the last write of its status took.
	saveTime time.Duration

	// failure is the error of the last step, or nil. The next step then waits for retry.
	failure error
	retry   backoff.Delay

	// refusedSince is when successors began to be refused with nothing else on the move, or zero.
	refusedSince time.Time
	// mayRetryRefused is set if pods have moved since refused successors were last asked for anew.
	mayRetryRefused bool

	steppedAt time.Time
}

func (m *stepMemory) noteFailure(err error, now time.Time) {
	m.failure = err
	m.retry.Double(backoff.Limits{First: minRetryDelay, Longest: maxRetryDelay}, now)
}

func (m *stepMemory) noteSuccess() {
	m.failure = nil
	m.retry.Reset()
}

// memories has a stepMemory for each rotation, by name.
type memories struct {
	mu     sync.Mutex
	byName map[string]stepMemory
	// rulesChangedAt is when a pause, a window or a policy last changed.
	rulesChangedAt time.Time
}

// recall also says how much longer the rotation has to back off.
//
// The work queue's back-off is not enough. A step that fails writes its error to status, and if the text
// differs each time, that change wakes the rotation again at once.
func (m *memories) recall(name string, now time.Time) (memory stepMemory, backOff time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	memory = m.byName[name]
	if memory.failure == nil || m.rulesChangedAt.After(memory.steppedAt) {
		return memory, 0
	}
	return memory, memory.retry.Left(now)
}

func (m *memories) store(name string, memory stepMemory) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName == nil {
		m.byName = map[string]stepMemory{}
	}
	if _, known := m.byName[name]; !known {
		maps.DeleteFunc(m.byName, func(_ string, old stepMemory) bool { return memory.steppedAt.Sub(old.steppedAt) > forgetAfter })
	}
	m.byName[name] = memory
}

// RulesChanged lets each rotation that is backing off take one step at once, so that a pause rolls it back without delay.
func (r *Reconciler) RulesChanged() {
	r.memories.mu.Lock()
	defer r.memories.mu.Unlock()
	r.memories.rulesChangedAt = r.Clock.Now()
}
