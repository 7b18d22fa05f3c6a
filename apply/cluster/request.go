package cluster

import (
	"slices"
	"strconv"
	"sync"

	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// bodyKey is all that goes into a request's body, if that takes nothing from the live object.
type bodyKey struct {
	// hash stands for the manifest, of which each variant of a chart has its own copy, unless that has hidden values.
	hash                 string
	confidential         *object.Object
	placement, namespace string
	grant                int64
}

// bodyCache lets the clusters of a stage share the work of encoding.
type bodyCache struct {
	mu     sync.Mutex // guards the rest
	bodies map[bodyKey][]byte
	size   int
}

func (c *bodyCache) get(key bodyKey, encode func() ([]byte, error)) ([]byte, error) {
	// That holds the CRDs of a large chart.
	const largest = 8 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	if body := c.bodies[key]; body != nil {
		return body, nil
	}
	body, err := encode()
	if c.size += len(body); c.bodies == nil || c.size > largest {
		c.bodies, c.size = map[bodyKey][]byte{}, len(body)
	}
	c.bodies[key] = body
	return body, err
}

// request returns the body of an apply. It names the version that it was made from, so it never overwrites what we have not seen.
func (p *pass) request(it *item, v *live.View) (data []byte, err error) {
	encode := func() ([]byte, error) {
		body, err := p.Body(it.Target, v)
		if err != nil {
			return nil, err
		}
		if p.Mark(it.Target, body); it.uid != "" {
			object.Path{"metadata", "uid"}.Set(body, it.uid)
		}
		// With the metadata first, a version can be put in at a known place.
		metadata := body["metadata"]
		delete(body, "metadata")
		return slices.Concat([]byte(bodyStart), object.Encode(metadata)[1:], []byte(","), object.Encode(body)[1:]), nil
	}
	if (v == nil || v.Doc == nil) && it.uid == "" && it.FormerValues == nil && it.Replicas == nil {
		key := bodyKey{hash: it.Hash, placement: p.Placement, namespace: it.At.Namespace, grant: p.Grant}
		if len(it.Hidden) > 0 {
			key.confidential = it.Object
		}
		data, err = p.fleet.bodies.get(key, encode)
	} else {
		data, err = encode()
	}
	version := server.NoVersion
	if v != nil {
		version = v.Version
	}
	// An aggregated API server may not take a version for an object that it lacks.
	if err != nil || v == nil && (!it.absent || !object.BuiltIn(it.Group)) {
		return data, err
	}
	return slices.Concat([]byte(bodyStart+`"resourceVersion":`+strconv.Quote(version)+","), data[len(bodyStart):]), nil
}

const bodyStart = `{"metadata":{`
