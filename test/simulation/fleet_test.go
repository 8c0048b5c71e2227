package simulation

import (
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

const labelControlPlane = "node-role.kubernetes.io/control-plane"

// world is all but Ebbtide: the node group, the kubelets, Kubernetes' own controllers, and people.
type world struct {
	*run
	// serial makes names unique.
	serial       int
	nodeCapacity int
	workloads    []*workload
	// reconciling is whether a pass of Kubernetes' controllers is on its way.
	reconciling bool
	// launching counts the nodes that have been asked for and are not Ready yet.
	launching int
	// outageEnds is when the node group can launch again.
	outageEnds time.Time
	// refillFails is the odds that a replacement never comes, and again that one comes and can take no pods.
	refillFails float64
	// rebooting has the nodes that are down for a reboot.
	rebooting map[types.UID]bool
	// alerts counts the alerts that are firing. Any of them holds every gate.
	alerts int
	// repairs undo what people have broken.
	repairs []func()
}

func newWorld(r *run) *world {
	return &world{run: r, nodeCapacity: oneOf(r.random, 2, 4, 6), refillFails: oneOf(r.random, 0, 0, 0.1, 0.3), rebooting: map[types.UID]bool{}}
}

func (w *world) unique(prefix string) string {
	w.serial++
	return fmt.Sprintf("%s-%d", prefix, w.serial)
}

// react only schedules events, since it is called in the middle of a write.
func (w *world) react(write change) {
	switch o := write.object().(type) {
	case *corev1.Node:
		switch {
		case write.now == nil:
			w.nodeWent(o)
		case write.old == nil:
			w.after(0, func() { w.addDaemon(o) })
		case drained(o) && !drained(write.old):
			w.actOnLabel(o)
		}
		w.reconcileSoon()
	case *corev1.Pod:
		if write.now != nil && o.DeletionTimestamp != nil && write.old.GetDeletionTimestamp() == nil {
			w.after(w.seconds(0, 25), func() { w.api.remove(o) })
		}
		w.reconcileSoon()
	case *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet:
		w.reconcileSoon()
	case *batchv1.Job:
		if write.old == nil {
			w.runJob(o)
		}
	}
}

func drained(node client.Object) bool { return node.GetLabels()[v1alpha1.LabelDrained] == "true" }

func (w *world) newNode(pool, zone string, age time.Duration) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name: w.unique(pool), Labels: map[string]string{labelPool: pool, labelZone: zone}, CreationTimestamp: wholeSecond(time.Now().Add(-age)),
	}}
	node.Status.NodeInfo.BootID = w.unique("boot")
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(w.nodeCapacity+1), resource.DecimalSI)}
	setReady(node, false)
	return node
}

func setReady(node *corev1.Node, ready bool) {
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: conditionStatus(ready), LastTransitionTime: wholeSecond(time.Now())}}
}

func conditionStatus(holds bool) corev1.ConditionStatus {
	if holds {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func nodeReady(node *corev1.Node) bool {
	return node.Status.Conditions[0].Status == corev1.ConditionTrue
}

func (w *world) nodeWent(node *corev1.Node) {
	w.after(w.seconds(0, 5), func() {
		for _, pod := range podsOn(w.api, node.Name) {
			w.api.remove(pod)
		}
	})
	// A group at its minimum size replaces even an empty node.
	rotation := named[*v1alpha1.NodeRotation](w.api, "", node.Labels[v1alpha1.LabelRotation])
	switch {
	case rotation != nil && rotation.Spec.Trigger == v1alpha1.TriggerEmpty && !w.chance(0.3):
	case w.drawFault(w.refillFails):
		w.seen["replacement that never comes"]++
	default:
		w.launch(node.Labels[labelPool], node.Labels[labelZone], oneOf(w.random, "", node.Name), 0)
	}
}

// launch may give the node the name of the one that it replaces.
func (w *world) launch(pool, zone, name string, delay time.Duration) {
	w.launching++
	delay = max(delay, time.Until(w.outageEnds))
	w.after(delay+w.seconds(6, 50), func() {
		node := w.newNode(pool, zone, 0)
		if name != "" {
			node.Name = name
		}
		if w.drawFault(w.refillFails) {
			w.keepStartUpTaint(node)
		}
		w.api.create(node)
		w.after(w.seconds(3, 30), func() {
			w.launching--
			w.setNodeReady(node, true)
			w.reconcileSoon()
		})
	})
}

// keepStartUpTaint has a new node take no pod until the faults are over, as when its network agent doesn't start.
func (w *world) keepStartUpTaint(node *corev1.Node) {
	w.seen["replacement that takes no pods"]++
	node.Spec.Taints = []corev1.Taint{{Key: "example.com/agent-not-ready", Effect: corev1.TaintEffectNoSchedule}}
	w.repairs = append(w.repairs, func() { edit(w.api, node, func(node *corev1.Node) { node.Spec.Taints = nil }) })
}

// addLocalVolume binds a volume that lies on the node's own disk.
func (w *world) addLocalVolume(node *corev1.Node) *corev1.PersistentVolume {
	name := w.unique("disk")
	onNode := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: workNamespace, Name: name}
	volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{onNode}}},
	}}
	w.api.create(volume)
	return volume
}

func (w *world) setNodeReady(node *corev1.Node, ready bool) {
	edit(w.api, node, func(node *corev1.Node) { setReady(node, ready) })
}

// end removes or reboots a node, as a retire Job or outside automation would.
func (w *world) end(node *corev1.Node) {
	if w.chance(0.4) {
		w.api.remove(node)
		return
	}
	w.rebooting[node.UID] = true
	w.setNodeReady(node, false)
	w.after(w.seconds(10, 80), func() {
		edit(w.api, node, func(node *corev1.Node) {
			node.Status.NodeInfo.BootID = w.unique("boot")
			delete(node.Labels, labelOldImage)
		})
		w.after(w.seconds(0, 10), func() {
			delete(w.rebooting, node.UID)
			w.setNodeReady(node, true)
		})
	})
}

func (w *world) actOnLabel(node *corev1.Node) {
	if w.drawFault(0.1) {
		return
	}
	w.after(w.seconds(0, 60), func() {
		if node, ok := latest(w.api, node); ok && drained(node) {
			w.end(node)
		}
	})
}

func (w *world) runJob(job *batchv1.Job) {
	node := w.markedBy(job.Labels[v1alpha1.LabelRotation])
	delay := w.seconds(1, 20)
	if w.drawFault(0.08) {
		delay = w.seconds(300, 600)
	}
	w.after(delay, func() {
		outcome := batchv1.JobComplete
		if w.drawFault(0.1) {
			outcome = batchv1.JobFailed
		} else if node != nil && !isHook(job) {
			w.end(node)
		}
		w.after(w.seconds(0, 20), func() {
			edit(w.api, job, func(job *batchv1.Job) {
				job.Status.Conditions = []batchv1.JobCondition{{Type: outcome, Status: corev1.ConditionTrue}}
			})
		})
	})
}

func isHook(job *batchv1.Job) bool { return strings.HasSuffix(job.Name, "-hook") }

func (w *world) markedBy(rotation string) *corev1.Node {
	return oneOf(w.random, where(w.api, func(node *corev1.Node) bool { return node.Labels[v1alpha1.LabelRotation] == rotation })...)
}
