package contents

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
)

// override is an override as a snapshot holds it.
type override struct {
	Name      string                 `json:"name"`
	Namespace string                 `json:"namespace,omitempty"`
	Origin    object.Origin          `json:"origin"`
	Selectors []api.ResourceSelector `json:"selectors"`
	// Labels are those that its variables read.
	Labels []string `json:"labels,omitempty"`
	// Rules have secret values masked. private has them as written, or is nil if they are unknown.
	Rules   []api.OverrideRule `json:"overrideRules"`
	private []api.OverrideRule
}

func (o override) id() string { return api.JoinID(o.Namespace, o.Name) }

func (o override) masked() bool { return bytes.Contains(object.Encode(o.Rules), []byte(object.Masked)) }

// newOverride masks the patches that may carry a secret into one of the objects.
func newOverride(manifest *api.Override, objects []*object.Object) override {
	o := override{
		Name: manifest.Name, Namespace: manifest.Namespace, Origin: manifest.Origin,
		Selectors: manifest.Spec.Selectors(), private: manifest.Spec.Policy.OverrideRules,
	}
	namesSecret := slices.ContainsFunc(o.Selectors, func(s api.ResourceSelector) bool { return s.Group == "" && s.Kind == "Secret" })
	reachesSecret := slices.ContainsFunc(objects, func(target *object.Object) bool { return target.IsSecret() && o.selects(target) })
	for _, rule := range o.private {
		rule.JSONPatchOverrides = slices.Clone(rule.JSONPatchOverrides)
		for i, patch := range rule.JSONPatchOverrides {
			if patch.Value == nil {
				continue
			}
			path, value := object.ParsePath(patch.Path), object.DecodeValue(patch.Value)
			if patch.Decrypted || namesSecret || reachesSecret && path[0] != "metadata" || strings.HasPrefix(path[len(path)-1], "checksum/") {
				value = object.Mask(value)
			}
			object.HideChecksums(value)
			rule.JSONPatchOverrides[i].Value = object.Encode(value)
		}
		o.Rules = append(o.Rules, rule)
	}
	// Masking hides variables too, so the labels that they read are kept apart.
	for _, rule := range o.private {
		for _, patch := range rule.JSONPatchOverrides {
			labels, _ := api.VariablesIn(patch.Value)
			o.Labels = append(o.Labels, labels...)
		}
	}
	o.Labels = slices.Compact(slices.Sorted(slices.Values(o.Labels)))
	return o
}

func (o override) labelKeys() []string {
	keys := slices.Clone(o.Labels)
	for _, rule := range o.Rules {
		if rule.ClusterSelector == nil {
			continue
		}
		for _, term := range rule.ClusterSelector.Terms {
			if s := term.LabelSelector; s != nil {
				keys = slices.AppendSeq(keys, maps.Keys(s.MatchLabels))
				for _, e := range s.MatchExpressions {
					keys = append(keys, e.Key)
				}
			}
		}
	}
	return keys
}

func (o override) selects(target *object.Object) bool {
	return slices.ContainsFunc(o.Selectors, func(s api.ResourceSelector) bool { return Selects(o.Namespace, s, target) })
}

// SelectedBy returns a test for the objects that an override selects.
func SelectedBy(manifest *api.Override) func(*object.Object) bool {
	return override{Namespace: manifest.Namespace, Selectors: manifest.Spec.Selectors()}.selects
}

// Selects reports whether a selector, of an override in a namespace, names an
// object. A cluster-wide override also selects what is in a Namespace that it names.
func Selects(namespace string, s api.ResourceSelector, target *object.Object) bool {
	if namespace == "" && s.GroupKind() == object.NamespaceKind && s.Name == target.Namespace {
		return true
	}
	return namespace == target.Namespace && s.Name == target.Name && s.GroupKind().WithVersion(s.Version) == target.GroupVersionKind()
}

// Change is one thing that an override did to an object.
type Change struct {
	Object   object.Key    `json:"object"`
	Override string        `json:"override"`
	Origin   object.Origin `json:"origin"`
	// Op is a patch's operation, or Delete.
	Op   string `json:"op"`
	Path string `json:"path,omitempty"`
}

// apply runs the override's rules on one object. The result is nil if a rule leaves it out.
func (o override) apply(target *object.Object, cluster variables, note func(Change)) (*object.Object, error) {
	for i, rule := range o.Rules {
		if !rule.Matches(cluster.public.Labels) {
			continue
		}
		change := Change{Object: target.Key, Override: o.id(), Origin: o.Origin, Op: api.Delete}
		if rule.OverrideType == api.Delete {
			note(change)
			return nil, nil
		}
		for j, patch := range rule.JSONPatchOverrides {
			var err error
			if target, err = o.patch(target, i, j, cluster); err != nil {
				return nil, fmt.Errorf("override %s, rule %d, cannot %s %s of %s: %w", o.id(), i, patch.Op, patch.Path, change.Object, err)
			}
			change.Op, change.Path = patch.Op, patch.Path
			note(change)
		}
	}
	return target, nil
}

// patch applies one of a rule's patches to an object as it is shown and, if that hides anything, as it is.
func (o override) patch(target *object.Object, rule, index int, cluster variables) (*object.Object, error) {
	public, err := patched(target.Key, object.Decode(target.Public), o.Rules[rule].JSONPatchOverrides[index], cluster.public)
	if err != nil {
		return nil, err
	}
	shown := object.FromPair(public, nil).Like(target)
	if len(shown.Hidden) == 0 || !target.Whole() {
		return shown, nil
	}
	written, known := o.realPatch(rule, index, cluster)
	if !known {
		return shown, nil
	}
	private, err := patched(target.Key, target.Reveal(), written, cluster.private)
	if err != nil {
		return nil, err
	}
	return object.FromPair(object.Decode(shown.Public), private).Like(target), nil
}

// realPatch returns a patch as it was written, if that is known, and so are the values that it reads.
func (o override) realPatch(rule, patch int, cluster variables) (api.Patch, bool) {
	written := o.Rules[rule].JSONPatchOverrides[patch]
	if o.private != nil {
		written = o.private[rule].JSONPatchOverrides[patch]
	}
	filled, _ := cluster.private.Substitute(written.Value)
	return written, !bytes.Contains(filled, []byte(object.Masked))
}

func patched(key object.Key, doc map[string]any, patch api.Patch, cluster api.Variables) (map[string]any, error) {
	var err error
	if patch.Value, err = cluster.Substitute(patch.Value); err != nil {
		return nil, err
	}
	path := object.ParsePath(patch.Path)
	if key.IsSecret() && path[0] == "stringData" {
		return doc, patchStringData(doc, path, patch)
	}
	// A server gives every Namespace a label, so patches written for a hub count on the map.
	if labels := (object.Path{"metadata", "labels"}); key.GroupKind() == object.NamespaceKind && path.Within(labels) {
		if existing, _ := labels.Get(doc); existing == nil {
			labels.Set(doc, map[string]any{})
		}
	}
	if _, exists := path.Get(doc); !exists && patch.Op != "add" {
		return nil, errors.New("the manifest has no such field; use op add, or correct the path")
	}
	if parent, _ := path[:len(path)-1].Get(doc); parent == nil {
		return nil, fmt.Errorf("the manifest has no %s; add that first", path[:len(path)-1])
	}
	operations, err := jsonpatch.DecodePatch(object.Encode([]api.Patch{patch}))
	if err != nil {
		return nil, errors.New("the patch is malformed")
	}
	options := jsonpatch.NewApplyOptions()
	options.SupportNegativeIndices = false
	result, err := operations.ApplyWithOptions(object.Encode(doc), options)
	if err != nil {
		// The library's own words may quote the value.
		return nil, errors.New("the path does not fit the manifest; check its list indexes")
	}
	doc = object.Decode(result)
	for _, field := range []string{"labels", "annotations"} {
		entries, _ := object.Path{"metadata", field}.Get(doc)
		if json.Unmarshal(object.Encode(entries), new(map[string]string)) != nil {
			return nil, fmt.Errorf("%s must be strings; write the value in quotes", field)
		}
	}
	return doc, nil
}

// patchStringData carries a patch over to data, into which stringData was folded.
func patchStringData(secret map[string]any, path object.Path, patch api.Patch) error {
	if patch.Op != "add" && len(path) > 1 {
		if _, exists := (object.Path{"data", path[1]}).Get(secret); !exists {
			return errors.New("the Secret has no such key; use op add, or correct the path")
		}
	}
	if patch.Op == "remove" {
		slices.Concat(object.Path{"data"}, path[1:]).Delete(secret)
		return nil
	}
	entries, _ := object.DecodeValue(patch.Value).(map[string]any)
	if len(path) > 1 {
		entries = map[string]any{path[1]: object.DecodeValue(patch.Value)}
	}
	if entries == nil {
		return errors.New("stringData must be a mapping of strings")
	}
	for name, value := range entries {
		plain, ok := value.(string)
		if !ok {
			return errors.New("the value must be a string; write it in quotes")
		}
		object.Path{"data", name}.Set(secret, base64.StdEncoding.EncodeToString([]byte(plain)))
	}
	return nil
}
