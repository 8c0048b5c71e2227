package forecast

import (
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// rotationTime is how long a policy's rotations take.
type rotationTime struct {
	duration time.Duration
	source   TimeSource
}

// rotationTimeOf takes the flag if it is set, else the policy's history, else its estimate.
func rotationTimeOf(s *snapshot.Snapshot, p *policy.NodePolicy, flag time.Duration) rotationTime {
	if flag > 0 {
		return rotationTime{duration: max(flag, nodeplan.MinRotationTime), source: FromFlag}
	}
	duration, fromHistory := nodeplan.RotationTime(s, p)
	if fromHistory {
		return rotationTime{duration: duration, source: FromHistory}
	}
	return rotationTime{duration: duration, source: FromEstimate}
}
