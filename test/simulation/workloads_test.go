package simulation

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

const workNamespace = "shop"

// workload is a Deployment, a ReplicaSet, or a StatefulSet, whose pods come back under the same names.
type workload struct {
	object      client.Object
	annotations map[string]string
	// maxUnavailable is its PDB's maxUnavailable.
	maxUnavailable int32
}

func replicas(object client.Object) int32 {
	return int32(field(object, "Spec").FieldByName("Replicas").Elem().Int())
}

func (w *world) addWorkload(name string) {
	meta := metav1.ObjectMeta{Namespace: workNamespace, Name: name}
	count := new(1 + w.Int32N(5))
	app := &workload{object: &appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: count}}, maxUnavailable: oneOf[int32](w.random, 1, 1, 1, 1, 2)}
	if w.chance(0.3) {
		app.object = &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: count}}
	} else if w.chance(0.7) {
		app.object = w.newDeployment(meta, count)
	}
	switch {
	case w.chance(0.1):
		app.annotations = map[string]string{v1alpha1.AnnotationWindow: teamWindow}
	case w.chance(0.1):
		app.annotations = map[string]string{v1alpha1.AnnotationIgnoreForEmpty: "true"}
	case w.chance(0.1):
		app.maxUnavailable = 0
	}
	w.workloads = append(w.workloads, app)
	w.api.create(app.object)
	if app.maxUnavailable == 0 || w.chance(0.6) {
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{labelApp: name}}
		w.api.create(&policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector}})
	}
}

func newPod(name string, owner *metav1.OwnerReference) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: workNamespace, Name: name}, Status: corev1.PodStatus{Phase: corev1.PodPending}}
	if owner != nil {
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
		pod.Labels = map[string]string{labelApp: owner.Name}
	}
	return pod
}

func ownedBy(kind, name string, uid types.UID) *metav1.OwnerReference {
	return &metav1.OwnerReference{Kind: kind, Name: name, UID: uid, Controller: new(true)}
}

func ownerKind(pod *corev1.Pod) string {
	if len(pod.OwnerReferences) == 0 {
		return ""
	}
	return pod.OwnerReferences[0].Kind
}

func podReady(pod *corev1.Pod) bool {
	return active(pod) && len(pod.Status.Conditions) > 0 && pod.Status.Conditions[0].Status == corev1.ConditionTrue
}

func active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded
}

// mustMove reports whether a drain has to get the pod off its node.
func mustMove(pod *corev1.Pod) bool {
	return active(pod) && ownerKind(pod) != "DaemonSet" && !isPlaceholder(pod)
}

func podsOn(api *server, node string) []*corev1.Pod {
	return where(api, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

func (w *world) addDaemon(node *corev1.Node) {
	if _, ok := latest(w.api, node); ok && w.chance(0.5) {
		pod := newPod(w.unique("daemon"), ownedBy("DaemonSet", "daemon", "daemon"))
		pod.Spec.NodeName = node.Name
		pod.Status.Phase = corev1.PodRunning
		w.api.create(pod)
	}
}

// submitJob starts a pod that is protected, by default, until it finishes. It is a Job's, or a step of a workflow.
func (w *world) submitJob() {
	name := w.unique("job")
	pod := newPod(name, ownedBy(oneOf(w.random, "Job", "Workflow"), name, types.UID(name)))
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	w.api.create(pod)
	w.after(w.seconds(30, 900), func() {
		edit(w.api, pod, func(pod *corev1.Pod) { pod.Status = corev1.PodStatus{Phase: corev1.PodSucceeded} })
		w.after(time.Minute, func() { w.api.remove(pod) })
	})
}

func (w *world) reconcileSoon() {
	if w.reconciling {
		return
	}
	w.reconciling = true
	w.after(w.between(5*time.Millisecond, 400*time.Millisecond), func() {
		for _, app := range w.workloads {
			w.keepReplicas(app)
		}
		w.schedule()
		for _, app := range w.workloads {
			w.accountDisruptions(app)
		}
		w.reconciling = false
	})
}

func (w *world) podsOf(app *workload) []*corev1.Pod {
	name := app.object.GetName()
	return where(w.api, func(pod *corev1.Pod) bool { return pod.Labels[labelApp] == name && active(pod) })
}

func (w *world) keepReplicas(app *workload) {
	object := w.api.stored(app.object)
	if deployment, ok := object.(*appsv1.Deployment); ok {
		w.runDeployment(app, deployment)
		return
	}
	pods := w.podsOf(app)
	want := int(replicas(object))
	kind := resourceOf(object).Resource
	for _, pod := range pods[min(want, len(pods)):] {
		w.api.terminate(pod)
	}
	missing := want - len(pods)
	for ordinal := 0; ordinal < want && missing > 0; ordinal++ {
		name := fmt.Sprintf("%s-%d", object.GetName(), ordinal)
		if kind == "ReplicaSet" {
			name = w.unique(object.GetName())
		}
		if named[*corev1.Pod](w.api, workNamespace, name) == nil {
			pod := newPod(name, ownedBy(kind, object.GetName(), object.GetUID()))
			pod.Annotations = app.annotations
			w.api.create(pod)
			missing--
		}
	}
}

// schedule binds pods, has the kubelets report on them, and asks for a node if one finds no room.
func (w *world) schedule() {
	pods := where(w.api, active)
	podsPerNode := map[string]int{}
	for _, pod := range pods {
		if ownerKind(pod) != "DaemonSet" {
			podsPerNode[pod.Spec.NodeName]++
		}
	}
	for _, pod := range pods {
		if _, ok := latest(w.api, pod); !ok {
			continue
		}
		if pod.Spec.NodeName != "" {
			w.report(pod)
			continue
		}
		node := w.findRoom(pod, podsPerNode)
		if node == nil {
			if w.launching == 0 {
				w.launch(oneOf(w.random, pools...), "x", "", w.seconds(0, 60))
			}
			continue
		}
		podsPerNode[node.Name]++
		edit(w.api, pod, func(pod *corev1.Pod) {
			pod.Spec.NodeName = node.Name
			pod.Status.StartTime = new(wholeSecond(time.Now()))
		})
		w.startSoon(pod)
	}
}

// findRoom preempts a placeholder if a real pod fits nowhere else.
func (w *world) findRoom(pod *corev1.Pod, podsPerNode map[string]int) *corev1.Node {
	nodes := where(w.api, func(node *corev1.Node) bool {
		schedulable := nodeReady(node) && !node.Spec.Unschedulable && !keepsPodsOff(node)
		return schedulable && (!isPlaceholder(pod) || node.Labels[v1alpha1.LabelRotation] == "")
	})
	free := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return podsPerNode[node.Name] >= w.nodeCapacity })
	if preferred := slices.DeleteFunc(slices.Clone(free), func(node *corev1.Node) bool { return len(node.Spec.Taints) > 0 }); len(preferred) > 0 {
		free = preferred
	}
	if len(free) > 0 || isPlaceholder(pod) {
		return oneOf(w.random, free...)
	}
	for _, victim := range where(w.api, isPlaceholder) {
		if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == victim.Spec.NodeName }); i >= 0 {
			w.api.remove(victim)
			podsPerNode[nodes[i].Name]--
			return nodes[i]
		}
	}
	return nil
}

func keepsPodsOff(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoSchedule })
}

func isPlaceholder(pod *corev1.Pod) bool { return pod.Namespace == ownNamespace }

func (w *world) startSoon(pod *corev1.Pod) {
	delay := w.seconds(1, 20)
	if w.drawFault(0.04) {
		delay = w.seconds(60, 600)
	}
	w.after(delay, func() {
		if pod, ok := latest(w.api, pod); ok && active(pod) {
			edit(w.api, pod, func(pod *corev1.Pod) {
				pod.Status.Phase = corev1.PodRunning
				pod.Status.Conditions = []corev1.PodCondition{
					{Type: corev1.PodReady, Status: corev1.ConditionFalse},
					{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: *pod.Status.StartTime},
					{Type: corev1.ContainersReady, Status: corev1.ConditionTrue, LastTransitionTime: wholeSecond(time.Now())},
				}
			})
		}
	})
}

// startUp gives how long a pod that runs took to start.
func startUp(pod *corev1.Pod) time.Duration {
	return pod.Status.Conditions[2].LastTransitionTime.Sub(pod.Status.StartTime.Time)
}

// report makes a running pod Ready while its node is.
func (w *world) report(pod *corev1.Pod) {
	node := named[*corev1.Node](w.api, "", pod.Spec.NodeName)
	ready := node != nil && nodeReady(node)
	if len(pod.Status.Conditions) > 0 && ready != podReady(pod) {
		edit(w.api, pod, func(pod *corev1.Pod) {
			pod.Status.Conditions[0].Status = conditionStatus(ready)
			pod.Status.Conditions[0].LastTransitionTime = wholeSecond(time.Now())
		})
	}
}

func (w *world) accountDisruptions(app *workload) {
	pdb := named[*policyv1.PodDisruptionBudget](w.api, workNamespace, app.object.GetName())
	if pdb == nil {
		return
	}
	expected := replicas(w.api.stored(app.object))
	healthy := w.readyPods(app)
	desired := max(0, expected-app.maxUnavailable)
	allowed := max(0, healthy-desired)
	if pdb.Status.ExpectedPods != expected || pdb.Status.CurrentHealthy != healthy || pdb.Status.DisruptionsAllowed != allowed {
		edit(w.api, pdb, func(pdb *policyv1.PodDisruptionBudget) {
			pdb.Status = policyv1.PodDisruptionBudgetStatus{
				ObservedGeneration: pdb.Generation,
				ExpectedPods:       expected,
				CurrentHealthy:     healthy,
				DesiredHealthy:     desired,
				DisruptionsAllowed: allowed,
			}
		})
	}
}

func (w *world) readyPods(app *workload) int32 {
	return int32(len(slices.DeleteFunc(w.podsOf(app), func(pod *corev1.Pod) bool { return !podReady(pod) })))
}

// workloadOf gives nil for a pod that no workload would replace.
func (w *world) workloadOf(name string) *workload {
	if i := slices.IndexFunc(w.workloads, func(app *workload) bool { return app.object.GetName() == name }); i >= 0 {
		return w.workloads[i]
	}
	return nil
}
