package scenario

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/apply/decide"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// placed is an object on a modelled cluster.
type placed struct {
	*object.Object
	placement string
	grant     int64
}

// fates gives the health of content whose text holds a word.
var fates = []struct {
	word   string
	health record.Health
}{{"fatal", record.Broken}, {"broken", record.Ailing}, {"slow", record.Starting}}

func (s *Scenario) driveClusters(outcomes map[string]decide.Outcome) (changed bool) {
	s.t.Helper()
	for _, id := range slices.Sorted(maps.Keys(outcomes)) {
		reports := map[string]work.Heard{}
		for _, cluster := range slices.Sorted(maps.Keys(outcomes[id].Assignments)) {
			last, reported := s.World.Reports[id][cluster]
			if a := outcomes[id].Assignments[cluster]; !a.Paused && !s.Silent[cluster] {
				reports[cluster] = work.Hear(s.drive(id, cluster, a, outcomes))
			} else if reported && s.Silent[cluster] {
				reports[cluster] = last
			}
		}
		changed = changed || len(reports)+len(s.World.Reports[id]) > 0 && !reflect.DeepEqual(reports, s.World.Reports[id])
		s.World.Reports[id] = reports
	}
	return changed
}

func (s *Scenario) drive(id, cluster string, a work.Assignment, all map[string]decide.Outcome) work.Report {
	s.t.Helper()
	report := work.Report{Terms: a.Terms, Health: record.Healthy, Rechecked: a.Recheck, Sought: a.Lapsing}
	if s.Health[cluster] == record.Unreachable {
		report.Health, report.Message = record.Unreachable, "connection refused"
		return report
	}
	if s.clusters[cluster] == nil {
		s.clusters[cluster] = map[object.Key]placed{}
	}
	objects := s.clusters[cluster]
	for _, o := range objects {
		if o.placement == id && o.grant > a.Grant {
			report.NoteStamp(o.grant)
		}
	}
	if report.Ahead != 0 {
		return report
	}
	if a.LookOnly {
		return work.Report{Terms: a.Terms, Health: record.Starting}
	}
	differs := func(o *object.Object) bool { return objects[o.Key].Object == nil || objects[o.Key].Hash != o.Hash }
	if a.Wanted != nil && (s.Held[cluster] || a.HandsOff && slices.ContainsFunc(a.Wanted.Objects, differs)) {
		hold := record.Hold{Resource: record.Resource{Key: a.Wanted.Objects[0].Key}}
		if s.Held[cluster] {
			hold.Since, hold.Until, hold.Manager = Start, Start.Add(time.Hour), "kubectl-annotate"
		}
		report.Health, report.Message, report.Holds = record.OnHold, hold.Key.String()+": it is held", []record.Hold{hold}
		return report
	}
	if a.Wanted != nil {
		if a.Grant > s.World.Durable.Ledger.Grants {
			s.t.Fatalf("%s reached %s before its grant was pushed\n%s", id, cluster, s.Story())
		}
		for _, o := range a.Wanted.Objects {
			old, exists := objects[o.Key]
			theirs := exists && old.placement != id && all[old.placement].Assignments[cluster].Claimed.Find(o.Key) != nil
			stable := slices.ContainsFunc(a.Batches, func(b work.Batch) bool { return b.Workload == o.Key && b.State == record.Preparing })
			if a.Strategy.Type != api.ReportDiff && !theirs && !stable && o.Whole() && (!exists || old.Hash != o.Hash || old.placement != id || !old.SameSecrets(o)) {
				objects[o.Key] = placed{o, id, a.Grant}
			}
			for _, fate := range fates {
				if strings.Contains(string(o.Public), fate.word) {
					report.Health, report.Message = fate.health, o.Key.String()+" is "+fate.word
				}
			}
			report.Untrackable = report.Untrackable || o.Kind == "Ingress"
		}
		if health := s.Health[cluster]; health != "" && a.Strategy.Type != api.ReportDiff {
			report.Health, report.Message = health, "it is "+string(health)
		}
	}
	for _, b := range a.Batches {
		if report.Workloads == nil {
			report.Workloads = map[object.Key]work.Workload{}
		}
		// A modelled workload does at once what its shape asks.
		const n = 10
		pods := b.Plan.Pods(b.Workload.Kind, b.Step, n)
		report.Workloads[b.Workload] = work.Workload{
			UID: "uid", Observed: true, Settled: s.Health[cluster] != record.Starting, Rerouted: true, Replicas: n, Updated: pods, Ready: pods,
		}
	}
	s.prune(id, cluster, a, all, &report)
	return report
}

func (s *Scenario) prune(id, cluster string, a work.Assignment, all map[string]decide.Outcome, report *work.Report) {
	objects := s.clusters[cluster]
	report.Inventory = slices.Sorted(maps.Keys(a.Inventory))
	for _, key := range slices.SortedFunc(maps.Keys(objects), object.Key.Compare) {
		o, listed, claimed := objects[key], false, false
		for _, rendering := range a.Inventory {
			listed = listed || rendering.Find(key) != nil
		}
		for other, outcome := range all {
			theirs := outcome.Assignments[cluster]
			claimed = claimed || other != id && slices.ContainsFunc(append(slices.Clip(theirs.OnTheWay), theirs.Claimed), func(r *contents.Rendering) bool { return r.Find(key) != nil })
		}
		switch {
		case o.placement != id || !listed || a.Wanted.Find(key) != nil:
		case claimed:
			report.Leftovers, report.Reserved = report.Leftovers+1, report.Reserved+1
		case !a.Prune || s.Finalizing[id] || report.Health != record.Healthy:
			report.Leftovers++
		case a.Abandon || !object.Prunable(key.GroupKind(), o.Annotations) || contents.Outlives(o.Object, o.Annotations, a.Wanted):
			objects[key] = placed{Object: o.Object}
		default:
			delete(objects, key)
			s.Deleted, report.Deleted = append(s.Deleted, cluster+": "+key.String()), append(report.Deleted, key)
		}
	}
}

// DelayedWrite returns the arrival of a cluster's newest pending grant, as sent by a process that has since ended.
func (s *Scenario) DelayedWrite(id, cluster string) (arrive func()) {
	p := s.Fleet.Placements[id]
	pending := p.Binding(cluster).Grants
	grant := pending[len(pending)-1]
	objects := p.Snapshot(*grant.Snapshot).For(cluster).Objects
	return func() {
		for _, o := range objects {
			s.clusters[cluster][o.Key] = placed{o, id, grant.Number}
		}
		s.Settle()
	}
}

// Value returns data.v of a ConfigMap, or data.password of a Secret, on a cluster. It is "-" if there is none.
func (s *Scenario) Value(cluster, id string) string {
	namespace, name := api.SplitID(id)
	for kind, field := range map[string]string{"ConfigMap": "v", "Secret": "password"} {
		if o, ok := s.clusters[cluster][object.Key{Kind: kind, Namespace: namespace, Name: name}]; ok {
			value, _ := object.Path{"data", field}.Get(o.Reveal())
			text, _ := value.(string)
			return cmp.Or(text, "?")
		}
	}
	return "-"
}

// Stamp gives a placement's objects on a cluster the number of a grant. With 0 it takes their stamps off.
func (s *Scenario) Stamp(id, cluster string, grant int64) {
	s.t.Helper()
	for key, o := range s.clusters[cluster] {
		if o.placement == id {
			s.clusters[cluster][key] = placed{o.Object, id, grant}
		}
	}
	s.Settle()
}
