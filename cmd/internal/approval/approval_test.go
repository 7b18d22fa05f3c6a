package approval_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/cmd/internal/approval"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/forge"
	"github.com/fleetwave/fleetwave/internal/remote/git"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

func describe(s *scenario.Scenario, name string) approval.Text {
	return approval.Describe(s.Fleet, &s.World, s.Fleet.Placements["shop"], s.Request(name))
}

func TestARequestShowsWhatItsMergeWillCause(t *testing.T) {
	s := scenario.New(t, "fleet.yaml", f.Clusters("canary", "eu-a", "eu-b", "us", "asia")+f.Automatic("shop", "")+
		f.Strategy(f.Stage("canary", f.ApprovalAfter), f.Stage("eu", f.WaitAfter("1h")), f.Stage("us"), f.Stage("asia", f.ApprovalBefore)),
		"app.yaml", f.ConfigMap("shop/app", "v1")+f.ConfigMap("shop/old", "x")+f.Secret("shop/db", "hunter2"))
	s.Approve("shop-0")
	s.Pass(time.Hour)
	s.Approve("shop-0")
	s.Release("v2", "app.yaml", f.ConfigMap("shop/app", "``` @all")+f.Secret("shop/db", "hunter3")+
		f.Override("ConfigMap", "shop/app", f.Rule("env: us", f.Patch("replace", "/data/v", "us"))))
	text := describe(s, "shop-1")
	for _, want := range []string{
		"| `canary` | 1 of 1 |", "- `eu`, 2 clusters: `eu-a, eu-b`\n- `us`, 1 cluster: `us`\n\n", "**On `eu-a, eu-b`**\n\n- **delete** `ConfigMap shop/old`",
		"`Secret shop/db` (secret values change)", "````diff\n", "+  v: us\n", "removes 2 approval files",
	} {
		if !strings.Contains(text.Body, want) || strings.Contains(text.Body, "asia") || strings.Contains(text.Body, "aHVudGVy") {
			t.Fatalf("want %q, and neither the stage behind the next gate nor a secret:\n%s", want, text.Body)
		}
	}
	if got := fmt.Sprint(text.Title, text.Spent); got != "shop: let v2 go on to eu[approvals/shop-0-after-canary.yaml approvals/shop-0-before-asia.yaml]" {
		t.Errorf("got %s", got)
	}
}

func TestARequestFitsTheForgesLimit(t *testing.T) {
	var clusters []string
	for i := range 150 {
		clusters = append(clusters, fmt.Sprint("prod-", i))
	}
	s := scenario.New(t, "fleet.yaml", f.Clusters(clusters...)+f.Automatic("shop", "")+f.Strategy(f.Stage("prod", f.ApprovalBefore))+
		f.ConfigMaps("shop", 100)+f.ConfigMap("shop/big", strings.Repeat("a long line\n", 5000))+
		f.Override("ConfigMap", "shop/c0", f.Rule("", f.Patch("replace", "/data/v", `"${MEMBER-CLUSTER-NAME}"`))))
	if body := describe(s, "shop-0").Body; len(body) > forge.MaxBody || !strings.Contains(body, "left out for length") || strings.Count(body, "```")%2 != 0 {
		t.Errorf("%d bytes, ending in:\n%s", len(body), body[len(body)-500:])
	}
}

func TestNamesStayDistinctInBranchesAndFiles(t *testing.T) {
	long, seen := strings.Repeat("a", 250), map[string]bool{}
	for _, name := range []string{"a.b-after-x", "a/b-after-x", "a-b-after-x", "a.lock-after-x", long + "1", long + "2"} {
		gate := record.Gate{Name: name, Digest: "0123456789"}
		for _, derived := range []string{record.ApprovalBranch(gate), record.ApprovalFile(gate)} {
			if seen[derived] || !git.ValidBranch(derived) || len(derived) > 250 {
				t.Errorf("%s gives %s", name, derived)
			}
			seen[derived] = true
		}
	}
}
