// Chartgen copies the CRDs, the alerts and the dashboard into the chart, writes
// its values schema, and renders config/rbac and config/start-first from it.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/ebbtide-dev/ebbtide/hack/standalone"
)

//go:generate go run . ../..

const (
	chart           = "charts/ebbtide"
	generatedFolder = chart + "/generated"
	header          = "# Code generated from " + chart + " by `make generate`. DO NOT EDIT.\n"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: chartgen REPOSITORY")
		os.Exit(2)
	}
	if err := generate(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "chartgen:", err)
		os.Exit(1)
	}
}

func generate(repository string) error {
	if err := os.Chdir(repository); err != nil {
		return err
	}
	if err := copyIntoChart(); err != nil {
		return err
	}
	if err := writeSchema(); err != nil {
		return err
	}
	return errors.Join(writeRBAC(), writeStartFirst())
}

func copyIntoChart() error {
	if err := os.RemoveAll(generatedFolder); err != nil {
		return err
	}
	for pattern, folder := range map[string]string{
		"config/crd/*ebbtide.dev_*.yaml":   generatedFolder + "/crds",
		"config/monitoring/alerts.yaml":    generatedFolder,
		"config/monitoring/dashboard.json": generatedFolder,
	} {
		sources, err := filepath.Glob(pattern)
		if err != nil || len(sources) == 0 {
			return fmt.Errorf("no file matches %s", pattern)
		}
		for _, source := range sources {
			content, err := os.ReadFile(source)
			if err != nil {
				return err
			}
			if err := writeFile(filepath.Join(folder, filepath.Base(source)), content); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeRBAC() error {
	files := map[string][]byte{"namespace.yaml": []byte(standalone.NamespaceManifest)}
	kustomization := "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources:\n- namespace.yaml\n"
	for _, template := range []string{"rbac-controller.yaml", "rbac-on-call.yaml", "rbac-tenants.yaml", "priorityclass.yaml"} {
		manifests, err := standalone.Render(chart, "--show-only", "templates/"+template)
		if err != nil {
			return err
		}
		files[template] = manifests
		kustomization += "- " + template + "\n"
	}
	files["kustomization.yaml"] = []byte(kustomization)
	for name, content := range files {
		if err := writeFile("config/rbac/"+name, append([]byte(header), content...)); err != nil {
			return err
		}
	}
	return nil
}

func writeStartFirst() error {
	for template, file := range map[string]string{"start-first-rbac.yaml": "rbac.yaml", "start-first-policy.yaml": "admission-policy.yaml"} {
		manifests, err := standalone.Render(chart, "--set", "features.startFirst=true", "--kube-version", "1.30.0", "--show-only", "templates/"+template)
		if err != nil {
			return err
		}
		if err := writeFile("config/start-first/"+file, append([]byte(header), manifests...)); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
