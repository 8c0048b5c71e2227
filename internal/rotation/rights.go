package rotation

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// missingRight names a right that the policy needs and the controller lacks. Finding out after the
// drain would have moved the pods for nothing.
func (s *step) missingRight(ctx context.Context) (string, error) {
	p, own := s.policy, s.Retirer.Namespace
	needs := []struct {
		needed                                    bool
		verb, group, resource, namespace, feature string
	}{
		{p.Retire.Method == v1alpha1.RetireKarpenter, "delete", "karpenter.sh", "nodeclaims", "", "karpenter"},
		{p.Retire.Method == v1alpha1.RetireDeleteNode, "delete", "", "nodes", "", "deleteNode"},
		{p.Retire.Method == v1alpha1.RetireClusterAPI && p.Retire.KubeconfigSecret == "", "delete", "cluster.x-k8s.io", "machines", s.record.Machine.Namespace, "clusterAPI"},
		{p.Retire.Method == v1alpha1.RetireJob || p.Drain.Hook != "", "create", "batch", "jobs", own, "jobs"},
		{s.surges(), "create", "", "pods", own, "surge"},
		{p.Drain.SingleReplica == v1alpha1.SingleReplicaRestart, "patch", "apps", "deployments", "", "restart"},
		{s.overrides().PodDisruptionBudgets, "delete", "", "pods", "", "forceDelete"},
	}
	for _, need := range needs {
		if !need.needed {
			continue
		}
		review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: need.verb, Group: need.group, Resource: need.resource, Namespace: need.namespace},
		}}
		if err := s.Client.Create(ctx, review); err != nil {
			return "", err
		}
		if !review.Status.Allowed {
			return fmt.Sprintf("the controller may not %s %s, which policy %s needs; grant that right (chart value features.%s)",
				need.verb, need.resource, p.Name, need.feature), nil
		}
	}
	return "", nil
}
