package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
)

// query evaluates at that time, or at the server's own if it is zero.
func query(ctx context.Context, conn *connection, server v1alpha1.URL, text string, at time.Time) (model.Vector, error) {
	apiClient, err := api.NewClient(api.Config{Address: string(server), Client: conn.client})
	if err != nil {
		return nil, err
	}
	value, warnings, err := promv1.NewAPI(apiClient).Query(ctx, text, at)
	if refusal, ok := errors.AsType[*promv1.Error](err); ok {
		// The parser's message quotes a piece of the body, which may end in the middle of a secret.
		if refusal.Type == promv1.ErrBadResponse {
			return nil, errors.New("it is not what Prometheus answers; check the URL")
		}
		return nil, errors.New(conn.redact(refusal.Error()))
	}
	if err != nil {
		return nil, err
	}
	// Thanos and its like report a partial answer this way.
	if len(warnings) > 0 {
		return nil, errors.New("it came with a warning: " + conn.redact(warnings[0]))
	}
	vector, ok := value.(model.Vector)
	if !ok {
		return nil, errors.New("the query must give an instant vector")
	}
	return vector, nil
}

// askPrometheus describes the series that the gate's query returns, or gives "". It leaves their values
// out, or status would change with every sample.
func askPrometheus(ctx context.Context, conn *connection, gate *v1alpha1.PrometheusGate) (string, error) {
	vector, err := query(ctx, conn, gate.URL, gate.Query, time.Time{})
	if err != nil || len(vector) == 0 {
		return "", err
	}
	first := slices.MinFunc(vector, func(a, b *model.Sample) int {
		return strings.Compare(a.Metric.String(), b.Metric.String())
	})
	return fmt.Sprintf("the query returns %d series, such as %s", len(vector), conn.redact(first.Metric.String())), nil
}
