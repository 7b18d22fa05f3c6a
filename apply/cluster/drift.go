package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/health"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// compare returns how others have changed an object of ours, and whether git has.
func (p *pass) compare(it *item, v view, body map[string]any) (drifts []diff.Difference, changed bool) {
	changed = v.hash != it.Hash || v.installation == ""
	// The hash leaves secret values out, so those are compared as they are.
	for _, hidden := range it.Hidden {
		wanted, _ := hidden.Path.Get(body)
		actual, at, found := diff.Counterpart(body, v.doc, hidden.Path)
		changed = changed || found && v.ours.Owns(v.doc, at) && !diff.SameValue(at, wanted, actual)
	}
	return diff.Drift(body, v.doc, v.ours), changed
}

func (p *pass) extras(v view, body map[string]any) []diff.Difference {
	if p.Strategy.ComparisonOption != api.FullComparison {
		return nil
	}
	return diff.Extra(body, v.doc)
}

// differences compares an object, whoever manages it, with its manifest.
func (p *pass) differences(it *item, v view) ([]record.Difference, error) {
	body, err := p.body(it, &v)
	if err != nil {
		return nil, err
	}
	return describeAll(it, v, append(diff.Drift(body, v.doc, nil), p.extras(v, body)...)), nil
}

func describeAll(it *item, v view, differences []diff.Difference) (described []record.Difference) {
	const most = 100
	for _, d := range differences[:min(len(differences), most)] {
		// Live values have never been through masking, so anything near a secret is left out.
		hidden := it.IsSecret() || len(it.Hidden) > 0 && (d.Wanted == nil || slices.ContainsFunc(it.Hidden, func(h object.Hidden) bool {
			return h.Path[0] == d.Path[0]
		})) || strings.HasPrefix(d.Path[len(d.Path)-1], "checksum/")
		show := func(value any) string {
			object.HideChecksums(value)
			switch s, isText := value.(string); {
			case value == nil:
				return ""
			case hidden:
				return object.Masked
			case isText:
				return text.Clip(s, 200)
			}
			return text.Clip(string(object.Encode(value)), 200)
		}
		other, _ := v.otherManager(d.Path)
		described = append(described, record.Difference{Path: d.Path.String(), Wanted: show(d.Wanted), Actual: show(d.Actual), Manager: other.Manager})
	}
	return described
}

// reportDiff only reads.
func (p *pass) reportDiff(ctx context.Context, it *item) result {
	r := result{Verdict: health.Verdict{Health: record.Healthy}}
	var l *live
	err := it.kind.err
	if err == nil {
		var w *watch
		w, err = p.open(ctx, scope{it.resource, nameOf(it.key), p.User}, len(it.Public) >= bulky)
		l = w.get(it.key)
	}
	if notServed(err) {
		p.retryIn(time.Minute)
		err = nil
	}
	if err == nil && l == nil {
		r.diffs = []record.Difference{{Path: "/", Wanted: "(the whole object)"}}
	} else if err == nil {
		r.diffs, err = p.differences(it, l.open(it.resource))
	}
	if err != nil && !p.noteOutage(err) {
		return p.fail(it, nil, rejected("FailedToReportDiff", "%v", err))
	}
	return r
}

// rivalry tracks drift that comes straight back.
type rivalry struct {
	repairs  int
	repaired time.Time
	// due is when the drift that is there now may be repaired.
	due    time.Time
	fields []record.Difference
}

const (
	// freeRepairs are made at once. After them the delay doubles.
	freeRepairs = 3
	// rivalWindow is how soon drift must return to count as a fight.
	rivalWindow = 30 * time.Second
)

// yieldToRival decides whether a repair must wait. v is nil if the object was deleted.
func (p *pass) yieldToRival(it *item, v *view, drifts []diff.Difference) (r result, wait bool) {
	rival := &it.memory.rivalry
	if it.memory.agreed == nil && v == nil {
		return r, false
	}
	if rival.due.IsZero() {
		if p.now.Sub(rival.repaired) > rivalWindow {
			rival.repairs = 0
		}
		rival.due, rival.fields = p.now, []record.Difference{{Path: "/"}}
		if v != nil {
			rival.fields = describeAll(it, *v, drifts)
		}
		for i := range rival.fields {
			// A rival's values move, and each move would be a commit.
			rival.fields[i].Actual = ""
		}
		if rival.repairs >= freeRepairs {
			rival.due = p.now.Add(min(5*time.Second<<min(rival.repairs-freeRepairs, 8), 5*time.Minute))
			p.fleet.options.Log.Warn("backing off from a rival writer", "placement", p.slot.placement, "cluster", p.name,
				"object", it.Key.String(), "field", rival.fields[0].Path, "manager", rival.fields[0].Manager, "until", rival.due.UTC().Format(time.RFC3339))
		}
	}
	if p.now.Before(rival.due) {
		p.retryAt(rival.due)
		r = pending("someone keeps deleting it")
		r.drifts = rival.fields
		return r, true
	}
	rival.repairs, rival.repaired, rival.due = rival.repairs+1, p.now, time.Time{}
	p.fleet.options.Log.Info("repairing drift", "placement", p.slot.placement, "cluster", p.name,
		"object", it.Key.String(), "field", rival.fields[0].Path, "manager", rival.fields[0].Manager)
	return r, false
}

// recentRivalry keeps a fight on record between its rounds, so that it is one commit and not one a round.
func (p *pass) recentRivalry(it *item) []record.Difference {
	rival := &it.memory.rivalry
	rival.due = time.Time{}
	if calm := rival.repaired.Add(rivalWindow); p.now.After(calm) {
		rival.repairs = 0
	} else if rival.repairs >= freeRepairs {
		p.retryAt(calm.Add(time.Second))
		return rival.fields
	}
	return nil
}
