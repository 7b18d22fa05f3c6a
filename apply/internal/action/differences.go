package action

import (
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/apply/internal/diff"
	"github.com/fleetwave/fleetwave/apply/internal/live"
	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

// changedInGit reports whether an object of ours was written from another manifest.
func changedInGit(t Target, v live.View, body map[string]any) bool {
	// The hash leaves secret values out, so those are compared as they are.
	return v.Hash != t.Hash || v.Installation == "" || slices.ContainsFunc(t.Hidden, func(hidden object.Hidden) bool {
		wanted, _ := hidden.Path.Get(body)
		actual, at, found := diff.Counterpart(body, v.Doc, hidden.Path)
		return found && v.Ours.Owns(v.Doc, at) && !diff.SameValue(at, wanted, actual)
	})
}

func (s *Scene) extras(v live.View, body map[string]any) []diff.Difference {
	if s.Strategy.ComparisonOption != api.FullComparison {
		return nil
	}
	return diff.Extra(body, v.Doc)
}

// Differences compares an object, whoever manages it, with its manifest. l is nil if there is none.
func (s *Scene) Differences(t Target, l *live.Object) ([]record.Difference, error) {
	if l == nil {
		return []record.Difference{{Path: record.WholeObject, Wanted: "(the whole object)"}}, nil
	}
	v := l.Open(t.GroupVersionKind())
	body, err := s.Body(t, &v)
	if err != nil {
		return nil, err
	}
	return describe(t, v, append(diff.Drift(body, v.Doc, nil), s.extras(v, body)...)), nil
}

func describe(t Target, v live.View, differences []diff.Difference) (described []record.Difference) {
	const most = 100
	for _, d := range differences[:min(len(differences), most)] {
		other, _ := v.OtherManager(d.Path)
		hidden := nearASecret(t, d)
		described = append(described, record.Difference{Path: d.Path.String(), Wanted: show(d.Wanted, hidden), Actual: show(d.Actual, hidden), Manager: other.Manager})
	}
	return described
}

// nearASecret is generous, since live values have never been through masking.
func nearASecret(t Target, d diff.Difference) bool {
	if t.IsSecret() || strings.HasPrefix(d.Path[len(d.Path)-1], "checksum/") {
		return true
	}
	return slices.ContainsFunc(t.Hidden, func(h object.Hidden) bool { return d.Wanted == nil || h.Path[0] == d.Path[0] })
}

func show(value any, hidden bool) string {
	object.HideChecksums(value)
	switch s, isText := value.(string); {
	case value == nil:
		return ""
	case hidden:
		return object.Masked
	case isText:
		return text.Clip(s, 200)
	}
	return text.Clip(string(object.Encode(value)), 200)
}
