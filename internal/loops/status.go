package loops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/backoff"
	"github.com/ebbtide-dev/ebbtide/internal/guard"
)

const (
	// statusInterval is the least time between two writes for one generation of an object.
	statusInterval = time.Second
	// statusWorkers leaves some for a pause, and for other tenants, while a few writes are slow or hang.
	statusWorkers = 8

	// statusPatch applies only to the object and the spec that the status was worked out for. A
	// resourceVersion would ensure that too, but would conflict with our own last write until the cache had it.
	statusPatch = `[{"op":"test","path":"/metadata/uid","value":%q},` +
		`{"op":"test","path":"/metadata/generation","value":%d},` +
		`{"op":"add","path":"/status","value":%s}]`
)

var statusBackoff = backoff.Limits{First: minBackoff, Longest: maxBackoff}

// statusWriter writes the status of windows, policies and pauses when it changes. It has loops of its
// own, so that a thousand statuses never delay a planner. Their keys are UIDs.
type statusWriter struct {
	*shared
	// Namespaced policies have their own queue, so that they never delay the acknowledgement of a pause.
	clusterLoop, tenantLoop *Loop

	mu      sync.Mutex
	entries map[types.UID]*statusEntry
}

// statusEntry is the status that one object should have, and the one that it has.
type statusEntry struct {
	// reporter is the loop that works out this status.
	reporter *Loop
	object   client.Object

	// wanted is the JSON of the status that was last submitted, and conditions are its conditions.
	wanted     []byte
	conditions []metav1.Condition

	// written is the JSON of the status that the API server has. It is nil if that is not known.
	written           []byte
	writtenAt         time.Time
	writtenGeneration int64
	// stored is the latest version of the object that is known, from the answer to our write or from the cache.
	stored storedStatus

	// overwritten is set while the only reason to write is that someone else has replaced our status.
	overwritten bool
	// failures is the wait after a write that failed, and corrections that after one which put a status right.
	failures, corrections backoff.Delay
}

func (e *statusEntry) upToDate() bool { return bytes.Equal(e.wanted, e.written) }

// wait gives how long the next write must wait. Unless it is a retry or a correction, it does not wait where
// someone is likely to be waiting for the status: for a pause, and after an edit.
func (e *statusEntry) wait(now time.Time) time.Duration {
	wait := e.failures.Left(now)
	if e.overwritten {
		wait = max(wait, e.corrections.Left(now))
	}
	_, isPause := e.object.(*v1alpha1.DisruptionPause)
	if isPause || e.writtenGeneration != e.object.GetGeneration() {
		return wait
	}
	return max(wait, e.writtenAt.Add(statusInterval).Sub(now))
}

func newStatusWriter(common *shared) *statusWriter {
	w := &statusWriter{shared: common, entries: map[types.UID]*statusEntry{}}
	w.clusterLoop = &Loop{Name: "status", Workers: statusWorkers, initialKeys: w.keys, reconcile: w.reconcile}
	w.tenantLoop = &Loop{Name: "tenant-status", Workers: statusWorkers, initialKeys: w.keys, reconcile: w.reconcile}
	return w
}

func (w *statusWriter) keys() (uids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for uid := range w.entries {
		uids = append(uids, string(uid))
	}
	return uids
}

func (w *statusWriter) loopFor(namespace string) *Loop {
	if namespace == "" {
		return w.clusterLoop
	}
	return w.tenantLoop
}

func (w *statusWriter) reconcile(ctx context.Context, uid string) (time.Duration, error) {
	// 1. Read. The request is made from a copy, since a newer status may be submitted meanwhile.
	if entry, copied := w.lookUp(types.UID(uid)); entry != nil {
		w.compareWithCache(entry, copied.object)
	}
	entry, sent := w.lookUp(types.UID(uid))

	// 2. Decide.
	if entry == nil || sent.upToDate() {
		return 0, nil
	}
	if wait := sent.wait(w.Clock.Now()); wait > 0 {
		return wait, nil
	}

	// 3. Act.
	stored, err := w.patch(ctx, sent.object, sent.wanted)

	// 4. Record what the API server now has.
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.Clock.Now()
	if err != nil {
		entry.written = nil // A write that failed may have been committed all the same.
		entry.failures.Grow(statusBackoff, now)
		// If the object was deleted or edited, that change replaces this status. But a refusal can have the same code.
		if apierrors.IsNotFound(err) || isFailedPatchTest(err) {
			err = nil
		}
		return entry.failures.Left(now), err
	}
	entry.recordWrite(sent, stored, now)
	if entry.upToDate() {
		return 0, nil
	}
	return requeueNow, nil
}

// recordWrite takes the copy of the entry from which a write was made, and the answer to it.
func (e *statusEntry) recordWrite(sent statusEntry, stored storedStatus, now time.Time) {
	e.written = sent.wanted
	e.writtenAt = now
	e.writtenGeneration = sent.object.GetGeneration()
	e.stored = stored
	e.overwritten = false
	e.failures.Reset()
	if sent.overwritten {
		e.corrections.GrowOrRestart(correctionBackoff, now)
	}
}

// lookUp gives an object's entry, or nil, and a copy of it that can be read without the lock.
func (w *statusWriter) lookUp(uid types.UID) (entry *statusEntry, copied statusEntry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	entry = w.entries[uid]
	if entry != nil {
		copied = *entry
	}
	return entry, copied
}

func (w *statusWriter) patch(ctx context.Context, object client.Object, status []byte) (storedStatus, error) {
	patch := fmt.Appendf(nil, statusPatch, object.GetUID(), object.GetGeneration(), status)
	// The client decodes the response into the object that it is given. That must not be the snapshot's, nor
	// have a status, whose fields would stay where the response leaves them out.
	target := reflect.New(reflect.TypeOf(object).Elem()).Interface().(client.Object)
	target.SetNamespace(object.GetNamespace())
	target.SetName(object.GetName())
	ctx, cancel := context.WithTimeout(ctx, guard.RequestTimeout)
	defer cancel()
	err := w.Client.Status().Patch(ctx, target, client.RawPatch(types.JSONPatchType, patch))
	return statusOf(target), err
}

// isFailedPatchTest reports whether a "test" operation of the patch failed. The API server answers
// Invalid both to that and to a status that breaks the schema, but lists causes only for the second.
func isFailedPatchTest(err error) bool {
	var response apierrors.APIStatus
	if !errors.As(err, &response) || !apierrors.IsInvalid(err) {
		return false
	}
	details := response.Status().Details
	return details == nil || len(details.Causes) == 0
}
