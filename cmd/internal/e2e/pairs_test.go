package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/contents"
	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

var (
	firstPair = flag.Uint64("first-pair", 0, "the seed of the first pair of manifests")
	pairCount = flag.Uint64("pairs", 255, "how many pairs of manifests to try")
)

// pair is a change of one object.
type pair struct {
	specimen
	name          string
	first, second map[string]any
	// before and after are what the server makes of each when it is created.
	before, after map[string]any
	// creator is the manager that makes the first, or "" for us.
	creator string
}

func (p pair) String() string {
	return fmt.Sprintf("%s, made by %q\nfrom %s\n  to %s", p.name, p.creator, object.Encode(p.first), object.Encode(p.second))
}

// creators other than helm are no deployment tool, so their fields are not taken over at once.
var creators = []string{"", "", "helm", "script"}

// drawPairs leaves out those that the server would not create.
func (w *world) drawPairs() (pairs []pair) {
	for seed := *firstPair; seed < *firstPair+*pairCount; seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		p := pair{specimen: specimens[seed%uint64(len(specimens))], name: fmt.Sprint(w.ns, "-seed-", seed), creator: creators[random.IntN(len(creators))]}
		first, second := p.draw(random, p.name)
		p.first, p.second = w.parse(first), w.parse(second)
		p.before, p.after = w.attempt(http.MethodPost, p.address, "dryRun=All", p.first), w.attempt(http.MethodPost, p.address, "dryRun=All", p.second)
		if p.before != nil && p.after != nil {
			pairs = append(pairs, p)
		}
	}
	if len(pairs) < int(*pairCount)*3/4 {
		w.t.Fatalf("only %d pairs are valid", len(pairs))
	}
	return pairs
}

// attempt returns the essence of the server's reply, or nil if that is a refusal.
func (w *world) attempt(method, address, query string, doc map[string]any) map[string]any {
	code, reply := w.exchange(canary, method, address, query+"&fieldValidation=Strict", "application/json", string(object.Encode(doc)))
	if code/100 != 2 {
		return nil
	}
	return essence(object.Decode(reply))
}

// marks are the labels and annotations that we, the server and controllers add.
var marks = regexp.MustCompile(`^fleetwave\.dev/|(controller-uid|job-name|/revision|\.generation)$`)

// essence leaves out what differs between two creations from one manifest.
func essence(doc map[string]any) map[string]any {
	delete(doc, "status")
	metadata, _ := doc["metadata"].(map[string]any)
	maps.DeleteFunc(metadata, func(name string, _ any) bool { return name != "labels" && name != "annotations" })
	if doc["kind"] == "Job" {
		spec, _ := doc["spec"].(map[string]any)
		// One pod that must succeed once is the same with and without a count.
		if delete(spec, "selector"); spec["parallelism"] == int64(1) && spec["completions"] == int64(1) {
			delete(spec, "completions")
		}
	}
	object.Walk(doc, func(path object.Path, value any) {
		name := path[len(path)-1]
		allocated := name == "nodePort" || name == "healthCheckNodePort" || name == "clusterIP" && value != "None"
		if allocated || marks.MatchString(name) {
			path.Delete(doc)
		}
	})
	object.Path{"spec", "clusterIPs"}.Delete(doc)
	// A partition of 0 is none, and is filled in only if the strategy's type is.
	if partition, _ := object.ParsePath("/spec/updateStrategy/rollingUpdate/partition").Get(doc); partition == int64(0) {
		object.Path{"spec", "updateStrategy", "rollingUpdate"}.Delete(doc)
	}
	maps.DeleteFunc(metadata, func(_ string, value any) bool { return len(value.(map[string]any)) == 0 })
	return doc
}

// assign gives each pair's placement an assignment, and waits until none is still at work.
func (w *world) assign(d *driver, pairs []pair, grant int64, strategy string, versions func(pair) []map[string]any) {
	w.t.Helper()
	changes := map[string]*work.Assignment{}
	for _, p := range pairs {
		a := &work.Assignment{Terms: work.Terms{Grant: grant, Strategy: api.ApplyStrategy{Type: strategy}}, Inventory: map[int]*contents.Rendering{}}
		for i, version := range versions(p) {
			a.Wanted = holding(version)
			a.Inventory[i] = a.Wanted
		}
		a.HealthRules, changes[p.name] = []api.HealthRule{{Group: a.Wanted.Objects[0].Group, Kind: p.kind, Healthy: "true"}}, a
	}
	d.Assign(canary, changes)
	for _, p := range pairs {
		last := d.report(p.name)
		for deadline := time.Now().Add(*patience); last.Grant != grant || last.Health != record.Healthy && last.Health != record.Rejected; last = d.report(p.name) {
			if time.Now().After(deadline) {
				w.t.Fatalf("%s\nhas no result: %s, %s", p, last.Health, last.Message)
			}
			time.Sleep(50 * time.Millisecond)
		}
	}
}

func TestAChangeEndsAsACreationWouldOrNamesTheField(t *testing.T) {
	w := parallel(t)
	w.kubectlApply(canary, f.Namespace("NS"))
	pairs, d := w.drawPairs(), w.drive(canary)
	onlyFirst, both := func(p pair) []map[string]any { return []map[string]any{p.first} }, func(p pair) []map[string]any { return []map[string]any{p.first, p.second} }
	var helms []pair
	for _, p := range pairs {
		if p.creator != "" && w.attempt(http.MethodPost, p.address, "fieldManager="+p.creator, p.first) == nil {
			t.Fatalf("it cannot be created: %s", p)
		} else if p.creator == "helm" {
			helms = append(helms, p)
		}
	}
	w.assign(d, helms, 1, api.ReportDiff, both)
	for _, p := range helms {
		if diffs, changes := d.report(p.name).Diffs, object.Differences(p.before, p.after); (diffs == nil) != (changes == nil) {
			t.Errorf("%s\nchanges %s, and ReportDiff gives %s", p, changes, object.Encode(diffs))
		}
	}
	// Helm's objects go straight to the second manifest.
	w.assign(d, slices.DeleteFunc(slices.Clone(pairs), func(p pair) bool { return p.creator == "helm" }), 2, api.ClientSideApply, onlyFirst)
	for _, p := range pairs {
		if report := d.report(p.name); report.Health != record.Healthy {
			t.Errorf("%s\nthe first is refused: %s", p, report.Message)
		}
	}
	w.assign(d, pairs, 3, api.ClientSideApply, both)
	refused := 0
	for _, p := range pairs {
		if report := d.report(p.name); report.Health == record.Rejected {
			refused++
			w.checkRefusal(p, report.Message)
		} else if live := w.attempt(http.MethodGet, p.address+"/"+p.name, "", nil); object.Differences(live, p.after) != nil {
			t.Errorf("%s\ndiffers in silence at %s\n has %s\nwant %s", p, object.Differences(live, p.after), object.Encode(live), object.Encode(p.after))
		}
	}
	d.Close()
	restarted := w.drive(canary)
	w.assign(restarted, pairs, 3, api.ClientSideApply, both)
	restarted.Close()
	for _, p := range pairs {
		if was, is := d.report(p.name), restarted.report(p.name); was.Health != is.Health {
			t.Errorf("%s\nwas %s, and after a restart is %s: %s", p, was.Health, is.Health, is.Message)
		}
	}
	w.equal("the writes of a second pass", restarted.stored, "[]")
	t.Logf("of %d valid pairs, %d end in an error that names the field", len(pairs), refused)
}

// checkRefusal wants a field that changes to be named, and no other way to make the change.
func (w *world) checkRefusal(p pair, message string) {
	var changed []string
	var collect func(a, b any)
	collect = func(a, b any) {
		x, _ := a.(map[string]any)
		y, _ := b.(map[string]any)
		for _, name := range slices.Concat(slices.Collect(maps.Keys(x)), slices.Collect(maps.Keys(y))) {
			if object.Differences(x[name], y[name]) != nil {
				changed = append(changed, name)
				collect(x[name], y[name])
			}
		}
	}
	collect(p.before, p.after)
	named, _, immutable := strings.Cut(message, " cannot change")
	if !immutable || !slices.ContainsFunc(changed, func(name string) bool { return name != "spec" && strings.Contains(named, name) }) {
		w.t.Errorf("%s\nthe error names none of %s as immutable: %s", p, changed, message)
	}
	// This is what kubectl replace sends. A server may crash on it, for a Service that becomes headless.
	if strings.Contains(named, "clusterIP") {
		return
	}
	if replaced := w.attempt(http.MethodPut, p.address+"/"+p.name, "dryRun=All", p.second); replaced != nil && object.Differences(replaced, p.after) == nil {
		w.t.Errorf("%s\ncan be replaced, and we say: %s", p, message)
	}
}
