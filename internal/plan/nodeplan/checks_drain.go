package nodeplan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/fit"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

// A PDB lets its pods go in rounds: as many as it has room for, and the next ones when their successors are Ready.
// Pods that start first make room in their PDB, but their Deployment's maxSurge sets such rounds too.
const (
	// usualStartUp is taken for a pod whose own start-up is not known.
	usualStartUp = time.Minute
	// roundOverhead is what the controllers of Kubernetes, and we, add to each round.
	roundOverhead = 2 * time.Second
)

// limit is what lets only some of a node's pods move at a time. One of its fields is set.
type limit struct {
	pdb *snapshot.PDB
	// deployment is for pods that start first.
	deployment snapshot.Owner
}

// demand is the Ready pods of one node behind one limit.
type demand struct {
	limit
	// maxSurge is that of the limit's Deployment.
	maxSurge int32
	// firstPod is the first of them by name.
	firstPod *snapshot.Pod
	pods     int32
	// confined counts those whose successors cannot start while the node is cordoned.
	confined int32
	// round is the longest that one of them should be away.
	round    time.Duration
	handOver bool
}

// drainCannotEnd finds pods that could each leave, but not all, or not in time. It also notes the node's demands.
func drainCannotEnd(p *Planner, c *Candidate) []plan.Blocker {
	demands, confinedReplicas := p.demandsOf(c.node, c.podChecker.Checker)
	c.demands = demands

	var blockers []plan.Blocker
	if !c.overrides.PodDisruptionBudgets {
		for _, d := range demands {
			// podCannotLeave has already named a PDB that admits no pod at all.
			if d.pdb == nil || (!d.handOver && d.pdb.Admits(true)) {
				blockers = append(blockers, p.checkPace(d, c.owner.Drain.Timeout)...)
			}
		}
	}
	if !c.overrides.DoNotDisrupt {
		blockers = append(blockers, p.checkConfinedReplicas(confinedReplicas)...)
	}
	return blockers
}

// demandsOf gives what a drain of the node needs of each limit. It also gives the Ready pods that drain.lastReplica
// covers, and that can run on no other node.
func (p *Planner) demandsOf(node *snapshot.Node, checker *Checker) (demands []demand, confinedReplicas []*snapshot.Pod) {
	demandOn := func(wanted limit, pod *snapshot.Pod) *demand {
		at := slices.IndexFunc(demands, func(d demand) bool { return d.limit == wanted })
		if at < 0 {
			at = len(demands)
			demands = append(demands, demand{limit: wanted, firstPod: pod})
		}
		return &demands[at]
	}
	pods, groups := p.snapshot.GroupsOn(node.Name)
	for i, pod := range pods {
		if !pod.Ready {
			continue
		}
		outcome := checker.Check(pod)
		if outcome.Action == StartFirst {
			top := p.snapshot.Top(pod.Owner)
			if deployment := p.snapshot.Workloads[top.UID]; deployment.MaxSurge > 0 {
				minReady := time.Duration(deployment.MinReadySeconds) * time.Second
				onSurge := demandOn(limit{deployment: top}, pod)
				onSurge.maxSurge = deployment.MaxSurge
				onSurge.add(pod, timeAway(pod, false, checker.policy)+minReady, false, false)
			}
			continue
		}
		pdbs := p.snapshot.Group(groups[i]).PDBs()
		hasPDB := len(pdbs) == 1
		if outcome.Action != Evict || (!hasPDB && !outcome.Replicated) {
			continue
		}
		confined := fit.Confined(p.snapshot, pod.Shape, node.Name)
		if outcome.Replicated && confined {
			confinedReplicas = append(confinedReplicas, pod)
		}
		if hasPDB {
			demandOn(limit{pdb: pdbs[0]}, pod).add(pod, timeAway(pod, confined, checker.policy), confined, outcome.HandOver)
		}
	}
	slices.SortFunc(demands, func(a, b demand) int {
		return cmp.Or(cmp.Compare(a.firstPod.Namespace, b.firstPod.Namespace), cmp.Compare(a.name(), b.name()), cmp.Compare(a.deployment.UID, b.deployment.UID))
	})
	return demands, confinedReplicas
}

func (l limit) name() string {
	if l.pdb != nil {
		return l.pdb.Name
	}
	return l.deployment.Name
}

// describe names the limit, and says how to loosen it.
func (d *demand) describe() (name, cure string) {
	key := d.firstPod.Namespace + "/" + d.name()
	if d.pdb != nil {
		return "PDB " + key, "loosen the PDB"
	}
	return "the maxSurge of Deployment " + key, "raise that maxSurge"
}

// timeAway gives how long it should take from a pod's eviction until its successor is Ready.
func timeAway(pod *snapshot.Pod, confined bool, owner *policy.NodePolicy) time.Duration {
	away := cmp.Or(pod.StartUp(), usualStartUp) + roundOverhead
	// A ReplicaSet makes the successor at once. Other owners wait until the old pod has stopped.
	if pod.Owner.Kind != "ReplicaSet" {
		away += pod.Grace()
	}
	// A confined pod comes back only when its node does.
	if confined {
		away += owner.Retire.Timeout
	}
	return away
}

func (d *demand) add(pod *snapshot.Pod, away time.Duration, confined, handOver bool) {
	d.pods++
	d.round = max(d.round, away)
	d.handOver = d.handOver || handOver
	if confined {
		d.confined++
	}
	if pod.Name < d.firstPod.Name {
		d.firstPod = pod
	}
}

// roundsNeeded gives how many rounds it takes to move that many pods through a limit with that much room.
func roundsNeeded(pods, room int32) int32 {
	return (pods + room - 1) / room
}

// checkPace gives a blocker if a limit cannot let all of a node's pods go within the timeout. That blocker holds the
// node until someone acts, so it is given only if even the best case is too slow.
func (p *Planner) checkPace(d demand, timeout time.Duration) []plan.Blocker {
	room := d.maxSurge
	if d.pdb != nil {
		room = max(d.pdb.Allowed, d.pdb.Expected-d.pdb.Desired)
	}
	if d.confined > room {
		name, cure := d.describe()
		return plan.BlockForPod(plan.PodDisruptionBudget, d.firstPod,
			fmt.Sprintf("is one of %d pods that can run only on this node, and %s lets %d be away", d.confined, name, room),
			cure+", or spread those pods over more nodes")
	}
	waits := time.Duration(roundsNeeded(d.pods, room))
	if d.pdb != nil {
		waits-- // After evictions, the drain doesn't wait for the successors of the last round.
	}
	if waits*d.round <= timeout {
		return nil
	}
	minReady := time.Duration(p.snapshot.Workloads[d.deployment.UID].MinReadySeconds) * time.Second
	bestCase := waits * (fastestStartUp(p.snapshot, d.firstPod) + minReady)
	if bestCase <= timeout {
		return nil
	}
	name, cure := d.describe()
	return plan.BlockForPod(plan.DrainTooSlow, d.firstPod,
		fmt.Sprintf("is one of %d pods on the node that %s lets go %d at a time, which takes at least %s; drain.timeout is %s",
			d.pods, name, room, schedule.FormatDuration(bestCase), schedule.FormatDuration(timeout)),
		"raise drain.timeout, or "+cure)
}

// fastestStartUp gives the shortest start-up among the pods of a pod's workload, or zero if none is known.
func fastestStartUp(s *snapshot.Snapshot, pod *snapshot.Pod) time.Duration {
	var known []time.Duration
	for _, sibling := range s.PodsOf(pod.Namespace, s.Top(pod.Owner).UID) {
		if sibling.StartUp() > 0 {
			// StartUp is rounded up to a second, and the best case needs it rounded down.
			known = append(known, sibling.StartUp()-time.Second)
		}
	}
	if len(known) == 0 {
		return 0
	}
	return slices.Min(known)
}

// checkConfinedReplicas finds the workloads whose Ready pods can all run only on this node. The last of them would
// wait for a successor that can start nowhere.
func (p *Planner) checkConfinedReplicas(confined []*snapshot.Pod) []plan.Blocker {
	slices.SortFunc(confined, func(a, b *snapshot.Pod) int { return cmp.Compare(a.Key(), b.Key()) })
	var blockers []plan.Blocker
	counts := map[types.UID]int32{}
	for _, pod := range confined {
		top := p.snapshot.Top(pod.Owner)
		counts[top.UID]++
		if counts[top.UID] > 1 && counts[top.UID] == p.snapshot.CountPods(top.UID).Ready {
			blockers = append(blockers, plan.Blocker{
				Reason: plan.LastReplica,
				Pod:    pod,
				Cause:  "like every Ready pod of " + top.Kind + " " + top.Name + ", can run only on this node",
				Cure:   "run one of its pods on another node, or set drain.lastReplica: Evict",
			})
		}
	}
	return blockers
}
