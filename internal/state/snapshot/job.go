package snapshot

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// Job is kept apart from the Workloads, and smaller, since a cluster can have nearly as many Jobs as pods.
type Job struct {
	Namespace, Name string
	Finished        bool
}

func (s *Snapshot) putJob(object *batchv1.Job) Change {
	job := Job{Namespace: s.shared.text(object.Namespace), Name: object.Name, Finished: JobEnd(object) != nil}
	if old, known := s.Jobs[object.UID]; known && old == job {
		return Change{}
	}
	s.Jobs[object.UID] = job
	return jobChange(object)
}

func jobChange(object *batchv1.Job) Change {
	return Change{Kind: JobChanged, Rotation: object.Labels[v1alpha1.LabelRotation]}
}

// JobEnd gives the condition with which a Job has finished, or nil.
func JobEnd(job *batchv1.Job) *batchv1.JobCondition {
	for i, condition := range job.Status.Conditions {
		isEnd := condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed
		if isEnd && condition.Status == corev1.ConditionTrue {
			return &job.Status.Conditions[i]
		}
	}
	return nil
}

// CronJob is the template of a hook or of a retire Job.
type CronJob struct{ Suspended, RunsOnNode bool }

// NewCronJob makes the record of a CronJob.
func NewCronJob(cronJob *batchv1.CronJob) CronJob {
	return CronJob{
		Suspended:  ptr.Deref(cronJob.Spec.Suspend, false),
		RunsOnNode: cronJob.Annotations[v1alpha1.AnnotationRunOnNode] == "true",
	}
}
