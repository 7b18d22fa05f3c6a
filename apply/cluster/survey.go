package cluster

import (
	"context"
	"encoding/json"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

type quantities map[string]apiresource.Quantity

func (q quantities) add(list corev1.ResourceList, sign int) {
	for name, amount := range list {
		sum := q[string(name)]
		if sign < 0 {
			amount = amount.DeepCopy()
			amount.Neg()
		}
		sum.Add(amount)
		q[string(name)] = sum
	}
}

// Properties sums a cluster's nodes. What is available is left out if its pods cannot be listed.
func (f *Fleet) Properties(ctx context.Context, cluster string) (api.Properties, error) {
	c := f.member(cluster).client
	capacity, allocatable, available, nodes := quantities{}, quantities{}, quantities{}, int64(0)
	ctx, cancel := context.WithTimeout(ctx, 2*readTimeout)
	defer cancel()
	_, err := c.list(ctx, "/api/v1/nodes", listOptions{}, func(raw json.RawMessage) error {
		var node corev1.Node
		err := json.Unmarshal(raw, &node)
		capacity.add(node.Status.Capacity, 1)
		allocatable.add(node.Status.Allocatable, 1)
		available.add(node.Status.Allocatable, 1)
		nodes++
		return err
	})
	if err != nil {
		return nil, err
	}
	usage := api.ResourceUsage{Capacity: capacity, Allocatable: allocatable}
	running := listOptions{fields: "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"}
	_, err = c.list(ctx, "/api/v1/pods", running, func(raw json.RawMessage) error {
		var pod corev1.Pod
		err := json.Unmarshal(raw, &pod)
		for _, container := range pod.Spec.Containers {
			available.add(container.Resources.Requests, -1)
		}
		return err
	})
	if err == nil {
		usage.Available = available
	}
	properties := usage.Properties()
	properties[api.NodeCountProperty] = *apiresource.NewQuantity(nodes, apiresource.DecimalSI)
	return properties, nil
}

// FindMarked returns an object of one of the kinds that carries this
// installation's label. A kind that cannot be listed counts as having none.
func (f *Fleet) FindMarked(ctx context.Context, cluster string, kinds []schema.GroupVersionKind) (found object.Key, ok bool) {
	errFound := errors.New("found")
	for _, gvk := range kinds {
		err := f.listMarked(ctx, cluster, gvk, true, func(key object.Key, _ *live) error {
			found = key
			return errFound
		})
		if errors.Is(err, errFound) || unreachable(err) {
			return found, !unreachable(err)
		}
	}
	return found, false
}

// Marked returns every object of the kinds that this installation has placed, and the cluster's identity.
func (f *Fleet) Marked(ctx context.Context, cluster string, kinds []schema.GroupVersionKind) (found []work.Placed, identity string, err error) {
	for _, gvk := range kinds {
		err := f.listMarked(ctx, cluster, gvk, false, func(key object.Key, l *live) error {
			if key.IsSecret() && isLedger(l) {
				found = append(found, releasesIn(key, l)...)
				return nil
			}
			found = append(found, work.Placed{Key: key, Placement: l.placement, Hash: l.hash, Epoch: l.epoch, Grant: l.grant, JSON: l.raw()})
			return nil
		})
		if err != nil && !notServed(err) {
			return nil, "", err
		}
	}
	return found, f.member(cluster).client.identified(), nil
}

func (f *Fleet) listMarked(ctx context.Context, cluster string, gvk schema.GroupVersionKind, metadataOnly bool, visit func(object.Key, *live) error) error {
	c := f.member(cluster).client
	r, err := c.resolve(ctx, gvk)
	if err != nil {
		return err
	}
	marked := listOptions{labels: object.InstallationLabel + "=" + f.options.Installation, metadataOnly: metadataOnly}
	_, err = c.list(ctx, r.address("", ""), marked, func(raw json.RawMessage) error {
		l, err := parseLive(string(raw))
		if err != nil || l.deleting || l.written.IsZero() {
			return err
		}
		return visit(object.Key{Group: gvk.Group, Kind: gvk.Kind, Namespace: l.namespace, Name: l.name}, l)
	})
	return err
}
