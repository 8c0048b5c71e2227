package rotation

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/parallel"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/drain"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/startfirst"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// undoPodMarks puts back the label of each pod that the rotation has let go. The cache shows them whoever made
// them, and however late. But it may lag, so a rotation that may have some also looks at its node's pods.
func (s *step) undoPodMarks(ctx context.Context) error {
	pods, err := s.readMarkedPods(ctx, func(*snapshot.Pod) bool { return true })
	if err != nil {
		return err
	}
	mayHaveLetGo := s.mayHavePodsLetGo()
	if mayHaveLetGo {
		nodeName, _ := s.identifyNode()
		if err := s.ensurePods(ctx, nodeName); err != nil {
			return err
		}
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == nodeName })
		for i := range s.podsOnNode.Items {
			pods = append(pods, &s.podsOnNode.Items[i])
		}
	}
	takeBackErr := s.takeBack(ctx, s.onlyLetGo(pods))
	err = cmp.Or(takeBackErr, s.unmarkSurplus(ctx, pods))
	if startfirst.Refused(err) && !mayHaveLetGo {
		// Anyone who can edit a pod can forge a mark. That must not keep a rotation from ending.
		s.wakeIn(resyncInterval)
		return nil
	}
	return err
}

// mayHavePodsLetGo goes by status, which names a pod before it is let go.
func (s *step) mayHavePodsLetGo() bool {
	if s.rotation == nil {
		return s.grant != nil
	}
	hasWorkLeft := s.grant != nil || !s.rotation.Status.Phase.Final()
	return hasWorkLeft && slices.ContainsFunc(s.rotation.Status.Pods, mayBeLetGo)
}

func mayBeLetGo(pod v1alpha1.DrainedPod) bool { return pod.StartsFirst && !pod.Left }

// readMarkedPods reads, from the API server, the wanted pods on which the cache shows a mark of this rotation's.
func (s *step) readMarkedPods(ctx context.Context, wanted func(*snapshot.Pod) bool) (pods []*corev1.Pod, err error) {
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, record := range snap.MarkedPods() {
			if record.MarkedBy == s.name && wanted(record) {
				pod := &corev1.Pod{}
				pod.Namespace = record.Namespace
				pod.Name = record.Name
				pods = append(pods, pod)
			}
		}
	})
	// A pod that has gone stays empty, and so has no mark.
	return pods, parallel.Each(ctx, pods, func(pod *corev1.Pod) error {
		return client.IgnoreNotFound(s.Client.Get(ctx, client.ObjectKeyFromObject(pod), pod))
	})
}

func (s *step) onlyLetGo(pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return startfirst.LetGoBy(pod) != s.name })
}

// takeBack gives the pods back to their ReplicaSets. A pause doesn't hold it back.
func (s *step) takeBack(ctx context.Context, pods []*corev1.Pod) error {
	if len(pods) == 0 {
		return nil
	}
	s.hasWritten = true
	_, err := startfirst.TakeBack(ctx, s.Client, pods, s.now)
	return err
}

// unmarkSurplus takes the mark off those of the pods that their ReplicaSets have turned out to need.
func (s *step) unmarkSurplus(ctx context.Context, pods []*corev1.Pod) error {
	var due []*corev1.Pod
	for _, pod := range pods {
		until := startfirst.SurplusUntil(pod, s.now)
		if s.reached(until) {
			due = append(due, pod)
		} else {
			s.wakeAt(until)
		}
	}
	return parallel.Each(ctx, due, func(pod *corev1.Pod) error { return startfirst.UnmarkSurplus(ctx, s.Client, pod) })
}

// takeBackInMidDrain undoes the marks that a drain has no more use for. A pod stops starting first when its policy,
// its Deployment or its annotations change. It reports whether it took one back, which outdates the survey.
func (s *step) takeBackInMidDrain(ctx context.Context, survey *drain.Survey) (tookBack bool, err error) {
	var pods []*corev1.Pod
	for i := range s.podsOnNode.Items {
		object := &s.podsOnNode.Items[i]
		startsFirst := slices.ContainsFunc(survey.Pods, func(pod drain.Pod) bool { return pod.Object == object && pod.Action == nodeplan.StartFirst })
		if !startsFirst {
			pods = append(pods, object)
		}
	}
	if letGo := s.onlyLetGo(pods); len(letGo) > 0 {
		s.wakeIn(immediately)
		return true, s.takeBack(ctx, letGo)
	}
	surplus, err := s.readMarkedPods(ctx, func(pod *snapshot.Pod) bool { return pod.Surplus })
	if err != nil {
		return false, err
	}
	if err := s.unmarkSurplus(ctx, surplus); !startfirst.Refused(err) {
		return false, err
	}
	return false, nil
}

func objectsOf(pods []drain.Pod) (objects []*corev1.Pod) {
	for _, pod := range pods {
		objects = append(objects, pod.Object)
	}
	return objects
}
