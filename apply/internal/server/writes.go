package server

import (
	"bytes"
	"context"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// NoVersion is older than any object. A server creates an object in spite of it, and refuses to change one.
const NoVersion = "1"

// Write is a request that changes a cluster.
type Write struct{ build builder }

// ApplyOptions qualify an apply.
type ApplyOptions struct{ Force, DryRun bool }

// Apply is a server-side apply that fails on an unknown field.
func Apply(address string, body []byte, options ApplyOptions) Write {
	return Write{func(r *rest.RESTClient) *rest.Request {
		request := Patch(address, types.ApplyPatchType, body).build(r).Param("fieldValidation", "Strict").Param("force", strconv.FormatBool(options.Force))
		if options.DryRun {
			request.Param("dryRun", metav1.DryRunAll)
		}
		return request
	}}
}

// Patch changes part of an object.
func Patch(address string, kind types.PatchType, body []byte) Write {
	return Write{func(r *rest.RESTClient) *rest.Request {
		return r.Patch(kind).AbsPath(address).Param("fieldManager", live.FieldManager).Body(body)
	}}
}

// Create adds an object to the list at an address.
func Create(address string, body []byte) Write {
	return Write{func(r *rest.RESTClient) *rest.Request {
		return r.Post().AbsPath(address).Param("fieldManager", live.FieldManager).Body(body)
	}}
}

// Delete deletes the object with that UID, and no successor of the same name.
func Delete(address string, uid types.UID) Write {
	options := metav1.DeleteOptions{
		TypeMeta:      metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions: &metav1.Preconditions{UID: &uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	return Write{func(r *rest.RESTClient) *rest.Request {
		return r.Delete().AbsPath(address).Body(object.Encode(options))
	}}
}

var replies = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// Send makes a write, and returns the server's reply.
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
	if err != nil {
		return nil, err
	}
	return live.Parse(reply.String())
}
