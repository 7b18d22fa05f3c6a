package conformance

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/object"
)

// action is what a request did to an object.
type action string

const (
	created action = "create"
	updated action = "update"
	deleted action = "delete"
	// attempted is a request that the server turned down.
	attempted action = "attempt to write"
)

// write is one request of a tool.
type write struct {
	Time   time.Time
	Action action
	Key    object.Key
	// Hook is set if the object is one.
	Hook bool
	// object is a hook as it was created. It may be gone by the end of the step.
	object document
}

// auditEvent is what we read of audit.k8s.io/v1.
type auditEvent struct {
	Verb, RequestURI         string
	RequestReceivedTimestamp time.Time
	ObjectRef                struct{ APIGroup, APIVersion, Resource, Namespace, Name string }
	ResponseStatus           struct{ Code int }
	ResponseObject           json.RawMessage
}

// journal follows a server's audit log through one case.
type journal struct {
	file   string
	offset int64
	// pending holds the writes since the last take.
	pending []write
	// written holds every object that was written, oldest first.
	written   []object.Key
	resources map[schema.GroupKind]schema.GroupVersionResource
	hooks     map[object.Key]bool
}

// newJournal empties the log, to which the server only appends.
func newJournal(file string) (*journal, error) {
	j := &journal{file: file, resources: map[schema.GroupKind]schema.GroupVersionResource{}, hooks: map[object.Key]bool{}}
	return j, os.WriteFile(file, nil, 0o600)
}

// follow reads what the log has gained, and reports whether a request in that succeeded.
func (j *journal) follow() (progress bool, err error) {
	file, err := os.Open(j.file)
	if err != nil {
		return false, err
	}
	defer file.Close()
	if _, err := file.Seek(j.offset, io.SeekStart); err != nil {
		return false, err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return progress, nil
		}
		var event auditEvent
		if err := cmp.Or(err, json.Unmarshal(line, &event)); err != nil {
			return false, err
		}
		j.offset += int64(len(line))
		if event.changesState() {
			progress = j.add(event) != attempted || progress
		}
	}
}

// take returns the writes since it was last called, in the order that the server received them.
func (j *journal) take() ([]write, error) {
	_, err := j.follow()
	writes := j.pending
	j.pending = nil
	slices.SortStableFunc(writes, func(a, b write) int { return a.Time.Compare(b.Time) })
	return writes, err
}

func (e auditEvent) changesState() bool {
	question := strings.HasSuffix(e.ObjectRef.Resource, "reviews") && object.BuiltIn(e.ObjectRef.APIGroup)
	return !question && !strings.Contains(e.RequestURI, "dryRun=")
}

func (e auditEvent) action() action {
	switch {
	case e.ResponseStatus.Code >= http.StatusMultipleChoices:
		return attempted
	case strings.HasPrefix(e.Verb, "delete"):
		return deleted
	case e.ResponseStatus.Code == http.StatusCreated:
		return created
	}
	return updated
}

func (j *journal) add(event auditEvent) action {
	ref := event.ObjectRef
	resource := schema.GroupVersionResource{Group: ref.APIGroup, Version: ref.APIVersion, Resource: ref.Resource}
	w := write{Time: event.RequestReceivedTimestamp, Action: event.action()}
	w.Key = object.Key{Group: ref.APIGroup, Kind: j.kindOf(resource), Namespace: ref.Namespace, Name: ref.Name}
	if w.Action == created || w.Action == updated {
		reply := unstructured.Unstructured{Object: object.Decode(event.ResponseObject)}
		w.Key = keyOf(reply.Object)
		j.resources[w.Key.GroupKind()] = resource
		j.written = append(slices.DeleteFunc(j.written, func(k object.Key) bool { return k == w.Key }), w.Key)
		if j.hooks[w.Key] = isHook(reply.Object); j.hooks[w.Key] && w.Action == created {
			w.object = reply.Object
		}
	}
	if w.Key.GroupKind() == namespaceKind {
		// The log places a Namespace within itself.
		w.Key.Namespace = ""
	}
	w.Hook = j.hooks[w.Key]
	j.pending = append(j.pending, w)
	return w.Action
}

// kindOf names a resource by the replies seen so far, since the reply to a deletion need not.
func (j *journal) kindOf(resource schema.GroupVersionResource) string {
	for kind, known := range j.resources {
		if known.GroupResource() == resource.GroupResource() {
			return kind.Kind
		}
	}
	return resource.Resource
}
