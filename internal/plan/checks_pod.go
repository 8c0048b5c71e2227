package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// podChecks are the reasons for which a pod that has to move holds its node. Each adds to the finding.
var podChecks = []func(*Judge, *snapshot.Group, *finding){
	jobIsRunning,
	nothingWouldRecreateIt,
	itIsTheOnlyReplica,
	pdbsCoverIt,
	itHasTeamWindows,
}

// annotationProtectsIt also applies to a pod that stays, since that ends with the node.
func annotationProtectsIt(j *Judge, g *snapshot.Group, f *finding) {
	if g.Unreadable != "" {
		j.liftable(f, &f.refusals, unreadable(nil, g.Unreadable))
	}
	if g.ProtectedBy != "" {
		j.liftable(f, &f.annotated, Blocker{Reason: DoNotDisrupt, Cause: "has the annotation " + g.ProtectedBy,
			Cure: "wait for the pod to finish, or remove the annotation"})
	}
}

// clusterAPISteersIt honours the label and the rules that Cluster API's own drain would.
func clusterAPISteersIt(j *Judge, g *snapshot.Group, f *finding) {
	if j.policy.Retire.Method != v1alpha1.RetireClusterAPI {
		return
	}
	const label = "cluster.x-k8s.io/drain"
	behavior, source := map[string]string{"skip": "Skip", "wait-completed": "WaitCompleted"}[strings.ToLower(g.Labels.Get(label))], "the label "+label
	if i := slices.IndexFunc(j.drainRules, func(rule snapshot.DrainRule) bool {
		return rule.Pods.Matches(g.Labels) && rule.Namespaces.Matches(g.Space.Labels)
	}); behavior == "" && i >= 0 {
		behavior, source, f.order = j.drainRules[i].Behavior, "MachineDrainRule "+j.drainRules[i].Name, j.drainRules[i].Order
	}
	switch behavior {
	case "Skip":
		f.stays = true
	case "WaitCompleted":
		j.liftable(f, &f.protections, Blocker{Reason: DoNotDisrupt, Cause: source + " says to let it complete", Cure: "wait for the pod to finish"})
	}
}

func jobIsRunning(j *Judge, g *snapshot.Group, f *finding) {
	if g.Owner.Kind == "Job" && !j.policy.Drain.EvictJobs {
		cure := "wait for it to finish, or set drain.jobPods: Evict"
		if !j.policy.Drain.Wait {
			cure += " or drain.protectedPods: Wait"
		}
		j.liftable(f, &f.protections, Blocker{Reason: JobPod, Cause: "belongs to the running Job " + g.Owner.Name, Cure: cure})
	}
}

func nothingWouldRecreateIt(j *Judge, g *snapshot.Group, f *finding) {
	consents := j.forEmpty && g.IgnoreForEmpty
	if g.Owner.Kind == "" && !j.policy.Drain.EvictBare && !consents {
		j.liftable(f, &f.refusals, Blocker{Reason: BarePod, Cause: "has no controller, so nothing would recreate it",
			Cure: "remove the pod, or set drain.barePods: Evict"})
	}
}

func itIsTheOnlyReplica(j *Judge, g *snapshot.Group, f *finding) {
	if j.policy.Drain.SingleReplica == v1alpha1.SingleReplicaEvict || g.Owner.Kind == "Job" {
		return
	}
	w, known := j.s.TopWorkload(g.Owner)
	if !known || w.Replicas != 1 {
		return
	}
	b := Blocker{Reason: SingleReplica, Cause: "is the only replica of " + w.Kind + " " + w.Name, Cure: "run a second replica, or change drain.singleReplica"}
	if j.policy.Drain.SingleReplica == v1alpha1.SingleReplicaRestart {
		why := w.NoRestart
		if w.Kind != "Deployment" {
			why = "only a Deployment can start the new pod first"
		}
		for _, volume := range j.s.VolumesOf(g.Shape) {
			if why == "" && !volume.Shared {
				why = "volume " + volume.Name + " can be on only one node at a time"
			}
		}
		if f.restart = why == ""; f.restart {
			return
		}
		b.Cause += ", which cannot be restarted without a gap: " + why
	}
	j.liftable(f, &f.refusals, b)
}

func pdbsCoverIt(_ *Judge, g *snapshot.Group, f *finding) {
	if !f.restart {
		f.pdbs = cover{pdbs: g.PDBs()}
	}
}

func itHasTeamWindows(_ *Judge, g *snapshot.Group, f *finding) {
	f.teams = teamsOf(g)
	// No override lifts these: the window that was meant may have a deny.
	if g.UnreadableWindow != "" {
		f.refusals = append(f.refusals, unreadable(nil, g.UnreadableWindow))
	}
	if ns := g.Space; ns.Unreadable != "" {
		f.refusals = append(f.refusals, unreadable(nil, "its namespace's "+ns.Unreadable))
	}
}

func teamsOf(g *snapshot.Group) (teams []string) {
	for _, name := range []string{g.Window, g.Space.Window} {
		if name != "" && !slices.Contains(teams, name) {
			teams = append(teams, name)
		}
	}
	return teams
}

// cover is the PDBs of a pod.
type cover struct {
	pdbs    []*snapshot.PDB
	blocker *Blocker
}

// holds gives the blocker if the Eviction API would refuse the pod, or nil.
func (c *cover) holds(pod *snapshot.Pod) *Blocker {
	if len(c.pdbs) == 0 || pod.Pending || len(c.pdbs) == 1 && c.pdbs[0].Admits(pod.Ready) {
		return nil
	}
	if c.blocker == nil {
		c.blocker = new(describePDBs(c.pdbs))
	}
	return c.blocker
}

func describePDBs(pdbs []*snapshot.PDB) Blocker {
	var keys []string
	for _, pdb := range pdbs {
		keys = append(keys, pdb.Namespace+"/"+pdb.Name)
	}
	switch pdb := pdbs[0]; {
	case len(pdbs) > 1:
		return Blocker{Reason: MultiplePDBs, Cause: "PDBs " + Some(keys) + " all select it, so it can never be evicted", Cure: "make the selectors distinct"}
	case pdb.Stale:
		return Blocker{Reason: PodDisruptionBudget, Cause: "PDB " + keys[0] + " has no status for its current spec", Cure: "wait for Kubernetes to fill it in"}
	default:
		b := Blocker{Reason: PodDisruptionBudget, Cure: "add a replica, or loosen the PDB"}
		b.Cause = fmt.Sprintf("PDB %s allows 0 disruptions (%d of %d healthy)", keys[0], pdb.Healthy, pdb.Expected)
		if pdb.Healthy < pdb.Expected {
			b.Cure = "wait for its pods to become Ready, or " + b.Cure
		}
		return b
	}
}
