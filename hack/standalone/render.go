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

// NamespaceManifest creates Namespace. Its Pod Security level only warns and is not enforced, because a reboot Job must be privileged.
const NamespaceManifest = `apiVersion: v1
kind: Namespace
metadata:
  name: ` + Namespace + `
  labels:
    pod-security.kubernetes.io/warn: restricted
`

var sourceComment = regexp.MustCompile(`(?m)^# Source: .*\n`)

// Render runs `helm template` on the chart in a folder, with no hooks and every feature but startFirst.
func Render(chart string, args ...string) ([]byte, error) {
	values := filepath.Join(chart, "ci", "all-features-values.yaml")
	cmd := exec.Command("helm", "template", "ebbtide", chart, "--namespace", Namespace, "--no-hooks", "--values", values)
	cmd.Args = append(cmd.Args, args...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	manifests, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("rendering %s (`make tools` gets helm): %w: %s", chart, err, bytes.TrimSpace(stderr.Bytes()))
	}
	manifests = sourceComment.ReplaceAll(manifests, nil)
	return append(bytes.TrimSpace(manifests), '\n'), nil
}
