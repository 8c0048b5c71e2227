package store

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
)

// isMissingOrForbidden reports whether a list will go on failing until someone installs a CRD or grants a right.
func isMissingOrForbidden(err error) bool {
	return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
}

// isExpired reports whether the API server no longer has the version that a watch or a page needs.
func isExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// retryAfter gives the delay that the API server has asked for, or zero.
func retryAfter(err error) time.Duration {
	seconds, _ := apierrors.SuggestsClientDelay(err)
	return time.Duration(seconds) * time.Second
}

// Explain puts the errors that a new user meets first into one plain line.
func Explain(err error) error {
	var request *url.Error
	var network net.Error
	switch {
	case meta.IsNoMatchError(err):
		return errors.New("the cluster lacks Ebbtide's CRDs; install the chart, or run: kubectl apply --server-side -k config/crd")
	case errors.As(err, &request) && errors.As(err, &network):
		server := request.URL
		if parsed, err := url.Parse(server); err == nil {
			server = parsed.Scheme + "://" + parsed.Host
		}
		return fmt.Errorf("cannot reach the API server at %s: %w", server, request.Err)
	}
	return err
}
