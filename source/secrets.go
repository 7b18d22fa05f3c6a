package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/api"
	"github.com/fleetwave/fleetwave/internal/object"
	"github.com/fleetwave/fleetwave/internal/sops"
	"github.com/fleetwave/fleetwave/internal/yamldoc"
	"github.com/fleetwave/fleetwave/render/build"
	"github.com/fleetwave/fleetwave/source/internal/kinds"
)

// This file puts what SOPS has encrypted into objects, overrides and charts.

// lockedFile reports a file whose objects cannot even be named.
func (r *reader) lockedFile(name string, data []byte) []api.Problem {
	if !r.vault.Holds(string(data)) {
		return nil
	}
	docs, _ := yamldoc.Parse(data)
	for _, doc := range docs {
		for _, path := range []object.Path{{"apiVersion"}, {"kind"}, {"metadata", "name"}, {"metadata", "namespace"}} {
			value, _ := path.Get(doc.Value)
			if err := r.vault.Locked(fmt.Sprint(value)); err != nil {
				p := problem(object.Origin{File: name, Line: doc.Line(path)}, "%v", err)
				p.Warning = errors.Is(err, sops.ErrNoKey)
				return []api.Problem{p}
			}
		}
	}
	return nil
}

// reveal fills in an object's secrets, and returns where they are.
func (r *reader) reveal(doc document, fail func(object.Path, string, ...any)) []object.Path {
	paths, err := r.vault.Reveal(doc.fields)
	if err != nil {
		fail(object.Path{"sops"}, "%v", errors.Unwrap(err))
	}
	return append(paths, doc.secret...)
}

// refuseCiphertext keeps an object from being applied as it is. A file that is carried whole, as one value, may be meant for a reader on the cluster.
func refuseCiphertext(doc document, fail func(object.Path, string, ...any)) {
	if doc.fields["sops"] != nil {
		fail(object.Path{"sops"}, "the object is encrypted with SOPS, and cannot be opened; keep it in a file of its own, outside any chart, as `sops encrypt` wrote it")
		return
	}
	refused := false
	object.Walk(doc.fields, func(path object.Path, value any) {
		if text, _ := value.(string); !refused && sops.Ciphertext(text) {
			refused = true
			fail(path, "the value is encrypted with SOPS, but its file has no sops field; encrypt the whole file")
		}
	})
}

// dropSOPSField readies a fleet manifest for decoding. Its tokens stay.
func (r *reader) dropSOPSField(doc document) (problems []api.Problem) {
	if unlocked, err := r.vault.Open(doc.fields); err != nil {
		return []api.Problem{problem(doc.at("sops"), "%v", err)}
	} else if !unlocked {
		return nil
	}
	object.Walk(doc.fields, func(path object.Path, value any) {
		carries := doc.gvk.Kind == "HelmChart" && slices.Contains(path, "values") || slices.Contains(path, "jsonPatchOverrides") && slices.Contains(path, "value") ||
			path[0] == "data"
		if text, _ := value.(string); r.vault.Holds(text) && !carries && problems == nil {
			problems = append(problems, problem(doc.at(path...),
				"%s: of a fleet kind, only the values of patches, charts and envelopes may be encrypted; use `sops --encrypted-regex '^(values?|data)$'`", doc.gvk.Kind))
		}
	})
	return problems
}

// revealPatches fills in an override's secrets, and marks the patches that hold them.
func (r *reader) revealPatches(manifest kinds.Manifest) {
	override, ok := manifest.(*api.Override)
	for i := 0; ok && i < len(override.Spec.Policy.OverrideRules); i++ {
		patches := override.Spec.Policy.OverrideRules[i].JSONPatchOverrides
		for j, patch := range patches {
			if r.vault.Holds(string(patch.Value)) {
				// dropSOPSField has reported any failure.
				patches[j].Value, _ = replaced(patch.Value, r.vault.Reveal)
				patches[j].Decrypted = true
			}
		}
	}
}

func replaced(value json.RawMessage, replace func(map[string]any) ([]object.Path, error)) (json.RawMessage, error) {
	doc := object.Decode(slices.Concat([]byte(`{"v":`), value, []byte("}")))
	_, err := replace(doc)
	return object.Encode(doc["v"]), err
}

// renderChart renders a release. If its values hold secrets it also renders a decoy,
// with other values in their place: whatever differs between the two derives from a secret.
func (r *reader) renderChart(release build.Release) (output, decoy *build.Output, err error) {
	render := func(replace func(map[string]any) ([]object.Path, error)) (*build.Output, error) {
		filled := release
		filled.Values = slices.Clone(release.Values)
		for i, layer := range filled.Values {
			if filled.Values[i], err = replaced(layer, replace); err != nil {
				return nil, err
			}
		}
		return r.builds.Helm(r.rawTree, filled)
	}
	if !slices.ContainsFunc(release.Values, func(layer json.RawMessage) bool { return r.vault.Holds(string(layer)) }) {
		output, err = r.builds.Helm(r.rawTree, release)
		return output, nil, err
	}
	if decoy, err = render(r.vault.Disguise); err != nil {
		return nil, nil, fmt.Errorf("%w; a value that the chart checks or branches on must not be encrypted", err)
	}
	if output, err = render(r.vault.Reveal); err != nil {
		return nil, nil, errors.New("the chart fails with the decrypted values; its message is withheld, as it may quote them")
	}
	return output, decoy, nil
}
