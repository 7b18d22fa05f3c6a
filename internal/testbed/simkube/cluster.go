// Package simkube simulates Kubernetes API servers, for scale and for faults.
//
// A cluster speaks HTTP, and has discovery, lists, watches, server-side apply,
// custom kinds and the status of workloads. It has no admission, defaults, schemas
// or finalizers, and a list within an object has one owner. A conformance test
// holds the rest to what a real server does.
package simkube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// change is one entry of a cluster's log. old or next is nil for a creation or a deletion.
type change struct {
	kind      *kind
	old, next *stored
	version   int64
}

// Write is a change that a request has made.
type Write struct {
	Type    watch.EventType
	Manager string
	Key     object.Key
	// Before and After are the object, or nil.
	Before, After map[string]any
}

// Hooks let a test see into a cluster. Set them before its first use.
type Hooks struct {
	// Written is called for each write, with the cluster locked.
	Written func(Write)
	// Later runs a controller's work, and must not do so before it returns. By default that happens at once, on another goroutine.
	Later func(name string, work func())
}

// Faults are how a cluster misbehaves.
type Faults struct {
	Latency time.Duration
	// Throttle refuses one request in so many with 429.
	Throttle int
	// Hang accepts requests and never answers. Open watches fall silent.
	Hang bool
}

// Cluster is one API server. It is safe for concurrent use.
type Cluster struct {
	Name string
	Hooks

	mu       sync.Mutex // guards the rest
	faults   Faults
	requests int
	version  int64
	kinds    []*kind
	objects  map[schema.GroupResource]map[types.NamespacedName]*stored
	// log holds the changes after version compacted.
	log       []change
	compacted int64
	watchers  map[*watcher]bool
}

// New returns a cluster that holds only its system namespaces.
func New(name string) *Cluster {
	c := &Cluster{Name: name, kinds: builtIn, objects: map[schema.GroupResource]map[types.NamespacedName]*stored{}, watchers: map[*watcher]bool{}}
	for _, namespace := range []string{"default", "kube-system"} {
		c.save(namespaces, nil, map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": namespace}})
	}
	return c
}

// SetFaults replaces the cluster's faults.
func (c *Cluster) SetFaults(faults Faults) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = faults
	for w := range c.watchers {
		w.wake()
	}
}

// ExpireWatches forgets the log, so that every watch must list again.
func (c *Cluster) ExpireWatches() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version++
	c.log, c.compacted = nil, c.version
	for w := range c.watchers {
		w.expired = true
		w.wake()
	}
}

// Objects returns what the cluster holds in a namespace.
func (c *Cluster) Objects(namespace string) map[object.Key]map[string]any {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := map[object.Key]map[string]any{}
	for _, k := range c.kinds {
		for name, s := range c.objects[k.resource()] {
			if name.Namespace == namespace {
				found[keyOf(k, name)] = s.decode(k)
			}
		}
	}
	return found
}

func keyOf(k *kind, name types.NamespacedName) object.Key {
	return object.Key{Group: k.Group, Kind: k.Kind, Namespace: name.Namespace, Name: name.Name}
}

// save stores a new version of an object.
func (c *Cluster) save(k *kind, old *stored, doc map[string]any) *stored {
	c.version++
	u := unstructured.Unstructured{Object: doc}
	if u.SetResourceVersion(strconv.FormatInt(c.version, 10)); old == nil {
		u.SetUID(types.UID(fmt.Sprintf("%s-%d", c.Name, c.version)))
		object.Path{"metadata", "creationTimestamp"}.Set(doc, now())
	}
	if c.objects[k.resource()] == nil {
		c.objects[k.resource()] = map[types.NamespacedName]*stored{}
	}
	next := newStored(k, doc, c.version)
	c.objects[k.resource()][next.NamespacedName] = next
	c.announce(change{k, old, next, c.version})
	return next
}

func now() string { return time.Now().UTC().Format(time.RFC3339) }

func (c *Cluster) remove(k *kind, old *stored) {
	c.version++
	delete(c.objects[k.resource()], old.NamespacedName)
	c.announce(change{k, old, nil, c.version})
	switch k {
	case definitions:
		c.withdraw(old.Name)
	case namespaces:
		for _, inner := range c.kinds {
			c.removeAll(inner, old.Name)
		}
	}
}

func (c *Cluster) removeAll(k *kind, namespace string) {
	for _, s := range c.sorted(k, namespace) {
		c.remove(k, s)
	}
}

func (c *Cluster) announce(ch change) {
	const remembered = 100
	if c.log = append(c.log, ch); len(c.log) > 2*remembered {
		c.compacted, c.log = c.log[remembered-1].version, slices.Clone(c.log[remembered:])
	}
	for w := range c.watchers {
		w.offer(ch)
	}
}

// sorted lists a kind, within a namespace or, with "", everywhere.
func (c *Cluster) sorted(k *kind, namespace string) []*stored {
	found := slices.DeleteFunc(slices.Collect(maps.Values(c.objects[k.resource()])), func(s *stored) bool { return namespace != "" && s.Namespace != namespace })
	slices.SortFunc(found, byName)
	return found
}

func byName(a, b *stored) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (c *Cluster) find(k *kind, name types.NamespacedName) (*stored, error) {
	if s := c.objects[k.resource()][name]; s != nil {
		return s, nil
	}
	return nil, apierrors.NewNotFound(k.resource(), name.Name)
}
