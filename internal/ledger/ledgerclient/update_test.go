package ledgerclient

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	testclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// slowClient gives a Client whose writes each take a second of the bubble's time, and counts them.
func slowClient(t *testing.T) (*Client, *atomic.Int32) {
	t.Helper()
	scheme := runtime.NewScheme()
	if err := ledger.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	var writes atomic.Int32
	slowUpdate := func(ctx context.Context, api client.WithWatch, object client.Object, options ...client.UpdateOption) error {
		writes.Add(1)
		time.Sleep(time.Second)
		// The API server does this for each write, and the fake client doesn't.
		object.SetGeneration(object.GetGeneration() + 1)
		err := api.Update(ctx, object, options...)
		if err != nil {
			object.SetGeneration(object.GetGeneration() - 1)
		}
		return err
	}
	api := fake.NewClientBuilder().
		WithScheme(scheme).
		WithObjects(&ledger.Ledger{ObjectMeta: metav1.ObjectMeta{Name: ledger.Name}, Ready: true}).
		WithInterceptorFuncs(interceptor.Funcs{Update: slowUpdate}).
		Build()
	return &Client{API: api, View: fixedView{snapshot.New(now)}, Clock: testclock.NewFakePassiveClock(now)}, &writes
}

func addGrant(node string) func(*ledger.Ledger) bool {
	return func(latest *ledger.Ledger) bool {
		latest.Grants = append(latest.Grants, ledger.Grant{Rotation: node, Node: node})
		return true
	}
}

func TestUpdatesThatComeDuringAWriteShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rotations = 50
		c, writes := slowClient(t)
		var running sync.WaitGroup
		for i := range rotations {
			running.Go(func() {
				if err := c.Update(t.Context(), addGrant(fmt.Sprint("node-", i))); err != nil {
					t.Error(err)
				}
			})
		}
		running.Wait()

		stored, err := c.Get(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if len(stored.Grants) != rotations || writes.Load() > 2 {
			t.Errorf("%d of %d changes were stored, in %d writes", len(stored.Grants), rotations, writes.Load())
		}
	})
}

func TestAnUpdateThatStopsWaitingChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := slowClient(t)
		var running sync.WaitGroup
		for _, node := range []string{"writing", "waiting"} {
			running.Go(func() {
				if err := c.Update(t.Context(), addGrant(node)); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := c.Update(ctx, addGrant("withdrawn")); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the update ended with %v, and not with its context", err)
		}
		running.Wait()

		stored, err := c.Get(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if stored.Grant("withdrawn") != nil || len(stored.Grants) != 2 {
			t.Errorf("the ledger has the grants %v", stored.Grants)
		}
	})
}

func TestAGrantLosesOnlyToAWriteForNodes(t *testing.T) {
	calendar, err := schedule.Compile("w", schedule.Spec{Allow: []schedule.Entry{{Schedule: "0 9 * * *", Duration: "7h"}}})
	if err != nil {
		t.Fatal(err)
	}
	tenant := &policy.CleanupPolicy{Name: "shop/evicted", Namespace: "shop", Hours: &policy.Hours{Calendar: calendar}, PerWindow: 10}
	for name, row := range map[string]struct{ byAnotherController, nodeWriteBetween bool }{
		"our own clean-up":                        {},
		"another controller's clean-up":           {byAnotherController: true},
		"our own clean-up and rotation":           {nodeWriteBetween: true},
		"another controller's clean-up and grant": {byAnotherController: true, nodeWriteBetween: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, _ := slowClient(t)
				planned, err := c.Get(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				addGrant("planned")(planned)

				writer := c
				if row.byAnotherController {
					writer = &Client{API: c.API, View: c.View, Clock: c.Clock}
				}
				if row.nodeWriteBetween {
					err = writer.Update(t.Context(), addGrant("between"))
				}
				_, reserveErr := writer.Reserve(t.Context(), Batch{Wants: []Want{{Policy: tenant, Count: 3}}})
				if err := errors.Join(err, reserveErr); err != nil {
					t.Fatal(err)
				}

				commitErr := c.Commit(t.Context(), planned)
				stored, err := c.Get(t.Context())
				if err != nil {
					t.Fatal(err)
				}
				isGranted := stored.Grant("planned") != nil
				if apierrors.IsConflict(commitErr) != row.nodeWriteBetween || isGranted == row.nodeWriteBetween {
					t.Errorf("the grant ended with %v, and the ledger has %v", commitErr, stored.Grants)
				}
				if spent := stored.Accounts[ledger.PodAccount(tenant.Name)].Spend.Used(); spent != 3 {
					t.Errorf("the ledger has %d of the tenant's 3 removals", spent)
				}
			})
		})
	}
}
