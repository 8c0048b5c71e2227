package rotation

import (
	"context"
	"errors"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/jobs"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/marks"
	"github.com/ebbtide-dev/ebbtide/internal/policy"
	"github.com/ebbtide-dev/ebbtide/internal/retire"
	"github.com/ebbtide-dev/ebbtide/internal/snapshot"
)

// errRequestMayLand keeps a node cordoned while a slow request could still end it.
var errRequestMayLand = errors.New("a request to retire the node may still be on its way")

// stopping undoes the rotation's marks, and then ends it as it has recorded.
func (s *step) stopping(ctx context.Context) error {
	status := &s.rotation.Status
	held, err := s.undo(ctx)
	if err != nil {
		return err
	}
	message, _, _ := strings.Cut(status.Message, undoFailed)
	if held != "" {
		message += "; the node stays cordoned, since " + held
	}
	s.enter(status.Stopping, message)
	return nil
}

// undo removes all that the rotation has made, and only that. If the node's retirement is under way it
// leaves the node as it is, and says why. A pause doesn't hold it back.
func (s *step) undo(ctx context.Context) (held string, err error) {
	if marks.Marked(s.node, s.name) {
		if held, err = s.retirementUnderway(ctx); held == "" && err == nil {
			err = client.IgnoreNotFound(marks.HandBack(ctx, s.Client, s.node, s.now))
		}
		if err != nil {
			return "", err
		}
	}
	if err := s.Surger.Clear(ctx, s.name); err != nil {
		return "", err
	}
	return held, s.stopHook(ctx)
}

func (s *step) retirementUnderway(ctx context.Context) (string, error) {
	r, announced := marks.Announced(s.node)
	if !announced || r.Method == v1alpha1.RetireJob && marks.Rebooted(s.node, r.BootID) && snapshot.NewNode(s.node).Ready {
		return "", nil
	}
	progress, err := s.Retirer.Inspect(ctx, retire.Target{Node: s.node, Rotation: s.name, Settings: policy.Retire{Method: r.Method, KubeconfigSecret: r.KubeconfigSecret}})
	// These two requests carry the node's resourceVersion, so handing it back defeats them.
	fenced := r.Method == v1alpha1.RetireExternal || r.Method == v1alpha1.RetireDeleteNode
	switch unseen := progress.State == retire.NotBegun || progress.State == retire.Unfit; {
	case err != nil:
		return "", err
	case progress.State == retire.Underway:
		return progress.Message, nil
	case unseen && !fenced && s.now.Sub(r.At).Abs() < guard.Reach:
		return "", errRequestMayLand
	}
	return "", nil
}

// stopHook deletes a hook that still runs. It goes by the cache, as reading Jobs by name is an optional right;
// a Job that the cache shows late brings the rotation back here.
func (s *step) stopHook(ctx context.Context) error {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: s.Retirer.Namespace, Name: jobs.HookName(s.name)}}
	running := false
	s.View.Read(func(snap *snapshot.Snapshot) {
		for _, w := range snap.Workloads {
			running = running || w.Kind == "Job" && w.Name == job.Name && !w.Finished
		}
	})
	if !running {
		return nil
	}
	if outcome, err := jobs.Look(ctx, s.Client, client.ObjectKeyFromObject(job)); err != nil || !outcome.Exists || outcome.Finished {
		return err
	}
	return client.IgnoreNotFound(s.Client.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground)))
}

// abandoned looks after the node and the grant of a NodeRotation that has been deleted.
func (s *step) abandoned(ctx context.Context) error {
	held, err := s.undo(ctx)
	if held != "" {
		s.wakeIn(lookAgain)
	}
	if err != nil || s.grant == nil {
		return err
	}
	if held != "" {
		return nil
	}
	if s.grant.AbandonedAt == nil {
		s.wakeIn(settleDelay)
		return s.Keeper.UpdateGrant(ctx, s.name, func(_ *ledger.Ledger, g *ledger.Grant) bool {
			g.AbandonedAt = new(metav1.NewMicroTime(s.Clock.Now()))
			return true
		})
	}
	if !s.elapsed((*metav1.Time)(s.grant.AbandonedAt), settleDelay) {
		return nil
	}
	return s.Keeper.UpdateGrant(ctx, s.name, func(book *ledger.Ledger, g *ledger.Grant) bool {
		startCooldown(book, g, s.Clock.Now())
		s.forgoNode(book, g)
		book.SetBack(g, reasonCancelled, cancelBackOff, s.Clock.Now())
		book.Revoke(s.name)
		return true
	})
}
