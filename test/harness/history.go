package harness

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// History is every state that nodes and pods have been in since Record.
type History struct {
	nodes *recording[*corev1.Node]
	pods  *recording[*corev1.Pod]
}

// Change is what a watch reported. The first changes are the objects that existed at the start.
type Change[T client.Object] struct {
	Object  T
	Deleted bool
	Seen    time.Time
	initial bool
}

type recording[T client.Object] struct {
	env     *Env
	list    client.ObjectList
	mu      sync.Mutex
	changes []Change[T]
	latest  map[types.UID]T
}

// Record starts to watch nodes and pods. Call it once they are set up.
func (e *Env) Record() *History {
	e.T.Helper()
	return &History{
		nodes: record(e, &corev1.Node{}, &corev1.NodeList{}),
		pods:  record(e, &corev1.Pod{}, &corev1.PodList{}),
	}
}

func record[T client.Object](e *Env, example T, list client.ObjectList) *recording[T] {
	r := &recording[T]{env: e, list: list, latest: map[types.UID]T{}}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: example,
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return r.fetch(ctx) },
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return e.Client.Watch(ctx, list, &client.ListOptions{Raw: &options})
			},
		},
		Handler: r,
	})
	go informer.RunWithContext(e.T.Context())
	e.Eventually("the watch has begun", func() error { return Want(informer.HasSynced(), "it has not") })
	return r
}

func (r *recording[T]) fetch(ctx context.Context) (client.ObjectList, error) {
	list := r.list.DeepCopyObject().(client.ObjectList)
	return list, r.env.Client.List(ctx, list)
}

func (r *recording[T]) OnAdd(object any, initial bool) {
	r.add(Change[T]{Object: object.(T), initial: initial})
}

func (r *recording[T]) OnUpdate(_, object any) { r.add(Change[T]{Object: object.(T)}) }

func (r *recording[T]) OnDelete(object any) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	r.add(Change[T]{Object: object.(T), Deleted: true})
}

func (r *recording[T]) add(change Change[T]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change.Seen = time.Now()
	r.changes = append(r.changes, change)
	r.latest[change.Object.GetUID()] = change.Object
}

// upToNow returns the changes once the watch has caught up with a fresh list.
func (r *recording[T]) upToNow() []Change[T] {
	r.env.T.Helper()
	list, err := r.fetch(r.env.T.Context())
	r.env.Must(err)
	r.env.Eventually("the watch has caught up", func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return meta.EachListItem(list, func(item runtime.Object) error {
			want := item.(T)
			got, ok := r.latest[want.GetUID()]
			if !ok {
				return fmt.Errorf("it has not seen %s", want.GetName())
			}
			order, err := resourceversion.CompareResourceVersion(got.GetResourceVersion(), want.GetResourceVersion())
			return Want(err == nil && order >= 0, "it is behind on %s", want.GetName())
		})
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.changes)
}

// Nodes returns the changes to nodes, in order.
func (h *History) Nodes() []Change[*corev1.Node] { return h.nodes.upToNow() }

// Pods returns the changes to pods, in order.
func (h *History) Pods() []Change[*corev1.Pod] { return h.pods.upToNow() }

// States returns the objects that pass keep: as they were at the start, and after each change to one of them.
func States[T client.Object](changes []Change[T], keep func(T) bool) [][]T {
	states := [][]T{nil}
	present := map[types.UID]T{}
	for _, change := range changes {
		if !keep(change.Object) {
			continue
		}
		if change.Deleted {
			delete(present, change.Object.GetUID())
		} else {
			present[change.Object.GetUID()] = change.Object
		}
		state := slices.Collect(maps.Values(present))
		if change.initial {
			states[0] = state
		} else {
			states = append(states, state)
		}
	}
	return states
}

func count[T client.Object](objects []T, counts func(T) bool) (n int) {
	for _, object := range objects {
		if counts(object) {
			n++
		}
	}
	return n
}

// MostOutOfService returns the most nodes of the pools that were at one moment
// cordoned or being deleted, or else missing from the number first in service.
func (h *History) MostOutOfService(pools ...string) (most int) {
	states := States(h.Nodes(), func(node *corev1.Node) bool { return slices.Contains(pools, node.Labels[PoolLabel]) })
	inServiceAtFirst := count(states[0], nodeInService)
	for _, nodes := range states {
		missing := inServiceAtFirst - count(nodes, nodeInService)
		most = max(most, missing, count(nodes, cordonedOrDeleted))
	}
	return most
}

// FewestReady returns the fewest pods of the app that were at one moment Ready and not terminating.
func (h *History) FewestReady(app App) int {
	return slices.Min(h.countPods(app, PodReady))
}

// MostRunning returns the most pods of the app that were at one moment neither finished nor terminating.
func (h *History) MostRunning(app App) int {
	return slices.Max(h.countPods(app, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded
	}))
}

// PodsMade returns how many pods of the app have been created since Record.
func (h *History) PodsMade(app App) int {
	made := map[types.UID]bool{}
	for _, change := range h.Pods() {
		if _, seen := made[change.Object.UID]; !seen && app.Has(change.Object) {
			made[change.Object.UID] = !change.initial
		}
	}
	maps.DeleteFunc(made, func(_ types.UID, isNew bool) bool { return !isNew })
	return len(made)
}

// countPods counts the app's pods in each state that they have been in.
func (h *History) countPods(app App, counted func(*corev1.Pod) bool) (counts []int) {
	for _, pods := range States(h.Pods(), app.Has) {
		counts = append(counts, count(pods, counted))
	}
	return counts
}

// ExpectMostOutOfService wants exactly that many, so that a test in which nothing happened cannot pass.
func (e *Env) ExpectMostOutOfService(history *History, want int, pools ...string) {
	e.T.Helper()
	if got := history.MostOutOfService(pools...); got != want {
		e.T.Errorf("at most %d nodes of %v were out of service at once, want %d", got, pools, want)
	}
}

// ExpectWithinPDB takes an app whose PDB has room for one, so that any eviction brings it to the limit.
func (e *Env) ExpectWithinPDB(history *History, app App) {
	e.T.Helper()
	if got := history.FewestReady(app); got != int(app.MinAvailable) {
		e.T.Errorf("%s fell to %d Ready pods, want its PDB's %d", app.Name, got, app.MinAvailable)
	}
}

// ExpectReadyThroughout wants at least that many of the app's pods Ready at every moment.
func (e *Env) ExpectReadyThroughout(history *History, app App, least int) {
	e.T.Helper()
	if got := history.FewestReady(app); got < least {
		e.T.Errorf("%s fell to %d Ready pods, want at least %d", app.Name, got, least)
	}
}
