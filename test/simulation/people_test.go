package simulation

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
)

// interferences are what people, and bad luck, do to a cluster.
var interferences = []func(*world){
	(*world).pause, (*world).pause, (*world).pause, (*world).liftPauses,
	(*world).cordon, (*world).uncordon, (*world).annotateNode, (*world).protectPod,
	(*world).editPolicy, (*world).deletePolicy, (*world).editWindow, (*world).denyNow, (*world).deleteWindow,
	(*world).deleteRotation, (*world).forgeRotation, (*world).deleteLedger,
	(*world).deleteNode, (*world).breakNode, (*world).stopLaunches, (*world).scale, (*world).provisionVolume, (*world).fireAlert,
}

func (w *world) startPeople() {
	w.repeatDuringFaults(oneOf(w.random, time.Minute, 3*time.Minute, 15*time.Minute), w.interfere)
	w.repeatDuringFaults(oneOf(w.random, 3*time.Minute, 20*time.Minute), w.submitJob)
	w.repeatDuringFaults(oneOf(w.random, 3*time.Minute, 30*time.Minute), w.askForRotation)
}

func (w *world) interfere() {
	act := oneOf(w.random, interferences...)
	act(w)
}

// intervene favours what stops a rotation.
func (w *world) intervene() {
	if !w.faultsOver {
		act := oneOf(w.random, w.pause, w.pause, w.denyNow, w.deleteRotation, w.interfere, w.interfere)
		act()
	}
}

// askForRotation keeps up the supply of due nodes.
func (w *world) askForRotation() {
	if node := oneOf(w.random, all[*corev1.Node](w.api)...); node != nil {
		annotate(w, node, v1alpha1.AnnotationRotate, oneOf(w.random, "true", "true", "true", v1alpha1.RotateNow))
	}
}

// undoLater undoes an interference some time later, and at the latest when the faults end.
func (w *world) undoLater(undo func()) {
	undo = sync.OnceFunc(undo)
	w.repairs = append(w.repairs, undo)
	w.after(w.seconds(0, oneOf[time.Duration](w.random, 3, 60, 600)), undo)
}

func (w *world) repair() {
	for _, undo := range w.repairs {
		undo()
	}
	w.liftPauses()
}

func (w *world) pause() {
	pause := &v1alpha1.DisruptionPause{ObjectMeta: metav1.ObjectMeta{Name: w.unique("pause")}, Spec: v1alpha1.DisruptionPauseSpec{
		Reason:   "incident",
		Targets:  oneOf(w.random, nil, nil, []v1alpha1.PauseTarget{v1alpha1.TargetNodes}, []v1alpha1.PauseTarget{v1alpha1.TargetPods}),
		Policies: oneOf(w.random, nil, nil, nil, []string{"a"}, []string{"b", "cap"}),
		Until:    v1alpha1.Time(oneOf(w.random, "", "", "", "2000-02-30T00:00:00Z", time.Now().Add(w.seconds(1, 120)).UTC().Format(time.RFC3339))),
	}}
	w.api.create(pause)
	w.undoLater(func() { w.api.remove(pause) })
}

func (w *world) liftPauses() {
	for _, pause := range all[*v1alpha1.DisruptionPause](w.api) {
		w.api.remove(pause)
	}
}

// withNode favours a node in a rotation, where interference matters most.
func (w *world) withNode(do func(*corev1.Node)) {
	nodes := where(w.api, func(node *corev1.Node) bool { return node.Labels[v1alpha1.LabelRotation] != "" })
	if len(nodes) == 0 || w.chance(0.3) {
		nodes = all[*corev1.Node](w.api)
	}
	if len(nodes) > 0 {
		do(oneOf(w.random, nodes...))
	}
}

func (w *world) kubectlCordon(node *corev1.Node, on bool) {
	if node, ok := latest(w.api, node); ok && node.Spec.Unschedulable != on {
		edit(w.api, node, func(node *corev1.Node) { setCordon(node, on, "kubectl") })
	}
}

func (w *world) cordon() {
	w.withNode(func(node *corev1.Node) {
		if w.chance(0.5) {
			w.kubectlCordon(node, false)
		}
		w.kubectlCordon(node, true)
		if w.chance(0.85) {
			w.undoLater(func() { w.kubectlCordon(node, false) })
		}
	})
}

func (w *world) uncordon() { w.withNode(func(node *corev1.Node) { w.kubectlCordon(node, false) }) }

func annotate[T client.Object](w *world, object T, key, value string) (undo func()) {
	edit(w.api, object, func(object T) {
		if object.GetAnnotations() == nil {
			object.SetAnnotations(map[string]string{})
		}
		object.GetAnnotations()[key] = value
	})
	return func() { edit(w.api, object, func(object T) { delete(object.GetAnnotations(), key) }) }
}

func (w *world) annotateNode() {
	w.withNode(func(node *corev1.Node) {
		key := oneOf(w.random, v1alpha1.AnnotationRotate, v1alpha1.AnnotationDoNotDisrupt, v1alpha1.AnnotationKeepCordoned)
		undo := annotate(w, node, key, "true")
		if w.chance(0.6) {
			w.undoLater(undo)
		}
	})
}

func (w *world) protectPod() {
	w.withNode(func(node *corev1.Node) {
		if pod := oneOf(w.random, podsOn(w.api, node.Name)...); pod != nil && pod.Namespace == workNamespace {
			value := oneOf(w.random, "true", "true", "yes please")
			undo := annotate(w, pod, v1alpha1.AnnotationDoNotDisrupt, value)
			w.undoLater(undo)
		}
	})
}

func (w *world) editPolicy() {
	nodePolicy := oneOf(w.random, all[*v1alpha1.NodeRotationPolicy](w.api)...)
	if nodePolicy == nil {
		return
	}
	edit(w.api, nodePolicy, func(nodePolicy *v1alpha1.NodeRotationPolicy) {
		spec := &nodePolicy.Spec
		switch {
		case spec.Retire == nil || w.chance(0.4):
			spec.Budget = w.budget(spec.Windows)
			if w.chance(0.15) {
				spec.Budget.MaxConcurrent = new(intstr.FromInt32(0))
			}
		case w.chance(0.6):
			spec.Drain = w.drain()
			spec.Retire = w.retire()
			spec.Surge.Enabled = w.chance(0.25)
		case w.chance(0.5):
			spec.DryRun = !spec.DryRun
		case spec.ExpireAfter == v1alpha1.Never:
			spec.ExpireAfter = v1alpha1.Lifetime(lifetime.String())
		default:
			spec.ExpireAfter = v1alpha1.Never
		}
	})
}

// deleteForAWhile deletes an object that a GitOps sync then brings back.
func deleteForAWhile[T client.Object](w *world) {
	if objects := all[T](w.api); len(objects) > 0 {
		object := oneOf(w.random, objects...)
		w.api.remove(object)
		w.undoLater(func() {
			again := object.DeepCopyObject().(T)
			field(again, "Status").SetZero()
			w.api.create(again)
		})
	}
}

func (w *world) deletePolicy() { deleteForAWhile[*v1alpha1.NodeRotationPolicy](w) }
func (w *world) deleteWindow() { deleteForAWhile[*v1alpha1.MaintenanceWindow](w) }

func (w *world) editWindow() {
	if window := named[*v1alpha1.MaintenanceWindow](w.api, "", oneOf(w.random, "day", "night")); window != nil {
		edit(w.api, window, func(window *v1alpha1.MaintenanceWindow) { window.Spec.Allow = w.allow() })
	}
}

func (w *world) denyNow() {
	if window := oneOf(w.random, all[*v1alpha1.MaintenanceWindow](w.api)...); window != nil {
		edit(w.api, window, func(window *v1alpha1.MaintenanceWindow) {
			const layout = "2006-01-02T15:04:05+00:00"
			now := time.Now().UTC()
			end := now.Add(w.seconds(5, 500))
			window.Spec.Deny = append(window.Spec.Deny, v1alpha1.WindowEntry{Start: now.Format(layout), End: end.Format(layout)})
		})
	}
}

func (w *world) deleteRotation() {
	rotations := all[*v1alpha1.NodeRotation](w.api)
	if w.chance(0.8) {
		rotations = slices.DeleteFunc(rotations, func(rotation *v1alpha1.NodeRotation) bool { return rotation.Status.Phase.Final() })
	}
	if len(rotations) > 0 {
		w.seen["NodeRotation deleted"]++
		w.api.remove(oneOf(w.random, rotations...))
	}
}

// forgeRotation writes a NodeRotation by hand, which must do nothing.
func (w *world) forgeRotation() {
	w.withNode(func(node *corev1.Node) {
		w.api.create(&v1alpha1.NodeRotation{ObjectMeta: metav1.ObjectMeta{Name: w.unique("by-hand")}, Spec: v1alpha1.NodeRotationSpec{
			NodeName: node.Name, NodeUID: node.UID, Policy: node.Labels[labelPool], Trigger: v1alpha1.TriggerManual,
		}})
	})
}

func (w *world) deleteLedger() {
	for _, stored := range all[*ledger.Ledger](w.api) {
		w.seen["ledger deleted"]++
		w.api.remove(stored)
	}
}

func (w *world) deleteNode() { w.withNode(func(node *corev1.Node) { w.api.remove(node) }) }

func (w *world) breakNode() {
	w.withNode(func(node *corev1.Node) {
		if nodeReady(node) {
			w.setNodeReady(node, false)
			w.undoLater(func() { w.setNodeReady(node, !w.rebooting[node.UID]) })
		}
	})
}

func (w *world) provisionVolume() {
	w.withNode(func(node *corev1.Node) {
		volume := w.addLocalVolume(node)
		w.undoLater(func() { w.api.remove(volume) })
	})
}

func (w *world) stopLaunches() { w.outageEnds = time.Now().Add(w.seconds(60, 600)) }

func (w *world) scale() {
	edit(w.api, oneOf(w.random, w.workloads...).object, func(object client.Object) {
		field(object, "Spec").FieldByName("Replicas").Elem().SetInt(1 + w.Int64N(5))
	})
}
