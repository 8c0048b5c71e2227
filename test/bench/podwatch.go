package main

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// availability is what the users of some workloads have felt.
type availability struct {
	// down adds up the time in which a workload had no Ready pod, and short that for each replica which was missing.
	down, short time.Duration
	podsMade    int
}

// podWatch judges a pass from a watch on the pods of one namespace. They belong to workloads by their label app.
type podWatch struct {
	// wanted has the replicas of each workload.
	wanted map[string]int

	mu sync.Mutex
	availability
	pods map[types.UID]*corev1.Pod
	// countedUntil is the time up to which availability has been added up.
	countedUntil time.Time
	ended        bool
}

// watchPods watches until the context ends.
func watchPods(ctx context.Context, c client.WithWatch, namespace string, wanted map[string]int) (*podWatch, error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	w := &podWatch{wanted: wanted, pods: map[types.UID]*corev1.Pod{}, countedUntil: time.Now()}
	for i := range list.Items {
		w.pods[list.Items[i].UID] = &list.Items[i]
	}
	options := &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}}
	watcher, err := c.Watch(ctx, &corev1.PodList{}, options)
	if err != nil {
		return nil, err
	}
	go func() {
		for event := range watcher.ResultChan() {
			if pod, ok := event.Object.(*corev1.Pod); ok {
				w.record(pod, event.Type)
			}
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ended = true
	}()
	return w, nil
}

func (w *podWatch) record(pod *corev1.Pod, change watch.EventType) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.countUntilNow()
	w.pods[pod.UID] = pod
	switch change {
	case watch.Added:
		w.podsMade++
	case watch.Deleted:
		delete(w.pods, pod.UID)
	}
}

// countUntilNow also reports whether every workload has all its replicas Ready.
func (w *podWatch) countUntilNow() (whole bool) {
	now := time.Now()
	elapsed := now.Sub(w.countedUntil)
	w.countedUntil = now
	ready := map[string]int{}
	for _, pod := range w.pods {
		if snapshot.NewPod(pod, now).Ready {
			ready[pod.Labels["app"]]++
		}
	}
	whole = true
	for name, wanted := range w.wanted {
		missing := max(0, wanted-ready[name])
		whole = whole && missing == 0
		w.short += time.Duration(missing) * elapsed
		if ready[name] == 0 {
			w.down += elapsed
		}
	}
	return whole
}

// soFar fails if the watch has ended, since the figures would then look better than they are.
func (w *podWatch) soFar() (felt availability, whole bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return availability{}, false, errors.New("the watch on pods has ended")
	}
	whole = w.countUntilNow()
	return w.availability, whole, nil
}
