package gate_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ebbtide-dev/ebbtide/api/v1alpha1"
	"github.com/ebbtide-dev/ebbtide/internal/state/gate"
	"github.com/ebbtide-dev/ebbtide/internal/state/policy"
)

const tenantKey = "header.X-Scope-OrgID"

// askEach puts each kind of question to a server, whose handler is given the answer that lets work go on.
func askEach(t *testing.T, secret map[string]string, handler func(clearAnswer string) http.HandlerFunc) map[string]string {
	problems := map[string]string{}
	for name, kind := range kinds {
		problems[name] = askWithSecret(t, kind.at(serve(t, handler(kind.clear))), secret)
	}
	query := &v1alpha1.IdleQuery{URL: v1alpha1.URL(serve(t, handler(noSeries))), Query: "traffic", SecretRef: &v1alpha1.SecretRef{Name: "login"}}
	asker := &gate.Asker{Secrets: oneSecret{data: secret}, Namespace: namespace}
	_, problems["activity"] = asker.Activity(t.Context(), &policy.Idle{After: time.Hour, Query: query}, time.Now())
	return problems
}

func TestHeadersComeFromTheSecret(t *testing.T) {
	type pairs = map[string]string
	tenant := pairs{"X-Scope-OrgID": "team-a"}
	for _, c := range []struct {
		name           string
		secret, needed pairs
		want           string
	}{
		{"a tenant", pairs{tenantKey: "team-a"}, tenant, ""},
		{"saved with a line break", pairs{tenantKey: "team-a\n"}, tenant, ""},
		{"saved on Windows", pairs{tenantKey: "\uFEFFteam-a \r\n"}, tenant, ""},
		{"beside a token", pairs{tenantKey: "team-a", "token": "abc"}, pairs{"X-Scope-OrgID": "team-a", "Authorization": "Bearer abc"}, ""},
		{"another scheme", pairs{"header.authorization": "ApiKey abc"}, pairs{"Authorization": "ApiKey abc"}, ""},
		{"a virtual host", pairs{"header.Host": "mimir.example"}, pairs{"Host": "mimir.example"}, ""},
		{"other keys are not sent", pairs{"X-Scope-OrgID": "team-a", "headers": "a\nb"}, pairs{"X-Scope-OrgID": "", "Headers": ""}, ""},
		{"no prefix", pairs{"X-Scope-OrgID": "team-a"}, tenant, "such as header.X-Scope-OrgID"},
		{"UTF-16", pairs{tenantKey: "\xFF\xFEt\x00e\x00"}, nil, "in Secret login, header.X-Scope-OrgID has zero bytes in it, as a file in UTF-16 does"},
		{"two lines", pairs{tenantKey: "team-a\nteam-b"}, nil, "save it as one line"},
		{"no value", pairs{tenantKey: "\n"}, nil, "is empty"},
		{"no name", pairs{"header.": "team-a"}, nil, "names no header"},
		{"one header twice", pairs{tenantKey: "team-a", "header.x-scope-orgid": "team-b"}, nil, "both set"},
		{"a clash with the token", pairs{"header.Authorization": "team-a", "token": "abc"}, nil, "token and header.Authorization both set"},
		{"a clash with basic auth", pairs{"header.Authorization": "team-a", "username": "a"}, nil, "username and header.Authorization both set"},
		{"a token with a byte order mark", pairs{"token": "\uFEFFabc"}, pairs{"Authorization": "Bearer abc"}, "token begins with a byte order mark"},
	} {
		t.Run(c.name, func(t *testing.T) {
			problems := askEach(t, c.secret, func(clearAnswer string) http.HandlerFunc {
				return func(w http.ResponseWriter, r *http.Request) {
					r.Header.Set("Host", r.Host)
					code := http.StatusOK
					for name, value := range c.needed {
						if r.Header.Get(name) != value {
							code = http.StatusUnauthorized
						}
					}
					answering(code, clearAnswer)(w, r)
				}
			})
			for _, problem := range problems {
				checkProblem(t, problem, c.want)
				checkNoTenant(t, problem)
			}
		})
	}
}

func checkNoTenant(t *testing.T, problem string) {
	t.Helper()
	if strings.Contains(problem, "team-") {
		t.Errorf("the message shows a header's value: %s", problem)
	}
}

func TestAValueThatTheServerRepeatsIsNotShown(t *testing.T) {
	for name, c := range map[string]struct {
		code int
		body string
	}{
		"in an error":              {400, `{"status": "error", "errorType": "bad_data", "error": "too many tenants: team-a|team-b"}`},
		"in plain text":            {500, "tenant_team-b is unknown"},
		"where the excerpt is cut": {500, strings.Repeat(".", 195) + "team-a"},
		"in a page":                {200, "<p>...team-a</p>"},
		"in a warning":             {200, strings.Replace(noSeries, "{", `{"warnings": ["team-b is over its limit"], `, 1)},
		"in a label":               {200, `{"status": "success", "data": {"resultType": "vector", "result": [{"metric": {"__tenant_id__": "team-b"}, "value": [1, "1"]}]}}`},
		"in an alert's name":       {200, `[{"labels": {"alertname": "team-a-down"}}]`},
	} {
		t.Run(name, func(t *testing.T) {
			problems := askEach(t, map[string]string{tenantKey: "team-a|team-b"}, func(string) http.HandlerFunc { return answering(c.code, c.body) })
			for kind, problem := range problems {
				checkNoTenant(t, problem)
				if problem == "" && kind != "activity" {
					t.Errorf("the %s gate is open", kind)
				}
			}
		})
	}
}

func TestAShortValueIsRedactedOnlyAsAWord(t *testing.T) {
	url := serve(t, answering(501, "tenant 1 has 1000 series"))
	checkProblem(t, askWithSecret(t, kinds["Alertmanager"].at(url), map[string]string{tenantKey: "1"}),
		"501 Not Implemented: tenant [redacted] has 1000 series")
}

func TestHeadersFollowNoRedirect(t *testing.T) {
	elsewhere := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("another server was sent %v", r.Header) })
	problems := askEach(t, map[string]string{tenantKey: "team-a"}, func(string) http.HandlerFunc {
		return http.RedirectHandler(elsewhere+"?tenant=team-a", http.StatusFound).ServeHTTP
	})
	for _, problem := range problems {
		checkProblem(t, problem, "302")
		checkNoTenant(t, problem)
	}
}
