package nodeplan

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/fit"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	// maxSearchesForShow bounds the searches that one pass makes only to report on nodes that wait anyway.
	maxSearchesForShow = 20
	// maxEffort bounds all of a pass's searches. A look at a node costs 1.
	maxEffort = 1_000_000
	// effortWithPods is the cost of a look at a node and at the pods on it.
	effortWithPods = 10
)

// ignoredPodsDoNotFit holds an empty node if the pods that it still runs would have nowhere to go. Nothing is
// launched in its place, so they need room on the nodes that stay.
func ignoredPodsDoNotFit(p *Planner, c *Candidate) []plan.Blocker {
	if !c.forEmpty {
		return nil
	}
	if p.room == nil {
		p.room = newRoomFinder(p.snapshot, p.decisions)
	}
	if len(p.room.reserved[c.node.Name]) > 0 {
		return plan.Block(plan.NoRoom, "the pods of another empty node need the room on this one", "wait for that rotation to end")
	}
	pods := podsToPlace(p.snapshot, c.node)
	if len(pods) == 0 {
		return nil
	}
	p.room.searches++
	if !p.isDecisive(c) && p.room.searches > maxSearchesForShow {
		return nil
	}
	_, unplaced := p.room.place(pods, c.node)
	if unplaced == nil {
		return nil
	}
	if p.room.isExhausted() {
		return plan.Block(plan.NoRoom,
			"so many empty nodes have ignored pods that fit nowhere that this one's were not checked",
			"make room for the pods of those before it")
	}
	return plan.BlockForPod(plan.NoRoom, unplaced, "is ignored, but fits on no other node", "free some room, or loosen the pod's placement rules")
}

// roomFinder finds places for the ignored pods of empty nodes.
type roomFinder struct {
	snapshot     *snapshot.Snapshot
	destinations []destination
	// antiAffinities is worked out when it is first needed.
	antiAffinities func() []fit.AntiAffinity
	// suitable caches the destinations whose labels, taints and size suit a kind of pod.
	suitable map[fit.Need][]destination
	// reserved has, by node, the pods for which earlier rotations count on its room.
	reserved map[string][]*snapshot.Pod

	searches, effort int
}

// destination is a node that could take pods.
type destination struct {
	*Decision
	// capacity is worked out when it is first needed.
	capacity *fit.Target
}

func newRoomFinder(s *snapshot.Snapshot, decisions []*Decision) *roomFinder {
	r := &roomFinder{
		snapshot:       s,
		antiAffinities: sync.OnceValue(func() []fit.AntiAffinity { return fit.AntiAffinities(s) }),
		suitable:       map[fit.Need][]destination{},
		reserved:       map[string][]*snapshot.Pod{},
	}
	var leaving []*Decision
	for _, d := range decisions {
		if d.Grant == nil && s.OutOfService(d.Node) == "" {
			r.destinations = append(r.destinations, destination{Decision: d})
		} else if d.Grant != nil && d.Grant.Trigger == string(v1alpha1.TriggerEmpty) {
			leaving = append(leaving, d)
		}
	}
	// Busy nodes come first, so that empty ones stay free to go.
	slices.SortFunc(r.destinations, func(a, b destination) int { return byEmptySince(a.Decision, b.Decision) })
	slices.SortFunc(leaving, QueueOrder)
	for _, d := range leaving {
		r.reserveForPodsOf(d.Node)
	}
	return r
}

func (r *roomFinder) isExhausted() bool {
	return r.effort > maxEffort
}

// podsToPlace gives the pods that would need a place elsewhere, the largest first.
func podsToPlace(s *snapshot.Snapshot, node *snapshot.Node) []*snapshot.Pod {
	var pods []*snapshot.Pod
	for _, pod := range s.PodsOn(node.Name) {
		if pod.Active() && !pod.Pinned() {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *snapshot.Pod) int {
		return cmp.Or(
			cmp.Compare(b.Placement.Requests[corev1.ResourceCPU], a.Placement.Requests[corev1.ResourceCPU]),
			cmp.Compare(b.Placement.Requests[corev1.ResourceMemory], a.Placement.Requests[corev1.ResourceMemory]),
			a.UID.Compare(b.UID),
		)
	})
	return pods
}

// place finds a node for each pod. It stops at the first pod for which there is none, and gives that too.
func (r *roomFinder) place(pods []*snapshot.Pod, from *snapshot.Node) (byNode map[string][]*snapshot.Pod, unplaced *snapshot.Pod) {
	byNode = map[string][]*snapshot.Pod{}
	for _, pod := range pods {
		to := r.findNode(pod, from, byNode)
		if to == nil {
			return byNode, pod
		}
		byNode[to.Name] = append(byNode[to.Name], pod)
	}
	return byNode, nil
}

// findNode gives the first node on which the pod fits beside those that have been placed, or nil.
func (r *roomFinder) findNode(pod *snapshot.Pod, from *snapshot.Node, placed map[string][]*snapshot.Pod) *snapshot.Node {
	mover := fit.NewMover(r.snapshot, pod, from)
	if !r.isExhausted() {
		mover.Respect(r.antiAffinities())
		r.effort += len(r.antiAffinities())
	}
	for _, to := range r.suitableFor(mover) {
		r.effort += effortWithPods
		if r.isExhausted() {
			return nil
		}
		if to.Node == from || to.Starts {
			continue
		}
		arriving := slices.Concat(r.reserved[to.Node.Name], placed[to.Node.Name])
		if mover.Fits(to.capacity, arriving) {
			return to.Node
		}
	}
	return nil
}

func (r *roomFinder) suitableFor(mover *fit.Mover) []destination {
	suitable, cached := r.suitable[mover.Need()]
	if cached || r.isExhausted() {
		return suitable
	}
	for i := range r.destinations {
		to := &r.destinations[i]
		if to.capacity == nil {
			to.capacity = fit.NewTarget(r.snapshot, to.Node)
		}
		if mover.Suits(to.capacity) {
			suitable = append(suitable, *to)
		}
	}
	r.effort += len(r.destinations)
	r.suitable[mover.Need()] = suitable
	return suitable
}

// reserveForPodsOf keeps room for the pods of a node that is going.
func (r *roomFinder) reserveForPodsOf(node *snapshot.Node) {
	byNode, _ := r.place(podsToPlace(r.snapshot, node), node)
	for name, pods := range byNode {
		r.reserved[name] = append(r.reserved[name], pods...)
	}
}
