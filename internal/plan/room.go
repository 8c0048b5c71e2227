package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/fit"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// maxIdleSearches bounds the searches that one pass makes only to report on nodes that wait anyway.
const maxIdleSearches = 20

// room finds places for the ignored pods of empty nodes.
type room struct {
	s       *snapshot.Snapshot
	targets []*Verdict
	// promised has, by node, the pods for which earlier rotations count on it.
	promised map[string][]*snapshot.Pod
	free     map[string]snapshot.Resources
	// homeless has, for a shape that found no place, the one node that was not tried.
	homeless map[*snapshot.Shape]*Verdict
	searches int
}

func ignoredPodsDoNotFit(p *pass, v *Verdict, decisive bool) []Blocker {
	if p.room == nil {
		p.room = newRoom(p)
	}
	if len(p.room.promised[v.Node.Name]) > 0 {
		return block(NoRoom, "the pods of another empty node need the room on this one", "wait for that rotation to end")
	}
	pods := movers(p.s, v.Node)
	if len(pods) == 0 {
		return nil
	}
	if p.room.searches++; !decisive && p.room.searches > maxIdleSearches {
		return nil
	}
	if _, stuck := p.room.place(v, pods); stuck != nil {
		return []Blocker{{NoRoom, stuck, "is ignored, but fits on no other node", "free some room, or loosen the pod's placement rules"}}
	}
	return nil
}

func newRoom(p *pass) *room {
	r := &room{s: p.s, promised: map[string][]*snapshot.Pod{}, free: map[string]snapshot.Resources{}, homeless: map[*snapshot.Shape]*Verdict{}}
	var leaving []*Verdict
	for _, v := range p.verdicts {
		if r.takesPods(v) {
			r.targets = append(r.targets, v)
		} else if v.Grant != nil && v.Grant.Trigger == string(v1alpha1.TriggerEmpty) {
			leaving = append(leaving, v)
		}
	}
	// Busy nodes come first, so that empty ones stay free to go.
	slices.SortFunc(r.targets, func(a, b *Verdict) int {
		return cmp.Or(a.EmptySince.Compare(b.EmptySince), cmp.Compare(a.Node.Name, b.Node.Name))
	})
	slices.SortFunc(leaving, inOrder)
	for _, v := range leaving {
		r.reserve(v)
	}
	return r
}

func (r *room) takesPods(v *Verdict) bool { return v.Grant == nil && r.s.OutOfService(v.Node) == "" }

// movers gives the pods that would need a place elsewhere, the largest first.
func movers(s *snapshot.Snapshot, n *snapshot.Node) (pods []*snapshot.Pod) {
	for _, pod := range s.PodsOn(n.Name) {
		if pod.Active() && !pod.Pinned() {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *snapshot.Pod) int {
		x, y := a.Placement.Requests, b.Placement.Requests
		return cmp.Or(cmp.Compare(y[corev1.ResourceCPU], x[corev1.ResourceCPU]), cmp.Compare(y[corev1.ResourceMemory], x[corev1.ResourceMemory]), cmp.Compare(a.UID, b.UID))
	})
	return pods
}

// place finds a node for each pod, or gives the first pod for which there is none.
func (r *room) place(from *Verdict, pods []*snapshot.Pod) (placed map[string][]*snapshot.Pod, stuck *snapshot.Pod) {
	placed = map[string][]*snapshot.Pod{}
	for _, pod := range pods {
		targets, untried := r.targets, r.homeless[pod.Shape]
		if untried != nil {
			targets = slices.DeleteFunc([]*Verdict{untried}, func(v *Verdict) bool { return !r.takesPods(v) })
		}
		mover := fit.NewMover(r.s, pod, from.Node)
		i := slices.IndexFunc(targets, func(to *Verdict) bool {
			if to == from || to.Starts {
				return false
			}
			name := to.Node.Name
			if r.free[name] == nil {
				r.free[name] = fit.Free(to.Node, r.s.PodsOn(name))
			}
			return mover.Fits(to.Node, r.free[name], slices.Concat(r.promised[name], placed[name]))
		})
		if i < 0 {
			if untried == nil && len(placed) == 0 && !mover.BoundToDomain() {
				r.homeless[pod.Shape] = from
			}
			return placed, pod
		}
		placed[targets[i].Node.Name] = append(placed[targets[i].Node.Name], pod)
	}
	return placed, nil
}

// reserve keeps room for the pods of a node that is going.
func (r *room) reserve(v *Verdict) {
	placed, _ := r.place(v, movers(r.s, v.Node))
	for name, pods := range placed {
		r.promised[name] = append(r.promised[name], pods...)
	}
}
