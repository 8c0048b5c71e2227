package cleanup_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func terminated(name, reason string, exitCode int32) []corev1.ContainerStatus {
	state := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: exitCode}}
	return []corev1.ContainerStatus{{Name: name, State: state}}
}

func endedWith(phase corev1.PodPhase, reason string, exitCode int32) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		pod.Status = corev1.PodStatus{Phase: phase, ContainerStatuses: terminated("main", reason, exitCode)}
	}
}

func initContainerFailed(pod *corev1.Pod) {
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "none"}}
	pod.Status.Reason = ""
	pod.Status.InitContainerStatuses = terminated("init", "Error", 1)
}

func sidecarWasStopped(pod *corev1.Pod) {
	initContainerFailed(pod)
	pod.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
}

func TestReasonsAsKubectlShowsThem(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.AddNamespace("shop")
	e.FinishedPod("shop", "evicted")
	e.FinishedPod("shop", "oom", endedWith(corev1.PodFailed, "OOMKilled", 137))
	e.FinishedPod("shop", "error", endedWith(corev1.PodFailed, "Error", 1))
	e.FinishedPod("shop", "init", initContainerFailed)
	e.FinishedPod("shop", "start", endedWith(corev1.PodFailed, "StartError", 128))
	e.FinishedPod("shop", "completed", endedWith(corev1.PodSucceeded, "Completed", 0), sidecarWasStopped)
	e.StartController()

	e.Step("in reasons they match nothing, and the policy says so", func(e *harness.Env) {
		policy := e.CleanupPolicy("shop", "ttlAfterFinished: 0s, reasons: [OOMKilled, Error]")
		warning := e.AwaitCondition(policy, v1alpha1.ConditionWarning, metav1.ConditionTrue)
		e.ExpectMention(warning.Message, "OOMKilled", "move it to containerReasons")
		e.ExpectMention(e.CLI("explain", "pod/oom", "--namespace", "shop"), "OOMKilled, list it in containerReasons")
		e.Must(e.Destructive().None())
	})
	e.Step("in containerReasons they match, beside reasons", func(e *harness.Env) {
		e.CleanupPolicy("shop", "ttlAfterFinished: 0s, reasons: [Evicted], containerReasons: [OOMKilled, Error]")
		onlyTheseStay(e, "shop", "start", "completed")
		e.ExpectMention(e.CLI("explain", "pod/start", "--namespace", "shop"), "containerReasons does not list StartError")
	})
}
