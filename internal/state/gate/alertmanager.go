package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// askAlertmanager says why the gate holds, or gives "". It asks for the uptime after the alerts, so that a
// restart between the two requests holds the gate too.
func askAlertmanager(ctx context.Context, conn *connection, gate *v1alpha1.AlertmanagerGate) (string, error) {
	alertsAskedAt := time.Now()
	firing, err := firingAlerts(ctx, conn, gate)
	if err != nil {
		return "", err
	}
	if len(firing) > 0 {
		return "alerts are firing: " + conn.redact(policy.FirstFew(firing)), nil
	}
	return recentStart(ctx, conn, gate, alertsAskedAt)
}

// firingAlerts names the alerts that are firing. It leaves the matching, the silences and the inhibitions to
// Alertmanager itself.
func firingAlerts(ctx context.Context, conn *connection, gate *v1alpha1.AlertmanagerGate) ([]string, error) {
	filter := url.Values{
		"active":      {"true"},
		"unprocessed": {"true"},
		"silenced":    {"false"},
		"inhibited":   {"false"},
		"filter":      gate.Matchers,
	}
	body, _, err := get(ctx, conn, gate.URL, "/api/v2/alerts?"+filter.Encode())
	if err != nil {
		return nil, err
	}
	var alerts []struct {
		Labels map[string]string `json:"labels"`
	}
	if err := json.Unmarshal(body, &alerts); err != nil || alerts == nil {
		return nil, errors.New("it is not a list of alerts; check the URL")
	}
	var names []string
	for _, alert := range alerts {
		names = append(names, alert.Labels["alertname"])
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// get gives the body and the headers of a successful response.
func get(ctx context.Context, conn *connection, server v1alpha1.URL, path string) ([]byte, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimRight(string(server), "/")+path, nil)
	if err != nil {
		return nil, nil, err
	}
	response, err := conn.client.Do(request)
	if err != nil {
		return nil, nil, withoutURL(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("%s: %s", describeStatus(response), excerpt(conn.redact(string(body))))
	}
	return body, response.Header, nil
}

// excerpt gives the beginning of a response's body, on one line.
func excerpt(body string) string {
	const maxBytesRead, maxCharacters = 1024, 200
	beginning := body[:min(len(body), maxBytesRead)]
	oneLine := strings.Join(strings.Fields(beginning), " ")
	return fmt.Sprintf("%.*s", maxCharacters, oneLine)
}
