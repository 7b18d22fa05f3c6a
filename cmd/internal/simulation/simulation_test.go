package simulation

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
	histories = flag.Uint64("histories", 60, "how many histories to run")
	stride    = flag.Uint64("stride", 1, "how far each seed is from the last")
	patience  = flag.Int("failures", 1, "how many failed histories to stop after")
	traceSize = flag.Int("lines", 40, "how many lines of a failed history to print")
)

func TestMain(m *testing.M) {
	klog.SetLogger(logr.Discard())
	os.Exit(m.Run())
}

// check runs between any two steps.
func (w *world) check() (goOn bool) {
	for i, p := range w.processes {
		select {
		case err := <-p.ended:
			if !strings.Contains(fmt.Sprint(err), "start again") {
				w.fail("%s ended: %v", p.name, err)
			}
			p.crash()
			w.processes[i] = w.launch()
			synctest.Wait()
		default:
		}
	}
	if opportunity := w.opportunity; opportunity != nil {
		w.opportunity = nil
		opportunity()
		synctest.Wait()
	}
	return w.violation == ""
}

// pass lets time pass.
func (w *world) pass(d time.Duration) {
	if !w.run(50_000, d, w.check) {
		w.fail("the fleet is busy without end")
	}
}

// outcome is what a history came to.
type outcome struct {
	violation    string
	trace, order []string
}

func live(t *testing.T, seed uint64) (o outcome) {
	synctest.Test(t, func(*testing.T) {
		ctx, end := context.WithCancel(context.Background())
		w := newWorld(ctx, seed)
		w.processes = append(w.processes, w.launch())
		for n := 5 + w.IntN(20); n > 0 && w.violation == ""; n-- {
			w.run(pick(w.scheduler, 1+w.IntN(30), w.IntN(150), 400), pick(w.scheduler, 20*time.Second, 2*time.Minute, 6*time.Minute), w.check)
			w.happen()
		}
		for _, phase := range []func(){w.calm, w.converge, w.checkIsolation, w.checkRest} {
			if w.violation == "" {
				phase()
			}
		}
		o = outcome{w.violation, slices.Clone(w.trace), w.order}
		for len(w.processes) > 0 {
			w.stop(0)
		}
		if end(); leaks(w.log.text.Bytes()) {
			o.violation = "promise 9: a secret is in the log"
		}
	})
	return o
}

// calm ends every fault.
func (w *world) calm() {
	w.calmed, w.opportunity = true, nil
	if w.mend(); len(w.processes) > 1 {
		w.toggleRival()
	}
	w.endInterventions()
	if w.pickForDependents(); w.frozenAt != 0 || w.mistaken {
		w.frozenAt, w.mistaken = 0, false
		w.push("end the freeze, and mend the files")
	}
	if w.rivalry {
		// The survivor hears the other's last words within one poll.
		w.pass(pollInterval)
	}
}

// converge has people approve everything and, where a release has failed or been rolled back, commit a good one.
func (w *world) converge() {
	lacks := ""
	for patience, fixed := 8, map[*placement]bool{}; patience > 0 && w.violation == ""; {
		if w.pass(3 * time.Minute); len(w.unanswered()) > 0 {
			w.approve()
			continue
		}
		patience, lacks = patience-1, ""
		for _, p := range w.placements {
			lack := w.lacks(p)
			if lacks += lack; lack != "" && !fixed[p] && !p.removed && w.needsAFix(p) {
				w.addRelease(p, false)
				w.push("fix %s with release %d of %v", p.name, p.newest().number, p.newest().objects())
				fixed[p], patience = true, 8
			}
		}
		if lacks == "" {
			return
		}
	}
	w.fail("the fleet does not converge: %s", lacks)
}

func (w *world) needsAFix(p *placement) bool {
	recorded := w.recorded.Placements[p.name]
	deserted := recorded != nil && slices.ContainsFunc(recorded.Runs, func(r *record.Run) bool { return r.Status.Wait.Reason == record.ForRun })
	cutShort := w.inGroupOf(p, func(p *placement) bool {
		return len(p.aborts) > 0 || p.wasRecalled() || w.grouped && len(p.removals) > 0
	})
	return deserted || p.newest().faulty() || p.wasRecalled() || recorded != nil && recorded.Status.Phase == record.Failed && (cutShort || w.canHaveFailed(p))
}

// lacks says how the clusters or the record differ from the head, or returns "".
func (w *world) lacks(p *placement) string {
	recorded, state := w.recorded.Placements[p.name], "it is not on record"
	if recorded != nil {
		state = fmt.Sprintf("it is %s: %s", recorded.Status.Phase, recorded.Status.Message)
	}
	if p.removed != (recorded == nil) || recorded != nil && recorded.Status.Phase != record.Current || w.recorded.Ledger.Source.Revision != w.head().id {
		return p.name + ": " + state + ". "
	}
	for _, c := range w.members() {
		var wanted, found []string
		if p.picks[c] != 0 {
			wanted = p.newest().objects()
		}
		objects := c.Objects(p.name)
		for _, key := range slices.SortedFunc(maps.Keys(objects), object.Key.Compare) {
			if isForVerifying(key.Name) && wanted != nil {
				continue
			}
			r := p.releaseIn(objects[key])
			// Of two writers, one may put back what the other has pruned. That is what the Lease is for.
			if strings.Contains(fmt.Sprint(objects[key]["metadata"]), "manager:fleetwave") && (!p.holding(c).raced || slices.Contains(wanted, key.Name)) {
				found = append(found, key.Name)
			}
			if slices.Contains(wanted, key.Name) && !slices.Contains([]string{"one", "two", "three"}, key.Name) && r != p.newest() {
				return fmt.Sprintf("%s on %s is not of the newest release, and %s. ", key, c.Name, state)
			}
		}
		if slices.Sort(found); !slices.Equal(found, slices.Sorted(slices.Values(wanted))) {
			return fmt.Sprintf("%s on %s has %v, wants %v, and %s. ", p.name, c.Name, found, wanted, state)
		}
	}
	return ""
}

// checkIsolation has one cluster and git fall silent, and sees that the others are still repaired at once.
func (w *world) checkIsolation() {
	w.pass(time.Minute)
	dead, p := w.someMember(), w.somePlacement()
	dead.condition, w.sourceLink.condition, w.statusLink.condition = hung, down, down
	for _, c := range w.members() {
		send(c, http.MethodDelete, p, "app", "")
	}
	w.pass(time.Second)
	for _, c := range w.members() {
		if c != dead && p.picks[c] != 0 && p.on[c].versions["app"] == nil {
			w.fail("promise 7: %s was not repaired while %s and git were silent", c.Name, dead.Name)
		}
	}
	w.mend()
	w.pass(w.statusInterval + time.Minute)
}

func (w *world) checkRest() {
	effects := w.effects
	w.pass(11 * time.Minute)
	w.stop(0)
	w.processes = append(w.processes, w.launch())
	if w.pass(time.Minute); w.effects != effects {
		w.fail("promise 8: %d writes or pushes at rest, or after a restart", w.effects-effects)
	}
}

func TestThePromisesHoldInEveryHistory(t *testing.T) {
	steps, failures := 0, 0
	for seed := *firstSeed; seed < *firstSeed+*histories**stride && failures < *patience; seed += *stride {
		o := live(t, seed)
		if steps += len(o.order); o.violation != "" {
			failures++
			t.Errorf("seed %d: %s\n%s\nTo see it again: go test ./cmd/internal/simulation -run Promises -seed %d -histories 1 -lines 1000",
				seed, o.violation, strings.Join(o.trace[max(0, len(o.trace)-*traceSize):], "\n"), seed)
		}
	}
	t.Logf("%d histories from seed %d, in %d steps", *histories, *firstSeed, steps)
}

func TestASeedGivesTheSameHistoryEveryTime(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*histories/6; seed++ {
		first, second := live(t, seed), live(t, seed)
		a, b := slices.Concat(first.order, first.trace, []string{"end"}), slices.Concat(second.order, second.trace, []string{"end"})
		for i := range min(len(a), len(b)) {
			if a[i] != b[i] {
				t.Errorf("seed %d, after:\n%s\nonce %s, and once %s", seed, strings.Join(a[max(0, i-8):i], "\n"), a[i], b[i])
				break
			}
		}
	}
}
