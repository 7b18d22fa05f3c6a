package allow

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
)

// largestReply bounds whatever one request can make us download.
const largestReply = 512 << 20

// guard is the one way out for a fetch. Every hop passes it: redirects, a chart's address in an index, a registry's token service.
type guard struct {
	rules       *Rules
	credentials credentials
	home        place
	// registry is set if nothing says whether home has TLS.
	registry bool
	refused  atomic.Pointer[Refusal]
}

// Refused returns the first hop that was not allowed, or nil. Some clients keep only the words of an error.
func (g *guard) Refused() *Refusal { return g.refused.Load() }

// MayLackTLS is true of a registry on this machine, as it is for Docker. Requests to it are tried with TLS, and then without.
func (g *guard) MayLackTLS() bool { return g.registry && g.home.loopback() }

// RoundTrip implements http.RoundTripper.
func (g *guard) RoundTrip(request *http.Request) (*http.Response, error) {
	sent, hop, err := g.prepare(request)
	if err != nil {
		return nil, err
	}
	through := cmp.Or(g.rules.Transport, http.DefaultTransport)
	either := g.MayLackTLS() && g.home.sameOrigin(hop)
	if either {
		sent.URL.Scheme = "https"
	}
	reply, err := through.RoundTrip(sent)
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain && either {
		sent.URL.Scheme = "http"
		reply, err = through.RoundTrip(sent)
	}
	if err != nil {
		return nil, err
	}
	// The client would take a relative address to be on the host that it asked for, and not on the mirror.
	if next, err := sent.URL.Parse(reply.Header.Get("Location")); err == nil && reply.Header.Get("Location") != "" {
		reply.Header.Set("Location", next.String())
	}
	reply.Request, reply.Body = request, http.MaxBytesReader(nil, reply.Body, largestReply)
	return reply, nil
}

func (g *guard) prepare(request *http.Request) (sent *http.Request, hop place, err error) {
	if hop, err = parse(request.URL.String()); err != nil {
		return nil, hop, fmt.Errorf("the server led to an address that is refused, as %w", err)
	}
	sent = request.Clone(request.Context())
	if m, mirrored := g.rules.mirrorOf(hop); mirrored && m.folder == "" && !g.rules.isMirror(hop) {
		hop = m.moved(hop)
		if sent.URL, err = url.Parse(hop.withQuery()); err != nil {
			return nil, hop, err
		}
		sent.Host = ""
	}
	if !g.rules.allows(hop) || !strings.HasPrefix(hop.scheme, "http") {
		refusal := &Refusal{URL: hop.String(), Prefix: hop.origin()}
		g.refused.CompareAndSwap(nil, refusal)
		return nil, hop, refusal
	}
	// A client passes its own header on to other ports and to subdomains, and it may hold a password for a token service.
	sent.Header.Del("Referer")
	if redirected := request.Response != nil; !g.home.sameOrigin(hop) || redirected && !g.home.covers(hop) {
		sent.Header.Del("Authorization")
	}
	credential, err := g.credentials.forPlace(hop)
	if sent.Header.Get("Authorization") == "" {
		credential.sign(sent)
	}
	return sent, hop, err
}
