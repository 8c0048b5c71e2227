// Package mutants shows that the simulation can fail: it takes one safeguard at a time out of the
// product's source, in a build overlay, and expects the simulation to see the promise break.
package mutants

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheSimulationCatchesAMissingSafeguard(t *testing.T) {
	// The planner keeps its own pause and window checks. Only those before each request go, which is harder to see.
	for _, mutant := range []struct{ name, file, safeguard, without, promise string }{
		{
			name: "the compare-and-swap of the budget", file: "internal/ledger/ledgerclient/client.go", promise: "budget",
			safeguard: "c.prune(updated)\n",
			without:   "c.prune(updated)\nif newest, err := c.Get(ctx); err == nil { updated.ResourceVersion = newest.ResourceVersion }\n",
		},
		{
			name: "the pause check", file: "internal/plan/nodeplan/checks.go", promise: "pause",
			safeguard: "pauseIsActive, dependsOn: OnPolicies, guard: true",
			without:   "pauseIsActive, dependsOn: OnPolicies",
		},
		{
			name: "the window check", file: "internal/plan/nodeplan/checks.go", promise: "windows",
			safeguard: "windowIsClosed, dependsOn: OnPolicies, guard: true",
			without:   "windowIsClosed, dependsOn: OnPolicies",
		},
		{
			name: "the wake-up for a change of the rules", file: "internal/rotation/wake.go", promise: "promptness",
			safeguard: "case snapshot.NodeRulesChanged:\n\t\treturn true",
			without:   "case snapshot.NodeRulesChanged:\n\t\treturn false",
		},
		{
			name: "the node loop's wake-up at the planner's time", file: "internal/loops/nodes.go", promise: "progress",
			safeguard: "return p.until(pass.plan.WakeAt), nil",
			without:   "return 0, nil",
		},
		{
			name: "the order of rotations that keeps a last replica", file: "internal/rotation/lastreplica.go", promise: "harm",
			safeguard: " || !s.drainsAfterOurs(n)",
			without:   "",
		},
		{
			name: "the check that a replacement can take pods", file: "internal/rotation/replacement.go", promise: "refill",
			safeguard: "case len(extra) > 0:",
			without:   "case len(extra) > 99:",
		},
		{
			name: "the breaker for a replacement that doesn't come", file: "internal/rotation/breaker.go", promise: "refill",
			safeguard: "reasonRecoveryTimeout && s.owesReplacement():",
			without:   "reasonRecoveryTimeout && s.owesReplacement():\nstatus.TrippedBreaker = true\nreturn \"\"\ncase false:",
		},
		{
			name: "the wait for a successor", file: "internal/rotation/startfirst/decide.go", promise: "successor",
			safeguard: "pod.Ready && !availableAt.After(now):",
			without:   "pod.Node != \"\":",
		},
	} {
		t.Run(mutant.name, func(t *testing.T) {
			t.Parallel()
			overlay := overlayFor(t, mutant.file, mutant.safeguard, mutant.without)
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-count=1", "..",
				"-run", "^TestPromisesHoldUnderFaults$", "-promise", mutant.promise, "-breaches", "1").CombinedOutput()
			if err == nil || !strings.Contains(string(output), fmt.Sprintf("broke the promise %q", mutant.promise)) {
				t.Fatalf("without %s, the simulation should report the promise %q, but said:\n%s", mutant.name, mutant.promise, output)
			}
			t.Logf("%s", output)
		})
	}
}

// overlayFor writes a changed copy of one source file, and gives the path for go's -overlay flag.
func overlayFor(t *testing.T, file, old, replacement string) string {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	original, err := filepath.Abs(filepath.Join("..", "..", "..", file))
	check(err)
	source, err := os.ReadFile(original)
	check(err)
	if count := strings.Count(string(source), old); count != 1 {
		t.Fatalf("%s has %q %d times, and not once; point this test at where the safeguard now is", file, old, count)
	}

	dir := t.TempDir()
	changed, overlay := filepath.Join(dir, filepath.Base(file)), filepath.Join(dir, "overlay.json")
	check(os.WriteFile(changed, []byte(strings.Replace(string(source), old, replacement, 1)), 0o600))
	text, err := json.Marshal(map[string]map[string]string{"Replace": {original: changed}})
	check(err)
	check(os.WriteFile(overlay, text, 0o600))
	return overlay
}
