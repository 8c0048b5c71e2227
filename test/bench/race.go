package main

import (
	"context"
	"errors"
	"fmt"
)

const (
	nodeJoinTime = "8s"
	podStartTime = "5s"
	// fullNodeCPU is what a pod requests so that four fill a node.
	fullNodeCPU = "900m"
	byKarpenter = "retire: {method: Karpenter}"
)

// raceNodes has the workloads of the pods on each node. Only web has a PDB.
var raceNodes = [][]string{
	{"web", "web", "api", "single-a"},
	{"web", "api", "pair-a", "pair-b"},
	{"web", "web", "api", "single-b"},
	{"web", "api", "pair-a", "pair-b"},
	{"web", "api", "pair-c", "pair-c"},
	{"web", "api", "single-c", "single-d"},
}

// raceNodePool lets Karpenter replace one drifted node at a time, and do nothing else by itself.
const raceNodePool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption: {consolidateAfter: Never, budgets: [{nodes: "1"}]}
  template:
    metadata: {labels: {pool: general}}
    spec:
      expireAfter: Never
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: ` + passNamespace + `, name: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
`

// measureRace has four ways of replacing nodes take turns on the same fleet, under the real Karpenter.
func (b *bench) measureRace(ctx context.Context) error {
	var drain, drift, surge, first pass
	for _, turn := range []struct {
		name    string
		replace contender
		result  *pass
	}{
		{"startFirst", byEbbtide(byKarpenter, "drain: {startFirst: true}"), &first},
		{"Karpenter's drift", (*testbed).drift, &drift},
		{"surge", byEbbtide(byKarpenter, "surge: {enabled: true}"), &surge},
		{"kubectl drain", (*testbed).drainAndDeleteEach, &drain},
	} {
		var err error
		*turn.result, err = b.runPass(ctx, turn.name, (*testbed).buildFullFleet, turn.replace)
		if err != nil {
			return err
		}
	}

	add := func(name, format string, value func(pass) float64, target string, met bool) {
		b.add(figure{
			name:     "startFirst: " + name,
			ours:     fmt.Sprintf(format, value(first)),
			baseline: fmt.Sprintf("drift "+format+", surge "+format+", kubectl drain "+format, value(drift), value(surge), value(drain)),
			target:   target,
			met:      met,
		})
	}
	ratio := first.took.Seconds() / drift.took.Seconds()
	add("seconds that a workload had no Ready pod", "%.0f", func(p pass) float64 { return p.down.Seconds() }, "0", first.down == 0)
	add("replica-seconds short", "%.0f", func(p pass) float64 { return p.short.Seconds() }, "0", first.short == 0)
	add("pods made for each pod", "%.2f", pass.podsMadeForEach, "at most 1.05", first.podsMadeForEach() <= 1.05)
	add(fmt.Sprintf("time for the pass (%.2fx of drift)", ratio), "%.0f s", func(p pass) float64 { return p.took.Seconds() }, "at most 0.8x", ratio <= 0.8)
	add("nodes at the end", "%.0f", func(p pass) float64 { return float64(p.nodesAtEnd) }, "no more than drift", first.nodesAtEnd <= drift.nodesAtEnd)
	return nil
}

func (t *testbed) buildFullFleet(ctx context.Context) (map[string]int, error) {
	return t.buildKarpenterFleet(ctx, fullNodeCPU, "")
}

// buildKarpenterFleet adds the pods of one node at a time, so that every contender finds them in the same places.
// If fillerCPU is given, each node is filled up with a pod of that size, which is removed at the end.
func (t *testbed) buildKarpenterFleet(ctx context.Context, cpu, fillerCPU string) (map[string]int, error) {
	if _, err := t.cluster.StartKarpenter(ctx); err != nil {
		return nil, err
	}
	if err := t.apply(ctx, raceNodePool); err != nil {
		return nil, err
	}
	replicas := map[string]int{}
	var pods, fillers int
	for _, workloads := range raceNodes {
		var manifests string
		for _, name := range workloads {
			pods++
			replicas[name]++
			manifests += "---" + fmt.Sprintf(passApp, name, replicas[name], cpu, podStartTime)
		}
		if fillerCPU != "" {
			fillers++
			manifests = "---" + fmt.Sprintf(passApp, "filler", fillers, fillerCPU, "1ms") + manifests
		}
		if err := t.apply(ctx, manifests); err != nil {
			return nil, err
		}
		if err := t.awaitScheduled(ctx, pods+fillers); err != nil {
			return nil, err
		}
	}
	if _, err := t.cluster.Kubectl(ctx, "", "delete", "deployment", "filler", "--namespace", passNamespace, "--ignore-not-found"); err != nil {
		return nil, err
	}
	if err := t.awaitScheduled(ctx, pods); err != nil {
		return nil, err
	}
	if nodes, err := t.nodeNames(ctx); err != nil || len(nodes) != len(raceNodes) {
		return nil, errors.Join(err, fmt.Errorf("the fleet has %d nodes, and not %d", len(nodes), len(raceNodes)))
	}
	_, err := t.cluster.Kubectl(ctx, "", "patch", "kwoknodeclass", "default", "--type=merge", "--patch", `{"spec":{"nodeRegistrationDelay":"`+nodeJoinTime+`"}}`)
	return replicas, err
}

// drift changes the NodePool's template.
func (t *testbed) drift(ctx context.Context, _ []string) error {
	const newImage = `{"spec":{"template":{"metadata":{"annotations":{"example.com/image":"new"}}}}}`
	_, err := t.cluster.Kubectl(ctx, "", "patch", "nodepool", "general", "--type=merge", "--patch", newImage)
	return err
}

func (t *testbed) drainAndDeleteEach(ctx context.Context, nodes []string) error {
	for _, node := range nodes {
		if err := t.drainAndDelete(ctx, node); err != nil {
			return err
		}
	}
	return nil
}
