package draining_test

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func TestABlockedNodeIsPassedOverUncordoned(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.StartController()
	protects := func(key, value string) func(*harness.Env) {
		return func(e *harness.Env) {
			pool, _, _ := strings.Cut(key, ".")
			e.Pool(pool, 2)
			app := harness.OnFirstNode(pool, "web")
			app.Annotations = map[string]string{key: value}
			pod := e.DeployOne(app)
			expectPassedOver(e, app.Pool, "DoNotDisrupt", pod.Name, key)
			e.Patch(pod, "metadata: {annotations: {%q: null}}", key)
			e.AwaitGone(app.Node)
		}
	}
	e.Together(harness.Scenarios{
		"a PDB with no room": func(e *harness.Env) {
			e.Pool("tight", 2)
			app := harness.OnFirstNode("tight", "web")
			app.MinAvailable = 1
			pod := e.DeployOne(app)
			expectPassedOver(e, "tight", "PodDisruptionBudget", pod.Name, "PDB tight/web")
			e.Patch(harness.Named[policyv1.PodDisruptionBudget]("tight/web"), "spec: {minAvailable: 0}")
			e.AwaitGone("tight-1")
		},
		"two PDBs on one pod": func(e *harness.Env) {
			e.Pool("twice", 2)
			app := e.Deploy(harness.OnFirstNode("twice", "web"))
			e.AddPDB("first", app, 0)
			second := e.AddPDB("second", app, 0)
			expectPassedOver(e, "twice", "MultiplePDBs", e.FirstPod(app).Name, "twice/first", "twice/second")
			e.Delete(second)
			e.AwaitGone("twice-1")
		},
		"Ebbtide's annotation":        protects(v1alpha1.AnnotationDoNotDisrupt, "true"),
		"Karpenter's annotation":      protects("karpenter.sh/do-not-disrupt", "true"),
		"the autoscaler's annotation": protects("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
		"a pod that nothing would recreate": func(e *harness.Env) {
			e.Pool("bare", 2)
			e.RunPod(harness.OnFirstNode("bare", "web"))
			expectPassedOver(e, "bare", "BarePod", "bare/web")
			e.Policy("bare", "drain: {barePods: Evict}")
			e.AwaitGone("bare-1")
			e.ExpectNames(e.Done(harness.Evict, "bare"), "web")
		},
		"the pod of a running Job": func(e *harness.Env) {
			e.Pool("batch", 2)
			app := harness.OnFirstNode("batch", "web")
			pod := e.RunJob(app)[0]
			expectPassedOver(e, "batch", "JobPod", pod.Name)
			e.Policy("batch", "drain: {jobPods: Evict}")
			e.AwaitGone("batch-1")
		},
		"a node that a person cordoned first is never uncordoned": func(e *harness.Env) {
			e.Pool("taken", 2)
			e.Kubectl("cordon", "taken-1")
			// A person's request would take the node all the same, so age makes these due.
			e.OpenWindow("taken")
			e.Policy("taken", "{windows: [taken], expireAfter: 1s, budget: {maxUnavailable: 2, maxPerWindow: 2}}")
			expectOnlySecondGoes(e, "taken", "OutOfService", "cordoned")
			e.Delete(harness.Named[v1alpha1.NodeRotationPolicy]("taken"))
			e.Holds("the node is never written to", func() error {
				return e.Writes().Where(func(r harness.Request) bool { return r.Resource == "nodes" && r.Name == "taken-1" }).None()
			})
		},
	})
}

// expectPassedOver makes both nodes of the pool due, and shows that only the second goes.
func expectPassedOver(e *harness.Env, pool, reason string, mentions ...string) {
	e.T.Helper()
	e.Rotate(pool, "budget: {maxUnavailable: 2}")
	expectOnlySecondGoes(e, pool, reason, mentions...)
}

// expectOnlySecondGoes shows that of the pool's two due nodes the first waits for the reason, and the second goes.
func expectOnlySecondGoes(e *harness.Env, pool, reason string, mentions ...string) {
	e.T.Helper()
	e.ExpectMention(e.AwaitBlocked(pool, pool+"-1", reason).Message, mentions...)
	e.AwaitPhase(pool+"-2", v1alpha1.PhaseSucceeded)
	e.Holds("the blocked node is left alone", e.Untouched(pool+"-1"))
	e.Must(e.Destructive().Of(harness.Evict).On(pool).None())
}

func TestDraining(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.StartController()
	e.Together(harness.Scenarios{
		"a person's uncordon cancels the drain, which never counts as done": func(e *harness.Env) {
			drain := e.StallDrain("cancel")
			e.Kubectl("uncordon", drain.Node)
			drain.ExpectRollBack("Cancelled")
			e.AwaitBlocked("cancel", drain.Node, "BackOff")
		},
		"keep-cordoned outlasts a roll-back": func(e *harness.Env) {
			drain := e.StallDrain("kept")
			e.Annotate(harness.Node(drain.Node), v1alpha1.AnnotationKeepCordoned, "true")
			e.Pause("kept", "kept")
			e.ExpectEnd(drain.Node, v1alpha1.PhaseRolledBack, "Paused")
			drain.ExpectNoFurtherEviction()
			node := harness.Get[corev1.Node](e, drain.Node)
			if !node.Spec.Unschedulable || len(harness.Marks(node)) > 0 {
				e.T.Errorf("cordoned: %t, marks: %v; want the cordon alone", node.Spec.Unschedulable, harness.Marks(node))
			}
		},
		"a drain that times out after evicting is rolled back, and counts towards the breaker": func(e *harness.Env) {
			drain := e.StallDrain("slow")
			e.AwaitDrainMessage(drain.Node, "PDB slow/web")
			e.Policy("slow", "{drain: {timeout: 1s}, recovery: {maxFailures: 1}}")
			e.ExpectEnd(drain.Node, v1alpha1.PhaseRolledBack, "DrainTimeout", "PDB slow/web")
			e.AwaitHandedBack(drain.Node)
			e.ExpectBreaker("slow")
			e.AwaitBlocked("slow", drain.Node, "BackOff")
		},
		"critical pods go last and a DaemonSet's stay":       criticalPodsGoLast,
		"the node is retired only once its volumes detach":   volumesDetachFirst,
		"the slot is held until the evicted pods are Ready":  slotIsHeldForRecovery,
		"the breaker stops a pool whose nodes cannot return": breakerStopsThePool,
		"a pod that tolerates the cordon is evicted only once": func(e *harness.Env) {
			e.Pool("sticky", 1)
			e.Deploy(harness.App{Name: "web", Pool: "sticky", Edit: harness.ToleratingEverything})
			e.RotateUntilGone("sticky")
			if evicted := e.Done(harness.Evict, "sticky"); len(evicted) != 1 {
				e.T.Errorf("the controller evicted %v, want only the pod that was there", evicted)
			}
		},
	})
}

func criticalPodsGoLast(e *harness.Env) {
	e.Pool("order", 2)
	app := harness.OnFirstNode("order", "web")
	app.Annotations = harness.StayingTerminating()
	ordinary := e.DeployOne(app)
	critical := e.DeployOne(harness.App{Name: "dns", Pool: "order", Node: "order-1", Edit: func(deployment *appsv1.Deployment) {
		deployment.Spec.Template.Spec.PriorityClassName = "system-cluster-critical"
	}})
	e.RunDaemonSet(harness.App{Name: "logs", Pool: "order"})

	e.MakeDue("order-1")
	e.Policy("order")
	e.AwaitDone(1, harness.Evict, "order")
	e.Holds("the critical pod waits for the other to stop", e.HasDone(1, harness.Evict, "order"))
	e.ForceDelete(ordinary)
	e.AwaitGone("order-1")
	e.ExpectNames(e.Done(harness.Evict, "order"), ordinary.Name, critical.Name)
}

func volumesDetachFirst(e *harness.Env) {
	e.Pool("disk", 2)
	app := harness.OnFirstNode("disk", "web")
	e.AddNamespace("disk")
	e.Apply(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: data}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: test.ebbtide.dev, volumeHandle: data}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, namespace: disk}
spec: {volumeName: data, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: data}
spec: {attacher: test.ebbtide.dev, nodeName: disk-1, source: {persistentVolumeName: data}}`)
	app.Edit = mountingData
	e.Deploy(app)

	e.MakeDue("disk-1")
	e.Policy("disk")
	e.AwaitDrainMessage("disk-1", "detach: data")
	e.Holds("the node is not retired", e.HasDone(0, harness.Retire, "disk"))
	e.Delete(harness.Named[storagev1.VolumeAttachment]("data"))
	e.AwaitGone("disk-1")
}

func slotIsHeldForRecovery(e *harness.Env) {
	e.Pool("mend", 2)
	app := harness.OnFirstNode("mend", "web")
	e.Label(harness.Node("mend-1"), "fast", "true")
	app.Edit = func(deployment *appsv1.Deployment) { deployment.Spec.Template.Spec.NodeSelector["fast"] = "true" }
	e.Deploy(app)
	e.MakeDue("mend-1")
	e.Policy("mend")
	e.AwaitPhase("mend-1", v1alpha1.PhaseRecovering)
	e.MakeDue("mend-2")
	e.Eventually("the replacement has come", e.InService("mend-3"))
	e.Holds("the next node waits for the pod", e.Untouched("mend-2"))
	e.Label(harness.Node("mend-3"), "fast", "true")
	e.AwaitGone("mend-2")
}

func breakerStopsThePool(e *harness.Env) {
	group := e.Pool("cloud", 6)
	group.StopReplacing()
	e.Rotate("cloud", "{recovery: {timeout: 1s, maxFailures: 2}}")
	// A missing replacement trips the breaker before maxFailures, so each resume costs one more node.
	for _, lost := range []int{1, 2} {
		breaker := e.ExpectBreaker("cloud", "replacement")
		e.AwaitBlocked("cloud", "", "Paused")
		e.Holds("no further node is lost", e.HasDone(lost, harness.Cordon, "cloud"))
		if lost == 1 {
			e.AwaitEvent("NodeRotationPolicy", "cloud", "BreakerTripped")
			e.AwaitMetric(1, "ebbtide_breaker_tripped", "policy=cloud")
			e.CLI("resume", breaker.Name)
		}
	}
}
