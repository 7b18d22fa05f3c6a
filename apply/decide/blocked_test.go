package decide_test

import (
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

func zoneOf(cluster, zone string) string {
	return f.Own("ClusterValues", cluster, "clusterSelector: {matchLabels: {kubernetes-fleet.io/member-name: "+cluster+"}}, values: {zone: "+zone+"}")
}

// inZones runs a test for a chart and for an override, which give each cluster a version with its zone. v1 is everywhere.
func inZones(t *testing.T, policy string, test func(s *story, release func(version string))) {
	for name, files := range map[string]func(version string) []string{
		"a chart": func(version string) []string {
			return []string{
				"chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}", "chart/templates/all.yaml", strings.Replace(app("X"), `"X"`, "{{ .Values.v }}", 1),
				"release.yaml", f.Own("HelmChart", "app", "chart: chart, namespace: shop, values: {v: '"+version+".${MEMBER-CLUSTER-VALUE-zone}'}"),
			}
		},
		"an override": func(version string) []string {
			return []string{"app.yaml", app("none") + f.Override("ConfigMap", "shop/app", f.Rule("", f.Patch("replace", "/data/v", `"`+version+`.${MEMBER-CLUSTER-VALUE-zone}"`)))}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{scenario.New(t), t, []string{"staging", "prod"}}
			s.Release("v1", append(files("v1"), "clusters.yaml", f.Clusters(s.clusters...), "shop.yaml", f.Automatic("shop", policy),
				"strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("prod")), "staging.yaml", zoneOf("staging", "a"), "prod.yaml", zoneOf("prod", "b"))...)
			s.runs("v1.a v1.b")
			test(s, func(version string) { s.Release(version, files(version)...) })
		})
	}
}

func TestOneClustersValuesDoNotBringBackWhatWasRolledBack(t *testing.T) {
	inZones(t, "", func(s *story, release func(string)) {
		release("v2")
		s.Commit("back.yaml", backToFirst)
		s.Commit("prod.yaml", zoneOf("prod", "c"))
		s.runs("v1.a v1.b")
		s.Restart()
		s.Commit("new.yaml", f.Clusters("prod-new")+zoneOf("prod-new", "d"))
		s.runs("v1.a v1.b")
		s.contains("its message", s.shop().Status.Message, "is blocked")
		s.clusters = append(s.clusters, "prod-new")
		release("v3")
		s.runs("v3.a v3.c v3.d")
	})
}

func TestAValueThatWasRolledBackIsMendedByAnother(t *testing.T) {
	inZones(t, "", func(s *story, _ func(string)) {
		s.Commit("prod.yaml", zoneOf("prod", "wrong"))
		s.Commit("back.yaml", backToFirst)
		s.runs("v1.a v1.b")
		s.Commit("prod.yaml", zoneOf("prod", "c"))
		s.runs("v1.a v1.c")
	})
}

func TestNewValuesWhereAReleaseFailedAreItsFix(t *testing.T) {
	inZones(t, "onFailure: Rollback", func(s *story, release func(string)) {
		s.Health["prod"] = record.Broken
		release("v2")
		s.set("prod", "")
		s.runs("v1.a v1.b")
		s.Commit("staging.yaml", zoneOf("staging", "c"))
		s.runs("v1.a v1.b")
		s.Commit("prod.yaml", zoneOf("prod", "d"))
		s.runs("v2.c v2.d")
	})
}

func TestAValueDoesNotBringBackAReleaseThatARollbackPassedOver(t *testing.T) {
	inZones(t, "", func(s *story, release func(string)) {
		release("v2")
		s.Commit("prod.yaml", zoneOf("prod", "c"))
		s.Commit("back.yaml", backToFirst)
		s.Commit("prod.yaml", zoneOf("prod", "d"))
		s.runs("v1.a v1.b")
	})
}
