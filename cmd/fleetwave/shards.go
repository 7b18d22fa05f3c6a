package main

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/status"
)

// load reads the status branch and, without --shard, those of its shards, as one record.
func (r *recorded) load(ctx context.Context) (whole *record.Fleet, err error) {
	r.branches, r.tips, r.parts = map[string]*status.Branch{}, "", nil
	own := r.statusBranchName()
	shards, err := r.shardsOf(ctx, own)
	if err != nil {
		return nil, err
	}
	for _, name := range append([]string{own}, shards...) {
		branch, fleet, err := r.loadBranch(ctx, name)
		// A branch with a similar name may be anything. A shard's says that it is one.
		switch {
		case errors.Is(err, errNoRecord), name != own && errors.Is(err, status.ErrForeign):
		case err != nil:
			return nil, err
		case name == own || name == own+"-"+fleet.Format.Shard:
			whole = r.join(whole, fleet, branch)
		}
	}
	if whole == nil {
		return nil, errNoRecord
	}
	return whole, nil
}

func (r *recorded) loadBranch(ctx context.Context, name string) (*status.Branch, *record.Fleet, error) {
	remote, name, err := r.locate(ctx, name, true)
	if err != nil {
		return nil, nil, err
	}
	branch := status.Open(remote, name)
	fleet, err := branch.Load(ctx)
	if err == nil && fleet == nil {
		err = errNoRecord
	}
	return branch, fleet, err
}

// shardsOf lists the branches whose names could be those of a branch's shards.
func (r *recorded) shardsOf(ctx context.Context, own string) (names []string, err error) {
	if err := r.check(); err != nil || r.shard != "" {
		return nil, err
	}
	var refs []string
	if r.repo+r.statusRepo != "" {
		_, remote, err := r.remotes()
		if err != nil {
			return nil, err
		}
		listed, err := remote.List(ctx)
		if refs = sortedKeys(listed); err != nil {
			return nil, err
		}
	} else {
		listed, err := r.git(ctx, "ls-remote", "--heads", "origin", own+"-*")
		if err != nil {
			// With no origin, or none in reach, what the checkout has must do.
			listed, _ = r.git(ctx, "for-each-ref", "--format=%(refname)")
		}
		refs = strings.Fields(strings.ReplaceAll(listed, "refs/remotes/origin/", "refs/heads/"))
	}
	for _, ref := range refs {
		if shard, ok := strings.CutPrefix(ref, "refs/heads/"+own+"-"); ok && api.ValidShard(shard) {
			names = append(names, own+"-"+shard)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), nil
}

// join adds one shard's record to the others'.
func (r *recorded) join(whole, part *record.Fleet, branch *status.Branch) *record.Fleet {
	if whole == nil {
		whole = record.New("", "")
		whole.Format, whole.Ledger = part.Format, part.Ledger
	}
	if r.tips, r.parts = r.tips+branch.Tip(), append(r.parts, part); part.Ledger.Source.Error != "" {
		whole.Ledger.Source = part.Ledger.Source
	}
	for name, c := range part.Clusters {
		whole.Clusters[name] = c
	}
	for id, p := range part.Placements {
		// While a placement moves, or is invalid, two shards may list it.
		if other := whole.Placements[id]; other == nil || len(other.Status.Bindings) == 0 {
			whole.Placements[id], r.branches[id] = p, branch
		}
	}
	// History may be asked of a placement that is gone.
	if r.branches[""] == nil {
		r.branches[""] = branch
	}
	return whole
}
