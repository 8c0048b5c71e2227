package snapshot

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Karpenter's kinds, which are read without importing Karpenter.
var (
	NodeClaimKind = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"}
	NodePoolKind  = NodeClaimKind.GroupVersion().WithKind("NodePool")
)

// NodePool is what a Karpenter NodePool forbids Karpenter to do. Its zero value forbids nothing.
type NodePool struct{ NeverDrifts, NeverConsolidates bool }

// nodePoolDisruption is the part of a NodePool's spec.disruption that Ebbtide reads.
type nodePoolDisruption struct {
	ConsolidationPolicy string           `json:"consolidationPolicy"`
	ConsolidateAfter    string           `json:"consolidateAfter"`
	Budgets             []nodePoolBudget `json:"budgets"`
}

type nodePoolBudget struct {
	Nodes    string   `json:"nodes"`
	Reasons  []string `json:"reasons"`
	Schedule string   `json:"schedule"`
}

// forbids reports whether a budget allows no disruption for that reason, at any hour.
func (d nodePoolDisruption) forbids(reason string) bool {
	return slices.ContainsFunc(d.Budgets, func(budget nodePoolBudget) bool {
		isZero := budget.Nodes == "0" || budget.Nodes == "0%"
		return isZero && budget.Schedule == "" && (budget.Reasons == nil || slices.Contains(budget.Reasons, reason))
	})
}

func newNodePool(object *unstructured.Unstructured, static bool) NodePool {
	var disruption nodePoolDisruption
	fields, _, _ := unstructured.NestedMap(object.Object, "spec", "disruption")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &disruption); err != nil {
		return NodePool{}
	}
	keepsUnderutilized := disruption.ConsolidationPolicy == "WhenEmpty" || disruption.forbids("Underutilized")
	return NodePool{
		NeverDrifts:       disruption.forbids("Drifted"),
		NeverConsolidates: static || disruption.ConsolidateAfter == "Never" || keepsUnderutilized && disruption.forbids("Empty"),
	}
}

// putNodePool also records the size of a static NodePool. Any other has as many nodes as its pods need.
func (s *Snapshot) putNodePool(object *unstructured.Unstructured) Change {
	group := nodePool(object.GetName())
	oldSize, wasStatic := s.GroupSizes[group]
	replicas, static, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	if static {
		s.GroupSizes[group] = int32(replicas)
	} else {
		delete(s.GroupSizes, group)
	}
	old, existed := s.NodePools[group.Name]
	pool := newNodePool(object, static)
	s.NodePools[group.Name] = pool
	return changeIf(!existed || pool != old || static != wasStatic || int32(replicas) != oldSize, Change{Kind: OtherChanged})
}

func (s *Snapshot) removeNodePool(name string) {
	delete(s.GroupSizes, nodePool(name))
	delete(s.NodePools, name)
}

// NodeClaim is what the planner knows of a Karpenter NodeClaim.
type NodeClaim struct {
	ProviderID string
	// Deadline is when Karpenter deletes it whatever the budgets say. It is zero for never.
	Deadline time.Time
	Deleting bool
	Drift    Drift
}

// NewNodeClaim makes the record of a NodeClaim.
func NewNodeClaim(object *unstructured.Unstructured) NodeClaim {
	claim := NodeClaim{Deleting: object.GetDeletionTimestamp() != nil, Drift: readDrift(object)}
	claim.ProviderID, _, _ = unstructured.NestedString(object.Object, "status", "providerID")
	expireAfter, _, _ := unstructured.NestedString(object.Object, "spec", "expireAfter")
	if lifetime, err := time.ParseDuration(expireAfter); err == nil {
		claim.Deadline = object.GetCreationTimestamp().Add(lifetime).UTC()
	}
	return claim
}

func readDrift(object *unstructured.Unstructured) Drift {
	var claim struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &claim); err != nil {
		return Drift{}
	}
	condition := meta.FindStatusCondition(claim.Status.Conditions, "Drifted")
	if condition == nil || condition.Status != metav1.ConditionTrue {
		return Drift{}
	}
	return Drift{Reason: cmp.Or(condition.Reason, condition.Type), Since: condition.LastTransitionTime.UTC()}
}

func (s *Snapshot) putNodeClaim(object *unstructured.Unstructured) Change {
	name := object.GetName()
	old := s.NodeClaims[name]
	claim := NewNodeClaim(object)
	s.NodeClaims[name] = claim
	if node := s.Nodes[s.nodeOfClaim[name]]; node != nil && claim.Drift != old.Drift {
		s.updateDrift(node)
		return Change{Kind: NodeChanged, Node: node.Name}
	}
	return changeIf(old != claim, Change{Kind: OtherChanged})
}

func (s *Snapshot) removeNodeClaim(name string) {
	delete(s.NodeClaims, name)
	if node := s.Nodes[s.nodeOfClaim[name]]; node != nil {
		s.updateDrift(node)
	}
}
