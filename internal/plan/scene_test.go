package plan_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// tenAM is the present in every scene: a Monday.
var tenAM = time.Date(2027, 1, 4, 10, 0, 0, 0, time.UTC)

// given is a scene. A later object replaces an earlier one of the same name.
type given []policy.Object

func (g given) and(more ...policy.Object) given { return slices.Concat(g, more) }

// observed gives the scene, with a ledger, as a controller that has watched it for an hour has it.
func (g given) observed() *snapshot.Snapshot {
	since := tenAM.Add(-time.Hour)
	s := snapshot.New(since)
	for _, object := range (given{aLedger()}).and(g...) {
		s.Put(object, since)
	}
	return s
}

// overlaid names an object, and lays the members of YAML flow mappings over it.
func overlaid[T policy.Object](object T, name string, layers ...string) T {
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		object.SetNamespace(namespace)
		name = rest
	}
	object.SetName(name)
	object.SetUID(types.UID(name))
	for _, layer := range layers {
		if err := yaml.UnmarshalStrict([]byte("{"+layer+"}"), object); err != nil {
			panic(fmt.Sprintf("%s: %v", layer, err))
		}
	}
	return object
}

func asSpec(layers ...string) (specs []string) {
	for _, layer := range layers {
		specs = append(specs, "spec: {"+layer+"}")
	}
	return specs
}

func annotatedWith(pairs string) string { return "metadata: {annotations: {" + pairs + "}}" }
func labelledWith(pairs string) string  { return "metadata: {labels: {" + pairs + "}}" }

func controlledBy(kind, name string) string {
	return fmt.Sprintf("metadata: {ownerReferences: [{kind: %s, name: %s, uid: %[2]s, controller: true}]}", kind, name)
}

func stampAgo(d time.Duration) string { return `"` + tenAM.Add(-d).Format(time.RFC3339) + `"` }

const (
	isCordoned  = "spec: {unschedulable: true}"
	isNotReady  = `status: {conditions: [{type: Ready, status: "False", lastTransitionTime: "2027-01-04T09:59:00Z"}]}`
	isJoining   = `metadata: {creationTimestamp: "2027-01-04T09:58:00Z"}, status: {conditions: [{type: Ready, status: "False", lastTransitionTime: "2027-01-04T09:58:00Z"}]}`
	isProtected = `metadata: {annotations: {ebbtide.dev/do-not-disrupt: "true"}}`
	isIgnored   = `metadata: {annotations: {ebbtide.dev/ignore-for-empty: "true"}}`
	isOwnerless = "metadata: {ownerReferences: null}"
)

func aNode(name string, days int, layers ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(tenAM.AddDate(0, 0, -days))}}
	const base = `status: {allocatable: {cpu: "4", pods: "110"}, conditions: [{type: Ready, status: "True"}]}`
	return overlaid(n, name, append([]string{labelledWith("pool: general, kubernetes.io/hostname: " + name), base}, layers...)...)
}

// dueNodes gives n nodes, the oldest first: n0, n1 and so on.
func dueNodes(n int) (nodes given) {
	for i := range n {
		nodes = append(nodes, aNode(fmt.Sprint("n", i), 100-i))
	}
	return nodes
}

// aPod is a Ready pod of the ReplicaSet shop/web, unless the layers say otherwise.
func aPod(name, node string, layers ...string) *corev1.Pod {
	p := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", CreationTimestamp: metav1.NewTime(tenAM.Add(-48 * time.Hour))}}
	base := fmt.Sprintf(`spec: {nodeName: %q, containers: [{name: main, resources: {requests: {cpu: "1"}}}]},
		status: {phase: Running, startTime: %s, conditions: [{type: Ready, status: "True"}]}`, node, stampAgo(48*time.Hour))
	return overlaid(p, name, append([]string{base, labelledWith("app: web"), controlledBy("ReplicaSet", "web")}, layers...)...)
}

func aPDB(name string, allowed int, layers ...string) *policyv1.PodDisruptionBudget {
	base := fmt.Sprintf("spec: {selector: {matchLabels: {app: web}}}, status: {disruptionsAllowed: %d, currentHealthy: 2, desiredHealthy: 2, expectedPods: 3}", allowed)
	return overlaid(&policyv1.PodDisruptionBudget{}, "shop/"+name, append([]string{base}, layers...)...)
}

// aDeployment is the owner of aPod.
func aDeployment(spec string) given {
	return given{
		overlaid(&appsv1.Deployment{}, "shop/site", asSpec(spec)...),
		overlaid(&appsv1.ReplicaSet{}, "shop/web", controlledBy("Deployment", "site")),
	}
}

func theShop(layers ...string) *corev1.Namespace {
	return overlaid(&corev1.Namespace{}, "shop", layers...)
}

// aPolicy rotates nodes of 30 days at any time, unless the specs say otherwise.
func aPolicy(name string, specs ...string) *v1alpha1.NodeRotationPolicy {
	return aCap(name, append([]string{"windows: [always], expireAfter: 30d, retire: {method: DeleteNode}"}, specs...)...)
}

func anEmptyPolicy(specs ...string) *v1alpha1.NodeRotationPolicy {
	return aPolicy("p", append([]string{`expireAfter: "", empty: {after: 10m}, budget: {maxConcurrent: 9}`}, specs...)...)
}

func aCap(name string, specs ...string) *v1alpha1.NodeRotationPolicy {
	return overlaid(&v1alpha1.NodeRotationPolicy{}, name, asSpec(append([]string{"allNodes: true"}, specs...)...)...)
}

func aWindow(name string, specs ...string) *v1alpha1.MaintenanceWindow {
	return overlaid(&v1alpha1.MaintenanceWindow{}, name, asSpec(specs...)...)
}

func dailyAt(hour int, duration string) string {
	return fmt.Sprintf(`{schedule: "0 %d * * *", duration: %s}`, hour, duration)
}

func aDailyWindow(name string, hour int, duration string) *v1alpha1.MaintenanceWindow {
	return aWindow(name, "allow: ["+dailyAt(hour, duration)+"]")
}

func aFreeze(name string) *v1alpha1.MaintenanceWindow {
	return aWindow(name, `deny: [{name: today, start: "2027-01-04", end: "2027-01-04"}]`)
}

func aPause(name string, specs ...string) *v1alpha1.DisruptionPause {
	return overlaid(&v1alpha1.DisruptionPause{}, name, asSpec(append([]string{"reason: outage"}, specs...)...)...)
}

func aLedger(layers ...string) *ledger.Ledger {
	return overlaid(&ledger.Ledger{Ready: true}, ledger.Name, layers...)
}

// aGrant is a ledger in which the policy p holds a node.
func aGrant(node string, state ledger.GrantState) *ledger.Ledger {
	return aLedger(fmt.Sprintf("grants: [{rotation: r, node: %s, nodeUID: %[1]s, policy: p, trigger: Expired, charged: [p], state: %q}]", node, state))
}

// aKarpenterNode is a node that Karpenter expires after left.
func aKarpenterNode(name string, days int, left time.Duration) given {
	claim := overlaid(&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"expireAfter": left.String()}}}, name)
	claim.SetGroupVersionKind(snapshot.NodeClaimKind)
	claim.SetCreationTimestamp(metav1.NewTime(tenAM))
	return given{claim, aNode(name, days, "metadata: {ownerReferences: [{apiVersion: karpenter.sh/v1, kind: NodeClaim, name: "+name+"}]}")}
}

func newGrants(s *snapshot.Snapshot, p *nodeplan.Plan) []ledger.Grant {
	if p.Ledger == nil {
		return nil
	}
	return p.Ledger.Grants[len(s.Ledger.Grants):]
}

// outcomeOf sums a plan up as "a:starts b:Reason+Reason", by node. It leaves out nodes that neither start nor wait.
func outcomeOf(p *nodeplan.Plan) string {
	var parts []string
	for _, v := range p.Decisions {
		if v.Starts {
			parts = append(parts, v.Node.Name+":starts")
		} else if len(v.Blockers) > 0 {
			parts = append(parts, v.Node.Name+":"+reasonsIn(v.Blockers))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

func reasonsIn(blockers []plan.Blocker) string {
	var reasons []string
	for _, b := range blockers {
		reasons = append(reasons, string(b.Reason))
	}
	return strings.Join(reasons, "+")
}

type outcomeRows map[string]struct {
	scene given
	want  string
}

func (rows outcomeRows) check(t *testing.T) {
	for name, row := range rows {
		t.Run(name, func(t *testing.T) {
			if p := nodeplan.Decide(row.scene.observed(), tenAM); outcomeOf(p) != row.want {
				t.Errorf("got %q, want %q\n%s", outcomeOf(p), row.want, nodePlanText(p))
			}
		})
	}
}

func blockerText(blockers []plan.Blocker) string {
	var lines []string
	for _, b := range blockers {
		lines = append(lines, fmt.Sprintf("%s: %s => %s", b.Reason, b.Message(), b.Cure))
	}
	return strings.Join(lines, "\n")
}

// nodePlanText is all that a plan shows to people.
func nodePlanText(p *nodeplan.Plan) string {
	var b strings.Builder
	for _, pool := range p.Policies {
		main, _ := pool.Blocked.Main(plan.NodeReasons)
		fmt.Fprintf(&b, "policy %s: %d nodes, %d in flight, %d left, %d empty, %d at risk, %v %v %q\n", pool.Policy.Name,
			pool.Nodes, pool.InFlight, pool.Remaining, len(pool.Empty), len(pool.AtRisk), pool.Blocked.Counts, pool.HoldingGates, main.Message())
		for _, v := range pool.Queue {
			fmt.Fprintf(&b, "%s waits, %s since %v\n%s\n", v.Node.Name, v.Trigger, v.At, blockerText(v.Blockers))
		}
	}
	for _, wanted := range p.Annotate {
		fmt.Fprintln(&b, "annotate", wanted.Node.Name, wanted.Hold, wanted.Signals)
	}
	fmt.Fprintln(&b, outcomeOf(p), p.Steer, p.Questions)
	return b.String()
}

func decisionOn(t *testing.T, p *nodeplan.Plan, node string) *nodeplan.Decision {
	t.Helper()
	i := slices.IndexFunc(p.Decisions, func(v *nodeplan.Decision) bool { return v.Node.Name == node })
	if i < 0 {
		t.Fatalf("no decision on node %s", node)
	}
	return p.Decisions[i]
}

// aCleanup removes pods an hour after they finish. A name with a slash gives the namespaced kind.
func aCleanup(name string, specs ...string) policy.Object {
	layers := asSpec(append([]string{"windows: [always], ttlAfterFinished: 1h"}, specs...)...)
	if strings.Contains(name, "/") {
		return overlaid(&v1alpha1.PodCleanupPolicy{}, name, layers...)
	}
	return overlaid(&v1alpha1.ClusterPodCleanupPolicy{}, name, layers...)
}

func aFailedPod(name string, ago time.Duration, layers ...string) *corev1.Pod {
	failed := "status: {phase: Failed, containerStatuses: [{state: {terminated: {finishedAt: " + stampAgo(ago) + "}}}]}"
	return aPod(name, "", append([]string{failed}, layers...)...)
}

func aKernel(name string, activeAgo time.Duration, layers ...string) *corev1.Pod {
	return aPod(name, "", append([]string{isOwnerless, annotatedWith("ebbtide.dev/last-active: " + stampAgo(activeAgo))}, layers...)...)
}

// podOutcomeOf sums a plan up as "policy[a:goes b:Reason c:later d:exempt]", leaving out policies with no pods.
func podOutcomeOf(p *podplan.Plan) string {
	var queues []string
	for _, q := range p.Queues {
		var pods []string
		for _, v := range q.Pods {
			state := "later"
			if v.Due {
				state = cmp.Or(reasonsIn(slices.Concat(q.Blockers, q.Spent, v.Blockers)), "goes")
			} else if v.Exempt != "" {
				state = "exempt"
			}
			pods = append(pods, v.Pod.Name+":"+state)
		}
		if len(pods) > 0 {
			queues = append(queues, fmt.Sprint(q.Policy.Name, pods))
		}
	}
	return strings.Join(queues, " ")
}
