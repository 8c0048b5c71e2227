package store

import (
	"cmp"
	"io"
	"net/http"
	"time"
)

// Most of what a pod's event costs is waking the goroutines that it passes through, and filling the CPU's caches
// again. So the watch on pods lingers when an event comes, and handles those that follow in the same wake-up.
const (
	lingerTime = 40 * time.Millisecond
	// A read that takes minIdleTime has waited for the API server. A backlog is therefore read at full speed.
	minIdleTime = time.Millisecond
)

// withLingering gives a client whose responses linger.
func withLingering(httpClient *http.Client) *http.Client {
	lingering := *httpClient
	lingering.Transport = lingeringTransport{cmp.Or(httpClient.Transport, http.DefaultTransport)}
	return &lingering
}

type lingeringTransport struct{ next http.RoundTripper }

func (t lingeringTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = lingeringBody{response.Body}
	}
	return response, err
}

type lingeringBody struct{ io.ReadCloser }

func (b lingeringBody) Read(into []byte) (int, error) {
	began := time.Now()
	n, err := b.ReadCloser.Read(into)
	if err == nil && time.Since(began) >= minIdleTime {
		time.Sleep(lingerTime)
	}
	return n, err
}
