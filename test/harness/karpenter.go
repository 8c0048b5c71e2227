package harness

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// NodePool describes a Karpenter NodePool that never consolidates.
type NodePool struct {
	Name string
	// Pool is the pool that its nodes belong to. It defaults to Name.
	Pool string
	// ExpireAfter defaults to Never.
	ExpireAfter string
	// Replicas, if above 0, makes it a static NodePool.
	Replicas int
	// Budget is the NodePool's one disruption budget, as YAML. By default it disrupts none of its nodes.
	Budget string
}

// RunKarpenter runs Karpenter until the test ends.
func (e *Env) RunKarpenter() {
	e.T.Helper()
	_, err := e.StartKarpenter(e.T.Context())
	e.Must(err)
}

// AddNodePool applies a NodePool. It names an instance type because the KWOK provider chooses none for a static one.
func (e *Env) AddNodePool(spec NodePool) {
	e.T.Helper()
	var replicas string
	if spec.Replicas > 0 {
		replicas = fmt.Sprintf("replicas: %d", spec.Replicas)
	}
	e.Apply(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %s}
spec:
  %s
  disruption: {consolidateAfter: Never, budgets: [%s]}
  template:
    metadata: {labels: {pool: %s}}
    spec:
      expireAfter: %s
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
      - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}`,
		spec.Name, replicas, cmp.Or(spec.Budget, `{nodes: "0"}`), cmp.Or(spec.Pool, spec.Name), cmp.Or(spec.ExpireAfter, "Never"))
}

// AwaitInitialized waits until Karpenter has finished bringing up that many nodes of the pool, and returns their names.
func (e *Env) AwaitInitialized(pool string, want int) []string {
	e.T.Helper()
	var names []string
	e.Eventually("Karpenter has initialized the nodes of "+pool, func() error {
		names = nil
		for _, node := range e.Nodes(pool) {
			if node.Labels["karpenter.sh/initialized"] == "true" {
				names = append(names, node.Name)
			}
		}
		return Want(len(names) == want, "it has %v, want %d", names, want)
	})
	return names
}

// OnePerNode is an App's Edit that keeps the replicas on different nodes, which makes Karpenter launch a node for each.
func OnePerNode(deployment *appsv1.Deployment) {
	term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: deployment.Spec.Selector}
	pod := &deployment.Spec.Template.Spec
	pod.TopologySpreadConstraints = nil
	pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term},
	}}
}
