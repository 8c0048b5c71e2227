package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// NodeRotation records one rotation. The controller writes it; one made by anyone else does nothing.
// Deleting one in flight cancels it.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=ebbtide,shortName=nr
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Policy",type=string,JSONPath=`.spec.policy`
// +kubebuilder:printcolumn:name="Trigger",type=string,JSONPath=`.spec.trigger`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type NodeRotation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which node, and why.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a rotation cannot be changed"
	Spec NodeRotationSpec `json:"spec"`

	// How far it has come.
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status NodeRotationStatus `json:"status,omitzero"`
}

// Trigger says why a node is due.
// +kubebuilder:validation:MaxLength=63
type Trigger string

// The triggers, most urgent first.
const (
	TriggerHardExpired   Trigger = "HardExpired"
	TriggerManual        Trigger = "Manual"
	TriggerCreatedBefore Trigger = "CreatedBefore"
	TriggerExpired       Trigger = "Expired"
	TriggerEmpty         Trigger = "Empty"
)

// NodeRotationSpec identifies a rotation.
type NodeRotationSpec struct {
	// The node's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	NodeName string `json:"nodeName"`

	// The node's UID. A new node of the same name is another node.
	NodeUID types.UID `json:"nodeUID"`

	// The NodeRotationPolicy that owns the node.
	// +kubebuilder:validation:MaxLength=253
	Policy string `json:"policy"`

	// Why the node was due: HardExpired, Manual, CreatedBefore, Expired or Empty.
	Trigger Trigger `json:"trigger"`
}

// RotationPhase is a step of a rotation.
type RotationPhase string

// The phases, in order. The last three are final.
const (
	PhasePending    RotationPhase = "Pending"
	PhaseWaiting    RotationPhase = "Waiting"
	PhaseSurging    RotationPhase = "Surging"
	PhaseDraining   RotationPhase = "Draining"
	PhaseRetiring   RotationPhase = "Retiring"
	PhaseRecovering RotationPhase = "Recovering"
	PhaseSucceeded  RotationPhase = "Succeeded"
	PhaseRolledBack RotationPhase = "RolledBack"
	PhaseFailed     RotationPhase = "Failed"
)

// Final reports whether a rotation in this phase has ended.
func (p RotationPhase) Final() bool {
	return p == PhaseSucceeded || p == PhaseRolledBack || p == PhaseFailed
}

// NodeRotationStatus is a rotation's progress, and all that a restarted controller needs to go on.
type NodeRotationStatus struct {
	Observation `json:",inline"`

	// Pending, Waiting, Surging, Draining, Retiring or Recovering; then Succeeded, RolledBack or Failed.
	// +optional
	Phase RotationPhase `json:"phase,omitempty"`

	// Why it stopped, in one word.
	// +optional
	Reason string `json:"reason,omitempty"`

	// What it is doing or waiting for, or how it ended.
	// +optional
	Message string `json:"message,omitempty"`

	// The final phase that it will take, once its marks are undone.
	// +optional
	Stopping RotationPhase `json:"stopping,omitempty"`

	// When it started.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`

	// When the node was cordoned.
	// +optional
	CordonedAt *metav1.Time `json:"cordonedAt,omitempty"`

	// When it went on, after waiting for protected pods.
	// +optional
	ResumedAt *metav1.Time `json:"resumedAt,omitempty"`

	// When the current phase began.
	// +optional
	PhaseStartedAt *metav1.Time `json:"phaseStartedAt,omitempty"`

	// When evictions began. drain.timeout counts from here.
	// +optional
	DrainStartedAt *metav1.Time `json:"drainStartedAt,omitempty"`

	// When the request to retire the node had been made.
	// +optional
	RetireRequestedAt *metav1.Time `json:"retireRequestedAt,omitempty"`

	// When it ended.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`

	// The node's boot ID before it was retired.
	// +optional
	BootID string `json:"bootID,omitempty"`

	// The policy's retire settings when the drain ended, so that a later edit cannot strand the node.
	// +optional
	Retire *Retire `json:"retire,omitempty"`

	// The policy's recovery settings, for the same reason.
	// +optional
	Recovery *Recovery `json:"recovery,omitempty"`

	// The latest resourceVersion of a pod that the drain saw. Recovery is judged on nothing older.
	// +optional
	PodsVersion string `json:"podsVersion,omitempty"`

	// The workloads that had pods on the node.
	// +optional
	// +listType=atomic
	Workloads []Workload `json:"workloads,omitempty"`
}

// Workload is the owner of evicted pods.
type Workload struct {
	// Its kind.
	Kind string `json:"kind"`

	// Its namespace.
	Namespace string `json:"namespace"`

	// Its name.
	Name string `json:"name"`

	// Its UID.
	UID types.UID `json:"uid"`

	// How many Ready pods it had before the drain.
	Ready int32 `json:"ready"`
}

// NodeRotationList is a list of NodeRotations.
// +kubebuilder:object:root=true
type NodeRotationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeRotation `json:"items"`
}
