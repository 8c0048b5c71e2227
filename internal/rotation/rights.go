package rotation

import (
	"context"
	"fmt"
	"slices"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/retire"
)

// checkRights fails the rotation if the controller lacks a right that the policy needs. Finding that
// out after the drain would have moved the pods for nothing.
func (s *step) checkRights(ctx context.Context) error {
	return parallel.Each(ctx, s.neededRights(), func(right retire.Right) error { return s.checkRight(ctx, right) })
}

func (s *step) checkRight(ctx context.Context, right retire.Right) error {
	review := &authorizationv1.SelfSubjectAccessReview{}
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb:      right.Verb,
		Group:     right.Group,
		Resource:  right.Resource,
		Namespace: right.Namespace,
	}
	if err := s.Client.Create(ctx, review); err != nil {
		return err
	}
	if !review.Status.Allowed {
		message := fmt.Sprintf("the controller may not %s %s, which policy %s needs; grant that right (chart value features.%s)",
			right.Verb, right.Resource, s.policy.Name, right.Feature)
		return fail(reasonMissingRights, message)
	}
	return nil
}

func (s *step) neededRights() (rights []retire.Right) {
	ownNamespace := s.Retirer.Namespace
	method := retire.Describe(s.policy.Retire.Method)
	if right := method.Right(s.nodeRecord, s.policy.Retire, ownNamespace); right != nil {
		rights = append(rights, *right)
	}
	if s.policy.Drain.Hook != "" {
		rights = append(rights, *retire.RightToCreateJobs(ownNamespace))
	}
	if s.usesSurge() {
		rights = append(rights, retire.Right{Verb: "create", Resource: "pods", Namespace: ownNamespace, Feature: "surge"})
	}
	if s.policy.Drain.SingleReplica == v1alpha1.SingleReplicaRestart {
		rights = append(rights, retire.Right{Verb: "patch", Group: "apps", Resource: "deployments", Feature: "restart"})
	}
	if s.policy.Drain.StartFirst {
		rights = append(rights,
			retire.Right{Verb: "patch", Resource: "pods", Feature: "startFirst"},
			retire.Right{Verb: "get", Group: "apps", Resource: "deployments", Feature: "startFirst"})
	}
	if s.overrides().PodDisruptionBudgets {
		rights = append(rights, retire.Right{Verb: "delete", Resource: "pods", Feature: "forceDelete"})
	}
	// A retire Job and a hook need the same right.
	return slices.Compact(rights)
}
