package snapshot

import "time"

const (
	// OutdatedRevision is the reason for the drift of a Cluster API Machine.
	OutdatedRevision = "OutdatedRevision"
	// taintOutdatedRevision is what Cluster API puts on the nodes of a MachineDeployment's old MachineSets.
	taintOutdatedRevision = "node.cluster.x-k8s.io/outdated-revision"
)

// Drift is whether a node differs from the template that it was made from.
type Drift struct {
	// Reason is "" if the node has not drifted.
	Reason string
	// Since is zero for a Machine.
	Since time.Time
	// Unconfirmed is set for a Machine of an old revision until its MachineDeployment is known to have the strategy
	// OnDelete. Under any other, Cluster API replaces it without our help.
	Unconfirmed bool
}

// DriftOf finds out whether a node has drifted, which the Node object alone doesn't show.
func (s *Snapshot) DriftOf(node *Node) Drift {
	if node.NodeClaim != "" {
		return s.NodeClaims[node.NodeClaim].Drift
	}
	onDelete, known := s.replacedOnDelete[node.Group]
	if !node.Outdated || known && !onDelete {
		return Drift{}
	}
	return Drift{Reason: OutdatedRevision, Unconfirmed: !known}
}

// PutStrategy records whether the Machines of a MachineSet are replaced only when someone deletes them.
func (s *Snapshot) PutStrategy(set NodeGroup, onDelete bool) {
	if old, known := s.replacedOnDelete[set]; known && old == onDelete {
		return
	}
	s.replacedOnDelete[set] = onDelete
	for _, node := range s.Nodes {
		if node.Group == set {
			s.updateDrift(node)
		}
	}
}

// updateDrift replaces the node's record, since plans that others are reading share the old one.
func (s *Snapshot) updateDrift(node *Node) {
	if drift := s.DriftOf(node); drift != node.Drift {
		updated := *node
		updated.Drift = drift
		s.Nodes[node.Name] = &updated
	}
}
