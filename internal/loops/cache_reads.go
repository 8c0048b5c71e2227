package loops

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/internal/state/freshness"
)

const (
	// cacheReadTimeout bounds each read, during which the kind's verdict waits.
	cacheReadTimeout = pauseProbeInterval
	// probePageSize is how many objects of a kind one probe compares. The next probe goes on from there,
	// so the cost is the same in a cluster of any size.
	probePageSize = 250
	// doubtDelay is how long a doubt is left for the watch to end, which it nearly always does, before it costs a read.
	doubtDelay = 2 * time.Second
	// newsDelay lets the many doubts that a busy controller raises, and its watches end, share one reconcile.
	newsDelay = doubtDelay / 4
)

// readIfDue makes at most one request, and gives the time for the next. That is zero if the kind is not watched.
func (c *cacheChecker) readIfDue(ctx context.Context, kind *checkedKind) (next time.Time) {
	if !kind.IsWatched() {
		return time.Time{}
	}
	now := c.Clock.Now()
	if doubt, due := kind.nextDoubt(); doubt != nil && !now.Before(due) {
		c.settle(ctx, kind, doubt)
	} else if !now.Before(kind.nextProbeAt()) {
		c.probe(ctx, kind)
	}
	_, doubtDue := kind.nextDoubt()
	return earliest(doubtDue, kind.nextProbeAt())
}

func (k *checkedKind) nextProbeAt() time.Time { return k.probedAt.Add(k.probeInterval) }

// nextDoubt gives the doubt that needs a read, and when. Both are zero if there is none.
func (k *checkedKind) nextDoubt() (*freshness.Doubt, time.Time) {
	doubt := k.NextDoubt()
	if doubt == nil {
		return nil, time.Time{}
	}
	due := doubt.RaisedAt.Add(doubtDelay)
	if due.Before(k.retryReadAt) {
		due = k.retryReadAt
	}
	return doubt, due
}

// settle reads the object again. It lists that one name, since the controller may not get most kinds.
func (c *cacheChecker) settle(ctx context.Context, kind *checkedKind, doubt *freshness.Doubt) {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, doubt.Name.Name)
	found, err := c.listVersions(ctx, kind, doubt.Name.Namespace, metav1.ListOptions{FieldSelector: byName.String()})
	if err != nil {
		kind.retryReadAt = c.Clock.Now().Add(c.readBackoff.When(kind.Name))
		return
	}
	c.readBackoff.Forget(kind.Name)
	kind.Settle(doubt, found.Items)
}

// probe compares the next page of a kind with the cache. It finds what a watch has lost, where nothing else reads the object.
func (c *cacheChecker) probe(ctx context.Context, kind *checkedKind) {
	kind.probedAt = c.Clock.Now()
	page, err := c.listVersions(ctx, kind, "", metav1.ListOptions{Limit: probePageSize, Continue: kind.cursor.Continue})
	if err == nil {
		kind.cursor = kind.ComparePage(kind.cursor, page)
		return
	}
	// A token that has expired is answered with one that goes on from the same place. Without one, the probes start again.
	kind.cursor.Continue = ""
	if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok {
		kind.cursor.Continue = refusal.Status().Continue
	}
}

// listVersions only logs an error, since a read that fails says nothing about the cache.
func (c *cacheChecker) listVersions(ctx context.Context, kind *checkedKind, namespace string, options metav1.ListOptions) (*metav1.PartialObjectMetadataList, error) {
	ctx, cancel := context.WithTimeout(ctx, cacheReadTimeout)
	defer cancel()
	page, err := c.Cache.ListVersions(ctx, kind.Name, namespace, options)
	if err != nil {
		log.FromContext(ctx).V(1).Info("Cannot compare the cache with the API server", "cause", err.Error())
	}
	return page, err
}
