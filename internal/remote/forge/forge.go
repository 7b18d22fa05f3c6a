// Package forge opens pull requests and sets commit statuses on GitHub, GitLab, Gitea and Forgejo.
package forge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// State is the state of a pull request.
type State string

// The states. Closed means closed without being merged.
const (
	Open   State = "open"
	Merged State = "merged"
	Closed State = "closed"
)

// Request is a pull request.
type Request struct {
	Number int
	URL    string
	State  State
	// By merged or closed it, if the forge says.
	By string
}

// Proposal is a pull request to be opened.
type Proposal struct{ Branch, Base, Title, Body string }

// MaxBody is the size of a description that every forge takes. GitHub's limit, 65,536 characters, is the lowest.
const MaxBody = 60_000

// Result is the state of a commit status.
type Result string

// The results.
const (
	Pending Result = "pending"
	Success Result = "success"
	Failure Result = "failure"
)

// Status is a commit status.
type Status struct {
	Commit, Name string
	Result       Result
	Description  string
}

// Forge is one repository on a forge. It is meant for one caller at a time, as forges ask.
type Forge interface {
	// Find returns the newest request from a branch of the repository itself, in
	// any state, or nil. It need not find one opened before since.
	Find(ctx context.Context, branch string, since time.Time) (*Request, error)
	Open(ctx context.Context, proposal Proposal) (*Request, error)
	Close(ctx context.Context, number int, comment string) error
	// Reviewers lists those whose approving review stands.
	Reviewers(ctx context.Context, number int) ([]string, error)
	SetStatus(ctx context.Context, status Status) error
}

// TokenSource is asked before every request, so that a token can rotate.
type TokenSource func(context.Context) (string, error)

// Config names a repository on a forge.
type Config struct {
	// Kind is github, gitlab, gitea or forgejo.
	Kind string
	// URL is the forge's web address, and Project the repository's path on it.
	URL, Project string
	Token        TokenSource
	// Transport may be nil.
	Transport http.RoundTripper
}

// New does not contact the forge.
func New(config Config) (Forge, error) {
	owner, name, err := config.split()
	if err != nil {
		return nil, err
	}
	switch config.Kind {
	case "github":
		return newGitHub(config, owner, name)
	case "gitlab":
		return newGitLab(config)
	case "gitea", "forgejo":
		return newGitea(config, owner, name)
	}
	return nil, fmt.Errorf("unknown forge %q; use github, gitlab, gitea or forgejo", config.Kind)
}

func (c Config) split() (owner, name string, err error) {
	if u, err := url.Parse(c.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", "", errors.New("the address of the forge is not known; set --forge-url and --forge-repo")
	}
	owner, name, ok := strings.Cut(c.Project, "/")
	if !ok || owner == "" || name == "" || c.Kind != "gitlab" && strings.Contains(name, "/") {
		return "", "", fmt.Errorf("%q is not OWNER/NAME; set --forge-repo", c.Project)
	}
	return owner, name, nil
}

// httpClient sends the token, in the forge's own scheme, to one host only.
func (c Config) httpClient(api, scheme string) *http.Client {
	host := ""
	if u, err := url.Parse(api); err == nil {
		host = u.Host
	}
	return &http.Client{Timeout: 30 * time.Second, Transport: &transport{host: host, scheme: scheme, token: c.Token, next: cmp.Or(c.Transport, http.DefaultTransport)}}
}
