package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/schedule"
)

const (
	// countdownStep rounds up the time that is left, so that status is not rewritten with every answer.
	countdownStep = 30 * time.Second
	// grafanaVersion is the version that Grafana's built-in Alertmanager reports. It reports no uptime.
	grafanaVersion = "N/A"
)

// alertmanagerStatus is the part of /api/v2/status that is read.
type alertmanagerStatus struct {
	// StartedAt is called uptime, but is a moment on the server's clock.
	StartedAt   time.Time `json:"uptime"`
	VersionInfo struct {
		Version string `json:"version"`
	} `json:"versionInfo"`

	// answeredAt is when the server answered, on its own clock if it said.
	answeredAt time.Time
}

// recentStart says that Alertmanager had not run for minUptime when it was asked for its alerts, or gives "".
// It keeps no alerts across a restart, so until Prometheus has sent them again an empty list shows nothing.
func recentStart(ctx context.Context, conn *connection, gate *v1alpha1.AlertmanagerGate, alertsAskedAt time.Time) (string, error) {
	minUptime, err := policy.MinUptime(gate)
	if err != nil || minUptime == 0 {
		return "", err
	}
	status, err := readStatus(ctx, conn, gate.URL)
	if err != nil {
		return "", unknownUptime(err)
	}
	if status.StartedAt.IsZero() {
		// No wait would ever end for Grafana, so it is held only if the gate itself asks for an uptime.
		if status.VersionInfo.Version == grafanaVersion && gate.MinUptime == "" {
			return "", nil
		}
		return "", unknownUptime(errors.New("it has none"))
	}

	uptime := status.answeredAt.Sub(status.StartedAt) - time.Since(alertsAskedAt)
	if uptime >= minUptime {
		return "", nil
	}
	left := (minUptime - uptime + countdownStep - 1).Truncate(countdownStep)
	return fmt.Sprintf("Alertmanager started at %s, and Prometheus may not have sent it the alerts again; at most %s is left of alertmanager.minUptime (%s)",
		status.StartedAt.UTC().Format(time.RFC3339), schedule.FormatDuration(left), schedule.FormatDuration(minUptime)), nil
}

func readStatus(ctx context.Context, conn *connection, server v1alpha1.URL) (alertmanagerStatus, error) {
	var status alertmanagerStatus
	body, headers, err := get(ctx, conn, server, "/api/v2/status")
	if err != nil {
		return status, err
	}
	if err := json.Unmarshal(body, &status); err != nil {
		return status, errors.New("it is not Alertmanager's status")
	}
	status.answeredAt, err = http.ParseTime(headers.Get("Date"))
	if err != nil {
		status.answeredAt = time.Now()
	}
	return status, nil
}

func unknownUptime(cause error) error {
	return fmt.Errorf("reading the uptime from /api/v2/status: %w; to do without it, set alertmanager.minUptime: 0s", cause)
}
