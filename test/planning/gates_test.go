package planning_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// asksAgain outlasts a gate's answer, so that the next rotation cannot start on the last one's.
const asksAgain = "budget: {cooldown: 6s}"

var account = cluster.BasicAuth{Username: "reader", Password: "secret"}

// monitoring is a Prometheus that has the rules in testdata, and sends its alerts to an Alertmanager.
type monitoring struct {
	prometheus, alertmanager *cluster.Server
	errors                   *prometheus.GaugeVec
}

func TestGates(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.DetectRaces()
	gauge, config := e.ExportGauge("errors", "service")
	m := monitoring{errors: gauge}
	m.alertmanager = startAlertmanager(e, cluster.Alertmanager{Config: `
route: {receiver: nobody}
receivers: [{name: nobody}]
inhibit_rules: [{source_matchers: [alertname=Cause], target_matchers: [alertname=Symptom]}]`})
	config += fmt.Sprintf("alerting: {alertmanagers: [{static_configs: [{targets: [%q]}]}]}", strings.TrimPrefix(m.alertmanager.URL, "http://"))
	m.prometheus = e.RunPrometheus(cluster.Prometheus{Config: config, RuleFiles: []string{"testdata/alerts.yaml"}})
	e.StartController()
	// An alert that fires before Prometheus has found its Alertmanager is sent only a minute later.
	awaitAnswer(e, m.prometheus.URL+"/api/v1/alertmanagers", m.alertmanager.URL)
	m.errors.WithLabelValues("shop").Set(1)
	m.errors.WithLabelValues("db").Set(1)

	e.Together(harness.Scenarios{
		"a query holds while it returns a series": m.queryHolds,
		"a bad query holds, with Prometheus' message": func(e *harness.Env) {
			e.AddNodes("typo", 1)
			e.Rotate("typo", gates(queryGate(m.prometheus.URL, "errors >")))
			e.ExpectBlocked("typo-1", "Gate", "parse error")
		},
		"an Alertmanager that has restarted holds until it can have its alerts": restartedAlertmanagerHolds,
		"a server that needs a tenant gets it from the Secret":                  m.tenantComesFromTheSecret,
		"a gate is not asked while nothing waits on it":                         m.askedOnlyWhenNeeded,
		"a hung gate does not delay a pause":                                    hungGateLetsAPauseThrough,
		"Prometheus holds while unauthorised, slow or down": func(e *harness.Env) {
			server := e.RunPrometheus(cluster.Prometheus{BasicAuth: account})
			failsClosed(e, "metrics", server, queryGate(server.URL, "vector(0) > 1"))
		},
		"Alertmanager holds while unauthorised, slow or down": func(e *harness.Env) {
			server := startAlertmanager(e, cluster.Alertmanager{BasicAuth: account})
			failsClosed(e, "alerts", server, alertGate(server.URL, "Any"))
		},
		"alerts": func(e *harness.Env) {
			e.Step("pending and inhibited ones do not hold", m.quietAlertsPass)
			e.Step("a firing one holds until silenced, and no Alertmanager holds again", m.silenceThenOutage)
		},
	})
}

func queryGate(url, query string) string {
	return fmt.Sprintf("name: errors, prometheus: {url: %q, query: %q}", url, query)
}

// alertGate does not wait for an Alertmanager that has just started, as those of tests have.
func alertGate(url, alerts string) string {
	return fmt.Sprintf(`name: pages, alertmanager: {url: %q, matchers: ['alertname=~"%s"'], minUptime: 0s}`, url, alerts)
}

func gates(each ...string) string { return "gates: [{" + strings.Join(each, "}, {") + "}]" }

func (m monitoring) queryHolds(e *harness.Env) {
	awaitAlertState(e, m.prometheus, "Errors", "firing")
	e.AddNodes("errors", 1)
	e.Rotate("errors", gates(queryGate(m.prometheus.URL, `ALERTS{alertname="Errors", alertstate="firing"}`)))
	e.ExpectBlocked("errors-1", "Gate", "gate errors", `alertname="Errors"`)
	e.AwaitMetric(1, "ebbtide_nodes_blocked", "policy=errors", "reason=Gate")
	m.errors.WithLabelValues("shop").Set(0)
	e.AwaitGone("errors-1")
}

func (m monitoring) quietAlertsPass(e *harness.Env) {
	awaitAlertState(e, m.prometheus, "Brewing", "pending")
	awaitDelivered(e, m.alertmanager, "Symptom", "suppressed")
	e.AddNodes("quiet", 1)
	e.RotateUntilGone("quiet", gates(
		queryGate(m.prometheus.URL, `ALERTS{alertname="Brewing", alertstate="firing"}`),
		alertGate(m.alertmanager.URL, "Brewing|Symptom"),
	))
}

func (m monitoring) silenceThenOutage(e *harness.Env) {
	awaitDelivered(e, m.alertmanager, "Page", "active")
	e.AddNodes("paged", 2)
	e.MakeDue("paged-1")
	e.Policy("paged", harness.NoReplacement, asksAgain, gates(alertGate(m.alertmanager.URL, "Page")))
	e.ExpectBlocked("paged-1", "Gate", "gate pages", "firing: Page")

	silence := fmt.Sprintf(`{"matchers": [{"name": "alertname", "value": "Page", "isRegex": false}], "startsAt": %s, "endsAt": %s, "createdBy": "test", "comment": "known"}`,
		harness.Quoted(time.Now()), harness.Quoted(harness.In(time.Hour)))
	response, err := http.Post(m.alertmanager.URL+"/api/v2/silences", "application/json", strings.NewReader(silence))
	e.Must(err)
	e.Must(response.Body.Close())
	e.Must(harness.Want(response.StatusCode == http.StatusOK, "the silence was answered %s", response.Status))
	outageHoldsTheSecondNode(e, "paged", m.alertmanager)
}

func outageHoldsTheSecondNode(e *harness.Env, pool string, server *cluster.Server) {
	e.T.Helper()
	e.AwaitGone(pool + "-1")
	server.Kill()
	e.MakeDue(pool + "-2")
	e.ExpectBlocked(pool+"-2", "Gate", "connection refused")
}

// failsClosed takes a gate that would let rotation go on, if only its server answered.
func failsClosed(e *harness.Env, pool string, server *cluster.Server, gate string) {
	e.AddNodes(pool, 2)
	e.MakeDue(pool + "-1")
	e.Policy(pool, gates(gate))
	e.ExpectBlocked(pool+"-1", "Gate", "401", "secretRef")

	e.Must(server.Freeze())
	e.AddSecret(pool, map[string]string{"username": account.Username, "password": account.Password})
	e.Policy(pool, harness.NoReplacement, asksAgain, gates(gate+", secretRef: {name: "+pool+"}"))
	e.ExpectBlocked(pool+"-1", "Gate", "no answer within")
	e.Must(server.Thaw())
	outageHoldsTheSecondNode(e, pool, server)
}

func (m monitoring) askedOnlyWhenNeeded(e *harness.Env) {
	relay := startRelay(e, m.prometheus)
	unasked := func() error {
		return harness.Want(relay.begun.Load() == 0, "it was asked %d times", relay.begun.Load())
	}
	gate := gates(queryGate(relay.url, "vector(0) > 1"))
	e.AddNodes("lazy", 1)
	e.Policy("lazy", gate)
	e.Holds("the gate is not asked while no node is due", unasked)
	e.CloseWindow("lazy")
	e.Policy("lazy", gate, "windows: [lazy]")
	e.Settle()
	e.MakeDue("lazy-1")
	e.AwaitReason("lazy-1", "WindowClosed")
	e.Holds("the gate is not asked while the window is closed", unasked)

	e.OpenWindow("lazy")
	e.AwaitGone("lazy-1")
	if unasked() == nil {
		e.T.Error("the node went, and the gate was never asked")
	}
}

func hungGateLetsAPauseThrough(e *harness.Env) {
	server := startAlertmanager(e, cluster.Alertmanager{})
	relay := startRelay(e, server)
	e.Must(server.Freeze())
	e.AddNodes("hung", 1)
	e.Rotate("hung", gates(alertGate(relay.url, "Any")))

	// On a busy machine a question can time out first by chance, so this tries again. It never passes if a pause waits for one.
	e.Eventually("a pause is acknowledged while a question hangs", func() error {
		ended := relay.ended.Load()
		if relay.begun.Load() == ended {
			return fmt.Errorf("no question hangs, after %d", ended)
		}
		defer e.Delete(harness.Named[v1alpha1.DisruptionPause]("hung"))
		e.Pause("hung", "hung")
		return harness.Want(relay.ended.Load() == ended, "the question ended first")
	})
	e.Must(e.Untouched("hung")())
}
