package git

import (
	"context"
	"net/http"

	"github.com/go-git/go-git/v5/plumbing/transport/client"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
)

// Through must hold from the start, or a fetch would pass by the operator's allow list.
func init() { UseTransport(http.DefaultTransport) }

// UseTransport sends git over HTTP(S) through a transport. go-git keeps that in a global, so call it before any other use.
func UseTransport(through http.RoundTripper) {
	protocol := githttp.NewClient(&http.Client{Transport: contextual{through}})
	client.InstallProtocol("http", protocol)
	client.InstallProtocol("https", protocol)
}

type transportKey struct{}

// Through has the operations under a context use another transport.
func Through(ctx context.Context, transport http.RoundTripper) context.Context {
	return context.WithValue(ctx, transportKey{}, transport)
}

type contextual struct{ usual http.RoundTripper }

func (c contextual) RoundTrip(request *http.Request) (*http.Response, error) {
	if own, given := request.Context().Value(transportKey{}).(http.RoundTripper); given {
		return own.RoundTrip(request)
	}
	return c.usual.RoundTrip(request)
}
