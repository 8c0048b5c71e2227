package planning_test

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

func restartedAlertmanagerHolds(e *harness.Env) {
	server := startAlertmanager(e, cluster.Alertmanager{})
	gateWith := func(fields string) string {
		return gates(fmt.Sprintf("name: pages, alertmanager: {url: %q, %s}", server.URL, fields))
	}
	alert := fmt.Sprintf(`[{"labels": {"alertname": "Outage"}, "endsAt": %s}]`, harness.Quoted(harness.In(time.Hour)))
	response, err := http.Post(server.URL+"/api/v2/alerts", "application/json", strings.NewReader(alert))
	e.Must(err)
	e.Must(response.Body.Close())
	awaitDelivered(e, server, "Outage", "active")
	e.AddNodes("restart", 1)
	e.Rotate("restart", gateWith(""))
	e.ExpectBlocked("restart-1", "Gate", "firing: Outage")

	restarted := time.Now()
	e.Must(e.RestartServer(e.T.Context(), server))
	e.ExpectBlocked("restart-1", "Gate", "Alertmanager started at", "is left of alertmanager.minUptime (2m30s)")

	// This ends after the edit however long the steps above took.
	minUptime := (time.Since(restarted) + 4*time.Second).Round(time.Second)
	e.Policy("restart", gateWith("minUptime: "+minUptime.String()))
	e.AwaitGone("restart-1")
	e.Must(e.Destructive().On("restart-1").Before(restarted.Add(minUptime)).None())
}
