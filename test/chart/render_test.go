package chart

import (
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const allMonitoring = "monitoring: {serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, dashboard: {enabled: true}}\n"

func TestLint(t *testing.T) {
	for _, values := range []string{"", repositoryFile(t, "charts/ebbtide/ci/all-features-values.yaml") + allMonitoring + PolicyValues} {
		_, err := Helm(t, "", values, "lint", "--strict", "--kube-version=1.29.0", Dir)
		must(t, err)
	}
}

func TestDefaultsHoldNoPolicy(t *testing.T) {
	for _, object := range Objects(t, Render(t, "ebbtide", "")) {
		if strings.HasPrefix(object.GetAPIVersion(), "ebbtide.dev/") {
			t.Errorf("the chart makes %s %s", object.GetKind(), object.GetName())
		}
	}
}

func TestBadValuesAreRefusedByName(t *testing.T) {
	for values, want := range map[string]string{
		"replicaCount: 3":                                                 "replicaCount",
		"features: {clusterApi: true}":                                    "clusterApi",
		"features: {karpenter: 'false'}":                                  "karpenter",
		"features: {secrets: ['']}":                                       "secrets",
		"resources: {limits: {memory: 512m}}":                             "memory",
		"windows: {a: {alow: []}}":                                        "alow",
		"nodeRotationPolicies: {a: {budget: {maxNodes: 1}}}":              "maxNodes",
		"nodeRotationPolicies: {a: {retire: {method: Burn}}}":             "method",
		"podCleanupPolicies: {nowhere: {windows: [always]}}":              "nowhere",
		"monitoring: {prometheusRule: {enabled: true, disabled: [Typo]}}": "no alert is named Typo",
	} {
		_, err := Helm(t, "", values, "template", "--kube-version=1.29.0", Dir)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a refusal that names %s", values, err, want)
		}
	}
}

func TestPoliciesSwitchOnWhatTheyNeed(t *testing.T) {
	node := func(spec string) string { return "nodeRotationPolicies: {a: {" + spec + "}}" }
	for _, test := range []struct{ policy, features string }{
		{node("retire: {method: External}, surge: {enabled: false}, hardExpiry: {after: 9d, overrides: [Windows]}"), ""},
		{"nodeRotationPolicies: {a: null}", ""},
		{node("retire: {method: Karpenter}"), "karpenter: true"},
		{node("retire: {method: DeleteNode}"), "deleteNode: true"},
		{node("retire: {method: ClusterAPI}"), "clusterAPI: true"},
		{node("retire: {method: ClusterAPI, kubeconfigSecretRef: {name: hub}}"), "secrets: [hub]"},
		{node("retire: {method: Job, cronJob: reboot}"), "jobs: true"},
		{node("drain: {beforeDrain: {cronJob: announce}}"), "jobs: true"},
		{node("surge: {enabled: true}"), "surge: true"},
		{node("drain: {singleReplica: Restart}"), "restart: true"},
		{node("hardExpiry: {after: 9d, overrides: [PodDisruptionBudgets]}"), "forceDelete: true"},
		{node("gates: [{name: a, secretRef: {name: token}}, {name: b}]"), "secrets: [token]"},
		{"podCleanupPolicies: {shop/a: {windows: [always]}}", "podCleanup: true"},
		{
			"clusterPodCleanupPolicies: {a: {windows: [always], idle: {after: 1h, prometheus: {url: 'http://p', query: q, secretRef: {name: token}}}}}",
			"podCleanup: true, secrets: [token]",
		},
	} {
		got := Render(t, "ebbtide", "features: {podCleanup: false}\n"+test.policy, "rbac-controller.yaml")
		want := Render(t, "ebbtide", FeaturesOnly(test.features), "rbac-controller.yaml")
		if got != want {
			t.Errorf("%s does not give the rights of {%s}:\n%s", test.policy, test.features, got)
		}
	}
}

func TestStartFirstBringsItsRightWithThePolicyThatNarrowsIt(t *testing.T) {
	const byPolicy = "nodeRotationPolicies: {a: {drain: {startFirst: true}}}"
	for _, test := range []struct {
		values, version string
		right, narrowed bool
	}{
		{"", "1.30.0", false, false},
		{"features: {startFirst: true}", "1.29.4", true, false},
		{"features: {startFirst: true}", "v1.30.2-eks-1552ad0", true, true},
		{byPolicy, "1.34.0", true, true},
	} {
		manifests, err := Helm(t, "", test.values, "template", "ebbtide", Dir, "--kube-version="+test.version)
		must(t, err)
		has := func(kind string) bool {
			return slices.ContainsFunc(Objects(t, manifests), func(object *unstructured.Unstructured) bool {
				return object.GetKind() == kind && object.GetName() == "ebbtide-start-first"
			})
		}
		if has("ClusterRoleBinding") != test.right || has("ValidatingAdmissionPolicyBinding") != test.narrowed {
			t.Errorf("%+v: got the right: %t, and the policy: %t", test, has("ClusterRoleBinding"), has("ValidatingAdmissionPolicyBinding"))
		}
	}
}

func TestGoMemoryLimitFollowsTheContainers(t *testing.T) {
	for values, want := range map[string][]string{
		"resources: {limits: {memory: 1000Mi}}":                       {"943718400"},
		"resources: {limits: {memory: 1.5G}}":                         {"1350000000"},
		"resources: {limits: {memory: 500000000}}":                    {"450000000"},
		"resources: {limits: null}":                                   nil,
		"controller: {extraEnv: [{name: GOMEMLIMIT, value: 100MiB}]}": {"100MiB"},
	} {
		var got []string
		deployment := first[appsv1.Deployment](t, Render(t, "ebbtide", values, "deployment.yaml"), "Deployment")
		for _, variable := range deployment.Spec.Template.Spec.Containers[0].Env {
			if variable.Name == "GOMEMLIMIT" {
				got = append(got, variable.Value)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", values, got, want)
		}
	}
}

func TestServiceMonitorLeadsToTheMetricsPort(t *testing.T) {
	manifests := Render(t, "ebbtide", allMonitoring)
	monitor := first[struct {
		Spec struct {
			Selector  struct{ MatchLabels map[string]string }
			Endpoints []struct{ Port string }
		}
	}](t, manifests, "ServiceMonitor").Spec
	service := first[corev1.Service](t, manifests, "Service")
	pod := first[appsv1.Deployment](t, manifests, "Deployment").Spec.Template
	if !maps.Equal(monitor.Selector.MatchLabels, service.Labels) || !maps.Equal(service.Spec.Selector, pod.Labels) {
		t.Errorf("the selectors don't lead from %v over %v to %v", monitor.Selector, service.Labels, pod.Labels)
	}
	container := pod.Spec.Containers[0]
	port := service.Spec.Ports[0]
	served := corev1.ContainerPort{Name: port.TargetPort.StrVal, ContainerPort: 8080}
	if monitor.Endpoints[0].Port != port.Name || !slices.Contains(container.Ports, served) || !slices.Contains(container.Args, "--metrics-bind-address=:8080") {
		t.Errorf("the ports don't lead from %v over %v to %v", monitor.Endpoints, port, container)
	}
	if first[corev1.ConfigMap](t, manifests, "ConfigMap").Data["ebbtide.json"] != repositoryFile(t, "config/monitoring/dashboard.json") {
		t.Error("the ConfigMap does not hold config/monitoring/dashboard.json")
	}
}

func TestAlertsCanBeLabelledAndLeftOut(t *testing.T) {
	const values = "monitoring: {prometheusRule: {enabled: true, alertLabels: {team: platform}, disabled: [EbbtidePauseForgotten]}}"
	rules := first[struct {
		Spec struct {
			Groups []struct {
				Rules []struct {
					Alert  string
					Labels map[string]string
				}
			}
		}
	}](t, Render(t, "ebbtide", values), "PrometheusRule").Spec.Groups[0].Rules
	if want := strings.Count(repositoryFile(t, "config/monitoring/alerts.yaml"), "- alert:") - 1; len(rules) != want {
		t.Errorf("got %d alerts, want %d", len(rules), want)
	}
	for _, rule := range rules {
		if rule.Alert == "EbbtidePauseForgotten" || rule.Labels["team"] != "platform" || rule.Labels["severity"] == "" {
			t.Errorf("got %+v", rule)
		}
	}
}
