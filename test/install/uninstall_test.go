package install_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// Nothing removes the node, so its rotation stays in Retiring.
const externalPolicy = `
apiVersion: ebbtide.dev/v1alpha1
kind: NodeRotationPolicy
metadata: {name: by-hand}
spec:
  nodeSelector: {matchLabels: {kubernetes.io/hostname: old}}
  windows: [always]
  expireAfter: 1s
  drain: {steerPods: true}
  retire: {method: External}
`

// KWOK runs no containers, so the test runs each pod's arguments under the pod's ServiceAccount.
func (c testCluster) operateAndUninstall(t *testing.T) {
	program := c.env(t).Binary()
	controller := c.startController(t, program)
	c.kubectl(t, "create serviceaccount on-call -n "+namespace)
	onCall := c.kubeconfigOf(t, "on-call")
	run(t, program, onCall, "pause", "drill", "--reason", "a drill")
	run(t, program, onCall, "resume", "drill")

	c.apply(t, externalPolicy)
	c.env(t).Eventually("the node is drained", func() error {
		if c.node(t, "old").Labels[v1alpha1.LabelDrained] != "true" {
			return fmt.Errorf("the controller says:\n%s", controller.Log())
		}
		return nil
	})
	for _, command := range []string{"status", "explain node/old", "forecast"} {
		if out := run(t, program, onCall, strings.Fields(command)...); !strings.Contains(out, "by-hand") {
			t.Errorf("%s does not show the policy:\n%s", command, out)
		}
	}
	pod := c.kubectl(t, "get pods -n "+namespace+" -o jsonpath={.items[0].metadata.name}")
	run(t, program, onCall, "explain", "pod/"+pod, "--namespace", namespace)

	app, originals := c.letAPodGo(t)
	c.holdANode(t)

	must(t, controller.Stop())
	if log := controller.Log(); strings.Contains(log, "forbidden") {
		t.Errorf("the controller lacks a right:\n%s", log)
	}
	if !c.node(t, "old").Spec.Unschedulable {
		t.Fatal("the node came back before the uninstall")
	}
	c.uninstall(t, program)
	if node := c.node(t, "old"); node.Spec.Unschedulable || strings.Contains(fmt.Sprint(node.Labels, node.Spec.Taints), "ebbtide.dev/") {
		t.Errorf("the node keeps a mark: %v %+v", node.Labels, node.Spec)
	}
	c.env(t).AwaitOriginals(app, originals)
	must(t, c.env(t).Unmarked("paused")())
	c.kubectl(t, "delete nrp held paused")
	c.kubectl(t, "delete disruptionpause incident")
	if cluster.HasAdmissionPolicies() {
		c.expect(t, "get validatingadmissionpolicies,validatingadmissionpolicybindings -o name", "")
	}
	c.expect(t, "get clusterroles,clusterrolebindings,roles,rolebindings,serviceaccounts,deployments,jobs -A -l app.kubernetes.io/name=ebbtide -o name", "")
}

// letAPodGo leaves a rotation waiting for a successor that is not going to start.
func (c testCluster) letAPodGo(t *testing.T) (harness.App, []corev1.Pod) {
	e := c.env(t)
	e.AddNodes("held", 2)
	app := e.DeployWithManualStart(harness.OnFirstNode("held", "service"))
	originals := e.Pods(app)
	e.MakeDue("held-1")
	e.Policy("held", harness.StartingFirst, "retire: {method: External}")
	e.AwaitLetGo(app, 1)
	return app, originals
}

// holdANode leaves a pause in force, under which a node has the annotations that keep autoscalers off.
func (c testCluster) holdANode(t *testing.T) {
	e := c.env(t)
	e.AddNodes("paused", 1)
	e.Policy("paused", "holdAutoscalers: [Paused]")
	e.Apply("kind: DisruptionPause\nmetadata: {name: incident}\nspec: {reason: an incident, policies: [paused]}")
	e.Eventually("the node is held", e.Held("paused-1"))
}

func (c testCluster) startController(t *testing.T, program string) *cluster.Process {
	var deployment appsv1.Deployment
	must(t, c.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "ebbtide"}, &deployment))
	pod := deployment.Spec.Template.Spec
	args := append(pod.Containers[0].Args, "--kubeconfig", c.kubeconfigOf(t, pod.ServiceAccountName))
	for i, arg := range args {
		if flag, _, listens := strings.Cut(arg, "=:"); listens {
			address, err := cluster.FreeAddress()
			must(t, err)
			args[i] = flag + "=" + address
		}
	}
	controller, err := c.Run("ebbtide", program, nil, args...)
	must(t, err)
	t.Cleanup(controller.Kill)
	return controller
}

func (c testCluster) uninstall(t *testing.T, program string) {
	c.helmWithHook(t, "release", func(kubeconfig string, args []string) {
		c.expect(t, "get deployments -n "+namespace+" -o name", "")
		if cluster.HasAdmissionPolicies() {
			c.expect(t, "get validatingadmissionpolicybindings -o jsonpath={.items[*].spec.policyName}", "ebbtide-release")
		}
		run(t, program, kubeconfig, args...)
	}, "", "uninstall", "ebbtide")
}

func (c testCluster) kubeconfigOf(t *testing.T, account string) string {
	path, err := c.ServiceAccountKubeconfig(t.Context(), namespace, account, "")
	must(t, err)
	return path
}

func (c testCluster) node(t *testing.T, name string) (node corev1.Node) {
	must(t, c.Client.Get(t.Context(), client.ObjectKey{Name: name}, &node))
	return node
}

func run(t *testing.T, program, kubeconfig string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, append(args, "--kubeconfig", kubeconfig)...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	if err != nil || strings.Contains(string(out), "forbidden") {
		t.Fatalf("ebbtide %s: %v: %s", strings.Join(args, " "), err, out)
	}
	return string(out)
}
