package snapshot

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Workload is a Deployment, ReplicaSet, StatefulSet or ReplicationController.
//
// It takes 128 bytes, the most that a map keeps without an allocation for each value.
type Workload struct {
	Kind, Namespace, Name string
	// Controller is what controls a ReplicaSet or a ReplicationController, such as a Deployment.
	Controller Owner
	// NoRestart says why a rollout of a Deployment would stop its only pod before the new one is Ready.
	NoRestart string
	Replicas  int32
	// MaxSurge is how many pods a Deployment may have beyond its replicas.
	MaxSurge, MinReadySeconds int32
	// hasNodeName is set if its pod template has a nodeName.
	hasNodeName bool
	// RollingOut is set while a Deployment is replacing its pods.
	RollingOut bool
	// CannotCreate is set while a Deployment's new pods are refused, as by a quota.
	CannotCreate bool
	overlap      overlap
}

func newWorkload(kind string, object metav1.Object, replicas *int32, template *corev1.PodTemplateSpec) Workload {
	workload := Workload{Kind: kind, Name: object.GetName(), Replicas: ptr.Deref(replicas, 1)}
	workload.hasNodeName = template != nil && template.Spec.NodeName != ""
	if object.GetDeletionTimestamp() != nil {
		workload.Replicas = 0
	}
	owner := metav1.GetControllerOfNoCopy(object)
	if owner != nil && (kind == "ReplicaSet" || kind == "ReplicationController") {
		workload.Controller = newOwner(owner)
	}
	return workload
}

func (s *Snapshot) putWorkload(object metav1.Object, workload Workload) Change {
	uid := object.GetUID()
	old := s.Workloads[uid]
	workload.Namespace = s.shared.text(object.GetNamespace())
	s.Workloads[uid] = workload
	if workload.hasNodeName {
		s.templatesWithNodeName[uid] = true
	} else {
		delete(s.templatesWithNodeName, uid)
	}
	if old.Controller != workload.Controller {
		s.removeReplicaSet(old.Controller.UID, uid)
		if top := workload.Controller.UID; top != "" {
			s.replicaSets[top] = append(s.replicaSets[top], uid)
		}
	}
	return changeIf(old != workload, Change{Kind: OtherChanged, Owner: object.GetUID()})
}

func (s *Snapshot) removeWorkload(object metav1.Object) Change {
	workload := s.Workloads[object.GetUID()]
	s.removeReplicaSet(workload.Controller.UID, object.GetUID())
	delete(s.Workloads, object.GetUID())
	delete(s.templatesWithNodeName, object.GetUID())
	return Change{Kind: OtherChanged, Owner: object.GetUID()}
}

func (s *Snapshot) removeReplicaSet(top, replicaSet types.UID) {
	s.replicaSets[top] = slices.DeleteFunc(s.replicaSets[top], func(uid types.UID) bool { return uid == replicaSet })
	if len(s.replicaSets[top]) == 0 {
		delete(s.replicaSets, top)
	}
}

// TemplateNamesNode reports whether a workload's pod template has a nodeName.
func (s *Snapshot) TemplateNamesNode(workload types.UID) bool {
	return s.templatesWithNodeName[workload]
}

// Top gives the owner that decides how many pods there are: for a ReplicaSet, its Deployment.
func (s *Snapshot) Top(owner Owner) Owner {
	if controller := s.Workloads[owner.UID].Controller; controller.UID != "" {
		return controller
	}
	return owner
}

// TopWorkload gives the record of the top owner or, where Ebbtide doesn't read that kind, of the owner itself.
func (s *Snapshot) TopWorkload(owner Owner) (Workload, bool) {
	if top, found := s.Workloads[s.Top(owner).UID]; found {
		return top, true
	}
	workload, found := s.Workloads[owner.UID]
	return workload, found
}

// Wanted gives how many pods a top workload wants, and false if nothing that Ebbtide reads says so.
func (s *Snapshot) Wanted(top types.UID) (wanted int32, known bool) {
	if workload, found := s.Workloads[top]; found {
		return workload.Replicas, true
	}
	// A Job wants its work done, and no number of pods.
	if _, isJob := s.Jobs[top]; isJob {
		return 0, true
	}
	for _, uid := range s.replicaSets[top] {
		wanted += s.Workloads[uid].Replicas
	}
	return wanted, len(s.replicaSets[top]) > 0
}

// PodCount counts the pods that are neither finished nor terminating, and those of them that are Ready.
// A pod that has been let go is left out, since its successor counts in its place.
type PodCount struct{ Active, Ready int32 }

// countPod adds a pod to its owner's count, or with a sign of -1 takes it off.
func (s *Snapshot) countPod(pod *Pod, sign int32) {
	if pod.Owner.UID == "" || !pod.Active() || pod.LetGo {
		return
	}
	count := s.podCounts[pod.Owner.UID]
	count.Active += sign
	if pod.Ready {
		count.Ready += sign
	}
	if count.Active == 0 {
		delete(s.podCounts, pod.Owner.UID)
	} else {
		s.podCounts[pod.Owner.UID] = count
	}
}

// CountPods counts the pods of a workload, with those of its ReplicaSets.
func (s *Snapshot) CountPods(workload types.UID) PodCount {
	total := s.podCounts[workload]
	for _, uid := range s.replicaSets[workload] {
		total.Active += s.podCounts[uid].Active
		total.Ready += s.podCounts[uid].Ready
	}
	return total
}

// PodsOf gives the pods that CountPods counts, by name. It looks at every pod of the namespace.
func (s *Snapshot) PodsOf(namespace string, workload types.UID) (pods []*Pod) {
	replicaSets := s.replicaSets[workload]
	for pod := range s.Namespace(namespace).Pods() {
		if pod.Active() && !pod.LetGo && (pod.Owner.UID == workload || slices.Contains(replicaSets, pod.Owner.UID)) {
			pods = append(pods, pod)
		}
	}
	slices.SortFunc(pods, func(a, b *Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}
