package cleanup

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// A watch can stall, and pods must not be removed under a policy that has since been edited or deleted. So the
// policy is read from the API server, and the guard refuses a request once that read is older than its ReadLife.
//
// Only a removal that has its turn reads the policy. So there is never more than one read for each pod, however
// many policies wait. These divide ReadLife.
const (
	// policyReadRenewal gives the age at which one removal reads the policy again, while the others go on.
	policyReadRenewal = 4
	// policyReadExpiry gives the age at which the others wait for that read. The rest is left for their own requests.
	policyReadExpiry = 2
)

var errPolicyChanged = errors.New("the policy has changed")

// readPolicy makes sure that the policy is still as the plan saw it, for this removal and those that follow.
func (c *Cleaner) readPolicy(ctx context.Context, r *removal) error {
	r.policyReadAt = c.Clock.Now()
	err := c.checkUnchanged(ctx, r.policy.Object)

	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.mayRemove.notify()
	q := r.queue
	q.readingPolicy = false
	switch {
	case q.policy.Object != r.policy.Object:
	case err == nil:
		q.policyReadAt = r.policyReadAt
	default:
		// The next removal must not rely on the read before this one.
		q.policyReadAt = time.Time{}
		q.delay.Grow(queueBackoff, c.Clock.Now())
	}
	return err
}

// checkUnchanged gives errPolicyChanged unless the API server has the same generation of the policy.
func (c *Cleaner) checkUnchanged(ctx context.Context, planned client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live := planned.DeepCopyObject().(client.Object)
	err := c.Client.Get(ctx, client.ObjectKeyFromObject(live), live)
	switch {
	case apierrors.IsNotFound(err):
		return errPolicyChanged
	case err != nil:
		return fmt.Errorf("reading the policy: %w", err)
	case live.GetUID() != planned.GetUID() || live.GetGeneration() != planned.GetGeneration():
		return errPolicyChanged
	}
	return nil
}

// checkStillPlanned gives errPolicyChanged if the cache has seen an edit since the removal had its turn. On a slow
// API server, that was seconds ago.
func (c *Cleaner) checkStillPlanned(r *removal) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.View.Read(func(snap *snapshot.Snapshot) { c.edits.compareWith(snap.Rules()) })
	q := c.queues[r.policy.Name]
	if q == nil || q.policy.Object != r.policy.Object || c.edits.concern(r.pod.Pod.Namespace) {
		return errPolicyChanged
	}
	return nil
}
