package build

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fleetwave/fleetwave/internal/model/chart"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/text"
	"github.com/fleetwave/fleetwave/internal/remote/files"
)

// Release is a chart with its name and values.
type Release struct {
	// Chart is the path of a chart's folder or archive.
	Chart           string
	Name, Namespace string
	// Values are JSON objects; later ones win.
	Values []json.RawMessage
	// KubeVersion replaces the cluster's, and APIVersions add to the cluster's.
	KubeVersion string
	APIVersions []string
}

// Rendering is a chart's output, read as Helm reads it.
type Rendering struct {
	Documents []Document
	Calls     []chart.Call
	Queries   []chart.Query
	// Mentions says which of a cluster's facts the templates or values name.
	Mentions Mentions
	Warnings []chart.Error
	// AlsoAsUpgrade is set if it is known that any revision, install or upgrade, has this output.
	AlsoAsUpgrade bool
}

// Mentions are the facts that a chart may read.
type Mentions struct {
	// Release is for IsInstall, IsUpgrade and Revision.
	Release, Capabilities bool
}

// Document is one object. Equal ones share their text, so that a rendering for each of many clusters costs what differs.
type Document struct {
	File string
	Role object.Role
	Type schema.GroupVersionKind
	JSON unique.Handle[string]
	// Digest is of the JSON, secret values included.
	Digest string
}

// Digest covers the output, and what the chart's generated values follow.
func (r *Rendering) Digest() string {
	var parts []byte
	for _, d := range r.Documents {
		parts = append(parts, d.Digest...)
	}
	for _, call := range r.Calls {
		parts = append(parts, call.Inputs...)
	}
	return object.Digest(parts)
}

// InputsDigest covers all that goes into a release, but for the chart's documentation.
func (c *Chart) InputsDigest(release Release) string {
	release.Chart = c.substance
	return object.Digest(object.Encode(release))
}

// Render renders the chart in a worker. An error of the chart's own is a *chart.Error, and quotes no value.
func (c *Chart) Render(ctx context.Context, release Release, request chart.Request) (*Rendering, error) {
	return c.renderOn(&loan{until: ctx}, release, request)
}

func (c *Chart) renderOn(terms *loan, release Release, request chart.Request) (*Rendering, error) {
	j := job{Helm: helmJob{Path: c.path, Digest: c.digest, Release: release, Request: request, Adaptation: c.adaptation}}
	r, err := terms.work(j, func(access) outcome { return outcome{Chart: c.files} })
	if failure, ok := errors.AsType[*chart.Error](err); ok {
		message := object.Redact(failure.Message, secretsOf(release, request))
		failure.Message = text.Clip(strings.Join(strings.Fields(message), " "), 600)
	}
	if err != nil {
		return nil, err
	}
	return &Rendering{
		Documents: r.documents, Calls: r.Helm.Calls, Queries: r.Helm.Queries, Mentions: r.Helm.Mentions, Warnings: r.Helm.Warnings, AlsoAsUpgrade: r.Helm.AlsoAsUpgrade,
	}, nil
}

// secretsOf lists what an error must not quote: any value, and anything from the cluster, may be secret.
func secretsOf(release Release, request chart.Request) (secrets []string) {
	collect := func(data []byte) {
		object.Walk(object.Decode(data), func(at object.Path, value any) {
			s, _ := value.(string)
			secrets = append(secrets, object.Spellings(s)...)
			if plain, err := base64.StdEncoding.DecodeString(s); err == nil && len(at) > 1 && at[len(at)-2] == "data" {
				secrets = append(secrets, object.Spellings(string(plain))...)
			}
		})
	}
	for _, layer := range release.Values {
		collect(layer)
	}
	for _, lookup := range request.Lookups {
		collect(lookup.Found)
	}
	for _, answer := range request.Answers {
		secrets = append(append(secrets, object.Spellings(answer.Text)...), object.Spellings(answer.Key)...)
	}
	return secrets
}

// Render is like the chart's own, for a request that is the same at every commit. It is safe for concurrent use.
func (c *Cache) Render(source *Chart, release Release, request chart.Request) (*Rendering, error) {
	entry := c.run("helm "+object.Digest(object.Encode([]any{source.digest, release, request})), nil, func() cached {
		rendering, err := source.renderOn(c.loan, release, request)
		return cached{rendering: rendering, err: err}
	})
	return entry.rendering, entry.err
}

// Helm does what `helm template --include-crds` does, with stand-ins for generated values.
func (c *Cache) Helm(tree *files.Tree, release Release) (*Output, error) {
	source, err := c.Chart(tree, release.Chart)
	if err != nil {
		return nil, err
	}
	rendering, err := c.Render(source, release, chart.Request{})
	if err != nil {
		return nil, err
	}
	output := &Output{}
	for _, file := range source.files {
		output.Inputs = append(output.Inputs, strings.TrimSuffix(source.path+"/"+file.Name, "/"))
	}
	for _, d := range rendering.Documents {
		output.Files = append(output.Files, File{Name: d.File, YAML: []byte(d.JSON.Value())})
	}
	return output, nil
}
