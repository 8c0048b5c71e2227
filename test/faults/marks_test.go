package faults_test

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func labelIsTakenOff(e *harness.Env) {
	drain := e.StallDrain("unlabelled")
	e.Kubectl("label", "node", drain.Node, v1alpha1.LabelRotation+"-")
	drain.ExpectRollBack("Cancelled")
}

func marksAreErasedDuringAJob(e *harness.Env) {
	e.AddNodes("erased", 1)
	e.AddNodes("runner", 1)
	e.AddCronJob("erased", "runner")
	e.Rotate("erased", "retire: {method: Job, cronJob: erased, inPlace: true}")
	job := &e.AwaitReady(harness.App{Name: "erased", Namespace: harness.Namespace}, 1)[0]
	e.Eventually("the request is recorded", func() error {
		return harness.Want(e.Rotations("erased-1")[0].Status.RetireRequestedAt != nil, "it is not")
	})

	e.Patch(harness.Node("erased-1"), "metadata: {labels: {%s: null}, annotations: {ebbtide.dev/retiring: null}}", v1alpha1.LabelRotation)
	e.Holds("the node stays cordoned while its Job runs", func() error {
		return harness.Want(harness.Get[corev1.Node](e, "erased-1").Spec.Unschedulable, "it is not")
	})
	e.FinishPod(job, corev1.PodSucceeded)
	e.Must(e.Reboot(e.T.Context(), "erased-1"))
	e.ExpectSuccess("erased-1")
	e.Must(e.InService("erased-1")())
	if harness.Get[corev1.Node](e, "erased-1").Annotations[v1alpha1.AnnotationRotatedAt] == "" {
		e.T.Error("the node's age did not start again")
	}
}
