package store

import (
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Scheme gives a scheme with every kind that Ebbtide reads or writes.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(AddToScheme(scheme))
	return scheme
}

// AddToScheme registers every kind that Ebbtide reads or writes.
func AddToScheme(scheme *runtime.Scheme) error {
	return errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), ledger.AddToScheme(scheme))
}

// apiResource is a kind that the planner reads.
type apiResource struct {
	kind   string
	list   client.ObjectList
	object client.Object
	// filter is set for a built-in kind, which is read as protobuf.
	filter *protoFilter
	// neededBy is set for an optional kind, which may be missing or forbidden. Such a kind is read only
	// if this says that the rest of the snapshot needs it.
	neededBy func(*snapshot.Snapshot) bool
	// inControllerNamespace is set for a kind that is read in that namespace alone.
	inControllerNamespace bool
	// mayForbid is set for an optional kind whose objects can only rule something out. Until it has been listed,
	// the snapshot must not look as if there were none.
	mayForbid bool
}

// resources has Ebbtide's own kinds first, so that missing CRDs are the first thing reported.
func resources() []apiResource {
	return []apiResource{
		{kind: "MaintenanceWindow", list: &v1alpha1.MaintenanceWindowList{}, object: &v1alpha1.MaintenanceWindow{}},
		{kind: "NodeRotationPolicy", list: &v1alpha1.NodeRotationPolicyList{}, object: &v1alpha1.NodeRotationPolicy{}},
		{kind: "PodCleanupPolicy", list: &v1alpha1.PodCleanupPolicyList{}, object: &v1alpha1.PodCleanupPolicy{}},
		{kind: "ClusterPodCleanupPolicy", list: &v1alpha1.ClusterPodCleanupPolicyList{}, object: &v1alpha1.ClusterPodCleanupPolicy{}},
		{kind: "DisruptionPause", list: &v1alpha1.DisruptionPauseList{}, object: &v1alpha1.DisruptionPause{}},
		{kind: "NodeRotation", list: &v1alpha1.NodeRotationList{}, object: &v1alpha1.NodeRotation{}},
		{kind: "Ledger", list: &ledger.LedgerList{}, object: &ledger.Ledger{}},
		{kind: "Namespace", list: &corev1.NamespaceList{}, object: &corev1.Namespace{}, filter: objectFilter},
		{kind: "Node", list: &corev1.NodeList{}, object: &corev1.Node{}, filter: nodeFilter},
		{kind: "Pod", list: &corev1.PodList{}, object: &corev1.Pod{}, filter: podFilter},
		{kind: "PodDisruptionBudget", list: &policyv1.PodDisruptionBudgetList{}, object: &policyv1.PodDisruptionBudget{}, filter: objectFilter},
		{kind: "Deployment", list: &appsv1.DeploymentList{}, object: &appsv1.Deployment{}, filter: workloadFilter},
		{kind: "ReplicaSet", list: &appsv1.ReplicaSetList{}, object: &appsv1.ReplicaSet{}, filter: workloadFilter},
		{kind: "StatefulSet", list: &appsv1.StatefulSetList{}, object: &appsv1.StatefulSet{}, filter: workloadFilter},
		{kind: "ReplicationController", list: &corev1.ReplicationControllerList{}, object: &corev1.ReplicationController{}, filter: workloadFilter},
		{kind: "Job", list: &batchv1.JobList{}, object: &batchv1.Job{}, filter: jobFilter},
		{kind: "PersistentVolume", list: &corev1.PersistentVolumeList{}, object: &corev1.PersistentVolume{}, filter: objectFilter},
		{kind: "VolumeAttachment", list: &storagev1.VolumeAttachmentList{}, object: &storagev1.VolumeAttachment{}, filter: objectFilter},
		{kind: "CronJob", list: &batchv1.CronJobList{}, object: &batchv1.CronJob{}, filter: objectFilter, neededBy: usesCronJobs, inControllerNamespace: true},
		{kind: snapshot.ServiceKind, list: &corev1.ServiceList{}, object: &corev1.Service{}, filter: objectFilter, neededBy: usesStartFirst, mayForbid: true},
		{kind: snapshot.NetworkPolicyKind, list: &networkingv1.NetworkPolicyList{}, object: &networkingv1.NetworkPolicy{}, filter: objectFilter, neededBy: usesStartFirst, mayForbid: true},
		karpenterResource(snapshot.NodePoolKind),
		karpenterResource(snapshot.NodeClaimKind),
	}
}

func karpenterResource(kind schema.GroupVersionKind) apiResource {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return apiResource{kind: kind.Kind, list: list, object: object, neededBy: hasKarpenterNodes}
}

func usesCronJobs(snap *snapshot.Snapshot) bool {
	return slices.ContainsFunc(snap.Rules().NodePolicies, func(nodePolicy *policy.NodePolicy) bool {
		return nodePolicy.Retire.CronJob != "" || nodePolicy.Drain.Hook != ""
	})
}

func usesStartFirst(snap *snapshot.Snapshot) bool { return snap.Rules().UsesStartFirst() }

func hasKarpenterNodes(snap *snapshot.Snapshot) bool {
	for _, node := range snap.Nodes {
		if node.NodeClaim != "" {
			return true
		}
	}
	return false
}

func (r apiResource) isOptional() bool { return r.neededBy != nil }

func (r apiResource) newObject() client.Object { return r.object.DeepCopyObject().(client.Object) }

func (r apiResource) newList() client.ObjectList { return r.list.DeepCopyObject().(client.ObjectList) }

// scope gives the namespace in which the kind is read, or "" for all of them.
func (r apiResource) scope(controllerNamespace string) string {
	if r.inControllerNamespace {
		return controllerNamespace
	}
	return ""
}
