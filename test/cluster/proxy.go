package cluster

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// Interceptor handles a request in the proxy's place; next passes it on to the
// API server. To commit a write and lose its answer, give next a recorder and
// then panic with [http.ErrAbortHandler].
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Delay makes every request take that much longer, half on its way there and half on its way back. A
// watch starts late, and then its events come at once.
func Delay(delay time.Duration) Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		time.Sleep(delay / 2)
		next.ServeHTTP(lateAnswer{w, delay / 2}, r)
	}
}

type lateAnswer struct {
	http.ResponseWriter
	delay time.Duration
}

func (w lateAnswer) WriteHeader(code int) {
	time.Sleep(w.delay)
	w.ResponseWriter.WriteHeader(code)
}

// Unwrap lets the proxy flush each event of a watch.
func (w lateAnswer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Proxy stands in front of the API server. Clients keep their own identity through it.
type Proxy struct {
	// URL is the server to give to ServiceAccountKubeconfig.
	URL string

	upstream    http.Handler
	interceptor atomic.Pointer[Interceptor]
}

// StartProxy starts a proxy that passes everything on until Intercept is called.
func (c *Cluster) StartProxy() (*Proxy, error) {
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return nil, err
	}
	// Clients send tokens over TLS only, and already trust this certificate.
	certificate, err := tls.X509KeyPair(c.credentials.certificate, c.credentials.key)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return nil, err
	}
	// Broken connections are what the proxy is for, so they aren't logged.
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	target := &url.URL{Scheme: "https", Host: c.address}
	p := &Proxy{
		URL: "https://" + listener.Addr().String(),
		upstream: &httputil.ReverseProxy{
			Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
			Transport:     transport,
			FlushInterval: -1,
			ErrorLog:      quiet,
		},
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(p.serve),
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}},
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          quiet,
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	return p, c.onStop(func() { _ = server.Close() })
}

// Intercept hands every later request to interceptor, which replaces the one
// before and is called from many goroutines. nil removes it.
func (p *Proxy) Intercept(interceptor Interceptor) { p.interceptor.Store(&interceptor) }

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	interceptor := p.interceptor.Load()
	if interceptor != nil && *interceptor != nil {
		(*interceptor)(w, r, p.upstream)
		return
	}
	p.upstream.ServeHTTP(w, r)
}

// Refuse answers a request with a failure, as the API server would.
func Refuse(w http.ResponseWriter, code int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "message": %q}`, code, message)
}
