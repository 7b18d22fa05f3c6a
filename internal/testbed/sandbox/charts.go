package sandbox

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// ChartRepository is a folder that `helm repo index` describes, behind a file server.
type ChartRepository struct {
	*httptest.Server
	Dir  string
	Helm Helm
	// Down has every request answered with 503. Downloads counts the archives that were served.
	Down      atomic.Bool
	Downloads atomic.Int32
}

// NewChartRepository serves an empty one, with its files in dir.
func NewChartRepository(dir string) (*ChartRepository, error) {
	r := &ChartRepository{Dir: filepath.Join(dir, "served"), Helm: Helm{Home: dir}}
	files := http.FileServer(http.Dir(r.Dir))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.Down.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		if strings.HasSuffix(request.URL.Path, ".tgz") {
			r.Downloads.Add(1)
		}
		files.ServeHTTP(w, request)
	}))
	return r, os.MkdirAll(r.Dir, 0o755)
}

// Publish packages the chart in a folder, with more of `helm package`'s flags, and returns the archive's file.
func (r *ChartRepository) Publish(ctx context.Context, chart string, flags ...string) (archive string, err error) {
	out, err := r.Helm.Run(ctx, append([]string{"package", chart, "--destination", r.Dir}, flags...)...)
	if err != nil {
		return "", err
	}
	_, archive, _ = strings.Cut(strings.TrimSpace(string(out)), "saved it to: ")
	return archive, r.Index(ctx)
}

// Index describes the archives that are there.
func (r *ChartRepository) Index(ctx context.Context) error {
	_, err := r.Helm.Run(ctx, "repo", "index", r.Dir)
	return err
}

// PublishFiles is Publish for a chart with a name, a version, and more files as pairs of name and content.
func (r *ChartRepository) PublishFiles(ctx context.Context, name, version string, pairs ...string) (archive string, err error) {
	dir, err := os.MkdirTemp(r.Helm.Home, "chart")
	if err == nil {
		err = WriteFiles(dir, append([]string{"Chart.yaml", "{apiVersion: v2, name: " + name + ", version: " + version + ", maintainers: [{name: Charts Team}]}"}, pairs...)...)
	}
	if err != nil {
		return "", err
	}
	return r.Publish(ctx, dir)
}

// WriteFiles takes pairs of name and content. Empty content removes the file.
func WriteFiles(dir string, pairs ...string) (err error) {
	for i := 0; err == nil && i < len(pairs); i += 2 {
		if name := filepath.Join(dir, pairs[i]); pairs[i+1] == "" {
			err = os.RemoveAll(name)
		} else if err = os.MkdirAll(filepath.Dir(name), 0o755); err == nil {
			err = os.WriteFile(name, []byte(pairs[i+1]), 0o644)
		}
	}
	return err
}
