package store

import (
	"context"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	acceptBuiltIn  = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	asMetadataList = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	acceptMetadata = runtime.ContentTypeProtobuf + asMetadataList + "," + runtime.ContentTypeJSON + asMetadataList
)

type slimClient struct {
	client.WithWatch
	reader *slimReader
}

// Slim gives a client with which a Store or Load decodes one object at a time, and only what a snapshot
// reads of it. To any other caller it is the client that was given.
func Slim(c client.WithWatch, config *rest.Config) (client.WithWatch, error) {
	config = rest.CopyConfig(config)
	if config.UserAgent == "" {
		config.UserAgent = rest.DefaultKubernetesUserAgent()
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	return slimClient{WithWatch: c, reader: &slimReader{kinds: c, server: server, httpClient: httpClient}}, nil
}

// slimReader needs no discovery, whose requests have no deadline and would delay the start.
type slimReader struct {
	kinds      client.Client
	server     *url.URL
	httpClient *http.Client
}

// newRequest gives a GET of a collection. client-go repeats it when the answer has a Retry-After.
func (r *slimReader) newRequest(kind schema.GroupVersionKind, decoder *objectDecoder, namespace string, options metav1.ListOptions) *rest.Request {
	root := "/apis"
	if kind.Group == "" {
		root = "/api"
	}
	content := rest.ClientContentConfig{
		AcceptContentTypes: runtime.ContentTypeJSON,
		ContentType:        runtime.ContentTypeJSON,
		GroupVersion:       kind.GroupVersion(),
		Negotiator: eventNegotiator{
			ClientNegotiator: runtime.NewClientNegotiator(clientgoscheme.Codecs.WithoutConversion(), metav1.Unversioned),
			kind:             kind.Kind,
			objects:          decoder,
		},
	}
	if decoder.filter != nil {
		content.AcceptContentTypes = acceptBuiltIn
	}
	httpClient := r.httpClient
	if options.Watch && kind.Kind == "Pod" {
		httpClient = withLingering(httpClient)
	}
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return rest.NewRequestWithClient(r.server, rest.DefaultVersionedAPIPath(root, kind.GroupVersion()), content, httpClient).
		Verb(http.MethodGet).
		NamespaceIfScoped(namespace, namespace != "").
		Resource(plural.Resource).
		SpecificallyVersionedParams(&options, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (r *slimReader) readPage(ctx context.Context, page pageRequest, onObject func(client.Object)) (metav1.ListMeta, error) {
	kind, err := r.kinds.GroupVersionKindFor(page.resource.object)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	decoder := newObjectDecoder(page.resource)
	request := r.newRequest(kind, decoder, page.namespace, page.options)
	if page.onlyVersions {
		request.SetHeader("Accept", acceptMetadata)
		decoder = newObjectDecoder(apiResource{object: &metav1.PartialObjectMetadata{}, filter: versionFilter})
	}
	body, err := request.Stream(ctx)
	if apierrors.IsNotFound(err) {
		err = &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
	}
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	return decodeList(body, decoder, onObject)
}

func (r *slimReader) watch(ctx context.Context, resource apiResource, namespace string, options metav1.ListOptions) (watch.Interface, error) {
	kind, err := r.kinds.GroupVersionKindFor(resource.object)
	if err != nil {
		return nil, err
	}
	options.Watch = true
	return r.newRequest(kind, newObjectDecoder(resource), namespace, options).Watch(ctx)
}
