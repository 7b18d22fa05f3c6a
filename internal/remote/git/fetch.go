package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/plumbing/transport/client"
)

// This file speaks to upload-pack directly. go-git's own fetch can satisfy Azure DevOps only through a global that would affect every host.

// order says what a fetch is to bring.
type order struct {
	// names are full refs, or ids of commits.
	names []string
	// depth is how many commits of each name's history to bring, or 0 for all.
	depth int
	// held are the commits that earlier orders of the same depth have brought. What they share with the new ones is not sent again.
	held []plumbing.Hash
}

// errNotOffered means that the server has no such ref, or does not give out a commit by its id.
var errNotOffered = errors.New("the server does not offer it")

// onAzure reports whether the server is Azure DevOps, hosted or not. That insists on multi_ack, of which go-git
// can follow only the case in which the client holds nothing.
func (r *Remote) onAzure() bool {
	return strings.Contains(r.endpoint.Path, "/_git/") || r.Host() == "ssh.dev.azure.com" || r.Host() == "vs-ssh.visualstudio.com"
}

// fetch puts an order's objects into a store, and returns the id that each name stood for.
func (r *Remote) fetch(ctx context.Context, store storer.Storer, o order) (map[string]plumbing.Hash, error) {
	ids, err := call(ctx, r, transferTimeout, func(ctx context.Context, auth transport.AuthMethod) (map[string]plumbing.Hash, error) {
		endpoint := *r.endpoint // A session writes to it, to follow redirects.
		protocol, err := client.NewClient(&endpoint)
		if err != nil {
			return nil, err
		}
		session, err := protocol.NewUploadPackSession(&endpoint, auth)
		if err != nil {
			return nil, err
		}
		defer session.Close()
		advertised, err := session.AdvertisedReferencesContext(ctx)
		if err != nil {
			return nil, err
		}
		request, ids, err := r.request(o, advertised)
		if err != nil || len(request.Wants) == 0 {
			return ids, err
		}
		return ids, receive(ctx, session, request, store)
	})
	if err != nil {
		return nil, fmt.Errorf("fetching from %s: %w", r, err)
	}
	return ids, nil
}

func (r *Remote) request(o order, advertised *packp.AdvRefs) (*packp.UploadPackRequest, map[string]plumbing.Hash, error) {
	request, ids := packp.NewUploadPackRequestFromCapabilities(advertised.Capabilities), map[string]plumbing.Hash{}
	for _, name := range o.names {
		id, offered := offer(advertised, name)
		if ids[name] = id; !offered {
			return nil, nil, fmt.Errorf("%s: %w", name, errNotOffered)
		} else if !slices.Contains(o.held, id) {
			request.Wants = append(request.Wants, id)
		}
	}
	// Setting a capability fails only if it takes an argument.
	if advertised.Capabilities.Supports(capability.NoProgress) {
		_ = request.Capabilities.Set(capability.NoProgress)
	}
	if request.Haves = o.held; r.onAzure() {
		request.Haves = nil
		_ = request.Capabilities.Set(capability.MultiACKDetailed)
	}
	if o.depth > 0 && advertised.Capabilities.Supports(capability.Shallow) {
		request.Depth, request.Shallows = packp.DepthCommits(o.depth), slices.Clone(request.Haves)
		_ = request.Capabilities.Set(capability.Shallow)
	}
	// Only in a thin pack does git leave out what a commit without parents shares with those that we hold.
	if len(request.Shallows) > 0 {
		_ = request.Capabilities.Set(capability.ThinPack)
	}
	return request, ids, nil
}

func offer(advertised *packp.AdvRefs, name string) (id plumbing.Hash, offered bool) {
	if !plumbing.IsHash(name) {
		id, offered = advertised.References[name]
		return id, offered
	}
	id = plumbing.NewHash(name)
	for ref, tip := range advertised.References {
		if tip == id || advertised.Peeled[ref] == id {
			return tip, true
		}
	}
	return id, advertised.Capabilities.Supports(capability.AllowReachableSHA1InWant)
}

func receive(ctx context.Context, session transport.UploadPackSession, request *packp.UploadPackRequest, store storer.Storer) error {
	response, err := session.UploadPack(ctx, request)
	if err != nil {
		return err
	}
	defer response.Close()
	var pack io.Reader = response
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, response)
	} else if request.Capabilities.Supports(capability.Sideband) {
		pack = sideband.NewDemuxer(sideband.Sideband, response)
	}
	if request.Capabilities.Supports(capability.ThinPack) {
		if pack, err = thicken(pack, store); err != nil {
			return err
		}
	}
	return packfile.UpdateObjectStorage(store, pack)
}
