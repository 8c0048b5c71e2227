package retire

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const annotationRevision = "machinedeployment.clusters.x-k8s.io/revision"

// machineSetSummary is what the MachineSets of a Machine's cluster say.
type machineSetSummary struct {
	sizes map[snapshot.NodeGroup]int32
	// own is the Machine's MachineSet, once its strategy has been read.
	own      snapshot.NodeGroup
	onDelete bool
	// rollout names the MachineDeployment that is replacing the Machine, or is "".
	rollout string
	warning string
}

// readMachineSets takes a missing right as a warning. A node can be rotated without it, and a kubeconfig
// that was made for an earlier version lacks it.
func readMachineSets(ctx context.Context, c client.Client, machine *unstructured.Unstructured) (machineSetSummary, error) {
	summary := machineSetSummary{sizes: map[snapshot.NodeGroup]int32{}}
	err := summary.read(ctx, c, machine)
	if apierrors.IsForbidden(err) {
		summary.warning = "MachineSets or MachineDeployments cannot be read, so missing Machines, drift and rolling updates may go unnoticed; " +
			"grant list on machinesets and get on machinedeployments in namespace " + machine.GetNamespace()
		return summary, nil
	}
	return summary, err
}

// read keeps what it has found up to an error.
func (m *machineSetSummary) read(ctx context.Context, c client.Client, machine *unstructured.Unstructured) error {
	sameCluster := client.MatchingLabels{clusterAPIGroup + "/cluster-name": nestedString(machine, "spec", "clusterName")}
	sets, err := listClusterAPIObjects(ctx, c, machine, "MachineSet", sameCluster)
	if err != nil {
		return err
	}
	for i := range sets {
		set := &sets[i]
		if replicas, ok, _ := unstructured.NestedInt64(set.Object, "spec", "replicas"); ok {
			m.sizes[snapshot.MachineSet(set.GetNamespace(), set.GetName())] = int32(replicas)
		}
		if !metav1.IsControlledBy(machine, set) {
			continue
		}
		if err := m.readStrategy(ctx, c, set); err != nil {
			return err
		}
		m.own = snapshot.MachineSet(set.GetNamespace(), set.GetName())
	}
	return nil
}

// readStrategy finds out whether a MachineDeployment is scaling the set down in favour of a newer one. Deleting one
// of its Machines would then only have the set make another from the old template.
func (m *machineSetSummary) readStrategy(ctx context.Context, c client.Client, set *unstructured.Unstructured) error {
	owner := metav1.GetControllerOf(set)
	if owner == nil || owner.Kind != "MachineDeployment" {
		return nil
	}
	deployment, err := getClusterAPIObject(ctx, c, owner.Kind, client.ObjectKey{Namespace: set.GetNamespace(), Name: owner.Name})
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	ours := set.GetAnnotations()[annotationRevision]
	newest := deployment.GetAnnotations()[annotationRevision]
	strategy := cmp.Or(
		nestedString(deployment, "spec", "rollout", "strategy", "type"), // v1beta2
		nestedString(deployment, "spec", "strategy", "type"),            // v1beta1
	)
	m.onDelete = strategy == "OnDelete"
	if !m.onDelete && ours != "" && newest != "" && ours != newest {
		m.rollout = owner.Name
	}
	return nil
}
