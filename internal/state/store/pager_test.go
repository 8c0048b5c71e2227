package store

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// flakyServer takes a second for each page, and answers the first requests for the second page of nodes with errors.
type flakyServer struct {
	*server
	errs []error
	// tokens has the continue token of each request for nodes, and times has when it was made.
	tokens []string
	times  []time.Time
}

var errHang = errors.New("the request hangs")

func newFlakyServer(errs ...error) *flakyServer {
	nodes := []runtime.Object{object(&corev1.Node{}, "a"), object(&corev1.Node{}, "b")}
	return &flakyServer{server: &server{objects: nodes, watches: map[string]*watch.RaceFreeFakeWatcher{}}, errs: errs}
}

func (s *flakyServer) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if kindOf(list) == "Node" {
		token := new(client.ListOptions).ApplyOptions(options).Continue
		s.tokens = append(s.tokens, token)
		s.times = append(s.times, time.Now())
		if token != "" && len(s.errs) > 0 {
			return s.fail(ctx)
		}
	}
	time.Sleep(time.Second)
	return s.server.List(ctx, list, options...)
}

func (s *flakyServer) fail(ctx context.Context) error {
	err := s.errs[0]
	s.errs = s.errs[1:]
	if errors.Is(err, errHang) {
		<-ctx.Done()
	}
	return err
}

func (s *flakyServer) sync(t *testing.T) {
	store := &Store{Client: s, Clock: clock.RealClock{}}
	go func() { _ = store.Run(t.Context()) }()
	<-store.Synced()
	if got := contents(store); !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the store has %v", got)
	}
}

func TestOnlyThePageThatFailedIsAskedForAgain(t *testing.T) {
	reset := errors.New("connection reset")
	for name, row := range map[string]struct {
		errs   []error
		tokens []string
		// lastDelay is the least time between the last two requests.
		lastDelay time.Duration
	}{
		"throttled":         {[]error{apierrors.NewTooManyRequests("slow down", 7)}, []string{"", "x", "x"}, 7 * time.Second},
		"broken four times": {[]error{reset, reset, reset, reset}, []string{"", "x", "x", "x", "x", "x"}, 8 * retryBackoff.Duration},
		"hanging":           {[]error{errHang}, []string{"", "x", "x"}, pageStallTimeout},
		"an expired token":  {[]error{apierrors.NewResourceExpired("too old")}, []string{"", "x", "", "x"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newFlakyServer(row.errs...)
				s.sync(t)
				last := len(s.times) - 1
				if delay := s.times[last].Sub(s.times[last-1]); !slices.Equal(s.tokens, row.tokens) || delay < row.lastDelay {
					t.Errorf("the tokens were %q, the last after %s", s.tokens, delay)
				}
			})
		})
	}
}

func TestKindsAreListedSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		newFlakyServer().sync(t)
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("the store took %s, and its longest list has two pages", took)
		}
		began = time.Now()
		if _, err := Load(t.Context(), newFlakyServer(), began); err != nil || time.Since(began) != 2*time.Second {
			t.Errorf("Load took %s: %v", time.Since(began), err)
		}
	})
}

func TestLoadTriesAPageAFewTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := slices.Repeat([]error{errors.New("connection reset")}, loadTries)
		if snap, err := Load(t.Context(), newFlakyServer(errs[1:]...), time.Now()); err != nil || len(snap.Nodes) != 2 {
			t.Errorf("with a page that works at the last try: %v", err)
		}
		if _, err := Load(t.Context(), newFlakyServer(errs...), time.Now()); !errors.Is(err, errs[0]) {
			t.Errorf("with a page that never works: %v", err)
		}
	})
}
