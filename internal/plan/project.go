package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// Outlook is when one node should go.
type Outlook struct {
	Node *snapshot.Node
	// Claim is as it will be at the start, or at the end of the projection. Its Policy is nil if the node never gets due.
	Claim
	// Start and End are zero if the node doesn't start within the projection.
	Start, End time.Time
	// Turn is its place in the order of starts, from 1.
	Turn     int
	InFlight bool
	// Stuck has the blockers that need a person. A node with any doesn't start, unless hardExpiry lifts them.
	Stuck []Blocker
	// Passing has the blockers that hold it now, and are taken to clear by themselves.
	Passing []Blocker
	// Waiting has what else holds a due node at the end of the projection.
	Waiting []Blocker
	// Deadline is when Karpenter would expire the node, if that is before End, or if it has no End.
	Deadline time.Time
}

type traveller struct {
	*Verdict
	outlook *Outlook
	grant   ledger.Grant
	// situation is as of its last arrival.
	situation situation
	inLine    bool
}

// projection is a pass that moves on in time. Pods stay as they are, so their checks are made once.
type projection struct {
	*pass
	took func(*policy.Node) time.Duration
	// arrivals are the moments at which a node joins the line or gets more urgent, the last first.
	arrivals []arrival
	line     []*traveller
	// waiting counts the line by situation, to know without a scan that nothing can start.
	waiting  map[situation]int
	inFlight []*traveller
	turns    int
}

type arrival struct {
	at time.Time
	t  *traveller
}

// Project runs the planner forward from now to until, with each rotation taking what took says, and
// succeeding. Gates are taken to be clear, and replacement nodes are not followed.
func Project(s *snapshot.Snapshot, now, until time.Time, took func(*policy.Node) time.Duration) []*Outlook {
	p := &projection{pass: newPass(s, nil, now), took: took, waiting: map[situation]int{}}
	p.editBook().Ready = true
	outlooks := p.setOut()
	for !p.now.After(until) {
		p.wake = time.Time{}
		clear(p.shared)
		clear(p.teams)
		p.land()
		p.arrive()
		p.depart()
		if p.wake.IsZero() || p.wake.After(until) {
			break
		}
		p.now = p.wake
	}
	for _, t := range p.line {
		t.outlook.Waiting = p.movingBlockers(t)
	}
	for _, o := range outlooks {
		if deadline := KarpenterDeadline(s, o.Node); o.End.IsZero() && deadline.Before(until) || deadline.Before(o.End) {
			o.Deadline = deadline
		}
	}
	slices.SortFunc(outlooks, func(a, b *Outlook) int {
		return cmp.Or(policy.FalseFirst(a.Turn == 0, b.Turn == 0), a.Turn-b.Turn, policy.FalseFirst(a.Policy == nil, b.Policy == nil),
			a.At.Compare(b.At), cmp.Compare(a.Node.Name, b.Node.Name))
	})
	return outlooks
}

func (p *projection) setOut() (outlooks []*Outlook) {
	byGrant := map[string]*traveller{}
	for _, v := range p.verdicts {
		p.claim(v)
	}
	p.findDeadlines()
	for _, v := range p.verdicts {
		t := &traveller{Verdict: v, outlook: &Outlook{Node: v.Node, Claim: v.Claim}}
		outlooks = append(outlooks, t.outlook)
		if v.Grant != nil {
			byGrant[v.Grant.Rotation] = t
		} else if v.Policy != nil {
			p.schedule(t)
		}
	}
	slices.SortFunc(p.arrivals, func(a, b arrival) int { return b.at.Compare(a.at) })
	for _, g := range p.book.Grants {
		t := cmp.Or(byGrant[g.Rotation], &traveller{outlook: &Outlook{}})
		t.grant = g
		p.turns++
		o := t.outlook
		o.InFlight, o.Turn, o.Start, o.End = true, p.turns, g.At.Time, p.now
		if owner := p.rules.Node(g.Policy); owner != nil {
			o.Policy, o.Trigger = owner, v1alpha1.Trigger(g.Trigger)
			o.End = later(p.now, g.At.Add(p.took(owner)))
		}
		p.inFlight = append(p.inFlight, t)
	}
	return outlooks
}

// schedule sorts a node's own blockers into those that pass and those that don't, and sets its arrivals.
func (p *projection) schedule(t *traveller) {
	own := func(overrides policy.Overrides) (stuck, passing []Blocker) {
		all := slices.Concat(someoneElseHasIt(p.pass, t.Verdict), NodeProtection(t.Node, overrides), methodDoesNotFit(p.pass, t.Verdict), replacedAnEmptyNode(p.pass, t.Verdict))
		empty := t.Trigger == v1alpha1.TriggerEmpty
		all = append(all, podsHoldIt(p.pass, t.Verdict, judgeKey{t.Policy, overrides, empty}, nil)...)
		if empty {
			all = append(all, ignoredPodsDoNotFit(p.pass, t.Verdict, true)...)
		}
		for _, b := range all {
			if p.passes(b) {
				passing = append(passing, b)
			} else {
				stuck = append(stuck, b)
			}
		}
		return stuck, passing
	}
	o := t.outlook
	o.Stuck, o.Passing = own(t.Policy.OverridesAt(t.Node.Born, p.now))
	from, hard := later(t.At, p.book.Setbacks[t.Node.UID].Until.Time), t.Node.Born.Add(t.Policy.HardAfter)
	if len(o.Stuck) > 0 {
		if stuck, _ := own(t.Policy.Overrides); len(stuck) > 0 || t.Policy.HardAfter == 0 {
			return
		}
		from = later(from, hard)
	}
	p.arrivals = append(p.arrivals, arrival{from, t})
	if t.Policy.HardAfter > 0 && hard.After(from) {
		p.arrivals = append(p.arrivals, arrival{hard, t})
	}
}

func (p *projection) passes(b Blocker) bool {
	switch b.Reason {
	case JobPod, SurgeCapacity:
		return true
	case DoNotDisrupt:
		return b.Pod != nil && (b.Pod.ProtectedFor > 0 || b.Pod.Owner.Kind == "Job")
	case PodDisruptionBudget:
		pdb := p.s.PDBs(b.Pod.Shape)[0]
		return pdb.Stale || pdb.Desired < pdb.Expected
	}
	return false
}

// land ends the rotations whose time is up.
func (p *projection) land() {
	p.inFlight = slices.DeleteFunc(p.inFlight, func(t *traveller) bool {
		if !p.passed(t.outlook.End) {
			return false
		}
		p.charge(&t.grant, t.Verdict, -1)
		p.book.Revoke(t.grant.Rotation)
		for _, name := range t.grant.Charged {
			p.book.Edit(ledger.NodeAccount(name), func(a *ledger.Account) { a.LastEnd = new(metav1.NewMicroTime(p.now)) })
			if pool := p.pools[name]; pool != nil && t.grant.Trigger != string(v1alpha1.TriggerEmpty) {
				pool.inService++
			}
		}
		return true
	})
}

func (p *projection) arrive() {
	joined := false
	for len(p.arrivals) > 0 && p.passed(p.arrivals[len(p.arrivals)-1].at) {
		t := p.arrivals[len(p.arrivals)-1].t
		p.arrivals = p.arrivals[:len(p.arrivals)-1]
		if t.Starts {
			continue
		}
		if t.Trigger != v1alpha1.TriggerEmpty {
			t.Claim = p.ageClaim(t.Node, t.Policy)
			t.outlook.Claim = t.Claim
		}
		if !t.inLine {
			p.line, t.inLine = append(p.line, t), true
		} else {
			p.waiting[t.situation]--
		}
		t.situation = p.situation(t.Verdict)
		p.waiting[t.situation]++
		joined = true
	}
	if joined {
		slices.SortFunc(p.line, func(a, b *traveller) int { return inOrder(a.Verdict, b.Verdict) })
	}
}

// depart starts what the planner's own checks let start.
func (p *projection) depart() {
	for i, open := 0, p.anyCanStart(); open && i < len(p.line); i++ {
		t := p.line[i]
		if len(p.fleetBlockers(t.situation)) > 0 || len(anotherZoneIsInFlight(p.pass, t.Verdict)) > 0 || len(teamWindowIsClosed(p.pass, t.Verdict)) > 0 {
			continue
		}
		t.grant = p.start(t.Verdict)
		p.turns++
		t.outlook.Turn, t.outlook.Start, t.outlook.End = p.turns, p.now, p.now.Add(max(p.took(t.Policy), time.Second))
		p.wakeAt(t.outlook.End)
		p.inFlight, p.line = append(p.inFlight, t), slices.Delete(p.line, i, i+1)
		p.waiting[t.situation]--
		i, open = i-1, p.anyCanStart()
	}
}

func (p *projection) anyCanStart() (can bool) {
	for x, count := range p.waiting {
		can = count > 0 && len(p.fleetBlockers(x)) == 0 || can
	}
	return can
}

func (p *projection) movingBlockers(t *traveller) []Blocker {
	return slices.Concat(p.fleetBlockers(t.situation), anotherZoneIsInFlight(p.pass, t.Verdict), teamWindowIsClosed(p.pass, t.Verdict))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
