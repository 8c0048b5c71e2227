package main

import (
	"context"
	"fmt"
	"time"
)

// timeToQueue lets the controller queue the work, and the commands show it.
const timeToQueue = 5 * time.Second

// A node's age cannot be faked, so createdBefore makes the present ones due.
const policies = `apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: soon}
spec:
  allow: [{start: %q, end: %q}]
---
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: general}
spec:
  nodeSelector: {matchLabels: {pool: general}}
  windows: [soon]
  expireAfter: 30d
  createdBefore: %q
  budget: {maxConcurrent: 1}
  drain: {startFirst: true}
  retire: {method: DeleteNode}
---
apiVersion: ebbtide.dev/v1alpha1
kind: ClusterPodCleanupPolicy
metadata: {name: evicted}
spec:
  reasons: [Evicted]
  ttlAfterFinished: 1s
  windows: [soon]
  budget: {perSecond: 2}
`

func (d *demo) applyPolicies(ctx context.Context) error {
	d.printHeading("Defining a window that opens shortly, and two policies")
	const local = "2006-01-02T15:04:05"
	now := time.Now().UTC()
	// The window opens once the policies, the status and the explanation have been printed and read.
	opens := now.Add(timeToQueue + 3*d.readingTime).Truncate(time.Second)
	closes := opens.Add(8 * time.Hour)
	createdBefore := now.Add(time.Second)
	manifests := fmt.Sprintf(policies, opens.Format(local), closes.Format(local), createdBefore.Format(time.RFC3339))
	d.print(manifests)
	if _, err := d.cluster.Kubectl(ctx, manifests, "apply", "-f", "-"); err != nil {
		return err
	}
	for due, policy := range map[int]string{nodes: "noderotationpolicy/general", evictedPods: "clusterpodcleanuppolicy/evicted"} {
		condition := fmt.Sprintf("--for=jsonpath={.status.due}=%d", due)
		if _, err := d.cluster.Kubectl(ctx, "", "wait", policy, condition, "--timeout", waitTimeout.String()); err != nil {
			return err
		}
	}
	d.printHeading("The work is due, and is queued behind the closed window")
	if err := d.showCommand(ctx, "status"); err != nil {
		return err
	}
	return d.showCommand(ctx, "explain", "node/node-1")
}

func (d *demo) awaitThirdDrain(ctx context.Context) error {
	d.printHeading("Waiting for the window")
	return d.await(ctx, "the third node is cordoned", func(c counts) bool { return c.removed >= 2 && c.cordoned > 0 })
}

func (d *demo) pauseAndResume(ctx context.Context) error {
	d.printHeading("An incident begins in the middle of a drain")
	if err := d.showCommand(ctx, "pause", "incident", "--reason", "checkout-is-slow"); err != nil {
		return err
	}
	if err := d.await(ctx, "the node is handed back", func(c counts) bool { return c.cordoned == 0 }); err != nil {
		return err
	}
	if err := d.waitForReader(ctx); err != nil {
		return err
	}
	if err := d.showCommand(ctx, "status"); err != nil {
		return err
	}
	if err := d.waitForReader(ctx); err != nil {
		return err
	}
	d.printHeading("The incident is over")
	return d.showCommand(ctx, "resume", "incident")
}

func (d *demo) awaitEnd(ctx context.Context) error {
	done := func(c counts) bool {
		return c.removed == nodes && c.joined == nodes && c.cleaned == evictedPods && c.web.ready == replicas && c.checkout.ready == 1
	}
	if err := d.await(ctx, "every node is replaced and every evicted pod is gone", done); err != nil {
		return err
	}
	c := d.currentCounts()
	d.printHeading("Done")
	d.print(fmt.Sprintf("%d nodes replaced, at most %d at a time. %d evicted pods cleaned.", c.removed, c.mostCordoned, c.cleaned))
	d.print(fmt.Sprintf("shop/web never had fewer than %d of %d pods Ready, and shop/checkout never fewer than %d of 1.",
		c.web.fewest, replicas, c.checkout.fewest))
	return nil
}
