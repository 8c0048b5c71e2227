package simulation

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/freshness"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const usualLag = 40 * time.Millisecond

// cachedKinds are the kinds that the simulated cluster has, and the product watches.
var cachedKinds = []client.Object{
	&v1alpha1.MaintenanceWindow{}, &v1alpha1.NodeRotationPolicy{}, &v1alpha1.DisruptionPause{}, &v1alpha1.NodeRotation{}, &ledger.Ledger{},
	&corev1.Namespace{}, &corev1.Node{}, &corev1.Pod{}, &corev1.PersistentVolume{}, &policyv1.PodDisruptionBudget{},
	&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &batchv1.Job{}, &batchv1.CronJob{},
}

// cache is one controller's snapshot. Each kind has a watch of its own, which keeps order but lags. It stands in
// for the store's lists and watches. The tracker that they feed is the product's, as is the loop that judges them.
type cache struct {
	owner    *controller
	snapshot *snapshot.Snapshot
	tracker  *freshness.Tracker
	// watches has the watch of each table, by its index.
	watches map[int]*watch
	// lag is the most that an event is late during the faults, unless its watch stalls.
	lag    time.Duration
	closed bool
}

type watch struct {
	kind       *freshness.Kind
	table      *table
	backlog    []change
	stuckUntil time.Time
	// lists counts the lists of its kind. What was under way before the latest does nothing.
	lists int
	watchFaults
}

func newCache(owner *controller) *cache {
	c := &cache{owner: owner, snapshot: snapshot.New(time.Now()), watches: map[int]*watch{}}
	c.tracker = freshness.NewTracker(c, clock.RealClock{}, cachedKinds...)
	c.lag = oneOf(owner.random, usualLag, time.Second, 4*time.Second)
	for _, object := range cachedKinds {
		stream := &watch{kind: c.tracker.KindOf(object), table: owner.api.table(reflect.TypeOf(object))}
		c.watches[stream.table.index] = stream
		c.list(stream)
	}
	c.startWatchFaults()
	return c
}

func (c *cache) Read(read func(*snapshot.Snapshot)) { read(c.snapshot) }

func (c *cache) Write(write func(*snapshot.Snapshot, time.Time) []snapshot.Change) {
	c.notify(write(c.snapshot, time.Now())...)
}

func (c *cache) Tracker() *freshness.Tracker { return c.tracker }

// ListVersions answers at once. The product gives these reads workers of their own, and here they would hold up the only one.
func (c *cache) ListVersions(_ context.Context, kind, namespace string, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	if c.owner.drawFault(c.owner.odds.failure) {
		return nil, errors.New("etcd is unwell")
	}
	name, byName := fields.ParseSelectorOrDie(options.FieldSelector).RequiresExactMatch(metav1.ObjectNameField)
	objects := c.watchOf(kind).table.objects
	page := &metav1.PartialObjectMetadataList{Items: make([]metav1.PartialObjectMetadata, 0, len(objects))}
	for _, object := range objects {
		if !byName || object.GetName() == name && object.GetNamespace() == namespace {
			version := metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName(), ResourceVersion: object.GetResourceVersion()}
			page.Items = append(page.Items, metav1.PartialObjectMetadata{ObjectMeta: version})
		}
	}
	return page, nil
}

func (c *cache) Relist(kind string) {
	stream := c.watchOf(kind)
	c.whenRunning(c.owner.between(time.Millisecond, time.Second), func() {
		c.owner.tracef(c.owner.name, "lists %s again", kind)
		c.owner.seen["list of a stale kind"]++
		c.notify(c.list(stream)...)
		c.restartWatch(stream)
	})
}

func (c *cache) list(stream *watch) (changes []snapshot.Change) {
	stream.lists++
	stream.backlog = nil
	stream.lost = nil
	stream.kind.BeginList()
	for _, object := range stream.table.objects {
		changes = append(changes, stream.kind.Put(c.snapshot, object, time.Now())...)
	}
	return append(changes, stream.kind.EndList(c.snapshot, c.owner.api.resourceVersion(), time.Now())...)
}

func (s *server) resourceVersion() string { return strconv.Itoa(s.version) }

// whenRunning does something after the delay, or as soon after it as the controller is not frozen.
func (c *cache) whenRunning(delay time.Duration, do func()) {
	c.owner.after(delay, func() {
		switch frozenFor := time.Until(c.owner.frozenUntil); {
		case c.closed:
		case frozenFor > 0:
			c.whenRunning(frozenFor, do)
		default:
			do()
		}
	})
}

func (c *cache) notify(changes ...snapshot.Change) {
	for _, change := range changes {
		if change.Kind != snapshot.Unchanged {
			c.owner.loops.OnChange(change)
		}
	}
}

// watch gives a watch that no event reaches for a table that the product doesn't watch.
func (c *cache) watch(kind int) *watch {
	if stream := c.watches[kind]; stream != nil {
		return stream
	}
	return &watch{}
}

func (c *cache) watchOf(kind string) *watch {
	for _, stream := range c.watches {
		if stream.kind.Name == kind {
			return stream
		}
	}
	panic(kind + " is missing from cachedKinds")
}

func (c *cache) enqueue(kind int, write change) {
	stream := c.watches[kind]
	if stream == nil {
		return
	}
	if c.drawLoss(stream) {
		c.lose(stream, write)
		return
	}
	stream.backlog = append(stream.backlog, write)
	if len(stream.backlog) == 1 {
		c.deliverAfter(stream, 0)
	}
}

func (c *cache) deliverAfter(stream *watch, delay time.Duration) {
	if c.owner.faultsOver {
		c.lag = usualLag
	}
	lists := stream.lists
	c.owner.after(delay+c.owner.between(time.Millisecond, c.lag), func() {
		if c.closed || stream.lists != lists {
			return
		}
		if wait := max(time.Until(stream.stuckUntil), time.Until(c.owner.frozenUntil)); wait > 0 {
			c.deliverAfter(stream, wait)
			return
		}
		if time.Since(stream.backlog[0].at) > 5*time.Second {
			c.owner.seen["stale cache"]++
		}
		for _, write := range stream.backlog {
			stream.supersede(write)
			if write.now == nil {
				c.notify(stream.kind.Remove(c.snapshot, write.old, time.Now())...)
			} else {
				c.notify(stream.kind.Put(c.snapshot, write.now, time.Now())...)
			}
		}
		stream.backlog = stream.backlog[:0]
	})
}

// asOf is the time up to which the cache has every write.
func (c *cache) asOf() time.Time {
	oldest := time.Now()
	for _, stream := range c.watches {
		for _, missing := range [][]change{stream.backlog, stream.lost} {
			if len(missing) > 0 && missing[0].at.Before(oldest) {
				oldest = missing[0].at
			}
		}
	}
	return oldest
}
