package snapshot

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// NodeGroup is a Karpenter NodePool, or a Cluster API MachineSet.
type NodeGroup struct{ Kind, Name string }

func (g NodeGroup) String() string { return g.Kind + " " + g.Name }

// MachineSetKind is the Kind of a NodeGroup that is not watched, but asked about along with a node's Machine.
const MachineSetKind = "MachineSet"

// MachineSet names a MachineSet as a NodeGroup.
func MachineSet(namespace, name string) NodeGroup {
	return NodeGroup{Kind: MachineSetKind, Name: namespace + "/" + name}
}

func nodePool(name string) NodeGroup { return NodeGroup{Kind: NodePoolKind.Kind, Name: name} }

func nodeGroupOf(node *corev1.Node) NodeGroup {
	if pool := node.Labels["karpenter.sh/nodepool"]; pool != "" {
		return nodePool(pool)
	}
	if node.Annotations["cluster.x-k8s.io/owner-kind"] == MachineSetKind {
		return MachineSet(node.Annotations["cluster.x-k8s.io/cluster-namespace"], node.Annotations["cluster.x-k8s.io/owner-name"])
	}
	return NodeGroup{}
}

// PutMachineSets records the sizes of some MachineSets, and forgets those that have no nodes.
func (s *Snapshot) PutMachineSets(sizes map[NodeGroup]int32) {
	if len(sizes) == 0 {
		return
	}
	inUse := map[NodeGroup]bool{}
	for _, n := range s.Nodes {
		inUse[n.Group] = true
	}
	maps.DeleteFunc(s.GroupSizes, func(group NodeGroup, _ int32) bool {
		return group.Kind == MachineSetKind && !inUse[group]
	})
	maps.DeleteFunc(s.replacedOnDelete, func(group NodeGroup, _ bool) bool { return !inUse[group] })
	maps.Copy(s.GroupSizes, sizes)
}
