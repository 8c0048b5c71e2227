package cleanup

import (
	"context"
	"time"
)

// signal wakes one goroutine. Calls of notify that come while it is busy count as one.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// await returns after a call of notify, or when the context ends, or after the timeout unless that is zero.
func (s signal) await(ctx context.Context, timeout time.Duration) {
	var timedOut <-chan time.Time
	if timeout > 0 {
		timedOut = time.After(timeout)
	}
	select {
	case <-s:
	case <-timedOut:
	case <-ctx.Done():
	}
}

// sleep reports false if the context ended first.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
