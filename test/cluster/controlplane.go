package cluster

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/test/toolchain/cache"
)

// largeEtcdQuota has room for the benchmark at its full scale.
const largeEtcdQuota int64 = 8 << 30

// The node lifecycle controller is left out: without it nodes need no
// heartbeats, so an idle cluster writes nothing.
var controllers = []string{
	"deployment", "replicaset", "replicationcontroller", "statefulset", "daemonset",
	"job", "cronjob", "ttl-after-finished", "disruption",
	"garbagecollector", "podgc", "namespace", "serviceaccount", "clusterrole-aggregation",
	"persistentvolume-binder", "pv-protection", "pvc-protection",
}

// runProgram starts a program from the cache.
func (c *Cluster) runProgram(name string, env []string, args ...string) (*Process, error) {
	path, err := cache.FindProgram(name)
	if err != nil {
		return nil, err
	}
	if !c.options.StorageOnly {
		// A small cluster has memory to spare, and tests are short of CPU.
		env = append(env, "GOGC=300")
	}
	return c.Run(name, path, env, args...)
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	clients, err := FreeAddress()
	if err != nil {
		return err
	}
	peers, err := FreeAddress()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + clients
	args := []string{
		"--data-dir=" + c.path("etcd"), "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls=" + c.etcdURL, "--advertise-client-urls=" + c.etcdURL,
		"--listen-peer-urls=http://" + peers, "--initial-advertise-peer-urls=http://" + peers,
		"--initial-cluster=default=http://" + peers,
	}
	if c.options.StorageOnly {
		args = append(args, fmt.Sprintf("--quota-backend-bytes=%d", largeEtcdQuota))
	}
	etcd, err := c.runProgram("etcd", nil, args...)
	if err != nil {
		return err
	}
	return etcd.await(ctx, answersOK(http.DefaultClient, c.etcdURL+"/health"))
}

// connect makes the credentials and the client. Neither needs the server yet.
func (c *Cluster) connect(context.Context) error {
	address, err := FreeAddress()
	if err != nil {
		return err
	}
	c.address = address
	if err := c.makeCredentials(); err != nil {
		return err
	}
	c.Kubeconfig = c.kubeconfigOf(AdminUser)
	c.Config = &rest.Config{
		Host:            c.url(),
		BearerToken:     c.credentials.tokens[AdminUser],
		TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.certificate},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: c.options.Scheme})
	return err
}

func (c *Cluster) url() string { return "https://" + c.address }

func (c *Cluster) startAPIServer(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.address)
	if err != nil {
		return err
	}
	// Each of these plugins waits for a controller that isn't running.
	disabled := "TaintNodesByCondition"
	if c.options.StorageOnly {
		disabled += ",ServiceAccount"
	}
	args := []string{
		"--etcd-servers=" + c.etcdURL,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file=" + c.path(certificateFile), "--tls-private-key-file=" + c.path(keyFile),
		"--token-auth-file=" + c.path(tokenFile), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.path(keyFile), "--service-account-signing-key-file=" + c.path(keyFile),
		"--disable-admission-plugins=" + disabled, "--allow-privileged", "--enable-priority-and-fairness=false",
	}
	if c.options.Audit {
		if err := c.write(auditPolicyFile, auditPolicy); err != nil {
			return err
		}
		args = append(args, "--audit-policy-file="+c.path(auditPolicyFile), "--audit-log-path="+c.path(auditFile),
			"--audit-log-mode=blocking", "--audit-log-maxsize=1000000")
	}
	admin, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	c.apiServer, err = c.runProgram("kube-apiserver", nil, args...)
	if err != nil {
		return err
	}
	if err := c.apiServer.await(ctx, answersOK(admin, c.url()+"/readyz")); err != nil {
		return err
	}
	return c.apiServer.await(ctx, answersOK(admin, c.url()+"/api/v1/namespaces/default"))
}

// RestartAPIServer kills the API server, and returns once a new one is ready at the same address.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.apiServer.Kill()
	return c.startAPIServer(ctx)
}

// runComponent starts the scheduler or the controller manager, which share these flags.
func (c *Cluster) runComponent(name string, args ...string) (*Process, error) {
	return c.runProgram(name, nil, append(args, "--kubeconfig="+c.kubeconfigOf(name),
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000")...)
}

func (c *Cluster) startScheduler(context.Context) error {
	_, err := c.runComponent("kube-scheduler")
	return err
}

func (c *Cluster) startControllerManager(ctx context.Context) error {
	manager, err := c.runComponent("kube-controller-manager",
		"--controllers="+strings.Join(slices.Concat(controllers, c.options.MoreControllers), ","),
		"--horizontal-pod-autoscaler-sync-period=1s",
		"--node-monitor-grace-period=24h", // KWOK sends no heartbeats here.
		"--flex-volume-plugin-dir="+c.path("volume-plugins"))
	if err != nil {
		return err
	}
	// No pod is admitted before this account exists.
	return manager.await(ctx, func(ctx context.Context) error {
		return c.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "default"}, &corev1.ServiceAccount{})
	})
}

// answersOK returns a check that passes when url answers 200.
func answersOK(via *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := via.Do(request)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s", response.Status, body)
		}
		return err
	}
}

// EtcdURL gives the address of etcd, for a benchmark that loads more objects than the API server could in good time.
func (c *Cluster) EtcdURL() string { return c.etcdURL }
