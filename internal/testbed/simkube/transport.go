package simkube

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"k8s.io/client-go/rest"
)

// Config leads to the cluster with no socket in between, so that a test can run on a virtual clock.
func (c *Cluster) Config() *rest.Config {
	return &rest.Config{Host: "http://" + c.Name, Transport: inMemory{c}}
}

type inMemory struct{ *Cluster }

func (m inMemory) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("watch") == "true" {
		return m.Stream(request, func(_ context.Context, deliver func() error) error { return deliver() }), nil
	}
	reply := httptest.NewRecorder()
	m.ServeHTTP(reply, request)
	if err := request.Context().Err(); err != nil {
		return nil, err
	}
	return reply.Result(), nil
}

// Stream answers a watch in memory. Each event goes through carry, which may hold it up or lose it.
func (c *Cluster) Stream(request *http.Request, carry func(ctx context.Context, deliver func() error) error) *http.Response {
	ctx, cancel := context.WithCancel(request.Context())
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(io.ErrUnexpectedEOF) })
	go func() {
		defer cancel()
		c.ServeHTTP(eventWriter{httptest.NewRecorder(), func(event []byte) error {
			return carry(ctx, func() error {
				_, err := writer.Write(event)
				return err
			})
		}}, request.WithContext(ctx))
	}()
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: streamBody{reader, cancel}}
}

type eventWriter struct {
	*httptest.ResponseRecorder
	send func([]byte) error
}

func (e eventWriter) Write(event []byte) (int, error) { return len(event), e.send(event) }

type streamBody struct {
	*io.PipeReader
	cancel context.CancelFunc
}

func (b streamBody) Close() error {
	b.cancel()
	return b.PipeReader.Close()
}

// Send makes a request as someone else than Fleetwave, and returns its status code. A PATCH is a merge patch.
func (c *Cluster) Send(method, address, body string) int {
	request, reply := httptest.NewRequest(method, address+"?fieldManager=someone", strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Content-Type", "application/merge-patch+json")
	c.ServeHTTP(reply, request)
	return reply.Code
}

// Watches counts those that are open.
func (c *Cluster) Watches() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.watchers)
}
