package faults_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// The faults all run at once, since each takes the controller some time to be sure of.
func TestAStaleCacheIsNoticedAndCured(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	toLeader := startWatchProxy(e)
	toStandby := startWatchProxy(e)
	leader := e.StartControllerVia(toLeader.Proxy, "--leader-elect")
	awaitLeader(e, "")
	standby := e.StartControllerVia(toStandby.Proxy, "--leader-elect")

	// This rotation must be granted before any kind is stale. Its cordon and its end never reach the cache.
	e.AddNodes("lost", 2)
	e.AddNodes("held", 2)
	e.MakeDue("lost-1", "held-1")
	e.Settle()
	toLeader.set("nodes", watchFault{drop: "ebbtide.dev/rotation"})
	e.Policy("lost", harness.NoReplacement)
	e.AwaitGone("lost-1")

	toLeader.set("namespaces", watchFault{refuse: true})
	toLeader.set("disruptionpauses", watchFault{silent: true})
	toStandby.set("nodes", watchFault{refuse: true})
	e.Together(harness.Scenarios{
		"a cache that live reads contradict is listed again": func(e *harness.Env) {
			awaitSecondList(e, toLeader, "nodes")
			e.ExpectSuccess("lost-1")
			awaitStaleMetric(e, leader, "Node", 0)
		},
		"a pause is acknowledged though its watch is silent": func(e *harness.Env) {
			created := time.Now()
			pause := e.Pause("unwatched", "lost")
			if took := e.AcknowledgedAt(pause.Name).Sub(created); took > 30*time.Second {
				e.T.Errorf("the acknowledgement took %s", took)
			}
			awaitStaleMetric(e, leader, "DisruptionPause", 1)
			e.Delete(pause)
			e.AwaitMetric(0, "ebbtide_paused", "target=nodes")
			toLeader.set("disruptionpauses", watchFault{})
		},
		"nothing starts while a watch keeps failing": func(e *harness.Env) {
			pods := e.FinishedPods("held", 1)
			awaitStaleMetric(e, leader, "Namespace", 1)
			e.Policy("held", harness.NoReplacement)
			cleanup := e.CleanupPolicy("held", "ttlAfterFinished: 0s")
			e.AwaitPodsBlocked(cleanup, "StaleCache", 1)
			e.ExpectBlocked("held-1", "StaleCache", "Namespace")
			e.Must(e.HasPods("held", pods...)())
			awaitSecondList(e, toLeader, "namespaces")
			toLeader.set("namespaces", watchFault{})
		},
		"a standby says that its cache is stale": func(e *harness.Env) {
			awaitStaleMetric(e, standby, "Node", 1)
			if _, err := harness.Fetch(standby.HealthURL + "/readyz"); err == nil {
				e.T.Error("the standby is ready")
			}
			_, err := harness.Fetch(standby.HealthURL + "/healthz")
			e.Must(err)
			toStandby.set("nodes", watchFault{})
			e.Eventually("the standby is ready again", func() error {
				_, err := harness.Fetch(standby.HealthURL + "/readyz")
				return err
			})
		},
	})
	e.Step("work goes on once the watches do", func(e *harness.Env) {
		e.AwaitGone("held-1")
		e.AwaitPods("held")
	})
	e.Step("kinds whose watches worked were listed once", func(e *harness.Env) {
		for _, resource := range []string{"pods", "jobs", "ledgers", "maintenancewindows"} {
			if lists := toLeader.listsOf(resource); lists != 1 {
				e.T.Errorf("%s were listed %d times", resource, lists)
			}
		}
	})
}

func awaitSecondList(e *harness.Env, proxy *watchProxy, resource string) {
	e.T.Helper()
	e.Eventually(resource+" are listed again", func() error {
		return harness.Want(proxy.listsOf(resource) > 1, "they are not")
	})
}

func awaitStaleMetric(e *harness.Env, controller *harness.Controller, kind string, want int) {
	e.T.Helper()
	line := fmt.Sprintf("ebbtide_cache_stale{kind=%q} %d\n", kind, want)
	e.Eventually("the controller exports "+line, func() error {
		text, err := harness.Fetch(controller.MetricsURL + "/metrics")
		e.Must(err)
		return harness.Want(strings.Contains(text, line), "it doesn't")
	})
}
