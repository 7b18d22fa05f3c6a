package cluster

import (
	"context"
	"time"

	"github.com/fleetwave/fleetwave/apply/internal/health"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// comparison is an object as it was last read under ReportDiff.
type comparison struct {
	// user is who read it.
	user string
	// object is nil if there was none.
	object *live.Object
}

func (c *comparison) version() string {
	if c.object == nil {
		return ""
	}
	return c.object.Version
}

// reportDiff only reads.
func (p *pass) reportDiff(ctx context.Context, it *item) result {
	r := result{Verdict: health.Verdict{Health: record.Healthy}}
	l, err := p.readToCompare(ctx, it)
	if server.NotServed(err) {
		p.retryIn(time.Minute)
		err = nil
	}
	if err == nil {
		r.diffs, err = p.Differences(it.Target, l)
	}
	if err != nil && !p.noteOutage(err) {
		return p.fail(it, nil, rejected("FailedToReportDiff", "%v", err))
	}
	return r
}

// readToCompare learns of changes from one watch on the metadata of a kind in a namespace. The object
// itself, and even whether it exists, is read with the placement's rights, since its differences are published.
func (p *pass) readToCompare(ctx context.Context, it *item) (*live.Object, error) {
	if it.kind.err != nil {
		return nil, it.kind.err
	}
	w, err := p.open(ctx, server.Scope{Resource: it.watch.Resource, Namespace: it.At.Namespace}, false)
	if err != nil {
		return nil, err
	}
	version := w.Follow(it.At)
	if last := it.memory.compared; last != nil && last.user == p.User && last.version() == version {
		return last.object, nil
	}
	if len(it.Public) >= server.Bulky {
		defer p.fleet.bulkLists.Enter(ctx, 1)()
	}
	l, err := p.client.ReadByList(ctx, it.watch.Resource, it.At)
	if err != nil {
		return nil, err
	}
	it.memory.compared = &comparison{p.User, l}
	return l, nil
}
