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

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// request is an HTTP request, understood.
type request struct {
	*http.Request
	types.NamespacedName
	kind *kind
	// status is set for a request to that subresource.
	status bool
	query  url.Values
	body   []byte
	labels labels.Selector
	fields fields.Selector
}

func (r request) manager() string { return cmp.Or(r.query.Get("fieldManager"), r.UserAgent()) }

// show returns an object whole or, if no more is asked for, its metadata.
func (r request) show(s *stored) []byte {
	if !strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
		return s.as(r.kind)
	}
	return fmt.Appendf(nil, `{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":%s}`, gjson.GetBytes(s.raw, "metadata").Raw)
}

func (r request) selects(s *stored) bool {
	return s != nil && (r.Namespace == "" || s.Namespace == r.Namespace) && r.labels.Matches(labels.Set(s.labels)) &&
		(r.fields.Empty() || r.fields.Matches(fields.Set{"metadata.name": s.Name, "metadata.namespace": s.Namespace, "type": s.secretType}))
}

var errNoSuchPath = apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)

// ServeHTTP implements http.Handler.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, incoming *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Audit-Id", "simulated")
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
		return discover(c.served(), strings.Join(steps, "/"))
	}
	if len(steps) == 0 {
		return discoverResources(c.served(), gv)
	}
	if len(steps) > 2 && steps[0] == "namespaces" && steps[2] != "status" {
		r.Namespace, steps = steps[1], steps[2:]
	}
	if r.kind = c.kindAt(gv, steps[0]); r.kind == nil || r.Namespace != "" && !r.kind.has(namespaced) {
		return nil, errNoSuchPath
	}
	if len(steps) > 1 {
		r.Name = steps[1]
	}
	if r.status = len(steps) == 3 && steps[2] == "status" && r.kind.has(hasStatus); len(steps) > 2 && !r.status {
		return nil, errNoSuchPath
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
	reply, created, err := c.handle(r)
	if created {
		w.WriteHeader(http.StatusCreated)
	}
	return reply, err
}

func (c *Cluster) handle(r request) (reply []byte, created bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	existed := c.objects[r.kind.resource()][r.NamespacedName] != nil
	reply, err = c.dispatch(r)
	return reply, err == nil && !existed && r.Method != http.MethodGet, err
}

func (c *Cluster) dispatch(r request) ([]byte, error) {
	switch named := r.Name != ""; {
	case r.Method == http.MethodGet && named:
		s, err := c.find(r.kind, r.NamespacedName)
		if err != nil {
			return nil, err
		}
		return s.as(r.kind), nil
	case r.Method == http.MethodGet:
		return c.list(r), nil
	case r.Method == http.MethodPost && !named:
		return c.create(r)
	case r.Method == http.MethodPut && named:
		return c.replace(r)
	case r.Method == http.MethodPatch && named:
		return c.patch(r)
	case r.Method == http.MethodDelete && named && !r.status:
		return c.delete(r)
	}
	return nil, apierrors.NewMethodNotSupported(r.kind.resource(), r.Method)
}

// list gives every page the version of the first, so a watch from there misses nothing.
func (c *Cluster) list(r request) []byte {
	items := c.sorted(r.kind, r.Namespace)
	if r.kind == pods {
		items = append(items, c.ailingPods(r.Namespace)...)
		slices.SortFunc(items, byName)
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
		if reply = append(reply, r.show(s)...); i < len(items)-1 {
			reply = append(reply, ',')
		}
	}
	return append(reply, "]}"...)
}
