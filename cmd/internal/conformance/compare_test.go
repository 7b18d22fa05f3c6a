package conformance

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/cert"

	"github.com/fleetwave/fleetwave/internal/model/object"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func parse(t *testing.T, manifests string) (docs []document) {
	t.Helper()
	for _, text := range strings.Split("\n"+manifests, "\n---\n")[1:] {
		var doc document
		must(t, yaml.Unmarshal([]byte(text), &doc))
		docs = append(docs, doc)
	}
	return docs
}

// rendered is what two runs of helm would tell of a chart.
func rendered(t *testing.T, first, second string) *renderings {
	t.Helper()
	release := func(manifest string) map[Step][]document {
		printed, err := json.Marshal(map[string]string{"manifest": manifest})
		must(t, err)
		docs, err := parseRelease(printed)
		must(t, err)
		return map[Step][]document{Install: docs}
	}
	return newRenderings(release(first), release(second))
}

// reaching is a history in which nothing happens before its last step.
func reaching(last Step, seen observation) history {
	h := history{last: seen}
	for _, step := range lifeCycle[:slices.Index(lifeCycle, last)] {
		h[step] = observation{}
	}
	return h
}

// unmeant names what a result would report, as "check object-name/path".
func unmeant(found []Difference) (names []string) {
	var result Result
	result.add(found...)
	for _, d := range result.Differences {
		name := fmt.Sprint(d.Check, " ", d.Object.Name)
		if d.Path != nil {
			name += d.Path.String()
		}
		names = append(names, strings.TrimSpace(name))
	}
	return names
}

func secret(name string, pairs ...string) string {
	var data []string
	for pair := range slices.Chunk(pairs, 2) {
		data = append(data, fmt.Sprintf("%s: %q", pair[0], base64.StdEncoding.EncodeToString([]byte(pair[1]))))
	}
	return f.Doc("v1", "Secret", name, "data: {"+strings.Join(data, ", ")+"}")
}

func service(spec string) string { return f.Doc("v1", "Service", "web", "spec: {"+spec+"}") }

func TestLiveObjects(t *testing.T) {
	plain := f.ConfigMap("a", "x")
	with := func(metadata string) string { return f.ConfigMap("a, "+metadata, "x") }
	record := func(name, kind string) string { return f.Doc("v1", "Secret", releaseNamespace+"/"+name, "type: "+kind) }
	ourRecord := record("fleetwave.trial", "fleetwave.dev/release")
	claim := f.Doc("v1", "PersistentVolumeClaim", "data", "")
	probe := func(version string) string {
		return f.Doc("apiextensions.k8s.io/v1", definitionKind.Kind, probeDefinition, "spec: {description: "+version+"}")
	}
	const managedBy = "labels: {app.kubernetes.io/managed-by: Helm}"
	for name, tc := range map[string]struct {
		step                    Step
		chart, helm, ours, want string
	}{
		"the same":              {Install, plain, plain, plain, ""},
		"a line end":            {Install, plain, plain, f.ConfigMap("a", "x\n"), "field a/data/v"},
		"a missing object":      {Install, plain, plain, "", "presence a"},
		"an extra object":       {Removal, plain, "", plain, "presence a"},
		"a number as a string":  {Install, "", service("a: 1"), service("a: '1'"), "field web/spec/a"},
		"an empty map":          {Install, "", service("emptyDir: {}"), service(""), "field web/spec/emptyDir"},
		"a null":                {Install, "", service("a: null"), service(""), "field web/spec/a"},
		"a longer list":         {Install, "", service("args: [a]"), service("args: [a, b]"), "field web/spec/args/1"},
		"bookkeeping":           {Install, plain, with("uid: one, generation: 1") + "status: {a: 1}\n", with("uid: two"), ""},
		"allocated addresses":   {Install, service(""), service("clusterIP: 10.96.0.4, ports: [{nodePort: 30001}]"), service("clusterIP: 10.96.0.5, ports: [{nodePort: 30002}]"), ""},
		"a lost node port":      {Install, service("ports: [{nodePort: 30001}]"), service("ports: [{nodePort: 30001}]"), service("ports: [{nodePort: 30002}]"), "field web/spec/ports/0/nodePort"},
		"no longer headless":    {Install, "", service("clusterIP: None"), service("clusterIP: 10.96.0.5"), "field web/spec/clusterIP"},
		"each tool's marks":     {Install, plain, with(managedBy + ", annotations: {meta.helm.sh/release-name: trial}"), with("labels: {fleetwave.dev/installation: x}, annotations: {fleetwave.dev/hash: x}"), ""},
		"the chart's own label": {Install, with(managedBy), with(managedBy), plain, "field a/metadata/labels/app.kubernetes.io~1managed-by"},
		"another label of ours": {Install, plain, plain, with("labels: {fleetwave.dev/other: x}"), "field a/metadata/labels/fleetwave.dev~1other"},
		"our mark on a pod":     {Install, "", service("metadata: {}"), service("metadata: {labels: {fleetwave.dev/installation: x}}"), "field web/spec/metadata/labels/fleetwave.dev~1installation"},
		"a Job's own label":     {Install, f.Job("j, labels: {a: b}", "x", ""), f.Job("j, labels: {a: b, job-name: j}", "x", ""), f.Job("j", "x", ""), "field j/metadata/labels/a"},
		"the records":           {Install, "", record("sh.helm.release.v1.trial.v1", "helm.sh/release.v1"), ourRecord, ""},
		"a record left behind":  {Removal, "", "", ourRecord, "presence fleetwave.trial"},
		"a claim that stays":    {Removal, claim, "", claim, ""},
		"a claim that went":     {Removal, claim, claim, "", "presence data"},
		"a claim too many":      {Install, "", "", claim, "presence data"},
		"an upgraded CRD":       {Upgrade, "", probe("first"), probe("second"), ""},
		"a CRD not rolled back": {Rollback, "", probe("first"), probe("second"), "field " + probeDefinition + "/spec/description"},
	} {
		t.Run(name, func(t *testing.T) {
			helm, ours := reaching(tc.step, observation{Live: parse(t, tc.helm)}), reaching(tc.step, observation{Live: parse(t, tc.ours)})
			equal(t, strings.Join(unmeant(rendered(t, tc.chart, tc.chart).compareHistories(helm, ours)), "; "), tc.want)
		})
	}
}

// keyPair returns a certificate, its authority's and its key.
func keyPair(t *testing.T, host string) (leaf, authority, key string) {
	chain, private, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	must(t, err)
	blocks := pemBlock.FindAllString(string(chain), 2)
	return blocks[0], blocks[1], string(private)
}

func TestGeneratedValues(t *testing.T) {
	credentials := func(password, url string) string { return secret("s", "password", password, "url", url, "user", "app") }
	honest := func(password string) string { return credentials(password, "db://app:"+password+"@host/app") }
	const first, second, third, fourth = "Xq3LmT9vBn2K", "pR7wZc4HsY8d", "aF5gJk1NuE6t", "Vb8Qe2DyM0oW"
	chart := rendered(t, honest(first), honest(second))
	for name, tc := range map[string]struct {
		install, upgrade string
		want             []string
	}{
		"another password":     {honest(third), honest(third), nil},
		"a shorter one":        {honest("short"), "", []string{"shape s/data/password", "shape s/data/url"}},
		"another fixed part":   {credentials(third, "db://app:"+third+"@elsewhere"), "", []string{"shape s/data/url"}},
		"copies that disagree": {credentials(third, "db://app:"+fourth+"@host/app"), "", []string{"copies s/data/password", "copies s/data/url"}},
		"a steady field":       {secret("s", "password", first, "url", "db://app:"+first+"@host/app", "user", "ppa"), "", []string{"field s/data/user"}},
		"a rotation":           {honest(third), honest(fourth), []string{"rotation s/data/password", "rotation s/data/url"}},
	} {
		t.Run(name, func(t *testing.T) {
			helm := history{Install: {Live: parse(t, honest(first))}, Upgrade: {Live: parse(t, honest(second))}}
			ours := history{Install: {Live: parse(t, tc.install)}}
			if tc.upgrade != "" {
				ours[Upgrade] = observation{Live: parse(t, tc.upgrade)}
			}
			equal(t, unmeant(chart.compareHistories(helm, ours)), tc.want)
		})
	}
}

func TestAChecksumMayMoveOnlyAtTheUpgrade(t *testing.T) {
	summed := func(digit string) string { return f.ConfigMap("a", strings.Repeat(digit, 64)) }
	chart := rendered(t, summed("a"), summed("b"))
	installed, later := chart.normalised(parse(t, summed("c"))), chart.normalised(parse(t, summed("d")))
	equal(t, unmeant(chart.rotations(Upgrade, installed, later)), nil)
	equal(t, unmeant(chart.rotations(Rollback, installed, later)), []string{"rotation a/data/v"})
}

func TestAShortChecksumIsKnownByItsName(t *testing.T) {
	annotated := func(value string) string {
		return f.ConfigMap(fmt.Sprintf("a, annotations: {checksum/token: %q, token: %[1]q}", value), "x")
	}
	chart := rendered(t, annotated("a1b2"), annotated("c3d4"))
	installed, later := chart.normalised(parse(t, annotated("e5f6"))), chart.normalised(parse(t, annotated("07a8")))
	equal(t, unmeant(chart.rotations(Upgrade, installed, later)), []string{"rotation a/metadata/annotations/token"})
}

func TestKeysAndCertificates(t *testing.T) {
	tls := func(leaf, authority, key string) string {
		return secret("tls", "crt", leaf, "ca", authority, "key", key)
	}
	leaf, authority, key := keyPair(t, "web")
	_, otherAuthority, otherKey := keyPair(t, "web")
	misnamed, _, _ := keyPair(t, "other")
	helmLeaf, helmAuthority, helmKey := keyPair(t, "web")

	parts := func(leaf, authority, key string) []generatedPart {
		at := func(field string) place { return place{object.Key{Name: "tls"}, "/" + field} }
		return []generatedPart{
			newGeneratedPart(at("crt"), helmLeaf, leaf), newGeneratedPart(at("ca"), helmAuthority, authority), newGeneratedPart(at("key"), helmKey, key),
		}
	}
	equal(t, unmeant(brokenTies(parts(leaf, authority, key))), nil)
	equal(t, unmeant(brokenTies(parts(leaf, otherAuthority, key))), []string{"copies tls/crt"})
	equal(t, unmeant(brokenTies(parts(leaf, authority, otherKey))), []string{"copies tls/crt", "copies tls/key"})

	chart := rendered(t, tls(helmLeaf, "", helmKey), tls(leaf, "", key))
	helm := history{Install: {Live: parse(t, tls(helmLeaf, "", helmKey))}}
	ours := history{Install: {Live: parse(t, tls(misnamed, "", key))}}
	equal(t, unmeant(chart.compareHistories(helm, ours)), []string{"shape tls/data/crt"})
}

func TestShapes(t *testing.T) {
	for _, tc := range []struct{ first, second, fits, misfit string }{
		{"test-ab1cd", "test-ax9yd", "test-q0rst", "test-q0rs"},
		{"a=Xq3LmT9v fixed b=pR7wZc4H", "a=aF5gJk1N fixed b=Vb8Qe2Dy", "a=00000000 fixed b=11111111", "a=00000000 other b=11111111"},
		{"0123abcd4567", "89ef01234abc", "aaaa0000ffff", "zzzz0000ffff"},
		{"17 * * * *", "42 * * * *", "5 * * * *", "5 1 * * *"},
		{"port 7\nhost a", "port 1234\nhost a", "port 56\nhost a", "port 56\nhost b"},
		{"2026-01-01T10:15:30Z", "2026-01-01T10:16:30Z", "2026-01-01T10:15:45Z", "0001-01-01T00:00:00Z"},
	} {
		s := newShape(tc.first, tc.second)
		for value, want := range map[string]bool{tc.first: true, tc.second: true, tc.fits: true, tc.misfit: false} {
			if _, fits := s.cut(value); fits != want {
				t.Errorf("%q fits %q: got %t", value, s, fits)
			}
		}
	}
}

func TestObjectsWithGeneratedNamesAreMatched(t *testing.T) {
	chart := rendered(t, f.ConfigMap("run-ab1cd", "x"), f.ConfigMap("run-wx9yz", "x"))
	helm := history{Install: {Live: parse(t, f.ConfigMap("run-ab1cd", "x"))}}
	for ours, want := range map[string][]string{
		f.ConfigMap("run-q0rst", "x"):                                 nil,
		f.ConfigMap("run-q0rst", "y"):                                 {"field run-*/data/v"},
		f.ConfigMap("run-q0rst", "x") + f.ConfigMap("run-m5nop", "x"): {"presence run-*#2"},
	} {
		equal(t, unmeant(chart.compareHistories(helm, history{Install: {Live: parse(t, ours)}})), want)
	}
}

// writes reads "+a ~b -c" as a creation, an update and a deletion; after "&" no time has passed.
// The hooks are "role", and the Jobs, whose names start with "job".
func writes(story string) (all []write) {
	actions := map[byte]action{'+': created, '~': updated, '-': deleted, '!': attempted}
	var clock time.Time
	for _, word := range strings.Fields(story) {
		word, atOnce := strings.CutPrefix(word, "&")
		if !atOnce {
			clock = clock.Add(jobTime)
		}
		w := write{Time: clock, Action: actions[word[0]], Key: object.Key{Kind: "ConfigMap", Name: word[1:]}}
		if w.Hook = strings.HasPrefix(w.Key.Name, "job") || w.Key.Name == "role"; strings.HasPrefix(w.Key.Name, "job") {
			w.Key.Group, w.Key.Kind = jobKind.Group, jobKind.Kind
		}
		all = append(all, w)
	}
	return all
}

func TestTimelines(t *testing.T) {
	for name, tc := range map[string]struct {
		step             Step
		helm, ours, want string
	}{
		"objects in any order":    {Install, "+job1 +a +b +job2", "+job1 +b +a +job2", ""},
		"a write saved":           {Upgrade, "+job1 ~a ~b", "+job1 ~a", ""},
		"a deletion of nothing":   {Install, "!job1 +job1", "+job1", ""},
		"hooks swapped":           {Install, "+job1 +job2", "+job2 +job1", "hooks"},
		"a hook skipped":          {Install, "+job1 +job2", "+job1", "hooks"},
		"a hook run twice":        {Install, "+job1 -job1", "+job1 -job1 +job1 -job1", "hooks"},
		"a hook deleted early":    {Install, "+role +job1 -job1 -role", "+role -role +job1 -job1", "hooks"},
		"a Job not waited for":    {Install, "+job1 +a", "+job1 &+record &+a", "haste job1"},
		"an object too early":     {Install, "+job1 +a", "+a +job1", "write order a"},
		"an object written again": {Install, "+a +job1", "+a +job1 ~a", "write order a"},
		"pruning later":           {Upgrade, "-a +job1", "+job1 -a", ""},
		"pruning earlier":         {Upgrade, "+job1 -a", "-a +job1", "delete order a"},
		"removing later":          {Removal, "-a +job1", "+job1 -a", "delete order a"},
		"a Job recreated":         {Upgrade, "~job1 ~a", "-job1 +job1 ~a", ""},
		"a Job recreated late":    {Upgrade, "~job1 ~a", "~a -job1 +job1", "write order a"},
		"another hook recreated":  {Upgrade, "~role", "-role +role", "recreation role"},
		"a write at the restart":  {Restart, "", "~a", "disturbance a"},
		"an attempt at it":        {Restart, "", "!a", "disturbance a"},
	} {
		t.Run(name, func(t *testing.T) {
			helm, ours := reaching(tc.step, observation{Writes: writes(tc.helm)}), reaching(tc.step, observation{Writes: writes(tc.ours)})
			equal(t, strings.Join(unmeant(rendered(t, "", "").compareHistories(helm, ours)), "; "), tc.want)
		})
	}
}

func TestAHookIsComparedAfterItHasGone(t *testing.T) {
	ran := func(image string) history {
		all := writes("+job -job")
		all[0].object = parse(t, f.Job("job", image, ""))[0]
		return history{Install: {Writes: all}}
	}
	equal(t, unmeant(rendered(t, "", "").compareHistories(ran("a"), ran("b"))), []string{"field job/spec/template/spec/containers/0/image"})
}

func TestOnlyWhatHelmDidNotDeleteMayStayWithItsNamespace(t *testing.T) {
	ours := reaching(Removal, observation{Live: parse(t, f.ConfigMap("a", "x"))})
	for story, want := range map[string][]string{"+a": nil, "+a -a": {"presence a"}} {
		equal(t, unmeant(rendered(t, "", "").compareHistories(reaching(Removal, observation{Writes: writes(story)}), ours)), want)
	}
}

func TestAdoption(t *testing.T) {
	const helms, ours = "s, uid: one, annotations: {meta.helm.sh/release-name: trial}", "s, labels: {fleetwave.dev/installation: x}, uid: "
	const password, other = "Xq3LmT9vBn2K", "pR7wZc4HsY8d"
	chart := rendered(t, secret("s", "v", password), secret("s", "v", other))
	for name, tc := range map[string]struct{ live, writes, want string }{
		"in place":         {secret(ours+"one", "v", password), "~s ~job", ""},
		"a new password":   {secret(ours+"one", "v", other), "~s", "field s/data/v"},
		"made again":       {secret(ours+"two", "v", password), "-s +s", "disturbance s"},
		"a hook":           {secret(ours+"one", "v", password), "+job", "disturbance job"},
		"deleted":          {"", "-s", "presence s"},
		"nothing was done": {secret(helms, "v", password), "", "incomplete s"},
	} {
		t.Run(name, func(t *testing.T) {
			before := observation{Live: parse(t, secret(helms, "v", password))}
			after := observation{Live: parse(t, tc.live), Writes: writes(tc.writes)}
			equal(t, strings.Join(unmeant(chart.compareAdoption(before, after)), "; "), tc.want)
		})
	}
}
