package forecast

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/report"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Gaps records what FillGaps had to take for granted.
type Gaps struct {
	notes  []string
	noPods bool
}

// FillGaps changes the snapshot, so that no node is held only because a kind of object is absent from
// a dump, or could not be listed.
func FillGaps(s *snapshot.Snapshot, isDump bool, now time.Time) Gaps {
	f := gapFiller{snapshot: s, isDump: isDump, now: now}
	f.fillNodes()
	f.fillNodeClaims()
	f.fillCronJobs()
	f.fillSelectors()
	f.fillLedger()
	if isDump {
		f.fillPods()
	}
	return f.gaps
}

type gapFiller struct {
	snapshot *snapshot.Snapshot
	isDump   bool
	now      time.Time
	gaps     Gaps
}

func (f *gapFiller) note(sentence string) { f.gaps.notes = append(f.gaps.notes, sentence) }

// lacks reports whether a kind could not be listed, or is absent from a dump.
func (f *gapFiller) lacks(kind string, found int) bool {
	return f.snapshot.Unseen[kind] != "" || (f.isDump && found == 0)
}

// fillNodes gives a UID and an age to the nodes that have none, as those written by hand may not.
func (f *gapFiller) fillNodes() {
	undated := 0
	for _, node := range f.snapshot.Nodes {
		node.UID = cmp.Or(node.UID, types.UID(node.Name))
		if node.Born.IsZero() {
			node.Born = f.now
			undated++
		}
	}
	if undated > 0 {
		f.note("A node with no creationTimestamp is taken to be new (" + report.Count(undated, "node") + ").")
	}
}

func (f *gapFiller) fillNodeClaims() {
	s := f.snapshot
	if !f.lacks(snapshot.NodeClaimKind.Kind, len(s.NodeClaims)) {
		return
	}
	delete(s.Unseen, snapshot.NodeClaimKind.Kind)
	for _, node := range s.Nodes {
		if node.NodeClaim != "" {
			s.NodeClaims[node.NodeClaim] = snapshot.NodeClaim{ProviderID: node.ProviderID}
		}
	}
	if len(s.NodeClaims) > 0 {
		f.note("No NodeClaims were read: each is taken to exist, and Karpenter's own deadlines and drift are unknown.")
	}
}

func (f *gapFiller) fillCronJobs() {
	s := f.snapshot
	if !f.lacks("CronJob", len(s.CronJobs)) {
		return
	}
	delete(s.Unseen, "CronJob")
	for _, p := range s.Rules().NodePolicies {
		for _, name := range []string{p.Drain.Hook, p.Retire.CronJob} {
			if name != "" {
				s.CronJobs[name] = snapshot.CronJob{Suspended: true}
			}
		}
	}
	if len(s.CronJobs) > 0 {
		f.note("No CronJobs were read: those that the policies name are taken to exist, suspended.")
	}
}

func (f *gapFiller) fillSelectors() {
	s := f.snapshot
	unseen := s.Unseen[snapshot.ServiceKind] != "" || s.Unseen[snapshot.NetworkPolicyKind] != ""
	delete(s.Unseen, snapshot.ServiceKind)
	delete(s.Unseen, snapshot.NetworkPolicyKind)
	if unseen && s.Rules().UsesStartFirst() {
		f.note("Services or NetworkPolicies could not be read: none is taken to select on " + snapshot.HashLabel + ".")
	}
}

// fillLedger takes each node that has a rotation's label to be in that rotation.
func (f *gapFiller) fillLedger() {
	s := f.snapshot
	if s.Ledger.Ready {
		return
	}
	s.Ledger = &ledger.Ledger{}
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		node := s.Nodes[name]
		if node.Rotation == "" {
			continue
		}
		grant := snapshot.InferGrant(s.Rules(), s.Rotations[node.Rotation], node, f.now)
		s.Ledger.Grants = append(s.Ledger.Grants, grant)
	}
	if f.isDump {
		f.note("The dump has no Ledger: the controller is taken to be running, with none of this opening's budget spent.")
	} else {
		f.note("The controller has not set up its ledger: it is taken to start now.")
	}
}

// fillPods deals with a dump that lacks pods, or the objects that say how they may be moved.
func (f *gapFiller) fillPods() {
	s := f.snapshot
	var anyPod, anyNamespace, anyPDB bool
	for ns := range s.Namespaces() {
		anyNamespace = anyNamespace || ns.Known
		for pod := range ns.Pods() {
			anyPod = true
			anyPDB = anyPDB || len(s.GroupOf(pod.Shape).PDBs()) > 0
		}
	}
	if !anyPod {
		f.gaps.noPods = true
		f.note("The dump has no Pods: no pod holds a node, and no node counts as empty.")
		return
	}
	if !anyPDB {
		f.note("No PodDisruptionBudget in the dump covers a pod, so none holds a node.")
	}
	if !anyNamespace {
		f.note("The dump has no Namespaces, so team windows that are set on them are unknown.")
	}
	if s.Rules().UsesStartFirst() && (!hasWorkloads(s, "Deployment") || !hasWorkloads(s, "ReplicaSet")) {
		f.note("The dump lacks Deployments or ReplicaSets, so each Deployment is taken to let its pods start first.")
	}
	if !hasWorkloads(s, "Deployment") && slices.ContainsFunc(s.Rules().NodePolicies, protectsSingleReplicas) {
		// Without its Deployment, a ReplicaSet of one pod would look like a workload that cannot be restarted.
		maps.DeleteFunc(s.Workloads, func(_ types.UID, workload snapshot.Workload) bool {
			return workload.Controller.Kind == "Deployment"
		})
		f.note("The dump has no Deployments, so drain.singleReplica holds none of their pods.")
	}
}

func hasWorkloads(s *snapshot.Snapshot, kind string) bool {
	for _, workload := range s.Workloads {
		if workload.Kind == kind {
			return true
		}
	}
	return false
}

func protectsSingleReplicas(p *policy.NodePolicy) bool {
	return p.Drain.SingleReplica != v1alpha1.SingleReplicaEvict
}
