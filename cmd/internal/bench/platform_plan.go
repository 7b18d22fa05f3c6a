package bench

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"
)

// Plan measures `fleetwave plan` on the platform, beside helm and kustomize on each distinct input.
func (b *Bench) Plan(ctx context.Context, clusters int) error {
	fmt.Fprintf(b.Out, "== Plans for %d clusters, with seven charts and 50 applications on each\n", clusters)
	p, err := b.newPlatform(ctx)
	if err != nil {
		return err
	}
	p.staged = true
	files, err := p.files()
	if err != nil {
		return err
	}
	const tools, everything, cold, warm = "helm and kustomize", "validate with no cache", "plan with no cache", "plan with a warm cache"
	err = b.onFleetOf(ctx, clusters, p.members, []string{"--age-key-file", p.keyFile}, func(fleet *simulatedFleet, s *subject) error {
		_, err := s.push(ctx, files, platformPlacements)
		s.stop()
		for round := 0; err == nil && round < b.Rounds; round++ {
			caches, _ := os.MkdirTemp(b.Dir, "caches-")
			err = b.inTurn(
				step{tools, timed(func() error { return p.buildAll(ctx, fleet.names) })},
				step{everything, timed(func() error {
					_, err := output(ctx, s.Dir, s.program, "validate", ".", "--cache-dir", caches+"/validate")
					return err
				})},
				step{cold, s.planning(ctx, p.application(0, 2*round+1), caches+"/plan")},
				step{warm, s.planning(ctx, p.application(0, 2*round+2), caches+"/plan")},
			)
		}
		return err
	})
	if err != nil {
		return err
	}
	b.table()
	b.target(warm+", time against "+everything, b.ratio(warm, everything, applied), 0.1)
	b.target(warm+", time against "+tools, b.ratio(warm, tools, applied), 0.1)
	b.target(cold+", time against "+tools, b.ratio(cold, tools, applied), 1.3)
	return nil
}

func timed(do func() error) func() (sample, error) {
	return func() (sample, error) {
		began := time.Now()
		err := do()
		return sample{applied: time.Since(began)}, err
	}
}

// planning plans a change of the first application's image.
func (s *subject) planning(ctx context.Context, change map[string]string, cache string) func() (sample, error) {
	return timed(func() error {
		if err := s.write(change); err != nil {
			return err
		}
		said, err := output(ctx, s.Dir, s.program, "plan", "--cache-dir", cache)
		if err == nil && !bytes.Contains(said, []byte("Deployment "+application(0)+"/web")) {
			err = fmt.Errorf("the plan does not show the change: %.500s", said)
		}
		return err
	})
}

// buildAll runs as many tools at once as there are processors.
func (p platform) buildAll(ctx context.Context, clusters []string) error {
	var builds errgroup.Group
	builds.SetLimit(runtime.NumCPU())
	builds.Go(func() error {
		dir, err := p.writeOverlays(anyCluster, 0)
		if err == nil {
			_, err = runTool(ctx, dir, "kustomize", "build")
		}
		return err
	})
	for _, cluster := range clusters {
		builds.Go(func() (err error) {
			for _, c := range platformCharts {
				_, failure := p.helm(ctx, c, cluster, "", "template", "--include-crds")
				err = cmp.Or(err, failure)
			}
			return err
		})
	}
	return builds.Wait()
}
