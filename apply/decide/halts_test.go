package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

// unlisted is later than any grant that a scenario has made, and earlier than those of the next day.
var unlisted = scenario.Start.Add(time.Hour).Unix()

// twoOnThree has shop on one stage of three clusters, of which one may fail, and blog beside it.
func twoOnThree(t *testing.T) *story {
	return begin(t, "prod-a prod-b prod-c", "shop.yaml", f.Automatic("shop", "stages: [{name: prod, maxFailures: 1}]"), "strategy.yaml", f.Strategy(f.Stage("prod")),
		"blog.yaml", f.Placement("blog", "strategy: {rollingUpdate: {maxUnavailable: 3}}"), "post.yaml", f.ConfigMap("blog/post", "v1"))
}

func TestAnUnexplainedStampHaltsThatClusterAlone(t *testing.T) {
	s := twoOnThree(t)
	s.Stamp("shop", "prod-b", unlisted)
	s.is(record.Degraded)
	s.contains("the message", s.shop().Status.Message, "prod-b: halted: cluster prod-b holds objects of placement shop from grant")

	// From here on, grants have higher numbers than the stamp.
	s.Pass(24 * time.Hour)
	s.Release("v2", "app.yaml", app("v2"), "post.yaml", f.ConfigMap("blog/post", "v2"))
	s.Restart()
	s.runs("v2 v1 v2")
	s.check("the other placement", s.Value("prod-a", "blog/post")+" "+s.Value("prod-b", "blog/post"), "v2 v1")

	s.Stamp("shop", "prod-b", 0)
	s.runs("v2 v2 v2")
	s.check("the other placement", s.Value("prod-b", "blog/post"), "v2")
	s.is(record.Current)
}

func TestNothingIsDeletedFromAHaltedCluster(t *testing.T) {
	s := twoOnThree(t)
	s.Stamp("shop", "prod-b", unlisted)
	s.Commit("blog.yaml", "", "post.yaml", "")
	s.deleted("prod-a: ConfigMap blog/post", "prod-c: ConfigMap blog/post")
}

func TestAHaltGoesWithItsCluster(t *testing.T) {
	s := twoOnThree(t)
	s.Stamp("shop", "prod-b", unlisted)
	s.Commit("clusters.yaml", f.Clusters("prod-a", "prod-c"))
	s.check("halts", fmt.Sprint(s.Fleet.Ledger.Halts), "[]")
}

func TestUnexplainedStampsOnMostClustersHaltTheProcess(t *testing.T) {
	s, why := twoOnThree(t), ""
	s.Stamp("shop", "prod-a", unlisted)
	s.OnHalt = func(said string) { why = said }
	s.Stamp("shop", "prod-b", unlisted)
	s.contains("the halt", why, "which the status branch does not list")
}
