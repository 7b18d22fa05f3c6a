package decide_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/remote/artifact"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
)

const shopRepository, webRepository = "https://git.example.com/teams/shop", "https://git.example.com/teams/web"

var errDown = errors.New("connection refused")

func team(name, spec string) string {
	return f.Own("GitSource", name, "url: https://git.example.com/teams/"+name+", "+spec)
}

// teams has shop, behind an approval before production, and web, which rolls. Each has its objects in a repository of its own.
func teams(t *testing.T, shop string) *story {
	s := &story{scenario.New(t), t, []string{"staging", "prod"}}
	s.PushTo(shopRepository, "app.yaml", app("v1"), "db.yaml", f.Secret("shop/db", "one"))
	s.PushTo(webRepository, "app.yaml", f.ConfigMap("web/app", "v1"))
	s.Release("p1", "clusters.yaml", f.Clusters(s.clusters...), "shop.yaml", f.Automatic("shop", ""), "web.yaml", f.Placement("web", "")+team("web", "namespaces: [web]"),
		"strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("prod", f.ApprovalBefore)), "source.yaml", team("shop", shop))
	s.Approve("shop-0")
	s.runs("v1 v1")
	return s
}

func (s *story) phaseOf(id string) string { return string(s.Fleet.Placements[id].Status.Phase) }

func TestATeamsPushIsAReleaseThatWaitsAtThePlatformsGate(t *testing.T) {
	s := teams(t, "namespaces: [shop]")
	s.PushTo(shopRepository, "app.yaml", app("v2"))
	s.runs("v2 v1")
	s.Restart()
	s.Approve("shop-1")
	s.runs("v2 v2")
	newest := s.shop().Versions.History[0]
	_, source, _ := strings.Cut(newest.Version, "+")
	s.check("the source in its version", source, "shop-2")
	s.contains("its history", newest.Remark(), "with shop 2 by Developer")
	s.check("entries", fmt.Sprint(len(s.shop().Versions.History)), "2")

	s.PushTo(shopRepository, "README.md", "words")
	s.Restart()
	s.check("snapshots after a push that changes no object", fmt.Sprint(len(s.shop().Snapshots)), "2")
}

func TestATeamsPushThatRemovesItsLastObjectIsNamedAfterIt(t *testing.T) {
	s := teams(t, "namespaces: [shop]")
	s.PushTo(shopRepository, "app.yaml", "", "db.yaml", "", "README.md", "words")
	s.contains("its history", s.shop().Versions.History[0].Remark(), "with shop 2 by Developer")
	s.PushTo(shopRepository, "README.md", "other words")
	s.Restart()
	s.check("snapshots", fmt.Sprint(len(s.shop().Snapshots)), "2")
}

func TestAnApprovalDoesNotCoverASecretThatASourceHasChangedSince(t *testing.T) {
	s := teams(t, "namespaces: [shop]")
	s.PushTo(shopRepository, "db.yaml", f.Secret("shop/db", "two"))
	s.PushTo(shopRepository, "db.yaml", f.Secret("shop/db", "three"))
	if second, third := s.shop().Snapshot(1), s.shop().Snapshot(2); third == nil || second.Digest == third.Digest {
		t.Fatalf("two passwords under one commit have one digest\n%s", s.Story())
	}
	s.Restart()
	s.check("the password of the second snapshot", fmt.Sprint(s.shop().Snapshot(0).For("prod").Objects[1].Reveal()["data"]), "map[password:b25l]")
}

func TestATroubledSourceStopsOnlyItsOwnPlacementsAndDeletesNothing(t *testing.T) {
	placement := func(id string) string {
		return f.Fleet("ResourcePlacement", id, `resourceSelectors: [{group: "", version: v1, kind: ConfigMap}]`)
	}
	for name, trouble := range map[string]struct {
		phase record.Phase
		cause func(*story)
	}{
		"unreachable":                 {record.Waiting, func(s *story) { s.Outages[shopRepository] = errDown; s.Poll() }},
		"slow":                        {record.Waiting, func(s *story) { s.Outages[shopRepository] = artifact.ErrPending; s.Commit("README.md", "words") }},
		"not YAML":                    {record.Invalid, func(s *story) { s.PushTo(shopRepository, "app.yaml", app("v2")+"\t: [") }},
		"a new file that is not YAML": {record.Invalid, func(s *story) { s.PushTo(shopRepository, "new.yaml", placement("shop/own")+"\t: [") }},
		"an unknown kind":             {record.Invalid, func(s *story) { s.PushTo(shopRepository, "new.yaml", f.Own("Nonsense", "shop/x", "")) }},
		"a failed build":              {record.Invalid, func(s *story) { s.PushTo(shopRepository, "kustomization.yaml", "resources: [nowhere]") }},
		"a folder that is gone": {record.Invalid, func(s *story) {
			s.Commit("source.yaml", strings.Replace(s.Files["source.yaml"], "url:", "path: nowhere, url:", 1))
		}},
		"a mistake in the GitSource": {record.Invalid, func(s *story) { s.Commit("source.yaml", strings.Replace(s.Files["source.yaml"], "url:", "ulr:", 1)) }},
		"no longer allowed": {record.Invalid, func(s *story) {
			s.Commit("source.yaml", strings.Replace(s.Files["source.yaml"], "teams/", "others/", 1))
		}},
	} {
		for _, wall := range []string{"namespaces: [shop]", ""} {
			t.Run(name+" "+wall, func(t *testing.T) {
				s := teams(t, wall)
				trouble.cause(s)
				for _, version := range []string{"v2", "v3"} {
					s.PushTo(webRepository, "app.yaml", f.ConfigMap("web/app", version))
					s.Pass(5 * time.Minute)
					s.check("the other team", s.Value("prod", "web/app")+" "+s.phaseOf("web"), version+" Current")
					s.runs("v1 v1")
					s.is(trouble.phase)
					s.check("deletions", fmt.Sprint(s.Deleted, len(s.shop().Snapshots)), "[] 1")
					s.Restart()
				}
			})
		}
	}
}

func TestAPlacementThatASourceDeclaresIsNotWithdrawnWhileTheSourceIsAway(t *testing.T) {
	for _, wall := range []string{"namespaces: [shop, own]", ""} {
		s := teams(t, wall)
		s.PushTo(shopRepository, "own.yaml", f.ConfigMap("own/app", "v1")+f.Fleet("ResourcePlacement", "own/all", `resourceSelectors: [{group: "", version: v1, kind: ConfigMap}]`))
		s.Pass(5 * time.Minute)
		s.Outages[shopRepository] = errDown
		for range 2 {
			s.Poll()
			s.Commit("README.md", s.World.Head.ID)
			s.Restart()
			s.check("while it is away", s.phaseOf("own/all")+" "+s.Value("prod", "own/app")+fmt.Sprint(s.Deleted), "Waiting v1[]")
		}
		clear(s.Outages)
		s.Poll()
		s.check("afterwards", s.phaseOf("own/all")+fmt.Sprint(len(s.shop().Snapshots)), "Current1")
	}
}

func TestObjectsThatMoveToASourceThatCannotBeReadAreNotDeleted(t *testing.T) {
	for _, wall := range []string{"namespaces: [shop]", ""} {
		s := begin(t, "prod", "shop.yaml", f.Placement("shop", "")+f.Policy("shop", "deletionBudget: {objects: 100%}"), "more.yaml", f.ConfigMap("shop/more", "x"))
		s.Outages[shopRepository] = errDown
		for _, change := range [][]string{{"app.yaml", "", "source.yaml", team("shop", wall)}, {"README.md", "words"}} {
			s.Commit(change...)
			s.Pass(5 * time.Minute)
			s.check("deletions", fmt.Sprint(s.Deleted), "[]")
		}
	}
}

func TestATrustedSourceWithClustersStopsEverythingWhileItIsAway(t *testing.T) {
	s := teams(t, "")
	s.PushTo(shopRepository, "cluster.yaml", f.Clusters("staging-2"))
	s.Outages[shopRepository] = errDown
	s.PushTo(webRepository, "app.yaml", f.ConfigMap("web/app", "v2"))
	s.check("the other team, and the cluster", fmt.Sprint(s.Value("prod", "web/app"), s.Fleet.Clusters["staging-2"] != nil), "v1true")
}

func TestWithoutARemoteBaseANewcomerIsServedAndARollbackWorks(t *testing.T) {
	for _, strategy := range []string{f.Automatic("shop", ""), f.Placement("shop", "")} {
		s := &story{scenario.New(t), t, []string{"staging", "prod"}}
		s.PushTo(shopRepository, "kustomization.yaml", "resources: [app.yaml]", "app.yaml", app("v1")+f.Secret("shop/db", "one"))
		s.Commit("clusters.yaml", f.Clusters(s.clusters...), "shop.yaml", strategy, "strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("prod")),
			"app/kustomization.yaml", "resources: ['"+shopRepository+"?ref=main']")
		s.PushTo(shopRepository, "app.yaml", app("v2")+f.Secret("shop/db", "two"))
		s.Pass(5 * time.Minute)
		s.runs("v2 v2")

		s.Outages[shopRepository] = errDown
		s.Crash()
		s.Poll()
		s.join("prod-new")
		s.Pass(5 * time.Minute)
		s.runs("v2 v2 v2")
		s.check("what the snapshot lacks", s.shop().Latest().Lacks, "shop 2")
		s.is(record.Waiting)
		s.contains("the message", s.shop().Status.Message, "cannot be fetched: connection refused")

		s.Commit("back.yaml", f.Own("Rollback", "back", `placementName: shop, resourceSnapshotIndex: "0"`))
		s.Pass(5 * time.Minute)
		s.runs("v1 v1 v1")

		clear(s.Outages)
		s.Poll()
		s.Pass(time.Minute)
		s.check("once it is back", fmt.Sprint(len(s.shop().Snapshots), s.shop().Snapshot(0).SecretsLost, s.shop().Snapshot(1).SecretsLost), "2 false false")
		s.runs("v1 v1 v1")
	}
}

func TestASlowFetchAtAStartWritesNoStatus(t *testing.T) {
	s := teams(t, "namespaces: [shop]")
	s.Pass(5 * time.Minute)
	s.PushTo(webRepository)
	pushes := len(s.Pushes)
	s.Crash()
	s.Outages[webRepository] = artifact.ErrPending
	s.Poll()
	clear(s.Outages)
	s.Poll()
	stored := func(fleet *record.Fleet) string {
		return string(object.Encode([]any{fleet.Ledger, fleet.Ledger.Memory, fleet.Placements}))
	}
	for _, push := range s.Pushes[pushes:] {
		s.check("what is stored", stored(push.Fleet), stored(s.Pushes[pushes-1].Fleet))
	}
}

func TestASourcesServiceAccountIsThatOfItsPlacements(t *testing.T) {
	s := teams(t, "namespaces: [shop], serviceAccount: {name: deployer}")
	s.check("the user", s.shop().Rules().ServiceAccount.User(), "system:serviceaccount:shop:deployer")
	s.Commit("quota.yaml", f.ConfigMap("shop/quota", "x"))
	s.is(record.Invalid)
	s.contains("the message", s.shop().Status.Message, "ConfigMap shop/quota is not one of them")
}

func values(name, labels, values string) string {
	return f.Own("ClusterValues", name, "clusterSelector: {matchLabels: {"+labels+"}}, values: {"+values+"}")
}

func TestAChangedValueIsAReleaseAndANewcomersOwnVoidsNone(t *testing.T) {
	s := begin(t, "staging prod", "shop.yaml", f.Automatic("shop", "")+f.Override("ConfigMap", "shop/app", f.Rule("", f.Patch("replace", "/data/v", "'${MEMBER-CLUSTER-VALUE-v}'"))),
		"strategy.yaml", f.Strategy(f.Stage("staging"), f.Stage("prod", f.ApprovalBefore)),
		"staging.yaml", values("staging", "env: staging", "v: s1"), "prod.yaml", values("prod", "kubernetes-fleet.io/member-name: prod", "v: p1"))
	s.Approve("shop-0")
	s.Commit("unread.yaml", values("unread", "", "other: x")+values("nobody", "env: none", "v: n"))
	s.check("snapshots after values that no cluster reads", fmt.Sprint(len(s.shop().Snapshots)), "1")

	s.Commit("prod.yaml", values("prod", "kubernetes-fleet.io/member-name: prod", "v: p2"))
	s.Restart()
	s.runs("s1 p1")
	gate := s.Request("shop-1")
	s.clusters = append(s.clusters, "prod-new")
	s.Commit("new.yaml", f.Clusters("prod-new")+values("new", "kubernetes-fleet.io/member-name: prod-new", "v: n1"))
	s.Merge(gate)
	s.check("production", s.Value("prod", "shop/app"), "p2")
	s.Approve("shop-2")
	s.runs("s1 p2 n1")
}
