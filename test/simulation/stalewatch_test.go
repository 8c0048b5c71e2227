package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// silenceNoticed is how long the store takes at most to see that a watch is open when it should have been closed.
	silenceNoticed = 40 * time.Second
	// watchProved is how long a new watch takes at most to show that it works.
	watchProved = 5 * time.Second
	// repairLimit is how long a controller that is running may lack an event. The promise is two minutes, and the
	// rest is for the one worker, which may be busy each time that the loop "cache" needs it.
	repairLimit = 10 * time.Minute
)

// watchFaults is what is wrong with a watch until its kind is listed again.
type watchFaults struct {
	silent bool
	// dropOdds is the odds that an event is lost, while the others arrive.
	dropOdds float64
	// lost has the writes that the cache will never be told of, oldest first.
	lost []change
}

func (c *cache) startWatchFaults() {
	if c.owner.chance(0.5) {
		c.owner.repeatDuringFaults(oneOf(c.owner.random, 3*time.Minute, 10*time.Minute), c.breakWatch)
	}
}

func (c *cache) breakWatch() {
	if c.closed {
		return
	}
	// The busy kinds are drawn more often, since a fault shows only where there are events.
	anyKind := c.tracker.KindOf(oneOf(c.owner.random, cachedKinds...)).Name
	stream := c.watchOf(oneOf(c.owner.random, anyKind, "Node", "Pod", "Ledger", "NodeRotation", "DisruptionPause"))
	if c.owner.chance(0.5) {
		c.silence(stream)
		return
	}
	c.owner.tracef(c.owner.name, "FAULT its watch of %s drops events", stream.kind.Name)
	stream.dropOdds = oneOf(c.owner.random, 0.05, 0.5)
}

// silence stops a watch for good. The store notices some such watches, but not those that are still closed on time.
func (c *cache) silence(stream *watch) {
	c.owner.tracef(c.owner.name, "FAULT its watch of %s goes silent", stream.kind.Name)
	c.owner.seen["silent watch"]++
	stream.silent = true
	since := time.Now()
	if c.owner.chance(0.5) {
		c.unlessListed(stream, c.owner.between(0, silenceNoticed), func() { stream.kind.WatchFailed(since, "its watch has gone silent") })
	} else {
		c.unlessListed(stream, watchProved, stream.kind.WatchWorks)
	}
}

// restartWatch follows a new list. The new watch may be as silent as the old one.
func (c *cache) restartWatch(stream *watch) {
	staysSilent := stream.silent && c.owner.drawFault(0.4)
	stream.watchFaults = watchFaults{}
	stream.stuckUntil = time.Time{}
	if staysSilent {
		c.silence(stream)
		return
	}
	c.unlessListed(stream, c.owner.between(0, watchProved), stream.kind.WatchWorks)
}

// unlessListed does something after the delay, unless a new list has replaced the watch by then.
func (c *cache) unlessListed(stream *watch, delay time.Duration, do func()) {
	lists := stream.lists
	c.whenRunning(delay, func() {
		if stream.lists == lists {
			do()
		}
	})
}

// drawLoss draws whether the next event is lost. A silent watch outlasts the faults: only the controller can end it.
func (c *cache) drawLoss(stream *watch) bool {
	return stream.silent || stream.dropOdds > 0 && c.owner.drawFault(stream.dropOdds)
}

func (c *cache) lose(stream *watch, write change) {
	c.owner.seen["lost event"]++
	isSameObject := func(other change) bool { return other.object().GetUID() == write.object().GetUID() }
	cameUnseen := slices.ContainsFunc(stream.lost, func(lost change) bool { return lost.old == nil && isSameObject(lost) })
	wasNeverCached := cameUnseen && !slices.ContainsFunc(stream.backlog, isSameObject)
	if write.now == nil && wasNeverCached {
		// The object has come and gone, so the cache is right about it.
		stream.lost = slices.DeleteFunc(stream.lost, isSameObject)
		return
	}
	if node, isNode := write.object().(*corev1.Node); isNode && write.now == nil {
		c.owner.oracle.node(node.UID).deletionLost = true
	}
	stream.lost = append(stream.lost, write)
	c.owner.after(repairLimit, func() {
		wasRunning := !c.closed && c.owner.frozenUntil.Before(write.at)
		if wasRunning && slices.Contains(stream.lost, write) {
			c.owner.reportBreach(progress, "%s still lacks a write of %s, %s after its watch lost it", c.owner.name, describe(write.object()), repairLimit)
		}
	})
}

// supersede forgets the lost writes that a later one of the same object makes up for.
func (w *watch) supersede(later change) {
	w.lost = slices.DeleteFunc(w.lost, func(lost change) bool {
		isSameName := client.ObjectKeyFromObject(lost.object()) == client.ObjectKeyFromObject(later.object())
		return isSameName && comesBefore(lost, later)
	})
}

// comesBefore orders two writes of one name, which may share a time. A deletion has the version of the write before it.
func comesBefore(a, b change) bool {
	order := must(resourceversion.CompareResourceVersion(a.object().GetResourceVersion(), b.object().GetResourceVersion()))
	return order < 0 || order == 0 && b.now == nil
}
