package main

import (
	"errors"
	"reflect"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/internal/plan/nodeplan"
	"github.com/ebbtide-dev/ebbtide/internal/state/snapshot"
)

// kept keeps the benchmark's snapshot alive until -memprofile is written.
var kept *snapshot.Snapshot

// BenchmarkFullFleet needs no cluster. It reports the live heap of the full fleet's snapshot, and times a planning pass.
func BenchmarkFullFleet(b *testing.B) {
	f := fleet{scale: scales["full"], templates: &templates{node: &corev1.Node{}, pod: &corev1.Pod{}}}
	if err := errors.Join(yaml.Unmarshal(nodeManifest, f.node), yaml.Unmarshal(podManifest, f.pod)); err != nil {
		b.Fatal(err)
	}
	now := time.Now()
	before := liveHeap()
	kept = newSnapshot(func(yield func(client.Object) bool) {
		for object := range f.objects(0) {
			if !yield(decoded(b, object)) {
				return
			}
		}
	}, now)
	nodeplan.Decide(kept, now) // The first pass fills the snapshot's caches.
	size := liveHeap() - before

	b.ReportAllocs()
	for b.Loop() {
		nodeplan.Decide(kept, now)
	}
	b.ReportMetric(size/(1<<20), "live-MiB")
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

type protobufObject interface {
	client.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// decoded gives a copy that shares no string with any other object, like one from the API server.
func decoded(b *testing.B, object client.Object) client.Object {
	data, err := object.(protobufObject).Marshal()
	fresh := reflect.New(reflect.TypeOf(object).Elem()).Interface().(protobufObject)
	if err := errors.Join(err, fresh.Unmarshal(data)); err != nil {
		b.Fatal(err)
	}
	return fresh
}
