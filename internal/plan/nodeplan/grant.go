package nodeplan

import (
	"fmt"
	"hash/fnv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// editLedger gives the ledger for changing. Others read the snapshot's, so the first change makes a copy.
func (p *Planner) editLedger() *ledger.Ledger {
	if p.ledger == p.snapshot.Ledger {
		p.ledger = p.ledger.DeepCopy()
	}
	return p.ledger
}

// Start records a grant for a candidate that nothing holds, and charges every policy that matches its node.
func (p *Planner) Start(c *Candidate) ledger.Grant {
	edited := p.editLedger()
	grant := ledger.Grant{
		Rotation: p.rotationName(c.node),
		Node:     c.node.Name,
		NodeUID:  c.node.UID,
		Policy:   c.owner.Name,
		Trigger:  string(c.Trigger),
		Charged:  c.class.policyNames(),
		At:       metav1.NewMicroTime(p.Now),
	}
	for _, state := range c.class.states {
		state.uncount(c.decision)
		if key := state.Policy.TopologyKey; key != "" {
			if grant.Topology == nil {
				grant.Topology = map[string]string{}
			}
			grant.Topology[key] = c.node.Labels.Get(key)
		}
		// Starts are counted even without a maxPerWindow, so that one that is added in mid-opening sees them.
		if hours := state.Policy.Hours; hours.HasOpenings {
			edited.Edit(ledger.NodeAccount(state.Policy.Name), func(account *ledger.Account) {
				account.Charge(hours.Calendar, p.Now, 1)
			})
		}
	}
	p.addGrant(c, grant)
	if p.room != nil && c.forEmpty {
		p.room.reserveForPodsOf(c.node)
	}
	return grant
}

// resume gives a parked rotation a slot again. Its grant moves to the end of the ledger, since drain.lastReplica
// takes the order of the grants for the order in which the drains began.
func (p *Planner) resume(c *Candidate) {
	edited := p.editLedger()
	grant := *edited.Grant(c.decision.Grant.Rotation)
	p.refund(&grant, c.decision)
	edited.Revoke(grant.Rotation)
	grant.State = ledger.Resumed
	p.addGrant(c, grant)
}

func (p *Planner) addGrant(c *Candidate, grant ledger.Grant) {
	edited := p.editLedger()
	edited.Grants = append(edited.Grants, grant)
	p.charge(&grant, c.decision)
	p.addDrain(c.decision, c.demands, c.owner.Drain.Timeout)
	c.decision.DueReason = c.DueReason
	c.decision.Starts = true
}

// maxHostInName keeps a rotation's name short enough, with a suffix, to be a Job's name and a label's value.
const maxHostInName = 42

// rotationName gives the node's host name with a hash that differs for each grant.
func (p *Planner) rotationName(node *snapshot.Node) string {
	hash := fnv.New32a()
	fmt.Fprint(hash, node.UID, p.ledger.UID, p.ledger.ResourceVersion, p.Now.UnixNano())
	host, _, _ := strings.Cut(node.Name, ".")
	host = host[:min(len(host), maxHostInName)]
	return fmt.Sprintf("%s-%08x", strings.TrimRight(host, "-"), hash.Sum32())
}
