package controllers

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/ebbtide-dev/ebbtide/internal/loops"
)

// addLoop runs a loop as a controller-runtime controller. It has no informers: the loop fills its own
// queue, from the time when the store has synced and, for all but one, this replica leads.
func addLoop(mgr manager.Manager, loop *loops.Loop, synced <-chan struct{}) error {
	logger := mgr.GetLogger().WithName(loop.Name)
	c, err := controller.NewTyped(loop.Name, mgr, controller.TypedOptions[string]{
		MaxConcurrentReconciles: loop.Workers,
		ReconciliationTimeout:   loops.ReconcileTimeout,
		RateLimiter:             loops.NewBackoff(),
		NeedLeaderElection:      new(loop.Name != loops.CacheLoop),
		LogConstructor: func(key *string) logr.Logger {
			if key == nil || *key == loops.SingleKey {
				return logger
			}
			return logger.WithValues("name", *key)
		},
		Reconciler: reconcile.TypedFunc[string](func(ctx context.Context, key string) (reconcile.Result, error) {
			requeueAfter, err := loop.Reconcile(ctx, key)
			return reconcile.Result{RequeueAfter: requeueAfter}, err
		}),
	})
	if err != nil {
		return err
	}
	return c.Watch(source.TypedFunc[string](func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[string]) error {
		go func() {
			select {
			case <-synced:
				loop.Start(queue)
			case <-ctx.Done():
			}
		}()
		return nil
	}))
}
