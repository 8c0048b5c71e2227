package plan

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

func (p *pass) editBook() *ledger.Ledger {
	if !p.copied {
		p.book, p.copied = p.book.DeepCopy(), true
	}
	return p.book
}

// start records a grant for the node, and charges every policy that matches it.
func (p *pass) start(v *Verdict) ledger.Grant {
	book := p.editBook()
	g := ledger.Grant{
		Rotation:   p.rotationName(v.Node),
		Node:       v.Node.Name,
		NodeUID:    v.Node.UID,
		Policy:     v.Policy.Name,
		Trigger:    string(v.Trigger),
		Charged:    names(v.class.binding),
		ReadyNodes: p.readyTarget(v),
		At:         metav1.NewMicroTime(p.now),
	}
	for _, pool := range v.class.pools {
		pool.inService--
		if key := pool.Policy.TopologyKey; key != "" {
			if g.Topology == nil {
				g.Topology = map[string]string{}
			}
			g.Topology[key] = v.Node.Labels.Get(key)
		}
		// Counted even with no limit, so that one added in mid-opening starts from the truth.
		if hours := pool.Policy.Hours; hours.HasOpenings {
			book.Edit(ledger.NodeAccount(pool.Policy.Name), func(a *ledger.Account) { a.Charge(hours.Calendar, p.now, 1) })
		}
	}
	book.Grants = append(book.Grants, g)
	p.charge(&g, v, 1)
	v.Starts = true
	if p.room != nil && v.Trigger == v1alpha1.TriggerEmpty {
		p.room.reserve(v)
	}
	return g
}

// resume gives a parked rotation a slot again.
func (p *pass) resume(v *Verdict) {
	g := p.editBook().Grant(v.Grant.Rotation)
	p.charge(g, v, -1)
	target := p.readyTarget(v)
	g.State, g.ReadyNodes = ledger.Resumed, target
	p.charge(g, v, 1)
	v.Starts = true
}

// readyTarget is the count of Ready nodes to which recovery must return. While other rotations are in
// flight the present count is off, by nodes gone and by nodes surged, so their target is used.
func (p *pass) readyTarget(v *Verdict) int32 {
	pool := p.pools[v.Policy.Name]
	ready, inherited := int32(pool.ready), int32(0)
	for i := range p.book.Grants {
		g := &p.book.Grants[i]
		empty := g.Trigger == string(v1alpha1.TriggerEmpty)
		if counts := g.Policy == v.Policy.Name || empty && slices.Contains(g.Charged, v.Policy.Name); !counts || !g.HasSlot() {
			continue
		}
		present := Present(p.s, g)
		switch {
		case empty && present:
			ready--
		case !empty:
			if inherited = g.ReadyNodes; !present {
				ready++
			}
		}
	}
	if inherited > 0 {
		return min(ready, inherited)
	}
	return ready
}

// Present reports whether the node of a grant still counts as Ready.
func Present(s *snapshot.Snapshot, g *ledger.Grant) bool {
	n := s.Nodes[g.Node]
	return n != nil && n.UID == g.NodeUID && countsAsReady(n)
}

// rotationName is short enough, with a suffix, to be a Job's name and a label's value.
func (p *pass) rotationName(n *snapshot.Node) string {
	h := fnv.New32a()
	fmt.Fprint(h, n.UID, p.book.UID, p.book.ResourceVersion, p.now.UnixNano())
	host, _, _ := strings.Cut(n.Name, ".")
	return fmt.Sprintf("%s-%08x", strings.TrimRight(host[:min(len(host), 42)], "-"), h.Sum32())
}

// ReadyNodes counts the matching nodes for recovery.requireNode, leaving out one that is known to be gone.
func ReadyNodes(s *snapshot.Snapshot, selector labels.Selector, gone types.UID) (count int32) {
	for _, n := range s.Nodes {
		if n.UID != gone && countsAsReady(n) && selector.Matches(&n.Labels) {
			count++
		}
	}
	return count
}
