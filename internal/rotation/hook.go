package rotation

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/rotation/jobs"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

func (s *step) hookKey() client.ObjectKey {
	return client.ObjectKey{Namespace: s.Retirer.Namespace, Name: jobs.HookName(s.name)}
}

// awaitHook starts the Job of drain.beforeDrain, and waits for it to succeed.
func (s *step) awaitHook(ctx context.Context) (waiting bool, err error) {
	if s.policy.Drain.Hook == "" {
		return false, nil
	}
	hook, err := jobs.ReadStatus(ctx, s.Client, s.hookKey())
	switch {
	case err != nil:
		return false, err
	case hook.Failure != "":
		return false, hookFailed(hook.Failure)
	case hook.Finished:
		return false, nil
	}

	status := &s.rotation.Status
	limit := s.policy.Drain.Timeout
	deadline := deadlineAfter(status.PhaseStartedAt, limit)
	if s.reached(deadline) {
		return false, fail(reasonHookFailed, timeoutMessage("drain.timeout", limit, status.Message))
	}
	s.wakeAt(deadline)

	if !hook.Exists {
		if err := s.createHook(ctx); err != nil {
			return false, err
		}
	}
	s.setMessage("waiting for the hook, Job " + s.hookKey().String())
	return true, nil
}

func hookFailed(cause string) *stopError { return fail(reasonHookFailed, "drain.beforeDrain: "+cause) }

func (s *step) createHook(ctx context.Context) error {
	job, problem, err := jobs.Build(ctx, s.Client, s.hookKey(), s.policy.Drain.Hook, s.name, s.node)
	if err != nil {
		return err
	}
	if problem != "" {
		return hookFailed(problem)
	}
	job.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(),
		Kind:       "NodeRotation",
		Name:       s.name,
		UID:        s.rotation.UID,
	}}
	return s.sendGuarded(ctx, "the start of Job "+s.hookKey().String(), func(ctx context.Context) error {
		return client.IgnoreAlreadyExists(s.Client.Create(ctx, job))
	})
}

// deleteRunningHook asks the cache first, because the controller may read Jobs by name only if Jobs
// are enabled in the chart. If the cache shows the Job late, that change brings another step.
func (s *step) deleteRunningHook(ctx context.Context) error {
	key := s.hookKey()
	if !s.cacheShowsRunningJob(key.Name) {
		return nil
	}
	hook, err := jobs.ReadStatus(ctx, s.Client, key)
	if err != nil {
		return err
	}
	if !hook.Exists || hook.Finished {
		return nil
	}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	return client.IgnoreNotFound(s.Client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

func (s *step) cacheShowsRunningJob(name string) (running bool) {
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, job := range snap.Jobs {
			if job.Name == name && !job.Finished {
				running = true
				return
			}
		}
	})
	return running
}
