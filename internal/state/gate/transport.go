package gate

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// connection carries the requests of one question. They share a TCP connection, so that a Service with several
// replicas behind it sends them all to the same one. Whatever the server wrote goes through redact before it is shown.
type connection struct {
	redactor
	client *http.Client

	base     *http.Transport
	secret   secretData
	headers  http.Header
	maxBytes int64
}

// newConnection takes the credentials, the headers and the CA from a Secret. The reference may be nil.
func (a *Asker) newConnection(ctx context.Context, ref *v1alpha1.SecretRef, maxBytes int64) (*connection, error) {
	var object corev1.Secret
	if ref != nil {
		key := client.ObjectKey{Namespace: a.Namespace, Name: string(ref.Name)}
		if err := a.Secrets.Get(ctx, key, &object); err != nil {
			return nil, fmt.Errorf("reading secretRef: %w", err)
		}
	}
	secret := secretData(object.Data)
	headers, headersErr := secret.headers()
	roots, rootsErr := secret.roots()
	if err := cmp.Or(headersErr, rootsErr); err != nil {
		return nil, fmt.Errorf("in Secret %s, %w", ref.Name, err)
	}

	conn := &connection{
		redactor: newRedactor(secret.confidentialValues()),
		base:     &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: MaxTimeout},
		secret:   secret,
		headers:  headers,
		maxBytes: maxBytes,
	}
	if roots != nil {
		conn.base.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	}
	conn.client = &http.Client{Transport: conn}
	return conn, nil
}

func (c *connection) close() { c.base.CloseIdleConnections() }

// RoundTrip adds the headers to a request, and limits the size of its response.
func (c *connection) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	maps.Copy(request.Header, c.headers)
	// net/http takes this one header from a field of its own.
	request.Host = cmp.Or(c.headers.Get("Host"), request.Host)

	response, err := c.base.RoundTrip(request)
	if err != nil {
		return nil, errors.New(c.redact(err.Error()))
	}
	if err := c.checkStatus(response); err != nil {
		response.Body.Close()
		return nil, err
	}
	response.Body = http.MaxBytesReader(nil, response.Body, c.maxBytes)
	return response, nil
}

// checkStatus gives an error for a refusal and for a redirect. The client so never follows a redirect, which could
// carry the credentials and headers elsewhere, and often leads to a login page.
func (c *connection) checkStatus(response *http.Response) error {
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("%s; %s", describeStatus(response), c.secret.adviceOnRefusal())
	case code >= http.StatusMultipleChoices && code < http.StatusBadRequest:
		return fmt.Errorf("%s; no redirect is followed, so check the URL and secretRef", describeStatus(response))
	}
	return nil
}

// describeStatus uses the standard words for the code, since the server's own could be anything.
func describeStatus(response *http.Response) string {
	return fmt.Sprintf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
}
