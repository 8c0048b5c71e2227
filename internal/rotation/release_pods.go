package rotation

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/startfirst"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const surplusPollInterval = 200 * time.Millisecond

// releasePods gives each pod that is let go back to its ReplicaSet, and leaves no mark on any successor.
func (r *releaser) releasePods(ctx context.Context) error {
	marked, err := r.findMarkedPods(ctx)
	if apierrors.IsForbidden(err) && !r.somePodStartsFirst() {
		return nil // Only the chart's feature startFirst gives the right to look, and without that there is nothing to find.
	}
	errs := []error{err}
	var surplus []client.ObjectKey
	for _, key := range marked {
		successors, err := r.takeBack(ctx, key)
		surplus = append(surplus, successors...)
		errs = append(errs, err)
	}

	// The ReplicaSets get their time once, and not for each pod.
	grace, cancel := context.WithTimeout(ctx, startfirst.SurplusLife)
	defer cancel()
	for _, key := range slices.Concat(marked, surplus) {
		errs = append(errs, r.unmarkIfItStays(ctx, grace, key))
	}
	return errors.Join(errs...)
}

func (r *releaser) somePodStartsFirst() bool {
	return slices.ContainsFunc(r.rotations.Items, func(rotation v1alpha1.NodeRotation) bool {
		return !rotation.Status.Phase.Final() && slices.ContainsFunc(rotation.Status.Pods, mayBeLetGo)
	})
}

// findMarkedPods reads the metadata of every pod. The marks are annotations, by which no list can select: a label
// would give the pod another identity with network plugins.
func (r *releaser) findMarkedPods(ctx context.Context) (marked []client.ObjectKey, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		return list, r.client.List(ctx, list, client.Limit(options.Limit), client.Continue(options.Continue))
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		pod := item.(*metav1.PartialObjectMetadata)
		if snapshot.ReadPodMark(pod, v1alpha1.AnnotationLetGo) != nil || snapshot.ReadPodMark(pod, v1alpha1.AnnotationSurplus) != nil {
			marked = append(marked, client.ObjectKeyFromObject(pod))
		}
		return nil
	})
	return marked, err
}

// takeBack does nothing to a pod that is not let go. It gives the successors that it has marked as surplus.
func (r *releaser) takeBack(ctx context.Context, key client.ObjectKey) (surplus []client.ObjectKey, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod := &corev1.Pod{}
		if err := r.client.Get(ctx, key, pod); err != nil || startfirst.LetGoBy(pod) == "" {
			return client.IgnoreNotFound(err)
		}
		// Its siblings go back with it. One by one, each would take the same successor for its own.
		onNode, err := drain.ListPods(ctx, r.client, pod.Spec.NodeName)
		if err != nil {
			return err
		}
		var pods []*corev1.Pod
		for i := range onNode.Items {
			if startfirst.LetGoBy(&onNode.Items[i]) != "" {
				pods = append(pods, &onNode.Items[i])
			}
		}
		successors, err := startfirst.TakeBack(ctx, r.client, pods, r.now)
		for _, successor := range successors {
			surplus = append(surplus, client.ObjectKeyFromObject(successor))
		}
		return r.reportResult(err, "the pods that were let go on node/"+pod.Spec.NodeName+" given back to their ReplicaSets")
	})
	return surplus, err
}

// unmarkIfItStays waits for a surplus pod to be removed, until grace ends, and else takes its mark off.
func (r *releaser) unmarkIfItStays(ctx, grace context.Context, key client.ObjectKey) error {
	pod := &corev1.Pod{}
	isMarked := func() (bool, error) {
		pod = &corev1.Pod{}
		err := r.client.Get(ctx, key, pod)
		return !startfirst.SurplusUntil(pod, r.now).IsZero(), client.IgnoreNotFound(err)
	}
	err := wait.PollUntilContextCancel(grace, surplusPollInterval, true, func(context.Context) (bool, error) {
		marked, err := isMarked()
		return !marked, err
	})
	if !wait.Interrupted(err) {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if marked, err := isMarked(); !marked {
			return err
		}
		return r.reportResult(startfirst.UnmarkSurplus(ctx, r.client, pod), "pod/"+key.Name+" in namespace "+key.Namespace+" unmarked")
	})
}
