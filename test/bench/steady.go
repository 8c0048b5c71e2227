package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

const (
	updatesPerSecond = 200
	quiet            = 30 * time.Second
)

func (b *bench) countFewSeries(ctx context.Context) error {
	if err := b.put(ctx, b.patterns.nodes(0, fewNodes)); err != nil {
		return err
	}
	if err := b.startController(ctx, fewNodes); err != nil {
		return err
	}
	b.fewSeries = len(b.scrape(ctx))
	controller := b.controller
	b.controller = nil
	return controller.Stop()
}

func (b *bench) steadyState(ctx context.Context) error {
	began := time.Now()
	if err := b.startController(ctx, b.nodes); err != nil {
		return err
	}
	ours := time.Since(began)
	series := len(b.scrape(ctx))
	b.add(figure{"Metric series", fmt.Sprint(series), fmt.Sprintf("%d at %d nodes", b.fewSeries, fewNodes), "the same", series == b.fewSeries})

	self, err := os.Executable()
	if err != nil {
		return err
	}
	began = time.Now()
	stock, err := b.cluster.Run("stock-cache", self, nil, "-stock-cache", b.kubeconfig)
	if err != nil {
		return err
	}
	defer stock.Kill()
	if err := b.await(ctx, 250*time.Millisecond, stockSynced, func() bool { return strings.Contains(stock.Log(), stockSynced) }); err != nil {
		return err
	}
	log.Printf("  start-up took %.1f s, and the stock cache's %.1f s", ours.Seconds(), time.Since(began).Seconds())

	sleep(ctx, 2*time.Second) // for the first statuses
	began = time.Now()
	sleep(ctx, min(quiet, b.churn))
	writes, err := b.writes(began)
	if err != nil {
		return err
	}
	b.add(figure{"Writes while nothing changes", fmt.Sprintf("%d in %s", len(writes), min(quiet, b.churn)), "-", "0", len(writes) == 0})

	if err := b.underChurn(ctx, stock); err != nil {
		return err
	}
	b.stockPeak, err = peakMiB(stock.PID())
	return err
}

// underChurn measures both processes over the same updates.
func (b *bench) underChurn(ctx context.Context, stock *cluster.Process) error {
	sample := func() (ours, theirs time.Duration, err error) {
		ours, first := cpuTime(b.controller.PID())
		theirs, second := cpuTime(stock.PID())
		return ours, theirs, errors.Join(first, second)
	}
	oursBefore, theirsBefore, err := sample()
	if err != nil {
		return err
	}
	began := time.Now()
	updates, err := b.update(ctx)
	if err != nil {
		return err
	}
	ours, theirs, err := sample()
	elapsed := time.Since(began)
	share := func(d time.Duration) string {
		return fmt.Sprintf("%.1f%% of a core", 100*d.Seconds()/elapsed.Seconds())
	}
	ours, theirs = ours-oursBefore, theirs-theirsBefore
	b.add(figure{fmt.Sprintf("CPU under %.0f pod updates a second", float64(updates)/elapsed.Seconds()),
		fmt.Sprintf("%s (%.2fx)", share(ours), ours.Seconds()/theirs.Seconds()), "stock cache " + share(theirs), "at most 1x", ours <= theirs})
	return err
}

// update makes pods unready, one after another. Each such update changes Ebbtide's record and wakes its planner.
func (b *bench) update(ctx context.Context) (count int, err error) {
	limiter, end := rate.NewLimiter(updatesPerSecond, updatesPerSecond), time.Now().Add(b.churn)
	for ; err == nil && limiter.Wait(ctx) == nil && time.Now().Before(end); count++ {
		const stride = 7919 // a prime, so that the updates spread over the workloads
		pod := b.patterns.runningPod(b.scale, count*stride%b.running)
		pod.Status.Conditions[0].Status = corev1.ConditionFalse
		var op etcdPut
		if op, err = b.encode(pod); err == nil {
			err = b.commit(ctx, []etcdPut{op})
		}
	}
	return count, err
}

// memory takes the peak over start-up, churn and deletion. Pausing then adds more pods than the scale has.
func (b *bench) memory(context.Context) error {
	peak, err := peakMiB(b.controller.PID())
	b.add(figure{"Peak memory", fmt.Sprintf("%.0f MiB (1/%.1f)", peak, b.stockPeak/peak), fmt.Sprintf("stock cache %.0f MiB", b.stockPeak),
		"under 200 MiB, at most 1/8", peak < 200 && 8*peak <= b.stockPeak})
	return err
}
