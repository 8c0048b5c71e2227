package main

import (
	"context"
	_ "embed"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

var (
	//go:embed testdata/pod.yaml
	podManifest []byte
	//go:embed testdata/node.yaml
	nodeManifest []byte
)

// templates are one node and one pod as the API server stores them, with defaults and managedFields.
type templates struct {
	node *corev1.Node
	pod  *corev1.Pod
}

func newTemplates(ctx context.Context, c client.Client) (*templates, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "default"}}
	if err := c.Create(ctx, account); err != nil {
		return nil, err
	}
	t := &templates{node: &corev1.Node{}, pod: &corev1.Pod{}}
	if err := readAsStored(ctx, c, nodeManifest, t.node); err != nil {
		return nil, err
	}
	if err := readAsStored(ctx, c, podManifest, t.pod); err != nil {
		return nil, err
	}
	return t, nil
}

// readAsStored creates the manifest's object with its status, fills in object from the answer, and deletes it again.
func readAsStored(ctx context.Context, c client.Client, manifest []byte, object client.Object) error {
	if err := yaml.UnmarshalStrict(manifest, object); err != nil {
		return err
	}
	if err := c.Create(ctx, object, client.FieldOwner("kube-controller-manager")); err != nil {
		return err
	}
	patch, err := yaml.YAMLToJSON(manifest)
	if err != nil {
		return err
	}
	if err := c.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), client.FieldOwner("kubelet")); err != nil {
		return err
	}
	if err := c.Delete(ctx, object.DeepCopyObject().(client.Object), client.GracePeriodSeconds(0)); err != nil {
		return err
	}
	object.SetResourceVersion("")
	return nil
}
