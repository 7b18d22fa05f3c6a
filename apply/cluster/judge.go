package cluster

import (
	"cmp"
	"context"
	"sync"
	"time"
	"unique"

	"github.com/tidwall/gjson"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/apply/internal/health"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/apply/internal/server"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/celrule"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

// ruleCache compiles each health rule once for the whole fleet.
type ruleCache struct{ compiled sync.Map }

func (c *ruleCache) get(spec api.HealthRule) (*health.Rule, error) {
	if rule, ok := c.compiled.Load(spec); ok {
		return rule.(*health.Rule), nil
	}
	var rule health.Rule
	var err error
	if rule.Healthy, err = celrule.Compile(spec.Healthy); err == nil && spec.Failed != "" {
		rule.Failed, err = celrule.Compile(spec.Failed)
	}
	if err == nil {
		c.compiled.Store(spec, &rule)
	}
	return &rule, err
}

// judgement is the verdict on one live version.
type judgement struct {
	version string
	rule    *health.Rule
	verdict unique.Handle[health.Verdict]
	// healthyAt is the last generation that was healthy under the present manifest, with its replica count.
	healthyAt int64
	replicas  int64
}

func (p *pass) verdict(it *item, l *live.Object) health.Verdict {
	var rule *health.Rule
	if spec := p.RuleFor(it.Target); spec != nil {
		var err error
		if rule, err = p.fleet.rules.get(*spec); err != nil {
			return health.Verdict{Health: record.Starting, Message: "its health rule is not valid: " + err.Error()}
		}
	}
	j := &it.memory.judged
	if j.version != l.Version || j.rule != rule {
		j.version, j.rule, j.verdict = l.Version, rule, p.judgeAfresh(it, l, rule).verdict
	}
	verdict := j.verdict.Value()
	if verdict.Silent && verdict.Health != record.Healthy {
		verdict = p.awaitStatus(it.memory, l)
		j.verdict = unique.Make(verdict)
	}
	return verdict
}

// finding is what is read from a live object to judge it.
type finding struct {
	verdict  unique.Handle[health.Verdict]
	replicas int64
}

var present = finding{verdict: unique.Make(health.Verdict{Health: record.Healthy})}

// judgeAfresh takes the word of a twin on another cluster, for the verdicts that no time in the object has a part in.
func (p *pass) judgeAfresh(it *item, l *live.Object, rule *health.Rule) finding {
	if rule == nil && !l.Deleting && health.Inert(it.GroupKind()) {
		return present
	}
	type twin struct {
		form [2]uint64
		kind schema.GroupKind
	}
	key, timeless := twin{l.Form(), it.GroupKind()}, rule == nil && object.BuiltIn(it.Group) && !l.IsShed()
	if known, found := p.fleet.verdicts.Get(key); found && timeless {
		return known.(finding)
	}
	text := l.JSON()
	verdict := health.Judge(health.Subject{Kind: it.GroupKind(), JSON: text, HasStatus: it.watch.HasStatus, Written: l.Written}, rule)
	f := finding{verdict: unique.Make(verdict)}
	if health.HasPods(it.GroupKind()) {
		f.replicas = gjson.GetBytes(text, "spec.replicas").Int()
	}
	if timeless && (verdict.Health == record.Healthy || verdict == health.Unobserved) {
		p.fleet.verdicts.Add(key, f)
	}
	return f
}

// awaitStatus judges an object that has no status. No event marks the end of its grace period, so it sets a timer.
func (p *pass) awaitStatus(m *objectMemory, l *live.Object) health.Verdict {
	if m.unreadySince.IsZero() {
		m.unreadySince = p.now
	}
	created := gjson.GetBytes(l.JSON(), "metadata.creationTimestamp").Time()
	verdict, until := health.AfterGrace(created, m.unreadySince, p.now)
	if until.IsZero() {
		m.unreadySince = time.Time{}
	} else {
		p.retryAt(until)
	}
	return verdict
}

// judge gives the result for an object that holds its manifest.
func (p *pass) judge(ctx context.Context, it *item, l *live.Object) result {
	j, fresh := &it.memory.judged, it.memory.judged.version != l.Version
	r := result{Verdict: p.verdict(it, l), applied: true}
	if it.GroupKind() == object.JobKind && !r.Untrackable {
		r.job = &record.Job{Hash: it.Hash, Health: r.Health}
	}
	if r.Class != "" && p.bindsLate(ctx, it, r.Class) {
		r.Verdict = health.Verdict{Health: record.Healthy}
	}
	if !health.HasPods(it.GroupKind()) {
		return r
	}
	if r.OldPods {
		if brake := p.ForeignBrake(it.Target, l); brake != "" {
			r.Verdict = health.Verdict{Health: record.Starting, Message: brake}
			return r
		}
	}
	if r.Overdue != "" && p.isNewest(ctx, it, l, r.Overdue) {
		r.Verdict = health.PastDeadline
	}
	if r.Verdict == health.PastDeadline {
		// That is only the outcome.
		it.memory.unreadySince = cmp.Or(it.memory.unreadySince, p.now.Add(-startingPatience))
		if cause := cmp.Or(p.diagnose(ctx, it, l), it.memory.diagnosis.cause); cause != "" {
			r.Message, r.Quotes = r.Message+"; "+cause, true
		}
		return r
	}
	if r.Health != record.Starting {
		if fresh && r.Health == record.Healthy {
			j.healthyAt, j.replicas, it.memory.newest.version = l.Generation, p.judgeAfresh(it, l, nil).replicas, ""
		}
		it.memory.unreadySince, it.memory.diagnosis = time.Time{}, diagnosis{}
		return r
	}
	if it.memory.unreadySince.IsZero() {
		it.memory.unreadySince, it.memory.diagnosis = p.now, diagnosis{next: p.now.Add(time.Second)}
	}
	if trouble := p.diagnose(ctx, it, l); trouble != "" {
		r.Health, r.Message = record.Ailing, trouble
	} else if obstacle := it.memory.diagnosis.obstacle; obstacle != "" {
		r.Message += "; " + obstacle
	} else if d := it.memory.diagnosis; d.cause != "" {
		r.Message, r.Quotes, r.unstarted = r.Message+"; "+d.cause, true, d.unstarted
	} else if r.unstarted = it.memory.diagnosis.unstarted; r.unstarted {
		r.Message += ", and a pod has yet to get its node, volumes or image"
	} else if scaling := it.memory.unreadySince.Add(2 * time.Minute); j.healthyAt != 0 && l.Generation > j.healthyAt && p.judgeAfresh(it, l, nil).replicas != j.replicas && p.now.Before(scaling) {
		r.resizing = true
		p.retryAt(scaling)
	}
	return r
}

// bindsLate reports whether a storage class makes a volume only once a pod needs it. That pod's workload then tells whether it works.
func (p *pass) bindsLate(ctx context.Context, it *item, class string) bool {
	// Only a class that is deleted and created again changes its mode.
	if known := &it.memory.binding; !known.late && !p.now.Before(known.next) {
		data, err := p.client.Get(server.As(ctx, ""), "/apis/storage.k8s.io/v1/storageclasses/"+class)
		p.noteOutage(err)
		known.late, known.next = gjson.GetBytes(data, "volumeBindingMode").Str == string(storagev1.VolumeBindingWaitForFirstConsumer), p.now.Add(30*time.Second)
	}
	if !it.memory.binding.late {
		p.retryAt(it.memory.binding.next)
	}
	return it.memory.binding.late
}

func jobName(key object.Key) string { return api.JoinID(key.Namespace, key.Name) }

// wantedAgain reports whether the watch shows a Job of an earlier grant that has been forgotten since. It may have been pruned already.
func (p *pass) wantedAgain(it *item, l *live.Object) bool {
	return it.GroupKind() == object.JobKind && it.Role != object.Hook && p.Owns(l) && l.Hash == it.Hash && l.Grant < p.Held &&
		p.Jobs[jobName(it.Key)].Hash != it.Hash && p.slot.memory.jobs[jobName(it.Key)].Hash != it.Hash
}

// rememberedJob answers for a Job that has run with this manifest and is gone.
func (p *pass) rememberedJob(it *item, l *live.Object) (r result, known bool) {
	if l != nil || it.GroupKind() != object.JobKind {
		return r, false
	}
	job, remembered := p.slot.memory.jobs[jobName(it.Key)]
	if !remembered {
		job = p.Jobs[jobName(it.Key)]
	}
	// One of an earlier grant that has been forgotten since did not expire: it was pruned.
	if last := it.watch.TakeExpired(it.At); last != nil && last.Hash == it.Hash && (job.Hash == it.Hash || last.Grant >= p.Held) {
		job = record.Job{Hash: it.Hash, Health: health.Judge(health.Subject{Kind: object.JobKind, JSON: last.JSON()}, nil).Health}
	}
	_, expires := object.Path{"spec", "ttlSecondsAfterFinished"}.Get(object.Decode(it.Public))
	r = result{applied: true, job: &job}
	switch {
	case job.Hash != it.Hash || job.Health != record.Healthy && !expires:
		return result{}, false
	case job.Health == record.Healthy:
		r.Health = record.Healthy
	case job.Health == record.Broken:
		r.Health, r.Message = record.Broken, "it failed, and has expired; change it to run it again"
	default:
		r.Health, r.Message = record.Broken, "it expired before its result was seen, so that is unknown; change it to run it again"
	}
	return r, true
}
