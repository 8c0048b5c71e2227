package harness

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Admit answers an admission request: nil allows it, and [Deny] refuses it. It is called from many goroutines.
type Admit func(*admissionv1.AdmissionRequest) *metav1.Status

// Deny is an answer with which the API server gives its client that code and message.
func Deny(code int32, message string) *metav1.Status {
	return &metav1.Status{Code: code, Message: message}
}

// Hook says which requests a webhook is asked about.
type Hook struct {
	Group string
	// Resources are such as "pods" or "pods/eviction".
	Resources  []string
	Operations []registrationv1.OperationType
	// When is a CEL expression on the request, which keeps the webhook away from other scenarios.
	When string
	// Timeout is how long the API server waits for an answer before it goes on without.
	Timeout time.Duration
}

// Webhook puts a validating webhook before each create of a resource in one namespace, such as "pods" or
// "pods/eviction". It returns once the API server calls it, and lasts until the test ends.
func (e *Env) Webhook(namespace, resource string, admit Admit) {
	e.T.Helper()
	e.AddNamespace(namespace)
	e.WebhookOn(Hook{
		Resources:  []string{resource},
		Operations: []registrationv1.OperationType{registrationv1.Create},
		When:       fmt.Sprintf("request.namespace == %q", namespace),
		Timeout:    30 * time.Second,
	}, admit)
}

// HungWebhook is WebhookOn for a webhook that never answers. The channel tells of each request that is no dry run, and drops what is not read.
func (e *Env) HungWebhook(hook Hook) <-chan struct{} {
	e.T.Helper()
	called := make(chan struct{}, 1)
	e.WebhookOn(hook, func(request *admissionv1.AdmissionRequest) *metav1.Status {
		if !ptr.Deref(request.DryRun, false) {
			select {
			case called <- struct{}{}:
			default:
			}
		}
		<-e.T.Context().Done()
		return nil
	})
	return called
}

// WebhookOn is Webhook for any requests.
func (e *Env) WebhookOn(hook Hook, admit Admit) {
	e.T.Helper()
	handler := &webhook{admit: admit}
	server := httptest.NewTLSServer(handler)
	e.T.Cleanup(server.Close)

	probeName := "webhook-probe-" + rand.String(8)
	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: probeName},
		Webhooks: []registrationv1.ValidatingWebhook{
			newWebhook("hook", server, hook),
			newWebhook("probe", server, Hook{
				Resources:  []string{probeResource},
				Operations: []registrationv1.OperationType{registrationv1.Create},
				When:       fmt.Sprintf("request.name == %q", probeName),
				Timeout:    30 * time.Second,
			}),
		},
	}
	e.Create(configuration)
	e.T.Cleanup(func() {
		// The test's context has ended by now.
		err := e.Client.Delete(context.Background(), configuration)
		if err != nil {
			e.T.Errorf("removing the webhook on %s: %v", hook.Resources, err)
		}
	})

	// The API server takes up a new webhook a moment later, and says nothing when it has.
	e.Eventually("the API server calls the webhook", func() error {
		probe := Named[corev1.ConfigMap](metav1.NamespaceDefault + "/" + probeName)
		e.Must(e.Client.Create(e.T.Context(), probe, client.DryRunAll))
		return Want(handler.probed.Load(), "it has not yet")
	})
}

// probeResource is sent to every webhook too, so that Webhook can tell when it is in force.
const probeResource = "configmaps"

func newWebhook(name string, server *httptest.Server, hook Hook) registrationv1.ValidatingWebhook {
	return registrationv1.ValidatingWebhook{
		Name: name + ".test.ebbtide.dev",
		ClientConfig: registrationv1.WebhookClientConfig{
			URL:      &server.URL,
			CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		},
		MatchConditions: []registrationv1.MatchCondition{{Name: "scenario", Expression: hook.When}},
		Rules: []registrationv1.RuleWithOperations{{
			Operations: hook.Operations,
			Rule:       registrationv1.Rule{APIGroups: []string{hook.Group}, APIVersions: []string{"*"}, Resources: hook.Resources},
		}},
		// Other scenarios must not fail while this one's webhook is being removed.
		FailurePolicy:           new(registrationv1.Ignore),
		TimeoutSeconds:          new(int32(hook.Timeout / time.Second)),
		SideEffects:             new(registrationv1.SideEffectClassNoneOnDryRun),
		AdmissionReviewVersions: []string{"v1"},
	}
}

type webhook struct {
	admit  Admit
	probed atomic.Bool
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(r.Body).Decode(&review)
	if err != nil || review.Request == nil {
		http.Error(w, "the body is not an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	var denial *metav1.Status
	if review.Request.Resource.Resource == probeResource {
		h.probed.Store(true)
	} else {
		denial = h.admit(review.Request)
	}
	review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: denial == nil, Result: denial}
	review.Request = nil
	w.Header().Set("Content-Type", "application/json")
	// This fails only if the API server has stopped listening.
	_ = json.NewEncoder(w).Encode(review)
}
