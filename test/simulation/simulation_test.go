package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

const usualSeeds = 300

var (
	seeds       = flag.Uint64("seeds", usualSeeds, "how many seeds to run")
	oneSeed     = flag.Uint64("seed", 0, "run only this seed, and print its trace")
	maxBreaches = flag.Int("breaches", 10, "stop after this many seeds have failed")
	onlyPromise = flag.String("promise", "", "report only breaches of this promise")
)

// expected must all happen in the usual number of seeds, or the runs prove less than they seem to.
var expected = []string{
	"phase Waiting", "phase Surging", "phase Succeeded", "phase RolledBack", "phase Failed", "moved after waiting",
	"rotated by DeleteNode", "rotated by External", "rotated by Job",
	"rotated as Expired", "rotated as HardExpired", "rotated as Manual", "rotated as Empty",
	"stopped for Paused", "stopped for WindowClosed", "stopped for Cancelled", "stopped for NodeGone", "stopped for DrainTimeout",
	"stopped for RetireTimeout", "stopped for RecoveryTimeout", "breaker",
	"waited for LocalVolume", "waited for JobPod", "waited for LastReplica", "waited for SharedPDB", "retirement with a local volume",
	"replacement", "replacement that never comes", "replacement that takes no pods", "pool stopped for want of a replacement",
	"exclusion from load balancers",
	"pod let go", "eviction of a pod that was let go", "pod taken back", "pod adopted again", "successor marked as surplus",
	"crash after a write to a pod", "waited for MaxSurge",
	"eviction", "eviction refused", "forced deletion", "placeholder", "hook",
	"conflict on Ledger", "conflict on Node", "conflict on NodeRotation", "ledger deleted", "NodeRotation deleted",
	"crash after a write", "write that commits and times out", "server error", "stale cache", "long freeze",
	"request cut by its deadline", "two leaders", "periodic step",
	"disruption on a slow server", "disruption that outlasts a webhook",
	"rotated as Signal", "end of a hold", "disruption asked for now", "rotation of a node that a person had cordoned",
	"gate that holds", "gate that passes", "status of NodeRotationPolicy", "status of MaintenanceWindow", "status of DisruptionPause",
}

func runSeed(t *testing.T, seed uint64, traced bool) (r *run) {
	synctest.Test(t, func(*testing.T) { r = simulate(seed, traced) })
	return r
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	if *oneSeed != 0 {
		r := runSeed(t, *oneSeed, true)
		fmt.Print(r.trace)
		if r.breach != nil {
			t.Error(r.breach.report(*oneSeed))
		}
		return
	}
	// The live heap is tiny, so the usual setting would collect all the time.
	usualGCPercent := debug.SetGCPercent(1000)
	defer debug.SetGCPercent(usualGCPercent)

	var (
		last     atomic.Uint64
		mu       sync.Mutex
		seen     = map[string]int{}
		breaches int
	)
	record := func(seed uint64, r *run) (goOn bool) {
		mu.Lock()
		defer mu.Unlock()
		if seed%1000 == 0 {
			t.Logf("reached seed %d", seed)
		}
		for what, count := range r.seen {
			seen[what] += count
		}
		if r.breach != nil && (*onlyPromise == "" || *onlyPromise == string(r.breach.promise)) {
			breaches++
			t.Error(r.breach.report(seed))
		}
		return breaches < *maxBreaches
	}
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			t.Run("worker", func(t *testing.T) {
				for seed := last.Add(1); seed <= *seeds; seed = last.Add(1) {
					if goOn := record(seed, runSeed(t, seed, false)); !goOn {
						return
					}
				}
			})
		})
	}
	workers.Wait()

	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%8d %s", seen[what], what)
	}
	for _, what := range expected {
		if seen[what] == 0 && breaches == 0 && *seeds >= usualSeeds {
			t.Errorf("no run had this: %s", what)
		}
	}
}

func (b *breach) report(seed uint64) string {
	return fmt.Sprintf("seed %d broke the promise %q: %s\nreplay it: go test ./test/simulation -seed %d", seed, b.promise, b.detail, seed)
}

func TestASeedGivesTheSameTraceTwice(t *testing.T) {
	if *oneSeed != 0 {
		return
	}
	for seed := uint64(1); seed <= 20; seed++ {
		first := runSeed(t, seed, true)
		second := runSeed(t, seed, true)
		firstLines := strings.Split(first.trace.String(), "\n")
		secondLines := strings.Split(second.trace.String(), "\n")
		for i := range min(len(firstLines), len(secondLines)) {
			if firstLines[i] != secondLines[i] {
				t.Fatalf("seed %d: the traces part at line %d:\n%s\n%s", seed, i+1, firstLines[i], secondLines[i])
			}
		}
		if untraced := runSeed(t, seed, false); !maps.Equal(untraced.seen, first.seen) {
			t.Errorf("seed %d: tracing changes the run", seed)
		}
	}
}
