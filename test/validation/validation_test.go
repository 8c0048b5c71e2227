package validation_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/internal/state/manifest"
	"github.com/ebbtide-dev/ebbtide/internal/state/manifest/validate"
	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

func TestManifestsAtApplyTime(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.Options{StorageOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	if err := c.InstallCRDs(t.Context(), filepath.Join(cluster.Root(), "config", "crd")); err != nil {
		t.Fatal(err)
	}
	for _, r := range slices.Concat(windowRows, rotationRows, cleanupRows, pauseRows, selectorRows()) {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			// create sends the manifest as it is, where a client-side apply would drop its nulls.
			answer, err := c.Kubectl(t.Context(), r.text, "create", "--dry-run=server", "-f", "-")
			r.check(t, answer, err != nil)
		})
	}
	for _, r := range kustomizedRows {
		t.Run(r.name, func(t *testing.T) { r.checkKustomized(t, c) })
	}
}

// Kustomize rewrites an unquoted date as midnight in UTC.
var kustomizedRows = []row{
	{"kustomized unquoted dates in UTC", freeze("UTC", "2026-12-20", "2027-01-03"), apiServer, "quote the date"},
	{"a kustomized unquoted start in a zone", freeze("Asia/Tokyo", "2026-12-20", `"2027-01-03"`), apiServer, "quote the date"},
	{"kustomized quoted dates", freeze("Asia/Tokyo", `"2026-12-20"`, `"2027-01-03"`), nobody, ""},
}

func freeze(zone, start, end string) string {
	head, _, _ := strings.Cut(window(""), "spec:")
	return fmt.Sprintf("%sspec:\n  timeZone: %s\n  deny:\n  - start: %s\n    end: %s\n", head, zone, start, end)
}

func (r row) checkKustomized(t *testing.T, c *cluster.Cluster) {
	dir := t.TempDir()
	if err := errors.Join(
		os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [object.yaml]\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "object.yaml"), []byte(r.text), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	var err error
	r.text, err = c.Kubectl(t.Context(), "", "kustomize", dir)
	if err != nil {
		t.Fatal(err)
	}
	answer, err := c.Kubectl(t.Context(), "", "apply", "--dry-run=server", "-k", dir)
	r.check(t, answer, err != nil)
}

func (r row) check(t *testing.T, answer string, refused bool) {
	onlyOffline := r.stage == apiServerSince130 && !cluster.RunsOptionalOldSelf()
	want := (r.stage == apiServer || r.stage == apiServerSince130) && !onlyOffline
	if refused != want || refused && !strings.Contains(answer, r.says) {
		t.Errorf("the API server said: %s\nwant refused = %t, with %q", answer, want, r.says)
	}
	var doc manifest.Document
	if err := manifest.Read([]string{"-"}, strings.NewReader(r.text), func(d manifest.Document) error {
		doc = d
		return nil
	}); err != nil {
		t.Fatal(err)
	}

	offline := validate.Schema(doc)
	if (refused || onlyOffline) != (len(offline) > 0) {
		t.Errorf("Schema found %v, but the API server said: %s", offline, answer)
	}
	// The server gives up at an unknown field, where Schema goes on.
	for _, f := range offline {
		if !onlyOffline && !strings.Contains(answer, f.Field) && !strings.Contains(answer, "unknown field") {
			t.Errorf("Schema found %v, but the API server said: %s", f, answer)
		}
	}

	all := validate.Check([]manifest.Document{doc}, validate.Options{Now: time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)})
	faults := slices.DeleteFunc(all, func(f validate.Finding) bool { return f.Severity != validate.Error })
	if (len(faults) > 0) != (r.stage != nobody) || !strings.Contains(fmt.Sprint(faults), r.says) {
		t.Errorf("Check found %v, want %q", faults, r.says)
	}
}
