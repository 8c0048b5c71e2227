package plan_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
)

const (
	startsFirst = "drain: {startFirst: true}"
	hasHash     = "metadata: {labels: {pod-template-hash: v1}}"
	mountsData  = "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}"
	podNotReady = `status: {conditions: [{type: Ready, status: "False"}]}`
	isLetGo     = `metadata: {annotations: {ebbtide.dev/let-go: '{"rotation":"r","pod":"web-0","hash":"v1"}'},
		ownerReferences: [{kind: ReplicaSet, name: web, uid: web, controller: false}]}`
)

// startingFirst is the due node a, a policy with drain.startFirst, and a Deployment with that spec.
func startingFirst(spec string) given {
	return given{aPolicy("p", startsFirst), aNode("a", 40), theShop(labelledWith("team: shop"))}.and(aDeployment(spec)...)
}

// aSite replaces the Deployment of aDeployment.
func aSite(layers ...string) *appsv1.Deployment {
	return overlaid(&appsv1.Deployment{}, "shop/site", layers...)
}

func TestWhichPodsStartFirst(t *testing.T) {
	withPod := func(layers ...string) given {
		return startingFirst("").and(aPod("web-0", "a", append([]string{hasHash}, layers...)...))
	}
	avoiding := func(kind, key string) string {
		return "spec: {affinity: {" + kind + ": {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " + key + ", labelSelector: {matchLabels: {app: web}}}]}}}"
	}
	service := func(name, selector string) *corev1.Service {
		return overlaid(&corev1.Service{}, name, "spec: {selector: {"+selector+"}}")
	}
	admitting := func(peer string) *networkingv1.NetworkPolicy {
		return overlaid(&networkingv1.NetworkPolicy{}, "db/in", "spec: {ingress: [{from: [{podSelector: {matchLabels: {pod-template-hash: v1}}, "+peer+"}]}]}")
	}
	for name, row := range map[string]struct {
		scene given
		// whyNot is "" for a pod that starts first.
		whyNot string
	}{
		"a Deployment's pod":               {withPod(), ""},
		"one that is let go":               {startingFirst("").and(aPod("web-0", "a", isLetGo, podNotReady)), ""},
		"a StatefulSet's":                  {withPod(controlledBy("StatefulSet", "db")), "not a Deployment's"},
		"a ReplicaSet's of another owner":  {withPod().and(overlaid(&appsv1.ReplicaSet{}, "shop/web", controlledBy("Rollout", "site"))), "not a Deployment's"},
		"not Ready":                        {withPod(podNotReady), "not Ready"},
		"not Ready, and not to be evicted": {withPod(podNotReady).and(aPolicy("p", startsFirst, "drain: {singleReplica: Block}")), ""},
		"handed over":                      {withPod(annotatedWith(`ebbtide.dev/hand-over: "true"`)), "an operator moves it"},
		"opted in":                         {withPod(annotatedWith(`ebbtide.dev/start-first: "true"`)), ""},
		"a maxSurge of 0%":                 {withPod().and(aSite(`spec: {strategy: {rollingUpdate: {maxSurge: "0%"}}}`)), "maxSurge is 0"},
		"a paused rollout":                 {withPod().and(aSite("spec: {paused: true}, status: {replicas: 2, updatedReplicas: 1}")), "halfway through a rollout"},
		"paused, with no rollout":          {withPod().and(aSite("spec: {paused: true}")), ""},
		"a shared volume":                  {withPod(mountsData).and(aVolume("data", "spec: {accessModes: [ReadWriteMany]}")), ""},
		"a volume that is not known":       {withPod(mountsData), "no volume that is known to be shared"},
		"a named ResourceClaim":            {withPod("spec: {resourceClaims: [{name: gpu, resourceClaimName: the-gpu}]}"), "same ResourceClaim, the-gpu"},
		"a selector for its node":          {withPod(onlyOnA), "only on this node"},
		"a toleration of everything":       {withPod("spec: {tolerations: [{operator: Exists}]}"), "tolerates the cordon"},
		"anti-affinity between hosts":      {withPod(avoiding("podAntiAffinity", corev1.LabelHostname)), ""},
		"affinity to its own host":         {withPod(avoiding("podAffinity", corev1.LabelHostname)), "tie its successor to the same node"},
		"an ordinary Service":              {withPod().and(service("shop/web", "app: web")), ""},
		"a Service for another app":        {withPod().and(service("shop/api", "app: api, pod-template-hash: v1")), ""},
		"a Service in another namespace":   {withPod().and(service("db/web", "app: web, pod-template-hash: v1")), ""},
		"a Service that no longer selects": {withPod().and(service("shop/web", "pod-template-hash: v1"), service("shop/web", "app: web")), ""},
		"a peer in a NetworkPolicy":        {withPod().and(admitting("namespaceSelector: {matchLabels: {team: shop}}")), "NetworkPolicy db/in selects"},
		"a peer in the policy's namespace": {withPod().and(admitting("")), ""},
		"a PDB on the hash":                {withPod().and(aPDB("v1", 1, "spec: {selector: {matchLabels: {pod-template-hash: v1}}}")), "PDB shop/v1 selects"},
	} {
		t.Run(name, func(t *testing.T) {
			s := row.scene.observed()
			checker := nodeplan.NewChecker(s, s.Rules().NodePolicy("p"), s.Nodes["a"], v1alpha1.TriggerExpired, nil, tenAM)
			outcome := checker.Check(s.Pod("shop", "web-0"))
			if (outcome.Action == nodeplan.StartFirst) != (row.whyNot == "") || !strings.Contains(outcome.WhyNotFirst, row.whyNot) {
				t.Errorf("got action %d because %q, want %q", outcome.Action, outcome.WhyNotFirst, row.whyNot)
			}
		})
	}
}

func TestWhatStartFirstLifts(t *testing.T) {
	single := startingFirst("replicas: 1").and(aPod("web-0", "a", hasHash))
	recreated := aSite("spec: {strategy: {type: Recreate}}")
	outcomeRows{
		"a PDB with no room":                       {single.and(aPDB("web", 0)), "a:starts"},
		"not one that a successor wouldn't fill":   {single.and(aPDB("web", 0, "status: {currentHealthy: 1}")), "a:PodDisruptionBudget"},
		"not two PDBs":                             {single.and(aPDB("x", 1), aPDB("y", 1)), "a:MultiplePDBs"},
		"not a PDB where it doesn't apply":         {single.and(aPDB("web", 0), recreated), "a:PodDisruptionBudget"},
		"singleReplica: Block":                     {single.and(aPolicy("p", startsFirst, "drain: {singleReplica: Block}")), "a:starts"},
		"not singleReplica where it doesn't apply": {single.and(aPolicy("p", startsFirst, "drain: {singleReplica: Block}"), recreated), "a:SingleReplica"},
		"the last Ready pod":                       {single.and(aSite("spec: {replicas: 2}")), "a:starts"},
		"not a protection":                         {single.and(aPod("web-0", "a", hasHash, isProtected)), "a:DoNotDisrupt"},
		"not an annotation that cannot be read":    {single.and(aPod("web-0", "a", hasHash, annotatedWith("ebbtide.dev/start-first: never"))), "a:UnreadableAnnotation"},
		"a pod that is let go is no bare pod":      {single.and(aPolicy("p"), aPod("web-0", "a", isLetGo)), "a:starts"},
		"hardExpiry waits for no rollout": {
			single.and(aPolicy("p", startsFirst, everyOverride), aSite("status: {replicas: 2, updatedReplicas: 1}")), "a:starts",
		},
	}.check(t)
}
