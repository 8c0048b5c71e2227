package gate

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

// idle.after is sampled every usualStep. The step is shorter where that would give fewer than minPoints,
// and longer where it would give more than maxPoints.
const (
	usualStep = time.Minute
	minPoints = 60
	maxPoints = 2000
)

// Activity says for each pod whether it was active within idle.after. A pod that was not, but whose
// series has a gap, is left out: missing data never means idle.
func (a *Asker) Activity(ctx context.Context, idle *policy.Idle, now time.Time) (active map[types.NamespacedName]bool, problem string) {
	// Versions of Prometheus differ on whether a range includes a point that lies exactly at its start.
	// Points lie on whole seconds, so a range that is a millisecond off has the same number in all versions.
	at := now.Truncate(time.Second).Add(time.Millisecond)

	active = map[types.NamespacedName]bool{}
	problem = a.withConnection(ctx, idle.Query.SecretRef, activityLimits, func(ctx context.Context, conn *connection) error {
		for _, q := range activityQueries(idle) {
			vector, err := query(ctx, conn, idle.Query.URL, q.text, at)
			if err != nil {
				return err
			}
			for _, sample := range vector {
				pod := types.NamespacedName{Namespace: string(sample.Metric["namespace"]), Name: string(sample.Metric["pod"])}
				active[pod] = q.meansActive
			}
		}
		return nil
	})
	if problem != "" {
		return nil, problem
	}
	return active, ""
}

// activityQuery finds some pods, and says what that shows about them.
type activityQuery struct {
	text        string
	meansActive bool
}

// activityQueries gives the queries in the order in which to ask them. A later one overrules an earlier one.
func activityQueries(idle *policy.Idle) []activityQuery {
	step := min(idle.After/minPoints, usualStep)
	step = max(step, idle.After/maxPoints, time.Second).Truncate(time.Second)
	points := (idle.After + step - 1) / step
	rangeSeconds := int64((points * step).Seconds())

	// The user's query may end in a comment, which the line break closes.
	usersQuery := idle.Query.Query + "\n"
	// The comparison with 0 drops NaN and negative values.
	samples := fmt.Sprintf("(max by (namespace, pod) ((%s) >= 0))[%ds:%ds]", usersQuery, rangeSeconds, int64(step.Seconds()))
	return []activityQuery{
		// The pods that have a value at every step.
		{text: fmt.Sprintf("count_over_time(%s) >= %d", samples, int64(points))},
		// Those that were active at some step.
		{text: fmt.Sprintf("max_over_time(%s) > %g", samples, idle.Threshold), meansActive: true},
		// Those that have become active since the last step.
		{text: fmt.Sprintf("max by (namespace, pod) (%s) > %g", usersQuery, idle.Threshold), meansActive: true},
	}
}
