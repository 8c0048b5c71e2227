package schedule

import (
	"sync"
	"time"
)

const (
	// maxNeeds bounds the answers of Next that a calendar keeps, one for each need.
	maxNeeds = 32

	// A search that stopped early is repeated after 1/retryDivisor of the time that it covered, and
	// after maxRetryDelay at the latest, so that it always sees well ahead.
	retryDivisor  = 16
	maxRetryDelay = day
)

// A memo holds a calendar's last answers, each with the times for which it is valid.
type memo struct {
	mu         sync.Mutex
	stateValid Interval
	lastState  State
	stretches  map[time.Duration]stretchAnswer

	denyOnce, allowOnce sync.Once
	denyOnly, allowOnly *Calendar
}

type stretchAnswer struct {
	valid, found Interval
	ok           bool
}

// retryAt says when to repeat a search from t that got only as far as reached.
func retryAt(t, reached time.Time) time.Time {
	return t.Add(min(reached.Sub(t)/retryDivisor, maxRetryDelay))
}

func (m *memo) state(t time.Time) (State, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastState, m.stateValid.contains(t)
}

func (m *memo) keepState(valid Interval, state State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stateValid = valid
	m.lastState = state
}

func (m *memo) stretch(t time.Time, need time.Duration) (stretchAnswer, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	answer := m.stretches[need]
	return answer, answer.valid.contains(t)
}

func (m *memo) keepStretch(need time.Duration, answer stretchAnswer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stretches == nil || len(m.stretches) >= maxNeeds {
		m.stretches = map[time.Duration]stretchAnswer{}
	}
	m.stretches[need] = answer
}
