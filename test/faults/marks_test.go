package faults_test

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func labelIsTakenOff(e *harness.Env) {
	drain := e.StallDrain("unlabelled")
	e.Kubectl("label", "node", drain.Node, v1alpha1.LabelRotation+"-")
	drain.ExpectRollBack("Cancelled")
}

// leftCordonStays takes the annotation off between the hand-back and the write that records it.
func (n *network) leftCordonStays(e *harness.Env) {
	drain := e.StallDrain("left")
	lastWrite := n.refuse(call{method: http.MethodPut, path: "/noderotations/left-", body: `"phase":"RolledBack"`}, http.StatusServiceUnavailable)
	e.Kubectl("annotate", "node", drain.Node, v1alpha1.AnnotationKeepCordoned+"=true")
	e.Pause("left", "left")
	lastWrite.await(e, 1)
	e.Kubectl("annotate", "node", drain.Node, v1alpha1.AnnotationKeepCordoned+"-")
	lastWrite.lift()

	e.ExpectEnd(drain.Node, v1alpha1.PhaseRolledBack, "Paused")
	drain.ExpectNoFurtherEviction()
	if node := harness.Get[corev1.Node](e, drain.Node); !node.Spec.Unschedulable || node.Labels[v1alpha1.LabelRotation] != "" {
		e.T.Errorf("the node has the labels %v, and unschedulable is %t", node.Labels, node.Spec.Unschedulable)
	}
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
