package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// Action is what a drain does with a pod.
type Action int

// The actions.
const (
	Leave   Action = iota // it ends with the node
	Outwait               // it is terminating
	Evict
	Restart // its Deployment is rolled
	Await   // it is protected, and the policy waits for it to finish
	Refuse  // it stops the rotation
)

// terminationGrace is how long past its deadline a terminating pod is waited for.
const terminationGrace = time.Minute

// Ruling is what a drain does with one pod, and why.
type Ruling struct {
	Action Action
	// Blockers are the reasons for Await and Refuse. Their Pod is not set.
	Blockers []Blocker
	// Held is why the Eviction API would refuse the pod now. Its Pod is not set.
	Held *Blocker
	// Lifted is a protection that hardExpiry sets aside.
	Lifted *Blocker
	// Order is the pod's Cluster API drain order.
	Order int64
	Teams []string
}

// finding is what the checks found for every pod of one shape.
type finding struct {
	stays, restart bool
	// annotated may run out; protections last until the pod finishes; refusals need a person.
	annotated, protections, refusals []Blocker
	lifted                           *Blocker
	pdbs                             cover
	order                            int64
	teams                            []string
}

// Judge rules on the pods of nodes that one policy rotates. The planner and the drain share it.
type Judge struct {
	*alarm
	s *snapshot.Snapshot
	judgeKey
	drainRules []snapshot.DrainRule
	findings   map[*snapshot.Shape]*finding
	// screened is by GroupID. It is nil for a judge of one node, which would gain nothing.
	screened []screening
	scratch  finding
}

type judgeKey struct {
	policy    *policy.Node
	overrides policy.Overrides
	forEmpty  bool
}

// NewJudge makes a judge for the pods of one node.
func NewJudge(s *snapshot.Snapshot, p *policy.Node, n *snapshot.Node, trigger v1alpha1.Trigger, drainRules []snapshot.DrainRule, now time.Time) *Judge {
	return newJudge(&alarm{now: now}, s, judgeKey{p, p.OverridesAt(trigger, n.Born, now), trigger == v1alpha1.TriggerEmpty}, drainRules)
}

func newJudge(a *alarm, s *snapshot.Snapshot, key judgeKey, drainRules []snapshot.DrainRule) *Judge {
	return &Judge{alarm: a, s: s, judgeKey: key, drainRules: drainRules, findings: map[*snapshot.Shape]*finding{}}
}

// WakeAt is when a ruling could change by itself. It is zero if none could.
func (j *Judge) WakeAt() time.Time { return j.wake }

// liftable adds a blocker to a list, unless hardExpiry sets it aside.
func (j *Judge) liftable(f *finding, list *[]Blocker, b Blocker) {
	if j.overrides.DoNotDisrupt {
		f.lifted = &b
	} else {
		*list = append(*list, b)
	}
}

func (j *Judge) find(g *snapshot.Group, f *finding) {
	*f = finding{stays: g.Pinned()}
	annotationProtectsIt(j, g, f)
	if !f.stays {
		clusterAPISteersIt(j, g, f)
	}
	if !f.stays {
		for _, check := range podChecks {
			check(j, g, f)
		}
	}
}

// screening is whether some pod of a group, in whatever state, could hold its node.
type screening uint8

const (
	unscreened screening = iota
	harmless
	suspect
)

func (j *Judge) knownHarmless(id snapshot.GroupID) bool {
	if j.screened == nil {
		return false
	}
	if j.screened[id] == unscreened {
		j.screened[id] = j.screen(j.s.Group(id))
	}
	return j.screened[id] == harmless
}

func (j *Judge) screen(g *snapshot.Group) screening {
	f := &j.scratch
	j.find(g, f)
	pdbs := f.pdbs.pdbs
	if len(f.annotated)+len(f.protections)+len(f.refusals)+len(f.teams) == 0 && !g.Placeholder &&
		(len(pdbs) == 0 || len(pdbs) == 1 && pdbs[0].Admits(true)) {
		return harmless
	}
	return suspect
}

// Rule says what a drain does with a pod.
func (j *Judge) Rule(pod *snapshot.Pod) Ruling {
	if pod.End != nil || pod.Placeholder {
		return Ruling{}
	}
	f := j.findings[pod.Shape]
	if f == nil {
		f = &finding{}
		j.find(j.s.GroupOf(pod.Shape), f)
		j.findings[pod.Shape] = f
	}
	if pod.GoneBy != 0 {
		if f.stays || j.passed(pod.GoneBy.Time().Add(terminationGrace)) {
			return Ruling{}
		}
		return Ruling{Action: Outwait, Order: f.order}
	}
	r := Ruling{Action: Evict, Blockers: f.protections, Lifted: f.lifted, Order: f.order, Teams: f.teams}
	if len(f.annotated) > 0 && (pod.ProtectedFor == 0 || pod.Started == 0 || !j.passed(pod.Started.Time().Add(pod.ProtectedFor))) {
		r.Blockers = slices.Concat(f.annotated, f.protections)
	}
	// A pod that is waited for is never evicted, so what would stop its eviction doesn't matter.
	if len(r.Blockers) > 0 && j.policy.Drain.Wait && !j.forEmpty {
		r.Action = Await
		return r
	}
	if len(f.refusals) > 0 {
		r.Blockers = slices.Concat(r.Blockers, f.refusals)
	}
	r.Held = f.pdbs.holds(pod)
	switch {
	case len(r.Blockers) > 0, r.Held != nil && r.Held.Reason == MultiplePDBs && !j.overrides.PodDisruptionBudgets:
		r.Action = Refuse
	case f.stays:
		r.Action = Leave
	case f.restart:
		r.Action = Restart
	}
	return r
}

// Objections gives the blockers that a ruling raises, each naming the pod.
func (r Ruling) Objections(pod *snapshot.Pod) []Blocker { return r.appendTo(nil, pod, true) }

func (r Ruling) appendTo(blockers []Blocker, pod *snapshot.Pod, withHeld bool) []Blocker {
	for _, b := range r.Blockers {
		b.Pod = pod
		blockers = append(blockers, b)
	}
	if r.Held != nil && withHeld {
		b := *r.Held
		b.Pod = pod
		blockers = append(blockers, b)
	}
	return blockers
}

// podsHoldIt gives the blockers that a node's pods raise before the cordon, and notes their team windows.
func podsHoldIt(p *pass, v *Verdict, key judgeKey, drainRules []snapshot.DrainRule) (blockers []Blocker) {
	j := p.judges[key]
	if j == nil || drainRules != nil {
		j = newJudge(&p.alarm, p.s, key, drainRules)
		if drainRules == nil {
			p.judges[key], j.screened = j, make([]screening, p.s.Groups())
		}
	}
	v.teams, v.forced = v.teams[:0], false
	pods, groups := p.s.GroupsOn(v.Node.Name)
	for i, id := range groups {
		if j.knownHarmless(id) {
			continue
		}
		pod := pods[i]
		if pod.Placeholder && pod.Active() && v.Grant == nil {
			blockers = append(blockers, Blocker{SurgeCapacity, pod, "holds room for rotation " + pod.Owner.Name, "wait for that rotation to end"})
		}
		r := j.Rule(pod)
		if r.Action != Await || v.Grant != nil {
			blockers = r.appendTo(blockers, pod, !key.overrides.PodDisruptionBudgets)
		}
		v.forced = v.forced || r.Held != nil && key.overrides.PodDisruptionBudgets
		if len(r.Teams) > 0 && r.Action != Await {
			v.teams = append(v.teams, r.Teams...)
		}
	}
	v.setTeams()
	slices.SortStableFunc(blockers, func(a, b Blocker) int {
		if a.Pod.Shape != b.Pod.Shape && a.Pod.Namespace != b.Pod.Namespace {
			return cmp.Compare(a.Pod.Namespace, b.Pod.Namespace)
		}
		return cmp.Compare(a.Pod.Name, b.Pod.Name)
	})
	return blockers
}
