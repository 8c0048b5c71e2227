package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DisruptionPause stops every new cordon, eviction, deletion and retirement that it covers.
// One that cannot be read pauses everything.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=ebbtide,shortName=pause
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.spec.reason`
// +kubebuilder:printcolumn:name="Until",type=string,JSONPath=`.spec.until`
// +kubebuilder:printcolumn:name="Active",type=boolean,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name="Acknowledged",type=string,JSONPath=`.status.conditions[?(@.type=="Acknowledged")].status`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type DisruptionPause struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What is paused, and why.
	Spec DisruptionPauseSpec `json:"spec"`

	// Whether the controller has stopped.
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status DisruptionPauseStatus `json:"status,omitzero"`
}

// PauseTarget is a kind of work.
// +kubebuilder:validation:Enum=Nodes;Pods
type PauseTarget string

// The targets.
const (
	TargetNodes PauseTarget = "Nodes"
	TargetPods  PauseTarget = "Pods"
)

// DisruptionPauseSpec is the extent of a pause.
type DisruptionPauseSpec struct {
	// Why, for whoever finds the pause later.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Reason string `json:"reason"`

	// When the pause ends by itself. Default when it is deleted.
	// +optional
	Until Time `json:"until,omitempty"`

	// Nodes (rotation), Pods (clean-up) or both (default).
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="must not be empty; leave it out to pause both nodes and pods"
	Targets []PauseTarget `json:"targets,omitempty"`

	// Policies by name, a namespaced one as NAMESPACE/NAME. Default all. Naming a node policy
	// pauses every node that it matches.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="size(self) > 0",message="must not be empty; leave it out to pause every policy"
	Policies []string `json:"policies,omitempty"`
}

// DisruptionPauseStatus says whether the controller has stopped, and what it cannot stop.
type DisruptionPauseStatus struct {
	Observation `json:",inline"`

	// Whether the pause is in force. False once until has passed.
	// +optional
	Active bool `json:"active"`

	// Nodes whose retirement was already under way and cannot be recalled.
	// +optional
	// +listType=atomic
	Retiring []string `json:"retiring,omitempty"`

	// Requests that were sent before the pause and have not been answered, up to 20, and the marks of
	// holdAutoscalers that are not on yet. The pause is acknowledged once there are none.
	// +optional
	// +listType=atomic
	Outstanding []string `json:"outstanding,omitempty"`

	// How many nodes still lack the marks of holdAutoscalers, until the pause is acknowledged.
	// +optional
	NodesToHold int32 `json:"nodesToHold,omitempty"`

	// What else can take nodes while the pause is in force.
	// +optional
	// +listType=atomic
	CanStillDisrupt []Disruptor `json:"canStillDisrupt,omitempty"`
}

// Disruptor is another system that a pause doesn't stop.
type Disruptor struct {
	// Karpenter, ClusterAutoscaler or ClusterAPI.
	Name string `json:"name"`

	// What it can still do.
	Message string `json:"message"`

	// What would stop it. Absent if nothing does.
	// +optional
	Cure string `json:"cure,omitempty"`
}

// DisruptionPauseList is a list of DisruptionPauses.
// +kubebuilder:object:root=true
type DisruptionPauseList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []DisruptionPause `json:"items"`
}
