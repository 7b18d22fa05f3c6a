package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
)

// In these tests a workload named web is released in batches on the canary cluster.

func batched(policy string) string {
	return f.Automatic("NS", policy) + f.Strategy(f.Stage(canary)) + f.Namespace("NS")
}

func rollout(kind, fields string) string { return f.Rollout("NS/web", kind, fields) }

func pods(kind, image string, n int) string {
	return f.Workload(kind, "NS/web", image, fmt.Sprint("replicas: ", n))
}

func (w *world) items(name, query string) []any {
	w.t.Helper()
	items, _ := w.request(canary, http.MethodGet, name, query, "", "")["items"].([]any)
	return items
}

func textAt(doc any, pointer string) string {
	value, _ := object.ParsePath(pointer).Get(doc)
	text, _ := value.(string)
	return text
}

// census counts living pods by image, as "web:1=3 web:2=1".
func (w *world) census() string {
	counts := map[string]int{}
	for _, pod := range w.items("pods", "") {
		if textAt(pod, "/metadata/deletionTimestamp") == "" {
			counts[textAt(pod, "/spec/containers/0/image")]++
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(name, "=", counts[name]))
	}
	return strings.Join(parts, " ")
}

func (w *world) awaitCensus(want string) {
	w.t.Helper()
	w.eventually("the pods are "+want, func() bool { return w.census() == want })
}

func (w *world) podIDs(image string) (ids []string) {
	for _, pod := range w.items("pods", "") {
		if textAt(pod, "/spec/containers/0/image") == image {
			ids = append(ids, textAt(pod, "/metadata/uid"))
		}
	}
	return ids
}

// awaitStep waits for a step's approval to be asked for, and checks the pods.
func (w *world) awaitStep(step int, census string) {
	w.t.Helper()
	w.eventually(fmt.Sprint("step ", step, " waits"), func() bool {
		status := w.placement().Status
		open := slices.DeleteFunc(slices.Clone(status.Requests), func(r record.Request) bool { return r.Finished })
		return status.Phase == record.Waiting && len(open) == 1 && strings.HasSuffix(open[0].Name, fmt.Sprint("-step-", step))
	})
	w.awaitCensus(census)
}

func (w *world) temporaries() (names []string) {
	for _, plural := range []string{"deployments", "services", "configmaps", "ingresses"} {
		for _, o := range w.items(plural, "labelSelector=fleetwave.dev/batch") {
			names = append(names, plural+"/"+textAt(o, "/metadata/name"))
		}
	}
	return names
}

// awaitPlain waits for the end of a release, which must leave nothing behind.
func (w *world) awaitPlain(commit string, phase record.Phase, words, census string) {
	w.t.Helper()
	w.awaitState(commit, phase, words)
	w.eventually("no batch is on record", func() bool { return len(w.placement().Binding(canary).Batches) == 0 })
	w.equal("temporary objects", w.temporaries(), "[]")
	w.awaitCensus(census)
}

// stallingHook stops each status push after it is stored, and before its sender hears so.
const stallingHook = `#!/bin/sh
grep -q fleetwave/status || exit 0
touch stalled
for i in $(seq 3000); do [ -e stalled ] || break; sleep 0.02; done
`

// killAtEveryPush restarts the process whenever it has stored something, until
// done. It returns the states that were on record at those moments.
func (w *world) killAtEveryPush(done func() bool) (states []string) {
	w.t.Helper()
	hook, stalled := filepath.Join(w.repository.URL, "hooks", "post-receive"), filepath.Join(w.repository.URL, "stalled")
	must(w.t, os.MkdirAll(filepath.Dir(hook), 0o755))
	must(w.t, os.WriteFile(hook, []byte(stallingHook), 0o755))
	w.start()
	for finished := false; !finished; {
		w.eventually("a push is stored", func() bool { _, err := os.Stat(stalled); return err == nil })
		w.kill()
		must(w.t, os.Remove(stalled))
		for _, b := range w.placement().Binding(canary).Batches {
			if b.Next != nil {
				states = append(states, strings.TrimSuffix(fmt.Sprint(b.Next.Phase, "/", b.Next.State), "/"))
			}
		}
		if finished = done(); finished {
			must(w.t, os.Remove(hook))
		}
		w.start()
	}
	return slices.Compact(states)
}
