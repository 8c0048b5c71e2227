package snapshot

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Workload is a Deployment, ReplicaSet, StatefulSet, ReplicationController or Job.
type Workload struct {
	Kind, Name string
	// Deployment is the UID of the Deployment that controls a ReplicaSet.
	Deployment types.UID
	// NoRestart says why a rollout of a Deployment would stop its only pod before the new one is Ready.
	NoRestart string
	Replicas  int32
	// Finished is for a Job.
	Finished bool
}

func newWorkload(kind string, object metav1.Object, replicas *int32) Workload {
	w := Workload{Kind: kind, Name: object.GetName(), Replicas: ptr.Deref(replicas, 1)}
	if object.GetDeletionTimestamp() != nil {
		w.Replicas = 0
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == "Deployment" {
		w.Deployment = owner.UID
	}
	return w
}

func newDeployment(d *appsv1.Deployment) Workload {
	w := newWorkload("Deployment", d, d.Spec.Replicas)
	w.NoRestart = NoRestart(d)
	return w
}

// NoRestart says why a rollout would not replace a one-replica Deployment's pod without a gap, or gives "".
func NoRestart(d *appsv1.Deployment) string {
	rolling := ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	quarter := intstr.FromString("25%")
	surge, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rolling.MaxSurge, quarter), 1, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(rolling.MaxUnavailable, quarter), 1, false)
	switch {
	case d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate"
	case unavailable > 0 || surge == 0:
		return "its rollingUpdate lets the old pod stop first"
	case d.Spec.Paused:
		return "its rollouts are paused"
	}
	return ""
}

// JobEnd gives the condition with which a Job has finished, or nil.
func JobEnd(job *batchv1.Job) *batchv1.JobCondition {
	for i, c := range job.Status.Conditions {
		if (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

// Volume is a bound PersistentVolume.
type Volume struct {
	Name string
	// Affinity is nil if any node can use it.
	Affinity *corev1.NodeSelector
	// Shared is whether two nodes can use it at once.
	Shared bool
}

func newVolume(pv *corev1.PersistentVolume) Volume {
	v := Volume{Name: pv.Name, Shared: slices.ContainsFunc(pv.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
		return mode == corev1.ReadWriteMany || mode == corev1.ReadOnlyMany
	})}
	if pv.Spec.NodeAffinity != nil {
		v.Affinity = pv.Spec.NodeAffinity.Required
	}
	return v
}

// Attachment is a VolumeAttachment.
type Attachment struct{ Node, Volume string }

// NodeClaimKind is Karpenter's NodeClaim, which is read without importing Karpenter.
var NodeClaimKind = schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"}

// NodeClaim is what the planner knows of one.
type NodeClaim struct {
	ProviderID string
	// Deadline is when Karpenter deletes it whatever the budgets say. It is zero for never.
	Deadline time.Time
	Deleting bool
}

// NewNodeClaim makes the record of a NodeClaim.
func NewNodeClaim(u *unstructured.Unstructured) NodeClaim {
	claim := NodeClaim{Deleting: u.GetDeletionTimestamp() != nil}
	claim.ProviderID, _, _ = unstructured.NestedString(u.Object, "status", "providerID")
	expireAfter, _, _ := unstructured.NestedString(u.Object, "spec", "expireAfter")
	if d, err := time.ParseDuration(expireAfter); err == nil {
		claim.Deadline = u.GetCreationTimestamp().Add(d).UTC()
	}
	return claim
}
