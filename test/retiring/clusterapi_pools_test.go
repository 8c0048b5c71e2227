package retiring_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

const capiOneUnavailable = "budget: {maxUnavailable: 1}"

// In each scenario Cluster API is changing the pool itself, or is failing to fill it.
func TestClusterAPIPoolsThatChange(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.GrantStartFirst()
	e.StartController()
	m := startCAPI(e, e.Cluster)
	e.Together(harness.Scenarios{
		"a MachineSet that makes no Machines loses only one":   m.noMachinesAreMade,
		"nodes wait for the successor of an unhealthy Machine": m.healthCheckRemovesANode,
		"nodes wait for the successor of a deleted Machine":    m.someoneDeletesAMachine,
		"a Machine deleted during surge stays cordoned":        m.machineIsDeletedDuringSurge,
		"old nodes are left to a RollingUpdate":                m.rollingUpdateIsUnderWay,
		"a RollingUpdate makes no node due for drift":          m.rollingUpdateIsNoDrift,
		"a changed OnDelete template is held, and rolled out":  m.changedTemplateIsRolledOutByEbbtide,
	})
}

func (m capiManagement) noMachinesAreMade(e *harness.Env) {
	pool := m.addPool(e, cluster.MachineDeployment{Name: "stalled", Replicas: 4})
	set := pool.machineSetOf("stalled-1")
	pool.pauseMachineSet(set)
	history := e.Record()
	e.Rotate("stalled", byClusterAPI, capiOneUnavailable, "recovery: {timeout: 3s, maxFailures: 10}")
	e.ExpectEnd("stalled", v1alpha1.PhaseFailed, "RecoveryTimeout")
	breaker := e.ExpectBreaker("stalled", "replacement")

	// From here on a replacement must have the time to come.
	e.Policy("stalled", byClusterAPI, capiOneUnavailable)
	e.Delete(breaker)
	left := e.Nodes("stalled")
	if len(left) != 3 {
		e.T.Fatalf("%d of 4 nodes are left, want 3", len(left))
	}
	for _, node := range left {
		e.AwaitReason(node.Name, "MaxUnavailable", set.GetName())
	}
	e.Holds("no further node goes", e.InService(left[0].Name, left[1].Name, left[2].Name))

	e.Patch(set, "metadata: {annotations: {cluster.x-k8s.io/paused: null}}")
	e.AwaitDone(2, harness.Retire, "stalled")
	if most := history.MostOutOfService("stalled"); most != 1 {
		e.T.Errorf("%d nodes were out of service at once, want 1", most)
	}
}

func (m capiManagement) healthCheckRemovesANode(e *harness.Env) {
	pool := m.addPool(e, cluster.MachineDeployment{Name: "checked", Replicas: 3})
	pool.HoldBoots()
	e.Must(e.SetNodeReady(e.T.Context(), "checked-3", false))
	e.Apply(`
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata: {namespace: checked, name: checked}
spec:
  clusterName: checked
  selector: {matchLabels: {pool: checked}}
  checks:
    unhealthyNodeConditions: [{type: Ready, status: "False", timeoutSeconds: 1}]`)
	pool.firstNodeWaitsForSuccessorOf("checked-3")
}

func (m capiManagement) someoneDeletesAMachine(e *harness.Env) {
	pool := m.addPool(e, cluster.MachineDeployment{Name: "thinned", Replicas: 3})
	pool.HoldBoots()
	e.Delete(pool.machineOf("thinned-3"))
	pool.firstNodeWaitsForSuccessorOf("thinned-3")
}

// firstNodeWaitsForSuccessorOf shows that POOL-1 stays while a Machine boots in place of a lost node, and then goes.
func (p capiPool) firstNodeWaitsForSuccessorOf(lost string) {
	e := p.workload
	e.T.Helper()
	due := p.name + "-1"
	e.AwaitGone(lost)
	set := p.machineSetOf(due).GetName()
	e.MakeDue(due)
	e.Policy(p.name, byClusterAPI, capiOneUnavailable)
	e.ExpectBlocked(due, "MaxUnavailable", set)
	e.Must(harness.Mentions(e.CLI("explain", "node/"+due), "MaxUnavailable", set))
	p.ResumeBoots()
	e.AwaitPhase(due, v1alpha1.PhaseSucceeded)
}

func (m capiManagement) machineIsDeletedDuringSurge(e *harness.Env) {
	// With one node there is no room for a placeholder, so the surge lasts.
	pool := m.addPool(e, cluster.MachineDeployment{Name: "snatched", Replicas: 1})
	app := e.Deploy(harness.OnFirstNode("snatched", "service"))
	pod := e.FirstPod(app)
	pool.HoldBoots()
	pool.HoldTerminations()
	history := e.Record()
	e.Rotate("snatched", byClusterAPI, harness.WithSurge)
	e.AwaitPhase("snatched-1", v1alpha1.PhaseSurging)
	e.AwaitPlaceholders("snatched", 1)

	e.Delete(pool.machineOf("snatched-1"))
	e.AwaitDeleted(pod)
	e.ExpectEnd("snatched-1", v1alpha1.PhaseRolledBack, "NodeGone")
	e.Holds("the node stays cordoned", neverUncordoned(history, "snatched-1"))
	pool.ResumeTerminations()
	e.AwaitGone("snatched-1")
	e.Must(neverUncordoned(history, "snatched-1")())
	e.Must(e.Writes().Of(harness.Evict, harness.Retire).On("snatched").None())
}

// changeTemplate gives the MachineDeployment a new revision, and returns once Cluster API has marked the old nodes.
func (p capiPool) changeTemplate() {
	e := p.workload
	e.T.Helper()
	p.management.Patch(p.object("MachineDeployment", p.name), "spec: {template: {spec: {bootstrap: {dataSecretName: another}}}}")
	outdated := func(taint corev1.Taint) bool { return taint.Key == "node.cluster.x-k8s.io/outdated-revision" }
	e.Eventually("every node is marked as outdated", func() error {
		for _, node := range e.Nodes(p.name) {
			if !slices.ContainsFunc(node.Spec.Taints, outdated) {
				return fmt.Errorf("%s has the taints %v", node.Name, node.Spec.Taints)
			}
		}
		return nil
	})
}

func (m capiManagement) rollingUpdateIsUnderWay(e *harness.Env) {
	pool := m.addPool(e, cluster.MachineDeployment{Name: "rolling", Replicas: 2})
	pool.HoldBoots()
	pool.changeTemplate()
	// The budget has room for both nodes, so that only the rollout can be what holds them.
	old := e.Rotate("rolling", byClusterAPI, "budget: {maxConcurrent: 2, maxUnavailable: 3}")
	for _, node := range old {
		e.ExpectBlocked(node, "Rollout")
	}
	e.Must(harness.Mentions(e.CLI("explain", "node/rolling-1"), "Rollout"))
	if reasons := capiForecastReasons(e, "rolling-1"); !slices.Contains(reasons, "Rollout") {
		e.T.Errorf("the forecast gives rolling-1 the reasons %v, want Rollout among them", reasons)
	}

	pool.ResumeBoots()
	e.AwaitGone(old...)
	e.Must(e.Untouched("rolling")())
}

// capiForecastReasons returns all that the forecast says holds the node now.
func capiForecastReasons(e *harness.Env, name string) []string {
	e.T.Helper()
	var forecast struct {
		Nodes []struct {
			Name                     string
			Blockers, AssumedToClear []v1alpha1.Blocker
		}
	}
	e.Must(json.Unmarshal([]byte(e.CLI("forecast", "--for=1d", "--output=json")), &forecast))
	var reasons []string
	for _, node := range forecast.Nodes {
		if node.Name != name {
			continue
		}
		for _, blocker := range slices.Concat(node.Blockers, node.AssumedToClear) {
			reasons = append(reasons, blocker.Reason)
		}
	}
	return reasons
}
