package artifact

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/remote/allow"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// webServer serves single files.
type webServer struct{}

func (webServer) resolve(context.Context, *allow.Route, api.Remote) (version, digest string, err error) {
	return "", "", nil
}

func (webServer) download(ctx context.Context, route *allow.Route, _ api.Pin, to io.Writer) (string, error) {
	return getFile(ctx, route, route.Address, to)
}

// get returns a reply of 200, or of 304 to a request with conditions.
func get(ctx context.Context, route *allow.Route, address string, conditions http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if conditions != nil {
		request.Header = conditions.Clone()
	}
	reply, err := (&http.Client{Transport: route}).Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode == http.StatusOK || reply.StatusCode == http.StatusNotModified && conditions != nil {
		return reply, nil
	}
	_ = reply.Body.Close()
	name, _, _ := strings.Cut(address, "?")
	err = fmt.Errorf("%s answers %d %s", name, reply.StatusCode, http.StatusText(reply.StatusCode))
	if reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden {
		err = fmt.Errorf("%w; check --source-credentials", err)
	}
	return nil, err
}

func getFile(ctx context.Context, route *allow.Route, address string, to io.Writer) (digest string, err error) {
	reply, err := get(ctx, route, address, nil)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	sum := sha256.New()
	err = copyAtMost(io.MultiWriter(to, sum), reply.Body, reply.ContentLength, files.MaxSize)
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
}

// copyAtMost refuses at once what says that it is too large.
func copyAtMost(to io.Writer, from io.Reader, size, limit int64) (err error) {
	if size <= limit {
		size, err = io.Copy(to, io.LimitReader(from, limit+1))
	}
	if size > limit {
		return faultf("it is larger than %d MiB", limit>>20)
	}
	return err
}

func digestOf(data string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(data))) }
