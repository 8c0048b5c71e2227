package retire

import (
	"context"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/rotation/marks"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// PastRecall reports whether the node shows that it is going, in a way that Ebbtide cannot take back.
func PastRecall(node *snapshot.Node) bool {
	if node.Removal() != "" {
		return true
	}
	if node.Retirement == nil {
		return false
	}
	method := Describe(node.Retirement.Method)
	if method.MayReboot && node.RebootedSince(node.Retirement.BootID) {
		return !node.Ready // The reboot is over once it is Ready again.
	}
	// A node that has gone NotReady since the request is probably being acted on.
	return !method.Recallable || !node.Ready
}

// Hold is why a node whose rotation has stopped must stay cordoned.
type Hold struct {
	// Why is "" if the node may be handed back.
	Why string
	// Until is when the hold ends by itself. It is zero if it doesn't.
	Until time.Time
	// RequestedAt is set if a request was to be sent then, and there is no trace of it. It may still be on its way.
	RequestedAt time.Time
	// Announce is what the node's mark should say from now on, or nil if that is unchanged.
	Announce *snapshot.Retirement
}

// FindHold is PastRecall with a look at the outside system. That may know of a removal that the node doesn't
// show yet, or that a request was never made. The target's settings are used where the node has no mark.
func (r *Retirer) FindHold(ctx context.Context, target Target, now time.Time) (Hold, error) {
	node := snapshot.NewNode(target.Node)
	switch {
	case node.Removal() != "":
		return Hold{Why: "the node " + node.Removal()}, nil
	case node.Retirement == nil:
		return r.holdIfOthersDeleted(ctx, target, node, now), nil
	case !PastRecall(node):
		return Hold{}, nil
	}

	// The policy may have changed, so the node's mark says what was asked for. No Job is to be built.
	target.Settings.Method = node.Retirement.Method
	target.Settings.KubeconfigSecret = node.Retirement.KubeconfigSecret
	target.Settings.CronJob = ""
	progress, err := r.Inspect(ctx, target)
	if err != nil {
		return Hold{}, err
	}
	method := Describe(node.Retirement.Method)
	requested := progress.State != NotBegun && progress.State != Impossible
	rebooted := node.RebootedSince(node.Retirement.BootID)
	switch {
	case progress.State == Underway:
		return Hold{Why: progress.Message}, nil
	case method.MayReboot && !node.Ready && (requested || rebooted):
		return Hold{Why: "the node has gone NotReady since its retirement was asked for"}, nil
	case progress.State == Done || progress.State == Failed:
		return holdAfterJob(target, node, now), nil
	case !method.Fenced:
		return Hold{RequestedAt: node.Retirement.At}, nil
	}
	return Hold{}, nil
}

// holdIfOthersDeleted finds a Machine or NodeClaim that someone else has deleted, which its node may not show yet.
// If that cannot be read, the node is handed back: a pause must not depend on another cluster.
func (r *Retirer) holdIfOthersDeleted(ctx context.Context, target Target, node *snapshot.Node, now time.Time) Hold {
	if !Describe(target.Settings.Method).othersMayDelete {
		return Hold{}
	}
	progress, err := r.Inspect(ctx, target)
	if err != nil || progress.State != Underway {
		return Hold{}
	}
	// The mark keeps the hold after the object has gone, when nothing else would show the deletion.
	return Hold{Why: progress.Message, Announce: Announcement(target.Settings, node, now)}
}

// holdAfterJob keeps the node cordoned for retire.timeout after its Job has ended. A Job can fail after
// its request was accepted, so even then the machine may be about to go. A person's uncordon ends the hold.
func holdAfterJob(target Target, node *snapshot.Node, now time.Time) Hold {
	ended := node.Retirement.JobEndedAt
	if ended.IsZero() {
		ended = now
	}
	until := ended.Add(target.Settings.Timeout)
	if !now.Before(until) || !marks.StillCordoned(target.Node) {
		return Hold{}
	}
	return Hold{
		Why:      "its retire Job may have had the machine ended or rebooted, which can take until " + until.UTC().Format(time.RFC3339),
		Until:    until,
		Announce: WithJobEnd(node, now),
	}
}

// Announcement gives the mark for a node whose retirement may begin now.
func Announcement(settings policy.Retire, node *snapshot.Node, now time.Time) *snapshot.Retirement {
	return &snapshot.Retirement{Method: settings.Method, KubeconfigSecret: settings.KubeconfigSecret, BootID: node.BootID, At: now.UTC()}
}

// WithJobEnd gives the node's mark with the time at which its Job ended, or nil if the mark needs no change.
func WithJobEnd(node *snapshot.Node, now time.Time) *snapshot.Retirement {
	if node.Retirement == nil || !node.Retirement.JobEndedAt.IsZero() {
		return nil
	}
	updated := *node.Retirement
	updated.JobEndedAt = now.UTC()
	return &updated
}
