package snapshot

import (
	"cmp"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// Owner is a pod's controller, or the ReplicaSet that has let it go. Its Kind is empty for a bare pod.
type Owner struct {
	Kind, Name string
	UID        types.UID
}

func newOwner(ref *metav1.OwnerReference) Owner {
	return Owner{Kind: ref.Kind, Name: ref.Name, UID: ref.UID}
}

// Shape is what selectors, PDBs and drains see of a pod, whatever its state. The pods of a Deployment share one.
// A pod with labels or claims of its own, as a StatefulSet's or a Job's has, needs one to itself. So a Shape is
// kept small, and whatever such pods have in common belongs in Traits.
type Shape struct {
	*Traits
	Namespace string
	Labels    Labels
	Owner     Owner
	// claims names its PersistentVolumeClaims. The names are joined by spaces, because a Shape with a slice
	// in it could not be compared.
	claims string
}

// Traits is what a pod's spec and annotations say about moving or removing it. Many workloads can share one.
type Traits struct {
	// Adopted is the kind of the first owner reference of a pod that has no controller.
	Adopted string
	// Placement is nil once the pod has finished.
	Placement *Placement
	// ephemeral names its generic ephemeral volumes, joined by spaces.
	ephemeral string
	// Operator is set if a known operator moves the pod.
	Operator *Operator
	// GraceSeconds is its terminationGracePeriodSeconds.
	GraceSeconds int32

	Static, Critical, Placeholder bool
	// OneShot is set if the kubelet doesn't restart the pod once it has succeeded.
	OneShot bool
	// HandOver is set if the pod's hand-over annotation is true, and NoHandOver if it is anything else.
	HandOver, NoHandOver bool
	// NoStartFirst is set if the pod has the start-first annotation, and that is not true.
	NoStartFirst bool
	// LetGo is set while a rotation has the pod out of its ReplicaSet. Surplus is set on a successor that is to be removed.
	LetGo, Surplus bool
	// MarkedBy names the rotation that has a mark on the pod, or is "".
	MarkedBy string

	// ProtectedBy is the annotation that protects the pod, for ProtectedFor from its start; zero is for good.
	ProtectedBy    string
	ProtectedFor   time.Duration
	IgnoreForEmpty bool
	// Window is its team window.
	Window string
	// Unreadable describes an annotation about drains that cannot be read, and UnreadableWindow that of the team window.
	Unreadable, UnreadableWindow string

	Keep bool
	// TTL is negative if the pod has no annotation for it.
	TTL time.Duration
	// LastActive comes from the annotation for idle pods. It is zero once the pod has finished.
	LastActive Stamp
	// UnreadableCleanup describes an annotation about clean-up that cannot be read.
	UnreadableCleanup string
}

// newShape gives a shape that shares nothing but its placement.
func newShape(shared *interner, pod *corev1.Pod, finished bool) Shape {
	class := pod.Spec.PriorityClassName
	restart := pod.Spec.RestartPolicy
	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	shape := Shape{Namespace: pod.Namespace, Labels: PackLabels(pod.Labels), Traits: &Traits{
		Critical:     class == "system-cluster-critical" || class == "system-node-critical",
		OneShot:      restart == corev1.RestartPolicyNever || restart == corev1.RestartPolicyOnFailure,
		GraceSeconds: int32(min(grace, math.MaxInt32)),
		Operator:     operatorOf(pod.Labels),
	}}
	shape.readMarks(pod)
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		shape.Owner = newOwner(controller)
	} else if former := formerReplicaSet(pod, shape.LetGo); former != nil {
		shape.Owner = newOwner(former)
	} else if len(pod.OwnerReferences) > 0 {
		shape.Adopted = pod.OwnerReferences[0].Kind
	}
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	shape.Static = mirror || shape.Owner.Kind == "Node"
	shape.Placeholder = shape.Owner.Kind == "NodeRotation" && pod.Labels[LabelPlaceholder] != ""
	for _, volume := range pod.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			shape.claims += claim.ClaimName + " "
		} else if volume.Ephemeral != nil {
			shape.ephemeral += volume.Name + " "
		}
	}
	shape.readDrainAnnotations(pod.Annotations)
	shape.readCleanupAnnotations(pod.Annotations, finished)
	if !finished {
		shape.Placement = shared.placement(placementSpec(pod, !shape.Pinned()))
	}
	return shape
}

func (s *Shape) readCleanupAnnotations(annotations map[string]string, finished bool) {
	cleanup := annotationReader{values: annotations}
	s.Keep = cleanup.readBool(v1alpha1.AnnotationKeep)
	s.TTL = cleanup.readDuration(v1alpha1.AnnotationTTL)
	if !finished {
		if active := cleanup.readTime(v1alpha1.AnnotationLastActive); !active.IsZero() {
			s.LastActive = stampRoundedUp(active)
		}
	}
	s.UnreadableCleanup = cleanup.unreadable
}

func (s *Shape) readDrainAnnotations(annotations map[string]string) {
	drain := annotationReader{values: annotations}
	s.ProtectedBy, s.ProtectedFor = drain.readPodProtection(s.Pinned())
	s.IgnoreForEmpty = drain.readBool(v1alpha1.AnnotationIgnoreForEmpty) || annotations[SafeToEvict] == "true"
	if _, ok := annotations[v1alpha1.AnnotationHandOver]; ok {
		s.HandOver = drain.readBool(v1alpha1.AnnotationHandOver)
		s.NoHandOver = !s.HandOver
	}
	if _, ok := annotations[v1alpha1.AnnotationStartFirst]; ok {
		s.NoStartFirst = !drain.readBool(v1alpha1.AnnotationStartFirst)
	}
	s.Unreadable = drain.unreadable

	team := annotationReader{values: annotations}
	s.Window = team.readWindow()
	s.UnreadableWindow = team.unreadable
}

// EqualExceptPlacement reports whether two shapes differ in nothing but their placement.
func (s *Shape) EqualExceptPlacement(other *Shape) bool {
	withOtherTraits := *s
	withOtherTraits.Traits = other.Traits
	withOtherPlacement := *s.Traits
	withOtherPlacement.Placement = other.Placement
	return withOtherTraits == *other && withOtherPlacement == *other.Traits
}

// Pinned reports whether the pod belongs to its node, as DaemonSet and static pods do.
func (s *Shape) Pinned() bool { return s.Static || s.Owner.Kind == "DaemonSet" }

// RunsOnce reports whether the pod is work that an eviction would throw away, as a Job's pod or a workflow's step is.
func (s *Shape) RunsOnce() bool { return s.Owner.Kind == "Job" || (s.OneShot && !s.Ownerless()) }

// Grace gives how long the pod may take to stop.
func (s *Shape) Grace() time.Duration { return time.Duration(s.GraceSeconds) * time.Second }

// OwnerKind gives the kind that a clean-up policy's ownerKinds must list.
func (s *Shape) OwnerKind() string { return cmp.Or(s.Owner.Kind, s.Adopted, v1alpha1.OwnerNone) }

// Ownerless reports whether the pod has no owner reference at all.
func (s *Shape) Ownerless() bool { return s.Owner.Kind == "" && s.Adopted == "" && !s.Static }

// Claims gives the names of the pod's PersistentVolumeClaims.
func (s *Shape) Claims() []string { return strings.Fields(s.claims) }
