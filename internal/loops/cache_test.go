package loops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/internal/state/store"
)

// checkedCache is the real store and the loop "cache", against a watchServer.
type checkedCache struct {
	*watchServer
	t     *testing.T
	store *store.Store
	// live is the client that the other loops would read with.
	live client.Client
}

// withCheckedCache runs a test at 1 s a request, once the objects have been listed.
func withCheckedCache(t *testing.T, objects []client.Object, test func(*checkedCache)) {
	synctest.Test(t, func(t *testing.T) {
		server := &watchServer{faults: map[string]watchFault{}, lists: map[string][]time.Time{}, reads: map[string]int{}, version: 1, latency: time.Second}
		for _, object := range objects {
			server.write(watch.Added, object, true)
		}
		cache := &store.Store{Client: server, Clock: clock.RealClock{}}
		set := New(Options{Client: server, Cache: cache, Clock: cache.Clock, MaxSleep: time.Hour})
		ctx, cancel := context.WithCancel(log.IntoContext(t.Context(), logr.Discard()))
		go func() { _ = cache.Run(ctx) }()
		<-cache.Synced()

		queue := workqueue.NewTypedDelayingQueue[string]()
		set.cache.loop.Start(queue)
		for range cacheWorkers {
			go work(ctx, set.cache.loop, queue)
		}
		test(&checkedCache{watchServer: server, t: t, store: cache, live: set.shared.Client})
		cancel()
		queue.ShutDown()
		time.Sleep(time.Minute) // The bubble must outlast the requests that are on their way.
	})
}

func work(ctx context.Context, loop *Loop, queue workqueue.TypedDelayingInterface[string]) {
	for key, closed := queue.Get(); !closed; key, closed = queue.Get() {
		if delay, _ := loop.Reconcile(ctx, key); delay > 0 {
			queue.AddAfter(key, delay)
		}
		queue.Done(key)
	}
}

func (c *checkedCache) await(what string, limit time.Duration, holds func(*snapshot.Snapshot) bool) {
	c.t.Helper()
	if !c.happens(limit, holds) {
		c.t.Errorf("it is not so after %s that %s", limit, what)
	}
}

func (c *checkedCache) happens(limit time.Duration, holds func(*snapshot.Snapshot) bool) (happened bool) {
	for deadline := time.Now().Add(limit); !happened && time.Now().Before(deadline); time.Sleep(250 * time.Millisecond) {
		c.store.Read(func(snap *snapshot.Snapshot) { happened = holds(snap) })
	}
	return happened
}

func (c *checkedCache) listTimes(kind string) (times []time.Time) {
	c.locked(func() { times = slices.Clone(c.lists[kind]) })
	return times
}

func staleFor(kind, cause string) func(*snapshot.Snapshot) bool {
	return func(snap *snapshot.Snapshot) bool {
		return len(snap.Stale) == 1 && strings.Contains(snap.Stale[kind], cause)
	}
}

func isCurrent(snap *snapshot.Snapshot) bool { return len(snap.Stale) == 0 }
func isStale(snap *snapshot.Snapshot) bool   { return len(snap.Stale) > 0 }

func nodeNamed(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func cordoned(name string) *corev1.Node {
	node := nodeNamed(name)
	node.Spec.Unschedulable = true
	return node
}

func podOnA(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{NodeName: "a"}}
}

func manyNodes(count int) (nodes []client.Object) {
	for i := range count {
		nodes = append(nodes, nodeNamed(fmt.Sprintf("node-%04d", i)))
	}
	return nodes
}

func TestABrokenWatchOnAQuietClusterIsStaleUntilItWorks(t *testing.T) {
	for name, row := range map[string]struct {
		fault watchFault
		cause string
	}{
		"silent":                {silent, "its watch has gone silent"},
		"a request that hangs":  {hangs, "its watch has gone silent"},
		"refused":               {refused, "no right"},
		"throttled":             {throttled, "slow down"},
		"an error for an event": {endsInError, "etcd is unwell"},
		"closed at once":        {endsAtOnce, "ends as soon as it begins"},
	} {
		t.Run(name, func(t *testing.T) {
			withCheckedCache(t, nil, func(c *checkedCache) {
				c.setFault("Node", row.fault)
				c.await("nodes are stale", time.Minute, staleFor("Node", row.cause))
				const lasts = 10 * time.Minute
				if c.happens(lasts, isCurrent) {
					c.t.Error("the cache was trusted while the fault lasted")
				}
				lists := c.listTimes("Node")
				for i := 1; i < len(lists); i++ {
					if gap := lists[i].Sub(lists[i-1]); gap > relistDeadline || i > 3 && gap < maxRelistDelay {
						c.t.Errorf("list %d came %s after the one before", i, gap)
					}
				}
				c.locked(func() {
					if len(lists) < int(lasts/relistDeadline) || c.reads["Node"] > int(lasts/(5*time.Second)) {
						c.t.Errorf("there were %d lists and %d other requests", len(lists), c.reads["Node"])
					}
				})
				c.setFault("Node", healthy)
				c.await("the cache is current again", time.Minute, isCurrent)
			})
		})
	}
}

func TestAListThatHangsIsGivenUp(t *testing.T) {
	withCheckedCache(t, nil, func(c *checkedCache) {
		c.setFault("Node", listHangs)
		c.write(watch.Added, nodeNamed("a"), false)
		c.await("the node is in the cache", relistDeadline, func(snap *snapshot.Snapshot) bool { return snap.Nodes["a"] != nil })
	})
}

func TestALostEventIsFoundAndMadeUpFor(t *testing.T) {
	getNode := func(c *checkedCache) { _ = c.live.Get(c.t.Context(), client.ObjectKey{Name: "a"}, &corev1.Node{}) }
	listNodes := func(c *checkedCache) { _ = c.live.List(c.t.Context(), &corev1.NodeList{}) }
	listPods := func(c *checkedCache) {
		_ = c.live.List(c.t.Context(), &corev1.PodList{}, client.MatchingFields{"spec.nodeName": "a"})
	}
	for name, row := range map[string]struct {
		fault       func(*checkedCache)
		read        func(*checkedCache)
		kind, cause string
		isRight     func(*snapshot.Snapshot) bool
	}{
		"a change": {
			func(c *checkedCache) { c.write(watch.Modified, cordoned("a"), true) }, getNode,
			"Node", "missed a change to a", func(snap *snapshot.Snapshot) bool { return snap.Nodes["a"].Cordoned },
		},
		"a creation": {
			func(c *checkedCache) { c.write(watch.Added, nodeNamed("b"), true) }, listNodes,
			"Node", "missed the creation of b", func(snap *snapshot.Snapshot) bool { return snap.Nodes["b"] != nil },
		},
		"a node's deletion": {
			func(c *checkedCache) { c.write(watch.Deleted, nodeNamed("a"), true) }, getNode,
			"Node", "missed the deletion of a", func(snap *snapshot.Snapshot) bool { return snap.Nodes["a"] == nil },
		},
		"a pod's deletion": {
			func(c *checkedCache) { c.write(watch.Deleted, podOnA("web"), true) }, listPods,
			"Pod", "missed the deletion of web", func(snap *snapshot.Snapshot) bool { return len(snap.PodsOn("a")) == 0 },
		},
		"a restore of etcd": {
			func(c *checkedCache) {
				c.locked(func() { c.version = 0 })
				c.write(watch.Modified, cordoned("a"), true)
			}, getNode,
			"Node", "a later version of a", func(snap *snapshot.Snapshot) bool { return snap.Nodes["a"].Cordoned },
		},
	} {
		for _, isRead := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, read live: %t", name, isRead), func(t *testing.T) {
				withCheckedCache(t, []client.Object{nodeNamed("a"), podOnA("web")}, func(c *checkedCache) {
					row.fault(c)
					limit := relistDeadline * 3 / 4
					if isRead {
						row.read(c)
						limit = probeInterval / 2
					}
					c.await("the kind is stale", limit, staleFor(row.kind, row.cause))
					c.await("the cache is right", 5*time.Second, row.isRight)
					c.await("the cache is trusted again", 10*time.Second, isCurrent)
				})
			})
		}
	}
}

func TestProbesReachEveryObjectInTurn(t *testing.T) {
	const pages = 3
	withCheckedCache(t, manyNodes(pages*probePageSize-1), func(c *checkedCache) {
		c.write(watch.Deleted, nodeNamed("node-0600"), true)
		c.await("nodes are stale", (pages+1)*probeInterval, staleFor("Node", "missed the deletion of node-0600"))
	})
}

func TestPausesArriveInTimeThoughTheirWatchNeverWorks(t *testing.T) {
	// This leaves the time that the acknowledgement itself takes.
	const limit = unwatchedPauseDeadline - 5*time.Second
	for name, fault := range map[string]watchFault{"silent": silent, "closed on time": swallows, "hanging": hangs, "refused": refused} {
		t.Run(name, func(t *testing.T) {
			withCheckedCache(t, nil, func(c *checkedCache) {
				c.setFault(pauseKind, fault)
				for round := range 10 {
					time.Sleep(time.Duration(round) * 7 * time.Second)
					for _, reason := range []string{"created", "edited"} {
						pause := &v1alpha1.DisruptionPause{ObjectMeta: metav1.ObjectMeta{Name: "incident"}, Spec: v1alpha1.DisruptionPauseSpec{Reason: reason}}
						c.write(watch.Modified, pause, false)
						c.await("the pause is seen "+reason, limit, func(snap *snapshot.Snapshot) bool {
							pauses := snap.Rules().Pauses
							return len(pauses) == 1 && pauses[0].Object.Spec.Reason == reason
						})
					}
					c.write(watch.Deleted, &v1alpha1.DisruptionPause{ObjectMeta: metav1.ObjectMeta{Name: "incident"}}, false)
					c.await("the pause is gone", limit, func(snap *snapshot.Snapshot) bool { return len(snap.Rules().Pauses) == 0 })
				}
			})
		})
	}
}

func TestACacheThatLagsAMomentIsNotStale(t *testing.T) {
	withCheckedCache(t, nil, func(c *checkedCache) {
		c.locked(func() { c.lag = 5 * time.Second })
		for i := range 100 {
			c.write(watch.Added, nodeNamed(fmt.Sprint("node-", i)), false)
			if err := c.live.List(c.t.Context(), &corev1.NodeList{}); err != nil {
				c.t.Error(err)
			}
			c.write(watch.Deleted, nodeNamed(fmt.Sprint("node-", i-i%3)), false)
			if c.happens(time.Duration(i%4+1)*time.Second, isStale) {
				c.t.Error("the cache is stale")
			}
		}
		if lists := c.listTimes("Node"); len(lists) != 1 {
			c.t.Errorf("nodes were listed at %v", lists)
		}
	})
}

func TestAWatchThatFailsOnceIsResumedWithoutAList(t *testing.T) {
	withCheckedCache(t, nil, func(c *checkedCache) {
		c.setFault(pauseKind, endsInError)
		time.Sleep(c.latency + time.Millisecond)
		c.setFault(pauseKind, healthy)
		if c.happens(time.Minute, isStale) || len(c.listTimes(pauseKind)) != 1 {
			c.t.Errorf("the cache was stale, or pauses were listed again: %v", c.listTimes(pauseKind))
		}
	})
}

func TestAQuietClusterCostsAFewReadsWhateverItsSize(t *testing.T) {
	const minutes = 10
	withCheckedCache(t, manyNodes(1200), func(c *checkedCache) {
		if c.happens(minutes*time.Minute, isStale) {
			c.t.Error("the cache is stale")
		}
		c.locked(func() {
			// Each minute has two watches and a probe. The start has the first watch, and two more pages.
			if len(c.lists["Node"]) != 1 || c.reads["Node"] > 3*minutes+3 {
				c.t.Errorf("nodes cost %d lists and %d other requests", len(c.lists["Node"]), c.reads["Node"])
			}
		})
	})
}
