package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

const (
	passNamespace = "shop"
	// passPollInterval sets how exactly the end of a pass is timed.
	passPollInterval = 100 * time.Millisecond
)

// passApp takes a name, a number of replicas, the CPU that each requests and the time that it takes to start.
const passApp = `
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: ` + passNamespace + `, name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata:
      labels: {app: %[1]s}
      annotations: {` + cluster.StartAfter + `: %[4]s}
    spec:
      containers: [{name: main, image: none, resources: {requests: {cpu: %[3]s}}}]
`

// passPolicy takes the time before which the old nodes were created, and more lines of its spec.
const passPolicy = `
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: general}
spec:
  nodeSelector: {matchLabels: {pool: general}}
  windows: [always]
  createdBefore: %q
  budget: {maxConcurrent: 1}
%s
`

// A fleetBuilder fills an empty cluster, and gives the replicas of each workload.
type fleetBuilder func(*testbed, context.Context) (map[string]int, error)

// A contender replaces the named nodes, one at a time. It may return before it has.
type contender func(t *testbed, ctx context.Context, nodes []string) error

// pass is the replacement of every node of a fleet.
type pass struct {
	availability
	took       time.Duration
	pods       int
	nodesAtEnd int
}

func (p pass) podsMadeForEach() float64 { return float64(p.podsMade) / float64(p.pods) }

// runPass gives each contender a new cluster, so that none finds what another has left.
func (b *bench) runPass(ctx context.Context, name string, build fleetBuilder, replace contender) (pass, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Karpenter knows a cordon only by the taint that this controller adds.
	options := cluster.Options{MoreControllers: []string{"nodelifecycle"}}
	t, err := newTestbed(ctx, options, b.ebbtide, "{apiVersion: v1, kind: Namespace, metadata: {name: "+passNamespace+"}}")
	if err != nil {
		return pass{}, err
	}
	defer t.cluster.Stop()
	if err := t.cluster.InstallStartFirst(ctx); err != nil {
		return pass{}, err
	}
	wanted, err := build(t, ctx)
	if err != nil {
		return pass{}, err
	}
	result, err := t.timePass(ctx, wanted, replace)
	if err != nil {
		return pass{}, fmt.Errorf("%s: %w", name, err)
	}
	log.Printf("  %s: %.0f s; %.1f s with no Ready pod; %.1f replica-seconds short; %.2f pods made for each; %d nodes at the end",
		name, result.took.Seconds(), result.down.Seconds(), result.short.Seconds(), result.podsMadeForEach(), result.nodesAtEnd)
	return result, nil
}

// timePass takes the time until the old nodes have gone, and every workload has all its replicas Ready.
func (t *testbed) timePass(ctx context.Context, wanted map[string]int, replace contender) (result pass, err error) {
	if err := t.startController(ctx, noPolicy); err != nil {
		return result, err
	}
	if _, err := t.cluster.Kubectl(ctx, "", "rollout", "status", "deployment", "--namespace", passNamespace); err != nil {
		return result, err
	}
	old, err := t.nodeNames(ctx)
	if err != nil {
		return result, err
	}
	pods, err := watchPods(ctx, t.cluster.Client, passNamespace, wanted)
	if err != nil {
		return result, err
	}
	for _, replicas := range wanted {
		result.pods += replicas
	}

	began := time.Now()
	if err := replace(t, ctx, old); err != nil {
		return result, err
	}
	err = wait.PollUntilContextTimeout(ctx, passPollInterval, waitTimeout, true, func(ctx context.Context) (bool, error) {
		nodes, err := t.nodeNames(ctx)
		if err != nil || slices.ContainsFunc(nodes, func(name string) bool { return slices.Contains(old, name) }) {
			return false, err
		}
		result.nodesAtEnd = len(nodes)
		var whole bool
		result.availability, whole, err = pods.soFar()
		return whole, err
	})
	result.took = time.Since(began)
	return result, err
}

// nodeNames gives the oldest first, which is the order in which Ebbtide takes them.
func (t *testbed) nodeNames(ctx context.Context) (names []string, err error) {
	var list corev1.NodeList
	err = t.cluster.Client.List(ctx, &list)
	slices.SortStableFunc(list.Items, func(a, b corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, node := range list.Items {
		names = append(names, node.Name)
	}
	return names, err
}

// awaitScheduled waits until the namespace has that many pods, each with a node.
func (t *testbed) awaitScheduled(ctx context.Context, count int) error {
	return wait.PollUntilContextTimeout(ctx, passPollInterval, waitTimeout, true, func(ctx context.Context) (bool, error) {
		var list corev1.PodList
		err := t.cluster.Client.List(ctx, &list, client.InNamespace(passNamespace))
		return len(list.Items) == count && !slices.ContainsFunc(list.Items, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }), err
	})
}

// byEbbtide takes more lines of the policy's spec.
func byEbbtide(settings ...string) contender {
	return func(t *testbed, ctx context.Context, _ []string) error {
		var lines string
		for _, setting := range settings {
			lines += "  " + setting + "\n"
		}
		return t.apply(ctx, fmt.Sprintf(passPolicy, time.Now().UTC().Format(time.RFC3339), lines))
	}
}
