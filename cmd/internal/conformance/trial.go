package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// Step is a point in a release's life.
type Step string

// The steps of a case, in order.
const (
	Install  Step = "install"
	Upgrade  Step = "upgrade"
	Restart  Step = "restart"
	Rollback Step = "rollback"
	Removal  Step = "removal"
	Adoption Step = "adoption"
)

var lifeCycle = []Step{Install, Upgrade, Restart, Rollback, Removal}

// driver is one of the two tools.
type driver interface {
	perform(context.Context, Step) error
}

// history is what each completed step did.
type history map[Step]observation

// trial is one case being run.
type trial struct {
	*Suite
	Case
	servers *pair
	dir     string
	log     io.Writer
	result  Result
}

func (t *trial) run(ctx context.Context) Result {
	began := time.Now()
	t.result.Name = t.Name
	t.result.Err = t.compare(ctx)
	t.result.Took = time.Since(began)
	return t.result
}

func (t *trial) compare(ctx context.Context) error {
	if err := os.MkdirAll(t.dir, 0o755); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(t.dir, "steps.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	t.log = log
	judge, theirs, err := t.leadWithHelm(ctx)
	if err != nil || len(theirs) == 0 {
		return err
	}
	ours, err := t.followWithFleetwave(ctx, "fleetwave", judge.release, lifeCycle[:len(theirs)])
	if err != nil {
		return err
	}
	// A second install by helm is both what Fleetwave adopts, and the rendering that shows what is generated.
	witness, unadopted, err := t.installAgain(ctx, judge)
	if err != nil {
		return fmt.Errorf("helm's second install: %w", err)
	}
	adopted, err := t.followWithFleetwave(ctx, "adoption", judge.release, []Step{Adoption})
	if err != nil {
		return err
	}
	chart := newRenderings(judge.rendered, witness.rendered)
	t.result.add(chart.compareHistories(theirs, ours)...)
	if after, done := adopted[Adoption]; done {
		t.result.add(chart.compareAdoption(unadopted, after)...)
	}
	return t.keep(map[string]history{"helm": theirs, "fleetwave": ours, "adoption": {Install: unadopted, Adoption: adopted[Adoption]}})
}

// leadWithHelm has helm go first. Where helm refuses what we added to the case, it tries again without that.
func (t *trial) leadWithHelm(ctx context.Context) (*helmDriver, history, error) {
	chart, err := readChart(t.Chart)
	if err != nil {
		return nil, nil, err
	}
	for tests, newVersions := t.Tests, true; ; {
		r := newRelease(chart, t.Values, tests)
		if newVersions {
			r = r.withNewVersions()
		}
		judge, err := newHelmDriver(filepath.Join(t.dir, "helm"), r, t.servers.helm, t.Timeout, t.log)
		if err != nil {
			return nil, nil, err
		}
		done, step, err := t.drive(ctx, "helm", judge, t.servers.helm, lifeCycle)
		if _, refused := errors.AsType[*sandbox.HelmError](err); !refused {
			return judge, done, err
		}
		switch {
		case errors.Is(err, errTestsFail):
			tests = false
			t.result.Notes = append(t.result.Notes, "run without tests, after "+err.Error())
		case step == Upgrade && newVersions:
			newVersions = false
			t.result.Notes = append(t.result.Notes, "upgraded with the same versions, after "+err.Error())
		default:
			t.result.Refusal = fmt.Sprintf("%s: %s", step, err)
			return judge, done, nil
		}
		if err := t.servers.reset(ctx); err != nil {
			return nil, nil, err
		}
	}
}

func (t *trial) followWithFleetwave(ctx context.Context, name string, r release, steps []Step) (history, error) {
	d, err := newFleetwaveDriver(filepath.Join(t.dir, name), r, t.servers.ours, t.Suite)
	if err != nil {
		return nil, err
	}
	defer d.stop()
	done, step, err := t.drive(ctx, "fleetwave", d, t.servers.ours, steps)
	if failed, ok := errors.AsType[failure](err); ok {
		t.result.add(Difference{Step: step, Check: Incomplete, Detail: "Fleetwave fails, so no later step is compared: " + failed.Error()})
		return done, nil
	}
	return done, err
}

// installAgain has helm install on Fleetwave's server, and render the upgrade there.
func (t *trial) installAgain(ctx context.Context, judge *helmDriver) (*helmDriver, observation, error) {
	if err := t.servers.reset(ctx); err != nil {
		return nil, observation{}, err
	}
	untested := judge.release
	untested.tests = false
	witness, err := newHelmDriver(filepath.Join(t.dir, "helm-again"), untested, t.servers.ours, t.Timeout, t.log)
	if err != nil {
		return nil, observation{}, err
	}
	done, _, err := t.drive(ctx, "helm", witness, t.servers.ours, []Step{Install})
	if _, upgraded := judge.rendered[Upgrade]; err == nil && upgraded {
		err = witness.render(ctx, Upgrade, "--dry-run=server")
	}
	return witness, done[Install], err
}

// drive performs steps until one fails, and returns which that was.
func (t *trial) drive(ctx context.Context, name string, d driver, on *server, steps []Step) (history, Step, error) {
	done := history{}
	for _, step := range steps {
		began := time.Now()
		err := d.perform(ctx, step)
		fmt.Fprintf(t.log, "%s: %s took %s\n", name, step, time.Since(began).Round(time.Millisecond))
		if err != nil {
			return done, step, err
		}
		seen, err := on.observe(ctx, t.Timeout/3)
		if err != nil {
			return done, step, err
		}
		done[step] = seen
	}
	return done, "", nil
}

// keep writes out all that was compared, if someone is going to look at it.
func (t *trial) keep(histories map[string]history) error {
	if t.Keep == "" || t.result.Verdict() == Equal {
		return nil
	}
	var lines []string
	for _, d := range t.result.Differences {
		lines = append(lines, d.String()+"\n")
	}
	all := files{"differences.txt": []byte(strings.Join(lines, ""))}
	for name, steps := range histories {
		for step, seen := range steps {
			content, err := json.MarshalIndent(seen, "", "  ")
			if err != nil {
				return err
			}
			all[fmt.Sprintf("observed/%s-%s.json", name, step)] = content
		}
	}
	return all.write(t.dir)
}
