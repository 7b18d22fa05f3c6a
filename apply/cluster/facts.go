package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/fleetwave/fleetwave/apply/internal/release"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// facts is a release.Cluster. It reads for one release of one chart, with the placement's rights.
type facts struct {
	*pass
	ctx   context.Context
	chart *chartRun

	capabilities *chart.Capabilities
	objects      map[object.Key]map[string]any
}

func (p *pass) factsFor(ctx context.Context, c *chartRun) *facts {
	return &facts{pass: p, ctx: ctx, chart: c, objects: map[object.Key]map[string]any{}}
}

func (f *facts) Capabilities() (_ *chart.Capabilities, err error) {
	if f.capabilities == nil {
		f.capabilities, err = f.client.capabilities(f.ctx)
	}
	return f.capabilities, err
}

// capabilities lists APIs as Helm does. A group that does not answer is left out.
func (c *client) capabilities(ctx context.Context) (*chart.Capabilities, error) {
	through, err := c.open(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*readTimeout)
	defer cancel()
	server := discovery.NewDiscoveryClient(through)
	version, err := server.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, c.classify(err)
	}
	groups, lists, err := server.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, c.classify(err)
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

// namespaces are those that lookup may read: the placement's.
func (f *facts) namespaces() []string {
	if f.Namespace != "" {
		return []string{f.Namespace}
	}
	names := append([]string{f.chart.key.Namespace}, f.chart.wanted.Scope.Namespaces...)
	for _, o := range slices.Concat(f.Assignment.Wanted.Objects, f.chart.wanted.Hooks) {
		if names = append(names, o.Namespace); o.GroupKind() == object.NamespaceKind {
			names = append(names, o.Name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// addressable reports whether names that a template or a cluster gave are each one step of a path.
func addressable(gvk schema.GroupVersionKind, names ...string) bool {
	return gvk.Version != "" && !slices.ContainsFunc(append(names, gvk.Group, gvk.Version), func(name string) bool { return len(content.IsPathSegmentName(name)) > 0 })
}

func (f *facts) LookUp(q chart.Query) (answer chart.Lookup, err error) {
	answer.Query = q
	gvk := schema.FromAPIVersionAndKind(q.APIVersion, q.Kind)
	if !addressable(gvk, q.Namespace, q.Name) {
		return answer, fmt.Errorf("lookup of a %s: its apiVersion, namespace or name is not valid", q.Kind)
	}
	r, err := f.client.resolve(f.ctx, gvk)
	var found map[string]any
	switch allowed := f.namespaces(); {
	case err != nil:
	case !r.namespaced:
		found, err = f.find(r, []string{""}, q.Name)
	case q.Namespace == "" && q.Name == "":
		found, err = f.find(r, allowed, "")
	case slices.Contains(allowed, q.Namespace):
		found, err = f.find(r, []string{q.Namespace}, q.Name)
	default:
		answer.Outside = true
	}
	if err != nil {
		return answer, fmt.Errorf("lookup of a %s: %w", q.Kind, err)
	}
	if found == nil {
		return answer, nil
	}
	answer.Found = object.Encode(found)
	return answer.Edited(func(found map[string]any) bool {
		f.markAsHelms(&unstructured.Unstructured{Object: found})
		return true
	}), nil
}

// markAsHelms shows a chart its own object as Helm would have left it. Some charts render an object only if it is
// absent or bears their release's marks, and would otherwise drop it at the first upgrade.
func (f *facts) markAsHelms(found *unstructured.Unstructured) {
	placement := found.GetAnnotations()[object.PlacementAnnotation]
	if found.GetLabels()[object.InstallationLabel] != f.fleet.options.Installation || placement != f.slot.placement && f.chart.ledger.Latest(placement) == nil {
		return
	}
	templated := func(o *object.Object) bool {
		// An object of a cluster-scoped kind may have been given the release's namespace.
		return o.Role == object.Templated && o.GroupKind() == found.GroupVersionKind().GroupKind() && o.Name == found.GetName() &&
			(found.GetNamespace() == "" || o.Namespace == found.GetNamespace())
	}
	has := func(version *contents.Chart) bool { return slices.ContainsFunc(version.Objects, templated) }
	if slices.ContainsFunc(f.chart.known, has) || slices.ContainsFunc(f.chart.ledger.Inventory(placement), templated) {
		release.Mark(found.Object, f.chart.key)
	}
}

// find returns one object or, with no name, a list of all those in some namespaces.
func (f *facts) find(r resource, namespaces []string, name string) (map[string]any, error) {
	// They are large, and the ledger has little room.
	managedFields := object.Path{"metadata", "managedFields"}
	if name != "" {
		data, err := f.client.get(f.ctx, r.address(namespaces[0], name))
		if apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		found := object.Decode(data)
		managedFields.Delete(found)
		return found, nil
	}
	apiVersion, items := r.GroupVersion().String(), []any{}
	for _, namespace := range namespaces {
		_, err := f.client.list(f.ctx, r.address(namespace, ""), listOptions{}, func(raw json.RawMessage) error {
			// A list that held the ledger would double it with each release.
			if found := object.Decode(raw); found != nil && found["type"] != ledgerType {
				managedFields.Delete(found)
				found["apiVersion"], found["kind"], items = apiVersion, r.Kind, append(items, found)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return map[string]any{"apiVersion": apiVersion, "kind": r.Kind + "List", "metadata": map[string]any{}, "items": items}, nil
}

func (f *facts) Live(o *object.Object) (map[string]any, error) {
	if found, asked := f.objects[o.Key]; asked || o.Name == "" || !addressable(o.GroupVersionKind(), o.Namespace, o.Name) {
		return found, nil
	}
	r, err := f.client.resolveAny(f.ctx, o.GroupVersionKind())
	if notServed(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	key := r.stored(o.Key)
	if f.Namespace != "" && key.Namespace != "" && key.Namespace != f.Namespace {
		return nil, nil
	}
	found, err := f.find(r, []string{key.Namespace}, key.Name)
	if err != nil {
		return nil, fmt.Errorf("%s may hold a value that must be kept, and cannot be read: %w", o.Key, err)
	}
	f.objects[o.Key] = found
	return found, nil
}

func (f *facts) Helm() (*release.Helm, error) {
	secrets, newest := f.chart.secret, metav1.ObjectMeta{}
	versionOf := func(m metav1.ObjectMeta) int {
		version, _ := strconv.Atoi(m.Labels["version"])
		return version
	}
	options := listOptions{labels: release.HelmSelector(f.chart.key.Name), metadataOnly: true}
	_, err := f.client.list(f.ctx, secrets.address(f.chart.key.Namespace, ""), options, func(raw json.RawMessage) error {
		var secret metav1.PartialObjectMetadata
		err := json.Unmarshal(raw, &secret)
		if versionOf(secret.ObjectMeta) > versionOf(newest) {
			newest = secret.ObjectMeta
		}
		return err
	})
	if err != nil || newest.Name == "" {
		return nil, err
	}
	var secret corev1.Secret
	data, err := f.client.get(f.ctx, secrets.address(newest.Namespace, newest.Name))
	if err == nil {
		err = json.Unmarshal(data, &secret)
	}
	if err != nil {
		return nil, err
	}
	helm, err := release.ReadHelm(secret.Data["release"])
	if err != nil {
		return nil, fmt.Errorf("the release that Helm keeps in Secret %s cannot be read: %w", newest.Name, err)
	}
	return helm, nil
}

func (f *facts) Holds() bool {
	own := map[object.Key]bool{}
	for _, version := range f.chart.known {
		for _, o := range version.Objects {
			own[o.Key] = o.Role == object.Templated && o.GroupKind() != object.NamespaceKind
		}
	}
	return slices.ContainsFunc(slices.Concat(f.items, f.leftovers), func(it *item) bool {
		return own[it.Key] && it.kind.err == nil && it.get(it.key) != nil
	})
}
