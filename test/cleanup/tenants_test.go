package cleanup_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/ledger"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// tenantsProxy counts the controller's requests, and answers the deletions in some namespaces itself.
type tenantsProxy struct {
	*cluster.Proxy
	ledgerRequests, policyReads atomic.Int64
	// deletions has a cluster.Interceptor for each such namespace.
	deletions sync.Map
	// ledgerLags delays the events of the Ledger's watch, so that the controller's cache is behind its own writes.
	ledgerLags atomic.Bool
}

// laggingWatch passes a watch's events on late while lags is set.
type laggingWatch struct {
	http.ResponseWriter
	lags *atomic.Bool
}

func (w laggingWatch) Write(event []byte) (int, error) {
	if w.lags.Load() {
		time.Sleep(3 * time.Second)
	}
	return w.ResponseWriter.Write(event)
}

// Unwrap lets the proxy flush each event.
func (w laggingWatch) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (p *tenantsProxy) serve(w http.ResponseWriter, r *http.Request, next http.Handler) {
	switch path := r.URL.Path; {
	case r.URL.Query().Has("watch"):
		if strings.Contains(path, "/ledgers") {
			w = laggingWatch{w, &p.ledgerLags}
		}
	case strings.Contains(path, "/ledgers"):
		p.ledgerRequests.Add(1)
	case r.Method == http.MethodGet && strings.Contains(path, "podcleanuppolicies"):
		p.policyReads.Add(1)
	case r.Method == http.MethodDelete:
		namespace, _, _ := strings.Cut(strings.TrimPrefix(path, "/api/v1/namespaces/"), "/")
		if intercept, found := p.deletions.Load(namespace); found {
			intercept.(cluster.Interceptor)(w, r, next)
			return
		}
	}
	next.ServeHTTP(w, r)
}

func (p *tenantsProxy) onDeletion(namespace string, intercept cluster.Interceptor) {
	p.deletions.Store(namespace, intercept)
}

// deny answers as the API server does when a webhook refuses under that code.
func deny(w http.ResponseWriter, code int, text string) {
	cluster.Refuse(w, code, "admission webhook denied the request: "+text)
}

func TestTenantsCannotHurtEachOther(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	proxy, err := e.StartProxy()
	e.Must(err)
	p := &tenantsProxy{Proxy: proxy}
	proxy.Intercept(p.serve)
	e.StartControllerVia(proxy, "--max-pod-deletes-per-second=100")
	e.OpenWindow("open")

	e.Together(harness.Scenarios{
		"a namespace in which admission refuses deletions backs off alone": refusingNamespaceBacksOffAlone,
		"namespaces that hang or refuse leave the places and the budget":   func(e *harness.Env) { troubledNamespacesLeaveTheBudget(e, p) },
		"a pod that is always refused does not hold its namespace": func(e *harness.Env) {
			names := e.FinishedPods("stubborn", 20)
			p.onDeletion("stubborn", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if strings.HasSuffix(r.URL.Path, names[0]) {
					deny(w, http.StatusNotFound, "this one stays")
					return
				}
				next.ServeHTTP(w, r)
			})
			policy := e.CleanupPolicy("stubborn", "ttlAfterFinished: 0s")
			e.AwaitPods("stubborn", names[0])
			awaitWarning(e, policy, "RemovalFailed", names[0], "this one stays")
			e.Delete(policy)
		},
		"a reason that only a container can have gets a warning": func(e *harness.Env) {
			e.AddNamespace("warned")
			awaitWarning(e, e.CleanupPolicy("warned", "ttlAfterFinished: 0s, reasons: [OOMKilled]"), "ContainerReason", "OOMKilled")
		},
		"an account outlives its policy until the opening ends": accountOutlivesItsPolicy,
	})
	e.Step("many tenants and policies cost few requests", func(e *harness.Env) { manyTenantsCostFewRequests(e, p) })
}

func awaitWarning(e *harness.Env, policy client.Object, reason string, words ...string) {
	e.T.Helper()
	e.Eventually("the policy has the warning", func() error {
		warning := e.AwaitCondition(policy, v1alpha1.ConditionWarning, "True")
		return harness.Mentions(warning.Reason+": "+warning.Message, append(words, reason)...)
	})
}

// inParallel calls do with each number below count.
func inParallel(count int, do func(int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range count {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // No function returns an error.
}

func addFinishedPods(e *harness.Env, namespace string, count int) {
	e.AddNamespace(namespace)
	inParallel(count, func(i int) { e.FinishedPod(namespace, fmt.Sprintf("done-%03d", i)) })
}

func clusterPolicyFor(e *harness.Env, name, fields string, namespaces ...string) *v1alpha1.ClusterPodCleanupPolicy {
	e.Apply(`
kind: ClusterPodCleanupPolicy
metadata: {name: %s}
spec: {%s, ttlAfterFinished: 0s, namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s]}]}}`,
		name, fields, strings.Join(namespaces, ", "))
	return harness.Named[v1alpha1.ClusterPodCleanupPolicy](name)
}

func refusingNamespaceBacksOffAlone(e *harness.Env) {
	addFinishedPods(e, "refusing", 200)
	addFinishedPods(e, "willing", 50)
	e.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: refusing}
webhooks:
- name: refusing.test.ebbtide.dev
  clientConfig: {service: {namespace: refusing, name: absent}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: refusing}}
  rules: [{operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  failurePolicy: Fail
  sideEffects: None
  admissionReviewVersions: [v1]`)
	e.Eventually("admission refuses deletions", func() error {
		err := e.Client.Delete(e.T.Context(), harness.Named[corev1.Pod]("refusing/done-000"), client.DryRunAll)
		return harness.Want(err != nil, "it does not yet")
	})

	policy := clusterPolicyFor(e, "everyone", "windows: [always]", "refusing", "willing")
	e.AwaitPods("willing")
	awaitWarning(e, policy, "RemovalFailed", "namespace refusing,", "refusing.test.ebbtide.dev")
	// A delay that doubles leaves room for few attempts, however slow this machine is.
	if tried := e.Destructive().On("refusing"); len(tried) > 25 {
		e.T.Errorf("the controller tried %d deletions in the namespace that refuses them", len(tried))
	}

	e.Kubectl("delete", "validatingwebhookconfiguration", "refusing")
	e.AwaitPods("refusing")
}

func troubledNamespacesLeaveTheBudget(e *harness.Env, p *tenantsProxy) {
	const hanging, podsEach, healthyPods = 20, 3, 30
	var namespaces []string
	var timedOut atomic.Int64
	answer := make(chan struct{})
	for i := range hanging {
		namespace := fmt.Sprint("hanging-", i)
		namespaces = append(namespaces, namespace)
		addFinishedPods(e, namespace, podsEach)
		p.onDeletion(namespace, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			select {
			case <-answer:
				deny(w, http.StatusInternalServerError, "too late")
			case <-r.Context().Done():
				timedOut.Add(1)
			}
		})
	}
	addFinishedPods(e, "healthy", healthyPods)

	// The first request in each namespace cannot be known to hang, and must be charged while it might succeed.
	budget := fmt.Sprintf("windows: [open], budget: {maxPerWindow: %d}", healthyPods+hanging)
	policy := clusterPolicyFor(e, "shared", budget+", dryRun: true", append(namespaces, "healthy")...)
	// The controller can keep budget only for pods that it has seen.
	e.AwaitObject("the controller has seen every pod", policy, func() error {
		return harness.Want(policy.Status.Due == hanging*podsEach+healthyPods, "%d are due", policy.Status.Due)
	})
	p.ledgerLags.Store(true)
	e.Patch(policy, "spec: {dryRun: false}")
	e.AwaitPods("healthy")
	p.ledgerLags.Store(false)
	e.Must(harness.Want(timedOut.Load() == 0, "the healthy namespace waited until %d requests had timed out", timedOut.Load()))

	close(answer)
	awaitWarning(e, policy, "RemovalFailed", "hanging-0", "too late")
	for i := range hanging {
		e.FinishedPod("healthy", fmt.Sprint("later-", i))
	}
	e.AwaitPods("healthy")
	e.Delete(policy)
}

func accountOutlivesItsPolicy(e *harness.Env) {
	const fields = "ttlAfterFinished: 0s, windows: [brief], budget: {maxPerWindow: 2}"
	e.FinishedPods("again", 4)
	start := harness.In(-time.Hour)
	e.Window("brief", start, harness.In(time.Hour))
	policy := e.CleanupPolicy("again", fields)
	e.AwaitDone(2, harness.DeletePod, "again")
	e.Delete(policy)
	e.Settle()
	e.AwaitPodsBlocked(e.CleanupPolicy("again", fields), "MaxPerWindow", 2)

	// The test cannot wait an hour, so it moves the end of the opening, both in the window and in the account.
	e.Delete(policy)
	end := harness.In(-time.Minute)
	e.Window("brief", start, end)
	stored := harness.Named[ledger.Ledger](ledger.Name)
	e.Patch(stored, `accounts: {"pods:again/clean": {spend: {openingEnd: %q}}}`, end.UTC().Format("2006-01-02T15:04:05.000000Z"))
	e.Eventually("the account is dropped", func() error {
		account, exists := harness.Get[ledger.Ledger](e, ledger.Name).Accounts[ledger.PodAccount("again/clean")]
		return harness.Want(!exists, "it is %+v", account)
	})
	e.Must(e.HasDone(2, harness.DeletePod, "again")())
}

// manyTenantsCostFewRequests gives each of 200 tenants five policies. One has a maxPerWindow and two pods, and the others one pod each.
func manyTenantsCostFewRequests(e *harness.Env, p *tenantsProxy) {
	const tenants, policiesEach, podsEach = 200, 5, 6
	e.CloseWindow("tenants")
	inParallel(tenants, func(i int) {
		namespace := fmt.Sprint("tenant-", i)
		e.AddNamespace(namespace)
		for n := range podsEach {
			e.FinishedPod(namespace, fmt.Sprint("done-", n), func(pod *corev1.Pod) {
				pod.Labels = map[string]string{"policy": fmt.Sprint(n % policiesEach)}
			})
		}
		for n := range policiesEach {
			policy := harness.Named[v1alpha1.PodCleanupPolicy](fmt.Sprintf("%s/p%d", namespace, n))
			policy.Spec.PodSelector = &v1alpha1.Selector{MatchLabels: map[string]v1alpha1.LabelValue{"policy": v1alpha1.LabelValue(fmt.Sprint(n))}}
			policy.Spec.TTLAfterFinished = "0s"
			policy.Spec.Windows = []v1alpha1.ObjectName{"tenants"}
			if n == 0 {
				policy.Spec.Budget = &v1alpha1.PodBudget{MaxPerWindow: new(int32(10))}
			}
			e.Create(policy)
		}
	})

	p.ledgerRequests.Store(0)
	p.policyReads.Store(0)
	e.OpenWindow("tenants")
	e.Eventually("the tenants' pods have gone", func() error {
		done := e.Destructive().Done().Where(func(r harness.Request) bool { return strings.HasPrefix(r.Namespace, "tenant-") })
		return harness.Want(len(done) == tenants*podsEach, "%d have", len(done))
	})
	ledgerRequests, policyReads := p.ledgerRequests.Load(), p.policyReads.Load()
	e.T.Logf("%d ledger requests and %d policy reads for %d pods", ledgerRequests, policyReads, tenants*podsEach)
	if ledgerRequests >= tenants/4 {
		e.T.Errorf("%d tenants cost %d ledger requests", tenants, ledgerRequests)
	}
	// On a busy machine, a few reads grow too old and are repeated.
	if policyReads > tenants*podsEach*11/10 {
		e.T.Errorf("%d pods cost %d reads of policies", tenants*podsEach, policyReads)
	}
	for key, account := range harness.Get[ledger.Ledger](e, ledger.Name).Accounts {
		if strings.Contains(key, "tenant-") && account.Spend.Used() < 2 {
			e.T.Errorf("account %s has %d of its two removals", key, account.Spend.Used())
		}
	}
}
