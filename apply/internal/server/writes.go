package server

import (
	"bytes"
	"context"
	"strconv"
	"sync"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// NoVersion is older than any object. A server creates an object in spite of it, and refuses to change one.
const NoVersion = "1"

// Write is a request that changes a cluster.
type Write struct {
	build builder
	// deletes is set if the reply may be a Status, and not the object.
	deletes bool
}

// Warnings are what a server says of a write that it accepts.
type Warnings []string

// HandleWarningHeader implements rest.WarningHandler.
func (w *Warnings) HandleWarningHeader(_ int, _, text string) { *w = append(*w, text) }

// Heeding returns the write, with its warnings kept.
func (w Write) Heeding(warnings *Warnings) Write {
	return Write{build: func(r *rest.RESTClient) *rest.Request {
		*warnings = nil
		return w.build(r).WarningHandler(warnings)
	}}
}

// DryRun returns the same patch or creation, for the server to answer and not store.
func (w Write) DryRun() Write {
	return Write{build: func(r *rest.RESTClient) *rest.Request { return w.build(r).Param("dryRun", metav1.DryRunAll) }}
}

// Strict returns the same patch or creation, to fail on an unknown field.
func (w Write) Strict() Write {
	return Write{build: func(r *rest.RESTClient) *rest.Request { return w.build(r).Param("fieldValidation", "Strict") }}
}

// Apply is a server-side apply that fails on an unknown field.
func Apply(address string, body []byte, force bool) Write {
	return Write{build: func(r *rest.RESTClient) *rest.Request {
		return Patch(address, types.ApplyPatchType, body).build(r).Param("force", strconv.FormatBool(force))
	}}.Strict()
}

// Patch changes part of an object.
func Patch(address string, kind types.PatchType, body []byte) Write {
	return Write{build: func(r *rest.RESTClient) *rest.Request {
		return r.Patch(kind).AbsPath(address).Param("fieldManager", live.FieldManager).Body(body)
	}}
}

// Create adds an object to the list at an address.
func Create(address string, body []byte) Write {
	return Write{build: func(r *rest.RESTClient) *rest.Request {
		return r.Post().AbsPath(address).Param("fieldManager", live.FieldManager).Body(body)
	}}
}

// Delete deletes the object with that UID, and no successor of the same name.
func Delete(address string, uid types.UID, dependents metav1.DeletionPropagation) Write {
	options := metav1.DeleteOptions{
		TypeMeta:      metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: &dependents,
	}
	return Write{deletes: true, build: func(r *rest.RESTClient) *rest.Request {
		return r.Delete().AbsPath(address).Body(object.Encode(options))
	}}
}

var replies = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// Send makes a write, and returns the server's reply, which for a deletion may be nil.
func (c *Client) Send(ctx context.Context, write Write) (*live.Object, error) {
	reply := replies.Get().(*bytes.Buffer)
	defer replies.Put(reply)
	err := c.exchange(ctx, writeTimeout, write.build, func(ctx context.Context, request *rest.Request) error {
		body, err := request.Stream(ctx)
		if err != nil {
			return err
		}
		defer body.Close()
		reply.Reset()
		_, err = reply.ReadFrom(body)
		return err
	})
	if err != nil || write.deletes && gjson.GetBytes(reply.Bytes(), "kind").Str == "Status" {
		return nil, err
	}
	return c.parseReply(reply.String())
}
