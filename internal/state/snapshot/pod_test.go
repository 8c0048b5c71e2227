package snapshot

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

func at(clock string) time.Time {
	t, _ := time.Parse(time.DateTime, "2027-01-04 "+clock)
	return t
}

// from lays the members of YAML flow mappings over an object.
func from[T policy.Object](t *testing.T, object T, layers ...string) T {
	t.Helper()
	for _, layer := range layers {
		if err := yaml.UnmarshalStrict([]byte("{"+layer+"}"), object); err != nil {
			t.Fatal(err)
		}
	}
	return object
}

const failedPod = `metadata: {namespace: shop, name: x, uid: x, creationTimestamp: "2027-01-04T01:00:00Z"},
	spec: {containers: [{name: a}, {name: b}]},
	status: {phase: Failed, conditions: [{type: Ready, status: "False", lastTransitionTime: "2027-01-04T01:00:00Z"}]}`

func TestFinishTime(t *testing.T) {
	ended := func(clock string) string {
		return `{state: {terminated: {finishedAt: "2027-01-04T` + clock + `:00Z"}}}`
	}
	containers := func(each ...string) string { return "status: {containerStatuses: [" + strings.Join(each, ", ") + "]}" }
	const written = `metadata: {managedFields: [
		{subresource: status, time: "2027-01-04T05:00:00Z"}, {subresource: status, time: "2027-01-04T04:00:00Z"}, {time: "2027-01-04T06:00:00Z"}]}`
	const lastWrite, firstSeen = "05:00:01", "10:00:00"
	for name, row := range map[string]struct{ status, meta, want string }{
		"the last container's":          {containers(ended("03:00"), ended("02:00")), written, "03:00:00"},
		"a sidecar that outlives them":  {containers(ended("02:00"), ended("02:00")), "status: {initContainerStatuses: [" + ended("03:00") + "]}", "03:00:00"},
		"rejected, with no containers":  {"", written, lastWrite},
		"one container has no status":   {containers(ended("02:00")), written, lastWrite},
		"ContainerStatusUnknown":        {containers(ended("02:00"), "{state: {terminated: {reason: ContainerStatusUnknown}}}"), written, lastWrite},
		"one never ended":               {containers(ended("02:00"), "{state: {running: {}}}"), written, lastWrite},
		"before the pod's creation":     {containers(ended("02:00"), ended("00:30")), written, lastWrite},
		"the epoch":                     {containers(ended("02:00"), `{state: {terminated: {finishedAt: "1970-01-01T00:00:00Z"}}}`), "metadata: {creationTimestamp: null}", firstSeen},
		"nothing but an old condition":  {"", "", firstSeen},
		"a write that is not to status": {"", `metadata: {managedFields: [{time: "2027-01-04T02:00:00Z"}]}`, firstSeen},
		"a write with no time":          {"", "metadata: {managedFields: [{subresource: status}]}", firstSeen},
	} {
		if got := NewPod(from(t, &corev1.Pod{}, failedPod, row.status, row.meta), at(firstSeen)).End.At; !got.Equal(at(row.want)) {
			t.Errorf("%s: got %v, want %s", name, got, row.want)
		}
	}
}

func TestFirstSightSurvivesAnUpdateButNotANewPodOfTheSameName(t *testing.T) {
	for layer, want := range map[string]string{`metadata: {resourceVersion: "2"}`: "10:00:00", "metadata: {uid: other}": "11:00:00"} {
		s := New(at("10:00:00"))
		s.Put(from(t, &corev1.Pod{}, failedPod), at("10:00:00"))
		s.Put(from(t, &corev1.Pod{}, failedPod, layer), at("11:00:00"))
		if got := s.Pod("shop", "x").End.At; !got.Equal(at(want)) {
			t.Errorf("after %s: finished at %v, want %s", layer, got, want)
		}
	}
}

func TestAnUnreadableAnnotationHoldsOnlyItsOwnKindOfWork(t *testing.T) {
	for _, row := range []struct {
		key, value string
		cleanup    bool
	}{
		{"ebbtide.dev/do-not-disrupt", "", false},
		{"ebbtide.dev/ignore-for-empty", "yes", false},
		{"ebbtide.dev/window", "a,b", false},
		{KarpenterDoNotDisrupt, "-5m", false},
		{SafeToEvict, "never", false},
		{"ebbtide.dev/keep", strings.Repeat("x", 9999), true},
		{"ebbtide.dev/ttl-after-finished", "-1h", true},
		{"ebbtide.dev/last-active", "0001-01-01T00:00:00Z", true},
	} {
		object := &corev1.Pod{}
		object.Annotations = map[string]string{row.key: row.value}
		p := NewPod(object, at("10:00:00"))
		said, other := p.Unreadable+p.UnreadableWindow, p.UnreadableCleanup
		if row.cleanup {
			said, other = other, said
		}
		if !strings.Contains(said, row.key) || len(said) > 200 || other != "" {
			t.Errorf("%s: for its own kind %.200q, for the other %.200q", row.key, said, other)
		}
	}
}

func TestPackedLabelsReadAsTheMapDid(t *testing.T) {
	set := map[string]string{"app": "web", "app.kubernetes.io/name": "app", "empty": ""}
	packed := PackLabels(set)
	for _, key := range []string{"app", "app.kubernetes.io/name", "empty", "ap", "name", "web", ""} {
		want, has := set[key]
		if got, ok := packed.Lookup(key); got != want || ok != has {
			t.Errorf("%q: got %q, %t", key, got, ok)
		}
	}
	if !maps.Equal(packed.Unpack(), set) || len(PackLabels(nil).Unpack()) > 0 {
		t.Errorf("unpacked: %v", packed.Unpack())
	}
}

func TestSiblingsShareOneShape(t *testing.T) {
	s := New(at("10:00:00"))
	for name, cpu := range map[string]string{"a": "1", "b": "1", "c": "2"} {
		s.Put(from(t, &corev1.Pod{}, "metadata: {name: "+name+"}, spec: {containers: [{resources: {requests: {cpu: "+cpu+"}}}]}"), s.Since)
	}
	a, b, c := s.Pod("", "a"), s.Pod("", "b"), s.Pod("", "c")
	if a.Shape != b.Shape || a.Placement.Requests["cpu"] != 1000 || c.Placement.Requests["cpu"] != 2000 {
		t.Errorf("shapes %p and %p, requests %v and %v", a.Shape, b.Shape, a.Placement.Requests, c.Placement.Requests)
	}
}

func TestPodsWithLabelsOfTheirOwnShareAllElse(t *testing.T) {
	s := New(at("10:00:00"))
	for _, name := range []string{"a", "b"} {
		s.Put(from(t, &corev1.Pod{}, "metadata: {name: "+name+", labels: {app: report, job-name: job-"+name+"}}",
			"metadata: {ownerReferences: [{kind: Job, name: job-"+name+", uid: uid-"+name+", controller: true}]}"), s.Since)
	}
	a, b := s.Pod("", "a"), s.Pod("", "b")
	if a.Traits != b.Traits || a.Labels.keys != b.Labels.keys {
		t.Errorf("traits %p and %p, keys %v and %v", a.Traits, b.Traits, a.Labels.keys, b.Labels.keys)
	}
	if want := (Owner{Kind: "Job", Name: "job-b", UID: "uid-b"}); b.Owner != want || b.Labels.Get("job-name") != want.Name {
		t.Errorf("pod b has the owner %v and the labels %s", b.Owner, b.Labels)
	}
}

func TestALiveRecordEqualsTheCachedOneUntilMoreThanItsPlacementChanges(t *testing.T) {
	const base = "metadata: {name: a, labels: {app: web}}"
	for edit, want := range map[string]bool{
		"":                              true,
		"spec: {nodeSelector: {a: b}}":  true,
		"metadata: {labels: {app: db}}": false,
		`metadata: {annotations: {ebbtide.dev/keep: "true"}}`: false,
	} {
		s := New(at("10:00:00"))
		s.Put(from(t, &corev1.Pod{}, base), s.Since)
		live := NewPod(from(t, &corev1.Pod{}, base, edit), s.Since)
		if got := live.EqualExceptPlacement(s.Pod("", "a").Shape); got != want {
			t.Errorf("after %q: equal is %t", edit, got)
		}
	}
}
