package decide

import (
	"slices"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// requireHealth looks again at the clusters that the stage has updated, and fails the run if too many have failed since.
func (s stageRun) requireHealth() record.Wait {
	var unwell, unknown, failures []string
	for _, b := range s.witnesses() {
		switch name := b.Cluster; {
		case s.healthy(b):
		case b.Health == record.Healthy || !s.seen(b):
			unknown = append(unknown, name)
		default:
			unwell = append(unwell, name)
			if failure := s.failure(b); failure != "" {
				failures = append(failures, "on "+name+", "+failure)
			}
		}
	}
	switch spare := s.margin(); {
	case len(failures) > max(0, s.spare()):
		s.fail("%s", failures[0])
	case len(unwell) > spare:
		return waiting(record.ForHealth, "%s is not healthy in stage %s: %s", text.List(unwell, 3), s.Name, s.p.Binding(unwell[0]).Message)
	case len(unwell)+len(unknown) > spare:
		// What the run waited for before is still the better description, and keeps a restart from causing a commit.
		if s.out.Busy = true; s.run.Status.Wait.Reason != "" && s.run.Status.Wait.Reason != record.ForHealth {
			return s.run.Status.Wait
		}
		return waiting(record.ForClusters, "%s: checking %s", s.Name, text.List(unknown, 3))
	}
	return record.Wait{}
}

// margin is how many of the stage's witnesses may be unwell at a gate. A cluster with a held object has taken one such place.
func (s stageRun) margin() int {
	margin := s.spare()
	for _, m := range s.Clusters {
		if m.Phase == record.Held && !m.StartTime.IsZero() && !s.retracing(s.index) {
			margin--
		}
	}
	return max(0, margin)
}

// witnesses returns the clusters that the stage has updated, and that still hold the run's content.
// One that was passed over for a pause counts too, once it has come up on that content by another way.
func (s stageRun) witnesses() (bindings []*record.Binding) {
	for _, m := range s.Clusters {
		b := s.p.Binding(m.Name)
		if b == nil || !b.Picked() {
			continue
		}
		passedOver := m.Phase == record.Held && m.StartTime.IsZero() && s.run.Snapshot != nil
		if m.Phase == record.Succeeded && testifies(b, s.run) || passedOver && b.Proven && b.Current.Gives(*s.run.Snapshot) {
			bindings = append(bindings, b)
		}
	}
	return bindings
}

// testifies is also true if a newer run has given the cluster the same snapshot, as when a group brings a member along.
func testifies(b *record.Binding, run *record.Run) bool {
	return b.Current.Order == run.Order || b.Current.Order > run.Order && run.Snapshot != nil && b.Current.Gives(*run.Snapshot)
}

// recheckLifetime outlasts the deadlines of a cluster's requests. Answers to an older question are not waited for.
const recheckLifetime = 3 * time.Minute

// testimony is the clusters on whose health a stage's gates rest.
type testimony struct {
	stage     stageRun
	witnesses []*record.Binding
}

func (s stageRun) testimony() testimony { return testimony{s, s.witnesses()} }

// testimonyTaken returns the witnesses that older runs lose when this stage updates some clusters.
// It is the last time that anyone can ask how those runs' content fares there.
func (s stageRun) testimonyTaken(clusters []string) (taken []testimony) {
	for _, older := range s.p.Runs {
		if older.Order >= s.run.Order || !older.Active() {
			continue
		}
		for i := range older.Status.Stages {
			t := s.stageOf(older, i).testimony()
			t.witnesses = slices.DeleteFunc(t.witnesses, func(b *record.Binding) bool { return !slices.Contains(clusters, b.Cluster) })
			taken = append(taken, t)
		}
	}
	return taken
}

// recheckHealth is the last thing that a gate waits for. Reports come from watches, which may be far behind
// after a pause of the process or in a silent outage. So the witnesses are asked to read their objects again,
// and the gate opens on those answers alone.
func (s stageRun) recheckHealth(testimonies ...testimony) (wait record.Wait) {
	asked := s.recheck
	if asked.IsZero() || s.Now.Sub(asked).Abs() > recheckLifetime {
		asked = s.Now
	}
	// Answers count for one gate only.
	s.recheck = time.Time{}
	for _, t := range testimonies {
		var silent []string
		for _, b := range t.witnesses {
			if !s.healthy(b) || !s.Reports[s.p.ID][b.Cluster].Report().Rechecked.Equal(asked) {
				silent = append(silent, b.Cluster)
			}
		}
		if len(silent) > t.stage.margin() {
			wait = waiting(record.ForClusters, "%s: checking %s", t.stage.Name, text.List(silent, 3))
		}
	}
	if wait.Reason != "" {
		s.keepAsking(asked, testimonies)
	}
	return wait
}

func (s stageRun) keepAsking(asked time.Time, testimonies []testimony) {
	s.run.Recheck, s.out.Busy = asked, true
	for _, t := range testimonies {
		for _, b := range t.witnesses {
			s.rechecks[b.Cluster] = asked
		}
	}
}
