// Package harness runs the ebbtide binary against a local cluster, for tests
// that judge it from outside. Every method fails the test if it cannot do its job.
//
//	e := harness.New(t)
//	e.Pool("web", 3)
//	e.Deploy(harness.App{Name: "web", Pool: "web", Replicas: 3, MinAvailable: 2})
//	history := e.Record()
//	e.StartController()
//	e.Rotate("web", "budget: {maxConcurrent: 1}")
//	e.AwaitGone("web-1", "web-2", "web-3")
//	... history.MostOutOfService("web"), e.Destructive().Of(harness.Evict) ...
package harness

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

const (
	// Namespace is the controller's.
	Namespace = cluster.EbbtideNamespace
	// User is the controller's name in the audit log.
	User = cluster.EbbtideUser
)

// Env is a cluster with Ebbtide's CRDs and rights, as one test sees it.
type Env struct {
	*cluster.Cluster
	*shared
	T *testing.T
}

// shared is the same for a test and its scenarios.
type shared struct {
	mu          sync.Mutex
	controllers []*Controller
	forbidden   []string
	probes      int
	detectRaces atomic.Bool
}

var quietClients = sync.OnceFunc(func() { log.SetLogger(logr.Discard()) })

// New starts a cluster that lasts as long as the test. The test fails if a
// controller panics, reports a data race or is refused a right.
func New(t *testing.T) *Env {
	t.Helper()
	return NewWith(t, cluster.Options{})
}

// NewWith is New for a cluster with other options. It sets their Scheme.
func NewWith(t *testing.T, options cluster.Options) *Env {
	t.Helper()
	quietClients()
	e := &Env{T: t, shared: &shared{}}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, v1alpha1.AddToScheme, ledger.AddToScheme)
	e.Must(kinds.AddToScheme(scheme))
	options.Scheme = scheme
	var err error
	e.Cluster, err = cluster.Start(t.Context(), options)
	e.Must(err)
	t.Cleanup(e.Stop)
	t.Cleanup(e.checkControllers)
	e.Must(e.InstallEbbtide(t.Context()))
	namespace := e.AddNamespace(Namespace)
	e.Label(namespace, "pod-security.kubernetes.io/enforce", "restricted")
	return e
}

// Must ends the test if err isn't nil.
func (e *Env) Must(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Step runs a subtest on this cluster, and reports whether it passed.
func (e *Env) Step(name string, step func(*Env)) bool {
	return e.T.Run(name, func(t *testing.T) { step(&Env{Cluster: e.Cluster, shared: e.shared, T: t}) })
}

// Scenarios are subtests by name. Each keeps to pools and namespaces of its own.
type Scenarios map[string]func(*Env)

// Together runs all the scenarios at once. Parallel subtests would give up their
// parent's place under -parallel, and so let every cluster start at the same time.
//
// A cluster costs more than any scenario, so give it several, but about a dozen at most. With more, a small
// machine's API server answers so slowly that the controller rolls rotations back before their cordon.
func (e *Env) Together(groups ...Scenarios) {
	var running sync.WaitGroup
	for _, scenarios := range groups {
		for name, scenario := range scenarios {
			running.Go(func() { e.Step(name, scenario) })
		}
	}
	running.Wait()
}

// Kubectl runs kubectl as the administrator, and returns its output.
func (e *Env) Kubectl(args ...string) string {
	e.T.Helper()
	output, err := e.Cluster.Kubectl(e.T.Context(), "", args...)
	e.Must(err)
	return output
}
