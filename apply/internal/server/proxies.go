package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// This file tells the API server's replies from those of whatever stands before it.

// signature is a header of every reply of an API server. Some proxies strip it, so a reply without it is only in doubt.
const signature = "Audit-Id"

// errNotKubernetes is for a successful reply whose body is not what was asked for.
var errNotKubernetes = errors.New("the answer is not the API server's; check any proxy or sign-in page before it")

// doubtful is a reply that may not be the API server's. Its body is never shown.
type doubtful struct {
	method, path string
	code         int
	// status is set if the body has the shape of a server's refusal.
	status *apierrors.StatusError
}

func (d *doubtful) Error() string {
	return fmt.Sprintf("the answer, %d %s, is not the API server's; check any proxy or sign-in page before it", d.code, http.StatusText(d.code))
}

func (d *doubtful) Unwrap() error {
	if d.status == nil {
		return nil
	}
	return d.status
}

// screen turns each doubtful reply into an error. So no redirect is followed, and no page is read as a verdict.
type screen struct{ next http.RoundTripper }

func (s screen) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := s.next.RoundTrip(request)
	// A 401 is an outage whoever says it, and has the credentials renewed.
	if err != nil || reply.Header.Get(signature) != "" || reply.StatusCode == http.StatusUnauthorized ||
		reply.StatusCode/100 == 2 && strings.HasPrefix(reply.Header.Get("Content-Type"), "application/json") {
		return reply, err
	}
	defer reply.Body.Close()
	d := &doubtful{method: request.Method, path: request.URL.Path, code: reply.StatusCode}
	var status metav1.Status
	if json.NewDecoder(io.LimitReader(reply.Body, 1<<20)).Decode(&status) == nil && status.Kind == "Status" && d.code >= http.StatusBadRequest {
		d.status = &apierrors.StatusError{ErrStatus: status}
	}
	return nil, d
}

func (s screen) WrappedRoundTripper() http.RoundTripper { return s.next }

// interception is a request that something else answered.
type interception struct {
	message string
	// again makes the request once more, and changes nothing. It may be nil.
	again builder
}

func (i *interception) Error() string { return i.message }

// resolveDoubt replaces a doubtful reply with the server's refusal, or with an interception. build may be nil.
func resolveDoubt(ctx context.Context, through *rest.RESTClient, build builder, err error) error {
	d, inDoubt := errors.AsType[*doubtful](err)
	if !inDoubt {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, ReadTimeout)
	defer cancel()
	switch own := d.isTheServers(ctx, through); {
	case own && d.status != nil:
		return d.status
	case own:
		return apierrors.NewGenericServerResponse(d.code, d.method, schema.GroupResource{}, "", "", 0, false)
	case d.method == http.MethodGet:
		return &interception{d.Error(), build}
	case d.method == http.MethodDelete:
		// A deletion takes its options from its body, and would ignore a parameter.
		return &interception{message: d.Error()}
	}
	return &interception{d.Error(), Write{build: build}.DryRun().build}
}

// isTheServers asks the server for something that bears the reply out.
func (d *doubtful) isTheServers(ctx context.Context, through *rest.RESTClient) bool {
	root := through.Get().AbsPath("/").URL().Path
	steps := strings.Split(strings.Trim(strings.TrimPrefix(d.path, strings.TrimSuffix(root, "/")), "/"), "/")
	inGroup := len(steps) > 1 && steps[0] == "apis"
	switch {
	case d.code == http.StatusNotFound && detailsOf(d).Name == "":
		return inGroup && lacks(ctx, through, steps[1:])
	case d.status != nil, d.code >= http.StatusInternalServerError && inGroup && !object.BuiltIn(steps[1]):
		// A server says in plain text that an aggregated API is down.
		var core metav1.APIResourceList
		return probe(ctx, through, "/api/v1", &core) && len(core.APIResources) > 0
	}
	return false
}

// lacks reports whether discovery agrees that there is nothing at GROUP[/VERSION[/...]].
func lacks(ctx context.Context, through *rest.RESTClient, steps []string) bool {
	var all metav1.APIGroupList
	if !probe(ctx, through, "/apis", &all) || len(all.Groups) == 0 {
		return false
	}
	i := slices.IndexFunc(all.Groups, func(g metav1.APIGroup) bool { return g.Name == steps[0] })
	if i < 0 || len(steps) == 1 {
		return i < 0
	}
	served := slices.ContainsFunc(all.Groups[i].Versions, func(v metav1.GroupVersionForDiscovery) bool { return v.Version == steps[1] })
	if !served || len(steps) == 2 {
		return !served
	}
	plural := steps[2]
	if plural == "namespaces" && len(steps) > 4 {
		plural = steps[4]
	}
	var list metav1.APIResourceList
	return probe(ctx, through, "/apis/"+steps[0]+"/"+steps[1], &list) && list.GroupVersion != "" &&
		!slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural })
}

func probe[T any](ctx context.Context, through *rest.RESTClient, address string, into *T) bool {
	data, err := through.Get().AbsPath(address).Do(ctx).Raw()
	return err == nil && json.Unmarshal(data, into) == nil
}

// Intercepted reports whether an outage is something else's answer to a request.
func Intercepted(err error) bool {
	_, ok := errors.AsType[*interception](err)
	return ok
}

// PingPast is Ping, after an outage. A firewall that refused one request may let all others by, so that one is tried, as a dry run.
func (c *Client) PingPast(ctx context.Context, outage error) error {
	if i, ok := errors.AsType[*interception](outage); ok && i.again != nil {
		err := c.exchange(ctx, writeTimeout, i.again, func(ctx context.Context, request *rest.Request) error { return request.Do(ctx).Error() })
		if Unreachable(err) {
			return err
		}
	}
	return c.Ping(ctx)
}
