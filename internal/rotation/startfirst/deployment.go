package startfirst

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// Deployment is a Deployment with its pods, either from the cache or from the API server.
type Deployment struct {
	snapshot.Workload
	// Pods are those that are neither finished nor terminating, with any that are let go.
	Pods []*snapshot.Pod

	// The rest is known only from the API server.

	// IsReplacingPods is set once a rollout has begun. RollingOut is also set for a moment after any edit.
	IsReplacingPods bool
	// Refusal is why its new pods are refused.
	Refusal string
	// AvailableAt has, for the Ready pods of a Deployment with minReadySeconds, when that has passed by our clock.
	AvailableAt map[snapshot.PodUID]time.Time
}

// FromCache gives the Deployment of those pods, or nil. They are all that it has on one node, and are newer than the cache.
func FromCache(snap *snapshot.Snapshot, onNode []drain.Pod) *Deployment {
	first := onNode[0]
	workload := snap.Workloads[first.Top.UID]
	if workload.Kind != "Deployment" {
		return nil
	}
	pods := snap.PodsOf(workload.Namespace, first.Top.UID)
	for _, pod := range snap.MarkedPods() {
		if pod.LetGo && pod.Active() && snap.Top(pod.Owner).UID == first.Top.UID {
			pods = append(pods, pod)
		}
	}
	pods = slices.DeleteFunc(pods, func(pod *snapshot.Pod) bool { return pod.Node == first.Record.Node })
	for _, pod := range onNode {
		if pod.Record.Active() {
			pods = append(pods, pod.Record)
		}
	}
	return &Deployment{Workload: workload, Pods: pods}
}

// Reader reads Deployments from the API server.
type Reader struct {
	Client client.Reader
	View   snapshot.Reader
	// ServerAhead is how far the API server's clock is at least ahead of Now.
	ServerAhead time.Duration
	Now         time.Time
}

// Read gives the Deployment of a pod, or nil if that has gone.
func (r Reader) Read(ctx context.Context, of drain.Pod) (*Deployment, error) {
	object := &appsv1.Deployment{}
	err := r.Client.Get(ctx, client.ObjectKey{Namespace: of.Record.Namespace, Name: of.Top.Name}, object)
	if err != nil || object.UID != of.Top.UID {
		return nil, client.IgnoreNotFound(err)
	}
	selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector)
	if err != nil {
		return nil, err
	}
	var list corev1.PodList
	if err := r.Client.List(ctx, &list, client.InNamespace(object.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, err
	}

	deployment := &Deployment{
		Workload:        snapshot.NewDeployment(object),
		IsReplacingPods: snapshot.HasOldPods(object),
		Refusal:         snapshot.CreationRefusal(object),
		AvailableAt:     map[snapshot.PodUID]time.Time{},
	}
	for i := range list.Items {
		pod := snapshot.NewPod(&list.Items[i], r.Now)
		if !pod.Active() {
			continue
		}
		deployment.Pods = append(deployment.Pods, pod)
		if pod.Ready && object.Spec.MinReadySeconds > 0 {
			deployment.AvailableAt[pod.UID] = r.availableAt(&list.Items[i], object.Spec.MinReadySeconds)
		}
	}
	// The selectors of two Deployments can overlap.
	r.View.Read(func(snap *snapshot.Snapshot) {
		deployment.Pods = slices.DeleteFunc(deployment.Pods, func(pod *snapshot.Pod) bool { return snap.Top(pod.Owner).UID != object.UID })
	})
	return deployment, nil
}

// availableAt takes a pod that is Ready. It allows for the second to which the time of that was rounded down.
func (r Reader) availableAt(pod *corev1.Pod, minReadySeconds int32) time.Time {
	conditions := pod.Status.Conditions
	ready := conditions[slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })]
	return ready.LastTransitionTime.Add(time.Duration(minReadySeconds+1)*time.Second - r.ServerAhead)
}
