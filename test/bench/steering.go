package main

import (
	"context"
	"fmt"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

// The node group has 10 nodes of 8 CPUs, and its pods request 30.
const (
	groupNodes     = 10
	groupWorkloads = 20
	groupReplicas  = 6
	groupPodCPU    = "250m"
)

// measureSteering counts the moves of pods with and without steerPods, where the old nodes have room to spare.
func (b *bench) measureSteering(ctx context.Context) error {
	for _, fleet := range []struct {
		name, retire string
		build        fleetBuilder
	}{
		{"a node group", "retire: {method: DeleteNode}", (*testbed).buildNodeGroup},
		{"Karpenter", byKarpenter, (*testbed).buildHalfFullFleet},
	} {
		with, err := b.runPass(ctx, fleet.name+" with steerPods", fleet.build, byEbbtide(fleet.retire, "drain: {steerPods: true}"))
		if err != nil {
			return err
		}
		without, err := b.runPass(ctx, fleet.name+" without", fleet.build, byEbbtide(fleet.retire))
		if err != nil {
			return err
		}
		b.add(figure{
			name:     "Moves for each pod with steerPods, under " + fleet.name + " with spare room",
			ours:     fmt.Sprintf("%.2f", with.podsMadeForEach()),
			baseline: fmt.Sprintf("without %.2f", without.podsMadeForEach()),
		})
	}
	return nil
}

func (t *testbed) buildHalfFullFleet(ctx context.Context) (map[string]int, error) {
	return t.buildKarpenterFleet(ctx, "450m", "2")
}

// buildNodeGroup gives a fleet in which each node is replaced once it has gone.
func (t *testbed) buildNodeGroup(ctx context.Context) (map[string]int, error) {
	group := cluster.NodeGroup{Name: "node", Size: groupNodes, Labels: map[string]string{"pool": "general"}}
	if _, err := t.cluster.StartNodeGroup(ctx, group); err != nil {
		return nil, err
	}
	replicas := map[string]int{}
	var manifests string
	for i := range groupWorkloads {
		name := fmt.Sprint("app-", i)
		replicas[name] = groupReplicas
		manifests += "---" + fmt.Sprintf(passApp, name, groupReplicas, groupPodCPU, "1s")
	}
	return replicas, t.apply(ctx, manifests)
}
