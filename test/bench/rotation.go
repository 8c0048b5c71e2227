package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

const (
	requestDelay   = 200 * time.Millisecond
	rotationRounds = 3
	// podsToDrain is few, since kubectl's own rate limit would slow the baseline down with more.
	podsToDrain = 10
	// rotationTimeout ends the measurement if a node does not go at all.
	rotationTimeout = 2 * time.Minute
)

const rotationPolicy = `
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: general}
spec:
  nodeSelector: {matchLabels: {pool: general}}
  windows: [always]
  expireAfter: 30d
  retire: {method: DeleteNode}
  recovery: {requireNode: false}
`

// drainedApp takes a namespace and a name. One of its two pods runs on the node that is to go, and its PDB has room for it.
const drainedApp = `
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  replicas: 2
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      containers: [{name: main, image: none}]
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 100, preference: {matchExpressions: [{key: pool, operator: Exists}]}}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: %[2]s}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: %[1]s, name: %[2]s}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: %[2]s}}}
`

// measureRotation has the controller and kubectl take turns at removing a node, through the same slow proxy.
func (b *bench) measureRotation(ctx context.Context) error {
	t, err := newTestbed(ctx, cluster.Options{}, b.ebbtide, rotationPolicy)
	if err != nil {
		return err
	}
	defer t.cluster.Stop()
	proxy, err := t.prepareRotations(ctx)
	if err != nil {
		return err
	}
	byKubectl := func(ctx context.Context, node string) error {
		return t.drainAndDelete(ctx, node, "--server", proxy.URL)
	}

	var kubectlTimes, ourTimes []time.Duration
	for round := range rotationRounds {
		kubectl, err := t.timeRemoval(ctx, fmt.Sprint("by-kubectl-", round), byKubectl)
		if err != nil {
			return err
		}
		ours, err := t.timeRemoval(ctx, fmt.Sprint("by-ebbtide-", round), t.rotate)
		if err != nil {
			return err
		}
		log.Printf("  round %d: %.1f s, and kubectl %.1f s", round+1, ours.Seconds(), kubectl.Seconds())
		kubectlTimes = append(kubectlTimes, kubectl)
		ourTimes = append(ourTimes, ours)
	}
	ours := median(ourTimes).Seconds()
	kubectl := median(kubectlTimes).Seconds()
	b.add(figure{
		name:     fmt.Sprintf("One rotation at %s a request, median of %d", requestDelay, rotationRounds),
		ours:     fmt.Sprintf("%.1f s (%.2fx)", ours, ours/kubectl),
		baseline: fmt.Sprintf("kubectl drain and delete %.1f s", kubectl),
		target:   "at most 3x",
		met:      ours/kubectl <= 3,
	})
	return nil
}

// prepareRotations adds the nodes that take the evicted pods, and starts the slow proxy and the controller.
func (t *testbed) prepareRotations(ctx context.Context) (*cluster.Proxy, error) {
	for _, name := range []string{"spare-1", "spare-2"} {
		if err := t.cluster.AddNode(ctx, cluster.Node{Name: name}); err != nil {
			return nil, err
		}
	}
	proxy, err := t.startProxy(ctx, cluster.Delay(requestDelay))
	if err != nil {
		return nil, err
	}
	// This fills kubectl's discovery cache, which an administrator would have too.
	if _, err := t.cluster.Kubectl(ctx, "", "--server", proxy.URL, "get", "nodes"); err != nil {
		return nil, err
	}
	return proxy, t.startController(ctx, 0)
}

// timeRemoval adds a node with pods. It gives the time from calling remove until the API server has deleted the node.
func (t *testbed) timeRemoval(ctx context.Context, node string, remove func(ctx context.Context, node string) error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, rotationTimeout)
	defer cancel()
	if err := t.addNodeWithPods(ctx, node); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := remove(ctx, node); err != nil {
		return 0, err
	}
	var deleted time.Time
	err := t.await(ctx, pollInterval, "node "+node+" to go", func() bool {
		deleted = t.whenDeleted(node)
		return !deleted.IsZero()
	})
	if err != nil {
		return 0, err
	}
	// A rotation goes on until its workloads have recovered, and must not hold up the next.
	return deleted.Sub(began), t.await(ctx, pollInterval, "the ledger to have no grant", func() bool {
		var list ledger.LedgerList
		err := t.cluster.Client.List(ctx, &list)
		return err == nil && len(list.Items) == 1 && len(list.Items[0].Grants) == 0
	})
}

// whenDeleted gives zero if the audit log has no deletion of the node yet.
func (t *testbed) whenDeleted(node string) time.Time {
	events, _ := t.cluster.Audit()
	for _, event := range events {
		if event.Verb == "delete" && event.Resource == "nodes" && event.Name == node && event.Code == http.StatusOK {
			return event.Completed
		}
	}
	return time.Time{}
}

// addNodeWithPods returns once every pod is Ready. They are in a namespace that is named after the node.
func (t *testbed) addNodeWithPods(ctx context.Context, node string) error {
	if err := t.cluster.AddNode(ctx, cluster.Node{Name: node, Labels: map[string]string{"pool": "general"}}); err != nil {
		return err
	}
	if err := t.addNamespace(ctx, node); err != nil {
		return err
	}
	var apps strings.Builder
	for i := range podsToDrain {
		fmt.Fprintf(&apps, drainedApp, node, fmt.Sprint("app-", i))
	}
	if err := t.apply(ctx, apps.String()); err != nil {
		return err
	}
	err := t.await(ctx, pollInterval, "room in every PDB", func() bool {
		var pdbs policyv1.PodDisruptionBudgetList
		err := t.cluster.Client.List(ctx, &pdbs, client.InNamespace(node))
		return err == nil && !slices.ContainsFunc(pdbs.Items, func(pdb policyv1.PodDisruptionBudget) bool { return pdb.Status.CurrentHealthy < 2 })
	})
	if err != nil {
		return err
	}
	var pods corev1.PodList
	if err := t.cluster.Client.List(ctx, &pods, client.MatchingFields{"spec.nodeName": node}); err != nil {
		return err
	}
	if len(pods.Items) != podsToDrain {
		return fmt.Errorf("the scheduler put %d pods on node %s, and not %d", len(pods.Items), node, podsToDrain)
	}
	return nil
}

// rotate makes the node due.
func (t *testbed) rotate(ctx context.Context, node string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"true"}}}`, v1alpha1.AnnotationRotate)
	return t.cluster.Client.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, client.RawPatch(types.MergePatchType, patch))
}

// drainAndDelete is the baseline. The flags are kubectl's.
func (t *testbed) drainAndDelete(ctx context.Context, node string, flags ...string) error {
	if _, err := t.cluster.Kubectl(ctx, "", append([]string{"drain", node}, flags...)...); err != nil {
		return err
	}
	_, err := t.cluster.Kubectl(ctx, "", append([]string{"delete", "node", node}, flags...)...)
	return err
}
