// Package gate asks Prometheus and Alertmanager. Anything but a clear and complete answer is a reason to wait.
package gate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// MaxTimeout is the longest that an Asker takes over one question.
const MaxTimeout = 30 * time.Second

// limits bound one question.
type limits struct {
	timeout  time.Duration
	maxBytes int64
}

const mebibyte = 1 << 20

var (
	gateLimits     = limits{timeout: 5 * time.Second, maxBytes: 4 * mebibyte}
	activityLimits = limits{timeout: MaxTimeout, maxBytes: 32 * mebibyte}
)

// Asker puts the questions. It reads Secrets one at a time, by name, in the controller's namespace.
type Asker struct {
	Secrets   client.Reader
	Namespace string
}

// Gate says why a gate holds new rotations, or gives "".
func (a *Asker) Gate(ctx context.Context, gate v1alpha1.Gate) string {
	var problem string
	failure := a.withConnection(ctx, gate.SecretRef, gateLimits, func(ctx context.Context, conn *connection) error {
		var err error
		switch {
		case gate.Prometheus != nil:
			problem, err = askPrometheus(ctx, conn, gate.Prometheus)
		case gate.Alertmanager != nil:
			problem, err = askAlertmanager(ctx, conn, gate.Alertmanager)
		default:
			err = errors.New("it names no server")
		}
		return err
	})
	if failure != "" {
		return failure
	}
	return problem
}

// withConnection runs ask with a connection that has the Secret's credentials and keeps to the limits.
// It gives "" on success. A failure is described in words that stay the same from one attempt to the
// next, so that status is not rewritten each time.
func (a *Asker) withConnection(ctx context.Context, ref *v1alpha1.SecretRef, limit limits, ask func(context.Context, *connection) error) string {
	ctx, cancel := context.WithTimeout(ctx, limit.timeout)
	defer cancel()
	conn, err := a.newConnection(ctx, ref, limit.maxBytes)
	if err == nil {
		defer conn.close()
		err = ask(ctx, conn)
	}
	var tooLarge *http.MaxBytesError
	switch {
	case err == nil:
		return ""
	case ctx.Err() != nil:
		return fmt.Sprintf("no answer within %s", limit.timeout)
	case errors.As(err, &tooLarge):
		return fmt.Sprintf("the answer is larger than %d MiB", limit.maxBytes/mebibyte)
	}
	return "no usable answer: " + withoutURL(err).Error()
}

// withoutURL takes the request's address off an error. It is long, and the policy already shows it.
func withoutURL(err error) error {
	if requestErr, ok := errors.AsType[*url.Error](err); ok {
		return requestErr.Err
	}
	return err
}
