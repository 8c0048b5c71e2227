package planning_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	corev1 "k8s.io/api/core/v1"

	"github.com/ebbtide-dev/ebbtide/test/cluster"
	"github.com/ebbtide-dev/ebbtide/test/harness"
)

// serveTenant stands in for Mimir, which refuses a request that names no tenant. It gives the URL.
func serveTenant(e *harness.Env, tenant string, behind *cluster.Server) string {
	target, err := url.Parse(behind.URL)
	e.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch named := request.Header.Get("X-Scope-OrgID"); named {
		case tenant:
			proxy.ServeHTTP(w, request)
		case "":
			http.Error(w, "no org id", http.StatusUnauthorized)
		default:
			http.Error(w, "no such tenant: "+named, http.StatusNotFound)
		}
	}))
	e.T.Cleanup(server.Close)
	return server.URL
}

func (m monitoring) tenantComesFromTheSecret(e *harness.Env) {
	const secretRef = ", secretRef: {name: mimir}"
	query := queryGate(serveTenant(e, "team-a", m.prometheus), "vector(0) > 1")
	alerts := alertGate(serveTenant(e, "team-a", startAlertmanager(e, cluster.Alertmanager{})), "Any")
	e.AddNodes("mimir", 1)
	e.Rotate("mimir", gates(query))
	e.ExpectBlocked("mimir-1", "Gate", "401")

	e.AddSecret("mimir", map[string]string{"header.X-Scope-OrgID": "team-b"})
	e.Policy("mimir", gates(alerts+secretRef, query+secretRef))
	e.ExpectBlocked("mimir-1", "Gate", "no such tenant: [redacted]")

	e.Patch(harness.Named[corev1.Secret](harness.Namespace+"/mimir"), `stringData: {header.X-Scope-OrgID: "team-a\r\n"}`)
	e.AwaitGone("mimir-1")
}
