package nodeplan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// This file says what a pause means for the systems that take nodes besides Ebbtide.

// The values of a Disruptor's name.
const (
	karpenter         = "Karpenter"
	clusterAutoscaler = "ClusterAutoscaler"
	clusterAPI        = "ClusterAPI"
)

// PauseCoversNode reports whether a pause stops the rotation of a node.
func PauseCoversNode(rules *policy.Rules, pause *policy.Pause, node *snapshot.Node) bool {
	return slices.ContainsFunc(rules.NodePolicies, func(nodePolicy *policy.NodePolicy) bool {
		return !nodePolicy.DryRun && pause.Covers(v1alpha1.TargetNodes, nodePolicy.Name) && nodePolicy.Selector.Matches(&node.Labels)
	})
}

// NodesToHold names the nodes that should have the marks of holdAutoscalers under a pause, and don't have them yet.
func NodesToHold(s *snapshot.Snapshot, rules *policy.Rules, pause *policy.Pause) (names []string) {
	if !slices.ContainsFunc(rules.NodePolicies, holdsWhilePaused) {
		return nil
	}
	for _, node := range s.Nodes {
		if node.ControlPlane || hasHold(s, node) || !PauseCoversNode(rules, pause, node) {
			continue
		}
		if slices.ContainsFunc(withoutDryRuns(rules.Matching(node.Labels)), holdsWhilePaused) {
			names = append(names, node.Name)
		}
	}
	return names
}

// CanStillDisrupt says what else can take nodes during a pause, and what would stop it. A pause that names no
// policy is meant for the whole cluster, so it also answers for the nodes that no policy matches.
func CanStillDisrupt(s *snapshot.Snapshot, rules *policy.Rules, pause *policy.Pause) []v1alpha1.Disruptor {
	if !pause.HasTarget(v1alpha1.TargetNodes) {
		return nil
	}
	found := newExposure()
	for _, node := range s.Nodes {
		if !node.ControlPlane && (len(pause.Policies) == 0 || PauseCoversNode(rules, pause, node)) {
			found.add(s, rules, node)
		}
	}
	return found.disruptors()
}

// exposure is what other systems can do to some nodes. It names pools and policies but doesn't count nodes, so that
// a pause's status stays the same while nodes come and go.
type exposure struct {
	// drifting and consolidating are NodePools.
	drifting, consolidating set
	// karpenter and clusterAutoscaler are what would hold the nodes that each can take.
	karpenter, clusterAutoscaler holdCure
	// beingRemoved has nodes, by the autoscaler that has begun to remove them.
	beingRemoved                    map[string]set
	anyOfKarpenter, anyOfClusterAPI bool
}

type set map[string]bool

func (s set) String() string { return policy.FirstFew(slices.Collect(maps.Keys(s))) }

func newExposure() *exposure {
	return &exposure{
		drifting:          set{},
		consolidating:     set{},
		karpenter:         holdCure{policies: set{}, optedOut: set{}},
		clusterAutoscaler: holdCure{policies: set{}, optedOut: set{}},
		beingRemoved:      map[string]set{karpenter: {}, clusterAutoscaler: {}},
	}
}

func (e *exposure) add(s *snapshot.Snapshot, rules *policy.Rules, node *snapshot.Node) {
	ofKarpenter := node.NodeClaim != ""
	e.anyOfKarpenter = e.anyOfKarpenter || ofKarpenter
	e.anyOfClusterAPI = e.anyOfClusterAPI || node.Machine.Name != ""
	switch {
	case node.Rotation != "" && s.RemovalOf(node) != "":
		// The pause names our own retirements elsewhere.
	case node.RemovedBy != "" && ofKarpenter:
		e.beingRemoved[karpenter][node.Name] = true
	case node.RemovedBy != "":
		e.beingRemoved[clusterAutoscaler][node.Name] = true
	case s.RemovalOf(node) != "":
	case ofKarpenter && !node.Hold.Karpenter:
		e.addToNodePool(s.NodePools[node.Group.Name], rules, node)
	case !ofKarpenter && !node.Hold.ClusterAutoscaler:
		e.clusterAutoscaler.add(rules, node)
	}
}

func (e *exposure) addToNodePool(pool snapshot.NodePool, rules *policy.Rules, node *snapshot.Node) {
	if pool.NeverDrifts && pool.NeverConsolidates || !e.karpenter.add(rules, node) {
		return
	}
	where := node.Group.String()
	if node.Group.Name == "" {
		where = "node " + node.Name
	}
	if !pool.NeverDrifts {
		e.drifting[where] = true
	}
	if !pool.NeverConsolidates {
		e.consolidating[where] = true
	}
}

// karpenterActions gives "" if Karpenter can neither replace nor consolidate any of the nodes.
func (e *exposure) karpenterActions() string {
	var actions []string
	if len(e.drifting) > 0 {
		actions = append(actions, "replace drifted nodes ("+e.drifting.String()+")")
	}
	if len(e.consolidating) > 0 {
		actions = append(actions, "consolidate ("+e.consolidating.String()+")")
	}
	return strings.Join(actions, " and ")
}

func (e *exposure) disruptors() (all []v1alpha1.Disruptor) {
	addIf := func(applies bool, name, message, cure string) {
		if applies {
			all = append(all, v1alpha1.Disruptor{Name: name, Message: message, Cure: cure})
		}
	}
	const begun = "%s has begun to remove %s, which cannot be recalled"
	actions := e.karpenterActions()
	scaleDownCure := e.clusterAutoscaler.String()
	addIf(actions != "", karpenter, "Karpenter can "+actions, e.karpenter.String())
	addIf(len(e.beingRemoved[karpenter]) > 0, karpenter, fmt.Sprintf(begun, "Karpenter", e.beingRemoved[karpenter]), "")
	addIf(e.anyOfKarpenter, karpenter, "Karpenter ends nodes that expire, fail or are interrupted, which nothing holds", "")
	addIf(scaleDownCure != "", clusterAutoscaler, "a cluster autoscaler, if one runs, can scale nodes down", scaleDownCure)
	addIf(len(e.beingRemoved[clusterAutoscaler]) > 0, clusterAutoscaler, fmt.Sprintf(begun, "the cluster autoscaler", e.beingRemoved[clusterAutoscaler]), "")
	addIf(e.anyOfClusterAPI, clusterAPI, "Cluster API can replace Machines in a rolling update, or after a health check", "set spec.paused on the Cluster")
	return all
}

// holdCure gathers what would put a hold on some nodes.
type holdCure struct {
	// policies lack the field, and optedOut are nodes on which someone has given the autoscaler's annotation another value.
	policies, optedOut set
	anyUnmatched       bool
}

// add returns false for a node that needs no cure, since the controller is about to hold it.
func (c *holdCure) add(rules *policy.Rules, node *snapshot.Node) bool {
	policies := withoutDryRuns(rules.Matching(node.Labels))
	switch {
	case len(policies) == 0:
		c.anyUnmatched = true
	case !slices.ContainsFunc(policies, holdsWhilePaused):
		c.policies[policies[0].Name] = true
	case node.Hold.Complete:
		c.optedOut[node.Name] = true
	default:
		return false
	}
	return true
}

func (c *holdCure) String() string {
	var cures []string
	if len(c.policies) > 0 {
		cures = append(cures, "set holdAutoscalers: [Paused] on policy "+c.policies.String())
	}
	if c.anyUnmatched {
		cures = append(cures, "add a policy with allNodes: true and holdAutoscalers: [Paused]")
	}
	if len(c.optedOut) > 0 {
		cures = append(cures, fmt.Sprintf(`remove the annotations %s and %s where they are not "true", from node %s`,
			snapshot.KarpenterDoNotDisrupt, snapshot.ScaleDownDisabled, c.optedOut))
	}
	return strings.Join(cures, "; ")
}
