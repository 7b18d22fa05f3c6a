package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// Resource is a kind as one cluster serves it.
type Resource struct {
	schema.GroupVersionKind
	Plural                string
	Namespaced, HasStatus bool
}

func prefix(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return path.Join("/api", gv.Version)
	}
	return path.Join("/apis", gv.Group, gv.Version)
}

// Address returns the path of an object or, with no name, of a list.
func (r Resource) Address(namespace, name string) string {
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join(prefix(r.GroupVersion()), namespace, r.Plural, name)
}

// Stored returns the key under which the cluster keeps an object, however its manifest spells the namespace.
func (r Resource) Stored(key object.Key) object.Key {
	if !r.Namespaced {
		key.Namespace = ""
	} else if key.Namespace == "" {
		key.Namespace = metav1.NamespaceDefault
	}
	return key
}

var errNotServed = errors.New("the cluster does not serve this kind")

// NotServed reports whether the cluster answered, and has no such kind. Failed discovery is never this.
func NotServed(err error) bool { return errors.Is(err, errNotServed) }

type groupDiscovery struct {
	turn      // guards the rest, but for reading answers
	answers   atomic.Int64
	resources []metav1.APIResource
	err       error
}

// Resolve asks only for the group version in question, so a broken API elsewhere costs nothing.
func (c *Client) Resolve(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	c.discovering.Lock()
	d := c.served[gvk.GroupVersion()]
	if d == nil {
		d = &groupDiscovery{turn: make(turn, 1)}
		c.served[gvk.GroupVersion()] = d
	}
	c.discovering.Unlock()

	answers := d.answers.Load()
	if err := d.take(ctx); err != nil {
		return Resource{}, err
	}
	defer d.end()
	if r, ok := d.find(gvk); ok {
		return r, nil
	}
	// An answer that came while this caller waited is as good as its own.
	if d.answers.Load() == answers {
		var list metav1.APIResourceList
		data, err := c.read(As(ctx, ""), prefix(gvk.GroupVersion()), "resources")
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
	return Resource{}, fmt.Errorf("%w (%s)", errNotServed, gvk.GroupVersion())
}

func (d *groupDiscovery) find(gvk schema.GroupVersionKind) (Resource, bool) {
	for _, r := range d.resources {
		if r.Kind == gvk.Kind && !strings.Contains(r.Name, "/") {
			hasStatus := slices.ContainsFunc(d.resources, func(sub metav1.APIResource) bool { return sub.Name == r.Name+"/status" })
			return Resource{GroupVersionKind: gvk, Plural: r.Name, Namespaced: r.Namespaced, HasStatus: hasStatus}, true
		}
	}
	return Resource{}, false
}

// ResolveAny falls back on the kind's other versions, which hold the same objects.
func (c *Client) ResolveAny(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	r, err := c.Resolve(ctx, gvk)
	if !errors.Is(err, errNotServed) || gvk.Group == "" {
		return r, err
	}
	var group metav1.APIGroup
	data, groupErr := c.read(As(ctx, ""), path.Join("/apis", gvk.Group), "versions")
	if groupErr == nil {
		groupErr = json.Unmarshal(data, &group)
	}
	if groupErr != nil && !apierrors.IsNotFound(groupErr) {
		return r, groupErr
	}
	for i := 0; i < len(group.Versions) && errors.Is(err, errNotServed); i++ {
		r, err = c.Resolve(ctx, gvk.GroupKind().WithVersion(group.Versions[i].Version))
	}
	return r, err
}

// Forget has a group version discovered afresh.
func (c *Client) Forget(gv schema.GroupVersion) {
	c.discovering.Lock()
	defer c.discovering.Unlock()
	delete(c.served, gv)
}

// Capabilities lists APIs as Helm does. A group that does not answer is left out.
func (c *Client) Capabilities(ctx context.Context) (*chart.Capabilities, error) {
	through, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*ReadTimeout)
	defer cancel()
	discoverer := discovery.NewDiscoveryClient(through)
	version, err := discoverer.ServerVersionWithContext(ctx)
	if err == nil && version.GitVersion == "" {
		err = errNotKubernetes
	}
	if err != nil {
		return nil, c.classify(resolveDoubt(ctx, through, nil, err))
	}
	groups, lists, err := discoverer.ServerGroupsAndResourcesWithContext(ctx)
	failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partly {
		return nil, c.classify(resolveDoubt(ctx, through, nil, err))
	}
	for _, err := range failed {
		// A chart would leave out its objects of that group, and they would be pruned.
		if err = resolveDoubt(ctx, through, nil, err); Intercepted(err) {
			return nil, c.classify(err)
		}
	}
	var apis []string
	for _, group := range groups {
		for _, served := range group.Versions {
			apis = append(apis, served.GroupVersion)
		}
	}
	for _, list := range lists {
		for _, r := range list.APIResources {
			apis = append(apis, path.Join(list.GroupVersion, r.Kind))
		}
	}
	slices.Sort(apis)
	return &chart.Capabilities{Version: version.GitVersion, Major: version.Major, Minor: version.Minor, APIVersions: slices.Compact(apis)}, nil
}
