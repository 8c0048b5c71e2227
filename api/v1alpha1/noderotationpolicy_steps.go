package v1alpha1

// Surge reserves room for the node's pods with placeholders, which make an autoscaler bring nodes.
type Surge struct {
	// Whether to surge. Default false.
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// How long to wait for room before the rotation fails, with nothing evicted. Default 10m.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
}

// WindowCloseAction says what a drain does when its window closes.
// +kubebuilder:validation:Enum=RollBack;Finish
type WindowCloseAction string

// JobPodsAction says what happens to pods that run once.
// +kubebuilder:validation:Enum=Protect;Evict
type JobPodsAction string

// ProtectedPodsAction says what happens to a node with protected pods.
// +kubebuilder:validation:Enum=Skip;Wait
type ProtectedPodsAction string

// BarePodsAction says what happens to pods that have no owner.
// +kubebuilder:validation:Enum=Block;Evict
type BarePodsAction string

// SingleReplicaAction says what happens to the only pod of a workload.
// +kubebuilder:validation:Enum=Evict;Block;Restart
type SingleReplicaAction string

// LastReplicaAction says what happens to the last Ready pod of a replicated workload that has no PDB.
// +kubebuilder:validation:Enum=Keep;Evict
type LastReplicaAction string

// LocalVolumesAction says what happens to a node that holds a PersistentVolume's data.
// +kubebuilder:validation:Enum=Block;Discard
type LocalVolumesAction string

// The choices of Drain.
const (
	WindowCloseRollBack  WindowCloseAction   = "RollBack"
	WindowCloseFinish    WindowCloseAction   = "Finish"
	JobPodsProtect       JobPodsAction       = "Protect"
	JobPodsEvict         JobPodsAction       = "Evict"
	ProtectedPodsSkip    ProtectedPodsAction = "Skip"
	ProtectedPodsWait    ProtectedPodsAction = "Wait"
	BarePodsBlock        BarePodsAction      = "Block"
	BarePodsEvict        BarePodsAction      = "Evict"
	SingleReplicaEvict   SingleReplicaAction = "Evict"
	SingleReplicaBlock   SingleReplicaAction = "Block"
	SingleReplicaRestart SingleReplicaAction = "Restart"
	LastReplicaKeep      LastReplicaAction   = "Keep"
	LastReplicaEvict     LastReplicaAction   = "Evict"
	LocalVolumesBlock    LocalVolumesAction  = "Block"
	LocalVolumesDiscard  LocalVolumesAction  = "Discard"
)

// Drain says how pods are moved off a node.
type Drain struct {
	// A rotation starts only with this much window left, plus retire.delay, plus surge.timeout with surge. Default 5m.
	// +optional
	Estimate Duration `json:"estimate,omitempty"`

	// How long a drain may take, from its first eviction, before it is rolled back. Default 30m.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`

	// RollBack (default) hands the node back when the window closes. Finish goes on, but stops at a deny.
	// +optional
	OnWindowClose WindowCloseAction `json:"onWindowClose,omitempty"`

	// For a Job's pod, and any other owned pod whose restartPolicy is not Always. Protect (default) treats it
	// as protected until it finishes. Evict moves it like any other.
	// +optional
	JobPods JobPodsAction `json:"jobPods,omitempty"`

	// Skip (default) passes over a node with protected pods. Wait cordons it and lets them finish.
	// +optional
	ProtectedPods ProtectedPodsAction `json:"protectedPods,omitempty"`

	// How long a cordoned node may wait for protected pods. Default 24h.
	// +optional
	WaitTimeout Duration `json:"waitTimeout,omitempty"`

	// Block (default) passes over a node with a pod that nothing would recreate. Evict removes the pod.
	// +optional
	BarePods BarePodsAction `json:"barePods,omitempty"`

	// For a workload's only pod: Evict (default), Block, or Restart, which rolls a Deployment so that
	// the new pod is Ready before the old one stops.
	// +optional
	SingleReplica SingleReplicaAction `json:"singleReplica,omitempty"`

	// For a workload that wants two or more pods and has no PDB. Keep (default) leaves its last Ready pod
	// until another is Ready. Evict doesn't wait.
	// +optional
	LastReplica LastReplicaAction `json:"lastReplica,omitempty"`

	// Block (default) passes over a node to which a bound PersistentVolume is tied, unless the retirement
	// is in place. Discard ends the machine, and the data with it.
	// +optional
	LocalVolumes LocalVolumesAction `json:"localVolumes,omitempty"`

	// Let operators move their own pods, whose PDBs have no room until the drain has begun.
	// +optional
	HandOver *HandOver `json:"handOver,omitempty"`

	// Have each Deployment's new pod Ready on another node before the old one is evicted. Where that can be done, it
	// takes the place of surge and of singleReplica. It implies steerPods, and needs the chart's feature startFirst.
	// +optional
	StartFirst bool `json:"startFirst,omitempty"`

	// While the window is open, taint due nodes PreferNoSchedule, so that moved pods move once.
	// +optional
	SteerPods bool `json:"steerPods,omitempty"`

	// A Job to run after the cordon and before the first eviction. Its failure stops the rotation.
	// +optional
	BeforeDrain *Hook `json:"beforeDrain,omitempty"`
}

// HandOver cordons the node, asks for the eviction of pods that an operator moves, and takes a refusal as "wait".
type HandOver struct {
	// Whether to hand over the pods of CloudNativePG, Zalando Postgres, Longhorn, Strimzi and KubeVirt, and
	// those that pods selects. Default false. A pod with ebbtide.dev/hand-over: "true" is handed over in any case.
	// +optional
	Enabled bool `json:"enabled,omitempty"`

	// The pods of other operators. Never empty.
	// +optional
	// +kubebuilder:validation:XValidation:rule="(has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions) && size(self.matchExpressions) > 0)",message="must not be empty, which would hand over every pod"
	Pods *Selector `json:"pods,omitempty"`

	// How long operators get before the rotation is rolled back. It is a part of drain.timeout. Default 10m.
	// +optional
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be longer than zero"
	Timeout Duration `json:"timeout,omitempty"`
}

// Hook runs a Job with NODE_NAME, NODE_UID and PROVIDER_ID set.
type Hook struct {
	// The suspended CronJob, in the controller's namespace, that is the Job's template.
	CronJob ObjectName `json:"cronJob"`
}

// RetireMethod says what ends a drained node.
// +kubebuilder:validation:Enum=Karpenter;ClusterAPI;Job;External;DeleteNode
type RetireMethod string

// The retire methods.
const (
	RetireKarpenter  RetireMethod = "Karpenter"
	RetireClusterAPI RetireMethod = "ClusterAPI"
	RetireJob        RetireMethod = "Job"
	RetireExternal   RetireMethod = "External"
	RetireDeleteNode RetireMethod = "DeleteNode"
)

// Retire says how a drained node is ended.
// +kubebuilder:validation:XValidation:rule="(self.method == 'Job') == has(self.cronJob)",message="cronJob is required with the method Job, and is refused with any other"
// +kubebuilder:validation:XValidation:rule="self.method == 'ClusterAPI' || !has(self.kubeconfigSecretRef)",message="kubeconfigSecretRef is only for the method ClusterAPI"
// +kubebuilder:validation:XValidation:rule="!has(self.inPlace) || !self.inPlace || self.method in ['Job', 'External']",message="inPlace is only for the methods Job and External; the others end the machine"
type Retire struct {
	// Karpenter deletes the NodeClaim. ClusterAPI deletes the Machine. Job runs cronJob. External labels
	// the node ebbtide.dev/drained=true. DeleteNode deletes the Node object, which by itself ends no machine.
	Method RetireMethod `json:"method"`

	// How long the node may take to go, or to come back with a new boot ID. Default 20m.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`

	// How long load balancers get to stop using the drained node, which is labelled
	// node.kubernetes.io/exclude-from-external-load-balancers meanwhile. Default 0s, with no label.
	// +optional
	Delay Duration `json:"delay,omitempty"`

	// For Job and External: the same machine comes back, with its disks, so local volumes don't block it.
	// Default false. A CronJob that runs on the node implies it.
	// +optional
	InPlace bool `json:"inPlace,omitempty"`

	// For Job: the suspended CronJob, in the controller's namespace, that is the Job's template.
	// +optional
	CronJob ObjectName `json:"cronJob,omitempty"`

	// For ClusterAPI: a kubeconfig of the management cluster, under the key value or kubeconfig.
	// +optional
	KubeconfigSecretRef *SecretRef `json:"kubeconfigSecretRef,omitempty"`
}

// Recovery says what must come back before a rotation's budget slot is free.
type Recovery struct {
	// How long to wait for evicted workloads, and for a node if one is required. Default 10m.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`

	// Wait for a replacement that can take pods, and trip the breaker if none comes. Default false for External,
	// and for Karpenter unless the NodePool is static; true for the rest. It never applies to an empty node.
	// +optional
	RequireNode *bool `json:"requireNode,omitempty"`

	// After this many rotations in a row have failed, have evicted pods for nothing, or have waited in vain for
	// successors, the policy's nodes are paused. Default 3.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	MaxFailures *int32 `json:"maxFailures,omitempty"`
}
