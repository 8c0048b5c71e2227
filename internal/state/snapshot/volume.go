package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Volume is a PersistentVolume that has a claim.
type Volume struct {
	Name  string
	Claim types.NamespacedName
	// Affinity is nil if any node can use it.
	Affinity *corev1.NodeSelector
	// Shared is whether two nodes can use it at once.
	Shared bool
	// bound is false while it is only reserved for its claim. onDisk is set for the types local and hostPath.
	bound, onDisk bool
}

// Attachment is a VolumeAttachment.
type Attachment struct{ Node, Volume string }

func newVolume(pv *corev1.PersistentVolume) Volume {
	modes := pv.Spec.AccessModes
	volume := Volume{
		Name:   pv.Name,
		Claim:  types.NamespacedName{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name},
		Shared: slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany),
		bound:  pv.Status.Phase != corev1.VolumeAvailable && pv.Status.Phase != corev1.VolumeFailed,
		onDisk: pv.Spec.Local != nil || pv.Spec.HostPath != nil,
	}
	if pv.Spec.NodeAffinity != nil {
		volume.Affinity = pv.Spec.NodeAffinity.Required
	}
	return volume
}

// putVolume records a volume, and reports whether its data may be on a node's own machine.
func (s *Snapshot) putVolume(pv *corev1.PersistentVolume) (local bool) {
	s.removeVolume(pv.Name)
	if pv.Spec.ClaimRef == nil || pv.Status.Phase == corev1.VolumeReleased {
		return false
	}
	volume := newVolume(pv)
	volume.Claim.Namespace = s.shared.text(volume.Claim.Namespace)
	volume.Affinity = s.shared.selector(volume.Affinity)
	s.volumes[volume.Name] = &volume
	s.volumeOfClaim[volume.Claim] = &volume
	s.localVolumes.add(volume)
	return len(s.localVolumes.byVolume[volume.Name]) > 0
}

func (s *Snapshot) removeVolume(name string) {
	if volume := s.volumes[name]; volume != nil && s.volumeOfClaim[volume.Claim] == volume {
		delete(s.volumeOfClaim, volume.Claim)
	}
	delete(s.volumes, name)
	s.localVolumes.remove(name)
}

// putAttachment shares the names of the node and the volume with their own records, if those are there.
func (s *Snapshot) putAttachment(object *storagev1.VolumeAttachment) {
	attachment := Attachment{Node: object.Spec.NodeName, Volume: ptr.Deref(object.Spec.Source.PersistentVolumeName, "")}
	if node := s.Nodes[attachment.Node]; node != nil {
		attachment.Node = node.Name
	}
	if volume := s.volumes[attachment.Volume]; volume != nil {
		attachment.Volume = volume.Name
	}
	s.Attachments[object.Name] = attachment
}

// VolumesOf gives the volumes that a pod claims by name, and that its successor will therefore use too.
func (s *Snapshot) VolumesOf(shape *Shape) []Volume {
	return s.volumesByClaim(shape.Namespace, "", shape.Claims())
}

// EphemeralVolumesOf gives a pod's generic ephemeral volumes, which are deleted with it.
func (s *Snapshot) EphemeralVolumesOf(pod *Pod) []Volume {
	if pod.ephemeral == "" {
		return nil
	}
	return s.volumesByClaim(pod.Namespace, pod.Name+"-", strings.Fields(pod.ephemeral))
}

func (s *Snapshot) volumesByClaim(namespace, prefix string, names []string) (volumes []Volume) {
	for _, name := range names {
		if volume := s.volumeOfClaim[types.NamespacedName{Namespace: namespace, Name: prefix + name}]; volume != nil {
			volumes = append(volumes, *volume)
		}
	}
	return volumes
}
