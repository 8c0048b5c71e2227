package main

import (
	"context"
	"log"
	"time"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

// fewNodes is the size at which metric series are first counted.
const fewNodes = 50

// policies make every node due behind a closed window, the state in which planning costs most for longest.
const policies = `
apiVersion: ebbtide.dev/v1alpha1
kind: MaintenanceWindow
metadata: {name: later}
spec: {allow: [{start: "2100-01-01", end: "2100-01-02"}]}
---
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: general}
spec: {nodeSelector: {matchLabels: {pool: general}}, windows: [later], expireAfter: 30d, retire: {method: DeleteNode}}
---
apiVersion: ebbtide.dev/v1alpha1
kind: ClusterPodCleanupPolicy
metadata: {name: evicted}
spec: {reasons: [Evicted], ttlAfterFinished: 1h, windows: [later]}
`

// bench is one run. Its testbed is the large cluster, which is set up only as far as the chosen measurements need it.
type bench struct {
	fleet
	*testbed
	// ebbtide is the path of the program.
	ebbtide string
	figures []figure

	seriesAtFewNodes int
	startUp          time.Duration

	baseline        *cluster.Process
	baselineStartUp time.Duration
	baselinePeakMiB float64
}

// ensureServer starts the large cluster's API server, which also makes the templates.
func (b *bench) ensureServer(ctx context.Context) (err error) {
	if b.testbed == nil {
		log.Print("  starting the API server")
		if b.testbed, err = newTestbed(ctx, storageOnly, b.ebbtide, policies); err != nil {
			return err
		}
	}
	if b.templates == nil {
		b.templates, err = newTemplates(ctx, b.cluster.Client)
	}
	return err
}

// ensureController loads the fleet, and starts the controller on it.
func (b *bench) ensureController(ctx context.Context) error {
	if err := b.ensureServer(ctx); err != nil || b.controller != nil {
		return err
	}
	if err := b.countFewSeries(ctx); err != nil {
		return err
	}
	log.Print("  loading the fleet")
	for i := range namespaces {
		if err := b.addNamespace(ctx, namespaceOf(i)); err != nil {
			return err
		}
	}
	if err := b.put(ctx, b.objects(fewNodes)); err != nil {
		return err
	}
	log.Print("  starting the controller")
	began := time.Now()
	err := b.startController(ctx, b.nodes)
	b.startUp = time.Since(began)
	return err
}

func (b *bench) countFewSeries(ctx context.Context) error {
	if err := b.put(ctx, b.nodeRange(0, fewNodes)); err != nil {
		return err
	}
	if err := b.startController(ctx, fewNodes); err != nil {
		return err
	}
	b.seriesAtFewNodes = len(b.scrape(ctx))
	controller := b.controller
	b.controller = nil
	return controller.Stop()
}

// ensureBaseline starts the baseline cache beside the controller, unless it has been started before.
func (b *bench) ensureBaseline(ctx context.Context) (err error) {
	if err := b.ensureController(ctx); err != nil || b.baseline != nil {
		return err
	}
	log.Print("  starting the baseline cache")
	began := time.Now()
	b.baseline, err = b.startTrimmedCache(ctx)
	b.baselineStartUp = time.Since(began)
	return err
}

// stopBaseline notes the peak memory of the baseline cache and ends it, if it is running.
func (b *bench) stopBaseline() (err error) {
	if b.baseline == nil || b.baselinePeakMiB > 0 {
		return nil
	}
	b.baselinePeakMiB, err = peakMiB(b.baseline.PID())
	b.baseline.Kill()
	return err
}

// ensureControllerAlone is for timing deletions, whose events would keep the baseline cache busy too.
func (b *bench) ensureControllerAlone(ctx context.Context) error {
	if err := b.ensureController(ctx); err != nil {
		return err
	}
	return b.stopBaseline()
}

func (b *bench) stop() {
	if b.testbed != nil {
		b.cluster.Stop()
	}
}
