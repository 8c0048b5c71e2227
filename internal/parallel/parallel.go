// Package parallel makes requests side by side, so that they take the time of one.
package parallel

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
)

// Limit is how many tasks of one call run at once.
const Limit = 32

// Runner runs every task, and returns when all have ended.
type Runner func(tasks []func())

type runnerKey struct{}

// WithRunner replaces the goroutines. The simulation does that, since its seed must decide every order.
func WithRunner(ctx context.Context, run Runner) context.Context {
	return context.WithValue(ctx, runnerKey{}, run)
}

// Do runs every task to its end, even if another fails. Of their errors it gives the first, in the order of the tasks.
func Do(ctx context.Context, tasks ...func() error) error {
	return Each(ctx, tasks, func(task func() error) error { return task() })
}

// Each is Do with one task for each item.
func Each[T any](ctx context.Context, items []T, task func(T) error) error {
	errs := make([]error, len(items))
	tasks := make([]func(), len(items))
	for i, item := range items {
		tasks[i] = func() { errs[i] = task(item) }
	}
	run, replaced := ctx.Value(runnerKey{}).(Runner)
	if !replaced {
		run = inGoroutines
	}
	run(tasks)
	return cmp.Or(errs...)
}

func inGoroutines(tasks []func()) {
	var group errgroup.Group
	group.SetLimit(Limit)
	for _, task := range tasks {
		group.Go(func() error {
			task()
			return nil
		})
	}
	_ = group.Wait() // No task gives the group an error.
}
