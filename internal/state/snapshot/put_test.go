package snapshot

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

func randomObject(t *testing.T, r *rand.Rand) policy.Object {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	name := pick("a", "b", "c")
	namespaced := fmt.Sprintf("metadata: {name: %s, namespace: %s, uid: %s}", name, pick("shop", "lab"), pick("u1", "u2"))
	switch r.IntN(8) {
	case 0:
		return from(t, &corev1.Node{}, "metadata: {name: "+name+"}")
	case 1:
		return from(t, &corev1.Namespace{}, "metadata: {name: "+pick("shop", "lab")+"}")
	case 2:
		return from(t, &corev1.PersistentVolume{}, fmt.Sprintf("metadata: {name: %s}, spec: {claimRef: {name: %[1]s%s}}, status: {phase: %s}", name, pick("1", "2"), pick("Bound", "Released")),
			pick("", "spec: {nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: node, operator: In, values: ["+pick("a", "b", "a, b")+"]}]}]}}}"))
	case 3, 4:
		return from(t, &policyv1.PodDisruptionBudget{}, namespaced, "status: {disruptionsAllowed: "+pick("0", "1")+"}", "spec: {selector: "+pick("null", "{}", "{matchLabels: {app: web}}",
			`{matchLabels: {app: web, tier: ""}}`, "{matchExpressions: [{key: app, operator: NotIn, values: [web]}]}")+"}")
	}
	return from(t, &corev1.Pod{}, namespaced,
		pick("", "spec: {nodeName: a}", "spec: {nodeName: b}"),
		pick("", "metadata: {labels: {app: web}}", `metadata: {labels: {app: web, tier: ""}}`, "metadata: {labels: {app: db}}"),
		pick("", "metadata: {ownerReferences: [{kind: ReplicaSet, uid: "+pick("r1", "r2")+", controller: true}]}"),
		pick("", "", `metadata: {deletionTimestamp: "2027-01-04T10:00:00Z"}`),
		pick("", "status: {phase: Failed}", `status: {phase: Running, conditions: [{type: Ready, status: "True"}]}`))
}

// indexes prints every index, so that a stale entry shows as well as a missing one.
func indexes(s *Snapshot) string {
	lines := []string{fmt.Sprint(s.podCounts, len(s.localVolumes.byLabel), len(s.localVolumes.byVolume), len(s.volumeOfClaim), slices.Sorted(maps.Keys(s.Nodes)), len(s.groups)-len(s.freeGroups))}
	for name, volume := range s.volumes {
		lines = append(lines, fmt.Sprint("volume ", name, *volume, s.volumeOfClaim[volume.Claim] == volume))
	}
	for name := range s.podsByNode {
		lines = append(lines, "node "+name)
		pods, groups := s.GroupsOn(name)
		for i, p := range pods {
			group := s.Group(groups[i])
			isCurrent := p == s.Pod(p.Namespace, p.Name)
			lines = append(lines, fmt.Sprint("node ", name, " has ", p.Key(), p.UID, isCurrent, p.Shape == group.Shape, group.Space == s.Namespace(p.Namespace)))
		}
	}
	for ns := range s.Namespaces() {
		lines = append(lines, fmt.Sprint(ns.Name, ns.Known, len(ns.groups), slices.Sorted(maps.Keys(ns.Removable))))
		for i, pod := range ns.pods {
			lines = append(lines, fmt.Sprint(ns.Name, " has pod ", i, pod.Name))
		}
		for required := range ns.pdbs.byRequiredLabel {
			lines = append(lines, fmt.Sprint(ns.Name, " has PDBs for ", required))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func checkPDBs(t *testing.T, s *Snapshot, live map[string]policy.Object) {
	for ns := range s.Namespaces() {
		for pod := range ns.Pods() {
			var got, want []string
			for _, pdb := range s.GroupOf(pod.Shape).PDBs() {
				got = append(got, fmt.Sprint(pdb.Name, pdb.Allowed))
			}
			for _, object := range live {
				if pdb, ok := object.(*policyv1.PodDisruptionBudget); ok && pdb.Namespace == ns.Name {
					if selector, _ := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); selector.Matches(labels.Set(pod.Labels.Unpack())) {
						want = append(want, fmt.Sprint(pdb.Name, pdb.Status.DisruptionsAllowed))
					}
				}
			}
			slices.Sort(want)
			if !slices.Equal(got, want) {
				t.Fatalf("pod %s has PDBs %v, want %v", pod.Key(), got, want)
			}
		}
	}
}

func TestIndexesMatchARebuildAfterAnyChanges(t *testing.T) {
	now := at("10:00:00")
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			s := New(now)
			live := map[string]policy.Object{}
			for step := range 150 {
				object := randomObject(t, r)
				if r.IntN(5) < 2 {
					s.Remove(object, now)
					delete(live, ruleKey(object))
				} else {
					s.Put(object, now)
					live[ruleKey(object)] = object
				}
				rebuilt := New(now)
				for _, object := range live {
					rebuilt.Put(object, now)
				}
				if got, want := indexes(s), indexes(rebuilt); got != want {
					t.Fatalf("after step %d:\n%s\nrebuilt:\n%s", step, got, want)
				}
				checkPDBs(t, s, live)
			}
		})
	}
}

func TestOnlyWhatADecisionDependsOnIsAChange(t *testing.T) {
	const rule = "metadata: {name: x, uid: x, generation: 1}"
	for name, row := range map[string]struct {
		object     policy.Object
		base, edit string
		want       ChangeKind
	}{
		"a heartbeat":             {&corev1.Node{}, "status: {conditions: [{type: Ready}]}", `status: {conditions: [{type: Ready, lastHeartbeatTime: "2027-01-04T10:00:00Z"}]}`, Unchanged},
		"a cordon":                {&corev1.Node{}, "", "spec: {unschedulable: true}", NodeChanged},
		"a running pod's noise":   {&corev1.Pod{}, "", `metadata: {resourceVersion: "2", annotations: {a: b}}, status: {message: hello}`, Unchanged},
		"a finished pod's write":  {&corev1.Pod{}, failedPod, `metadata: {resourceVersion: "2"}`, PodChanged},
		"a Deployment's status":   {&appsv1.Deployment{}, "", "status: {replicas: 3, updatedReplicas: 3}", Unchanged},
		"the start of a rollout":  {&appsv1.Deployment{}, "", "status: {replicas: 3, updatedReplicas: 1}", OtherChanged},
		"a PDB's room":            {&policyv1.PodDisruptionBudget{}, "", "status: {disruptionsAllowed: 1}", PDBChanged},
		"a team window":           {&corev1.Namespace{}, "", "metadata: {annotations: {ebbtide.dev/window: w}}", NamespaceChanged},
		"a policy's status":       {&v1alpha1.NodeRotationPolicy{}, rule, "status: {due: 1}", Unchanged},
		"a policy's spec":         {&v1alpha1.PodCleanupPolicy{}, rule, "metadata: {generation: 2}", PodRulesChanged},
		"a copy edited in a file": {&v1alpha1.NodeRotationPolicy{}, rule, "spec: {expireAfter: 1d}", NodeRulesChanged},
		"a pause made again":      {&v1alpha1.DisruptionPause{}, rule, "metadata: {uid: other}", NodeRulesChanged},
	} {
		s := New(at("10:00:00"))
		s.Put(from(t, row.object, row.base), s.Since)
		if got := s.Put(from(t, row.object.DeepCopyObject().(policy.Object), row.edit), s.Since); got.Kind != row.want {
			t.Errorf("%s: got change %d, want %d", name, got.Kind, row.want)
		}
	}
}

func TestAReaderTakesOverOnlyTimersOfTheCurrentSpec(t *testing.T) {
	for observed, want := range map[string]string{"2": "09:00:00", "1": "10:00:00"} {
		s := New(at("10:00:00"))
		s.Put(from(t, &corev1.Node{}, "metadata: {name: a}"), s.Since)
		s.Put(from(t, &v1alpha1.NodeRotationPolicy{}, "metadata: {name: p, generation: 2}, spec: {allNodes: true, empty: {after: 1m}}",
			`status: {observedGeneration: `+observed+`, emptyNodes: [{node: a, since: "2027-01-04T09:00:00Z"}]}`), s.Since)
		s.AdoptStatus(s.Since)
		since, empty := s.EmptySince(s.Nodes["a"], s.Rules().NodePolicy("p"))
		if !empty || !since.Equal(at(want)) {
			t.Errorf("with the status of generation %s: empty since %v, want %s", observed, since, want)
		}
	}
}
