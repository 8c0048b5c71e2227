package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/test/toolchain/cache"
)

// InstallCRDs applies the CRDs in the .yaml files of the folders, passing over
// other kinds, and returns once the objects of each can be listed.
func (c *Cluster) InstallCRDs(ctx context.Context, dirs ...string) error {
	var crds []*unstructured.Unstructured
	for _, dir := range dirs {
		found, err := readCRDs(dir)
		if err != nil {
			return err
		}
		crds = append(crds, found...)
	}
	for _, crd := range crds {
		if err := c.Client.Apply(ctx, client.ApplyConfigurationFromUnstructured(crd), client.FieldOwner(AdminUser), client.ForceOwnership); err != nil {
			return fmt.Errorf("applying CRD %s: %w", crd.GetName(), err)
		}
	}
	for _, crd := range crds {
		if err := await(ctx, "CRD "+crd.GetName(), func(ctx context.Context) error { return c.listObjectsOf(ctx, crd) }); err != nil {
			return err
		}
	}
	return nil
}

// InstallClusterAPICRDs installs the core CRDs of Cluster API, with none of its controllers.
func (c *Cluster) InstallClusterAPICRDs(ctx context.Context) error {
	return c.installCachedCRDs(ctx, "cluster-api")
}

func (c *Cluster) installCachedCRDs(ctx context.Context, project string) error {
	dir, err := cached(cache.In(Root()).CRDs(project))
	if err != nil {
		return err
	}
	return c.InstallCRDs(ctx, dir)
}

func (c *Cluster) listObjectsOf(ctx context.Context, crd *unstructured.Unstructured) error {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	stored, _, _ := unstructured.NestedStringSlice(crd.Object, "status", "storedVersions")
	if len(stored) == 0 {
		return errors.New("the API server names no stored version")
	}
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(schema.GroupVersionKind{Group: group, Version: stored[len(stored)-1], Kind: kind + "List"})
	return c.Client.List(ctx, list, client.Limit(1))
}

func readCRDs(dir string) ([]*unstructured.Unstructured, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("reading CRDs: %w", err)
	}
	var crds []*unstructured.Unstructured
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".yaml" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(content)); ; {
			document := &unstructured.Unstructured{}
			if err := decoder.Decode(&document.Object); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			if document.GetKind() == "CustomResourceDefinition" {
				crds = append(crds, document)
			}
		}
	}
	if len(crds) == 0 {
		return nil, fmt.Errorf("%s holds no CRD in a .yaml file", dir)
	}
	return crds, nil
}
