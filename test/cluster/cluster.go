// Package cluster runs a real Kubernetes control plane on loopback, with KWOK
// in place of the kubelets. The tests, the benchmarks and the demo share it.
//
// A context given to a Start function bounds the start alone: what it started
// runs until [Cluster.Stop], or until this process dies.
//
// Pods become Ready, and go after their deletion, in about 300ms. [StartAfter],
// [StopAfter] and the annotations beside them change that.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/test/toolchain/cache"
)

// AdminUser is the name under which Client and Kubectl show in the audit log.
// The other users are kube-controller-manager, kube-scheduler, kwok, karpenter and cluster-api.
const AdminUser = "admin"

const (
	pollInterval = 50 * time.Millisecond
	// startTimeout is long because several clusters may start on a busy machine.
	startTimeout = 3 * time.Minute
)

// Options configure a cluster. The zero value gives a whole one.
type Options struct {
	// MoreControllers are those of the controller manager that few tests need, such as "resourcequota".
	MoreControllers []string
	// Dir holds the data and the logs. By default it is a temporary folder that Stop removes.
	Dir string
	// Scheme is for Client, and defaults to Kubernetes' own kinds. It must include those.
	Scheme *runtime.Scheme
	// StorageOnly starts only etcd, with a large quota, and the API server.
	StorageOnly bool
	// Audit keeps the audit log in spite of StorageOnly.
	Audit bool
}

// Cluster is a running control plane.
type Cluster struct {
	// Config, Kubeconfig (a path) and Client all act as AdminUser, with no cache or rate limit.
	Config     *rest.Config
	Kubeconfig string
	Client     client.WithWatch
	Dir        string

	options     Options
	credentials credentials
	etcdURL     string
	address     string
	apiServer   *Process
	audit       auditLog

	mu      sync.Mutex
	stopped bool
	undo    []func()
	runs    map[string]int
}

// Root returns the root of the repository.
func Root() string { return cache.Checkout() }

// Start returns once the cluster serves requests. If it fails, nothing is left running.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if options.Scheme == nil {
		options.Scheme = clientgoscheme.Scheme
	}
	options.Audit = options.Audit || !options.StorageOnly
	c := &Cluster{options: options, runs: map[string]int{}}
	steps := []func(context.Context) error{c.prepareDir, c.startEtcd, c.connect, c.startAPIServer}
	if !options.StorageOnly {
		steps = append(steps, c.startScheduler, c.startKWOK, c.startControllerManager)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, fmt.Errorf("starting the local cluster: %w", err)
		}
	}
	return c, nil
}

// Stop ends all that the cluster started, and waits for it. It can be called twice.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	for _, undo := range slices.Backward(c.undo) {
		undo()
	}
	c.undo = nil
}

// onStop has Stop call undo, or calls it now if that is too late.
func (c *Cluster) onStop(undo func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		undo()
		return errors.New("the cluster has been stopped")
	}
	c.undo = append(c.undo, undo)
	return nil
}

// repeat calls step after each interval until the cluster stops. Tests take the API
// server away on purpose, so an error only means that the next round tries again.
func (c *Cluster) repeat(interval time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(interval):
				_ = step(ctx)
			}
		}
	})
	return c.onStop(func() {
		cancel()
		running.Wait()
	})
}

// prepareDir makes the folder for the data and the logs.
func (c *Cluster) prepareDir(context.Context) error {
	dir := c.options.Dir
	if dir == "" {
		temporary, err := os.MkdirTemp("", "ebbtide-cluster-")
		if err != nil {
			return err
		}
		c.undo = append(c.undo, func() { _ = os.RemoveAll(temporary) })
		dir = temporary
	}
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	c.Dir = absolute
	// What an earlier cluster left in the folder must not show in this one.
	return errors.Join(os.MkdirAll(c.Dir, 0o700), os.RemoveAll(c.path("etcd")), os.RemoveAll(c.path(auditFile)))
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) write(name string, content []byte) error {
	return os.WriteFile(c.path(name), content, 0o600)
}

// nextName returns name the first time, then name-2, name-3 and so on.
func (c *Cluster) nextName(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs[name]++
	if c.runs[name] == 1 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, c.runs[name])
}

// await repeats check until it passes, and otherwise returns its last error.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w (last answer: %w)", what, context.Cause(ctx), err)
		case <-time.After(pollInterval):
		}
	}
}
