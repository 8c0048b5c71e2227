package cluster_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

// runningIn returns the command lines, with their environment, that name dir.
func runningIn(t *testing.T, dir string) []string {
	t.Helper()
	out, err := exec.Command("ps", "axeww", "-o", "command").Output()
	must(t, err)
	var programs []string
	for line := range strings.Lines(string(out)) {
		if strings.Contains(line, dir+"/") {
			programs = append(programs, strings.Fields(line)[0])
		}
	}
	return programs
}

func stopLeavesNothing(t *testing.T, c *cluster.Cluster) {
	if before := runningIn(t, c.Dir); len(before) < 5 {
		t.Fatalf("before Stop only these ran: %v", before)
	}
	c.Stop()
	if after := runningIn(t, c.Dir); len(after) > 0 {
		t.Errorf("after Stop these still run: %v", after)
	}
}

func TestProgramsEndWithTheirParent(t *testing.T) {
	const variable = "EBBTIDE_TEST_PARENT_OF"
	if dir := os.Getenv(variable); dir != "" {
		start(t, cluster.Options{Dir: dir, StorageOnly: true})
		fmt.Println("started")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	dir := t.TempDir()
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), variable+"="+dir)
	parent.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err := parent.StdinPipe()
	must(t, err)
	stdout, err := parent.StdoutPipe()
	must(t, err)
	must(t, parent.Start())
	if line, _ := bufio.NewReader(stdout).ReadString('\n'); line != "started\n" || len(runningIn(t, dir)) != 2 {
		t.Fatalf("the parent said %q and runs %v", line, runningIn(t, dir))
	}

	if runtime.GOOS == "linux" {
		must(t, parent.Process.Kill())
	} else {
		must(t, syscall.Kill(-parent.Process.Pid, syscall.SIGINT)) // Only Ctrl-C is covered there.
	}
	_ = parent.Wait()
	eventually(t, "its programs have ended", func() bool { return len(runningIn(t, dir)) == 0 })
}

func stopReportsTheExit(t *testing.T, c *cluster.Cluster) {
	for code, clean := range map[string]bool{"0": true, "3": false} {
		p, err := c.Run("shell", "sh", []string{"CODE=" + code}, "-c", `trap 'exit $CODE' TERM; echo up; while sleep 0.1; do :; done`)
		must(t, err)
		eventually(t, "the shell is up", func() bool { return p.Log() == "up\n" })
		must(t, p.Freeze())
		if err := p.Stop(); (err == nil) != clean {
			t.Errorf("after exit code %s Stop returned %v", code, err)
		}
	}
}
