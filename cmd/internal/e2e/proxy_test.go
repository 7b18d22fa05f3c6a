package e2e

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"testing"
)

// proxy stands between Fleetwave and a real server, to count requests and to fail.
type proxy struct {
	*httptest.Server

	mu       sync.Mutex // guards the rest
	requests []string
	// fault may answer a request in the server's place, and reports whether it has.
	fault func(http.ResponseWriter, *http.Request, http.Handler) bool
}

func newProxy(t *testing.T, target string, transport http.RoundTripper, secure bool) *proxy {
	t.Helper()
	address, err := url.Parse(target)
	must(t, err)
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(address) }, Transport: transport, FlushInterval: -1, ErrorLog: quiet,
	}
	p := &proxy{}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		method := r.Method
		if r.URL.Query().Get("watch") == "true" {
			method = "WATCH"
		}
		p.mu.Lock()
		p.requests = append(p.requests, method+" "+r.URL.Path)
		fault := p.fault
		p.mu.Unlock()
		if fault == nil || !fault(w, r, forward) {
			forward.ServeHTTP(w, r)
		}
	}))
	if p.Config.ErrorLog, p.EnableHTTP2 = quiet, secure; secure {
		p.StartTLS()
	} else {
		p.Start()
	}
	t.Cleanup(func() {
		p.CloseClientConnections()
		p.Close()
	})
	return p
}

func certificateOf(server *httptest.Server) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
}

func (p *proxy) setFault(fault func(http.ResponseWriter, *http.Request, http.Handler) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = fault
}

// cut drops every connection, now and until mend.
func (p *proxy) cut() {
	p.setFault(func(http.ResponseWriter, *http.Request, http.Handler) bool { panic(http.ErrAbortHandler) })
	p.CloseClientConnections()
}

// hang accepts requests and never answers.
func (p *proxy) hang() {
	p.setFault(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) bool {
		<-r.Context().Done()
		return true
	})
}

func (p *proxy) mend() { p.setFault(nil) }

// take returns the requests since it was last called, sorted, as "METHOD path".
func (p *proxy) take() []string { return slices.Sorted(slices.Values(p.takeInOrder())) }

func (p *proxy) takeInOrder() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}

// heldBack is a reply whose writes wait while a lock is held.
type heldBack struct {
	http.ResponseWriter
	lock *sync.RWMutex
}

func (h heldBack) Write(data []byte) (int, error) {
	h.lock.RLock()
	defer h.lock.RUnlock()
	return h.ResponseWriter.Write(data)
}

func (h heldBack) Unwrap() http.ResponseWriter { return h.ResponseWriter }

// watchLock returns a lock that holds back the events of watches which start from now on. They stay open meanwhile.
func (p *proxy) watchLock() sync.Locker {
	lock := &sync.RWMutex{}
	p.setFault(func(w http.ResponseWriter, r *http.Request, forward http.Handler) bool {
		if r.URL.Query().Get("watch") == "true" {
			w = heldBack{w, lock}
		}
		forward.ServeHTTP(w, r)
		return true
	})
	return lock
}
