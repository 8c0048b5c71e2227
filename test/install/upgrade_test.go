package install_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/test/chart"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// The release is not in the usual namespace, which nothing may depend on.
const namespace = "platform"

// The first install has chart.PolicyValues.
const (
	secondValues = `
windows:
  kept: {allow: [{schedule: "0 9 * * mon", duration: 1h}], deny: [{start: 2026-12-20, end: 2027-01-03}]}
nodeRotationPolicies:
  edited: {nodeSelector: {matchLabels: {pool: none}}, windows: [kept], expireAfter: 20d, retire: {method: External}}
`
	thirdValues = `
features: {startFirst: true}
rbac: {onCall: {subjects: [{kind: ServiceAccount, name: on-call, namespace: platform}]}}
nodeRotationPolicies:
  edited: {nodeSelector: {matchLabels: {pool: none}}, windows: [always], expireAfter: 10d, retire: {method: External}}
`
	noHook = "releaseHook: {enabled: false}\n"

	listObjects = "get mw,nrp,cpcp,pcp --all-namespaces -o jsonpath={.items[*].metadata.name}"
	getExpiry   = "get nrp edited -o jsonpath={.spec.expireAfter}"
)

func (c testCluster) helm(t *testing.T, values string, args ...string) {
	t.Helper()
	_, err := chart.Helm(t, c.Kubeconfig, values, append(args, "--namespace", namespace)...)
	must(t, err)
}

// helmWithHook is helm for a command that runs a Job. KWOK runs no containers, so runHook runs the Job's
// command line under its account.
func (c testCluster) helmWithHook(t *testing.T, component string, runHook func(kubeconfig string, args []string), values string, args ...string) {
	t.Helper()
	done := make(chan error, 1)
	go func() {
		_, err := chart.Helm(t, c.Kubeconfig, values, append(args, "--namespace", namespace)...)
		done <- err
	}()
	var pods corev1.PodList
	c.env(t).Eventually("the hook runs", func() error {
		must(t, c.Client.List(t.Context(), &pods, client.InNamespace(namespace), client.MatchingLabels{"app.kubernetes.io/component": component}))
		pods.Items = slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool { return p.Status.Phase != corev1.PodRunning })
		return harness.Want(len(pods.Items) > 0, "it has no running pod")
	})
	hook := pods.Items[0]
	runHook(c.kubeconfigOf(t, hook.Spec.ServiceAccountName), hook.Spec.Containers[0].Args)
	c.kubectl(t, "annotate pod -n "+namespace+" "+hook.Name+" "+cluster.RunFor+"=1ms")
	must(t, <-done)
}

// installFirst also shows that no policy is made before the CRDs are known to be served.
func (c testCluster) installFirst(t *testing.T, values string, args ...string) {
	t.Helper()
	c.helmWithHook(t, "await-crds", func(kubeconfig string, args []string) {
		c.env(t).Eventually("the hook succeeds", func() error {
			return exec.CommandContext(t.Context(), c.env(t).Binary(), append(args, "--kubeconfig", kubeconfig)...).Run()
		})
		c.expect(t, listObjects, "")
	}, values, append([]string{"install", "ebbtide"}, args...)...)
}

func (c testCluster) firstInstallIsUndone(t *testing.T) {
	c.installFirst(t, chart.PolicyValues+noHook, chart.Dir)
	c.expect(t, listObjects, "dropped kept dropped edited dropped dropped")
	c.helm(t, secondValues+noHook, "upgrade", "ebbtide", chart.Dir)
	c.helm(t, "", "rollback", "ebbtide", "1")
	c.expect(t, listObjects, "dropped kept dropped edited dropped dropped")
	c.expect(t, getExpiry, "30d")
	c.helm(t, "", "uninstall", "ebbtide")
	c.expect(t, listObjects, "")
	c.kubectl(t, "delete crd --all")
}

// olderChart returns a copy of the chart whose CRD doesn't know drain.steerPods.
func olderChart(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(chart.Dir)))
	const crd = "generated/crds/ebbtide.dev_noderotationpolicies.yaml"
	current, err := os.ReadFile(filepath.Join(dir, crd))
	must(t, err)
	older := strings.Replace(string(current), " steerPods:\n", " formerField:\n", 1)
	must(t, os.WriteFile(filepath.Join(dir, crd), []byte(older), 0o600))
	return dir
}

const getNewField = "get crd noderotationpolicies.ebbtide.dev -o " +
	"jsonpath={.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.drain.properties.steerPods.type}"

func (c testCluster) install(t *testing.T) {
	c.expect(t, "get crd -o name", "")
	c.installFirst(t, chart.PolicyValues, olderChart(t), "--wait")
	c.expect(t, listObjects, "dropped kept dropped edited dropped dropped")
	c.expect(t, "get mw kept -o jsonpath={.spec.deny[0].end}", "2027-01-03")
	c.expect(t, getNewField, "")

	c.kubectl(t, "wait -n "+namespace+" pdb/ebbtide --timeout=2m --for=jsonpath={.status.currentHealthy}=2")
	c.expect(t, "get -n "+namespace+" pdb/ebbtide -o jsonpath={.status.disruptionsAllowed}", "1")
	nodes := strings.Fields(c.kubectl(t, "get pods -n "+namespace+" -l !job-name -o jsonpath={.items[*].spec.nodeName}"))
	if len(nodes) != 2 || nodes[0] == nodes[1] {
		t.Errorf("the replicas are on %v", nodes)
	}
	_, err := c.Kubectl(t.Context(), "", "run", "plain", "--image=plain", "-n", namespace)
	if err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
		t.Errorf("the namespace does not enforce Pod Security: %v", err)
	}
}

func (c testCluster) upgrade(t *testing.T) {
	const getUID = "get mw kept -o jsonpath={.metadata.uid}"
	uid := c.kubectl(t, getUID)
	c.helm(t, secondValues, "upgrade", "ebbtide", chart.Dir)
	c.expect(t, getNewField, "boolean")
	c.expect(t, listObjects, "kept edited")
	c.expect(t, getExpiry, "20d")
	c.expect(t, getUID, uid)
}

func (c testCluster) upgradeAgain(t *testing.T) {
	const getUID = "get nrp edited -o jsonpath={.metadata.uid}"
	uid := c.kubectl(t, getUID)
	c.helm(t, thirdValues, "upgrade", "ebbtide", chart.Dir)
	c.expect(t, listObjects, "edited")
	c.expect(t, getExpiry, "10d")
	c.expect(t, getUID, uid)
}

func (c testCluster) reinstall(t *testing.T) {
	c.helm(t, secondValues+noHook, "install", "ebbtide", olderChart(t))
	c.expect(t, getNewField, "")
	c.expect(t, listObjects, "kept by-hand edited")
	c.helm(t, "", "uninstall", "ebbtide")
	c.expect(t, listObjects, "by-hand")
}
