package main

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/report/forecast"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

const (
	planningRuns = 51
	warmUpRuns   = 3
	forecastRuns = 3

	// Sizes in bytes.
	largerThanCaches = 512 << 20
	cacheLine        = 64
)

// newSnapshot makes a snapshot of a fleet in which every node is due, and the window is always open.
func newSnapshot(objects iter.Seq[client.Object], now time.Time) *snapshot.Snapshot {
	s := snapshot.New(now)
	for object := range objects {
		s.Put(object, now)
	}
	s.Put(&ledger.Ledger{Ready: true}, now)
	s.Put(&v1alpha1.NodeRotationPolicy{ObjectMeta: metav1.ObjectMeta{Name: "general"}, Spec: v1alpha1.NodeRotationPolicySpec{
		AllNodes: true, Windows: []v1alpha1.ObjectName{v1alpha1.WindowAlways}, ExpireAfter: "30d",
		Budget: &v1alpha1.NodeBudget{MaxConcurrent: new(intstr.FromInt32(1))}, Retire: &v1alpha1.Retire{Method: v1alpha1.RetireDeleteNode},
	}}, now)
	return s
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// medianTimes times each piece of work after prepare. They take turns, so that a slow moment of the machine hits all alike.
func medianTimes(runs int, prepare func(work func()), works ...func()) []time.Duration {
	times := make([][]time.Duration, len(works))
	for range runs {
		for i, work := range works {
			prepare(work)
			began := time.Now()
			work()
			times[i] = append(times[i], time.Since(began))
		}
	}
	medians := make([]time.Duration, len(works))
	for i := range times {
		medians[i] = median(times[i])
	}
	return medians
}

func (b *bench) measurePlanning(context.Context) error {
	defer debug.FreeOSMemory()
	now := time.Now()
	smaller := fleet{scale{nodes: b.nodes / 10, running: b.running / 10, evicted: b.evicted / 10}, b.templates}
	tenth := newSnapshot(smaller.objects(0), now)
	whole := newSnapshot(b.objects(0), now)
	planTenth := func() { nodeplan.Decide(tenth, now) }
	planWhole := func() { nodeplan.Decide(whole, now) }

	// In the controller seconds go by between passes, and other work takes the CPU's caches. When passes run back
	// to back, only the small cluster fits in those caches, which distorts the ratio. So both cases are shown.
	memory := make([]byte, largerThanCaches)
	evictCaches := func(func()) {
		for i := 0; i < len(memory); i += cacheLine {
			memory[i]++
		}
	}
	warmCaches := func(work func()) {
		for range warmUpRuns {
			work()
		}
	}
	b.measurePass("cold", evictCaches, planTenth, planWhole)
	warmPass := b.measurePass("back to back", warmCaches, planTenth, planWhole)

	buildForecast := func() { forecast.Build(whole, forecast.Options{Now: now, Horizon: 30 * 24 * time.Hour}) }
	took := medianTimes(forecastRuns, evictCaches, buildForecast)[0]
	b.add(figure{
		name:     "Forecast of 30 days",
		ours:     fmt.Sprintf("%.2f s", took.Seconds()),
		baseline: fmt.Sprintf("%.0f planning passes", took.Seconds()/warmPass.Seconds()),
		target:   "under 5 s",
		met:      took < 5*time.Second,
	})
	return nil
}

// measurePass compares a pass over the whole cluster with one over a tenth of it, and returns the time of the former.
func (b *bench) measurePass(mode string, prepare func(work func()), planTenth, planWhole func()) time.Duration {
	runtime.GC() // The garbage of the set-up must not count as a cost of the pass.
	took := medianTimes(planningRuns, prepare, planTenth, planWhole)
	tenth := took[0]
	whole := took[1]
	ratio := whole.Seconds() / tenth.Seconds()
	b.add(figure{
		name:     "One planning pass, all nodes due, " + mode,
		ours:     fmt.Sprintf("%.1f ms (%.1fx)", whole.Seconds()*1000, ratio),
		baseline: fmt.Sprintf("a tenth of the size %.2f ms", tenth.Seconds()*1000),
		target:   "under 100 ms, at most 12x",
		met:      whole < 100*time.Millisecond && ratio <= 12,
	})
	return whole
}
