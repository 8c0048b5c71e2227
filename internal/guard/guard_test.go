package guard

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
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
		s.Step(rulesLife)
	}
	for name, row := range map[string]struct {
		prepare func(*server)
		readAge time.Duration
		want    string
	}{
		"open":                          {func(*server) {}, MinReadLife, "sent"},
		"paused":                        {func(s *server) { s.paused = true }, 0, "Paused"},
		"a pause that no watch told of": {pauseLater(func(s *server) { s.Step(rulesLife) }), 0, "Paused"},
		"a pause that a watch told of":  {pauseLater(func(s *server) { s.guard.Invalidate() }), 0, "Paused"},
		"just in time to arrive":        {func(s *server) { s.SetTime(closing.Add(-minTransitTime - 1)) }, 0, "sent"},
		"too late to arrive":            {func(s *server) { s.SetTime(closing.Add(-minTransitTime)) }, 0, "WindowClosed"},
		"just before the opening":       {func(s *server) { s.SetTime(closing.Add(-7*time.Hour - 1)) }, 0, "WindowClosed"},
		"old reads":                     {func(*server) {}, MinReadLife + 1, ErrStale.Error()},
		"a freeze while listing":        {func(s *server) { s.afterList = func() { s.Step(rulesLife + 1) } }, 0, ErrStale.Error()},
		"a freeze in another list":      {func(s *server) { s.slowWindows = rulesLife + 1 }, -time.Hour, ErrStale.Error()},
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

func TestTheLimitsFollowTheLatencyThatIsSeenUpToACeiling(t *testing.T) {
	for name, row := range map[string]struct {
		// earlier are the times that earlier listings took, and gap comes after them.
		earlier      []time.Duration
		gap          time.Duration
		listingTakes time.Duration
		readAge      time.Duration
		want         string
	}{
		"a server that stays slow":       {earlier: []time.Duration{time.Second}, listingTakes: time.Second, readAge: 4 * time.Second, want: "sent"},
		"one slow listing, or a freeze":  {listingTakes: time.Second, want: ErrStale.Error()},
		"reads too old even for it":      {earlier: []time.Duration{time.Second}, listingTakes: time.Second, readAge: 6 * time.Second, want: ErrStale.Error()},
		"a freeze on a slow server":      {earlier: []time.Duration{time.Second, time.Second}, listingTakes: 3 * time.Second, want: ErrStale.Error()},
		"a server beyond the ceiling":    {earlier: []time.Duration{6 * time.Second, 6 * time.Second}, listingTakes: 6 * time.Second, want: ErrStale.Error()},
		"a server that was slow lately":  {earlier: []time.Duration{time.Second, time.Second}, readAge: 3 * time.Second, want: "sent"},
		"a server that was slow earlier": {earlier: []time.Duration{time.Second, time.Second}, gap: latencyMemory, readAge: 3 * time.Second, want: ErrStale.Error()},
	} {
		s := newServer(closing.Add(-time.Hour))
		for _, took := range row.earlier {
			s.slowWindows = took
			s.try(0)
			s.Step(rulesLife)
		}
		s.Step(row.gap)
		s.slowWindows = row.listingTakes
		if got := s.try(row.readAge); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestOnASlowServerAPauseIsSeenWithinASecondAndOneRead(t *testing.T) {
	s := newServer(closing.Add(-time.Hour))
	s.slowWindows = time.Second
	s.try(0)
	s.Step(time.Second)
	// The pause comes just after the server has answered.
	s.afterList = func() { s.paused = true }
	if got := s.try(0); got != "sent" {
		t.Fatalf("before the pause: %s", got)
	}
	s.Step(rulesLife + 1)
	if got := s.try(0); got != "Paused" {
		t.Errorf("after the pause: %s", got)
	}
}

func TestOneFreezeRaisesNoLimitHoweverManyReadsItDelays(t *testing.T) {
	s := newServer(closing.Add(-time.Hour))
	began := s.Now()
	s.Step(4 * time.Second)
	for range 16 {
		s.guard.NoteReads(began)
	}
	if life := s.guard.ReadLife(); life != MinReadLife {
		t.Errorf("after one freeze, reads last %s", life)
	}
	began = s.Now()
	s.Step(4 * time.Second)
	s.guard.NoteReads(began)
	if life := s.guard.ReadLife(); life <= 4*time.Second {
		t.Errorf("after reads that were slow twice, they last %s", life)
	}
}

func TestARequestOutlastsAWebhookUnlessItsWindowCloses(t *testing.T) {
	for untilClosing, want := range map[time.Duration]time.Duration{time.Hour: RequestTimeout, 12 * time.Second: 15 * time.Second, time.Second: overrun} {
		s := newServer(closing.Add(-untilClosing))
		rules, err := s.guard.Rules(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if got := timeoutFor(Request{Check: cleanupCheck}, rules, s.Now()); got != want {
			t.Errorf("%s before the window closes: got %s, want %s", untilClosing, got, want)
		}
	}
}

func TestARequestIsOutstandingUntilItIsAnswered(t *testing.T) {
	s := newServer(closing.Add(-time.Hour))
	pausing := func(target v1alpha1.PauseTarget) *policy.Rules {
		var set policy.Set
		set.Put(&v1alpha1.DisruptionPause{Spec: v1alpha1.DisruptionPauseSpec{Targets: []v1alpha1.PauseTarget{target}}})
		return set.Rules()
	}
	send := func(context.Context) error {
		if got := s.guard.Outstanding(pausing(v1alpha1.TargetPods)); !slices.Equal(got, []string{"a removal"}) {
			t.Errorf("a pause that covers it waits for %q", got)
		}
		if got := s.guard.Outstanding(pausing(v1alpha1.TargetNodes)); got != nil {
			t.Errorf("a pause that does not cover it waits for %q", got)
		}
		return io.EOF
	}
	err := s.guard.Do(t.Context(), Request{What: "a removal", ReadAt: s.Now(), Check: cleanupCheck, Send: send})
	if got := s.guard.Outstanding(pausing(v1alpha1.TargetPods)); got != nil || !errors.Is(err, io.EOF) {
		t.Errorf("afterwards it waits for %q; the request gave %v", got, err)
	}
}

func TestACallerThatWaitsForAnothersListingObeysItsContext(t *testing.T) {
	s := newServer(closing.Add(-time.Hour))
	var waiterErr error
	s.afterList = func() {
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, waiterErr = s.guard.Rules(cancelled)
	}
	if got := s.try(0); got != "sent" || !errors.Is(waiterErr, context.Canceled) {
		t.Errorf("the first caller got %q, and the second %v", got, waiterErr)
	}
}

func TestAnAdmittedRequestThatGetsNoConnectionIsGivenUp(t *testing.T) {
	neverConnects := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		<-t.Context().Done()
		return nil, io.EOF
	}}
	transport := sendPromptly{neverConnects, time.Millisecond}
	s := newServer(closing.Add(-time.Hour))
	send := func(ctx context.Context) error {
		request := httptest.NewRequestWithContext(ctx, http.MethodDelete, "http://127.0.0.1/", nil)
		_, err := transport.RoundTrip(request) //nolint:bodyclose // There is no answer.
		return err
	}
	if err := s.guard.Do(t.Context(), Request{ReadAt: s.Now(), Check: cleanupCheck, Send: send}); !errors.Is(err, errNotSent) {
		t.Errorf("got %v", err)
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
