package incremental

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
)

// snippets are the ways that charts have of getting at their values, and of changing them.
var snippets = []string{
	`{{ .Values.a }}`, `{{ .Values.t.x }}`, `{{ (.Values.t).y }}`, `{{ $.Values.global.g }}`, `{{ toYaml .Values.t }}`, `{{ .Values | toJson }}`,
	`{{ if .Values.t }}some{{ else if .Values.a }}other{{ end }}`, `{{ with .Values.t }}{{ .x }}{{ else }}none{{ end }}`,
	`{{ range $k, $v := .Values.t }}{{ if eq $k "y" }}{{ break }}{{ end }}{{ $k }}={{ $v }}{{ end }}`, `{{ range .Values.list }}{{ . }}{{ end }}`,
	`{{ index .Values "t" "x" }}`, `{{ index .Values.t (.Values.key | default "x") }}`, `{{ hasKey .Values.t "y" }}`, `{{ get .Values.t "x" }}`,
	`{{ dig "y" "none" .Values.t }}`, `{{ len .Values.t }}`, `{{ empty .Values.u }}`, `{{ not .Values.a }}`, `{{ .Values.u | default .Values.t }}`,
	`{{ (or .Values.u .Values.t).x }}`, `{{ coalesce .Values.u .Values.t | toJson }}`, `{{ (ternary .Values.t .Values.u (empty .Values.a)).x }}`,
	`{{ $v := .Values.t }}{{ if .Values.a }}{{ $v = .Values.u }}{{ end }}{{ $v.x }}`, `{{ $w := .Values.u }}{{ if and ($w = .Values.t) $w.x }}both{{ end }}`,
	`{{ include "part" .Values.t }}`, `{{ template "part" .Values.u }}`, `{{ .Values.t | include "part" }}`, `{{ include "named" (dict "root" $ "own" .Values.u) }}`,
	`{{ include "listed" (list . .Values.t) }}`, `{{ dict "in" .Values.t | toJson }}`, `{{ first (list .Values.t) }}`, `{{ (required "no t" .Values.t).x }}`,
	`{{ tpl .Values.text . }}`, `{{ .Values.t | tpl "{{ .x }}" }}`, `{{ tpl (toYaml .Values.u) $ }}`, `{{ .Values.AsMap.t }}`, `{{ .Values.Table "t" }}`,
	`{{ $_ := set .Values.t "x" .Values.a }}`, `{{ $_ := set .Values "a" "set" }}`, `{{ $_ := unset .Values.t "y" }}`, `{{ $_ := set .Values "u" .Values.t }}`,
	`{{ $_ := set $ "kept" .Values.a }}`, `{{ .kept }}`, `{{ $_ := mergeOverwrite .Values.t .Values.u }}`, `{{ merge (dict) .Values.t .Values.u }}`,
	`{{ $d := dict "t" .Values.t }}{{ $_ := set $d.t "y" "through" }}`, `{{ $c := deepCopy .Values.t }}{{ $_ := set $c "x" 1 }}{{ $c }}`,
	`{{ $_ := set .Values.global "g" .Values.a }}`, `{{ $_ := set .Chart "Name" .Values.a }}`, `{{ .Chart.Name }}`, `{{ .Template.Name }} {{ .Template.BasePath }}`,
	`{{ with .Subcharts.sub }}{{ .Values.a }}{{ $_ := set .Values.t "x" $.Values.a }}{{ end }}`, `{{ (.Values.sub).t }}`,
	`{{ .Release.Name }}`, `{{ .Release.IsInstall }}`, `{{ toJson .Release }}`, `{{ .Capabilities.KubeVersion.Version }}`, `{{ .Files.Get "file" }}`,
	`{{ if eq (toString .Values.a) "two" }}{{ fail "no" }}{{ end }}`, "{ {{- /* a remark */ -}} \n {{- .Values.a -}} }",
}

const helpers = `{{ define "part" }}{{ .x }}{{ end }}{{ define "named" }}{{ .root.Values.a }}{{ .own.y }}{{ end }}` +
	`{{ define "listed" }}{{ (index . 0).Values.a }}{{ (index . 1).y }}{{ end }}`

func chartOf(name string, templates ...string) *helmchart.Chart {
	table := func() map[string]any { return map[string]any{"x": name} }
	c := &helmchart.Chart{
		Metadata:  &helmchart.Metadata{APIVersion: "v2", Name: name, Version: "1.0.0"},
		Values:    map[string]any{"t": table(), "u": map[string]any{}, "global": table(), "text": ""},
		Files:     []*common.File{{Name: "file", Data: []byte(name)}},
		Templates: []*common.File{{Name: "templates/_helpers.tpl", Data: []byte(helpers)}},
	}
	for i, text := range templates {
		c.Templates = append(c.Templates, &common.File{Name: fmt.Sprintf("templates/%s%d.yaml", strings.Repeat("in/", i%2), i), Data: []byte(text)})
	}
	return c
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomValues draws from few, so that a later set has much in common with an earlier one.
func randomValues(random *rand.Rand) map[string]any {
	table := func(keys ...string) map[string]any {
		made := map[string]any{}
		for _, key := range keys {
			if random.IntN(2) == 0 {
				made[key] = oneOf[any](random, "one", "two", 0.0, false, nil)
			}
		}
		return made
	}
	values := table("a")
	maps.Copy(values, map[string]any{
		"t": table("x", "y"), "u": table("x", "y"), "global": table("g"), "sub": map[string]any{"a": oneOf(random, "one", "two"), "t": table("y")},
		"key": oneOf(random, "", "y"), "list": []any{table("x"), "last"}[random.IntN(3):], "text": oneOf(random, "plain", "{{ .Values.a }}", `{{ include "part" .Values.t }}`),
	})
	return values
}

func scopeFor(t *testing.T, c *helmchart.Chart, values map[string]any, options common.ReleaseOptions, capabilities *common.Capabilities) common.Values {
	t.Helper()
	scope, err := commonutil.ToRenderValues(c, values, options, capabilities)
	if err != nil {
		t.Fatal(err)
	}
	return scope
}

func TestEveryRenderingEqualsHelms(t *testing.T) {
	older := common.DefaultCapabilities.Copy()
	older.KubeVersion.Version = "v1.20.0"
	executed, files, failures := 0, 0, 0
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 0))
		text := func() string { return oneOf(random, snippets...) + oneOf(random, "", oneOf(random, snippets...)) }
		templates := []string{text(), text(), text(), text(), text()}
		if seed%20 == 0 {
			// One table in two places is too rare to leave to chance.
			templates[0], templates[1] = `{{ .Values.t.x }}{{ .Values.u.x }}`, `{{ if .Values.a }}{{ $_ := set .Values "u" .Values.t }}{{ end }}`
		}
		c := chartOf("top", templates[:3]...)
		c.AddDependency(chartOf("sub", templates[3:]...))
		e, moulds := New(c, template.FuncMap{}), map[string]Mould{}
		for range 20 {
			values, capabilities := randomValues(random), oneOf(random, common.DefaultCapabilities, older)
			options := common.ReleaseOptions{Name: oneOf(random, "r", "s"), IsInstall: random.IntN(2) == 0}
			outline := OutlineOf(values)
			if _, known := moulds[outline.Shape]; !known {
				mould, err := NewMould(c, outline)
				if err != nil {
					t.Fatal(err)
				}
				moulds[outline.Shape] = mould
			}
			scope := scopeFor(t, c, nil, options, capabilities)
			scope["Values"] = common.Values(moulds[outline.Shape].Fill(outline))
			got := e.Render(scope)
			want, err := engine.Engine{}.RenderWithContext(t.Context(), c, scopeFor(t, c, values, options, capabilities))
			if (got == nil) != (err != nil) || got != nil && !maps.Equal(got.Files, want) {
				t.Fatalf("seed %d: %q with %v:\ngot  %v\nwant %v, %v", seed, templates, values, got, want, err)
			}
			if files += len(templates); err != nil {
				failures++
			}
		}
		executed += e.Executed
	}
	if executed > files*2/3 || failures == 0 || failures > files/20 {
		t.Errorf("of %d templates %d were executed and %d failed, which says little about the rest", files, executed, failures)
	}
}

func TestOnlyTemplatesThatReadAChangedValueAreExecuted(t *testing.T) {
	c := chartOf("top", `{{ .Values.a }}`, `{{ include "named" (dict "root" . "own" .Values.t) }}`, `{{ if .Values.t }}{{ .Values.t.x }}{{ end }}`, `{{ tpl .Values.text . }}`)
	e := New(c, template.FuncMap{})
	for i, step := range []struct {
		values   map[string]any
		executed int
	}{
		{map[string]any{}, 4},
		{map[string]any{"unread": 1}, 0},
		{map[string]any{"a": 1}, 2},
		{map[string]any{"t": map[string]any{"y": 1}}, 1},
		{map[string]any{"text": "{{ .Values.b }}", "a": 1}, 1},
		{map[string]any{"text": "{{ .Values.b }}", "b": 1}, 1},
	} {
		before := e.Executed
		if e.Render(scopeFor(t, c, step.values, common.ReleaseOptions{}, nil)) == nil || e.Executed-before != step.executed {
			t.Errorf("step %d executed %d, want %d", i, e.Executed-before, step.executed)
		}
	}
}

func TestATemplateIsExecutedAgainIfACallHasAnotherResult(t *testing.T) {
	c, answer := chartOf("top", `{{ ask }}`), ""
	var e *Engine
	e = New(c, template.FuncMap{"ask": func() string {
		given := answer
		e.Called(func() bool { return answer == given })
		return given
	}})
	for _, answer = range []string{"a", "a", "b"} {
		if got := e.Render(scopeFor(t, c, nil, common.ReleaseOptions{}, nil)).Files["top/templates/0.yaml"]; got != answer {
			t.Errorf("got %q, want %q", got, answer)
		}
	}
	if e.Executed != 2 {
		t.Errorf("it was executed %d times, want 2", e.Executed)
	}
}

func TestARenderingSaysWhetherAnUpgradeCouldDiffer(t *testing.T) {
	for text, want := range map[string]bool{
		`{{ .Release.Name }}`: false, `{{ if .Values.a }}{{ .Release.Revision }}{{ end }}`: false, `{{ .Release.IsUpgrade }}`: true,
		`{{ toJson .Release }}`: true, `{{ with .Release }}{{ .IsInstall }}{{ end }}`: true, `{{ tpl "{{ .Release.Revision }}" . }}`: true,
	} {
		c := chartOf("top", text)
		e := New(c, template.FuncMap{})
		for range 2 {
			if got := e.Render(scopeFor(t, c, nil, common.ReleaseOptions{}, nil)).TellsUpgrades; got != want {
				t.Errorf("%s: got %t", text, got)
			}
		}
	}
}

func TestAChartCannotCallTheEnginesOwnFunctions(t *testing.T) {
	for _, text := range []string{`{{ incrementalRendered "x" }}`, `{{ tpl "{{ incrementalReads 0 . }}" . }}`} {
		c := chartOf("top", text)
		if got := New(c, template.FuncMap{}).Render(scopeFor(t, c, nil, common.ReleaseOptions{}, nil)); got != nil {
			t.Errorf("%s gave %v", text, got)
		}
	}
}
