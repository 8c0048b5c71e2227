package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

const (
	deletionRounds = 5

	podsDue     = `ebbtide_pods_due{policy="evicted"}`
	podsDeleted = `ebbtide_pods_deleted_total{policy="evicted"}`
)

func (b *bench) setPodWindow(ctx context.Context, window string) error {
	policy := &v1alpha1.ClusterPodCleanupPolicy{ObjectMeta: metav1.ObjectMeta{Name: "evicted"}}
	return b.cluster.Client.Patch(ctx, policy, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"windows":[%q]}}`, window)))
}

func podDeletions(writes []cluster.AuditEvent) []cluster.AuditEvent {
	return slices.DeleteFunc(slices.Clone(writes), func(e cluster.AuditEvent) bool { return e.Verb != "delete" || e.Resource != "pods" })
}

// deletion has both sides take turns, and compares their medians. One round alone is at the mercy of the API
// server, whose garbage collections and checks of its cache each take a good part of one.
func (b *bench) deletion(ctx context.Context) error {
	var bare, ours []time.Duration
	writes := 0
	for round := range deletionRounds {
		theirs, err := b.deleteBare(ctx, 2*round)
		if err != nil {
			return err
		}
		took, count, err := b.deleteByPolicy(ctx, 2*round+1)
		if err != nil {
			return err
		}
		log.Printf("  round %d: %.1f s, and the bare client %.1f s", round+1, took.Seconds(), theirs.Seconds())
		bare, ours, writes = append(bare, theirs), append(ours, took), writes+count
	}
	ratio, each := median(ours).Seconds()/median(bare).Seconds(), float64(writes)/float64(deletionRounds*b.evicted)
	b.add(figure{fmt.Sprintf("Deleting %d pods, median of %d", b.evicted, deletionRounds), fmt.Sprintf("%.1f s (%.2fx)", median(ours).Seconds(), ratio),
		fmt.Sprintf("bare client %.1f s", median(bare).Seconds()), "at most 1.25x", ratio <= 1.25})
	b.add(figure{"Writes for each deleted pod", fmt.Sprintf("%.4f", each), "bare client 1", "at most 1.02", each <= 1.02})
	return nil
}

// supply adds evicted pods behind a closed window, and returns once the controller has seen them.
func (b *bench) supply(ctx context.Context, batch, count int) error {
	if err := b.setPodWindow(ctx, "later"); err != nil {
		return err
	}
	if err := b.put(ctx, b.patterns.evictedPods(b.scale, batch, count)); err != nil {
		return err
	}
	return b.awaitMetric(ctx, podsDue, count)
}

// deleteByPolicy gives the time from opening the window to the last deletion, and the controller's writes.
func (b *bench) deleteByPolicy(ctx context.Context, batch int) (time.Duration, int, error) {
	if err := b.supply(ctx, batch, b.evicted); err != nil {
		return 0, 0, err
	}
	began := time.Now()
	if err := b.setPodWindow(ctx, v1alpha1.WindowAlways); err != nil {
		return 0, 0, err
	}
	if err := b.awaitMetric(ctx, podsDue, 0); err != nil {
		return 0, 0, err
	}
	sleep(ctx, 2*time.Second) // for the last status
	writes, err := b.writes(began)
	if err != nil {
		return 0, 0, err
	}
	deletions := podDeletions(writes)
	if len(deletions) < b.evicted {
		return 0, 0, fmt.Errorf("the audit log has %d deletions of %d", len(deletions), b.evicted)
	}
	return deletions[len(deletions)-1].Completed.Sub(began), len(writes), nil
}

// deleteBare is the baseline: 16 workers that know the names, and check nothing. The controller only
// watches meanwhile, as it also must while it deletes.
func (b *bench) deleteBare(ctx context.Context, batch int) (time.Duration, error) {
	// The first batch came with the cluster.
	if batch > 0 {
		if err := b.supply(ctx, batch, b.evicted); err != nil {
			return 0, err
		}
	}
	config, err := clientcmd.BuildConfigFromFlags("", b.kubeconfig)
	if err != nil {
		return 0, err
	}
	config.QPS = -1
	c, err := client.New(config, client.Options{})
	if err != nil {
		return 0, err
	}
	var pods []*corev1.Pod
	for pod := range b.patterns.evictedPods(b.scale, batch, b.evicted) {
		pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.GetNamespace(), Name: pod.GetName()}})
	}
	var group errgroup.Group
	group.SetLimit(16)
	began := time.Now()
	for _, pod := range pods {
		group.Go(func() error { return c.Delete(ctx, pod) })
	}
	if err := group.Wait(); err != nil {
		return 0, err
	}
	return time.Since(began), b.awaitMetric(ctx, podsDue, 0)
}

// pausing pauses a deletion at full speed, again and again, and reads from the audit log how long each took to bite.
func (b *bench) pausing(ctx context.Context) error {
	const podsPerPause = 250
	if err := b.supply(ctx, 2*deletionRounds, b.pauses*podsPerPause); err != nil {
		return err
	}
	began := time.Now()
	if err := b.setPodWindow(ctx, v1alpha1.WindowAlways); err != nil {
		return err
	}
	var spans [][2]time.Time
	for i := range b.pauses {
		span, err := b.pauseOnce(ctx, fmt.Sprint("pause-", i))
		if err != nil {
			return err
		}
		spans = append(spans, span)
	}
	writes, err := b.writes(began)
	if err != nil {
		return err
	}
	delays := make([]time.Duration, len(spans))
	for _, deletion := range podDeletions(writes) {
		for i, span := range spans {
			if deletion.Received.After(span[0]) && deletion.Received.Before(span[1]) {
				delays[i] = max(delays[i], deletion.Received.Sub(span[0]))
			}
		}
	}
	slices.Sort(delays)
	p99 := delays[int(math.Ceil(0.99*float64(len(delays))))-1]
	b.add(figure{fmt.Sprintf("Pause to last request, p99 of %d", len(delays)),
		fmt.Sprintf("%d ms (median %d, worst %d)", p99.Milliseconds(), delays[len(delays)/2].Milliseconds(), delays[len(delays)-1].Milliseconds()),
		"-", "under 250 ms", p99 < 250*time.Millisecond})
	return nil
}

// pauseOnce gives the times at which the pause was sent, and at which its deletion was.
func (b *bench) pauseOnce(ctx context.Context, name string) (span [2]time.Time, err error) {
	deleted := func() (count int) {
		_, _ = fmt.Sscan(b.scrape(ctx)[podsDeleted], &count)
		return count
	}
	before := deleted()
	if err := b.await(ctx, 50*time.Millisecond, "deletions at full speed", func() bool { return deleted() >= before+32 }); err != nil {
		return span, err
	}
	c := b.cluster.Client
	pause := &v1alpha1.DisruptionPause{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.DisruptionPauseSpec{Reason: "a benchmark"}}
	span[0] = time.Now()
	if err := c.Create(ctx, pause); err != nil {
		return span, err
	}
	if err := b.await(ctx, 100*time.Millisecond, "the acknowledgement", func() bool {
		return c.Get(ctx, client.ObjectKeyFromObject(pause), pause) == nil && meta.IsStatusConditionTrue(pause.Status.Conditions, v1alpha1.ConditionAcknowledged)
	}); err != nil {
		return span, err
	}
	span[1] = time.Now()
	return span, c.Delete(ctx, pause)
}
