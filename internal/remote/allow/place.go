package allow

import (
	"errors"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// place is an address, in the parts that rules compare.
type place struct {
	scheme, user, host string
	// path has each segment as it was written, escapes and all.
	path  []string
	query string
}

var (
	// likeSCP is git's short form of an SSH address.
	likeSCP = regexp.MustCompile(`^([\w.-]+)@([\w.-]+):(.*)$`)

	defaultPorts = map[string]string{"http": ":80", "https": ":443", "oci": ":443", "ssh": ":22"}

	errNoURL    = errors.New("it must be an https, http, oci or ssh URL")
	errPassword = errors.New("it must not hold a user or a password; give those with --source-credentials")
	errEscapes  = errors.New("its path must have no . or .. in it, and no slash that is escaped")
)

// dockerHub is where Docker Hub's registry is, whatever it is called.
const dockerHub = "registry-1.docker.io"

// parse never quotes the address, which may hold a password.
func parse(address string) (place, error) {
	if parts := likeSCP.FindStringSubmatch(address); parts != nil {
		address = "ssh://" + parts[1] + "@" + parts[2] + "/" + strings.TrimPrefix(parts[3], "/")
	}
	u, err := url.Parse(address)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" {
		return place{}, errNoURL
	}
	if _, has := u.User.Password(); has || u.User != nil && u.Scheme != "ssh" {
		return place{}, errPassword
	}
	p := place{scheme: u.Scheme, user: u.User.Username(), host: strings.TrimSuffix(strings.ToLower(u.Host), defaultPorts[u.Scheme]), query: u.RawQuery}
	if p.scheme == "oci" && (p.host == "docker.io" || p.host == "index.docker.io") {
		p.host = dockerHub
	}
	for segment := range strings.SplitSeq(u.EscapedPath(), "/") {
		// Servers differ in what they resolve, so whatever any might is refused.
		plain, _ := url.PathUnescape(segment)
		if name, _, _ := strings.Cut(plain, ";"); name == "." || name == ".." || strings.ContainsAny(plain, `/\`) || strings.Contains(strings.ToLower(plain), "%2") {
			return place{}, errEscapes
		}
		if segment != "" {
			p.path = append(p.path, segment)
		}
	}
	return p, nil
}

// Check returns why a repository may never name an address.
func Check(address string) error {
	_, err := parse(address)
	return err
}

func (p place) origin() string { return p.scheme + "://" + p.host }

// String leaves out the query, which may be signed.
func (p place) String() string {
	host := p.host
	if p.user != "" {
		host = p.user + "@" + host
	}
	return strings.Join(append([]string{p.scheme + "://" + host}, p.path...), "/")
}

func (p place) withQuery() string { return strings.TrimSuffix(p.String()+"?"+p.query, "?") }

func (p place) loopback() bool {
	name := (&url.URL{Host: p.host}).Hostname()
	return name == "localhost" || net.ParseIP(name).IsLoopback()
}

// inRegistry returns the address of a registry's repository, as its requests spell it.
func (p place) inRegistry() place {
	if p.scheme == "oci" {
		p.scheme = "https"
	}
	if len(p.path) > 0 {
		p.path = append([]string{"v2"}, p.path...)
	}
	return p
}

// requested returns the address as a request would have it.
func (p place) requested() place {
	if p.scheme == "oci" {
		return p.inRegistry()
	}
	return p
}

func (p place) sameOrigin(other place) bool {
	web := func(scheme string) bool { return scheme == "http" || scheme == "https" }
	return p.host == other.host && (p.scheme == other.scheme || p.loopback() && web(p.scheme) && web(other.scheme))
}

// covers compares whole segments. A repository is the same with and without .git.
func (p place) covers(other place) bool {
	last := len(p.path) - 1
	if !p.sameOrigin(other) || last >= len(other.path) {
		return false
	}
	return last < 0 || slices.Equal(p.path[:last], other.path[:last]) && strings.TrimSuffix(p.path[last], ".git") == strings.TrimSuffix(other.path[last], ".git")
}
