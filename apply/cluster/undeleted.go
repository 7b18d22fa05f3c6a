package cluster

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// This file says what keeps leftovers on a cluster.

// finalizerPatience is how long a deletion may take before status names it. Most need no commit of their own.
const finalizerPatience = 10 * time.Second

func (p *pass) noteUndeleted(report *work.Report, it *item, reason, message string) {
	const most = 20
	if len(report.Undeleted) < most {
		report.Undeleted = append(report.Undeleted, record.Finding{Resource: it.resource(), Reason: reason, Message: text.Clip(message, 500)})
	}
}

// inUse says why pods may still need a doomed object, though their workloads count as healthy.
func (p *pass) inUse(leftover *item, fate action.Fate) (reason, message string) {
	if fate != action.Doomed || p.Abandon || !object.Prunable(leftover.GroupKind(), leftover.Annotations) {
		return "", ""
	}
	if user := p.UserOf(leftover.Key); user != nil {
		return record.HeldByUser, "it stays while " + user.String() + " names it"
	}
	for _, it := range p.items {
		if it.result.OldPods && p.NeededBy(it.Key, leftover.Key) {
			return record.HeldByOldPods, "it stays while old pods of " + it.Key.String() + " may use it"
		}
	}
	return "", ""
}

// noteFinalizers names the objects whose deletion is slow, and then those that wait for them.
func (p *pass) noteFinalizers(report *work.Report, doomed []*item) {
	var slow []*item
	for _, it := range doomed {
		l := it.cached()
		if l == nil || !l.Deleting {
			continue
		}
		if it.memory.deleting.IsZero() {
			it.memory.deleting = p.now
		}
		// The cluster's own time outlasts a restart, and ours bounds it if that clock is ahead.
		since := slices.MinFunc([]time.Time{gjson.GetBytes(l.JSON(), "metadata.deletionTimestamp").Time(), it.memory.deleting}, time.Time.Compare)
		if due := since.Add(finalizerPatience); p.now.Before(due) {
			p.retryAt(due)
			continue
		}
		slow = append(slow, it)
		p.noteUndeleted(report, it, record.HeldByFinalizer, action.Finalizers(l.JSON()))
	}
	for _, it := range doomed {
		if l := it.cached(); slow != nil && l != nil && !l.Deleting {
			p.noteUndeleted(report, it, record.HeldByOrder, "it is deleted after "+slow[0].Key.String())
		}
	}
}
