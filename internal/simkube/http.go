package simkube

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/internal/object"
)

// request is an HTTP request, understood.
type request struct {
	*http.Request
	types.NamespacedName
	kind   *kind
	query  url.Values
	body   []byte
	labels labels.Selector
	fields fields.Selector
}

func (r request) manager() string { return cmp.Or(r.query.Get("fieldManager"), r.UserAgent()) }

func (r request) selects(s *stored) bool {
	return s != nil && (r.Namespace == "" || s.Namespace == r.Namespace) && r.labels.Matches(labels.Set(s.labels)) &&
		(r.fields.Empty() || r.fields.Matches(fields.Set{"metadata.name": s.Name, "metadata.namespace": s.Namespace}))
}

var errNoSuchPath = apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)

// ServeHTTP implements http.Handler.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	r := request{Request: incoming, query: incoming.URL.Query()}
	var reply []byte
	var err error
	if incoming.Body != nil {
		r.body, err = io.ReadAll(incoming.Body)
	}
	if err = cmp.Or(err, c.misbehave(r)); err == nil {
		reply, err = c.route(w, r)
	}
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		if delay, asked := apierrors.SuggestsClientDelay(err); asked {
			w.Header().Set("Retry-After", strconv.Itoa(delay))
		}
		w.WriteHeader(int(status.ErrStatus.Code))
		reply = statusOf(status)
	}
	if reply != nil {
		_, _ = w.Write(reply)
	}
}

func statusOf(err *apierrors.StatusError) []byte {
	status := err.ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	return object.Encode(status)
}

func (c *Cluster) misbehave(r request) error {
	c.mu.Lock()
	c.requests++
	faults, throttled := c.faults, c.faults.Throttle > 0 && c.requests%c.faults.Throttle == 0
	c.mu.Unlock()
	if faults.Hang {
		<-r.Context().Done()
	} else if faults.Latency > 0 {
		time.Sleep(faults.Latency)
	}
	if throttled {
		return apierrors.NewTooManyRequests("too many requests", 1)
	}
	return r.Context().Err()
}

func (c *Cluster) route(w http.ResponseWriter, r request) ([]byte, error) {
	steps := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	var gv schema.GroupVersion
	switch {
	case len(steps) >= 2 && steps[0] == "api":
		gv, steps = schema.GroupVersion{Version: steps[1]}, steps[2:]
	case len(steps) >= 3 && steps[0] == "apis":
		gv, steps = schema.GroupVersion{Group: steps[1], Version: steps[2]}, steps[3:]
	default:
		return discoverGroups(steps)
	}
	if len(steps) == 0 {
		return discoverResources(gv)
	}
	if len(steps) > 2 && steps[0] == "namespaces" {
		r.Namespace, steps = steps[1], steps[2:]
	}
	i := slices.IndexFunc(kinds, func(k *kind) bool { return k.GroupVersion() == gv && k.plural == steps[0] })
	if i < 0 || len(steps) > 2 {
		return nil, errNoSuchPath
	}
	if r.kind = kinds[i]; len(steps) == 2 {
		r.Name = steps[1]
	}
	var labelErr, fieldErr error
	r.labels, labelErr = labels.Parse(r.query.Get("labelSelector"))
	r.fields, fieldErr = fields.ParseSelector(r.query.Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if r.query.Get("watch") == "true" {
		return nil, c.watch(w, r)
	}
	return c.handle(r)
}

func (c *Cluster) handle(r request) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch named := r.Name != ""; {
	case r.Method == http.MethodGet && named:
		s, err := c.find(r.kind, r.NamespacedName)
		return cmp.Or(s, &stored{}).raw, err
	case r.Method == http.MethodGet:
		return c.list(r), nil
	case r.Method == http.MethodPost && !named:
		return c.create(r)
	case r.Method == http.MethodPatch && named:
		return c.patch(r)
	case r.Method == http.MethodDelete && named:
		return c.delete(r)
	}
	return nil, apierrors.NewMethodNotSupported(r.kind.resource(), r.Method)
}

// list gives every page the version of the first, so a watch from there misses nothing.
func (c *Cluster) list(r request) []byte {
	items := c.sorted(r.kind, r.Namespace)
	if r.kind == pods {
		items = c.ailingPods(r.Namespace)
	}
	version, after, _ := strings.Cut(r.query.Get("continue"), " ")
	position := func(s *stored) string { return s.Namespace + " " + s.Name }
	items = slices.DeleteFunc(items, func(s *stored) bool { return !r.selects(s) || after != "" && position(s) <= after })
	meta := metav1.ListMeta{ResourceVersion: cmp.Or(version, strconv.FormatInt(c.version, 10))}
	if limit, _ := strconv.Atoi(r.query.Get("limit")); limit > 0 && len(items) > limit {
		items, meta.Continue = items[:limit], meta.ResourceVersion+" "+position(items[limit-1])
	}
	reply := fmt.Appendf(nil, `{"apiVersion":%q,"kind":"%sList","metadata":%s,"items":[`, r.kind.GroupVersion(), r.kind.Kind, object.Encode(meta))
	for i, s := range items {
		if reply = append(reply, s.raw...); i < len(items)-1 {
			reply = append(reply, ',')
		}
	}
	return append(reply, "]}"...)
}

func discoverGroups(steps []string) ([]byte, error) {
	list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}}
	for _, k := range []*kind{deployments, jobs} {
		version := metav1.GroupVersionForDiscovery{GroupVersion: k.GroupVersion().String(), Version: k.Version}
		group := metav1.APIGroup{Name: k.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version}
		if list.Groups = append(list.Groups, group); slices.Equal(steps, []string{"apis", k.Group}) {
			return object.Encode(group), nil
		}
	}
	switch strings.Join(steps, "/") {
	case "api":
		return []byte(`{"kind":"APIVersions","versions":["v1"]}`), nil
	case "apis":
		return object.Encode(list), nil
	}
	return nil, errNoSuchPath
}

func discoverResources(gv schema.GroupVersion) ([]byte, error) {
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: gv.String()}
	for _, k := range kinds {
		if k.GroupVersion() == gv {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: k.plural, Kind: k.Kind, Namespaced: k.namespaced, Verbs: []string{"create", "delete", "get", "list", "patch", "watch"},
			})
		}
	}
	if list.APIResources == nil {
		return nil, errNoSuchPath
	}
	return object.Encode(list), nil
}
