package harness

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// AppLabel is on the pods of an App, with its name.
const AppLabel = "app"

// App describes a Deployment.
type App struct {
	Name string
	// Namespace defaults to Pool, and is made if it is missing.
	Namespace string
	// Pool is where the pods may run. They prefer to spread over its nodes.
	Pool string
	// Node, if set, is where the pods prefer to run.
	Node string
	// Replicas defaults to 1.
	Replicas int32
	// MinAvailable, if above 0, adds a PDB of the same name.
	MinAvailable int32
	// Annotations are the pods'. See [StartingIn] and its like.
	Annotations map[string]string
	// Edit changes the Deployment before it is created.
	Edit func(*appsv1.Deployment)
}

// Template returns the app's pods, for another kind of owner or for none.
func (a App) Template() corev1.PodTemplateSpec {
	spreadOver := a.Selector()
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}}
	if a.Pool != "" {
		spec.NodeSelector = map[string]string{PoolLabel: a.Pool}
	}
	if a.Node != "" {
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 100,
				Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{a.Node}},
				}},
			}},
		}}
		// A constraint that selects no pod replaces the scheduler's default spreading, which would outweigh the preference.
		spreadOver = App{Name: "none"}.Selector()
	}
	spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: spreadOver,
	}}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{AppLabel: a.Name}, Annotations: maps.Clone(a.Annotations)},
		Spec:       spec,
	}
}

// Meta returns the app's name and namespace.
func (a App) Meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: cmp.Or(a.Namespace, a.Pool, metav1.NamespaceDefault), Name: a.Name}
}

// Has reports whether the pod is one of the app's.
func (a App) Has(pod *corev1.Pod) bool {
	return pod.Namespace == a.Meta().Namespace && pod.Labels[AppLabel] == a.Name
}

// Selector selects the app's pods.
func (a App) Selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: a.Name}}
}

// Deploy creates the app, and returns once its pods are Ready and its PDB knows it.
func (e *Env) Deploy(app App) App {
	e.T.Helper()
	app.Replicas = max(app.Replicas, 1)
	deployment := &appsv1.Deployment{
		ObjectMeta: app.Meta(),
		Spec:       appsv1.DeploymentSpec{Replicas: &app.Replicas, Selector: app.Selector(), Template: app.Template()},
	}
	if app.Edit != nil {
		app.Edit(deployment)
	}
	e.AddNamespace(deployment.Namespace)
	e.Create(deployment)
	e.AwaitObject("Deployment "+app.Name+" is ready", deployment, func() error {
		return Want(deployment.Status.ReadyReplicas == app.Replicas, "%d pods are Ready", deployment.Status.ReadyReplicas)
	})
	if app.MinAvailable > 0 {
		e.AddPDB(app.Name, app, app.MinAvailable)
	}
	return app
}

// DeployOne deploys an app of one replica, and returns its pod.
func (e *Env) DeployOne(app App) *corev1.Pod {
	e.T.Helper()
	e.Deploy(app)
	return e.FirstPod(app)
}

// AddPDB protects an app whose pods are Ready, and returns once the PDB has counted them.
func (e *Env) AddPDB(name string, app App, minAvailable int32) *policyv1.PodDisruptionBudget {
	e.T.Helper()
	pdb := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: app.Meta().Namespace, Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: app.Selector(), MinAvailable: new(intstr.FromInt32(minAvailable))},
	}
	e.Create(pdb)
	e.AwaitObject("PDB "+name+" has counted its pods", pdb, func() error {
		return Want(pdb.Status.CurrentHealthy >= max(app.Replicas, 1), "it counts %d", pdb.Status.CurrentHealthy)
	})
	return pdb
}

// RunPod creates one pod with no owner, on app.Node if that is set, and returns once it is Ready.
func (e *Env) RunPod(app App, edits ...func(*corev1.Pod)) *corev1.Pod {
	e.T.Helper()
	e.AddNamespace(app.Meta().Namespace)
	pod := app.pod()
	for _, edit := range edits {
		edit(pod)
	}
	e.Create(pod)
	e.AwaitObject("pod "+pod.Name+" is Ready", pod, func() error {
		return Want(PodReady(pod), "it is %s", pod.Status.Phase)
	})
	return pod
}

func (a App) pod() *corev1.Pod {
	template := a.Template()
	pod := &corev1.Pod{ObjectMeta: a.Meta(), Spec: template.Spec}
	pod.Labels = template.Labels
	pod.Annotations = template.Annotations
	pod.Spec.NodeName = a.Node
	return pod
}

// RunJob creates a Job, and returns its app.Replicas pods once it counts them as Ready. They run until FinishPod.
func (e *Env) RunJob(app App) []corev1.Pod {
	e.T.Helper()
	size := max(app.Replicas, 1)
	job := &batchv1.Job{ObjectMeta: app.Meta(), Spec: batchv1.JobSpec{Template: app.Template(), Parallelism: &size, Completions: &size}}
	job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	e.AddNamespace(job.Namespace)
	e.Create(job)
	e.AwaitObject("Job "+job.Name+" runs", job, func() error {
		return Want(ptr.Deref(job.Status.Ready, 0) == size, "its status is %+v", job.Status)
	})
	return e.Pods(app)
}

// RunDaemonSet returns once the app has a Ready pod on each node of its pool. The edits are to its pods.
func (e *Env) RunDaemonSet(app App, edits ...func(*corev1.PodSpec)) {
	e.T.Helper()
	set := &appsv1.DaemonSet{ObjectMeta: app.Meta(), Spec: appsv1.DaemonSetSpec{Selector: app.Selector(), Template: app.Template()}}
	set.Spec.Template.Spec.Tolerations = everyTaint()
	for _, edit := range edits {
		edit(&set.Spec.Template.Spec)
	}
	e.AddNamespace(set.Namespace)
	e.Create(set)
	e.AwaitReady(app, len(e.Nodes(app.Pool)))
}

// CPU returns that amount of CPU, as a request or as a node's size.
func CPU(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

// Requesting returns an App's Edit that makes each pod request these resources.
func Requesting(requests corev1.ResourceList) func(*appsv1.Deployment) {
	return func(deployment *appsv1.Deployment) {
		deployment.Spec.Template.Spec.Containers[0].Resources.Requests = requests
	}
}

// RequestingCPU is Requesting for CPU alone.
func RequestingCPU(amount string) func(*appsv1.Deployment) { return Requesting(CPU(amount)) }

// ToleratingEverything is an App's Edit that lets its pods onto a cordoned node.
func ToleratingEverything(deployment *appsv1.Deployment) {
	deployment.Spec.Template.Spec.Tolerations = everyTaint()
}

func everyTaint() []corev1.Toleration {
	return []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}
