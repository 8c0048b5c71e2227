package guard

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"time"

	"k8s.io/client-go/rest"
)

// WithoutRetries gives a config whose clients send each request once. client-go repeats any request
// that is answered with Retry-After, which could evict long after a pause or a window's end.
func WithoutRetries(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = -1 // Waiting for a client-side token would be another delay after the check.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetryAfter{sendPromptly{next, sendTimeout}} })
	return config
}

type noRetryAfter struct{ next http.RoundTripper }

func (t noRetryAfter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if response != nil {
		response.Header.Del("Retry-After")
	}
	return response, err
}

// sendTimeout is how long an admitted request may take to leave this process.
const sendTimeout = 5 * time.Second

var errNotSent = errors.New("no connection to the API server could be had in time, so the request was not sent")

// admitted marks the context of a request that the guard has let through.
type admitted struct{}

// sendPromptly gives up an admitted request that is still waiting for a connection. Its long deadline is meant for
// the API server's webhooks. Spent on connecting, it would let a request start long after a pause.
type sendPromptly struct {
	next    http.RoundTripper
	timeout time.Duration
}

func (t sendPromptly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Context().Value(admitted{}) == nil {
		return t.next.RoundTrip(request)
	}
	// The guard ends the parent context after the request, which releases this one too.
	ctx, cancel := context.WithCancelCause(request.Context())
	timer := time.AfterFunc(t.timeout, func() { cancel(errNotSent) })
	defer timer.Stop()
	trace := &httptrace.ClientTrace{WroteHeaders: func() { timer.Stop() }}
	return t.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace)))
}
