package bench

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/fleetwave/fleetwave/internal/remote/git"
	"github.com/fleetwave/fleetwave/internal/testbed/simkube"
)

// Growth measures what ten times the size, hanging clusters and a long history cost.
func (b *Bench) Growth(ctx context.Context) error {
	fmt.Fprintln(b.Out, "== Simulated API servers: from 100 clusters, 10 placements on each, and 3 objects in each of those")
	const base, hanging, short, long = "install", "install with 5% hanging", 100, 100_000
	more := small(10, 1)
	more.ConfigMaps, more.Deployments = 15, 14
	larger := []struct {
		name     string
		clusters int
		workload
	}{{base, 100, small(10, 1)}, {"ten times the clusters", 1000, small(10, 1)}, {"ten times the placements", 100, small(100, 1)}, {"ten times the objects", 100, more}}
	for range b.Rounds {
		for _, c := range larger {
			if err := b.on(ctx, c.clusters, c.workload, func(_ *simulatedFleet, s *subject) error {
				return b.inTurn(step{c.name, func() (sample, error) { return s.push(ctx, c.files(), c.Placements) }})
			}); err != nil {
				return err
			}
		}
		if err := cmp.Or(b.hanging(ctx, hanging, larger[2].workload), b.history(ctx, short), b.history(ctx, long)); err != nil {
			return err
		}
	}
	b.table()
	for _, c := range larger[1:] {
		b.target(c.name+", time", b.ratio(c.name, base, applied), 12)
		b.target(c.name+", memory", b.ratio(c.name, base, memory), 12)
	}
	// The others have 95% of the work, so the time is compared for the same number of writes.
	b.target("5% hanging, time for each write to the others", b.ratio(hanging, larger[2].name, func(s sample) float64 { return applied(s) / writes(s) }), 1.05)
	b.target("a push at 100,000 commits against 100", b.ratio(afterCommits("a change", long), afterCommits("a change", short), applied), 2)
	b.target("a start at 100,000 commits against 100", b.ratio(afterCommits("a start", long), afterCommits("a start", short), healthy), 2)
	return nil
}

func (b *Bench) hanging(ctx context.Context, name string, w workload) error {
	return b.on(ctx, 100, w, func(fleet *simulatedFleet, s *subject) error {
		for i := 0; i < len(fleet.clusters); i += 20 {
			fleet.clusters[i].SetFaults(simkube.Faults{Hang: true})
		}
		if _, err := s.commit(w.files()); err != nil {
			return err
		}
		return b.inTurn(step{name, func() (sample, error) {
			return s.measure(func(*sample) error {
				_, err := s.Git("push", "--quiet", "origin", "main")
				return cmp.Or(err, fleet.awaitWrites(ctx, 95*w.Placements*len(w.manifests(0))))
			})
		}})
	})
}

func afterCommits(what string, commits int) string {
	return fmt.Sprintf("%s at %d status commits", what, commits)
}

// history times a start, and a change, which cannot be applied before a push.
func (b *Bench) history(ctx context.Context, commits int) error {
	w := small(10, 1)
	return b.on(ctx, 3, w, func(_ *simulatedFleet, s *subject) error {
		if _, err := s.push(ctx, w.files(), w.Placements); err != nil {
			return err
		}
		s.stop()
		if err := s.lengthenHistory(ctx, commits); err != nil {
			return err
		}
		start := step{afterCommits("a start", commits), s.restart}
		steps := []step{start, start, start}
		for version := 1; version <= 4; version++ {
			steps = append(steps, step{afterCommits("a change", commits), func() (sample, error) { return s.push(ctx, w.oneChanged(0, version), 1) }})
		}
		if err := cmp.Or(b.inTurn(steps[:3]...), s.start("--status-interval", "200ms")); err != nil {
			return err
		}
		// The first change also waits for the start.
		_, err := steps[3].measure()
		return cmp.Or(err, b.inTurn(steps[4:]...))
	})
}

// lengthenHistory adds commits that each change a file.
func (s *subject) lengthenHistory(ctx context.Context, commits int) error {
	var stream strings.Builder
	fmt.Fprintf(&stream, "reset refs/heads/%s\nfrom %s\n", statusBranch, s.tip())
	for i := range commits {
		fmt.Fprintf(&stream, "commit refs/heads/%s\ncommitter %s <noreply@fleetwave.dev> %d +0000\ndata 0\nM 644 inline counter\ndata 7\n%06d\n\n",
			statusBranch, git.Author, time.Now().Unix()-int64(commits-i), i)
	}
	command := exec.CommandContext(ctx, "git", "--git-dir", s.URL, "fast-import", "--quiet")
	command.Stdin = strings.NewReader(stream.String())
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("git fast-import: %w: %s", err, out)
	}
	return nil
}
