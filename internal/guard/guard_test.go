package guard

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	"k8s.io/client-go/rest"
	testclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/plan"
	"github.com/ebbtide-dev/ebbtide/internal/plan/podplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

var closing = time.Date(2027, 1, 4, 16, 0, 0, 0, time.UTC)

// server has one window, which ends at closing, and perhaps a pause.
type server struct {
	client.Reader
	*testclock.FakeClock
	guard *Guard

	paused bool
	err    error
	// afterList runs once the pauses have been read.
	afterList   func()
	listings    int
	slowWindows time.Duration
}

func newServer(now time.Time) *server {
	s := &server{FakeClock: testclock.NewFakeClock(now), afterList: func() {}}
	s.guard = &Guard{Reader: s, Clock: s}
	return s
}

func (s *server) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	switch list := list.(type) {
	case *v1alpha1.MaintenanceWindowList:
		s.Step(s.slowWindows)
		list.Items = []v1alpha1.MaintenanceWindow{{
			ObjectMeta: metav1.ObjectMeta{Name: "w", UID: "w"},
			Spec:       v1alpha1.MaintenanceWindowSpec{Allow: []v1alpha1.WindowEntry{{Schedule: "0 9 * * *", Duration: "7h"}}},
		}}
	case *v1alpha1.DisruptionPauseList:
		s.listings++
		if s.paused {
			list.Items = []v1alpha1.DisruptionPause{{ObjectMeta: metav1.ObjectMeta{Name: "inc", UID: "inc"}}}
		}
		s.afterList()
	}
	return s.err
}

func cleanupCheck(rules *policy.Rules, at time.Time) []plan.Blocker {
	return podplan.GuardBlockers(rules, &policy.CleanupPolicy{Name: "c", Windows: []string{"w"}}, nil, at)
}

// try gives "sent", the reason for a refusal, or the error.
func (s *server) try(readAge time.Duration) (outcome string) {
	err := s.guard.Do(context.Background(), Request{ReadAt: s.Now().Add(-readAge), Check: cleanupCheck, Send: func(ctx context.Context) error {
		if _, bounded := ctx.Deadline(); !bounded {
			return errors.New("the request has no deadline")
		}
		outcome = "sent"
		return nil
	}})
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return outcome + string(refusal.Blockers[0].Reason)
	}
	if err != nil {
		return outcome + err.Error()
	}
	return outcome
}

func TestARequestIsSentOnlyOnFreshRulesThatAllowIt(t *testing.T) {
	pauseLater := func(then func(*server)) func(*server) {
		return func(s *server) {
			s.try(0)
			s.paused = true
			then(s)
		}
	}
	goDown := func(s *server) {
		s.err = errors.New("down")
		s.Step(RulesLife)
	}
	for name, row := range map[string]struct {
		prepare func(*server)
		readAge time.Duration
		want    string
	}{
		"open":                          {func(*server) {}, MinReadLife, "sent"},
		"paused":                        {func(s *server) { s.paused = true }, 0, "Paused"},
		"a pause that no watch told of": {pauseLater(func(s *server) { s.Step(RulesLife) }), 0, "Paused"},
		"a pause that a watch told of":  {pauseLater(func(s *server) { s.guard.Invalidate() }), 0, "Paused"},
		"an acknowledged pause":         {pauseLater(func(s *server) { s.guard.WaitForRequests() }), 0, "Paused"},
		"just in time to arrive":        {func(s *server) { s.SetTime(closing.Add(-transitTime - 1)) }, 0, "sent"},
		"too late to arrive":            {func(s *server) { s.SetTime(closing.Add(-transitTime)) }, 0, "WindowClosed"},
		"just before the opening":       {func(s *server) { s.SetTime(closing.Add(-7*time.Hour - 1)) }, 0, "WindowClosed"},
		"old reads":                     {func(*server) {}, MinReadLife + 1, ErrStale.Error()},
		"a freeze while listing":        {func(s *server) { s.afterList = func() { s.Step(RulesLife + 1) } }, 0, ErrStale.Error()},
		"a freeze between the lists":    {func(s *server) { s.slowWindows = MinReadLife + RulesLife + 1 }, -time.Hour, ErrStale.Error()},
		"an edit while listing":         {func(s *server) { s.afterList = s.guard.Invalidate }, 0, ErrStale.Error()},
		"a server that has gone":        {pauseLater(goDown), 0, "checking for a pause: down"},
	} {
		s := newServer(closing.Add(-time.Hour))
		row.prepare(s)
		if got := s.try(row.readAge); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestABurstOfRequestsSharesOneListing(t *testing.T) {
	s := newServer(closing.Add(-time.Hour))
	for range 100 {
		s.try(0)
		s.Step(time.Millisecond)
	}
	if s.listings != 1 {
		t.Errorf("%d listings", s.listings)
	}
}

func TestWaitForRequestsOutlastsAnOutstandingRequest(t *testing.T) {
	s := newServer(closing.Add(-time.Hour))
	returned := make(chan struct{})
	err := s.guard.Do(t.Context(), Request{ReadAt: s.Now(), Check: cleanupCheck, Send: func(context.Context) error {
		go func() {
			s.guard.WaitForRequests()
			close(returned)
		}()
		for {
			select {
			case <-returned:
				return errors.New("it returned while a request was outstanding")
			default:
			}
			if !s.guard.requests.TryRLock() {
				return nil // It is waiting, and lets no new request in.
			}
			s.guard.requests.RUnlock()
			runtime.Gosched()
		}
	}})
	<-returned
	if err != nil {
		t.Error(err)
	}
}

func TestRetryAfterDoesNotRepeatAnEviction(t *testing.T) {
	var requests atomic.Int32
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	}))
	defer api.Close()
	plain := &rest.Config{Host: api.URL, QPS: -1}
	for config, once := range map[*rest.Config]bool{WithoutRetries(plain): true, plain: false} {
		requests.Store(0)
		err := policyclient.NewForConfigOrDie(config).Evictions("shop").Evict(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "x"}})
		if !apierrors.IsTooManyRequests(err) || (requests.Load() == 1) != once {
			t.Errorf("without retries %t: %d requests, and %v", once, requests.Load(), err)
		}
	}
}
