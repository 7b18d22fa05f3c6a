package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	f "github.com/fleetwave/fleetwave/internal/testbed/fixture"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
)

// simulatedFleet is simulated API servers in this process, which count their requests.
type simulatedFleet struct {
	*sandbox.Fleet
	names    []string
	clusters []*simkube.Cluster

	mu sync.Mutex // guards the rest
	// seenOfFirst counts only the writes for the first placement.
	seen, seenOfFirst traffic
}

func (b *Bench) simulate(ctx context.Context, n int) (_ *simulatedFleet, err error) {
	// The last fleet's garbage is not this one's cost.
	runtime.GC()
	s, handlers := &simulatedFleet{names: clusterNames(n)}, map[string]http.Handler{}
	for _, name := range s.names {
		c := simkube.New(name)
		s.clusters, handlers[name] = append(s.clusters, c), s.counting(c)
	}
	s.Fleet, err = sandbox.Simulate(ctx, b.Dir, handlers)
	return s, err
}

func (s *simulatedFleet) counting(c *simkube.Cluster) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			c.ServeHTTP(w, r)
		}
		s.mu.Lock()
		switch {
		case r.Method != http.MethodGet:
			if s.seen.noteWrite(time.Now()); strings.Contains(r.URL.Path, "/app-0000") {
				s.seenOfFirst.noteWrite(time.Now())
			}
		case strings.Contains(r.URL.RawQuery, "watch=true"):
			s.seen.watches++
		default:
			s.seen.reads++
		}
		if s.mu.Unlock(); r.Method == http.MethodGet {
			c.ServeHTTP(w, r)
		}
	}
}

func (s *simulatedFleet) take() (t traffic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, s.seen = s.seen, traffic{}
	return t
}

func (s *simulatedFleet) setLatency(latency time.Duration) {
	for _, c := range s.clusters {
		c.SetFaults(simkube.Faults{Latency: latency})
	}
}

// small is KubeFleet's test placement: a Namespace, a ConfigMap of 1 KB and a Deployment.
func small(placements, groups int) workload {
	return workload{Prefix: "app", Placements: placements, Groups: groups, Namespaces: true, ConfigMaps: 1, Deployments: 1, Size: 1024, Replicas: 1}
}

// on runs Fleetwave on a new simulated fleet.
func (b *Bench) on(ctx context.Context, clusters int, w workload, do func(*simulatedFleet, *subject) error) error {
	return b.onFleetOf(ctx, clusters, w.members, nil, do)
}

func (b *Bench) onFleetOf(ctx context.Context, clusters int, members func(names []string) string, flags []string, do func(*simulatedFleet, *subject) error) error {
	fleet, err := b.simulate(ctx, clusters)
	if err != nil {
		return err
	}
	defer fleet.Close()
	s, err := b.newSubject(ctx, fleet.Kubeconfig, members(fleet.names), fleet.take, flags...)
	if err != nil {
		return err
	}
	defer s.stop()
	return do(fleet, s)
}

func (b *Bench) floorOn(ctx context.Context, clusters int, o order) (sample, error) {
	fleet, err := b.simulate(ctx, clusters)
	if err != nil {
		return sample{}, err
	}
	defer fleet.Close()
	process, err := b.startFloor()
	if err != nil {
		return sample{}, err
	}
	defer process.Stop(os.Kill)
	o.Kubeconfig = fleet.Kubeconfig
	return process.apply(o, fleet.take)
}

// stagedFile makes the first placement go through three stages, half of each at a time.
func (w workload) stagedFile(version int) map[string]string {
	const half = "maxConcurrency: 50%"
	w.Version = version
	return map[string]string{w.file(0): w.placement(0, f.External) + f.Policy(w.namespace(0), "strategyName: standard") +
		f.Strategy(f.Stage("one", half), f.Stage("two", half), f.Stage("three", half)) + w.documents(0)}
}

func stagedRuns(ctx context.Context, name string, w workload, fleet *simulatedFleet, s *subject) (steps []step) {
	for version := 1; version <= 5; version++ {
		steps = append(steps, step{name, func() (sample, error) {
			fleet.setLatency(20 * time.Millisecond)
			defer fleet.setLatency(0)
			return s.push(ctx, w.stagedFile(version), 1)
		}})
	}
	return steps
}

const rollbackInAChange = "a rollback during a change of all"

// timeRollback takes the first placement back, and times its writes alone. It then waits for that to be on record.
func (s *simulatedFleet) timeRollback(ctx context.Context, subject *subject) (sample, error) {
	if _, err := output(ctx, subject.Dir, subject.program, "rollback", "app-0000", "--reason", "benchmark"); err != nil {
		return sample{}, err
	}
	return s.timeFirst(ctx, subject)
}

func (s *simulatedFleet) timeFirst(ctx context.Context, subject *subject) (sample, error) {
	s.mu.Lock()
	s.seenOfFirst = traffic{}
	s.mu.Unlock()
	m, err := subject.push(ctx, nil, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	pushed := m.lastWrite.Add(-m.applied)
	m.begun, m.applied, m.writes = s.seenOfFirst.firstWrite.Sub(pushed), s.seenOfFirst.lastWrite.Sub(pushed), s.seenOfFirst.writes
	return m, err
}

// rollBackInAChange pushes a rollback of the first placement once a tenth of a change to all the others has been written.
func (s *simulatedFleet) rollBackInAChange(ctx context.Context, subject *subject, w workload) (sample, error) {
	if _, err := subject.push(ctx, w.stagedFile(6), 1); err != nil {
		return sample{}, err
	}
	w.Version = 1
	others := w.files()
	delete(others, w.file(0))
	if _, err := subject.commit(others); err != nil {
		return sample{}, err
	}
	if _, err := output(ctx, subject.Dir, subject.program, "rollback", "app-0000", "--reason", "benchmark"); err != nil {
		return sample{}, err
	}
	s.take()
	_, err := subject.Git("push", "--quiet", "origin", "main")
	if err = cmp.Or(err, s.awaitWrites(ctx, 10*w.Placements*len(w.manifests(0)))); err != nil {
		return sample{}, err
	}
	return s.timeFirst(ctx, subject)
}

func (s *simulatedFleet) awaitWrites(ctx context.Context, n int) error {
	return until(ctx, "enough has been written", 20*time.Millisecond, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.seen.writes >= n
	})
}

// Scale is KubeFleet's scale test, for a size of 1,000: that many clusters and placements, each placement on 100 clusters.
func (b *Bench) Scale(ctx context.Context, size int) error {
	fmt.Fprintf(b.Out, "== %d simulated API servers, %[1]d placements of 100 clusters each\n", size)
	w, alone, floors := small(size, size/100), small(1, 1), []string{"install: floor at 1", "install: floor at 4"}
	files := w.files()
	maps.Copy(files, w.stagedFile(0))
	for range b.Rounds {
		err := b.inTurn(step{floors[0], func() (sample, error) { return b.floorOn(ctx, size, order{workload: w, Concurrency: 1}) }})
		if err == nil {
			err = b.on(ctx, size, w, func(fleet *simulatedFleet, s *subject) error {
				steps := append([]step{{"install", func() (sample, error) { return s.push(ctx, files, size) }}}, stagedRuns(ctx, "three stages among the others", w, fleet, s)...)
				steps = append(steps,
					step{rollbackAtRest, func() (sample, error) { return fleet.timeRollback(ctx, s) }},
					step{rollbackInAChange, func() (sample, error) { return fleet.rollBackInAChange(ctx, s, w) }},
				)
				return b.inTurn(append(steps, step{"at rest", func() (sample, error) { return s.rest(ctx, b.Rest) }}, step{"restart", s.restart})...)
			})
		}
		if err == nil {
			err = b.on(ctx, 100, alone, func(fleet *simulatedFleet, s *subject) error {
				_, err := s.push(ctx, alone.stagedFile(0), 1)
				return cmp.Or(err, b.inTurn(stagedRuns(ctx, "three stages alone", alone, fleet, s)...))
			})
		}
		if err == nil {
			err = b.inTurn(step{floors[1], func() (sample, error) { return b.floorOn(ctx, size, order{workload: w, Concurrency: 4}) }})
		}
		if err != nil {
			return err
		}
	}
	b.table()
	b.target("peak memory in MiB", b.median("at rest", memory), 600)
	b.target("memory after a restart in MiB", b.median("restart", memory), 600)
	b.target("install, time against the floor", b.ratio("install", b.fastest(floors), applied), 1.5)
	b.target("restart, time against the floor's install", b.median("restart", healthy)/b.median(b.fastest(floors), applied), 0.3)
	b.target(rollbackInAChange+", time against the same alone", b.ratio(rollbackInAChange, rollbackAtRest, applied), 2)
	b.target("install, pushes a minute, authorisations included", 60*b.median("install", pushes)/b.median("install", recorded), 6)
	b.target("three stages, time against the same alone", b.ratio("three stages among the others", "three stages alone", applied), 2)
	b.target("at rest, percent of a core", 100*b.median("at rest", cpu)/b.Rest.Seconds(), 2)
	return nil
}
