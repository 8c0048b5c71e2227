package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// PDB is what the planner knows of a PodDisruptionBudget.
type PDB struct {
	Namespace, Name string
	PDBState
	selector labels.Selector
	// requiredLabel is one that every selected pod has, or zero.
	requiredLabel label
}

type label struct{ key, value string }

// PDBState is the room in a PDB.
type PDBState struct {
	Allowed, Healthy, Desired, Expected int32
	// Stale is whether the status is of an earlier spec, in which case the API server refuses evictions.
	Stale, AlwaysAllow bool
	// Failure is why Kubernetes cannot work out the status, or "".
	Failure string
}

func newPDB(pdb *policyv1.PodDisruptionBudget) *PDB {
	unhealthy := pdb.Spec.UnhealthyPodEvictionPolicy
	p := &PDB{Namespace: pdb.Namespace, Name: pdb.Name}
	p.PDBState = PDBState{
		Allowed:     pdb.Status.DisruptionsAllowed,
		Healthy:     pdb.Status.CurrentHealthy,
		Desired:     pdb.Status.DesiredHealthy,
		Expected:    pdb.Status.ExpectedPods,
		Stale:       pdb.Status.ObservedGeneration < pdb.Generation,
		AlwaysAllow: unhealthy != nil && *unhealthy == policyv1.AlwaysAllow,
	}
	allowed := meta.FindStatusCondition(pdb.Status.Conditions, policyv1.DisruptionAllowedCondition)
	if allowed != nil && allowed.Reason == policyv1.SyncFailedReason {
		p.Failure = cmp.Or(allowed.Message, allowed.Reason)
	}

	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	if err != nil {
		// The Eviction API too takes an invalid selector to match no pod.
		p.selector = labels.Nothing()
		return p
	}
	p.selector = selector
	if pdb.Spec.Selector != nil && len(pdb.Spec.Selector.MatchLabels) > 0 {
		// Any of the labels would do. Taking the last by key gives the same one each time.
		matchLabels := pdb.Spec.Selector.MatchLabels
		key := slices.Max(slices.Collect(maps.Keys(matchLabels)))
		p.requiredLabel = label{key, matchLabels[key]}
	}
	return p
}

// Admits reports whether the Eviction API would let one of the PDB's running pods go.
func (p *PDB) Admits(ready bool) bool {
	enoughHealthy := p.Desired > 0 && p.Healthy >= p.Desired
	if !ready && (p.AlwaysAllow || enoughHealthy) {
		return true
	}
	return !p.Stale && p.Allowed > 0
}

// AdmitsWithSuccessor reports whether the PDB will let a Ready pod go once it has one more that is Ready.
func (p *PDB) AdmitsWithSuccessor() bool {
	return p.Failure == "" && !p.Stale && p.Healthy >= p.Desired
}

// Selector gives the PDB's selector.
func (p *PDB) Selector() labels.Selector { return p.selector }

// SelectsOnHash reports whether the PDB's selector names the label pod-template-hash.
func (p *PDB) SelectsOnHash() bool {
	requirements, _ := p.selector.Requirements()
	return slices.ContainsFunc(requirements, isOnHash)
}

// NeverHasRoom reports whether waiting for pods to become Ready cannot give the PDB room.
func (p *PDB) NeverHasRoom() bool {
	if p.Failure != "" {
		return true
	}
	return !p.Stale && p.Allowed == 0 && p.Desired >= p.Expected
}

// sameSelector also compares Empty, since the selectors of all pods and of none both print as "".
func (p *PDB) sameSelector(other *PDB) bool {
	return p.selector.String() == other.selector.String() && p.selector.Empty() == other.selector.Empty()
}

// pdbIndex finds the PDBs of a pod without trying each PDB of its namespace.
type pdbIndex struct {
	byName          map[string]*PDB
	byRequiredLabel map[label][]*PDB

	// version goes up whenever a selector comes, goes or changes, which voids the PDBs that each Group has
	// cached. Several readers of the snapshot may fill those caches at once, so they hold mu.
	mu      sync.Mutex
	version uint32
}

func (x *pdbIndex) put(p *PDB) (changed bool) {
	if old := x.byName[p.Name]; old != nil && old.sameSelector(p) {
		// Updating the old record in place keeps the groups' caches valid.
		changed = old.PDBState != p.PDBState
		old.PDBState = p.PDBState
		return changed
	}
	if x.byName == nil {
		x.byName = map[string]*PDB{}
		x.byRequiredLabel = map[label][]*PDB{}
	}
	x.remove(p.Name)
	x.byName[p.Name] = p
	x.byRequiredLabel[p.requiredLabel] = append(x.byRequiredLabel[p.requiredLabel], p)
	return true
}

func (x *pdbIndex) remove(name string) {
	x.version++
	old := x.byName[name]
	if old == nil {
		return
	}
	delete(x.byName, name)
	rest := slices.DeleteFunc(x.byRequiredLabel[old.requiredLabel], func(p *PDB) bool { return p == old })
	if len(rest) == 0 {
		delete(x.byRequiredLabel, old.requiredLabel)
	} else {
		x.byRequiredLabel[old.requiredLabel] = rest
	}
}

func (x *pdbIndex) search(podLabels Labels) (found []*PDB) {
	addMatches := func(requiredLabel label) {
		for _, p := range x.byRequiredLabel[requiredLabel] {
			if p.selector.Matches(podLabels) {
				found = append(found, p)
			}
		}
	}
	addMatches(label{})
	for key, value := range podLabels.all() {
		addMatches(label{key, value})
	}
	slices.SortFunc(found, func(a, b *PDB) int { return cmp.Compare(a.Name, b.Name) })
	return found
}
