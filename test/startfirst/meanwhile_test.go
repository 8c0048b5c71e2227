package startfirst_test

import (
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

var meanwhileScenarios = harness.Scenarios{
	"a rollout": func(e *harness.Env) {
		m := holdMove(e, "rollout", 3)
		e.Kubectl("rollout", "restart", "deployment/service", "--namespace", "rollout")
		e.AwaitLetGo(m.app, 0)
		e.AwaitDrainMessage(m.node, "waiting for the rollout of Deployment rollout/service")
		m.expectFinished(3)
		e.ExpectReadyThroughout(m.history, m.app, 3)
	},
	"scaling up": func(e *harness.Env) {
		m := holdMove(e, "up", 1)
		e.Patch(m.deployment(), "spec: {replicas: 2}")
		pending := e.AwaitPending(m.app, 2)
		e.Must(e.TryStartPod(e.T.Context(), &pending[0]))
		e.AwaitReady(m.app, 2)
		e.Holds("the old pod serves while the Deployment lacks one", e.NoEviction("up"))
		m.expectFinished(2)
	},
	"scaling down": func(e *harness.Env) {
		m := holdMove(e, "down", 3)
		e.Patch(m.deployment(), "spec: {replicas: 2}")
		m.expectFinished(2)
		e.ExpectReadyThroughout(m.history, m.app, 2)
	},
	"scaling down below what the PDB wants": func(e *harness.Env) {
		m := deployForHeldMove(e, "below", 2)
		e.AddPDB("service", m.app, 2)
		m.rotate()
		e.Patch(m.deployment(), "spec: {replicas: 1}")
		e.StartEveryPod(m.app)
		e.ExpectFirstAttempt(m.node, v1alpha1.PhaseRolledBack, "PodDisruptionBudget", "allows 0 disruptions")
		e.Eventually("the app is whole", e.IsWhole(m.app, 1))
		e.ExpectReadyThroughout(m.history, m.app, 1)
	},
	// The PDB would never let the last pod be evicted.
	"scaling to zero": func(e *harness.Env) {
		m := deployForHeldMove(e, "zero", 1)
		e.AddPDB("service", m.app, 1)
		m.rotate()
		e.Patch(m.deployment(), "spec: {replicas: 0}")
		m.expectFinished(0)
	},
	// With no metrics, an HPA still brings the replicas within its bounds.
	"an HPA": func(e *harness.Env) {
		m := holdMove(e, "hpa", 2)
		e.Kubectl("autoscale", "deployment/service", "--namespace", "hpa", "--min=4", "--max=9")
		e.AwaitPending(m.app, 4)
		m.expectFinished(4)
		e.ExpectReadyThroughout(m.history, m.app, 2)
		if made := m.history.PodsMade(m.app); made != 4 {
			e.T.Errorf("%d pods were made, want 4", made)
		}
	},
	"the Deployment's deletion": func(e *harness.Env) {
		m := holdMove(e, "deleted", 3)
		e.Delete(m.deployment())
		m.expectFinished(0)
	},
	"a successor that crashes": func(e *harness.Env) {
		m := holdMove(e, "crash", 1)
		crashed := e.AwaitPending(m.app, 1)[0]
		e.Kubectl("patch", "pod", crashed.Name, "--namespace", "crash", "--subresource=status", "--patch", `{"status":{"phase":"Failed"}}`)
		e.AwaitPending(m.app, 1)
		e.Holds("the old pod stays", e.NoEviction("crash"))
		e.ForceDelete(&crashed)
		m.expectFinished(1)
		e.ExpectReadyThroughout(m.history, m.app, 1)
	},
	"the old pod's deletion": func(e *harness.Env) {
		m := holdMove(e, "lost", 1)
		e.Delete(&m.letGo[0])
		m.expectFinished(1)
		if made := m.history.PodsMade(m.app); made != 1 {
			e.T.Errorf("%d pods were made, want 1", made)
		}
	},
	"the old pod's failure": func(e *harness.Env) {
		m := holdMove(e, "failed", 1, "retire: {method: External}")
		failed := &m.letGo[0]
		e.FinishPod(failed, corev1.PodFailed)
		e.AwaitPhase(m.node, v1alpha1.PhaseRetiring)
		e.Pause("failed", "failed")
		e.AwaitObject("the failed pod has its label back", failed, func() error {
			return harness.Want(!harness.IsLetGo(failed) && len(failed.OwnerReferences) == 1, "it has %v and %v", failed.Labels, failed.OwnerReferences)
		})
	},
}

var quotaScenarios = harness.Scenarios{
	"a quota that refuses the successor": func(e *harness.Env) {
		m := deployForHeldMove(e, "quota", 1)
		limitPods(e, "quota", 1)
		e.RotateFirstNode("quota", harness.StartingFirst)
		e.AwaitDrainMessage(m.node, "exceeded quota: pods")
		e.ExpectFirstAttempt(m.node, v1alpha1.PhaseRolledBack, "SuccessorRefused", "exceeded quota: pods")
		m.expectUndone()
		e.AwaitReason(m.node, "SuccessorRefused", "exceeded quota: pods")
	},
	// The second ReplicaSet is refused for so long that it would not try again within the drain's patience.
	"a quota with room for one successor at a time": func(e *harness.Env) {
		e.AddNodes("tight", 2)
		var apps []harness.App
		for i := range 2 {
			app := harness.OnFirstNode("tight", fmt.Sprint("service", i))
			apps = append(apps, e.DeployWithManualStart(app))
		}
		limitPods(e, "tight", 3)
		history := e.Record()
		e.RotateFirstNode("tight", harness.StartingFirst)
		e.AwaitDrainMessage("tight-1", "exceeded quota: pods")
		awaitLongBackOff(e, "tight")
		for _, app := range apps {
			e.StartEveryPod(app)
		}
		e.ExpectSuccess("tight-1")
		for _, app := range apps {
			e.Eventually("the app is whole", e.IsWhole(app, 1))
			e.ExpectReadyThroughout(history, app, 1)
		}
	},
}

func limitPods(e *harness.Env, namespace string, pods int) {
	e.T.Helper()
	e.Apply("apiVersion: v1\nkind: ResourceQuota\nmetadata: {namespace: %s, name: pods}\nspec: {hard: {pods: %d}}", namespace, pods)
	quota := harness.Named[corev1.ResourceQuota](namespace + "/pods")
	e.AwaitObject("the quota has counted the pods", quota, func() error { return harness.Want(len(quota.Status.Used) > 0, "it has not") })
}

// awaitLongBackOff waits until a ReplicaSet, whose delay doubles from 5 ms, will not try again for 20 seconds.
func awaitLongBackOff(e *harness.Env, namespace string) {
	e.T.Helper()
	e.Eventually("the attempts to create a pod are far apart", func() error {
		events, err := e.Audit()
		e.Must(err)
		var attempts []time.Time
		for _, event := range events {
			if event.Namespace == namespace && event.Resource == "pods" && event.Code == http.StatusForbidden {
				attempts = append(attempts, event.Received)
			}
		}
		last := len(attempts) - 1
		return harness.Want(last > 0 && attempts[last].Sub(attempts[last-1]) > 8*time.Second, "there have been %d", len(attempts))
	})
}
