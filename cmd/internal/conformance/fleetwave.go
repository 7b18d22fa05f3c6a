package conformance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

// failure is a step that Fleetwave did not complete, as opposed to one that we could not set up.
type failure string

func (e failure) Error() string { return string(e) }

// fleetwaveDriver takes a release through its steps with commits, which one running process follows.
type fleetwaveDriver struct {
	release
	program, dir string
	server       *server
	timeout      time.Duration
	repository   *sandbox.Repository
	process      *sandbox.Process
	starts       int
	// installed is the snapshot to roll back to.
	installed string
}

func newFleetwaveDriver(dir string, r release, on *server, s *Suite) (*fleetwaveDriver, error) {
	d := &fleetwaveDriver{release: r, program: s.Program, dir: dir, server: on, timeout: s.Timeout}
	var err error
	if d.repository, err = sandbox.NewRepository(dir, ""); err != nil {
		return nil, err
	}
	// A chart's own .gitattributes must not change its bytes on the way.
	return d, files{".git/info/attributes": []byte("* -text -ident -filter\n")}.write(d.repository.Dir)
}

func (d *fleetwaveDriver) perform(ctx context.Context, step Step) error {
	checkout := d.repository.Dir
	var err error
	switch step {
	case Install, Adoption:
		err = errors.Join(d.manifests().write(checkout), d.first.write(filepath.Join(checkout, "chart")))
	case Upgrade:
		err = d.second.replace(filepath.Join(checkout, "chart"))
	case Restart:
		return d.restart(ctx)
	case Rollback:
		spec := fmt.Sprintf("placementName: %s, resourceSnapshotIndex: %q", releaseName, d.installed)
		err = files{"rollback.yaml": []byte(f.Own("Rollback", releaseName, spec))}.write(checkout)
	case Removal:
		err = errors.Join(os.Remove(filepath.Join(checkout, "release.yaml")), os.Remove(filepath.Join(checkout, "rollback.yaml")))
	}
	if err != nil {
		return err
	}
	return d.push(ctx, step)
}

func (d *fleetwaveDriver) manifests() files {
	all, names := d.valuesFiles()
	chart := fmt.Sprintf("chart: chart, releaseName: %s, namespace: %s, valuesFiles: [%s]", releaseName, releaseNamespace, strings.Join(names, ", "))
	if d.tests {
		chart += ", test: true"
	}
	placement := "resourceSelectors: [{group: fleetwave.dev, version: v1alpha1, kind: HelmChart, name: " + releaseName + "}], " +
		"strategy: {rollingUpdate: {maxUnavailable: 100%, unavailablePeriodSeconds: 1}}"
	all["clusters.yaml"] = []byte(f.Clusters(memberName))
	all["release.yaml"] = []byte(f.Own("HelmChart", releaseName, chart) + f.Fleet("ClusterResourcePlacement", releaseName, placement) +
		f.Policy(releaseName, "deletionBudget: {objects: 100%, clusters: 100%}, "+
			// No pod has an address, so none is ever available.
			`healthRules: [{group: apiregistration.k8s.io, kind: APIService, healthy: "true"}]`))
	return all
}

// push commits the checkout, and waits until the status branch shows that the step is over.
func (d *fleetwaveDriver) push(ctx context.Context, step Step) error {
	// A chart's .gitignore often names its subcharts.
	if _, err := d.repository.Git("add", "--all", "--force"); err != nil {
		return err
	}
	commit, err := d.repository.Push(string(step), "")
	if err == nil && d.process == nil {
		err = d.start()
	}
	if err != nil {
		return err
	}
	var last recorded
	err = d.await(ctx, func() bool {
		if tip := d.tip(); tip != last.tip {
			last = d.read(tip)
		}
		return last.Source.Revision == commit && (last.shows(step, d.installed) || last.hasGivenUp())
	})
	if stuck, ok := errors.AsType[failure](err); ok {
		return failure(fmt.Sprintf("%s; %s", stuck, last))
	} else if err != nil {
		return err
	}
	if !last.shows(step, d.installed) {
		return failure(last.String())
	}
	if step == Install {
		d.installed = last.Status.ObservedResourceIndex
	}
	return nil
}

// await gives up when the server has accepted no write for the timeout, or after ten times as long in all.
func (d *fleetwaveDriver) await(ctx context.Context, done func() bool) error {
	began, lastProgress := time.Now(), time.Now()
	for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		exited := d.process.Exited()
		progress, err := d.server.follow()
		switch {
		case err != nil || done():
			return err
		case exited:
			return failure(fmt.Sprintf("fleetwave ended with status %d: %s", d.process.Wait(), d.lastWords()))
		case time.Since(lastProgress) > d.timeout || time.Since(began) > 10*d.timeout:
			return failure(fmt.Sprintf("it is not done after %s", time.Since(began).Round(time.Second)))
		case progress:
			lastProgress = time.Now()
		}
	}
	return ctx.Err()
}

// restart runs a new process until it finds nothing more to do. The next step starts another.
func (d *fleetwaveDriver) restart(ctx context.Context) error {
	d.stop()
	before := d.tip()
	if err := d.start("--once"); err != nil {
		return err
	}
	defer d.stop()
	if err := d.await(ctx, d.process.Exited); err != nil {
		return err
	}
	if status := d.process.Wait(); status != 0 {
		return failure(fmt.Sprintf("`run --once` ended with status %d: %s", status, d.lastWords()))
	}
	if after := d.tip(); after != before {
		subject, _ := d.remote("log", "-1", "--format=%s", after)
		return failure("the status branch got a commit: " + subject)
	}
	return nil
}

// start always gives the process an empty disk.
func (d *fleetwaveDriver) start(flags ...string) error {
	disk := filepath.Join(d.dir, "disk")
	if err := errors.Join(os.RemoveAll(disk), os.Mkdir(disk, 0o700)); err != nil {
		return err
	}
	args := []string{"run", "--repo", d.repository.URL, "--kubeconfig", d.server.kubeconfig, "--status-interval", "100ms", "--interval", "2s"}
	command := exec.Command(d.program, append(args, flags...)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + disk, "TMPDIR=" + disk, "TZ=UTC"}
	d.starts++
	process, err := sandbox.Launch(command, d.log())
	if err == nil {
		d.process = process
	}
	return err
}

func (d *fleetwaveDriver) stop() {
	if process := d.process; process != nil {
		force := time.AfterFunc(d.timeout, func() { process.Signal(os.Kill) })
		defer force.Stop()
		process.Stop(syscall.SIGTERM)
		d.process = nil
	}
}

func (d *fleetwaveDriver) log() string {
	return filepath.Join(d.dir, fmt.Sprintf("start-%d.log", d.starts))
}

func (d *fleetwaveDriver) lastWords() string {
	log, _ := os.ReadFile(d.log())
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return lines[len(lines)-1]
}
