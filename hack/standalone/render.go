// Package standalone renders the chart as plain manifests, for those who install without Helm.
package standalone

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
)

// Namespace is where the manifests put the controller.
const Namespace = "ebbtide-system"

// NamespaceManifest creates Namespace. It only warns, because a reboot Job must be privileged.
const NamespaceManifest = `apiVersion: v1
kind: Namespace
metadata:
  name: ` + Namespace + `
  labels:
    pod-security.kubernetes.io/warn: restricted
`

var sourceComment = regexp.MustCompile(`(?m)^# Source: .*\n`)

// Render runs `helm template` on the chart in a folder, with every feature on and no hooks.
func Render(chart string, args ...string) ([]byte, error) {
	cmd := exec.Command("helm", append([]string{
		"template", "ebbtide", chart, "--namespace", Namespace, "--no-hooks",
		"--values", filepath.Join(chart, "ci", "all-features-values.yaml"),
	}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	manifests, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("rendering %s (`make tools` gets helm): %w: %s", chart, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return append(bytes.TrimSpace(sourceComment.ReplaceAll(manifests, nil)), '\n'), nil
}
