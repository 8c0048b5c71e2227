package store

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// reader makes the requests that fill a snapshot.
type reader interface {
	readPage(ctx context.Context, request pageRequest, onObject func(client.Object)) (metav1.ListMeta, error)
	watch(ctx context.Context, resource apiResource, namespace string, options metav1.ListOptions) (watch.Interface, error)
}

// pageRequest asks for one page of a list.
type pageRequest struct {
	resource  apiResource
	namespace string
	options   metav1.ListOptions
	// onlyVersions says that nothing is wanted of an object but its name and resourceVersion.
	onlyVersions bool
}

// readerFor uses the cheaper requests of a client that Slim has made.
func readerFor(c client.WithWatch) reader {
	if slim, ok := c.(slimClient); ok {
		return slim.reader
	}
	return plainReader{c}
}

// plainReader works with any client, and holds a page of whole objects at a time.
type plainReader struct{ client client.WithWatch }

func (r plainReader) readPage(ctx context.Context, request pageRequest, onObject func(client.Object)) (metav1.ListMeta, error) {
	list := request.resource.newList()
	options := &client.ListOptions{Namespace: request.namespace, Limit: request.options.Limit, Continue: request.options.Continue, Raw: &request.options}
	if err := r.client.List(ctx, list, options); err != nil {
		return metav1.ListMeta{}, err
	}
	err := meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		onObject(item.(client.Object))
		return nil
	})
	return metav1.ListMeta{ResourceVersion: list.GetResourceVersion(), Continue: list.GetContinue()}, err
}

func (r plainReader) watch(ctx context.Context, resource apiResource, namespace string, options metav1.ListOptions) (watch.Interface, error) {
	return r.client.Watch(ctx, resource.newList(), &client.ListOptions{Namespace: namespace, Raw: &options})
}
