package main

import (
	"context"
	"fmt"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	largePods = 500
	// largeAnnotationBytes is nearly the most that the API server allows.
	largeAnnotationBytes = 240_000
	largePodNodes        = 10
)

// measureMemory takes the controller's peak over all that it has done so far.
func (b *bench) measureMemory(context.Context) error {
	if err := b.stopBaseline(); err != nil {
		return err
	}
	peak, err := peakMiB(b.controller.PID())
	if err != nil {
		return err
	}
	b.add(figure{
		name:     "Peak memory",
		ours:     fmt.Sprintf("%.0f MiB (1/%.1f)", peak, b.baselinePeakMiB/peak),
		baseline: fmt.Sprintf("trimmed cache %.0f MiB", b.baselinePeakMiB),
		target:   "under 180 MiB, at most 1/3",
		met:      peak < 180 && 3*peak <= b.baselinePeakMiB,
	})
	return nil
}

// measureLargePods takes the peak at start-up on a small cluster whose pods are as large as pods can be.
func (b *bench) measureLargePods(ctx context.Context) error {
	t, err := newTestbed(ctx, storageOnly, b.ebbtide, policies)
	if err != nil {
		return err
	}
	defer t.cluster.Stop()
	if err := t.loadLargePods(ctx); err != nil {
		return err
	}
	if err := t.startController(ctx, largePodNodes); err != nil {
		return err
	}
	baseline, err := t.startTrimmedCache(ctx)
	if err != nil {
		return err
	}
	ours, err := peakMiB(t.controller.PID())
	if err != nil {
		return err
	}
	theirs, err := peakMiB(baseline.PID())
	if err != nil {
		return err
	}
	b.add(figure{
		name:     fmt.Sprintf("Peak at start-up, %d pods of %d KB", largePods, largeAnnotationBytes/1000),
		ours:     fmt.Sprintf("%.0f MiB", ours),
		baseline: fmt.Sprintf("trimmed cache %.0f MiB", theirs),
		target:   "under 200 MiB",
		met:      ours < 200,
	})
	return nil
}

func (t *testbed) loadLargePods(ctx context.Context) error {
	templates, err := newTemplates(ctx, t.cluster.Client)
	if err != nil {
		return err
	}
	templates.pod.Annotations["example.com/large"] = strings.Repeat("x", largeAnnotationBytes)
	small := fleet{scale{nodes: largePodNodes}, templates}
	if err := t.put(ctx, small.nodeRange(0, largePodNodes)); err != nil {
		return err
	}
	if err := t.addNamespace(ctx, namespaceOf(0)); err != nil {
		return err
	}
	return t.put(ctx, func(yield func(client.Object) bool) {
		for i := range largePods {
			pod := small.deploymentPod(0, fmt.Sprint(i))
			pod.Spec.NodeName = nodeName(i % largePodNodes)
			if !yield(pod) {
				return
			}
		}
	})
}
