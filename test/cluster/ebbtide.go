package cluster

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// The controller's namespace and ServiceAccount in config/rbac, and its name in the audit log.
const (
	EbbtideNamespace = "ebbtide-system"
	EbbtideAccount   = "ebbtide"
	EbbtideUser      = "system:serviceaccount:" + EbbtideNamespace + ":" + EbbtideAccount
)

// BuildEbbtide builds this checkout's program to path, with more flags for go build.
func BuildEbbtide(ctx context.Context, path string, flags ...string) error {
	args := slices.Concat([]string{"build", "-o", path}, flags, []string{"./cmd/ebbtide"})
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building ebbtide: %w\n%s", err, output)
	}
	return nil
}

// InstallEbbtide applies Ebbtide's CRDs, and the controller's namespace, ServiceAccount and rights. It starts no controller.
func (c *Cluster) InstallEbbtide(ctx context.Context) error {
	if err := c.InstallCRDs(ctx, filepath.Join(Root(), "config", "crd")); err != nil {
		return err
	}
	_, err := c.Kubectl(ctx, "", "apply", "--server-side", "--validate=false", "-k", filepath.Join(Root(), "config", "rbac"))
	return err
}

// InstallStartFirst adds the rights of drain.startFirst, with the admission policy that narrows them where there can be one.
func (c *Cluster) InstallStartFirst(ctx context.Context) error {
	path := filepath.Join(Root(), "config", "start-first")
	if !HasAdmissionPolicies() {
		path = filepath.Join(path, "rbac.yaml")
	}
	_, err := c.Kubectl(ctx, "", "apply", "--server-side", "--validate=false", "-f", path)
	return err
}

// EbbtideKubeconfig is ServiceAccountKubeconfig for the controller.
func (c *Cluster) EbbtideKubeconfig(ctx context.Context, server string) (string, error) {
	return c.ServiceAccountKubeconfig(ctx, EbbtideNamespace, EbbtideAccount, server)
}
