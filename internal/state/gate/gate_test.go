package gate_test

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/gate"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

const (
	namespace = "ebbtide-system"
	noSeries  = `{"status": "success", "data": {"resultType": "vector", "result": []}}`
	noAlerts  = `[]`
)

// kinds has each kind of gate, with the answer that lets rotation go on.
var kinds = map[string]struct {
	at    func(url string) v1alpha1.Gate
	clear string
}{
	"Prometheus": {func(url string) v1alpha1.Gate {
		return v1alpha1.Gate{Prometheus: &v1alpha1.PrometheusGate{URL: v1alpha1.URL(url), Query: "errors > 0"}}
	}, noSeries},
	"Alertmanager": {func(url string) v1alpha1.Gate {
		return v1alpha1.Gate{Alertmanager: &v1alpha1.AlertmanagerGate{URL: v1alpha1.URL(url), MinUptime: "0s"}}
	}, noAlerts},
}

// oneSecret is a cluster whose only Secret is named "login".
type oneSecret struct {
	client.Reader
	data map[string]string
}

func (s oneSecret) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if s.data == nil || key != (client.ObjectKey{Namespace: namespace, Name: "login"}) {
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	}
	secret := into.(*corev1.Secret)
	secret.Data = map[string][]byte{}
	for key, value := range s.data {
		secret.Data[key] = []byte(value)
	}
	return nil
}

func ask(t *testing.T, g v1alpha1.Gate) string { return new(gate.Asker).Gate(t.Context(), g) }

func askWithSecret(t *testing.T, g v1alpha1.Gate, data map[string]string) string {
	g.SecretRef = &v1alpha1.SecretRef{Name: "login"}
	return (&gate.Asker{Secrets: oneSecret{data: data}, Namespace: namespace}).Gate(t.Context(), g)
}

func answering(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// checkProblem checks that the problem has want in it, or that there is none if want is empty.
func checkProblem(t *testing.T, problem, want string) {
	t.Helper()
	if !strings.Contains(problem, want) || want == "" && problem != "" {
		t.Errorf("the gate says %q, want %q", problem, want)
	}
}

func TestOnlyAClearAndCompleteAnswerOpensAGate(t *testing.T) {
	result := func(kind, result string) string {
		return `{"status": "success", "data": {"resultType": "` + kind + `", "result": ` + result + `}}`
	}
	padding := strings.Repeat(" ", 4<<20)
	for _, c := range []struct {
		kind, name string
		code       int
		body, want string
	}{
		{"Prometheus", "no series", 200, noSeries, ""},
		{"Prometheus", "series of any value", 200, result("vector", `[{"metric": {"job": "b"}, "value": [1, "0"]}, {"metric": {"job": "a"}, "value": [1, "NaN"]}]`), `2 series, such as {job="a"}`},
		{"Prometheus", "a warning", 200, strings.Replace(noSeries, "{", `{"warnings": ["a store is down"], `, 1), "a store is down"},
		{"Prometheus", "a scalar", 200, result("scalar", `[1, "0"]`), "instant vector"},
		{"Prometheus", "an empty range", 200, result("matrix", `[]`), "instant vector"},
		{"Prometheus", "a string", 200, result("string", `[1, ""]`), "no usable answer"},
		{"Prometheus", "no data", 200, `{"status": "success"}`, "no usable answer"},
		{"Prometheus", "a login page", 200, "<html></html>", "no usable answer"},
		{"Prometheus", "no content", 204, "", "no usable answer"},
		{"Prometheus", "a bad query", 400, `{"status": "error", "errorType": "bad_data", "error": "1:9: parse error"}`, "1:9: parse error"},
		{"Prometheus", "a server error", 503, noSeries, "503"},
		{"Prometheus", "a refusal", 403, noSeries, "check secretRef"},
		{"Prometheus", "at the size limit", 200, noSeries + padding[len(noSeries):], ""},
		{"Prometheus", "oversized", 200, noSeries + padding, "larger than 4 MiB"},
		{"Alertmanager", "no alerts", 200, noAlerts, ""},
		{"Alertmanager", "alerts", 200, `[{"labels": {"alertname": "B"}}, {"labels": {"alertname": "A"}}, {"labels": {"alertname": "B"}}]`, "firing: A, B"},
		{"Alertmanager", "an object", 200, `{"status": "success", "data": []}`, "not a list"},
		{"Alertmanager", "null", 200, "null", "not a list"},
		{"Alertmanager", "no body", 200, "", "not a list"},
		{"Alertmanager", "a login page", 200, "<html></html>", "not a list"},
		{"Alertmanager", "a bad matcher", 400, `"bad matcher format: ("`, "bad matcher format"},
		{"Alertmanager", "a server error", 500, noAlerts, "500"},
		{"Alertmanager", "a refusal", 401, noAlerts, "check secretRef"},
		{"Alertmanager", "oversized", 200, noAlerts + padding, "larger than 4 MiB"},
	} {
		t.Run(c.kind+"/"+c.name, func(t *testing.T) {
			url := serve(t, answering(c.code, c.body))
			checkProblem(t, ask(t, kinds[c.kind].at(url)), c.want)
		})
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			var followed atomic.Bool
			elsewhere := serve(t, func(w http.ResponseWriter, r *http.Request) {
				followed.Store(true)
				answering(200, kind.clear)(w, r)
			})
			url := serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP)
			checkProblem(t, askWithSecret(t, kind.at(url), map[string]string{"token": "secret"}), "307")
			if followed.Load() {
				t.Error("the redirect was followed")
			}
		})
	}
}

func TestCredentialsComeFromTheSecret(t *testing.T) {
	for _, c := range []struct {
		name         string
		secret       map[string]string
		header, want string
	}{
		{"a token, saved with a line break", map[string]string{"token": "abc\n"}, "Bearer abc", ""},
		{"basic auth", map[string]string{"username": "a", "password": "b"}, "Basic YTpi", ""},
		{"a wrong password", map[string]string{"username": "a", "password": "c"}, "Basic YTpi", "401"},
		{"a missing Secret", nil, "", `secrets "login" not found`},
	} {
		for name, kind := range kinds {
			t.Run(name+"/"+c.name, func(t *testing.T) {
				url := serve(t, func(w http.ResponseWriter, r *http.Request) {
					code := http.StatusOK
					if r.Header.Get("Authorization") != c.header {
						code = http.StatusUnauthorized
					}
					answering(code, kind.clear)(w, r)
				})
				checkProblem(t, askWithSecret(t, kind.at(url), c.secret), c.want)
			})
		}
	}
}

func TestAPrivateCAIsTrustedOnlyThroughTheSecret(t *testing.T) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(answering(200, kind.clear))
			server.Config.ErrorLog = log.New(io.Discard, "", 0)
			server.StartTLS()
			defer server.Close()
			ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
			checkProblem(t, askWithSecret(t, kind.at(server.URL), map[string]string{"ca.crt": ca}), "")
			checkProblem(t, askWithSecret(t, kind.at(server.URL), map[string]string{"ca.crt": "text"}), "no PEM certificate")
			checkProblem(t, ask(t, kind.at(server.URL)), "failed to verify certificate")
		})
	}
}

func TestAServerMayLieUnderAPath(t *testing.T) {
	for name, kind := range kinds {
		t.Run(name, func(t *testing.T) {
			mux := http.NewServeMux()
			mux.Handle("/tenant/api/v1/query", answering(200, noSeries))
			mux.Handle("/tenant/api/v2/alerts", answering(200, noAlerts))
			checkProblem(t, ask(t, kind.at(serve(t, mux.ServeHTTP)+"/tenant/")), "")
		})
	}
}

// If the query that finds activity fails, the pods that the first one measured must not pass for idle.
func TestActivityIsWholeOrAbsent(t *testing.T) {
	const kernel = `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {"namespace": "lab", "pod": "kernel"}, "value": [1, "1"]}]}}`
	key := types.NamespacedName{Namespace: "lab", Name: "kernel"}
	for _, c := range []struct {
		name     string
		activity http.HandlerFunc
		active   map[types.NamespacedName]bool
		want     string
	}{
		{"none above the threshold", answering(200, noSeries), map[types.NamespacedName]bool{key: false}, ""},
		{"some above the threshold", answering(200, kernel), map[types.NamespacedName]bool{key: true}, ""},
		{"a server error", answering(503, ""), nil, "503"},
		{"oversized", answering(200, noSeries+strings.Repeat(" ", 32<<20)), nil, "larger than 32 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			url := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.FormValue("query"), "count_over_time") {
					answering(200, kernel)(w, r)
				} else {
					c.activity(w, r)
				}
			})
			idle := &policy.Idle{After: time.Hour, Query: &v1alpha1.IdleQuery{URL: v1alpha1.URL(url), Query: "traffic"}}
			active, problem := new(gate.Asker).Activity(t.Context(), idle, time.Now())
			checkProblem(t, problem, c.want)
			if !maps.Equal(active, c.active) {
				t.Errorf("the activity is %v, want %v", active, c.active)
			}
		})
	}
}
