package validate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/state/manifest"
)

// object takes five lines, with the spec on the fourth.
func object(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: ebbtide.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n---\n", kind, name, spec)
}

func window(spec string) string { return object("MaintenanceWindow", "w", spec) }

func rotation(more string) string {
	return object("NodeRotationPolicy", "p", "allNodes: true, windows: [w], expireAfter: 30d, retire: {method: Karpenter}, "+more)
}

func readDocuments(t testing.TB, text string) []manifest.Document {
	t.Helper()
	var docs []manifest.Document
	if err := manifest.Read([]string{"-"}, strings.NewReader(text), func(d manifest.Document) error {
		docs = append(docs, d)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return docs
}

func TestCheck(t *testing.T) {
	hour := window(`allow: [{schedule: "0 9 * * *", duration: 1h}]`)
	for _, tc := range []struct {
		name, text string
		partial    bool
		want       []string // the beginning of each finding
	}{
		{name: "a sound set", text: hour + rotation("") + "apiVersion: v1\nkind: ConfigMap\nodd: 1\n"},
		{name: "an opening that just fits", text: hour + rotation("drain: {estimate: 1h}")},
		{name: "a cap needs no opening", text: window(`deny: [{schedule: "@daily", duration: 1h}]`) + object("NodeRotationPolicy", "cap", "allNodes: true, windows: [w]")},
		{
			name: "a bad window is reported once, not on its policy", text: window(`allow: [{schedule: "0 0 30 2 *", duration: 1h}]`) + rotation(""),
			want: []string{`4: error: MaintenanceWindow/w: spec.allow[0].schedule: "0 0 30 2 *" never fires`},
		},
		{
			name: "a window that can't be decoded still counts as defined", text: window(`allow: [{schedule: "@daily", duration: 1h}], zone: UTC`) + rotation(""),
			want: []string{"4: error: MaintenanceWindow/w: spec.zone: unknown field"},
		},
		{
			name: "the server's objection is not repeated, and ours are added", text: window(`allow: [{schedule: "@every 1h", duration: 1h}, {schedule: "61 * * * *", duration: 1h}]`),
			want: []string{"4: error: MaintenanceWindow/w: spec.allow[0].schedule: @every", `4: error: MaintenanceWindow/w: spec.allow[1].schedule: "61 * * * *": minute`},
		},
		{
			name: "both day fields", text: window(`allow: [{schedule: "0 0 1 * mon", duration: 1h}]`),
			want: []string{"4: warning: MaintenanceWindow/w: spec.allow[0].schedule"},
		},
		{
			name: "every missing window", text: object("PodCleanupPolicy", "c", "windows: [a, always, b]"),
			want: []string{"4: error: PodCleanupPolicy/c: spec.windows[0]: window a is in none", "4: error: PodCleanupPolicy/c: spec.windows[2]: window b"},
		},
		{
			name: "a window that may be in the cluster", text: rotation("budget: {maxPerWindow: 3}"), partial: true,
			want: []string{"4: warning: NodeRotationPolicy/p: spec.windows[0]"},
		},
		{
			name: "openings too short", text: hour + rotation("drain: {estimate: 2h}"),
			want: []string{"9: error: NodeRotationPolicy/p: spec.windows: no opening is as long as drain.estimate (2h), so no rotation can start; the next lasts 1h"},
		},
		{
			name: "openings too short for surge", text: hour + rotation("drain: {estimate: 55m}, surge: {enabled: true}"),
			want: []string{"9: error: NodeRotationPolicy/p: spec.windows: no opening is as long as drain.estimate plus surge.timeout (1h5m)"},
		},
		{
			name: "a one-off that has passed", text: window("allow: [{start: 2020-01-01, end: 2020-01-02}]") + rotation(""),
			want: []string{"9: warning: NodeRotationPolicy/p: spec.windows: no opening lies ahead"},
		},
		{
			name: "a container's reason in reasons", text: object("PodCleanupPolicy", "c", "windows: [always], reasons: [Evicted, OOMKilled]"),
			want: []string{"4: warning: PodCleanupPolicy/c: spec.reasons[1]: OOMKilled matches no pod here, since only a container has that reason: move it to containerReasons"},
		},
		{
			name: "a selector that cannot be read is reported once", text: object("ClusterPodCleanupPolicy", "c", `windows: [always], podSelector: {matchLabels: {"a b": c}}`),
			want: []string{"4: error: ClusterPodCleanupPolicy/c: spec.podSelector.matchLabels"},
		},
		{
			name: "values that a template left out", text: object("ClusterPodCleanupPolicy", "c", "windows: [always], dryRun: , podSelector: {matchLabels: {a: b, c: }}"),
			want: []string{"4: warning: ClusterPodCleanupPolicy/c: spec.dryRun: has no value", "4: error: ClusterPodCleanupPolicy/c: spec.podSelector.matchLabels.c: has no value"},
		},
		{
			name: "a duplicate field", text: hour + rotation("expireAfter: 1d"),
			want: []string{"9: error: NodeRotationPolicy/p: spec.expireAfter: duplicate field"},
		},
		{
			name: "an object defined twice", text: hour + strings.Replace(hour, "name: w", "name: w, namespace: ignored", 1),
			want: []string{"8: error: MaintenanceWindow/ignored/w: metadata.name: is defined at <stdin>:1 too"},
		},
		{name: "one name in two namespaces", text: object("PodCleanupPolicy", "c, namespace: a", "windows: [always]") + object("PodCleanupPolicy", "c, namespace: b", "windows: [always]")},
		{
			name: "a pause of an unknown policy", text: hour + rotation("") + object("DisruptionPause", "x", "reason: r, policies: [p, q]"),
			want: []string{"14: warning: DisruptionPause/x: spec.policies[1]"},
		},
		{
			name: "a day that doesn't exist", text: object("DisruptionPause", "x", `reason: r, until: "2027-02-30T00:00:00Z"`),
			want: []string{"4: error: DisruptionPause/x: spec.until"},
		},
		{
			name: "a pause that is over", text: object("DisruptionPause", "x", `reason: r, until: "2026-01-01T00:00:00Z"`),
			want: []string{"4: warning: DisruptionPause/x: spec.until: has passed"},
		},
		{name: "an unknown kind", text: object("Pause", "x", ""), want: []string{"2: error: Pause/x: kind: unknown kind"}},
		{name: "a mistyped group", text: strings.Replace(hour, ".dev", ".io", 1), want: []string{"1: error: MaintenanceWindow/w: apiVersion"}},
		{name: "another project's kind", text: strings.Replace(hour, "ebbtide.dev", "example.com", 1)},
	} {
		t.Run(tc.name, func(t *testing.T) {
			docs := readDocuments(t, tc.text)
			got := Check(docs, Options{Now: time.Date(2027, 1, 4, 9, 30, 0, 0, time.UTC), Partial: tc.partial})
			if len(got) != len(tc.want) {
				t.Fatalf("got %q, want %q", got, tc.want)
			}
			for i, want := range tc.want {
				if !strings.HasPrefix(got[i].String(), "<stdin>:"+want) {
					t.Errorf("\n got %s\nwant <stdin>:%s...", got[i], want)
				}
			}
		})
	}
}
