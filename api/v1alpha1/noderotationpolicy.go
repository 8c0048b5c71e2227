package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// NodeRotationPolicy says which nodes are replaced, when, how many at a time, and how.
// One with no trigger is a cap: it only limits the others.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=ebbtide,shortName=nrp
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Expire after",type=string,JSONPath=`.spec.expireAfter`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Due",type=integer,JSONPath=`.status.due`
// +kubebuilder:printcolumn:name="In flight",type=integer,JSONPath=`.status.inFlight`
// +kubebuilder:printcolumn:name="Waiting",type=string,JSONPath=`.status.conditions[?(@.type=="Waiting")].reason`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name must be at most 63 characters"
type NodeRotationPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// What to rotate, and how.
	Spec NodeRotationPolicySpec `json:"spec"`

	// The queue, and why it waits.
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status NodeRotationPolicyStatus `json:"status,omitzero"`
}

// NodeRotationPolicySpec is the desired behaviour of a NodeRotationPolicy.
// +kubebuilder:validation:XValidation:rule="has(self.nodeSelector) != (has(self.allNodes) && self.allNodes)",message="needs either a nodeSelector or allNodes: true, and not both"
// +kubebuilder:validation:XValidation:rule="!((has(self.expireAfter) && self.expireAfter != 'Never') || has(self.createdBefore) || has(self.empty) || has(self.hardExpiry) || has(self.retire)) || (has(self.windows) && size(self.windows) > 0)",message="windows is required on a policy that rotates nodes; write [always] for no restriction"
// +kubebuilder:validation:XValidation:rule="!((has(self.expireAfter) && self.expireAfter != 'Never') || has(self.createdBefore) || has(self.empty) || has(self.hardExpiry)) || has(self.retire)",message="retire.method is required on a policy that rotates nodes"
// +kubebuilder:validation:XValidation:rule="!has(self.budget) || !has(self.budget.maxPerWindow) || (has(self.windows) && self.windows.exists(w, w != 'always'))",message="budget.maxPerWindow needs a real window in windows, to count by"
// +kubebuilder:validation:XValidation:rule="!has(self.empty) || !has(self.retire) || self.retire.method != 'ClusterAPI'",message="empty cannot be used with ClusterAPI, which would replace the Machine"
// +kubebuilder:validation:XValidation:rule="!has(self.dueWhen) || (has(self.windows) && size(self.windows) > 0)",message="windows is required on a policy with dueWhen; write [always] for no restriction"
// +kubebuilder:validation:XValidation:rule="!has(self.dueWhen) || has(self.retire)",message="retire.method is required on a policy with dueWhen"
// +kubebuilder:validation:XValidation:rule="!has(self.hardExpiry) || has(self.hardExpiry.after) || (has(self.dueWhen) && self.dueWhen.exists(e, has(e.within)))",message="hardExpiry needs a deadline: set hardExpiry.after, or within on an entry of dueWhen"
// +kubebuilder:validation:XValidation:rule="!has(self.dueWhen) || !self.dueWhen.exists(e, has(e.within)) || (has(self.hardExpiry) && has(self.hardExpiry.overrides) && size(self.hardExpiry.overrides) > 0)",message="within on an entry of dueWhen needs hardExpiry.overrides, which say what is set aside from then"
type NodeRotationPolicySpec struct {
	// The nodes that this policy covers. Never empty. Control-plane nodes are always left out.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must not be empty; for every node, write allNodes: true"
	NodeSelector *Selector `json:"nodeSelector,omitempty"`

	// Cover every node, in place of a nodeSelector.
	// +optional
	AllNodes bool `json:"allNodes,omitempty"`

	// Of several policies that match a node, the highest priority owns it, then the first name. Default 0.
	// +optional
	// +kubebuilder:validation:Minimum=-1000000
	// +kubebuilder:validation:Maximum=1000000
	Priority int32 `json:"priority,omitempty"`

	// Only report what would be done. Such a policy owns and limits nothing.
	// +optional
	DryRun bool `json:"dryRun,omitempty"`

	// MaintenanceWindows by name, or always. Open while some allow of any is active and no deny of any is.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=8
	Windows []ObjectName `json:"windows,omitempty"`

	// The age at which a node is due, or Never. An edit applies to existing nodes at once.
	// +optional
	ExpireAfter Lifetime `json:"expireAfter,omitempty"`

	// Once this moment has passed, nodes older than it are due.
	// +optional
	CreatedBefore Time `json:"createdBefore,omitempty"`

	// Signals that make a node due, such as a new image or a kernel that needs a patch. Any one is enough.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	DueWhen []Signal `json:"dueWhen,omitempty"`

	// Remove nodes that run no work.
	// +optional
	Empty *Empty `json:"empty,omitempty"`

	// A deadline past which listed protections are set aside.
	// +optional
	HardExpiry *HardExpiry `json:"hardExpiry,omitempty"`

	// When to keep Karpenter's drift and consolidation, and the cluster autoscaler's scale-down, off the matching nodes.
	// Paused: while a pause covers them. Denied: while a deny is active. Closed: while no allow is. Only Paused
	// holds empty nodes. Default never.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	HoldAutoscalers []HoldReason `json:"holdAutoscalers,omitempty"`

	// Limits on rotation. They bind every matching node, whichever policy owns it.
	// +optional
	Budget *NodeBudget `json:"budget,omitempty"`

	// Health checks that hold new rotations. No answer holds them too.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	Gates []Gate `json:"gates,omitempty"`

	// Prove that there is room for each pod before evicting any.
	// +optional
	Surge *Surge `json:"surge,omitempty"`

	// How pods are moved off the node.
	// +optional
	Drain *Drain `json:"drain,omitempty"`

	// How the drained node is ended.
	// +optional
	Retire *Retire `json:"retire,omitempty"`

	// What must come back before the budget slot is free.
	// +optional
	Recovery *Recovery `json:"recovery,omitempty"`
}

// Empty makes a node due once only DaemonSet, static, finished, terminating and ignored pods remain.
type Empty struct {
	// How long the node must stay empty.
	After Duration `json:"after"`

	// Pods that don't count. They are evicted under their PDBs, and only if they fit elsewhere.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must not be empty, which would ignore every pod"
	IgnorePods *Selector `json:"ignorePods,omitempty"`

	// How many of the policy's nodes always stay. Default 0.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100000
	KeepNodes int32 `json:"keepNodes,omitempty"`
}

// Override is a protection that HardExpiry can set aside.
// +kubebuilder:validation:Enum=Windows;DoNotDisrupt;PodDisruptionBudgets
type Override string

// The overrides.
const (
	OverrideWindows              Override = "Windows"
	OverrideDoNotDisrupt         Override = "DoNotDisrupt"
	OverridePodDisruptionBudgets Override = "PodDisruptionBudgets"
)

// HardExpiry is a deadline for a node. A deny, a pause, the gates and the budget always hold.
// +kubebuilder:validation:XValidation:rule="!has(self.ahead) || !self.ahead || has(self.after)",message="ahead needs after, the age to stay ahead of"
type HardExpiry struct {
	// The age from which the overrides apply. The node is due from then at the latest. It may be left out if an
	// entry of dueWhen has within.
	// +optional
	After Duration `json:"after,omitempty"`

	// Make each node due early enough to go in a window before it reaches that age, given the freezes and the budget.
	// +optional
	Ahead bool `json:"ahead,omitempty"`

	// What is set aside. Windows: the need for an allow. DoNotDisrupt: the annotations, jobPods, barePods,
	// lastReplica and singleReplica: Block. PodDisruptionBudgets: held pods are deleted once drain.timeout has passed.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	Overrides []Override `json:"overrides,omitempty"`
}

// HoldReason is a state in which autoscalers are kept off a policy's nodes.
// +kubebuilder:validation:Enum=Paused;Denied;Closed
type HoldReason string

// The reasons for a hold.
const (
	HoldWhilePaused HoldReason = "Paused"
	HoldWhileDenied HoldReason = "Denied"
	HoldWhileClosed HoldReason = "Closed"
)

// NodeBudget limits rotation. Percentages are of the matching nodes that have joined, rounded up. 0 means none.
type NodeBudget struct {
	// Rotations at once: a count or a percentage. Default 1, and no limit on a cap.
	// +optional
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count, such as 2, or a percentage, such as 10%"
	MaxConcurrent *intstr.IntOrString `json:"maxConcurrent,omitempty"`

	// Nodes out of service for any cause, rotations included: a count or a percentage.
	// Default maxConcurrent plus a tenth of the matching nodes, and no limit on a cap.
	// +optional
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count, such as 2, or a percentage, such as 10%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`

	// Rotations started in each opening of the windows: a count or a percentage. Default no limit.
	// +optional
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 100000 : self.matches('^(100|[1-9]?[0-9])%$')",message="must be a count, such as 20, or a percentage, such as 10%"
	MaxPerWindow *intstr.IntOrString `json:"maxPerWindow,omitempty"`

	// The wait from the end of one rotation to the start of the next. Default 0s.
	// +optional
	Cooldown Duration `json:"cooldown,omitempty"`

	// A node label of which only one value is in flight at a time, such as topology.kubernetes.io/zone.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	TopologyKey string `json:"topologyKey,omitempty"`
}

// Gate is a health check that holds new rotations.
// +kubebuilder:validation:XValidation:rule="has(self.prometheus) != has(self.alertmanager)",message="needs either prometheus or alertmanager, and not both"
type Gate struct {
	// A name for messages.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Hold while a query returns any series.
	// +optional
	Prometheus *PrometheusGate `json:"prometheus,omitempty"`

	// Hold while an alert matches that is neither silenced nor inhibited.
	// +optional
	Alertmanager *AlertmanagerGate `json:"alertmanager,omitempty"`

	// Credentials: the keys token, or username and password, and ca.crt. Each key header.NAME is sent as
	// the header NAME, such as header.X-Scope-OrgID.
	// +optional
	SecretRef *SecretRef `json:"secretRef,omitempty"`
}

// PrometheusGate asks Prometheus.
type PrometheusGate struct {
	// The server's address.
	URL URL `json:"url"`

	// PromQL that returns series only when something is wrong.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=4096
	Query string `json:"query"`
}

// AlertmanagerGate asks Alertmanager.
type AlertmanagerGate struct {
	// The server's address.
	URL URL `json:"url"`

	// Matchers that an alert must all meet, such as severity="page". Default every alert.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=512
	Matchers []string `json:"matchers,omitempty"`

	// Hold until Alertmanager has run this long, since it loses its alerts when it restarts. Allow for Prometheus'
	// resend delay plus the longest evaluation interval. Default 2m30s. With 0s the uptime is not asked for.
	// +optional
	MinUptime GateDuration `json:"minUptime,omitempty"`
}

// NodeRotationPolicyList is a list of NodeRotationPolicies.
// +kubebuilder:object:root=true
type NodeRotationPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeRotationPolicy `json:"items"`
}
