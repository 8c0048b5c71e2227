package loops

import (
	"bytes"
	"regexp"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// A Lease does not stop the request that a deposed leader has already sent. So a status that someone else writes
// is put right. Two live controllers that disagree would then overwrite each other for ever, which this slows down.
var correctionBackoff = backoff.Limits{First: statusInterval, Longest: time.Minute}

// storedStatus is the status of one version of an object.
type storedStatus struct {
	resourceVersion string
	json            []byte
}

func statusOf(object client.Object) storedStatus {
	stored := storedStatus{resourceVersion: object.GetResourceVersion()}
	switch o := object.(type) {
	case *v1alpha1.MaintenanceWindow:
		stored.json = encode(o.Status)
	case *v1alpha1.NodeRotationPolicy:
		stored.json = encode(o.Status)
	case *v1alpha1.PodCleanupPolicy:
		stored.json = encode(o.Status)
	case *v1alpha1.ClusterPodCleanupPolicy:
		stored.json = encode(o.Status)
	case *v1alpha1.DisruptionPause:
		stored.json = encode(o.Status)
	}
	return stored
}

// onChange has an object's status compared with ours after anyone has written to it.
func (w *statusWriter) onChange(change snapshot.Change) {
	if change.Kind == snapshot.StatusChanged {
		w.loopFor(change.Namespace).wake(string(change.Owner), 0)
	}
}

// compareWithCache makes an entry out of date if the cache shows that someone has written another status since we did.
func (w *statusWriter) compareWithCache(entry *statusEntry, object client.Object) {
	w.Cache.Read(func(snap *snapshot.Snapshot) { object = snapshot.Latest(snap, object) })
	cached := statusOf(object)

	w.mu.Lock()
	defer w.mu.Unlock()
	known := entry.stored
	if snapshot.LaterVersion(known.resourceVersion, cached.resourceVersion) == known.resourceVersion {
		return
	}
	entry.stored = cached
	// The comparison is with what the API server made of our write, which an old CRD or a webhook may have altered.
	if entry.written != nil && !sameExceptTransitionTimes(cached.json, known.json) {
		entry.written = cached.json
		entry.overwritten = true
		if sameExceptTransitionTimes(cached.json, entry.wanted) {
			entry.written = entry.wanted
			entry.overwritten = false
		}
	}
}

var transitionTime = regexp.MustCompile(`"lastTransitionTime":"[^"]*"`)

// sameExceptTransitionTimes is true of two controllers that agree. Each has its own times for when it saw a condition change.
func sameExceptTransitionTimes(a, b []byte) bool {
	return bytes.Equal(a, b) || bytes.Equal(transitionTime.ReplaceAll(a, nil), transitionTime.ReplaceAll(b, nil))
}
