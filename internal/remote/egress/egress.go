// Package egress is the way out to git hosts, forges and webhooks: through the operator's proxy, trusting their CA.
package egress

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
)

// Transport reads its CA file for each request, so that the file may rotate.
type Transport struct {
	caFile string
	proxy  func(*http.Request) (*url.URL, error)

	mu      sync.Mutex // guards the rest
	bundle  []byte
	current *http.Transport
}

// New checks its settings, either of which may be empty.
func New(caFile, proxy string) (*Transport, error) {
	t := &Transport{caFile: caFile, proxy: http.ProxyFromEnvironment}
	if proxy != "" {
		address, err := url.Parse(proxy)
		if err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, address.Scheme) {
			// The parser's own error repeats the address, password included.
			return nil, errors.New("the proxy must be an http, https or socks5 URL")
		}
		t.proxy = http.ProxyURL(address)
	}
	_, err := t.refresh()
	return t, err
}

func (t *Transport) refresh() (_ *http.Transport, err error) {
	var bundle []byte
	if t.caFile != "" {
		if bundle, err = os.ReadFile(t.caFile); err != nil {
			return nil, err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil && bytes.Equal(bundle, t.bundle) {
		return t.current, nil
	}
	next := http.DefaultTransport.(*http.Transport).Clone()
	if next.Proxy = t.proxy; t.caFile != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.caFile)
		}
		next.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	if t.current != nil {
		t.current.CloseIdleConnections()
	}
	t.bundle, t.current = bundle, next
	return next, nil
}

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := t.refresh()
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}
