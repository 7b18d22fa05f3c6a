// Package git is the plumbing under the source, status and approval branches.
package git

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	gitssh "github.com/go-git/go-git/v5/plumbing/transport/ssh"
	"github.com/go-git/go-git/v5/storage/memory"
)

const (
	listTimeout     = 30 * time.Second
	transferTimeout = 5 * time.Minute
	pushTimeout     = 2 * time.Minute
)

// Credentials come from the operator. They are read for each operation, so they may rotate.
type Credentials struct {
	Username string
	// Token returns the password for HTTP. It may be nil.
	Token func(context.Context) (string, error)
	// SSHKeyFile is a private key. Without one, the SSH agent is asked.
	SSHKeyFile string
	// KnownHostsFile replaces the user's and the system's known_hosts.
	KnownHostsFile string
}

// Host is what a status branch needs of a repository.
type Host interface {
	fmt.Stringer
	List(ctx context.Context) (Refs, error)
	Tip(ctx context.Context, branch string) (*Commit, error)
	Recent(ctx context.Context, branch string, depth int) (*Commit, error)
	Push(ctx context.Context, branch, expected string, draft *Draft) error
}

// Remote is a repository reached over HTTP(S), SSH or a local path. It is safe for concurrent use.
type Remote struct {
	url         string
	endpoint    *transport.Endpoint
	credentials Credentials
}

// NewRemote checks an address without contacting it.
func NewRemote(address string, credentials Credentials) (*Remote, error) {
	endpoint, err := transport.NewEndpoint(address)
	if err != nil || address == "" {
		// The parser's own error repeats the address, password included.
		return nil, errors.New("the repository must be an HTTP(S) or SSH URL, or a local path")
	}
	switch endpoint.Protocol {
	case "http", "https":
		if endpoint.User != "" {
			credentials.Username = endpoint.User
			if password := endpoint.Password; password != "" || credentials.Token == nil {
				credentials.Token = func(context.Context) (string, error) { return password, nil }
			}
			endpoint.User, endpoint.Password = "", ""
			address = endpoint.String()
		}
	case "ssh":
	case "file":
		if endpoint.Path, err = filepath.Abs(endpoint.Path); err != nil {
			return nil, err
		}
		address = endpoint.Path
	default:
		return nil, fmt.Errorf("the %s protocol is not supported; use HTTP(S), SSH or a local path", endpoint.Protocol)
	}
	return &Remote{url: address, endpoint: endpoint, credentials: credentials}, nil
}

// String returns the address, without credentials.
func (r *Remote) String() string { return r.url }

// HasToken reports whether there is a password for HTTP, from the credentials or the address.
func (r *Remote) HasToken() bool { return r.credentials.Token != nil }

// Token returns that password. It needs HasToken.
func (r *Remote) Token(ctx context.Context) (string, error) { return r.credentials.Token(ctx) }

// Host returns the server's name, or "" for a local repository.
func (r *Remote) Host() string { return r.endpoint.Host }

// Project returns the path on the server, such as "team/fleet".
func (r *Remote) Project() string {
	return strings.TrimSuffix(strings.Trim(strings.TrimSuffix(r.endpoint.Path, "/.git"), "/"), ".git")
}

// WebURL returns the likely address of the server's web pages, or "" for a local repository.
func (r *Remote) WebURL() string {
	switch r.endpoint.Protocol {
	case "file":
		return ""
	case "ssh":
		return "https://" + r.endpoint.Host
	}
	u, err := url.Parse(r.url)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + u.Host
}

// GitDir returns the git directory of a local repository, or "".
func (r *Remote) GitDir() string {
	if r.endpoint.Protocol != "file" {
		return ""
	}
	inner := filepath.Join(r.endpoint.Path, ".git")
	if info, err := os.Stat(inner); err == nil && info.IsDir() {
		return inner
	}
	return r.endpoint.Path
}

func (r *Remote) auth(ctx context.Context) (transport.AuthMethod, error) {
	switch {
	case r.endpoint.Protocol == "ssh":
		return r.sshAuth()
	case r.endpoint.Protocol == "file" || r.credentials.Token == nil:
		return nil, nil
	}
	token, err := r.credentials.Token(ctx)
	return &githttp.BasicAuth{Username: r.credentials.Username, Password: token}, err
}

func (r *Remote) sshAuth() (transport.AuthMethod, error) {
	var hostFiles []string
	if r.credentials.KnownHostsFile != "" {
		hostFiles = append(hostFiles, r.credentials.KnownHostsFile)
	}
	hosts, err := gitssh.NewKnownHostsDb(hostFiles...)
	if err != nil {
		return nil, fmt.Errorf("reading SSH host keys (see --ssh-known-hosts): %w", err)
	}
	port := r.endpoint.Port
	if port == 0 {
		port = gitssh.DefaultPort
	}
	// Without the algorithms, a host known by one key type may offer another and be refused.
	check := gitssh.HostKeyCallbackHelper{
		HostKeyCallback:   hosts.HostKeyCallback(),
		HostKeyAlgorithms: hosts.HostKeyAlgorithms(net.JoinHostPort(r.endpoint.Host, strconv.Itoa(port))),
	}
	if r.credentials.SSHKeyFile == "" {
		agent, err := gitssh.NewSSHAgentAuth(r.endpoint.User)
		if err != nil {
			return nil, fmt.Errorf("no SSH key: pass --ssh-key or start an agent: %w", err)
		}
		agent.HostKeyCallbackHelper = check
		return agent, nil
	}
	key, err := gitssh.NewPublicKeysFromFile(r.endpoint.User, r.credentials.SSHKeyFile, "")
	if err != nil {
		return nil, fmt.Errorf("reading the SSH key: %w", err)
	}
	key.HostKeyCallbackHelper = check
	return key, nil
}

// errAbandoned means that the operation may still be running, so whatever it writes to is unsafe to use.
var errAbandoned = errors.New("the git server did not answer in time")

// call runs an operation under a deadline. SSH handshakes ignore contexts, so
// the operation is left behind if it overruns.
func call[T any](ctx context.Context, r *Remote, timeout time.Duration,
	operation func(context.Context, transport.AuthMethod) (T, error),
) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		var res result
		// A token may have been replaced just after it was read, so a refusal is worth one more try.
		for attempt := 0; attempt == 0 || attempt == 1 && errors.Is(res.err, transport.ErrAuthenticationRequired); attempt++ {
			var auth transport.AuthMethod
			if auth, res.err = r.auth(ctx); res.err == nil {
				res.value, res.err = operation(ctx, auth)
			}
		}
		done <- res
	}()
	select {
	case res := <-done:
		return res.value, res.err
	case <-ctx.Done():
		var zero T
		return zero, errAbandoned
	}
}

// Refs maps full ref names to object ids. An annotated tag also appears as "name^{}", with its commit.
type Refs map[string]string

// Branch returns a branch's tip, or "".
func (r Refs) Branch(name string) string { return r[refOf(name)] }

// Default returns the tip of the default branch, or "".
func (r Refs) Default() string { return r[plumbing.HEAD.String()] }

// refOf takes a full ref, such as a clone's copy of a remote branch, as it is.
func refOf(branch string) string {
	if strings.HasPrefix(branch, "refs/") {
		return branch
	}
	return "refs/heads/" + branch
}

// Tags maps each tag to its commit.
func (r Refs) Tags() map[string]string {
	tags := map[string]string{}
	for ref, id := range r {
		if name, ok := strings.CutPrefix(ref, "refs/tags/"); ok && !strings.HasSuffix(name, "^{}") {
			if commit, annotated := r[ref+"^{}"]; annotated {
				id = commit
			}
			tags[name] = id
		}
	}
	return tags
}

// List asks the server for its refs.
func (r *Remote) List(ctx context.Context) (Refs, error) {
	found, err := call(ctx, r, listTimeout, func(ctx context.Context, auth transport.AuthMethod) ([]*plumbing.Reference, error) {
		remote := gogit.NewRemote(memory.NewStorage(), &config.RemoteConfig{Name: gogit.DefaultRemoteName, URLs: []string{r.url}})
		return remote.ListContext(ctx, &gogit.ListOptions{Auth: auth, PeelingOption: gogit.AppendPeeled})
	})
	if err != nil && !errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return nil, fmt.Errorf("reading %s: %w", r, err)
	}
	refs := Refs{}
	for _, ref := range found {
		if ref.Type() == plumbing.HashReference {
			refs[ref.Name().String()] = ref.Hash().String()
		}
	}
	for _, ref := range found {
		if id := refs[ref.Target().String()]; ref.Name() == plumbing.HEAD && id != "" {
			refs[ref.Name().String()] = id
		}
	}
	return refs, nil
}

// ValidBranch reports whether git accepts a branch name.
func ValidBranch(name string) bool {
	return !strings.HasPrefix(name, "refs/") && plumbing.NewBranchReferenceName(name).Validate() == nil
}
