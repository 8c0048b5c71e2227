package faults_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func TestAStartWithHugePodsAndAPageThatFails(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	addHugePods(e, "huge", 500)
	// It comes last in the list, so it is on the second page.
	e.FinishedPods("last", 1)

	var mu sync.Mutex
	var firstPages, secondPages []time.Time
	proxy, err := e.StartProxy()
	e.Must(err)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		refuse := false
		switch {
		case path.Base(r.URL.Path) != "pods" || !fillsTheCache(r):
		case beginsAList(r):
			firstPages = append(firstPages, time.Now())
		default:
			secondPages = append(secondPages, time.Now())
			refuse = len(secondPages) == 1
		}
		mu.Unlock()
		if refuse {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too many requests", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	})
	controller := e.StartControllerVia(proxy)
	e.CleanupPolicy("last", "ttlAfterFinished: 0s")
	e.AwaitPods("last")

	e.Step("only the page that was refused is asked for again, after its Retry-After", func(e *harness.Env) {
		mu.Lock()
		defer mu.Unlock()
		if len(firstPages) != 1 || len(secondPages) != 2 || secondPages[1].Sub(secondPages[0]) < time.Second {
			e.T.Errorf("the first page was asked for at %v, and the second at %v", firstPages, secondPages)
		}
	})
	e.Step("the controller stays under 200 MiB", func(e *harness.Env) {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", controller.PID()))
		e.Must(err)
		var peakKiB int
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &peakKiB)
		e.Must(err)
		e.T.Logf("its peak was %d MiB", peakKiB>>10)
		if peakKiB>>10 >= 200 {
			e.T.Fail()
		}
	})
}

// addHugePods makes pods that have an annotation of 240 KB each, and that nothing schedules.
func addHugePods(e *harness.Env, namespace string, count int) {
	e.T.Helper()
	e.AddNamespace(namespace)
	annotations := map[string]string{"example.com/huge": strings.Repeat("x", 240_000), cluster.Unmanaged: "true"}
	var creating errgroup.Group
	creating.SetLimit(4)
	for i := range count {
		creating.Go(func() error {
			pod := harness.Named[corev1.Pod](fmt.Sprintf("%s/huge-%03d", namespace, i))
			pod.Annotations = maps.Clone(annotations)
			pod.Spec = corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "main", Image: "work"}}}
			return e.TryCreate(e.T.Context(), pod)
		})
	}
	e.Must(creating.Wait())
}
