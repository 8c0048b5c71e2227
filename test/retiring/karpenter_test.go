package retiring_test

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func TestKarpenter(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.RunKarpenter()
	e.GrantStartFirst()
	e.StartController()
	e.Together(staticNodePoolScenarios, harness.Scenarios{
		"surge brings each new node before the first eviction": surgeReplacesSixNodes,
		"a successor that starts first brings its own node":    startsFirstUnderKarpenter,
		"a NodePool that can launch nothing trips the breaker": nothingCanLaunch,
		"a node that Karpenter would expire first goes first":  karpenterWouldExpireItFirst,
		"a changed NodePool is held, and then rolled out":      changedNodePoolIsRolledOutByEbbtide,
		"a node with no NodeClaim is never cordoned": func(e *harness.Env) {
			e.AddNodes("unclaimed", 1)
			e.Rotate("unclaimed", harness.ByKarpenter)
			e.ExpectBlocked("unclaimed-1", "CannotRetire", "NodeClaim")
		},
	})
}

// deployOnNewNodePool has a new NodePool bring one node for each replica of an app.
func deployOnNewNodePool(e *harness.Env, nodePool harness.NodePool, replicas int32) harness.App {
	e.T.Helper()
	e.AddNodePool(nodePool)
	app := harness.App{Name: nodePool.Name, Pool: cmp.Or(nodePool.Pool, nodePool.Name), Replicas: replicas}
	app.Edit = func(deployment *appsv1.Deployment) {
		harness.OnePerNode(deployment)
		deployment.Spec.Template.Spec.NodeSelector["karpenter.sh/nodepool"] = nodePool.Name
	}
	return e.Deploy(app)
}

func surgeReplacesSixNodes(e *harness.Env) {
	app := deployOnNewNodePool(e, harness.NodePool{Name: "six"}, 6)
	history := e.Record()
	old := e.Rotate("six", harness.ByKarpenter, harness.WithSurge)
	if len(old) != 6 {
		e.T.Fatalf("Karpenter launched %v, want six nodes", old)
	}
	for done := range old {
		e.AwaitDone(done+1, harness.Evict, "six")
	}
	e.AwaitGone(old...)
	e.AwaitReady(app, 6)

	if fewest := history.FewestReady(app); fewest < 5 {
		e.T.Errorf("Ready replicas fell to %d, want at least 5", fewest)
	}
	evictions := e.Done(harness.Evict, "six")
	arrivals := becameReady(e, e.Hosts(app))
	if len(evictions) != 6 || len(arrivals) != 6 {
		e.T.Fatalf("the evictions are %v and the new nodes came at %v, want six of each", evictions, arrivals)
	}
	for i, eviction := range evictions {
		if !arrivals[i].Before(eviction.Received) {
			e.T.Errorf("%s came before new node %d was Ready, at %s", eviction, i+1, arrivals[i].Format(time.StampMilli))
		}
	}
	e.AwaitPlaceholders("six", 0)
}

// becameReady gives, in order, the times at which the nodes' kubelets first reported Ready.
func becameReady(e *harness.Env, nodes []string) (times []time.Time) {
	events, err := e.Audit()
	e.Must(err)
	for _, event := range events {
		i := slices.Index(nodes, event.Name)
		reportsReady := event.Resource == "nodes" && bytes.Contains(event.Body, []byte("KubeletReady"))
		if i >= 0 && reportsReady && event.Code < http.StatusMultipleChoices {
			times = append(times, event.Received)
			nodes = slices.Delete(nodes, i, i+1)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func nothingCanLaunch(e *harness.Env) {
	app := deployOnNewNodePool(e, harness.NodePool{Name: "capped"}, 2)
	e.Kubectl("patch", "nodepool", "capped", "--type=merge", `--patch={"spec": {"limits": {"cpu": "0"}}}`)
	history := e.Record()
	nodes := e.Rotate("capped", harness.ByKarpenter, "surge: {enabled: true, timeout: 5s}", "recovery: {maxFailures: 2}")

	e.ExpectBreaker("capped", "surge.timeout")
	e.Holds("the nodes are in service", e.InService(nodes...))
	for _, node := range nodes {
		e.AwaitDone(1, harness.Cordon, node)
		e.ExpectEnd(node, v1alpha1.PhaseFailed, "SurgeTimeout")
	}
	e.Must(e.NoEviction("capped")())
	e.Must(e.HasPlaceholders("capped", 0)())
	if fewest := history.FewestReady(app); fewest != 2 {
		e.T.Errorf("Ready replicas fell to %d, want 2", fewest)
	}
}

func karpenterWouldExpireItFirst(e *harness.Env) {
	// By age and by name, the node with no deadline would go first.
	lastingApp := deployOnNewNodePool(e, harness.NodePool{Name: "aged", Pool: "race"}, 1)
	expiringApp := deployOnNewNodePool(e, harness.NodePool{Name: "expiring", Pool: "race", ExpireAfter: "2h"}, 1)
	lasting := e.Hosts(lastingApp)[0]
	expiring := e.Hosts(expiringApp)[0]
	e.OpensAt("race", harness.In(3*time.Hour))
	e.Rotate("race", harness.ByKarpenter, "windows: [race]")

	warns := func(condition metav1.Condition) {
		e.T.Helper()
		if !strings.Contains(condition.Message, expiring) || strings.Contains(condition.Message, lasting) {
			e.T.Errorf("the warning is %q, want it to name %s alone", condition.Message, expiring)
		}
	}
	policy := harness.Named[v1alpha1.NodeRotationPolicy]("race")
	warns(e.AwaitCondition(policy, v1alpha1.ConditionKarpenterDeadline, metav1.ConditionTrue))
	e.AwaitWarning("NodeRotationPolicy", "race", "KarpenterDeadline")
	e.AwaitMetric(1, "ebbtide_nodes_karpenter_deadline", "policy=race")
	pause := e.Pause("race", "race")
	warns(e.AwaitCondition(pause, v1alpha1.ConditionKarpenterDeadline, metav1.ConditionTrue))
	e.Delete(pause)

	// A rotation that takes this long cannot end before the deadline, though it may start now.
	e.Policy("race", harness.ByKarpenter, "drain: {estimate: 3h}")
	e.AwaitGone(expiring, lasting)
	cordons := e.Writes().Of(harness.Cordon).Done().Where(func(r harness.Request) bool { return r.Name == lasting || r.Name == expiring })
	e.Must(harness.Same("cordons", cordons.Names(), expiring, lasting))
}
