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

	mu   sync.Mutex // guards seen
	seen traffic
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
			s.seen.noteWrite(time.Now())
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
	b.target("peak memory in MiB", b.median("at rest", memory), 1024)
	b.target("memory after a restart in MiB", b.median("restart", memory), 1024)
	b.target("install, time against the floor", b.ratio("install", b.fastest(floors), applied), 1.5)
	b.target("install, pushes a minute, authorisations included", 60*b.median("install", pushes)/b.median("install", recorded), 6)
	b.target("three stages, time against the same alone", b.ratio("three stages among the others", "three stages alone", applied), 2)
	b.target("at rest, percent of a core", 100*b.median("at rest", cpu)/b.Rest.Seconds(), 2)
	return nil
}
