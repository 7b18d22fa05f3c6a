package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/apply/internal/action"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// blockers returns those of the doomed objects that keep the cluster from getting healthy.
func (p *pass) blockers(ctx context.Context, report *work.Report, doomed []*item) (blocking []*item) {
	for _, it := range p.items {
		if it.result.Health == record.Healthy || it.awaited != nil {
			continue
		}
		stuck := action.Stuck{Target: it.Target, Unstarted: it.result.unstarted}
		if it.result.reason == action.ApplyFailed || it.result.Health == record.Ailing {
			stuck.Refusal = it.result.Message
		}
		for i, leftover := range found(doomed) {
			if !p.Blocks(leftover, stuck) || !p.wouldBeCreated(ctx, it, doomed[i]) {
				continue
			}
			if p.excuse(report, it, doomed[i]); !slices.Contains(blocking, doomed[i]) {
				blocking = append(blocking, doomed[i])
			}
		}
	}
	return blocking
}

// wouldBeCreated checks that a Service has no other fault than its address, which a server looks at first.
func (p *pass) wouldBeCreated(ctx context.Context, it, blocker *item) bool {
	if it.Kind != "Service" || blocker.Kind != "Service" || it.cached() != nil {
		return true
	}
	err := p.rehearseCreation(ctx, it, action.Unallocate)
	return !p.noteOutage(err) && !server.RefusesSuccessor(err)
}

// excuse keeps a refusal that is about to end from counting as a failure, or from being waited out.
func (p *pass) excuse(report *work.Report, it, blocker *item) {
	if s := &it.memory.setback; s.attempts > 0 {
		s.attempts, s.result.Health = 1, record.Starting
		s.until = slices.MinFunc([]time.Time{s.until, p.now.Add(time.Second)}, time.Time.Compare)
		p.retryAt(s.until)
	}
	if it.result.reason == action.ApplyFailed && strings.HasPrefix(report.Message, it.Key.String()+": ") {
		report.Health, report.Message = record.Starting, fmt.Sprintf("%s: it waits for %s to be pruned", it.Key, blocker.Key)
	}
	report.Failures = slices.DeleteFunc(report.Failures, func(f record.Finding) bool { return f.Key == it.Key && f.Reason == action.ApplyFailed })
}
