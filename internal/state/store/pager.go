package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// A list starts with pages of the usual size. One that turns out to be long goes on with larger pages,
	// up to 1/pageGrowth of what it has given so far, so that it needs fewer requests to a slow server.
	// The size matters only to the API server, since objects are decoded one at a time.
	minPageSize = 500
	maxPageSize = 2000
	pageGrowth  = 8

	// pageStallTimeout is how long a page may give nothing. The API server itself gives up after a minute.
	pageStallTimeout = 65 * time.Second
)

// retryBackoff spaces out the tries of a page, a list or a watch that keeps failing.
var retryBackoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: 20 * time.Second}

var errPageStalled = fmt.Errorf("the API server has sent nothing for %s", pageStallTimeout)

// pager lists one kind a page at a time.
type pager struct {
	resource apiResource
	client   client.WithWatch
	// namespace is the controller's.
	namespace string
	// onObject is given an object again if its page is tried again.
	onObject func(client.Object)
	// onRetry, if set, is told why a page will be tried again.
	onRetry func(error)
	// maxTries limits the tries of one page. Zero is no limit.
	maxTries int
}

// listAll gives the resourceVersion from which to watch.
func (p pager) listAll(ctx context.Context) (string, error) {
	options := metav1.ListOptions{Limit: minPageSize}
	var listed int64
	for {
		page, err := p.readPageWithRetries(ctx, options)
		if err != nil {
			return "", err
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		listed += options.Limit
		options.Continue = page.Continue
		options.Limit = min(max(listed/pageGrowth, minPageSize), maxPageSize)
	}
}

func (p pager) readPageWithRetries(ctx context.Context, options metav1.ListOptions) (metav1.ListMeta, error) {
	nextDelay := retryBackoff.DelayFunc()
	for tries := 1; ; tries++ {
		page, err := p.readPage(ctx, options)
		// Nothing is lost with the first page, so trying that again is left to the caller.
		if err == nil || ctx.Err() != nil || options.Continue == "" || endsTheList(err) || tries == p.maxTries {
			return page, err
		}
		if p.onRetry != nil {
			p.onRetry(err)
		}
		select {
		case <-time.After(max(nextDelay(), retryAfter(err))):
		case <-ctx.Done():
			return page, ctx.Err()
		}
		// The page may have been too large for the server to give in time.
		options.Limit = minPageSize
	}
}

// endsTheList reports whether no further try with the same continue token can work.
func endsTheList(err error) bool {
	return isExpired(err) || isMissingOrForbidden(err) || apierrors.IsBadRequest(err)
}

func (p pager) readPage(ctx context.Context, options metav1.ListOptions) (metav1.ListMeta, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(pageStallTimeout, func() { cancel(errPageStalled) })
	defer stalled.Stop()

	request := pageRequest{resource: p.resource, namespace: p.resource.scope(p.namespace), options: options}
	page, err := readerFor(p.client).readPage(ctx, request, func(object client.Object) {
		stalled.Reset(pageStallTimeout)
		p.onObject(object)
	})
	if err != nil {
		return page, fmt.Errorf("listing %s objects: %w", p.resource.kind, cmp.Or(context.Cause(ctx), err))
	}
	return page, nil
}
