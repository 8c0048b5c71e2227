package faults_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// call matches the requests that have the method, and the text in their path and in their body.
type call struct{ method, path, body string }

func (c call) matches(r *http.Request, body string) bool {
	// A dry run changes nothing, so a fault that is meant for the real request must not be spent on it.
	if r.URL.Query().Has("dryRun") {
		return false
	}
	sameMethod := c.method == "" || c.method == r.Method
	return sameMethod && strings.Contains(r.URL.Path, c.path) && strings.Contains(body, c.body)
}

func evictionsIn(namespace string) call {
	return call{method: http.MethodPost, path: "/namespaces/" + namespace + "/pods/"}
}

// network puts faults between a controller and the API server.
type network struct {
	*cluster.Proxy
	mu     sync.Mutex
	faults []*fault
}

type fault struct {
	call
	network *network
	// once limits the fault to the first matching call. final also cuts off every call after that one.
	once, final bool
	act         cluster.Interceptor
	lifted      chan struct{}
	hits        []time.Time
}

func startNetwork(e *harness.Env) *network {
	e.T.Helper()
	proxy, err := e.StartProxy()
	e.Must(err)
	n := &network{Proxy: proxy}
	proxy.Intercept(n.serve)
	return n
}

func (n *network) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if f := n.recordHit(r, string(body)); f != nil {
		f.act(w, r, next)
		return
	}
	next.ServeHTTP(w, r)
}

// recordHit returns the first fault that applies to the request, or nil, and records the time on it.
func (n *network) recordHit(r *http.Request, body string) *fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, f := range n.faults {
		used := len(f.hits) > 0
		if used && f.final {
			return &fault{act: func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }}
		}
		if used && f.once {
			continue
		}
		if f.matches(r, body) {
			f.hits = append(f.hits, time.Now())
			return f
		}
	}
	return nil
}

func (n *network) add(f *fault) *fault {
	n.mu.Lock()
	defer n.mu.Unlock()
	f.network = n
	f.lifted = make(chan struct{})
	n.faults = append(n.faults, f)
	return f
}

// refuse answers every such call with the code, and invites the client to try again in a second.
func (n *network) refuse(c call, code int) *fault {
	return n.add(&fault{call: c, act: func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Retry-After", "1")
		cluster.Refuse(w, code, "the proxy refuses this request")
	}})
}

// delay keeps the first such call from the API server until the fault is lifted, or the client gives up.
func (n *network) delay(c call) *fault {
	f := &fault{call: c, once: true}
	f.act = func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if f.wait(r) {
			next.ServeHTTP(w, r)
		}
	}
	return n.add(f)
}

// withholdAnswer commits the first such call, but doesn't answer. Lifting the fault breaks the connection.
func (n *network) withholdAnswer(c call, final bool) (f *fault, committed <-chan struct{}) {
	done := make(chan struct{})
	f = &fault{call: c, once: true, final: final}
	f.act = func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		close(done)
		f.wait(r)
		panic(http.ErrAbortHandler)
	}
	return n.add(f), done
}

func (f *fault) wait(r *http.Request) (lifted bool) {
	select {
	case <-f.lifted:
		return true
	case <-r.Context().Done():
		return false
	}
}

func (f *fault) lift() {
	f.network.mu.Lock()
	defer f.network.mu.Unlock()
	f.network.faults = slices.DeleteFunc(f.network.faults, func(other *fault) bool { return other == f })
	close(f.lifted)
}

// await returns the times of the calls that the fault has applied to, once there are that many.
func (f *fault) await(e *harness.Env, count int) (hits []time.Time) {
	e.T.Helper()
	e.Eventually(fmt.Sprintf("the controller has sent %v", f.call), func() error {
		f.network.mu.Lock()
		defer f.network.mu.Unlock()
		hits = slices.Clone(f.hits)
		return harness.Want(len(hits) >= count, "it has %d times of %d", len(hits), count)
	})
	return hits
}

func awaitClosed(e *harness.Env, what string, channel <-chan struct{}) {
	e.T.Helper()
	e.Eventually(what, func() error {
		select {
		case <-channel:
			return nil
		default:
			return errors.New("not yet")
		}
	})
}
