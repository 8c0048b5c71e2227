package snapshot

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// overlap says whether a Deployment can run a pod beside its successor, or why not.
type overlap uint8

const (
	overlapAllowed overlap = iota
	overlapRecreate
	overlapNoReplicas
	overlapNoSurge
	// overlapHalfRolledOut is for a rollout that stands still. It has used the Deployment's maxSurge, perhaps for good.
	overlapHalfRolledOut
)

var whyNoOverlap = [...]string{
	overlapRecreate:      "its Deployment's strategy is Recreate",
	overlapNoReplicas:    "its Deployment wants no pods",
	overlapNoSurge:       "its Deployment's maxSurge is 0",
	overlapHalfRolledOut: "its Deployment is halfway through a rollout that is paused or has failed",
}

// WhyNoOverlap says why a pod of this Deployment cannot run beside its successor, or gives "".
func (w Workload) WhyNoOverlap() string { return whyNoOverlap[w.overlap] }

// NewDeployment makes the record of a Deployment.
func NewDeployment(deployment *appsv1.Deployment) Workload {
	workload := newWorkload("Deployment", deployment, deployment.Spec.Replicas, &deployment.Spec.Template)
	workload.NoRestart = NoRestart(deployment)
	workload.RollingOut = rollingOut(deployment)
	workload.CannotCreate = CreationRefusal(deployment) != ""
	workload.MinReadySeconds = deployment.Spec.MinReadySeconds
	workload.MaxSurge = int32(maxSurge(deployment, int(workload.Replicas)))
	switch {
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		workload.overlap = overlapRecreate
	case workload.Replicas == 0:
		workload.overlap = overlapNoReplicas
	case workload.MaxSurge == 0:
		workload.overlap = overlapNoSurge
	case HasOldPods(deployment) && !workload.RollingOut:
		workload.overlap = overlapHalfRolledOut
	}
	return workload
}

// rollingOut is false for a rollout that is paused or has given up, since that may stay as it is for weeks.
func rollingOut(deployment *appsv1.Deployment) bool {
	if deployment.Spec.Paused {
		return false
	}
	status := &deployment.Status
	if status.ObservedGeneration > 0 && status.ObservedGeneration < deployment.Generation {
		return true // It has been edited, and its controller has not caught up.
	}
	gaveUp := slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
		return c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse
	})
	return HasOldPods(deployment) && !gaveUp
}

// HasOldPods reports whether the Deployment has pods that were not made from its present template.
func HasOldPods(deployment *appsv1.Deployment) bool {
	return deployment.Status.Replicas > deployment.Status.UpdatedReplicas
}

// CreationRefusal gives the API server's reason for refusing the Deployment's new pods, or "".
func CreationRefusal(deployment *appsv1.Deployment) string {
	for _, condition := range deployment.Status.Conditions {
		failing := condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue
		if failing && condition.Reason == "FailedCreate" {
			return cmp.Or(condition.Message, condition.Reason)
		}
	}
	return ""
}

// defaultRollingLimit is Kubernetes' default for both maxSurge and maxUnavailable.
var defaultRollingLimit = intstr.FromString("25%")

// maxSurge rounds a percentage up, as the Deployment controller does.
func maxSurge(deployment *appsv1.Deployment, replicas int) int {
	rolling := ptr.Deref(deployment.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	surge, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rolling.MaxSurge, defaultRollingLimit), replicas, true)
	return surge
}

// NoRestart says why a rollout would not replace a one-replica Deployment's pod without a gap, or gives "".
func NoRestart(deployment *appsv1.Deployment) string {
	rolling := ptr.Deref(deployment.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	maxUnavailable := intstr.ValueOrDefault(rolling.MaxUnavailable, defaultRollingLimit)
	// The Deployment controller rounds maxUnavailable down.
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(maxUnavailable, 1, false)
	switch {
	case deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate"
	case unavailable > 0 || maxSurge(deployment, 1) == 0:
		return "its rollingUpdate lets the old pod stop first"
	case deployment.Spec.Paused:
		return "its rollouts are paused"
	}
	return ""
}
