package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

const (
	// manager is our field manager. Changing it would orphan every field that we own.
	manager = "fleetwave"

	readTimeout = 15 * time.Second
	// writeTimeout outlasts the longest that an admission webhook may take.
	writeTimeout = 40 * time.Second
	listTimeout  = 2 * time.Minute

	// clusterConcurrency leaves room for other placements when one's requests hang.
	clusterConcurrency   = 128
	placementConcurrency = 16
)

// client talks to one cluster in raw JSON.
type client struct {
	connection
	inFlight turn

	discovering sync.Mutex // guards served
	served      map[schema.GroupVersion]*groupDiscovery
}

func newClient(connect func() (*rest.Config, error), identity string) *client {
	return &client{
		connection: connection{connect: connect, settingUp: make(turn, 1), identity: identity},
		inFlight:   make(turn, clusterConcurrency), served: map[schema.GroupVersion]*groupDiscovery{},
	}
}

// builder makes a request, anew for each attempt.
type builder = func(*rest.RESTClient) *rest.Request

func (c *client) do(ctx context.Context, timeout time.Duration, build builder) (data []byte, err error) {
	err = c.exchange(ctx, timeout, build, func(ctx context.Context, request *rest.Request) error {
		result := request.Do(ctx)
		data, _ = result.Raw()
		return result.Error()
	})
	return data, err
}

// write is like do, for a request that is answered with an object. It makes half the garbage.
func (c *client) write(ctx context.Context, build builder) (*live, error) {
	reply := replies.Get().(*bytes.Buffer)
	defer replies.Put(reply)
	err := c.exchange(ctx, writeTimeout, build, func(ctx context.Context, request *rest.Request) error {
		body, err := request.Stream(ctx)
		if err != nil {
			return err
		}
		defer body.Close()
		reply.Reset()
		_, err = reply.ReadFrom(body)
		return err
	})
	if err != nil {
		return nil, err
	}
	return parseLive(reply.String())
}

var replies = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// exchange tries once more if it is refused as unknown, since the credentials may just have rotated.
func (c *client) exchange(ctx context.Context, timeout time.Duration, build builder, send func(context.Context, *rest.Request) error) error {
	try := func() error {
		through, err := c.open(ctx)
		if err != nil {
			return err
		}
		if err := c.inFlight.take(ctx); err != nil {
			return err
		}
		defer c.inFlight.end()
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return c.classify(send(ctx, impersonating(ctx, build(through))))
	}
	if err := try(); !apierrors.IsUnauthorized(err) {
		return err
	}
	return try()
}

func (c *client) get(ctx context.Context, address string) ([]byte, error) {
	return c.do(ctx, readTimeout, func(r *rest.RESTClient) *rest.Request { return r.Get().AbsPath(address) })
}

// listOptions narrow a list.
type listOptions struct {
	labels, fields string
	metadataOnly   bool
}

// list visits every item as it arrives, page by page, and returns the list's resource version.
func (c *client) list(ctx context.Context, address string, options listOptions, visit func(json.RawMessage) error) (string, error) {
	for next := ""; ; {
		var page metav1.ListMeta
		var unusable error
		err := c.exchange(ctx, listTimeout, func(r *rest.RESTClient) *rest.Request {
			request := r.Get().AbsPath(address).Param("limit", "500")
			for name, value := range map[string]string{"labelSelector": options.labels, "fieldSelector": options.fields, "continue": next} {
				if value != "" {
					request.Param(name, value)
				}
			}
			if options.metadataOnly {
				request.SetHeader("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
			}
			return request
		}, func(ctx context.Context, request *rest.Request) error {
			body, err := request.Stream(ctx)
			if err != nil {
				return err
			}
			defer body.Close()
			// Only a failure to read is the connection's.
			from := &recordingReader{Reader: body}
			page, unusable = readPage(from, visit)
			return from.failure
		})
		if err = cmp.Or(err, unusable); err != nil {
			return "", err
		}
		if next = page.Continue; next == "" {
			return page.ResourceVersion, nil
		}
	}
}

// resource is a kind as one cluster serves it.
type resource struct {
	schema.GroupVersionKind
	plural                string
	namespaced, hasStatus bool
}

func prefix(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return path.Join("/api", gv.Version)
	}
	return path.Join("/apis", gv.Group, gv.Version)
}

func (r resource) address(namespace, name string) string {
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join(prefix(r.GroupVersion()), namespace, r.plural, name)
}

// stored returns the key under which the cluster keeps an object, however its manifest spells the namespace.
func (r resource) stored(key object.Key) object.Key {
	if !r.namespaced {
		key.Namespace = ""
	} else if key.Namespace == "" {
		key.Namespace = metav1.NamespaceDefault
	}
	return key
}

// errNotServed means that the cluster answered, and has no such kind. Failed discovery is never this.
var errNotServed = errors.New("the cluster does not serve this kind")

type groupDiscovery struct {
	turn      // guards the rest, but for reading answers
	answers   atomic.Int64
	resources []metav1.APIResource
	err       error
}

// resolve asks only for the group version in question, so a broken API elsewhere costs nothing.
func (c *client) resolve(ctx context.Context, gvk schema.GroupVersionKind) (resource, error) {
	c.discovering.Lock()
	d := c.served[gvk.GroupVersion()]
	if d == nil {
		d = &groupDiscovery{turn: make(turn, 1)}
		c.served[gvk.GroupVersion()] = d
	}
	c.discovering.Unlock()

	answers := d.answers.Load()
	if err := d.take(ctx); err != nil {
		return resource{}, err
	}
	defer d.end()
	if r, ok := d.find(gvk); ok {
		return r, nil
	}
	// An answer that came while this caller waited is as good as its own.
	if d.answers.Load() == answers {
		var list metav1.APIResourceList
		data, err := c.get(as(ctx, ""), prefix(gvk.GroupVersion()))
		d.answers.Add(1)
		if err == nil {
			err = json.Unmarshal(data, &list)
		}
		if d.err = err; err == nil || apierrors.IsNotFound(err) {
			d.resources, d.err = list.APIResources, nil
		}
	}
	if r, ok := d.find(gvk); ok || d.err != nil {
		return r, d.err
	}
	return resource{}, fmt.Errorf("%w (%s)", errNotServed, gvk.GroupVersion())
}

func (d *groupDiscovery) find(gvk schema.GroupVersionKind) (resource, bool) {
	for _, r := range d.resources {
		if r.Kind == gvk.Kind && !strings.Contains(r.Name, "/") {
			hasStatus := slices.ContainsFunc(d.resources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" })
			return resource{GroupVersionKind: gvk, plural: r.Name, namespaced: r.Namespaced, hasStatus: hasStatus}, true
		}
	}
	return resource{}, false
}

// resolveAny falls back on the kind's other versions, which hold the same objects.
func (c *client) resolveAny(ctx context.Context, gvk schema.GroupVersionKind) (resource, error) {
	r, err := c.resolve(ctx, gvk)
	if !errors.Is(err, errNotServed) || gvk.Group == "" {
		return r, err
	}
	var group metav1.APIGroup
	data, groupErr := c.get(as(ctx, ""), path.Join("/apis", gvk.Group))
	if groupErr == nil {
		groupErr = json.Unmarshal(data, &group)
	}
	if groupErr != nil && !apierrors.IsNotFound(groupErr) {
		return r, groupErr
	}
	for i := 0; i < len(group.Versions) && errors.Is(err, errNotServed); i++ {
		r, err = c.resolve(ctx, gvk.GroupKind().WithVersion(group.Versions[i].Version))
	}
	return r, err
}

func (c *client) forget(gv schema.GroupVersion) {
	c.discovering.Lock()
	defer c.discovering.Unlock()
	delete(c.served, gv)
}
