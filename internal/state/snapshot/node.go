package snapshot

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

const (
	// joinTime is how long a node that has never been Ready is taken to be joining, and not broken.
	joinTime = 30 * time.Minute
	// registrationTime is how long after a node's creation the kubelet's first conditions may be dated.
	registrationTime = time.Second
)

// Node is what the planner knows of a node.
type Node struct {
	Name               string
	UID                types.UID
	Labels             Labels
	ProviderID, BootID string
	Created            time.Time
	// Born is Created, or the last reboot by a rotation. Age counts from it.
	Born time.Time

	Ready, NeverReady, Cordoned, Deleting, ControlPlane bool
	// RemovedBy names the autoscaler that has begun to remove the node.
	RemovedBy   string
	Taints      []corev1.Taint
	Allocatable Resources

	// Rotation is the NodeRotation whose mark the node bears.
	Rotation string
	// Rotate is set if its annotation asks for a rotation, and Steered if it has the taint of drain.steerPods.
	Rotate, Steered bool
	// RotateNow is set if it also asks that no window or freeze be waited for.
	RotateNow bool
	Hold      Hold
	// Retirement is nil unless one has been announced.
	Retirement *Retirement
	// DoNotDisrupt is the annotation that protects the node. Like ScaleDownDisabled, it leaves out Ebbtide's own hold.
	DoNotDisrupt string
	// Unreadable describes an annotation that cannot be read.
	Unreadable string

	NodeClaim string
	Machine   types.NamespacedName
	// Group is zero unless the node belongs to a MachineSet or a NodePool.
	Group             NodeGroup
	ScaleDownDisabled bool

	// The rest is what dueWhen reads.

	// Outdated is set if Cluster API says that its Machine is of an old revision.
	Outdated bool
	// Drift comes from other objects, so NewNode leaves it zero. A snapshot keeps it current.
	Drift           Drift
	Kernel, Kubelet Version
	Conditions      []Condition
	SignalStarts    SignalStarts
}

// AnnotationRetiring holds a node's Retirement.
const AnnotationRetiring = "ebbtide.dev/retiring"

// Retirement is written on a node before it is retired. It lets the node be looked after even if its NodeRotation is deleted.
type Retirement struct {
	Method           v1alpha1.RetireMethod `json:"method"`
	KubeconfigSecret string                `json:"kubeconfigSecret,omitempty"`
	BootID           string                `json:"bootID,omitempty"`
	// At is when the reads behind the latest attempt began.
	At time.Time `json:"at,omitzero"`
	// JobEndedAt is when its Job was first seen to have ended.
	JobEndedAt time.Time `json:"jobEndedAt,omitzero"`
}

func readRetirement(node *corev1.Node) *Retirement {
	text, ok := node.Annotations[AnnotationRetiring]
	if !ok {
		return nil
	}
	retirement := &Retirement{}
	if err := json.Unmarshal([]byte(text), retirement); err != nil {
		return nil
	}
	return retirement
}

// NewNode makes the record of a node.
func NewNode(node *corev1.Node) *Node {
	annotations := annotationReader{values: node.Annotations}
	rotateNow := node.Annotations[v1alpha1.AnnotationRotate] == v1alpha1.RotateNow
	n := &Node{
		Name:         node.Name,
		UID:          node.UID,
		Labels:       PackLabels(node.Labels),
		ProviderID:   node.Spec.ProviderID,
		BootID:       node.Status.NodeInfo.BootID,
		Created:      node.CreationTimestamp.UTC(),
		Born:         node.CreationTimestamp.UTC(),
		NeverReady:   true,
		Cordoned:     node.Spec.Unschedulable,
		Deleting:     node.DeletionTimestamp != nil,
		Taints:       node.Spec.Taints,
		Allocatable:  newResources(node.Status.Allocatable),
		Rotation:     node.Labels[v1alpha1.LabelRotation],
		Rotate:       rotateNow || annotations.readBool(v1alpha1.AnnotationRotate),
		RotateNow:    rotateNow,
		Hold:         readHold(node),
		DoNotDisrupt: annotations.readNodeProtection(IsOurHold(node, KarpenterDoNotDisrupt)),
		Machine: types.NamespacedName{
			Namespace: node.Annotations["cluster.x-k8s.io/cluster-namespace"],
			Name:      node.Annotations["cluster.x-k8s.io/machine"],
		},
		Retirement:        readRetirement(node),
		Group:             nodeGroupOf(node),
		ScaleDownDisabled: node.Annotations[ScaleDownDisabled] == "true" && !IsOurHold(node, ScaleDownDisabled),
		Kernel:            newVersion(node.Status.NodeInfo.KernelVersion),
		Kubelet:           newVersion(node.Status.NodeInfo.KubeletVersion),
		Conditions:        trueConditions(node),
		SignalStarts:      readSignalStarts(node),
	}
	if rotated := annotations.readTime(v1alpha1.AnnotationRotatedAt); rotated.After(n.Born) {
		n.Born = rotated
	}
	// The planner has no use for this value. It is read so that a bad one is reported.
	annotations.readBool(v1alpha1.AnnotationKeepCordoned)
	n.Unreadable = annotations.unreadable
	n.ControlPlane = slices.ContainsFunc(controlPlaneRoles, n.Labels.Has)

	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			n.Ready = condition.Status == corev1.ConditionTrue
			// A kubelet registers as NotReady, so a later transition means that it has been Ready.
			n.NeverReady = !n.Ready && !condition.LastTransitionTime.After(n.Created.Add(registrationTime))
		}
	}
	for _, taint := range node.Spec.Taints {
		n.RemovedBy = cmp.Or(autoscalerTaints[taint.Key], n.RemovedBy)
		n.Steered = n.Steered || taint.Key == v1alpha1.TaintDue
		n.Outdated = n.Outdated || taint.Key == taintOutdatedRevision
		n.ControlPlane = n.ControlPlane || slices.Contains(controlPlaneRoles, taint.Key)
	}
	for _, owner := range node.OwnerReferences {
		if owner.Kind == NodeClaimKind.Kind && strings.HasPrefix(owner.APIVersion, NodeClaimKind.Group+"/") {
			n.NodeClaim = owner.Name
		}
	}
	return n
}

// autoscalerTaints has the taints with which an autoscaler says that it is removing a node.
var autoscalerTaints = map[string]string{
	"karpenter.sh/disrupted":         "Karpenter",
	"karpenter.sh/disruption":        "Karpenter",
	"ToBeDeletedByClusterAutoscaler": "the cluster autoscaler",
}

// TakesOutOfService reports whether a taint of that key goes with a node that is out of service.
func TakesOutOfService(key string) bool {
	switch key {
	case corev1.TaintNodeUnschedulable, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable:
		return true
	}
	return autoscalerTaints[key] != ""
}

var controlPlaneRoles = []string{
	"node-role.kubernetes.io/control-plane",
	"node-role.kubernetes.io/controlplane",
	"node-role.kubernetes.io/master",
	"node-role.kubernetes.io/etcd",
}

// JoinsUntil is when a node that has never been Ready stops counting as joining. It is zero for any other.
func (n *Node) JoinsUntil() time.Time {
	if !n.NeverReady {
		return time.Time{}
	}
	return n.Created.Add(joinTime)
}

func (n *Node) takesPods() bool { return n.Ready && !n.Cordoned }

// RebootedSince reports whether the node has a boot ID other than the one that it had.
func (n *Node) RebootedSince(bootID string) bool { return n.BootID != "" && n.BootID != bootID }

// Removal says how the node shows that someone has begun to remove it, or gives "".
func (n *Node) Removal() string {
	switch {
	case n.Deleting:
		return "is being deleted"
	case n.RemovedBy != "":
		return "is being removed by " + n.RemovedBy
	}
	return ""
}

// RemovalOf is Node.Removal with what the node's NodeClaim shows.
func (s *Snapshot) RemovalOf(n *Node) string {
	removal := n.Removal()
	if removal == "" && n.NodeClaim != "" && s.NodeClaims[n.NodeClaim].Deleting {
		return "is being removed by Karpenter"
	}
	return removal
}

// OutOfService says why the node is out of service for a cause other than a rotation, or gives "".
func (s *Snapshot) OutOfService(n *Node) string {
	if removal := s.RemovalOf(n); removal != "" {
		return removal
	}
	switch {
	case n.Cordoned:
		return "is cordoned"
	case !n.Ready:
		return "is NotReady"
	}
	return ""
}
