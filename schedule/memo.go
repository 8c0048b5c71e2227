package schedule

import (
	"sync"
	"time"
)

// maxNeeds bounds the answers of Next that a calendar keeps, one for each need.
const maxNeeds = 32

// A memo holds a calendar's last answers, each with the times for which it is good.
type memo struct {
	mu        sync.Mutex
	stateGood Interval
	lastState State
	stretches map[time.Duration]stretchAnswer

	denyOnce sync.Once
	denyOnly *Calendar
}

type stretchAnswer struct {
	good, found Interval
	ok          bool
}

func (i Interval) contains(t time.Time) bool { return !t.Before(i.Start) && t.Before(i.End) }

// retryAt says when to repeat a search from t that got only as far as reached,
// so that its horizon stays well ahead.
func retryAt(t, reached time.Time) time.Time { return t.Add(min(reached.Sub(t)/16, day)) }

func (m *memo) state(t time.Time) (State, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastState, m.stateGood.contains(t)
}

func (m *memo) keepState(good Interval, state State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stateGood, m.lastState = good, state
}

func (m *memo) stretch(t time.Time, need time.Duration) (stretchAnswer, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a := m.stretches[need]
	return a, a.good.contains(t)
}

func (m *memo) keepStretch(need time.Duration, a stretchAnswer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stretches == nil || len(m.stretches) >= maxNeeds {
		m.stretches = map[time.Duration]stretchAnswer{}
	}
	m.stretches[need] = a
}
