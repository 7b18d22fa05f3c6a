package object

import (
	"bytes"
	"encoding/base64"
	"reflect"
	"slices"
	"strings"
)

// Placeholders stand for values that are never stored or shown.
const (
	placeholderPrefix = "(fleetwave: "
	// Masked stands for a secret value.
	Masked = placeholderPrefix + "masked)"
	// Generated stands for a value that differs each time its chart is rendered.
	Generated = placeholderPrefix + "generated)"
)

// Hidden is the place of one placeholder.
type Hidden struct {
	Path      Path
	Generated bool
}

// IsSecret reports whether the key names a core Secret.
func (k Key) IsSecret() bool { return k.Group == "" && k.Kind == "Secret" }

// Mask replaces every scalar in v, keeping its shape so that later patches still fit.
func Mask(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for k := range v {
			v[k] = Mask(v[k])
		}
		return v
	case []any:
		for i := range v {
			v[i] = Mask(v[i])
		}
		return v
	case nil:
		return nil
	}
	if v == Generated {
		return v
	}
	return Masked
}

func hideSecrets(doc map[string]any) {
	if doc["apiVersion"] == "v1" && doc["kind"] == "Secret" {
		// Everything but the known harmless fields, so that a misspelt "data" leaks nothing.
		for field := range doc {
			if !slices.Contains([]string{"apiVersion", "kind", "metadata", "type", "immutable"}, field) {
				doc[field] = Mask(doc[field])
			}
		}
	}
	HideChecksums(doc)
}

// HideChecksums masks checksum/* keys at any depth: as annotations, charts fill
// them with the hash of a Secret.
func HideChecksums(v any) {
	switch v := v.(type) {
	case map[string]any:
		for key, child := range v {
			if strings.HasPrefix(key, "checksum/") {
				v[key] = Mask(child)
			} else {
				HideChecksums(child)
			}
		}
	case []any:
		for _, child := range v {
			HideChecksums(child)
		}
	}
}

func findHidden(doc map[string]any) (found []Hidden) {
	Walk(doc, func(path Path, value any) {
		if value == Masked || value == Generated {
			found = append(found, Hidden{Path: slices.Clone(path), Generated: value == Generated})
		}
	})
	return found
}

// Restore returns o with its hidden values taken from the same places in fresh.
// If fresh lacks one, o is returned as it is. Generated values are a cluster's own, and keep their placeholders.
func (o *Object) Restore(fresh *Object) *Object {
	if o.Whole() || fresh == nil || !fresh.Whole() {
		return o
	}
	doc, values := Decode(o.Public), fresh.Reveal()
	for _, h := range o.Hidden {
		value, ok := h.Path.Get(values)
		switch {
		case h.Generated:
		case !ok:
			return o
		default:
			h.Path.Set(doc, value)
		}
	}
	restored := *o
	restored.private = Encode(doc)
	return &restored
}

// HoldsSecrets reports whether any value is masked.
func (o *Object) HoldsSecrets() bool {
	return slices.ContainsFunc(o.Hidden, func(h Hidden) bool { return !h.Generated })
}

// Confidential reports whether the object holds secret values themselves, and not just checksums of them.
func (o *Object) Confidential() bool {
	return o.IsSecret() || slices.ContainsFunc(o.Hidden, func(h Hidden) bool {
		return !h.Generated && !strings.HasPrefix(h.Path[len(h.Path)-1], "checksum/")
	})
}

// SameSecrets reports whether two objects with equal public parts are known to
// hold equal secret values. Generated values do not count.
func (o *Object) SameSecrets(other *Object) bool {
	if !o.HoldsSecrets() {
		return true
	}
	if !o.Whole() || !other.Whole() {
		return false
	}
	if bytes.Equal(o.private, other.private) {
		return true
	}
	a, b := o.Reveal(), other.Reveal()
	return !slices.ContainsFunc(o.Hidden, func(h Hidden) bool {
		x, _ := h.Path.Get(a)
		y, _ := h.Path.Get(b)
		return !h.Generated && !reflect.DeepEqual(x, y)
	})
}

// SecretStrings lists the hidden values in the spellings that a server might echo.
func (o *Object) SecretStrings() []string {
	if o.private == nil {
		return nil
	}
	var found []string
	doc := o.Reveal()
	for _, h := range o.Hidden {
		value, _ := h.Path.Get(doc)
		s, _ := value.(string)
		found = append(found, Spellings(s)...)
		if plain, err := base64.StdEncoding.DecodeString(s); err == nil {
			found = append(found, Spellings(string(plain))...)
		}
	}
	return found
}

// Spellings returns a value as it is, JSON-escaped and in base64.
func Spellings(value string) []string {
	// Replacing every "1" or "on" would shred a message, and so give the value away.
	if len(strings.TrimSpace(value)) < 4 {
		return nil
	}
	quoted := Encode(value)
	return []string{value, strings.TrimSpace(value), string(quoted[1 : len(quoted)-1]),
		base64.StdEncoding.EncodeToString([]byte(value))}
}

// Redact removes secrets from a message.
func Redact(message string, secrets []string) string {
	longestFirst := slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) })
	pairs := make([]string, 0, 2*len(secrets))
	for _, s := range longestFirst {
		pairs = append(pairs, s, Masked)
	}
	return strings.NewReplacer(pairs...).Replace(message)
}
