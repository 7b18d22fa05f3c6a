package conformance

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

var (
	namespaces = corev1.SchemeGroupVersion.WithResource("namespaces")
	pods       = corev1.SchemeGroupVersion.WithResource("pods")
)

// cleaner returns a server to its first state. It waits for no controller, since they take seconds.
type cleaner struct {
	client  metadata.Interface
	core    *typedv1.CoreV1Client
	builtIn []schema.GroupVersionResource
	// original holds the objects that the server started with.
	original map[item]bool
}

// item is an object, by its place in the API.
type item struct {
	schema.GroupResource
	types.NamespacedName
}

func newCleaner(ctx context.Context, config *rest.Config) (c *cleaner, err error) {
	c = &cleaner{original: map[item]bool{}}
	if c.client, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.core, err = typedv1.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.builtIn, err = deletableResources(config); err != nil {
		return nil, err
	}
	for _, resource := range c.builtIn {
		found, err := c.strangers(ctx, resource)
		if err != nil {
			return nil, err
		}
		for _, o := range found {
			c.original[itemOf(resource, o.Namespace, o.Name)] = true
			if resource == namespaces {
				// Its controller may not have made this one yet.
				c.original[itemOf(corev1.SchemeGroupVersion.WithResource("serviceaccounts"), o.Name, "default")] = true
			}
		}
	}
	return c, nil
}

func itemOf(resource schema.GroupVersionResource, namespace, name string) item {
	return item{resource.GroupResource(), types.NamespacedName{Namespace: namespace, Name: name}}
}

func deletableResources(config *rest.Config) ([]schema.GroupVersionResource, error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := client.ServerPreferredResources()
	if err != nil {
		return nil, err
	}
	found, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "delete"}}, lists))
	// Events are many, expire by themselves, and affect nothing.
	maps.DeleteFunc(found, func(r schema.GroupVersionResource, _ struct{}) bool { return r.Resource == "events" })
	return slices.Collect(maps.Keys(found)), err
}

// strangers lists the objects that the server did not start with.
func (c *cleaner) strangers(ctx context.Context, resource schema.GroupVersionResource) ([]metav1.PartialObjectMetadata, error) {
	list, err := c.client.Resource(resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	return slices.DeleteFunc(list.Items, func(o metav1.PartialObjectMetadata) bool { return c.original[itemOf(resource, o.Namespace, o.Name)] }), nil
}

func (c *cleaner) clean(ctx context.Context, j *journal) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, key := range j.written {
		if c.original[itemOf(j.resources[key.GroupKind()], key.Namespace, key.Name)] {
			return fmt.Errorf("%s was there at the start, and has been changed", key)
		}
	}
	// Nothing new can be made in a Namespace that is being deleted.
	if _, err := c.sweep(ctx, namespaces); err != nil {
		return err
	}
	// Custom objects go before their CRDs, or they would return with the next CRD of that name.
	custom := slices.DeleteFunc(slices.Collect(maps.Values(j.resources)), c.isBuiltIn)
	contents := slices.DeleteFunc(slices.Clone(c.builtIn), func(r schema.GroupVersionResource) bool { return r == namespaces })
	// Pods come again at the end, as controllers replace them for as long as their owners are there.
	for _, resources := range [][]schema.GroupVersionResource{custom, contents, {pods}} {
		if err := c.empty(ctx, resources); err != nil {
			return err
		}
	}
	return c.finalizeNamespaces(ctx)
}

func (c *cleaner) isBuiltIn(resource schema.GroupVersionResource) bool {
	return slices.ContainsFunc(c.builtIn, func(r schema.GroupVersionResource) bool {
		return r.GroupResource() == resource.GroupResource()
	})
}

// empty sweeps each resource until it is found with no stranger.
func (c *cleaner) empty(ctx context.Context, queue []schema.GroupVersionResource) error {
	for ; len(queue) > 0; queue = queue[1:] {
		found, err := c.sweep(ctx, queue[0])
		if err != nil {
			return err
		}
		if found {
			queue = append(queue, queue[0])
		}
	}
	return nil
}

// sweep deletes a resource's strangers, and takes the finalizers off those that an earlier sweep left.
func (c *cleaner) sweep(ctx context.Context, resource schema.GroupVersionResource) (found bool, err error) {
	strangers, err := c.strangers(ctx, resource)
	if err != nil {
		return false, err
	}
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	for _, o := range strangers {
		client := c.client.Resource(resource).Namespace(o.Namespace)
		if len(o.Finalizers) > 0 && o.DeletionTimestamp != nil {
			_, err = client.Patch(ctx, o.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		} else {
			err = client.Delete(ctx, o.Name, now)
		}
		if ignoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return true, err
		}
	}
	return len(strangers) > 0, nil
}

// finalizeNamespaces does what their controller would do five seconds later.
func (c *cleaner) finalizeNamespaces(ctx context.Context) error {
	strangers, err := c.strangers(ctx, namespaces)
	if err != nil {
		return err
	}
	for _, o := range strangers {
		o.ResourceVersion = ""
		if _, err := c.core.Namespaces().Finalize(ctx, &corev1.Namespace{ObjectMeta: o.ObjectMeta}, metav1.UpdateOptions{}); ignoreNotFound(err) != nil {
			return err
		}
	}
	return c.empty(ctx, []schema.GroupVersionResource{namespaces})
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
