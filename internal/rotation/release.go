package rotation

import (
	"context"
	"errors"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/jobs"
	"github.com/ebbtide-dev/ebbtide/internal/marks"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// Release undoes every mark of Ebbtide's, with no controller running, and tells of each. It goes on
// past errors, and works when the CRDs are gone. Grants are left for a later controller to settle.
func Release(ctx context.Context, c client.Client, namespace string, now time.Time, tell func(string)) error {
	return errors.Join(
		releaseRotations(ctx, c, now, tell),
		releaseNodes(ctx, c, now, tell),
		releasePlaceholders(ctx, c, namespace, tell),
		releaseJobs(ctx, c, namespace, tell),
	)
}

func releaseRotations(ctx context.Context, c client.Client, now time.Time, tell func(string)) (all error) {
	var list v1alpha1.NodeRotationList
	if err := c.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return client.IgnoreNotFound(err)
	}
	for i := range list.Items {
		r := &list.Items[i]
		status := &r.Status
		if status.Phase.Final() {
			continue
		}
		if status.Phase == v1alpha1.PhaseRecovering || status.RetireRequestedAt != nil && status.Retire != nil && status.Retire.Method != v1alpha1.RetireExternal {
			tell("noderotation/" + r.Name + " left as it is: its retirement cannot be recalled")
			continue
		}
		status.Message = "released while " + string(status.Phase)
		status.Phase, status.Stopping, status.Reason, status.FinishedAt = v1alpha1.PhaseRolledBack, "", reasonReleased, new(metav1.NewTime(now))
		summarise(r, now)
		err := c.Status().Update(ctx, r)
		if all = errors.Join(all, client.IgnoreNotFound(err)); err == nil {
			tell("noderotation/" + r.Name + " rolled back")
		}
	}
	return all
}

func releaseNodes(ctx context.Context, c client.Client, now time.Time, tell func(string)) (all error) {
	var list corev1.NodeList
	if err := c.List(ctx, &list); err != nil {
		return err
	}
	for i := range list.Items {
		node := &list.Items[i]
		record := snapshot.NewNode(node)
		if record.Rotation == "" && !record.Steered {
			continue
		}
		_, retiring := marks.Announced(node)
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			err := c.Get(ctx, client.ObjectKeyFromObject(node), node)
			if err == nil && node.Labels[v1alpha1.LabelRotation] != "" {
				err = marks.HandBack(ctx, c, node, now)
			}
			if err == nil {
				err = marks.Steer(ctx, c, node, false)
			}
			return err
		})
		if all = errors.Join(all, client.IgnoreNotFound(err)); err != nil {
			continue
		}
		line := "node/" + node.Name + " released"
		if node.Spec.Unschedulable {
			line += "; it stays cordoned, as it is being deleted, has " + v1alpha1.AnnotationKeepCordoned + ", or was cordoned by someone else"
		} else if retiring {
			line += "; its retirement had begun, so it may still go"
		}
		tell(line)
	}
	return all
}

func releasePlaceholders(ctx context.Context, c client.Client, namespace string, tell func(string)) (all error) {
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelRotation, snapshot.LabelPlaceholder}); err != nil {
		return err
	}
	for i := range list.Items {
		err := c.Delete(ctx, &list.Items[i], client.GracePeriodSeconds(0))
		if all = errors.Join(all, client.IgnoreNotFound(err)); err == nil {
			tell("placeholder pod/" + list.Items[i].Name + " deleted")
		}
	}
	return all
}

// releaseJobs stops hooks. A retire Job is left to finish, since half a termination is worse than a whole one.
func releaseJobs(ctx context.Context, c client.Client, namespace string, tell func(string)) (all error) {
	var list batchv1.JobList
	if err := c.List(ctx, &list, client.InNamespace(namespace), client.HasLabels{v1alpha1.LabelRotation}); err != nil {
		return err
	}
	for i := range list.Items {
		job := &list.Items[i]
		if job.Name != jobs.HookName(job.Labels[v1alpha1.LabelRotation]) || snapshot.JobEnd(job) != nil {
			continue
		}
		err := c.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground))
		if all = errors.Join(all, client.IgnoreNotFound(err)); err == nil {
			tell("hook job/" + job.Name + " deleted")
		}
	}
	return all
}
