package cluster

import (
	"context"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fleetwave/fleetwave/apply/internal/health"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/release"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// This file reads and writes the Secret in which a cluster keeps a chart's ledger.

const (
	ledgerPrefix = "fleetwave."
	ledgerType   = "fleetwave.dev/release"
	ledgerField  = "ledger"
)

// finished is the result of a step that nothing holds up.
var finished = result{Verdict: health.Verdict{Health: record.Healthy}, applied: true}

func ledgerSecret(chart object.Key) map[string]any {
	return map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": ledgerType,
		"metadata": map[string]any{"namespace": chart.Namespace, "name": ledgerPrefix + chart.Name},
	}
}

func (p *pass) ledgerItem(chart object.Key) *item {
	o := object.New(ledgerSecret(chart))
	return p.newItem(o, p.recall(o))
}

func isLedger(secret *live.Object) bool {
	return gjson.GetBytes(secret.JSON(), "type").Str == ledgerType
}

func packedLedger(secret *live.Object) []byte {
	// What is not base64 is reported as damage.
	packed, _ := base64.StdEncoding.DecodeString(gjson.GetBytes(secret.JSON(), "data."+ledgerField).Str)
	return packed
}

// releasesIn lists what each placement last released, by a ledger. One that cannot be read tells nothing.
func releasesIn(key object.Key, secret *live.Object) (placed []work.Placed) {
	ledger, err := release.Decode(packedLedger(secret))
	if err != nil {
		return nil
	}
	chart := object.Key{Group: api.Group, Kind: api.ChartKind, Namespace: key.Namespace, Name: strings.TrimPrefix(key.Name, ledgerPrefix)}
	for _, r := range ledger.Releases {
		if r != ledger.Latest(r.Placement) {
			continue
		}
		found := &work.PlacedRelease{Private: r.Content.Private}
		for _, own := range r.Own {
			found.Own = append(found.Own, own.Key)
		}
		placed = append(placed, work.Placed{Key: chart, Placement: r.Placement, Hash: r.Content.Digest, Epoch: r.Epoch, Grant: r.Grant, Release: found})
	}
	return placed
}

// readLedgers leaves a result that is not applied on each chart whose ledger cannot be read. Nothing is generated for those.
func (p *pass) readLedgers(ctx context.Context) {
	for _, c := range p.charts {
		if err := p.readLedger(ctx, c); err != nil && c.needsLedger() {
			c.result = p.ledgerFailure(c, err)
		}
	}
}

func (p *pass) readLedger(ctx context.Context, c *chartRun) (err error) {
	if c.secret.kind.err != nil {
		return c.secret.kind.err
	}
	if c.stored = c.secret.cached(); c.stored == nil && c.wanted != nil {
		// It may have lost our label, or have another shard's.
		if c.stored, err = p.fetch(ctx, c.secret); err != nil {
			return err
		}
	}
	packed := c.memory.packed
	if c.stored != nil {
		if err := p.mayUse(c.stored); err != nil {
			return err
		}
		packed = packedLedger(c.stored)
	} else if packed == nil {
		return nil
	}
	ledger, err := release.Decode(packed)
	if err != nil {
		return ledgerError{err.Error() + "; delete it, and its values are read back from the live objects"}
	}
	c.ledger, c.memory.packed = ledger, packed
	return nil
}

// ledgerError is a failure in our own words.
type ledgerError struct{ message string }

func (e ledgerError) Error() string { return e.message }

func (p *pass) mayUse(stored *live.Object) error {
	switch owner := stored.Installation; {
	case !isLedger(stored):
		return ledgerError{"another Secret has this name; rename it, or give the chart another releaseName"}
	case owner != "" && owner != p.TakeOverFrom && !object.SameFamily(owner, p.Installation):
		return ledgerError{"it belongs to another Fleetwave installation; to take it, annotate the placement " + api.TakeOverAnnotation + ": " + owner}
	}
	return nil
}

func (p *pass) ledgerFailure(c *chartRun, err error) result {
	if _, ours := errors.AsType[ledgerError](err); ours {
		return p.fail(c.secret, nil, rejected("ReleaseNotRecorded", "its record, %s, cannot be used: %v", c.secret.Key, err))
	}
	r := p.failWith(c.secret, nil, err)
	r.Message = "its record, " + c.secret.Key.String() + ", cannot be read or written: " + r.Message
	c.secret.memory.setback.result = r
	return r
}

// store writes the ledger, unless it has changed on the cluster since it was read.
func (p *pass) store(ctx context.Context, c *chartRun) result {
	packed, err := c.ledger.Encode()
	if err != nil {
		return p.ledgerFailure(c, ledgerError{err.Error()})
	}
	body, version := ledgerSecret(c.key), server.NoVersion
	if c.stored != nil {
		version = c.stored.Version
	}
	object.Path{"data", ledgerField}.Set(body, packed)
	object.Path{"metadata", "resourceVersion"}.Set(body, version)
	object.Path{"metadata", "labels", object.InstallationLabel}.Set(body, p.Installation)
	object.Path{"metadata", "annotations", object.PlacementAnnotation}.Set(body, p.Placement)
	reply, err := p.sendInto(ctx, c.key.Namespace, server.Apply(c.secret.address(), object.Encode(body), true))
	switch {
	case errors.Is(err, errOvertaken) || server.Outdated(err):
		p.retryIn(100 * time.Millisecond)
		return pending("its record changed while it was being written")
	case err != nil:
		return p.ledgerFailure(c, err)
	}
	c.secret.watch.Put(reply)
	c.stored, c.memory.packed, c.secret.memory.setback = reply, packed, setback{}
	return finished
}

// repairLedger puts back a ledger that someone has deleted, or taken our label from.
func (p *pass) repairLedger(ctx context.Context, c *chartRun) result {
	if c.stored != nil && c.stored.Installation == p.Installation {
		return finished
	}
	if s := c.secret.memory.setback; p.now.Before(s.until) {
		p.retryAt(s.until)
		return s.result
	}
	return p.store(ctx, c)
}
