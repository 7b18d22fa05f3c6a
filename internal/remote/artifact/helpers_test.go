package artifact_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

func TestMain(m *testing.M) {
	// The credentials of whoever runs the tests stay out of them.
	for _, name := range []string{"DOCKER_CONFIG", "HELM_CONFIG_HOME"} {
		_ = os.Setenv(name, "/nonexistent")
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

// follower has a cache of its own, and tells of each change.
type follower struct {
	*artifact.Follower
	t       *testing.T
	changed chan struct{}
}

func follow(t *testing.T, settings allow.Settings) *follower {
	t.Helper()
	rules, err := allow.New(settings)
	must(t, err)
	return followWith(t, &artifact.Fetcher{Rules: rules, Cache: &artifact.Cache{Dir: t.TempDir(), MaxBytes: 1 << 30}})
}

func followWith(t *testing.T, fetcher *artifact.Fetcher) *follower {
	f := &follower{t: t, changed: make(chan struct{}, 1000)}
	f.Follower = artifact.NewFollower(fetcher, func() { f.changed <- struct{}{} })
	return f
}

func allowing(prefixes ...string) allow.Settings { return allow.Settings{Allowed: prefixes} }

func (f *follower) get(remote api.Remote) (outcome artifact.Outcome) {
	f.Settle(f.t.Context(), artifact.Forever, func(fetch artifact.Fetch) { outcome = fetch(remote) })
	return outcome
}

// next polls, and returns the first outcome that differs.
func (f *follower) next(remote api.Remote) artifact.Outcome {
	last := f.get(remote)
	for f.Poll(func(polled api.Remote) bool { return polled == remote }); ; {
		if <-f.changed; f.get(remote) != last {
			return f.get(remote)
		}
	}
}

// words gives an outcome in one line.
func words(o artifact.Outcome) string {
	switch {
	case artifact.IsFault(o.Err):
		return "fault: " + o.Err.Error()
	case o.Err != nil:
		return "outage: " + o.Err.Error()
	}
	return strings.Join(strings.Fields(fmt.Sprintln("got", o.Pin, o.Stale, o.Notice)), " ")
}

func chartRepository(t *testing.T, versions ...string) (r *sandbox.ChartRepository, archives []string) {
	t.Helper()
	r, err := sandbox.NewChartRepository(t.TempDir())
	must(t, err)
	t.Cleanup(r.Close)
	for _, version := range versions {
		archive, err := r.PublishFiles(t.Context(), "app", version)
		must(t, err)
		archives = append(archives, archive)
	}
	return r, archives
}

// witness is a server that notes each request, with its credentials.
type witness struct {
	*httptest.Server
	mu   sync.Mutex
	seen []string
}

func serve(t *testing.T, handler http.HandlerFunc) *witness {
	w := &witness{}
	w.Server = httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		_, password, _ := request.BasicAuth()
		w.mu.Lock()
		w.seen = append(w.seen, strings.TrimSpace(request.URL.Path+" "+password))
		w.mu.Unlock()
		handler(reply, request)
	}))
	t.Cleanup(w.Close)
	return w
}

func (w *witness) requests() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.seen, ", ")
}

type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry {
	return entry{tar.Header{Name: name, Size: int64(len(content))}, content}
}

// pack may leave the last entry shorter than it says.
func pack(t *testing.T, entries ...entry) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	w := tar.NewWriter(zipper)
	for _, e := range entries {
		must(t, w.WriteHeader(&e.Header))
		_, err := w.Write([]byte(e.content))
		must(t, err)
	}
	_ = w.Close()
	must(t, zipper.Close())
	return packed.Bytes()
}
