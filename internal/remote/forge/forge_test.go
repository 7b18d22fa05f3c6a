package forge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fixed(token string) TokenSource {
	return func(context.Context) (string, error) { return token, nil }
}

// people are what users do on a forge, which Fleetwave only observes.
type people interface {
	push(t *testing.T, branch string) (commit string)
	// crowd makes the request from a branch hard to find: a fork uses its name, or others follow it.
	crowd(t *testing.T, branch string)
	approveAndMerge(t *testing.T, number int)
	reject(t *testing.T, number int)
	status(t *testing.T, commit string) string
}

func TestEveryForgeBehavesAlike(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (Config, people){"Gitea": realGitea, "GitHub": localGitHub, "GitLab": localGitLab} {
		t.Run(name, func(t *testing.T) {
			config, users := start(t)
			forge, ctx := must(New(config)), t.Context()
			find := func(branch, want string) {
				t.Helper()
				got := "none"
				if r := must(forge.Find(ctx, branch, time.Now())); r != nil {
					got = fmt.Sprint(r.Number, " ", r.State, " ", r.By, " ", strings.HasSuffix(r.URL, fmt.Sprint("/", r.Number)))
				}
				if got != want {
					t.Fatalf("%s: got %q, want %q", branch, got, want)
				}
			}
			var commit string
			for i, branch := range []string{"fleetwave/approve/a", "fleetwave/approve/b", "fleetwave/approve/c"} {
				commit = users.push(t, branch)
				find(branch, "none")
				must(forge.Open(ctx, Proposal{Branch: branch, Base: "main", Title: "title", Body: strings.Repeat("x", MaxBody)}))
				find(branch, fmt.Sprint(i+1, " open  true"))
			}
			users.approveAndMerge(t, 1)
			users.reject(t, 2)
			check(t, forge.Close(ctx, 3, "superseded"))
			users.crowd(t, "fleetwave/approve/a")
			find("fleetwave/approve/a", "1 merged maintainer true")
			find("fleetwave/approve/b", "2 closed maintainer true")
			find("fleetwave/approve/c", "3 closed bot true")
			if got := fmt.Sprint(must(forge.Reviewers(ctx, 1))); got != "[maintainer]" {
				t.Errorf("reviewers: %s", got)
			}
			for _, result := range []Result{Pending, Pending, Failure} {
				check(t, forge.SetStatus(ctx, Status{Commit: commit, Name: "fleetwave/shop/canary", Result: result, Description: strings.Repeat("é", 200)}))
			}
			if got := users.status(t, commit); !strings.HasPrefix(got, "fail") {
				t.Errorf("status: %s", got)
			}
			config.Token = fixed("wrong")
			if _, err := must(New(config)).Find(ctx, "fleetwave/approve/a", time.Now()); err == nil {
				t.Error("a refused token must be an error, not an absent request")
			}
		})
	}
}

type giteaPeople struct {
	*sandbox.Gitea
}

func realGitea(t *testing.T) (Config, people) {
	g, err := sandbox.StartGitea(t.Context(), must(keyutil.MakeEllipticPrivateKeyPEM()), "bot", "maintainer")
	check(t, err)
	t.Cleanup(g.Close)
	check(t, g.Call(t.Context(), "maintainer", "POST", "/user/repos", `{"name":"fleet","private":true,"auto_init":true,"default_branch":"main"}`, nil))
	p := giteaPeople{Gitea: g}
	check(t, p.call(t, "PUT", "/collaborators/bot", `{"permission":"write"}`, nil))
	return Config{Kind: "gitea", URL: g.URL, Project: "maintainer/fleet", Token: fixed(g.Tokens["bot"])}, p
}

func (p giteaPeople) call(t *testing.T, method, path, body string, reply any) error {
	return p.Call(t.Context(), "maintainer", method, "/repos/maintainer/fleet"+path, body, reply)
}

func (p giteaPeople) push(t *testing.T, branch string) string {
	var reply struct{ Commit struct{ SHA string } }
	check(t, p.call(t, "POST", "/contents/"+branch, fmt.Sprintf(`{"content":"eA==","new_branch":%q}`, branch), &reply))
	return reply.Commit.SHA
}

func (p giteaPeople) crowd(t *testing.T, _ string) {
	for i := range 2 {
		branch := fmt.Sprint("other", i)
		p.push(t, branch)
		check(t, p.call(t, "POST", "/pulls", fmt.Sprintf(`{"head":%q,"base":"main","title":"other"}`, branch), nil))
	}
}

func (p giteaPeople) approveAndMerge(t *testing.T, number int) {
	check(t, p.call(t, "POST", fmt.Sprintf("/pulls/%d/reviews", number), `{"event":"APPROVED"}`, nil))
	// Gitea works out in the background whether a request can be merged.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := p.call(t, "POST", fmt.Sprintf("/pulls/%d/merge", number), `{"Do":"merge","delete_branch_after_merge":true}`, nil)
		if err == nil || time.Now().After(deadline) {
			check(t, err)
			return
		}
	}
}

func (p giteaPeople) reject(t *testing.T, number int) {
	check(t, p.call(t, "PATCH", fmt.Sprint("/pulls/", number), `{"state":"closed"}`, nil))
}

func (p giteaPeople) status(t *testing.T, commit string) string {
	var combined struct{ State string }
	check(t, p.call(t, "GET", "/commits/"+commit+"/status", "", &combined))
	return combined.State
}

func TestRateLimitsAreObeyed(t *testing.T) {
	reset := time.Now().Add(30 * time.Minute).Unix()
	for name, tc := range map[string]struct {
		status int
		header http.Header
		wait   time.Duration
	}{
		"Retry-After comes first": {403, http.Header{"Retry-After": {"600"}, "X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {fmt.Sprint(reset)}}, 10 * time.Minute},
		"GitHub's reset":          {403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {fmt.Sprint(reset)}}, 30 * time.Minute},
		"GitLab's reset":          {429, http.Header{"Ratelimit-Remaining": {"0"}, "Ratelimit-Reset": {fmt.Sprint(reset)}}, 30 * time.Minute},
		"no advice":               {429, nil, time.Minute},
	} {
		requests := 0
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			requests++
			maps.Copy(w.Header(), tc.header)
			w.WriteHeader(tc.status)
		}))
		forge := must(New(Config{Kind: "github", URL: server.URL, Project: "a/b", Token: fixed("x")}))
		for range 2 {
			_, err := forge.Find(t.Context(), "x", time.Now())
			if limit, ok := errors.AsType[*RateLimitError](err); !ok || time.Until(limit.Until).Round(time.Minute) != tc.wait || requests != 1 {
				t.Errorf("%s: got %v after %d requests", name, err, requests)
			}
		}
		server.Close()
	}
}

func TestTheTokenGoesToNoOtherHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was called") }))
	defer other.Close()
	server := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusFound))
	defer server.Close()
	_, err := must(New(Config{Kind: "gitlab", URL: server.URL, Project: "a/b", Token: fixed("x")})).Find(t.Context(), "x", time.Now())
	if err == nil || !strings.Contains(err.Error(), "another host") {
		t.Errorf("got %v", err)
	}
}

func TestGitHubsAddresses(t *testing.T) {
	for web, want := range map[string]string{
		"https://github.com": "https://api.github.com/", "https://acme.ghe.com/": "https://api.acme.ghe.com/", "https://git.example.com": "https://git.example.com/api/v3/",
	} {
		if got := gitHubAPI(web); got != want {
			t.Errorf("%s: got %s", web, got)
		}
	}
}
