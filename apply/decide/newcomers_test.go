package decide_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

// charted places a chart with a value for each cluster, behind an approval before production.
// Its Secret makes every start read the snapshots' commits.
func charted(t *testing.T) *story {
	s := &story{scenario.New(t), t, []string{"staging", "prod"}}
	s.Release("v1", "clusters.yaml", f.Clusters(s.clusters...), "shop.yaml", f.Automatic("shop", ""), "release.yaml", chartAt("v1"),
		"strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("prod", f.ApprovalBefore)),
		"chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}",
		"chart/templates/all.yaml", strings.NewReplacer(`"X"`, "{{ .Values.v }}").Replace(app("X")+f.Secret("shop/db", "X")))
	s.Approve("shop-0")
	s.runs("v1.staging v1.prod")
	return s
}

func chartAt(version string) string {
	return f.Own("HelmChart", "app", "chart: chart, namespace: shop, values: {v: '"+version+".${MEMBER-CLUSTER-NAME}'}")
}

func TestANewcomerIsRenderedFromTheCommitThatItsStageWasClearedFor(t *testing.T) {
	s := charted(t)
	s.Release("v2", "release.yaml", chartAt("v2"))
	gate := s.Request("shop-1")
	s.join("prod-new")
	s.runs("v2.staging v1.prod v1.prod-new")
	s.Restart()
	s.check("secret values lost", fmt.Sprint(s.shop().Snapshot(0).SecretsLost, s.shop().Snapshot(1).SecretsLost), "false false")
	s.Merge(gate)
	s.runs("v2.staging v2.prod v2.prod-new")
	s.history("v2:Completed v1:Completed")
	s.is(record.Current)
}

func TestANewcomerAtRestNeedsNoRelease(t *testing.T) {
	s := charted(t)
	s.join("prod-new")
	s.runs("v1.staging v1.prod v1.prod-new")
	s.history("v1:Completed")
	s.is(record.Current)
}

func TestARollbackReachesAClusterThatCameAfterItsVersion(t *testing.T) {
	s := charted(t)
	s.Release("v2", "release.yaml", chartAt("v2"))
	s.Approve("shop-1")
	s.join("prod-new")
	s.Commit("back.yaml", f.Own("Rollback", "back", "placementName: shop, resourceSnapshotIndex: '0'"))
	s.runs("v1.staging v1.prod v1.prod-new")
}

func TestANewcomerWhoseCommitIsGoneGetsAReleaseOfItsOwn(t *testing.T) {
	s := charted(t)
	s.Lose(s.shop().Latest().Revision)
	s.join("prod-new")
	s.runs("v1.staging v1.prod -")
	s.Approve("shop-1")
	s.runs("v1.staging v1.prod v1.prod-new")
}

// regional has v2 waiting for approval before production. What each cluster gets names its region.
func regional(t *testing.T) (*story, record.Gate) {
	value := func(version string) string {
		return f.Override("ConfigMap", "shop/app", f.Rule("", f.Patch("replace", "/data/v", `"`+version+`.${MEMBER-CLUSTER-LABEL-KEY-region}"`)))
	}
	s := begin(t, "staging prod", "clusters.yaml", regions("eu"), "shop.yaml", f.Automatic("shop", ""), "override.yaml", value("v1"),
		"strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("prod", f.ApprovalBefore)))
	s.Approve("shop-0")
	s.Release("v2", "override.yaml", value("v2"))
	return s, s.Request("shop-1")
}

func regions(ofProd string) string {
	return f.Cluster("staging", "env: staging, region: eu") + f.Cluster("prod", "env: prod, region: "+ofProd)
}

func TestARelabellingIsReleasedAfterTheReleaseInFlight(t *testing.T) {
	s, gate := regional(t)
	s.Commit("clusters.yaml", regions("us"))
	s.Restart()
	s.runIs("shop-1", record.Running)
	s.Merge(gate)
	s.runs("v2.eu v2.eu")
	s.Approve("shop-2")
	s.runs("v2.eu v2.us")
	s.is(record.Current)
	for _, push := range s.Pushes[:len(s.Pushes)-1] {
		if p := push.Fleet.Placements["shop"]; p.Status.Phase == record.Current && p.Latest().Index == 1 {
			t.Errorf("it was called Current while the new labels had yet to be released")
		}
	}
}

func TestANewcomerThatCannotBeRenderedFailsNoRun(t *testing.T) {
	s, gate := regional(t)
	s.join("prod-new")
	s.Merge(gate)
	s.runIs("shop-1", record.Succeeded)
	s.runs("v2.eu v2.eu -")
	s.contains("its refusal", s.shop().Binding("prod-new").Refusal.Message, "region")
	s.Commit("clusters.yaml", regions("eu")+f.Cluster("prod-new", "env: prod, region: us"))
	s.Approve("shop-2")
	s.runs("v2.eu v2.eu v2.us")
	s.is(record.Current)
}
