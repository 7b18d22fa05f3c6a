package bench

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const (
	onThree          = " on 3 clusters"
	rollbackAtRest   = "a rollback"
	rollbackAtAStart = "a rollback during a restart"
)

// Fleet measures the platform on simulated clusters, of which one is the canary.
func (b *Bench) Fleet(ctx context.Context, clusters int) error {
	fmt.Fprintf(b.Out, "== %d simulated API servers, with seven charts and 50 applications on each; first the same on 3\n", clusters)
	p, err := b.newPlatform(ctx)
	if err != nil {
		return err
	}
	p.staged = true
	manifests, err := p.manifests(ctx)
	if err = cmp.Or(err, sandbox.WriteFiles(p.dir, "manifests.json", string(object.Encode(manifests)))); err != nil {
		return err
	}
	const floor = install + ": floor"
	for range b.Rounds {
		err := b.platformOn(ctx, p, 3, onThree)
		if err == nil {
			err = b.inTurn(step{floor, func() (sample, error) {
				return b.floorOn(ctx, clusters, order{Manifests: filepath.Join(p.dir, "manifests.json"), Concurrency: 1})
			}})
		}
		if err == nil {
			err = b.platformOn(ctx, p, clusters, "")
		}
		if err != nil {
			return err
		}
	}
	b.table()
	b.target(install+", time against the floor", b.ratio(install, floor, applied), 1.5)
	b.target("peak memory in MiB", max(b.most(install, memory), b.most(valueChanged, memory), b.most(restart, memory)), 1024)
	b.target(valueChanged+", time to the first write against the same"+onThree, b.ratio(valueChanged, valueChanged+onThree, begun), 3)
	b.target(restart+", writes", b.most(restart, writes), 0)
	b.target(restart+", time against the floor's install", b.median(restart, healthy)/b.median(floor, applied), 0.3)
	b.target(rollbackAtAStart+", time to its last write against the restart", b.median(rollbackAtAStart, applied)/b.median(restart, healthy), 0.5)
	return nil
}

func (b *Bench) platformOn(ctx context.Context, p platform, clusters int, suffix string) error {
	files, err := p.files()
	if err != nil {
		return err
	}
	return b.onFleetOf(ctx, clusters, p.members, []string{"--age-key-file", p.keyFile}, func(fleet *simulatedFleet, s *subject) error {
		s.withChildren = true
		changeValue := func() (sample, error) {
			m, err := s.push(ctx, p.chart(changedStack), 1)
			return m, cmp.Or(err, fleet.holdsStack("20d"))
		}
		changeImage := func(i int) func() (sample, error) {
			return func() (sample, error) { return s.push(ctx, p.application(i, 1), 1) }
		}
		return b.inTurn(
			step{install + suffix, func() (sample, error) { return s.push(ctx, files, platformPlacements) }},
			step{valueChanged + suffix, changeValue},
			step{imageChanged + suffix, changeImage(0)},
			step{imageChanged + suffix, changeImage(1)},
			step{rollbackAtRest + suffix, func() (sample, error) { return s.rollBack(ctx, application(0), func() error { return nil }) }},
			step{restart + suffix, s.restart},
			step{rollbackAtAStart + suffix, func() (sample, error) {
				return s.rollBack(ctx, application(1), func() error { return s.startAfresh(ctx) })
			}},
		)
	})
}

// rollBack has the command write a Rollback, and pushes that once something else has been done.
func (s *subject) rollBack(ctx context.Context, placement string, meanwhile func() error) (sample, error) {
	if _, err := output(ctx, s.Dir, s.program, "rollback", placement, "--reason", "benchmark"); err != nil {
		return sample{}, err
	}
	if err := meanwhile(); err != nil {
		return sample{}, err
	}
	return s.push(ctx, nil, 1)
}

// startAfresh returns once a new process has begun to read the head.
func (s *subject) startAfresh(ctx context.Context) error {
	s.stop()
	s.log.reset()
	if err := s.start(); err != nil {
		return err
	}
	err := until(ctx, "it has started", 10*time.Millisecond, func() bool { return s.log.hasStarted() || s.Exited() })
	time.Sleep(500 * time.Millisecond)
	return err
}

// holdsStack makes sure that the figures are those of a rollout that happened.
func (s *simulatedFleet) holdsStack(retention string) error {
	for _, c := range s.clusters {
		found := false
		for key, doc := range c.Objects(stack) {
			name, _ := object.Path{"spec", "externalLabels", "cluster"}.Get(doc)
			kept, _ := object.Path{"spec", "retention"}.Get(doc)
			found = found || key.Kind == "Prometheus" && name == c.Name && kept == retention
		}
		if !found {
			return fmt.Errorf("%s has no Prometheus with its own name and a retention of %s", c.Name, retention)
		}
	}
	return nil
}
