package action

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/apply/internal/batch"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

const deleting = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}"

func TestWhatIsDoneAboutAWantedObject(t *testing.T) {
	var (
		app, olderApp       = f.ConfigMap("shop/app", "new"), f.ConfigMap("shop/app", "old")
		secret, olderSecret = f.Doc("v1", "Secret", "shop/db", "data: {password: bmV3, user: bWU=}"), f.Doc("v1", "Secret", "shop/db", "data: {password: b2xk, user: bWU=}")
		job, namespace      = f.Job("shop/migrate", "migrate", ""), f.Namespace("shop")
		helms               = written{unmarked: true, manager: "helm"}
	)
	strategy := func(strategy api.ApplyStrategy) func(*Scene) { return func(s *Scene) { s.Strategy = strategy } }
	for _, tc := range []struct {
		name string
		// was is the manifest that the live object came from, if that is not the wanted one.
		wanted, was string
		as          written
		past        Past
		scene       func(*Scene)
		verb        Verb
		// says is part of the message, or of the differences.
		says string
	}{
		{name: "as we left it", wanted: app, verb: Agree},
		{name: "git has changed", wanted: app, was: olderApp, verb: Update},
		{name: "only a secret value has changed", wanted: secret, was: olderSecret, verb: Update},
		{name: "drifted", wanted: app, as: written{edit: "data: {v: edited}"}, verb: Repair, says: "/data/v new edited"},
		{name: "a drifted secret is masked", wanted: secret, as: written{edit: "data: {password: eA==}"}, verb: Repair, says: object.Masked + " " + object.Masked},
		{name: "as the server changed it on the way in", wanted: app, as: written{edit: "data: {v: edited}"}, past: Past{AsSent: true}, verb: Agree},
		{name: "a field was added", wanted: app, as: written{edit: "data: {w: added}"}, verb: Agree},
		{
			name: "a field was added, under FullComparison", wanted: app, as: written{edit: "data: {w: added}"},
			scene: strategy(api.ApplyStrategy{ComparisonOption: api.FullComparison}), verb: Agree, says: "/data/w",
		},
		{
			name: "drifted, under IfNotDrifted", wanted: app, as: written{edit: "data: {v: edited}"},
			scene: strategy(api.ApplyStrategy{WhenToApply: api.IfNotDrifted}), verb: ReportDrift, says: "/data/v",
		},
		{
			name: "an ignored field has drifted", wanted: app, as: written{edit: "data: {v: edited}"},
			scene: func(s *Scene) { s.IgnoreFields = []api.IgnoreRule{{Kind: "ConfigMap", Paths: []string{"/data/v"}}} }, verb: Agree,
		},
		{name: "from a later grant", wanted: app, was: olderApp, as: written{stamp: "e/6"}, verb: Wait, says: "ahead"},
		{name: "being deleted", wanted: app, as: written{edit: deleting}, verb: Wait, says: "being deleted"},
		{name: "a Job that is expiring", wanted: job, as: written{edit: deleting}, verb: Accept},

		{name: "another tool's", wanted: app, was: olderApp, as: helms, verb: Adopt},
		{name: "a restored copy with our marks", wanted: app, as: written{manager: "velero"}, verb: Adopt},
		{name: "another tool's, under Never", wanted: app, as: helms, scene: strategy(api.ApplyStrategy{WhenToTakeOver: api.Never}), verb: Refuse, says: "Never"},
		{name: "alike, under IfNoDiff", wanted: app, as: helms, scene: strategy(api.ApplyStrategy{WhenToTakeOver: api.IfNoDiff}), verb: Adopt},
		{
			name: "unlike, under IfNoDiff", wanted: app, was: olderApp, as: helms,
			scene: strategy(api.ApplyStrategy{WhenToTakeOver: api.IfNoDiff}), verb: Refuse, says: "/data/v new old",
		},
		{
			name: "a controller's", wanted: app, as: written{unmarked: true, edit: "metadata: {ownerReferences: [{kind: Widget, name: w}]}"},
			verb: Refuse, says: "owned by Widget w",
		},

		{name: "another installation's", wanted: app, as: written{installation: "other"}, verb: Refuse, says: api.TakeOverAnnotation},
		{name: "another installation's Namespace", wanted: namespace, as: written{installation: "other"}, verb: Share},
		{name: "handed over", wanted: app, as: written{installation: "other"}, scene: func(s *Scene) { s.TakeOverFrom = "other" }, verb: Adopt},
		{name: "left under another shard", wanted: app, as: written{installation: "fleet.b"}, scene: func(s *Scene) { s.TakeFromShards = true }, verb: Adopt},
		{
			name: "lost to another shard", wanted: app, as: written{installation: "fleet.b"}, past: Past{Held: true},
			scene: func(s *Scene) { s.TakeFromShards = true }, verb: Refuse,
		},

		{name: "a placement's that has gone", wanted: app, as: written{placement: "gone"}, verb: Update},
		{name: "a placement's that is letting go", wanted: app, as: written{placement: "leaving"}, verb: Update},
		{name: "a placement's that keeps it", wanted: app, as: written{placement: "keeping"}, verb: Concede, says: "placement keeping"},
		{name: "a shared Namespace", wanted: namespace, as: written{placement: "keeping"}, verb: Accept},
		{name: "co-owned and alike", wanted: app, as: written{placement: "keeping"}, scene: strategy(api.ApplyStrategy{AllowCoOwnership: true}), verb: Accept},
		{
			name: "co-owned and unlike", wanted: app, was: olderApp, as: written{placement: "keeping"},
			scene: strategy(api.ApplyStrategy{AllowCoOwnership: true}), verb: Concede,
		},
		{name: "one that we are letting go of", wanted: app, as: written{placement: "keeping"}, scene: func(s *Scene) { s.Claimed = nil }, verb: Accept},
	} {
		t.Run(tc.name, func(t *testing.T) {
			wanted := rendering(t, tc.wanted)
			scene := newScene(wanted, map[string]*work.Assignment{"keeping": {Wanted: wanted, Claimed: wanted}, "leaving": {Wanted: wanted}})
			if tc.scene != nil {
				tc.scene(scene)
			}
			step, err := scene.Next(target(t, tc.wanted), tc.as.of(t, cmp.Or(tc.was, tc.wanted)), tc.past)
			if said := fmt.Sprint(step.Message, step.Differences); err != nil || step.Verb != tc.verb || !strings.Contains(said, tc.says) {
				t.Errorf("got %s, %s and %v; want %s and %q", step.Verb, said, err, tc.verb, tc.says)
			}
			if writesOver := slices.Contains([]Verb{Update, Repair, Adopt}, step.Verb); writesOver != (step.Over != nil) {
				t.Errorf("%s is over %v", step.Verb, step.Over)
			}
		})
	}
}

func TestABatchTakesNoNameThatIsInUse(t *testing.T) {
	app := f.ConfigMap("shop/app-canary", "x")
	temporary := target(t, app)
	temporary.Temporary = true
	for verb, l := range map[Verb]*live.Object{
		Create: nil,
		Refuse: written{}.of(t, app),
		Agree:  written{edit: "metadata: {labels: {" + batch.OwnerLabel + ": web}}"}.of(t, app),
	} {
		if step, err := newScene(nil, nil).Next(temporary, l, Past{}); err != nil || step.Verb != verb {
			t.Errorf("got %+v and %v, want %s", step, err, verb)
		}
	}
}

func TestWhoseReplicaCountIsSent(t *testing.T) {
	counted, uncounted := f.Workload("Deployment", "shop/web", "web", "replicas: 2"), f.Workload("Deployment", "shop/web", "web", "")
	autoscaler := f.Doc("autoscaling/v2", "HorizontalPodAutoscaler", "shop/web", "spec: {scaleTargetRef: {kind: Deployment, name: web}}")
	scaled := written{edit: "spec: {replicas: 9}"}
	for _, tc := range []struct {
		name   string
		wanted []string
		as     written
		want   any
	}{
		{"git's, over a count set by hand", []string{counted}, scaled, int64(2)},
		{"none, once an autoscaler has set one", []string{counted, autoscaler}, scaled, nil},
		{"the live one, while only we own it", []string{uncounted}, written{}, int64(2)},
		{"none, once someone else does", []string{uncounted}, scaled, nil},
	} {
		deployment := target(t, tc.wanted[0])
		body, err := newScene(rendering(t, tc.wanted...), nil).Body(deployment, new(tc.as.of(t, counted).Open(deployment.GroupVersionKind())))
		if got, _ := replicasPath.Get(body); err != nil || fmt.Sprint(got) != fmt.Sprint(tc.want) {
			t.Errorf("%s: got %v and %v", tc.name, got, err)
		}
	}
}

func TestTheOrderOfWaves(t *testing.T) {
	hook := func(name, annotations string) string {
		return f.Job("shop/"+name+", annotations: {"+annotations+"}", "x", "")
	}
	wanted := rendering(t,
		hook("after", "helm.sh/hook: post-install"), f.Doc("example.com/v1", "Service", "shop/custom", ""), f.Workload("Deployment", "shop/web", "x", ""),
		hook("second", "helm.sh/hook: pre-upgrade, helm.sh/hook-weight: '10'"), hook("first", "helm.sh/hook: pre-install, helm.sh/hook-weight: '9'"),
		f.Secret("shop/token, annotations: {kubernetes.io/service-account.name: account}", "x"), f.Doc("v1", "ServiceAccount", "shop/account", ""), f.Namespace("shop"),
	)
	var order []string
	for _, wave := range InWaves(wanted.Objects, func(o *object.Object) *object.Object { return o }) {
		order = append(order, wave[0].Name)
	}
	if got := strings.Join(order, " "); got != "shop account token first second web custom after" {
		t.Errorf("got %s", got)
	}
}
