package snapshot

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// nodeEntry is a node's pods, and the history that its empty timers need. It can exist before its Node is seen.
type nodeEntry struct {
	name string
	pods []*Pod
	// groups[i] is the group of pods[i]. A pass over the fleet reads these, and so need not touch each pod.
	groups []GroupID
	// observedSince is when the node was first seen, rebooted, or last came back into service.
	observedSince time.Time
	// lastBusy is, by policy, when a pod that counts last left.
	lastBusy map[string]time.Time
	// publishedEmptySince is, by policy, the start of a timer as read from the controller's status.
	publishedEmptySince map[string]time.Time
}

// podsByName is a namespace's pods, sorted by name. It takes a third of the memory of a map.
type podsByName []*Pod

func (pods podsByName) search(name string) (at int, found bool) {
	return slices.BinarySearchFunc(pods, name, func(pod *Pod, name string) int { return cmp.Compare(pod.Name, name) })
}

func (pods podsByName) get(name string) *Pod {
	if at, found := pods.search(name); found {
		return pods[at]
	}
	return nil
}

func (pods *podsByName) put(pod *Pod) {
	if at, found := pods.search(pod.Name); found {
		(*pods)[at] = pod
	} else {
		*pods = slices.Insert(*pods, at, pod)
	}
}

func (pods *podsByName) remove(name string) {
	if at, found := pods.search(name); found {
		*pods = slices.Delete(*pods, at, at+1)
	}
}

func (s *Snapshot) ensureNamespace(name string) *Namespace {
	ns := s.namespaces[name]
	if ns == nil {
		ns = &Namespace{Name: name, groups: map[*Shape]GroupID{}, Removable: map[string]*Pod{}}
		s.namespaces[name] = ns
	}
	return ns
}

func (s *Snapshot) dropNamespaceIfUnused(ns *Namespace) {
	if !ns.Known && len(ns.pods) == 0 && len(ns.pdbs.byName) == 0 {
		delete(s.namespaces, ns.Name)
	}
}

func (s *Snapshot) ensureNodeEntry(name string) *nodeEntry {
	entry := s.podsByNode[name]
	if entry == nil {
		entry = &nodeEntry{name: name}
		s.podsByNode[name] = entry
	}
	return entry
}

func (s *Snapshot) dropNodeEntryIfUnused(name string) {
	if entry := s.podsByNode[name]; entry != nil && len(entry.pods) == 0 && s.Nodes[name] == nil {
		delete(s.podsByNode, name)
	}
}

// LaterVersion gives the later of two resourceVersions of one kind. One that is absent or cannot be read loses.
func LaterVersion(a, b string) string {
	const earliest = "1"
	order, err := resourceversion.CompareResourceVersion(cmp.Or(a, earliest), b)
	if err == nil && order < 0 {
		return b
	}
	return a
}

func (s *Snapshot) putPod(object *corev1.Pod, now time.Time) Change {
	s.PodsVersion = LaterVersion(s.PodsVersion, object.ResourceVersion)
	old := s.Pod(object.Namespace, object.Name)
	pod := newPod(&s.shared, object, old, now)
	if old != nil && old.equal(pod) {
		return Change{}
	}
	return s.replacePod(old, pod, now)
}

// replacePod keeps every index in step. Either pod may be nil.
func (s *Snapshot) replacePod(old, pod *Pod, now time.Time) Change {
	either := cmp.Or(pod, old)
	if either == nil {
		return Change{}
	}
	ns := s.ensureNamespace(either.Namespace)
	change := Change{Kind: PodChanged, Node: either.Node, Namespace: ns.Name, Owner: either.Owner.UID}
	if either.Placeholder {
		change.Rotation = either.Owner.Name
	} else {
		change.Rotation = either.MarkedBy
	}
	if old != nil {
		change.Node = cmp.Or(old.Node, change.Node)
		change.Removable = ns.Removable[old.Name] != nil
		s.unindexPod(ns, old, now)
	}
	if pod != nil {
		s.indexPod(ns, pod)
		change.Removable = change.Removable || ns.Removable[pod.Name] != nil
	} else {
		ns.pods.remove(old.Name)
	}
	s.dropNodeEntryIfUnused(change.Node)
	s.dropNamespaceIfUnused(ns)
	return change
}

func (s *Snapshot) indexPod(ns *Namespace, pod *Pod) {
	ns.pods.put(pod)
	if pod.DeletionDeadline == 0 && (pod.End != nil || pod.Ownerless()) {
		ns.Removable[pod.Name] = pod
	}
	s.countPod(pod, 1)
	if pod.MarkedBy != "" {
		s.markedPods = append(s.markedPods, pod)
	}
	if pod.Node != "" {
		entry := s.ensureNodeEntry(pod.Node)
		pod.Node = entry.name // one copy of the name for all of the node's pods
		entry.pods = append(entry.pods, pod)
		entry.groups = append(entry.groups, s.addToGroup(ns, pod.Shape))
	}
}

// unindexPod leaves the pod in ns.pods, where an update replaces it in place.
func (s *Snapshot) unindexPod(ns *Namespace, pod *Pod, now time.Time) {
	delete(ns.Removable, pod.Name)
	s.countPod(pod, -1)
	if pod.MarkedBy != "" {
		s.markedPods = slices.DeleteFunc(s.markedPods, func(marked *Pod) bool { return marked == pod })
	}
	if entry := s.podsByNode[pod.Node]; entry != nil {
		i := slices.Index(entry.pods, pod)
		s.removeFromGroup(entry.groups[i])
		entry.pods = slices.Delete(entry.pods, i, i+1)
		entry.groups = slices.Delete(entry.groups, i, i+1)
		s.noteDeparture(entry, pod, now)
	}
}
