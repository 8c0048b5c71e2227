package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
	"github.com/ebbtide-dev/ebbtide/internal/report"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

const (
	acknowledgementPollInterval   = 100 * time.Millisecond
	defaultAcknowledgementTimeout = 30 * time.Second
)

// acknowledgementWait is how long pause waits for the controller.
type acknowledgementWait struct {
	timeout durationFlag
	// mayExtend adds the time that a request can take, if the controller says that it is waiting for one. It
	// goes on adding that for as long as nodes are being held.
	mayExtend bool
}

// awaitAcknowledgement fills in result from the pause's status. It returns no result if the pause is gone or over.
func (e *env) awaitAcknowledgement(ctx context.Context, c client.Client, pause *v1alpha1.DisruptionPause, result *pauseResult, limit acknowledgementWait) (*pauseResult, error) {
	result.Pause = report.NewPause(pause)
	err := e.pollAcknowledgement(ctx, c, result, time.Duration(limit.timeout))
	for mayExtend := limit.mayExtend; mayExtend && wait.Interrupted(err) && len(result.Outstanding) > 0; {
		toHold := result.NodesToHold
		err = e.pollAcknowledgement(ctx, c, result, guard.RequestTimeout)
		mayExtend = result.NodesToHold < toHold
	}
	prefix := "pause " + pause.Name + " stands, but "
	switch {
	case apierrors.IsNotFound(err):
		return nil, errors.New("pause " + pause.Name + " was deleted before it was acknowledged: find out who resumed, and pause again")
	case result.Problem != "":
		return result, errors.New(prefix + "may not stop what you meant: " + result.Problem)
	case result.Acknowledged:
		return result, nil
	case !policy.CompilePause(pause).Active(e.now()):
		return nil, errors.New("pause " + pause.Name + " ended before it was acknowledged: give a longer --for")
	case ctx.Err() != nil:
		return result, errors.New(prefix + "the wait for its acknowledgement was interrupted")
	case !wait.Interrupted(err):
		return result, fmt.Errorf("%sits acknowledgement cannot be read: %w", prefix, err)
	case len(result.Outstanding) > 0:
		return result, errors.New(prefix + "is not acknowledged yet: nothing new will start, and the controller is waiting for " + policy.FirstFew(result.Outstanding))
	default:
		return result, fmt.Errorf("%swas not acknowledged in %s: the controller may be down, and obeys it when it starts; check with ebbtide status", prefix, &limit.timeout)
	}
}

// pollAcknowledgement keeps result up to date until the pause is acknowledged, or has a problem.
func (e *env) pollAcknowledgement(ctx context.Context, c client.Client, result *pauseResult, timeout time.Duration) error {
	return wait.PollUntilContextTimeout(ctx, acknowledgementPollInterval, timeout, true, func(ctx context.Context) (bool, error) {
		var latest v1alpha1.DisruptionPause
		err := c.Get(ctx, client.ObjectKey{Name: result.Name}, &latest)
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return false, err
		}
		if err != nil {
			return false, nil //nolint:nilerr // The next poll tries again.
		}
		wasWaiting := len(result.Outstanding) > 0
		result.Pause = report.NewPause(&latest)
		if !wasWaiting && len(result.Outstanding) > 0 {
			printLine(e.errOut, "nothing new will start; waiting for "+policy.FirstFew(result.Outstanding))
		}
		return result.Acknowledged || result.Problem != "", nil
	})
}
