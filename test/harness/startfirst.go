package harness

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// GrantStartFirst gives the controller the rights of drain.startFirst, as the chart's feature does.
func (e *Env) GrantStartFirst() {
	e.T.Helper()
	e.Must(e.InstallStartFirst(e.T.Context()))
	e.Eventually("the controller may patch pods", func() error {
		_, err := e.Cluster.Kubectl(e.T.Context(), "", "auth", "can-i", "patch", "pods", "--as", User)
		return err
	})
}

// WithMaxSurge returns an App's Edit.
func WithMaxSurge(pods int32) func(*appsv1.Deployment) {
	return func(deployment *appsv1.Deployment) {
		deployment.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(pods))}
	}
}

// IsLetGo reports whether a Deployment's pod is out of its ReplicaSet.
func IsLetGo(pod *corev1.Pod) bool {
	return !metav1.HasLabel(pod.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey)
}

// AwaitLetGo waits until exactly that many of the app's pods are out of their ReplicaSet, and returns them.
func (e *Env) AwaitLetGo(app App, want int) []corev1.Pod {
	e.T.Helper()
	return e.awaitPodsThatAre("let-go", app, want, IsLetGo)
}

// IsWhole is a check that the app has exactly that many pods, all Ready, each under a ReplicaSet and with no mark.
func (e *Env) IsWhole(app App, replicas int) func() error {
	return func() error {
		pods := e.Pods(app)
		for _, pod := range pods {
			marked := metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.AnnotationLetGo) || metav1.HasAnnotation(pod.ObjectMeta, v1alpha1.AnnotationSurplus)
			if !PodReady(&pod) || IsLetGo(&pod) || marked || metav1.GetControllerOf(&pod) == nil {
				return fmt.Errorf("pod %s is %s, with %v, %v and the owners %v", pod.Name, pod.Status.Phase, pod.Labels, pod.Annotations, pod.OwnerReferences)
			}
		}
		return Want(len(pods) == replicas, "%s has %d pods, want %d", app.Name, len(pods), replicas)
	}
}

// AwaitOriginals waits until the app has just these pods again, Ready and with the metadata that they had.
func (e *Env) AwaitOriginals(app App, originals []corev1.Pod) {
	e.T.Helper()
	e.Eventually("the original pods of "+app.Name+" are back as they were", func() error {
		if err := e.IsWhole(app, len(originals))(); err != nil {
			return err
		}
		for _, pod := range e.Pods(app) {
			i := slices.IndexFunc(originals, func(original corev1.Pod) bool { return original.UID == pod.UID })
			if i < 0 {
				e.T.Fatalf("pod %s has taken the place of an original", pod.Name)
			}
			was := originals[i]
			same := equality.Semantic.DeepEqual
			if !same(pod.Labels, was.Labels) || !same(pod.Annotations, was.Annotations) || !same(pod.OwnerReferences, was.OwnerReferences) {
				return fmt.Errorf("pod %s has %+v, and had %+v", pod.Name, pod.ObjectMeta, was.ObjectMeta)
			}
		}
		return nil
	})
}

// ExpectSingleReplicaStartsFirst takes an app whose one pod is on a node that is due. It gives that pod a PDB with
// no room, calls rotate to apply a policy and see the node retired, and shows that the app was Ready throughout.
func (e *Env) ExpectSingleReplicaStartsFirst(app App, rotate func()) {
	e.T.Helper()
	node := e.FirstPod(app).Spec.NodeName
	e.AddPDB(app.Name, app, 1)
	history := e.Record()
	rotate()
	e.ExpectSuccess(node)
	e.Eventually("the app is whole", e.IsWhole(app, 1))
	e.ExpectReadyThroughout(history, app, 1)
	if made := history.PodsMade(app); made != 1 {
		e.T.Errorf("%d pods were made, want 1", made)
	}
}
