package decide

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/binding"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/render/schedule"
)

// Members lists a commit's clusters for scheduling. Properties stated in a manifest win over those read from nodes.
func Members(set *api.Set, fromNodes map[string]api.Properties) []schedule.Cluster {
	members := make([]schedule.Cluster, 0, len(set.Clusters))
	for _, name := range slices.Sorted(maps.Keys(set.Clusters)) {
		c, properties := set.Clusters[name], api.Properties{}
		maps.Copy(properties, fromNodes[name])
		maps.Copy(properties, c.Properties())
		members = append(members, schedule.Cluster{Name: name, Labels: c.Labels, Taints: c.Spec.Taints, Properties: properties})
	}
	return members
}

// Picks returns the clusters that a placement holds, as scheduling sees them.
func Picks(p *record.Placement) (picks []schedule.Pick) {
	for _, b := range p.Status.Bindings {
		if b.State != record.Unscheduled {
			picks = append(picks, schedule.Pick{Cluster: b.Cluster, Score: b.Score, Bound: b.State == record.Bound})
		}
	}
	return picks
}

// pickClusters schedules the placement, and reports whether it gained a cluster.
func (s *pass) pickClusters() (gained bool) {
	status, policy := &s.p.Status, s.p.Spec.Policy
	usesProperties := len(policy.PropertyNames()) > 0
	if s.p.Compared == s.Head.key() && !usesProperties {
		return false
	}
	for _, b := range slices.Clone(status.Bindings) {
		if s.Fleet.Clusters[b.Cluster] == nil {
			s.drop(b)
		}
	}
	earlier, fingerprint := Picks(s.p), schedule.Fingerprint(policy)
	changed := fingerprint != status.PolicyHash
	if !changed && policy.PlacementType == api.PickN && len(earlier) == *policy.NumberOfClusters {
		return false
	}
	if usesProperties && !s.propertiesKnown(policy) {
		return false
	}
	if changed && status.PolicyHash != "" {
		status.PolicyIndex++
	}
	status.PolicyHash = fingerprint

	if s.candidates == nil {
		s.candidates = Members(s.Head.Set, s.Properties)
	}
	picked := map[string]bool{}
	for _, pick := range schedule.Choose(policy, s.candidates, earlier, changed).Picks {
		picked[pick.Cluster] = true
		gained = s.pick(pick) || gained
	}
	for _, b := range slices.Clone(status.Bindings) {
		if !picked[b.Cluster] {
			s.drop(b)
		}
	}
	return gained
}

// propertiesKnown asks for the nodes of clusters whose manifests lack a figure, and reports whether all have answered.
func (s *pass) propertiesKnown(policy api.Policy) bool {
	known := true
	for _, name := range slices.Sorted(maps.Keys(s.Head.Set.Clusters)) {
		stated := s.Head.Set.Clusters[name].Properties()
		if slices.ContainsFunc(policy.PropertyNames(), func(property string) bool {
			_, ok := stated[property]
			return !ok && api.FromNodes(property)
		}) {
			s.out.Probe = append(s.out.Probe, name)
			_, answered := s.Properties[name]
			known = known && answered
		}
	}
	s.out.Busy = s.out.Busy || !known
	return known
}

func (s *pass) pick(pick schedule.Pick) (gained bool) {
	b := s.p.Binding(pick.Cluster)
	if b == nil {
		b = binding.New(pick.Cluster, s.Fleet.Ledger.Grants)
		at, _ := slices.BinarySearchFunc(s.p.Status.Bindings, b, func(x, y *record.Binding) int { return cmp.Compare(x.Cluster, y.Cluster) })
		s.p.Status.Bindings = slices.Insert(s.p.Status.Bindings, at, b)
	}
	b.Score, gained = pick.Score, b.State == record.Unscheduled
	if gained {
		binding.Apply(b, binding.Picked{})
	}
	return gained
}

// drop marks a binding for removal. One whose cluster has left the fleet is forgotten: its objects stay.
func (s *pass) drop(b *record.Binding) {
	switch {
	case s.Fleet.Clusters[b.Cluster] == nil:
		s.tell(record.Milestone, "", "%s left the fleet; its objects stay where they are", b.Cluster)
		s.forget(b)
	case len(b.Inventory) == 0:
		s.forget(b)
	case b.State != record.Unscheduled:
		binding.Apply(b, binding.Dropped{})
		s.tell(record.Detail, "", "%s is no longer picked", b.Cluster)
	}
}

func (s *pass) forget(b *record.Binding) {
	s.p.Status.Bindings = slices.DeleteFunc(s.p.Status.Bindings, func(other *record.Binding) bool { return other == b })
	for i := range s.p.Snapshots {
		if snapshot := &s.p.Snapshots[i]; snapshot.Labels[b.Cluster] != nil {
			snapshot.Labels = maps.Clone(snapshot.Labels)
			delete(snapshot.Labels, b.Cluster)
		}
	}
}

func (s *pass) finishWithdrawal(b *record.Binding) {
	s.tell(record.Milestone, b.Current.Run, "withdrawn from %s", b.Cluster)
	if b.State == record.Unscheduled {
		s.forget(b)
		return
	}
	binding.Apply(b, binding.Withdrawn{Floor: s.Fleet.Ledger.Grants})
}

// evict judges each eviction once.
func (s *pass) evict() {
	status := &s.p.Status
	status.Evictions = slices.DeleteFunc(status.Evictions, func(e record.Eviction) bool { return s.Head.Set.Evictions[e.Name] == nil })
	for _, name := range slices.Sorted(maps.Keys(s.Head.Set.Evictions)) {
		spec := s.Head.Set.Evictions[name].Spec
		if spec.PlacementName != s.p.ID || slices.ContainsFunc(status.Evictions, func(e record.Eviction) bool { return e.Name == name }) {
			continue
		}
		if slices.ContainsFunc(status.Bindings, func(b *record.Binding) bool { return b.Current.Snapshot != nil && !s.seen(b) }) {
			// The budget is judged on what the clusters show now.
			return
		}
		const prefix = "ClusterResourcePlacementEviction"
		valid := record.Condition{Type: "Valid", Status: record.True, Reason: prefix + "Valid"}
		executed := record.Condition{Type: "Executed", Status: record.True, Reason: prefix + "Executed"}
		conditions := []record.Condition{valid, executed}
		switch b := s.p.Binding(spec.ClusterName); {
		case s.p.Spec.Policy.PlacementType == api.PickFixed || b == nil:
			valid.Status, valid.Reason, valid.Message = record.False, prefix+"Invalid", "the placement is PickFixed, or is not on that cluster"
			conditions = []record.Condition{valid}
			s.tell(record.Trouble, "", "eviction %s is refused: %s", name, valid.Message)
		case s.evictionObstacle(b) != "":
			executed.Status, executed.Reason, executed.Message = record.False, prefix+"NotExecuted", s.evictionObstacle(b)
			conditions[1] = executed
			s.tell(record.Trouble, "", "eviction %s is refused: %s", name, executed.Message)
		default:
			binding.Apply(b, binding.Dropped{Evicted: true})
			s.p.Compared = ""
			s.tell(record.Milestone, "", "evicting from %s", b.Cluster)
		}
		status.Evictions = append(status.Evictions, record.Eviction{
			Name: name, Cluster: spec.ClusterName, Conditions: record.Conditions{}.Become(s.stamp, conditions...),
		})
	}
}

func (s *pass) evictionObstacle(b *record.Binding) string {
	budget := s.Head.Set.Budgets[s.p.ID]
	switch {
	case b.Current.Withdraws():
		return ""
	case b.Current.Snapshot == nil:
		return "nothing has been placed on that cluster yet"
	case budget == nil || b.Health.Failing() || b.ApplyStrategy.Type == api.ReportDiff:
		return ""
	}
	available, total := 0, len(s.p.Status.Bindings)
	for _, other := range s.p.Status.Bindings {
		if s.healthy(other) && !other.Evicted {
			available++
		}
	}
	share := func(v *intstr.IntOrString) int {
		return api.Share(v, intstr.FromInt32(0), s.p.Spec.Policy.Wanted(total), api.RoundUp)
	}
	if spec := budget.Spec; spec.MaxUnavailable != nil && share(spec.MaxUnavailable) > total-available ||
		spec.MinAvailable != nil && available > share(spec.MinAvailable) {
		return ""
	}
	return "the disruption budget does not allow it"
}
