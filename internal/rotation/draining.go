package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/drain"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
	"github.com/ebbtide-dev/ebbtide/internal/surge"
)

// forceGrace is the time, beyond a second drain.timeout, that deleted pods get to stop.
const forceGrace = 2 * time.Minute

// draining makes one bounded pass over the node's pods.
func (s *step) draining(ctx context.Context) error {
	if !s.mayGoOn(plan.Underway) {
		return nil
	}
	status, limit := &s.rotation.Status, s.policy.Drain.Timeout
	overdue := s.elapsed(cmp.Or(status.DrainStartedAt, status.PhaseStartedAt), limit)
	force := overdue && status.DrainStartedAt != nil && s.overrides().PodDisruptionBudgets && !s.elapsed(status.DrainStartedAt, 2*limit+forceGrace)
	giveUp := func() error {
		s.timeOut(v1alpha1.PhaseRolledBack, reasonDrainTimeout, "drain.timeout", limit)
		return nil
	}

	// 1. Look. A protected pod that landed before the cordon is seen here.
	survey, err := s.survey(ctx)
	switch {
	case err != nil && overdue && !force:
		return giveUp()
	case survey == nil:
		return err
	case len(survey.Awaited) > 0 && overdue:
		return giveUp()
	case len(survey.Awaited) > 0:
		s.say("waiting for " + describe(survey.Awaited))
		return nil
	case status.DrainStartedAt == nil:
		if ran, err := s.hookHasRun(ctx); !ran || !s.othersAreSteered() {
			return err
		}
		status.DrainStartedAt, overdue = s.stamp(), false
		s.elapsed(status.DrainStartedAt, limit)
	}

	// 2. Finish, if nothing is left.
	switch {
	case len(survey.Pods) == 0 && len(survey.Attached) == 0:
		s.drained()
		return nil
	case overdue && !force:
		if held := slices.IndexFunc(survey.Pods, func(p drain.Pod) bool { return p.Held != nil }); held >= 0 {
			s.say(describe(survey.Pods[held].Objections(survey.Pods[held].Record)))
		}
		return giveUp()
	case len(survey.Pods) == 0:
		s.say("waiting for volumes to detach: " + plan.Some(survey.Attached))
		return nil
	}

	// 3. Record what recovery must wait for, and only then move pods.
	s.recordWorkloads(survey.Pods)
	if err := s.save(ctx); err != nil {
		return err
	}
	return s.moveWave(ctx, survey, force)
}

func (s *step) drained() {
	status := &s.rotation.Status
	status.BootID, status.Retire = s.node.Status.NodeInfo.BootID, s.policy.Object.Spec.Retire.DeepCopy()
	status.Recovery = s.policy.Object.Spec.Recovery.DeepCopy()
	s.enter(v1alpha1.PhaseRetiring, "the node is drained")
}

func (s *step) recordWorkloads(pods []drain.Pod) {
	status := &s.rotation.Status
	status.Recovery = s.policy.Object.Spec.Recovery.DeepCopy()
	// The cache may not know yet that these pods are Ready.
	here := map[types.UID]int32{}
	for _, pod := range pods {
		if pod.Record.Ready {
			here[pod.Record.Owner.UID]++
		}
	}
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, pod := range pods {
			owner := pod.Record.Owner
			known := slices.ContainsFunc(status.Workloads, func(w v1alpha1.Workload) bool { return w.UID == owner.UID })
			if pod.Moves() {
				status.PodsVersion = snapshot.LaterVersion(status.PodsVersion, pod.Object.ResourceVersion)
			}
			if pod.Moves() && owner.UID != "" && owner.Kind != "Job" && !known {
				status.Workloads = append(status.Workloads, v1alpha1.Workload{
					Kind: owner.Kind, Namespace: pod.Record.Namespace, Name: owner.Name, UID: owner.UID, Ready: max(snap.ReadyPods(owner.UID), here[owner.UID]),
				})
			}
		}
	})
}

func (s *step) moveWave(ctx context.Context, survey *drain.Survey, force bool) error {
	rollouts, err := s.findRollouts(ctx, survey.Pods)
	if err != nil {
		return err
	}
	var room surge.Room
	if s.surges() {
		if room, err = s.Surger.Ensure(ctx, s.rotation, s.node, survey.Pods, s.unrecovered(s.rotation.Status.DrainStartedAt)); err != nil {
			return err
		}
	}
	var obstacle string
	for _, pod := range survey.Wave() {
		holder := room.Placed[pod.Object.UID]
		if !pod.Moves() {
			continue
		}
		if s.surges() && surge.Needed(pod) && holder == nil {
			obstacle = cmp.Or(obstacle, room.Lack)
			continue
		}
		why, err := s.move(ctx, pod, rollouts[pod.Object.UID], force)
		if why == "" && err == nil && holder != nil && !surge.CanPreempt(pod.Object) {
			err = s.Surger.Release(ctx, holder)
		}
		if err != nil {
			return err
		}
		obstacle = cmp.Or(obstacle, why)
	}
	s.say(fmt.Sprintf("pods left: %d; %s", len(survey.Pods), cmp.Or(obstacle, "waiting for pod "+survey.Pods[0].Record.Key()+" to stop")))
	return nil
}

// findRollouts reads the Deployments to restart. A pod whose rollout has begun is only waited for.
func (s *step) findRollouts(ctx context.Context, pods []drain.Pod) (map[types.UID]*drain.Rollout, error) {
	rollouts := map[types.UID]*drain.Rollout{}
	for i, pod := range pods {
		if pod.Action != plan.Restart {
			continue
		}
		rollout, err := drain.FindRollout(ctx, s.Client, s.View, pod.Record, s.rotation.CreationTimestamp.Time)
		if err != nil {
			return nil, err
		}
		if rollouts[pod.Object.UID] = rollout; rollout.Begun() {
			pods[i].Action = plan.Outwait
		}
	}
	return rollouts, nil
}

// move asks one pod to go. It gives the obstacle if the pod stays.
func (s *step) move(ctx context.Context, pod drain.Pod, rollout *drain.Rollout, force bool) (obstacle string, err error) {
	uid := pod.Object.UID
	if rollout != nil {
		return "", s.do(ctx, func(ctx context.Context) error { return rollout.Begin(ctx, s.Client) })
	}
	// The PDB's watch says when there is room, so a pod that cannot leave costs no requests.
	if pod.Held != nil && !force {
		s.retries.Forget(uid)
		return describe(pod.Objections(pod.Record)), nil
	}
	// Only a later second tells such a pod's replacement from an original.
	if pod.IgnoresCordon() && !s.elapsed(s.rotation.Status.DrainStartedAt, 0) {
		return "pod " + pod.Record.Key() + " goes next", nil
	}
	if retry := s.retries.Of(uid); retry.At.After(s.now) {
		s.wakeAt(retry.At)
		return retry.Cause, nil
	}

	var result drain.Result
	err = s.do(ctx, func(ctx context.Context) error {
		err := drain.Evict(ctx, s.Client, client.ObjectKeyFromObject(pod.Object), metav1.Preconditions{UID: &uid})
		result = drain.Classify(err)
		s.Counters.Eviction(result)
		return err
	})
	if result == drain.Refused && force {
		err = s.do(ctx, func(ctx context.Context) error {
			return s.Client.Delete(ctx, pod.Object, client.Preconditions{UID: &uid})
		})
		if result = drain.Classify(err); err == nil {
			s.forced(v1alpha1.OverridePodDisruptionBudgets, pod.Object, "a PDB held pod "+pod.Record.Key()+" past drain.timeout, so it was deleted")
		}
	}
	var refusal *guard.Refusal
	switch {
	case result == "" || errors.As(err, &refusal) || errors.Is(err, guard.ErrStale):
		return "", err
	case result == drain.Evicted:
		if pod.Lifted != nil {
			s.forced(v1alpha1.OverrideDoNotDisrupt, pod.Object, "pod "+pod.Record.Key()+" "+pod.Lifted.Cause)
		}
		return "", nil
	}
	// A conflict can also come from a race on the PDB, so even a pod that seems gone is looked at again.
	retry := s.retries.Fail(uid, "pod "+pod.Record.Key()+": "+err.Error(), s.now)
	s.wakeAt(retry.At)
	return retry.Cause, nil
}
