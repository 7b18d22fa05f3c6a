package release_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/apply/internal/release"
	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/hook"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/remote/files"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/render"
	"github.com/fleetwave/fleetwave/source"
)

// chartOf reads a repository with one chart, which has one template and the given fields in its HelmChart's spec.
func chartOf(t *testing.T, template, spec string) *contents.Chart {
	t.Helper()
	resolved := render.Resolve(source.Read(files.New(files.Memory{
		"fleet.yaml":               f.Clusters("a") + f.Placement("shop", "") + f.Own("HelmChart", "db", "chart: chart, namespace: shop, "+spec),
		"chart/Chart.yaml":         "{apiVersion: v2, name: db, version: 1.0.0}",
		"chart/templates/all.yaml": template,
		"chart/templates/web.yaml": `{{ if .Values.web }}` + f.Doc("apps/v1", "Deployment", "web",
			`spec: {template: {metadata: {annotations: {checksum/all: '{{ include "db/templates/all.yaml" . | sha256sum }}'}}}}`) + "{{ end }}",
	}), ".", nil))
	if resolved.Contents["shop"] == nil {
		t.Fatal(resolved.Problems)
	}
	return resolved.Contents["shop"].For("a", nil).Charts[0]
}

// secret is a template for the Secret "db", with pairs of key and expression.
func secret(pairs ...string) string {
	text := "\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata:\n"
	for pair := range slices.Chunk(pairs, 2) {
		text += fmt.Sprintf("  %s: {{ %s | b64enc | quote }}\n", pair[0], pair[1])
	}
	return text
}

// cluster is a model that takes each release whole.
type cluster struct {
	t       *testing.T
	apis    []string
	objects map[object.Key]map[string]any
	helm    *release.Helm
	// ours is set once Fleetwave has written objects.
	ours   bool
	ledger []byte
	proven *contents.Chart
	grant  int64
}

func newCluster(t *testing.T) *cluster { return &cluster{t: t} }

func (c *cluster) Capabilities() (*chart.Capabilities, error) {
	return &chart.Capabilities{Version: "v1.33.4-gke.1", Major: "1", Minor: "33+", APIVersions: c.apis}, nil
}

func (c *cluster) LookUp(q chart.Query) (chart.Lookup, error) {
	answer := chart.Lookup{Query: q}
	if found := c.objects[object.Key{Kind: q.Kind, Namespace: q.Namespace, Name: q.Name}]; found != nil {
		answer.Found = object.Encode(found)
	}
	return answer, nil
}

func (c *cluster) Live(o *object.Object) (map[string]any, error) { return c.objects[o.Key], nil }
func (c *cluster) Helm() (*release.Helm, error)                  { return c.helm, nil }
func (c *cluster) Holds() bool                                   { return c.ours }

func (c *cluster) try(next *contents.Chart, rollback bool) (release.Begun, error) {
	c.t.Helper()
	ledger, err := &release.Ledger{}, error(nil)
	if c.ledger != nil {
		if ledger, err = release.Decode(c.ledger); err != nil {
			c.t.Fatal(err)
		}
	}
	c.grant++
	turn := release.Turn{Placement: "shop", Epoch: "e", Grant: c.grant, Rollback: rollback, Chart: next, Proven: c.proven, Ledger: ledger, Cluster: c}
	begun, err := turn.Begin(c.t.Context())
	if err != nil {
		return begun, err
	}
	finished := *begun.Release
	finished.Progress = hook.Progress{Step: hook.Finished}
	ledger.Add(&finished)
	if c.ledger, err = ledger.Encode(); err != nil {
		c.t.Fatal(err)
	}
	c.objects, c.ours, c.proven = map[object.Key]map[string]any{}, true, next
	for _, o := range slices.Concat(begun.Local.Objects, begun.Local.Hooks) {
		c.objects[o.Key] = o.Reveal()
	}
	// Whatever was released can be rendered again, as a restart does.
	stored, err := release.Decode(c.ledger)
	if err != nil {
		c.t.Fatal(err)
	}
	if again := release.Replay(c.t.Context(), next, stored.Latest("shop").Rendering); again.Lost != nil || again.Private != begun.Local.Private {
		c.t.Fatalf("the release does not replay: %v", again.Lost)
	}
	return begun, nil
}

func (c *cluster) begin(next *contents.Chart, rollback bool) release.Begun {
	c.t.Helper()
	begun, err := c.try(next, rollback)
	if err != nil {
		c.t.Fatal(err)
	}
	return begun
}

func (c *cluster) release(template, spec string) release.Begun {
	c.t.Helper()
	return c.begin(chartOf(c.t, template, spec), false)
}

// loseLedger leaves the objects as some other tool, or an older Fleetwave, might have.
func (c *cluster) loseLedger() { c.ledger = nil }

func (c *cluster) field(key object.Key, pointer string) string {
	key.Namespace = "shop"
	value, _ := object.ParsePath(pointer).Get(c.objects[key])
	return fmt.Sprint(value)
}

// data returns a key of the Secret "db".
func (c *cluster) data(key string) string {
	c.t.Helper()
	plain, err := base64.StdEncoding.DecodeString(c.field(object.Key{Kind: "Secret", Name: "db"}, "/data/"+key))
	if err != nil {
		c.t.Fatalf("the Secret has no key %s", key)
	}
	return string(plain)
}

func (c *cluster) setData(key, value string) {
	object.Path{"data", key}.Set(c.objects[object.Key{Kind: "Secret", Namespace: "shop", Name: "db"}], base64.StdEncoding.EncodeToString([]byte(value)))
}

var (
	web      = object.Key{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	checksum = object.Path{"spec", "template", "metadata", "annotations", "checksum/all"}
)

func (c *cluster) checksum() string { return c.field(web, checksum.String()) }

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func differ(t *testing.T, what, a, b string) {
	t.Helper()
	if a == b {
		t.Errorf("%s is still %q", what, a)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}
