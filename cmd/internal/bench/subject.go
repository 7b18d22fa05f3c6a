package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const statusBranch = "fleetwave/status"

// subject is Fleetwave, with its default settings, on a local repository.
type subject struct {
	*sandbox.Repository
	*sandbox.Process
	program, kubeconfig string
	flags               []string
	take                meter
	log                 story
	// withChildren counts child processes in its memory. Sampling them costs time, so most suites do not.
	withChildren bool
}

// story counts the lines of the log that say a rollout is complete.
type story struct {
	sync.Mutex
	completed     int
	started       bool
	lastCompleted time.Time
	partial       []byte
}

func (s *story) Write(text []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	lines := slices.Concat(s.partial, text)
	end := bytes.LastIndexByte(lines, '\n') + 1
	if n := bytes.Count(lines[:end], []byte(" is complete")); n > 0 {
		s.completed, s.lastCompleted = s.completed+n, time.Now()
	}
	s.partial, s.started = lines[end:], s.started || bytes.Contains(lines[:end], []byte("started"))
	return len(text), nil
}

func (s *story) reset() {
	s.Lock()
	defer s.Unlock()
	s.completed, s.started = 0, false
}

func (s *story) hasStarted() bool {
	s.Lock()
	defer s.Unlock()
	return s.started
}

// newSubject starts it on a repository with only the clusters.
func (b *Bench) newSubject(ctx context.Context, kubeconfig, members string, take meter, flags ...string) (*subject, error) {
	dir, err := os.MkdirTemp(b.Dir, "subject-")
	if err != nil {
		return nil, err
	}
	s := &subject{program: b.Program, kubeconfig: kubeconfig, flags: flags, take: take}
	if s.Repository, err = sandbox.NewRepository(dir, ""); err != nil {
		return nil, err
	}
	// A forge keeps pushes packed, and collects garbage in its own time.
	for _, setting := range [][]string{{"receive.unpackLimit", "1"}, {"receive.autogc", "false"}} {
		if _, err := s.remote("config", setting[0], setting[1]); err != nil {
			return nil, err
		}
	}
	if _, err := s.commit(map[string]string{"fleet/clusters.yaml": members}); err != nil {
		return nil, err
	}
	if _, err := s.Git("push", "--quiet", "origin", "main"); err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, until(ctx, "there is a status branch", 20*time.Millisecond, func() bool { return s.tip() != "" || s.Exited() })
}

func (s *subject) remote(args ...string) (string, error) {
	return s.Git(append([]string{"--git-dir", s.URL}, args...)...)
}

func (s *subject) start(flags ...string) (err error) {
	command := exec.Command(s.program, slices.Concat([]string{"run", "--repo", s.URL, "--kubeconfig", s.kubeconfig}, s.flags, flags)...)
	// The limit is that of examples/deploy.
	command.Stderr, command.Env = &s.log, append(os.Environ(), "GOMEMLIMIT=900MiB", "TMPDIR="+filepath.Dir(s.Dir))
	s.Process, err = sandbox.Launch(command, "")
	return err
}

func (s *subject) stop() { s.Stop(syscall.SIGTERM) }

func (s *subject) write(files map[string]string) (err error) {
	for name, content := range files {
		err = errors.Join(err, sandbox.WriteFiles(s.Dir, name, content))
	}
	return err
}

func (s *subject) commit(files map[string]string) (id string, err error) {
	err = s.write(files)
	for _, args := range [][]string{{"add", "--all"}, {"commit", "--quiet", "--allow-empty", "--message", "Change"}, {"rev-parse", "HEAD"}} {
		if err == nil {
			id, err = s.Git(args...)
		}
	}
	return id, err
}

func (s *subject) tip() string {
	id, _ := os.ReadFile(filepath.Join(s.URL, "refs", "heads", statusBranch))
	return strings.TrimSpace(string(id))
}

// measure adds, to what do returns, all that can be seen from outside.
func (s *subject) measure(do func(*sample) error) (m sample, err error) {
	defer s.watchChildren()(&m)
	tip := s.tip()
	before, _ := usage(s.ID())
	s.take()
	began := time.Now()
	if err := do(&m); err != nil {
		return m, err
	}
	if m.traffic = s.take(); m.writes > 0 {
		m.begun, m.applied = m.firstWrite.Sub(began), m.lastWrite.Sub(began)
	}
	m.cpu, m.memory = usage(s.ID())
	count, err := s.remote("rev-list", "--count", tip+".."+statusBranch)
	m.pushes, _ = strconv.Atoi(count)
	m.cpu -= before
	return m, err
}

// watchChildren returns a function that ends the watch, and puts the peak into a sample.
func (s *subject) watchChildren() func(*sample) {
	if !s.withChildren {
		return func(*sample) {}
	}
	peak := watchFootprint(s.ID())
	return func(m *sample) { m.memory = peak() }
}

// push commits files, and waits until some rollouts are complete and the front page shows that. With none, it waits only for the commit to be read.
func (s *subject) push(ctx context.Context, files map[string]string, rollouts int) (sample, error) {
	id, err := s.commit(files)
	if err != nil {
		return sample{}, err
	}
	return s.measure(func(m *sample) error {
		s.log.reset()
		began, seen, inspected := time.Now(), "", s.tip()
		var invalid error
		if _, err := s.Git("push", "--quiet", "origin", "main"); err != nil {
			return err
		}
		err := until(ctx, "the rollouts are on record", 10*time.Millisecond, func() bool {
			s.log.Lock()
			done, tip := s.log.completed >= rollouts, s.tip()
			m.healthy = max(0, s.log.lastCompleted.Sub(began))
			s.log.Unlock()
			if tip != inspected {
				inspected, invalid = tip, s.invalidity(tip)
			}
			if !done || tip == seen {
				return s.Exited() || invalid != nil
			}
			seen, m.recorded = tip, time.Since(began)
			page, _ := s.remote("show", tip+":README.md")
			return strings.Contains(page, "from commit `"+id[:7]) && !strings.Contains(page, "Updating") && !strings.Contains(page, "Waiting |")
		})
		if err == nil && s.Exited() {
			err = errors.New("fleetwave has ended")
		}
		return cmp.Or(err, invalid)
	})
}

// invalidity returns the first error of the source or a placement, with which the rollouts would never complete.
func (s *subject) invalidity(tip string) error {
	type problem struct {
		Message string
		Warning bool
	}
	var fleet struct {
		Source struct{ Problems []problem }
	}
	content, _ := s.remote("show", tip+":fleet.yaml")
	if err := yaml.Unmarshal([]byte(content), &fleet); err != nil {
		return err
	}
	for _, p := range fleet.Source.Problems {
		if !p.Warning {
			return errors.New("the source is invalid: " + p.Message)
		}
	}
	page, _ := s.remote("show", tip+":README.md")
	for row := range strings.Lines(page) {
		if strings.Contains(row, " Failed |") || strings.Contains(row, " Degraded |") {
			return errors.New("a rollout is in trouble: " + row)
		}
	}
	return nil
}

func (s *subject) rest(ctx context.Context, d time.Duration) (sample, error) {
	return s.measure(func(*sample) error {
		end := time.Now().Add(d)
		return until(ctx, "the rest is over", time.Second, func() bool { return time.Now().After(end) })
	})
}

// restart ends the process, and times another from an empty disk until it has seen that all is well.
func (s *subject) restart() (m sample, err error) {
	s.stop()
	s.take()
	tip, began := s.tip(), time.Now()
	if err := s.start("--once", "--timeout", "30m"); err != nil {
		return m, err
	}
	defer s.watchChildren()(&m)
	for ; !s.Exited(); time.Sleep(5 * time.Millisecond) {
		if used, peak := usage(s.ID()); peak > 0 {
			m.cpu, m.memory = used, peak
		}
	}
	if m.healthy, m.traffic = time.Since(began), s.take(); s.tip() != tip {
		m.pushes = 1
	}
	if status := s.Wait(); status != 0 {
		return m, fmt.Errorf("the restart ended with status %d", status)
	}
	return m, nil
}
