package rotation

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/ledger/ledgerclient"
	"github.com/ebbtide-dev/ebbtide/internal/report/metrics"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/surge"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/internal/state/store"
)

var begin = time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)

// fixture is one rotation "r" of node "n" under policy "p", with its grant.
type fixture struct {
	*Reconciler
	t     *testing.T
	clock *clocktesting.FakeClock
	snap  *snapshot.Snapshot
	node  *corev1.Node
	// patchError is the answer to every patch.
	patchError error
	// readDelay is how long each read of one object takes, and writeDelay each patch and each write of a status.
	readDelay, writeDelay time.Duration
}

func (f *fixture) Read(read func(*snapshot.Snapshot)) { read(f.snap) }

func newFixture(t *testing.T, state ledger.GrantState, status v1alpha1.NodeRotationStatus) *fixture {
	f := &fixture{t: t, clock: clocktesting.NewFakeClock(begin), snap: snapshot.New(begin)}
	f.node = readyNode("n", begin.Add(-time.Hour))
	grant := ledger.Grant{Rotation: "r", ClaimedBy: "r", Node: "n", NodeUID: "n", Policy: "p", Charged: []string{"p"}, State: state, At: metav1.NewMicroTime(begin)}
	rotation := &v1alpha1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "r", CreationTimestamp: *atBegin()}, Spec: specOf(&grant), Status: status}
	stored := &ledger.Ledger{ObjectMeta: metav1.ObjectMeta{Name: ledger.Name}, Ready: true, Grants: []ledger.Grant{grant}}
	policy := &v1alpha1.NodeRotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "p"}, Spec: v1alpha1.NodeRotationPolicySpec{AllNodes: true}}
	f.snap.Put(policy, begin)
	c := fake.NewClientBuilder().WithScheme(store.Scheme()).WithStatusSubresource(rotation).WithObjects(f.node, rotation, stored, policy).
		WithIndex(&corev1.Pod{}, "spec.nodeName", func(client.Object) []string { return nil }).
		WithInterceptorFuncs(interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
				f.clock.Step(f.readDelay)
				return c.Get(ctx, key, object, options...)
			},
			Patch: func(ctx context.Context, c client.WithWatch, object client.Object, patch client.Patch, options ...client.PatchOption) error {
				if f.patchError != nil {
					return f.patchError
				}
				f.clock.Step(f.writeDelay)
				return c.Patch(ctx, object, patch, options...)
			},
			SubResourceUpdate: func(ctx context.Context, c client.Client, name string, object client.Object, options ...client.SubResourceUpdateOption) error {
				f.clock.Step(f.writeDelay)
				return c.SubResource(name).Update(ctx, object, options...)
			},
		}).Build()
	f.Reconciler = &Reconciler{
		Client: c, View: f, Clock: f.clock, Events: &events.FakeRecorder{}, Counters: metrics.NewCounters(),
		Guard: &guard.Guard{Reader: c, Clock: f.clock}, Ledger: &ledgerclient.Client{API: c, View: f, Clock: f.clock},
		Retirer: &retire.Retirer{Client: c, Namespace: "own"}, Surger: &surge.Surger{Client: c, View: f, Namespace: "own"},
	}
	return f
}

func readyNode(name string, created time.Time) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(created)}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return node
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) cordon() { f.must(marks.Cordon(f.t.Context(), f.Client, f.node, "r")) }

// stepAfter moves the clock, takes every step that can be taken at that moment, and gives the state.
func (f *fixture) stepAfter(d time.Duration) (v1alpha1.NodeRotationStatus, *ledger.Ledger) {
	f.t.Helper()
	f.clock.Step(d)
	for range 4 {
		f.skipBackOff()
		if _, err := f.Step(f.t.Context(), "r"); !errors.Is(err, f.patchError) {
			f.must(err)
		}
	}
	var rotation v1alpha1.NodeRotation
	f.must(f.Client.Get(f.t.Context(), client.ObjectKey{Name: "r"}, &rotation))
	f.must(client.IgnoreNotFound(f.Client.Get(f.t.Context(), client.ObjectKey{Name: "n"}, f.node)))
	stored, err := f.Ledger.Get(f.t.Context())
	f.must(err)
	return rotation.Status, stored
}

// skipBackOff lets the next step run although the last one failed.
func (f *fixture) skipBackOff() { f.memories.rulesChangedAt = f.clock.Now().Add(time.Nanosecond) }

func atBegin() *metav1.Time { return new(metav1.NewTime(begin)) }
