package artifact_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

// Each way in which a server can send a fetch elsewhere. The first server has the password, for /team.
func TestEveryHopMustBeAllowedAndGetsOnlyItsOwnCredentials(t *testing.T) {
	t.Parallel()
	redirect := func(other string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other+r.URL.Path+"?"+r.URL.RawQuery+"&signature=hunter2", http.StatusFound)
		}
	}
	index := func(scheme, path string) func(string) http.HandlerFunc {
		return func(other string) http.HandlerFunc {
			return func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, indexOf(strings.Replace(other, "http", scheme, 1)+path))
			}
		}
	}
	realm := func(other string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Www-Authenticate", `Bearer realm="`+other+`/token",service="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	for name, c := range map[string]struct {
		kind    api.RemoteType
		scheme  string
		leading func(other string) http.HandlerFunc
	}{
		"a redirect of an index":         {api.RemoteChart, "http", redirect},
		"a redirect of a file":           {api.RemoteFile, "http", redirect},
		"a redirect of git":              {api.RemoteGit, "http", redirect},
		"a redirect of a registry":       {api.RemoteOCI, "oci", redirect},
		"an index that points elsewhere": {api.RemoteChart, "http", index("http", "/app.tgz")},
		"an index that names a registry": {api.RemoteChart, "http", index("oci", "/charts/app:1.0.0")},
		"a token realm":                  {api.RemoteChart, "oci", realm},
	} {
		t.Run(name, func(t *testing.T) {
			other := serve(t, http.NotFound)
			first := serve(t, c.leading(other.URL))
			prefix := strings.Replace(first.URL, "http", c.scheme, 1) + "/team"
			remote := api.Remote{Type: c.kind, URL: prefix + "/app", Ref: api.Ref{Semver: "1.0.0"}}

			got := words(follow(t, credentialsFor(t, prefix)).get(remote))
			contains(t, "with nothing allowed", got+"|"+first.requests()+"|", "||")
			contains(t, "its refusal", got, "--allow-source "+prefix)

			got = words(follow(t, credentialsFor(t, prefix, prefix)).get(remote))
			contains(t, "with the first allowed", got+"|"+other.requests()+"|", "||")
			contains(t, "its refusal", got, strings.TrimPrefix(other.URL, "http"))
			contains(t, "the flag", got, "is not allowed; the operator can allow it with --allow-source")
			contains(t, "the first server's requests", first.requests(), "hunter2")

			got += words(follow(t, credentialsFor(t, prefix, prefix, other.URL)).get(remote))
			if other.requests() == "" || strings.Contains(other.requests()+got, "hunter2") {
				t.Errorf("with both allowed, the other heard %q, and the errors were %q", other.requests(), got)
			}
		})
	}
}

func TestARedirectOnTheSameHostLeavesTheCredentialsWithTheirPrefix(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/team/x" {
			http.Redirect(w, r, "../bank/x", http.StatusFound)
		}
	})
	remote := api.Remote{Type: api.RemoteFile, URL: server.URL + "/team/x"}
	contains(t, "outside the prefix", words(follow(t, allowing(server.URL+"/team")).get(remote)), "/bank/x is not allowed")
	follow(t, credentialsFor(t, server.URL+"/team", server.URL)).get(remote)
	if got := server.requests(); got != "/team/x, /team/x hunter2, /bank/x" {
		t.Errorf("got %s", got)
	}
}

func TestARegistrysOwnTokenServiceGetsThePassword(t *testing.T) {
	t.Parallel()
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token":
			fmt.Fprint(w, `{"token": "granted"}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			fmt.Fprint(w, `{"tags": ["0.1.0"]}`)
		default:
			w.Header().Set("Www-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="registry"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	registry := strings.Replace(server.URL, "http", "oci", 1)
	contains(t, "the outcome", words(follow(t, credentialsFor(t, registry+"/team", registry)).get(app(registry+"/team", "1.x"))), "there are 0.1.0")
	contains(t, "the requests", server.requests(), "/token hunter2")
}
