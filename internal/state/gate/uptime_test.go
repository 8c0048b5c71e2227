package gate_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// upFor answers as an Alertmanager that has run that long, and whose clock is off by the skew.
func upFor(uptime, skew time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		now := time.Now().Add(skew).UTC().Truncate(time.Second)
		w.Header().Set("Date", now.Format(http.TimeFormat))
		answering(200, fmt.Sprintf(`{"uptime": %q}`, now.Add(-uptime).Format(time.RFC3339Nano)))(w, r)
	}
}

func askAlertmanager(t *testing.T, minUptime v1alpha1.GateDuration, alerts, status http.HandlerFunc) string {
	mux := http.NewServeMux()
	mux.Handle("/api/v2/alerts", alerts)
	mux.Handle("/api/v2/status", status)
	return ask(t, v1alpha1.Gate{Alertmanager: &v1alpha1.AlertmanagerGate{URL: v1alpha1.URL(serve(t, mux.ServeHTTP)), MinUptime: minUptime}})
}

func TestAnAlertmanagerThatHasJustStartedHolds(t *testing.T) {
	const cure = "set alertmanager.minUptime: 0s"
	grafana := answering(200, `{"uptime": null, "versionInfo": {"version": "N/A"}}`)
	withoutDate := func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Date"] = nil
		answering(200, fmt.Sprintf(`{"uptime": %q}`, time.Now().Add(-time.Hour).Format(time.RFC3339)))(w, r)
	}
	for _, c := range []struct {
		name      string
		minUptime v1alpha1.GateDuration
		status    http.HandlerFunc
		want      string
	}{
		{"just started", "", upFor(10*time.Second, 0), "at most 2m30s is left of alertmanager.minUptime (2m30s)"},
		{"nearly there", "", upFor(140*time.Second, 0), "at most 30s is left"},
		{"long enough", "", upFor(3*time.Minute, 0), ""},
		{"just started, with its clock behind", "", upFor(10*time.Second, -time.Hour), "at most 2m30s is left"},
		{"long enough, with its clock ahead", "", upFor(3*time.Minute, time.Hour), ""},
		{"no Date", "", withoutDate, ""},
		{"a longer wait", "10m", upFor(190*time.Second, 0), "at most 7m is left"},
		{"no wait", "0s", answering(404, ""), ""},
		{"no status", "", answering(404, ""), cure},
		{"a status that is refused", "", answering(403, ""), cure},
		{"a page for a status", "", answering(200, "<html></html>"), cure},
		{"a status with no uptime", "", answering(200, "{}"), cure},
		{"Grafana", "", grafana, ""},
		{"Grafana, if the gate asks for an uptime", "1m", grafana, cure},
	} {
		t.Run(c.name, func(t *testing.T) {
			checkProblem(t, askAlertmanager(t, c.minUptime, answering(200, noAlerts), c.status), c.want)
		})
	}
}

func TestARestartJustBeforeTheAlertsAreListedHolds(t *testing.T) {
	var uptime atomic.Int64
	uptime.Store(int64(time.Hour))
	alerts := func(w http.ResponseWriter, r *http.Request) {
		uptime.Store(0)
		answering(200, noAlerts)(w, r)
	}
	status := func(w http.ResponseWriter, r *http.Request) { upFor(time.Duration(uptime.Load()), 0)(w, r) }
	checkProblem(t, askAlertmanager(t, "", alerts, status), "Alertmanager started at")
}

func TestTheUptimeCountsFromWhenTheAlertsWereAskedFor(t *testing.T) {
	checkProblem(t, askAlertmanager(t, "1m", answering(200, noAlerts), upFor(time.Minute, 0)), "Alertmanager started at")
}

// A Service picks a replica for each connection.
func TestTheUptimeIsThatOfTheReplicaThatListedTheAlerts(t *testing.T) {
	var listedOn sync.Map
	alerts := func(w http.ResponseWriter, r *http.Request) {
		listedOn.Store(r.RemoteAddr, true)
		answering(200, noAlerts)(w, r)
	}
	status := func(w http.ResponseWriter, r *http.Request) {
		uptime := time.Hour
		if _, same := listedOn.Load(r.RemoteAddr); same {
			uptime = 0
		}
		upFor(uptime, 0)(w, r)
	}
	checkProblem(t, askAlertmanager(t, "", alerts, status), "Alertmanager started at")
}
