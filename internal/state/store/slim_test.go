package store

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

func fillAtRandom(object client.Object, seed int64) {
	randfill.NewWithSeed(seed).NilChance(0.1).NumElements(1, 2).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(c.Int63n(1000), resource.DecimalSI)
		},
		func(list *corev1.ResourceList, c randfill.Continue) {
			*list = corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(c.Int63n(1000), resource.DecimalSI)}
		},
		func(policy *corev1.ContainerRestartPolicy, _ randfill.Continue) {
			*policy = corev1.ContainerRestartPolicyAlways
		},
		func(phase *corev1.PodPhase, c randfill.Continue) {
			*phase = []corev1.PodPhase{corev1.PodRunning, corev1.PodFailed}[c.Intn(2)]
		},
	).Fill(object)
	pod, isPod := object.(*corev1.Pod)
	if !isPod {
		return
	}
	pod.CreationTimestamp = metav1.Unix(1, 0)
	for i := range pod.ManagedFields {
		pod.ManagedFields[i].Subresource = "status"
	}
	for i := range min(len(pod.Spec.Containers), len(pod.Status.ContainerStatuses)) {
		pod.Status.ContainerStatuses[i].Name = pod.Spec.Containers[i].Name
	}
}

// readAnnotationsSample has one annotation under each prefix that a snapshot reads.
var readAnnotationsSample = map[string]string{
	v1alpha1.AnnotationWindow:      "team",
	v1alpha1.AnnotationRunOnNode:   "true",
	snapshot.KarpenterDoNotDisrupt: "true",
	snapshot.SafeToEvict:           "true",
	snapshot.ScaleDownDisabled:     "true",
	corev1.MirrorPodAnnotationKey:  "hash",
	"cluster.x-k8s.io/machine":     "machine",
}

func marshal(t *testing.T, object runtime.Object) []byte {
	t.Helper()
	data, err := object.(interface{ Marshal() ([]byte, error) }).Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// records gives what a snapshot holds once it has the object.
func records(object client.Object, now time.Time) any {
	if pod, isPod := object.(*corev1.Pod); isPod {
		return snapshot.NewPod(pod, now)
	}
	snap := snapshot.New(now)
	snap.Put(object, now)
	return snap
}

// If a snapshot comes to read another field, this fails until the kind's filter keeps it.
func TestAFilteredObjectGivesTheSameRecord(t *testing.T) {
	now := time.Now()
	for _, r := range resources() {
		if r.filter == nil {
			continue
		}
		for seed := range int64(100) {
			sent := r.newObject()
			fillAtRandom(sent, seed)
			annotations := maps.Clone(readAnnotationsSample)
			annotations["example.com/unread"] = "text"
			sent.SetAnnotations(annotations)
			data := marshal(t, sent)

			full := r.newObject().(protobufObject)
			slim, err := newObjectDecoder(r).fromProtobuf(data)
			if err := errors.Join(err, full.Unmarshal(data)); err != nil {
				t.Fatalf("%s, seed %d: %v", r.kind, seed, err)
			}
			if got, want := records(slim, now), records(full, now); !reflect.DeepEqual(got, want) {
				t.Fatalf("%s, seed %d:\ngot  %+v\nwant %+v", r.kind, seed, got, want)
			}
			if got := slim.GetAnnotations(); !maps.Equal(got, readAnnotationsSample) {
				t.Fatalf("%s, seed %d: the annotations are %v", r.kind, seed, got)
			}
		}
	}
}

func TestABrokenPodIsAnError(t *testing.T) {
	pod := &corev1.Pod{}
	fillAtRandom(pod, 1)
	data := marshal(t, pod)
	if _, err := newObjectDecoder(resourceNamed("Pod")).fromProtobuf(data[:len(data)-1]); err == nil {
		t.Error("a pod that was cut short was read")
	}
}

func resourceNamed(kind string) apiResource {
	all := resources()
	return all[slices.IndexFunc(all, func(r apiResource) bool { return r.kind == kind })]
}
