package snapshot

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAPodThatIsBeingResizedReservesWhatTheSchedulerDoes(t *testing.T) {
	cpus := func(count string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(count)}
	}
	infeasible := []corev1.PodCondition{{Type: corev1.PodResizePending, Reason: corev1.PodReasonInfeasible}}
	for name, row := range map[string]struct {
		asked, allocated, given string
		sidecar                 bool
		conditions              []corev1.PodCondition
		want                    int64
	}{
		"no resize":                        {asked: "2", allocated: "2", given: "2", want: 2},
		"a shrink that is not allocated":   {asked: "1", allocated: "2", given: "1", want: 2},
		"a shrink that is not carried out": {asked: "1", allocated: "1", given: "2", want: 2},
		"a sidecar's shrink":               {asked: "1", allocated: "2", given: "2", sidecar: true, want: 2},
		"a growth that waits":              {asked: "3", allocated: "2", given: "2", want: 3},
		"a growth that cannot be had":      {asked: "3", allocated: "2", given: "2", conditions: infeasible, want: 2},
	} {
		containers := []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: cpus(row.asked)}}}
		statuses := []corev1.ContainerStatus{{Name: "main", AllocatedResources: cpus(row.allocated), Resources: &corev1.ResourceRequirements{Requests: cpus(row.given)}}}
		pod := &corev1.Pod{Status: corev1.PodStatus{Conditions: row.conditions}}
		if row.sidecar {
			containers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			pod.Spec.InitContainers = containers
			pod.Status.InitContainerStatuses = statuses
		} else {
			pod.Spec.Containers = containers
			pod.Status.ContainerStatuses = statuses
		}
		if requests := Requests(pod); requests.Cpu().Value() != row.want {
			t.Errorf("%s: it reserves %s CPUs, and not %d", name, requests.Cpu(), row.want)
		}
	}
}
