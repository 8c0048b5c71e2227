package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
)

const (
	// firstRelease is the commit whose planner is the baseline for this one's.
	firstRelease  = "8ccc8b4"
	releaseRounds = 5
)

var timePerPass = regexp.MustCompile(`([\d.]+) ns/op`)

// comparePlanningWithRelease runs the same benchmark of the planner in this checkout and in the first release, in turns.
func (b *bench) comparePlanningWithRelease(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "ebbtide-release-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	archive := filepath.Join(dir, "source.tar")
	if _, err := output(ctx, cluster.Root(), "git", "archive", "--output", archive, firstRelease); err != nil {
		return fmt.Errorf("this needs a clone with its history: %w", err)
	}
	if _, err := output(ctx, dir, "tar", "-xf", archive); err != nil {
		return err
	}
	programs := []string{filepath.Join(dir, "then.test"), filepath.Join(dir, "now.test")}
	for i, source := range []string{dir, cluster.Root()} {
		if _, err := output(ctx, source, "go", "test", "-c", "-o", programs[i], "./internal/plan"); err != nil {
			return err
		}
	}

	times := make([][]time.Duration, len(programs))
	for range releaseRounds {
		for i, program := range programs {
			took, err := timePass(ctx, program, b.nodes)
			if err != nil {
				return err
			}
			times[i] = append(times[i], took)
		}
	}
	then := median(times[0])
	now := median(times[1])
	ratio := now.Seconds() / then.Seconds()
	b.add(figure{
		name:     "One planning pass, beside the first release",
		ours:     fmt.Sprintf("%.2f ms (%.2fx)", now.Seconds()*1000, ratio),
		baseline: fmt.Sprintf("%s: %.2f ms", firstRelease, then.Seconds()*1000),
		target:   "at most 1.5x",
		met:      ratio <= 1.5,
	})
	return nil
}

func timePass(ctx context.Context, program string, nodes int) (time.Duration, error) {
	text, err := output(ctx, filepath.Dir(program), program, "-test.run=^$", fmt.Sprintf("-test.bench=^BenchmarkNodesAllDue$/^%d$", nodes))
	if err != nil {
		return 0, err
	}
	match := timePerPass.FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("%s printed no time: %s", program, text)
	}
	return time.ParseDuration(match[1] + "ns")
}

func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	text, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, text)
	}
	return string(text), nil
}
