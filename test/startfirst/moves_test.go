package startfirst_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

var moveScenarios = harness.Scenarios{
	"a single replica under minAvailable 1 moves, and stays Ready":    singleReplicaMoves,
	"a pod that is let go keeps its other labels and an owner":        letGoPodKeepsTheRest,
	"successors start side by side, within maxSurge":                  successorsStayWithinMaxSurge,
	"two rotations share one maxSurge":                                rotationsShareMaxSurge,
	"the old pod stays for minReadySeconds":                           oldPodStaysForMinReadySeconds,
	"a successor avoids the node that is next":                        successorAvoidsTheNextNode,
	"the other pods move as before, with surge, and explain says why": otherPodsMoveAsBefore,
	"another rotation doesn't spend the room in a PDB":                roomInPDBIsNotSpent,
	"a replica that was broken before holds up no other":              brokenReplicaHoldsNothing,
	"a node waits for a rollout before its cordon":                    nodeWaitsForRollout,
	"a webhook that refuses the change blocks before the cordon":      refusedChangeBlocks,
	"hardExpiry waits for a successor no longer than for a PDB":       hardExpiryEndsTheWait,
}

func singleReplicaMoves(e *harness.Env) {
	app := e.AddDueNodeWithPod("single")
	e.ExpectSingleReplicaStartsFirst(app, func() {
		e.Policy("single", harness.NoReplacement)
		e.AwaitReason("single-1", "PodDisruptionBudget", "allows 0 disruptions")
		e.Policy("single", harness.NoReplacement, harness.StartingFirst, "drain: {singleReplica: Block}")
	})
}

func letGoPodKeepsTheRest(e *harness.Env) {
	m := holdMove(e, "labels", 1)
	pod := m.letGo[0]
	want := maps.Clone(m.originals[0].Labels)
	delete(want, appsv1.DefaultDeploymentUniqueLabelKey)
	if !maps.Equal(pod.Labels, want) {
		e.T.Errorf("the pod has the labels %v, want %v", pod.Labels, want)
	}
	e.Holds("the pod has its ReplicaSet as an owner that doesn't control it", func() error {
		e.Read(&pod)
		owned := len(pod.OwnerReferences) == 1 && pod.OwnerReferences[0].UID == m.originals[0].OwnerReferences[0].UID
		return harness.Want(owned && metav1.GetControllerOf(&pod) == nil, "its owners are %v", pod.OwnerReferences)
	})
	e.AwaitDrainMessage(m.node, "pod labels/"+pod.Name+" serves until its successor is available")
	e.ExpectMention(e.CLI("explain", "pod/labels/"+pod.Name), "does not hold it", "once its successor is Ready")
	m.expectFinished(1)
}

func successorsStayWithinMaxSurge(e *harness.Env) {
	e.AddNodes("surge", 2)
	app := harness.OnFirstNode("surge", "service")
	app.Replicas = 5
	app.MinAvailable = 5
	app.Annotations = harness.StartingIn("1s")
	app.Edit = harness.WithMaxSurge(2)
	e.Deploy(app)
	history := e.Record()
	e.RotateFirstNode("surge", harness.StartingFirst)
	e.ExpectSuccess("surge-1")
	expectMoved(e, history, app, 2)
}

// expectMoved wants every replica moved once, with none ever missing, and exactly that many pods too many at the peak.
func expectMoved(e *harness.Env, history *harness.History, app harness.App, surge int) {
	e.T.Helper()
	replicas := int(app.Replicas)
	e.Eventually("the app is whole", e.IsWhole(app, replicas))
	e.ExpectReadyThroughout(history, app, replicas)
	if most := history.MostRunning(app); most != replicas+surge {
		e.T.Errorf("%s had up to %d pods, want %d", app.Name, most, replicas+surge)
	}
	if made := history.PodsMade(app); made != replicas {
		e.T.Errorf("%d pods were made, want %d", made, replicas)
	}
}

func rotationsShareMaxSurge(e *harness.Env) {
	e.AddNodes("shared", 2)
	app := e.Deploy(harness.App{Name: "service", Pool: "shared", Replicas: 4, Annotations: harness.StartingIn("1s"), Edit: harness.WithMaxSurge(1)})
	e.AddNumberedNode("shared", 3)
	history := e.Record()
	e.Settle()
	e.MakeDue("shared-1", "shared-2")
	e.Policy("shared", harness.NoReplacement, harness.StartingFirst, harness.TwoAtOnce)
	e.ExpectSuccess("shared-1", "shared-2")
	e.ExpectMostOutOfService(history, 2, "shared")
	expectMoved(e, history, app, 1)
}

func oldPodStaysForMinReadySeconds(e *harness.Env) {
	const minReady = 6 * time.Second
	m := holdMove(e, "warmup", 1)
	e.Patch(m.deployment(), "spec: {minReadySeconds: %d}", int(minReady.Seconds()))
	started := time.Now()
	m.expectFinished(1)
	if after := e.Done(harness.Evict, "warmup")[0].Received.Sub(started); after < minReady {
		e.T.Errorf("the old pod was evicted %s after its successor was started, want at least %s", after, minReady)
	}
}

// The second node would be the scheduler's choice, as the third is small.
func successorAvoidsTheNextNode(e *harness.Env) {
	e.AddNodes("next", 1)
	app := e.Deploy(harness.App{Name: "service", Pool: "next", Edit: harness.RequestingCPU("1")})
	e.AddNumberedNode("next", 2)
	e.AddToPool("next", cluster.Node{Name: "next-3", Allocatable: harness.CPU("1")})
	history := e.Record()
	e.MakeDue("next-1", "next-2")
	e.Policy("next", harness.NoReplacement, harness.StartingFirst)
	e.ExpectSuccess("next-1", "next-2")
	expectMoved(e, history, app, 1)
}

func roomInPDBIsNotSpent(e *harness.Env) {
	// One app runs on the nodes of two pools, of which only the first starts successors first.
	for _, pool := range []string{"room", "plain"} {
		e.AddToPool(pool, cluster.Node{Name: pool + "-1", Labels: map[string]string{"for": "room"}})
	}
	app := e.DeployWithManualStart(harness.App{Name: "service", Namespace: "room", Replicas: 2, MinAvailable: 1, Edit: func(deployment *appsv1.Deployment) {
		harness.OnePerNode(deployment)
		deployment.Spec.Template.Spec.NodeSelector = map[string]string{"for": "room"}
	}})
	for _, name := range []string{"spare-1", "spare-2"} {
		e.AddToPool("spare", cluster.Node{Name: name, Labels: map[string]string{"for": "room"}})
	}
	e.RotateFirstNode("room", harness.StartingFirst)
	letGo := e.AwaitLetGo(app, 1)[0]
	e.RotateFirstNode("plain")
	e.AwaitDrainMessage("plain-1", "PDB room/service counts pod room/"+letGo.Name)
	e.Holds("nothing is evicted", e.NoEviction("room"))
	e.StartEveryPod(app)
	e.ExpectSuccess("room-1", "plain-1")
	if evicted := e.Done(harness.Evict, "room").Names(); evicted[0] != letGo.Name {
		e.T.Errorf("the evictions are %v, want %s first", evicted, letGo.Name)
	}
}

func brokenReplicaHoldsNothing(e *harness.Env) {
	m := deployForHeldMove(e, "broken", 1)
	e.Kubectl("cordon", m.node)
	e.Patch(m.deployment(), "spec: {replicas: 2}")
	var broken corev1.Pod
	e.Eventually("the second replica is on the other node, and older than any rotation", func() error {
		broken = e.AwaitPending(m.app, 1)[0]
		return harness.Want(broken.Spec.NodeName != "" && time.Since(broken.CreationTimestamp.Time) > time.Second, "it is not")
	})
	e.Kubectl("uncordon", m.node)
	e.RotateFirstNode("broken", harness.StartingFirst)
	for _, pod := range e.AwaitPending(m.app, 2) {
		if pod.UID != broken.UID {
			e.Must(e.TryStartPod(e.T.Context(), &pod))
		}
	}
	e.ExpectSuccess(m.node)
	e.ExpectReadyThroughout(m.history, m.app, 1)
}

func nodeWaitsForRollout(e *harness.Env) {
	m := deployForHeldMove(e, "rolling", 1)
	e.Kubectl("rollout", "restart", "deployment/service", "--namespace", "rolling")
	e.AwaitPending(m.app, 1)
	e.RotateFirstNode("rolling", harness.StartingFirst)
	e.ExpectBlocked(m.node, "Rollout", "Deployment service is in a rollout")
	m.expectFinished(1)
	e.ExpectReadyThroughout(m.history, m.app, 1)
}

func refusedChangeBlocks(e *harness.Env) {
	e.AddDueNodeWithPod("refused")
	e.WebhookOn(harness.Hook{
		Resources:  []string{"pods"},
		Operations: []registrationv1.OperationType{registrationv1.Update},
		When:       `request.namespace == "refused"`,
		Timeout:    30 * time.Second,
	}, func(*admissionv1.AdmissionRequest) *metav1.Status {
		return harness.Deny(http.StatusBadRequest, "labels are frozen")
	})
	e.Policy("refused", harness.StartingFirst)
	e.ExpectBlocked("refused-1", "CannotStartFirst", "labels are frozen")
}

func hardExpiryEndsTheWait(e *harness.Env) {
	m := holdMove(e, "forced", 1, harness.HardExpired("forced", "PodDisruptionBudgets"), "drain: {timeout: 10s}")
	e.AwaitGone(m.node)
	m.expectFinished(1)
	e.ExpectNames(e.Done(harness.Evict, "forced"), m.originals[0].Name)
}

// otherApps has a Deployment for each reason why a pod doesn't start first.
var otherApps = map[string]struct {
	why  string
	edit func(*appsv1.Deployment)
}{
	"recreated": {"strategy is Recreate", func(d *appsv1.Deployment) { d.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }},
	"no-surge":  {"maxSurge is 0", harness.WithMaxSurge(0)},
	"opted-out": {"annotation ebbtide.dev/start-first", func(d *appsv1.Deployment) {
		d.Spec.Template.Annotations = map[string]string{v1alpha1.AnnotationStartFirst: "false"}
	}},
	"one-per-zone": {"anti-affinity", func(d *appsv1.Deployment) {
		harness.OnePerNode(d)
		d.Spec.Template.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = corev1.LabelTopologyZone
	}},
	"with-volume": {"volume others-data can be on only one node", func(d *appsv1.Deployment) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
		d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	}},
	"served":     {"Service others/canary selects on its label", nil},
	"firewalled": {"NetworkPolicy others/canary selects on its label", nil},
}

const otherVolume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: others-data}
spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: disk.test.ebbtide.dev, volumeHandle: data}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: others, name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: others-data}`

// hashSelectors takes the hash of the app served.
const hashSelectors = `
apiVersion: v1
kind: Service
metadata: {namespace: others, name: canary}
spec: {selector: {app: served, pod-template-hash: %q}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {namespace: others, name: canary}
spec: {podSelector: {matchLabels: {app: firewalled}, matchExpressions: [{key: pod-template-hash, operator: Exists}]}}`

func otherPodsMoveAsBefore(e *harness.Env) {
	e.AddToPool("others", cluster.Node{Name: "others-1", Zone: "a"})
	e.AddNamespace("others")
	e.Apply(otherVolume)
	first := e.Deploy(harness.App{Name: "first", Pool: "others"})
	original := e.FirstPod(first)
	for name, other := range otherApps {
		e.Deploy(harness.App{Name: name, Pool: "others", Edit: other.edit})
	}
	served := e.FirstPod(harness.App{Name: "served", Pool: "others"})
	e.Apply(hashSelectors, served.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	e.AddToPool("others", cluster.Node{Name: "others-2", Zone: "a"})
	history := e.Record()

	e.CloseWindow("others")
	e.RotateFirstNode("others", harness.StartingFirst, harness.WithSurge, "windows: [others]")
	share := fmt.Sprintf("first for 1 of %d pods", len(otherApps)+1)
	explanation := e.CLI("explain", "node/others-1")
	e.ExpectMention(explanation, share)
	for name, other := range otherApps {
		e.ExpectMention(explanation, "Deployment others/"+name, other.why)
	}
	e.ExpectMention(e.CLI("explain", "pod/others/"+served.Name), "does not start first: Service others/canary")
	e.ExpectMention(e.CLI("forecast", "-o", "json"), share, "strategy is Recreate")

	e.OpenWindow("others")
	e.ExpectSuccess("others-1")
	expectMoved(e, history, first, 1)
	e.ExpectNames(e.Done(harness.PatchPod, "others"), original.Name)
	var stoodInFor []string
	for _, placeholder := range history.Placeholders("others") {
		stoodInFor = append(stoodInFor, placeholder.Annotations["ebbtide.dev/stands-in-for"])
	}
	slices.Sort(stoodInFor)
	if stoodInFor = slices.Compact(stoodInFor); len(stoodInFor) != len(otherApps) || slices.Contains(stoodInFor, "others/"+original.Name) {
		e.T.Errorf("placeholders stood in for %v, want one for each pod but %s", stoodInFor, original.Name)
	}
}
