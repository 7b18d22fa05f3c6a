package decide_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

// story is a scenario about the placement "shop", whose content is the ConfigMap shop/app.
type story struct {
	*scenario.Scenario
	t        *testing.T
	clusters []string
}

func app(version string) string { return f.ConfigMap("shop/app", version) }

// begin commits the clusters, the given manifests, and version v1.
func begin(t *testing.T, clusters string, pairs ...string) *story {
	t.Helper()
	s := &story{scenario.New(t), t, strings.Fields(clusters)}
	s.Release("v1", append([]string{"clusters.yaml", f.Clusters(s.clusters...), "app.yaml", app("v1")}, pairs...)...)
	return s
}

// threeStages is an automatic placement on staging, canary and prod.
func threeStages(t *testing.T, policy, staging, canary, prod string) *story {
	t.Helper()
	return begin(t, "staging canary prod", "shop.yaml", f.Automatic("shop", policy),
		"strategy.yaml", f.Strategy(f.Stage("staging", staging), f.Stage("canary", canary), f.Stage("prod", prod)))
}

func (s *story) release(version string) {
	s.t.Helper()
	s.Release(version, "app.yaml", app(version))
}

func (s *story) check(what, got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s: got %q, want %q\n%s", what, got, want, s.Story())
	}
}

func (s *story) contains(what, got, want string) {
	s.t.Helper()
	if !strings.Contains(got, want) {
		s.t.Fatalf("%s: got %q, want it to hold %q\n%s", what, got, want, s.Story())
	}
}

// runs checks the version on each cluster, in the order in which they were named.
func (s *story) runs(want string) {
	s.t.Helper()
	var got []string
	for _, cluster := range s.clusters {
		got = append(got, s.Value(cluster, "shop/app"))
	}
	s.check("versions on "+strings.Join(s.clusters, " "), strings.Join(got, " "), want)
}

func (s *story) shop() *record.Placement { return s.Fleet.Placements["shop"] }

func (s *story) run(id string) *record.Run {
	s.t.Helper()
	run := s.shop().Run(id)
	if run == nil {
		s.t.Fatalf("there is no run %s\n%s", id, s.Story())
	}
	return run
}

func (s *story) runIs(id string, want record.Step) {
	s.t.Helper()
	s.check("phase of run "+id, string(s.run(id).Status.Phase), string(want))
}

func (s *story) is(want record.Phase) {
	s.t.Helper()
	s.check("phase", string(s.shop().Status.Phase), string(want))
}

func (s *story) waitsFor(want record.Reason) {
	s.t.Helper()
	s.check("wait", string(s.shop().Status.Wait.Reason), string(want))
}

func (s *story) deleted(want ...string) {
	s.t.Helper()
	s.check("deletions", strings.Join(slices.Sorted(slices.Values(s.Deleted)), ", "), strings.Join(want, ", "))
}

// history checks the placement's entries, newest first, as "v2:Partial v1:Completed".
func (s *story) history(want string) {
	s.t.Helper()
	var got []string
	for _, entry := range s.shop().Versions.History {
		got = append(got, entry.Version+":"+entry.State)
	}
	s.check("history", strings.Join(got, " "), want)
}

func (s *story) condition(conditions record.Conditions, kind, want string) {
	s.t.Helper()
	c := conditions.Get(kind)
	s.check("condition "+kind, strings.TrimSpace(string(c.Status)+" "+c.Reason), want)
}

func (s *story) set(cluster string, health record.Health) {
	s.t.Helper()
	s.Health[cluster] = health
	s.Settle()
}

func (s *story) join(cluster string) {
	s.t.Helper()
	s.clusters = append(s.clusters, cluster)
	s.Commit("clusters.yaml", s.Files["clusters.yaml"]+f.Clusters(cluster))
}
