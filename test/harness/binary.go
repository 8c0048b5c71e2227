package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/toolchain/cache"
)

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("EBBTIDE_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	// Each test program has a lasting path of its own, so an unchanged binary isn't linked again.
	path := cache.In(cluster.Root()).Path("harness", filepath.Base(os.Args[0]), "ebbtide")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/ebbtide")
	cmd.Dir = cluster.Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building ebbtide: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of ebbtide: EBBTIDE_BINARY, or else a build of this checkout.
func (e *Env) Binary() string {
	e.T.Helper()
	path, err := build()
	e.Must(err)
	return path
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// TryCLI runs ebbtide as the administrator.
func (e *Env) TryCLI(args ...string) Result {
	e.T.Helper()
	cmd := exec.CommandContext(e.T.Context(), e.Binary(), args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+e.Kubeconfig, "KUBECACHEDIR="+filepath.Join(e.Dir, "cli-cache"))
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		e.Must(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// CLI is TryCLI for a command that must succeed. It returns standard output.
func (e *Env) CLI(args ...string) string {
	e.T.Helper()
	result := e.TryCLI(args...)
	if result.Code != 0 {
		e.T.Fatalf("ebbtide %s exited with %d:\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
