package guard

import (
	"net/http"

	"k8s.io/client-go/rest"
)

// WithoutRetries gives a config whose clients send each request once. client-go repeats any request
// that is answered with Retry-After, which could evict long after a pause or a window's end.
func WithoutRetries(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.QPS = -1 // Waiting for a client-side token would be another delay after the check.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetryAfter{next} })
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
