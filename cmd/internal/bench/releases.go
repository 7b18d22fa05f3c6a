package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"strconv"
	"strings"
)

// Releases measures the status branch after 10 releases of the platform's applications, and after 1,000.
func (b *Bench) Releases(ctx context.Context, clusters int) error {
	fmt.Fprintf(b.Out, "== %d simulated API servers, with 50 applications on each\n", clusters)
	p, err := b.newPlatform(ctx)
	if err != nil {
		return err
	}
	p.staged = true
	starts := map[int]string{}
	err = b.onFleetOf(ctx, clusters, p.members, []string{"--age-key-file", p.keyFile, "--status-interval", "1s"}, func(_ *simulatedFleet, s *subject) error {
		if _, err := s.push(ctx, p.applications(0), applications); err != nil {
			return err
		}
		made := 0
		for _, releases := range []int{10, 1000} {
			// All but the last share commits, or this would take an hour.
			for ; made < releases-1; made = min(releases-1, (made/applications+1)*applications) {
				if _, err := p.release(ctx, s, made, min(releases-1, (made/applications+1)*applications)); err != nil {
					return err
				}
			}
			starts[releases] = fmt.Sprintf("a start after %d releases", releases)
			if err := b.weighRelease(ctx, p, s, releases); err != nil {
				return err
			}
			for range b.Rounds {
				if err := b.inTurn(step{starts[releases], s.restart}); err != nil {
					return err
				}
			}
			if made = releases; releases < 1000 {
				if err := s.start(); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	b.table()
	b.target("a start after 1,000 releases, time against one after 10", b.ratio(starts[1000], starts[10], healthy), 1.5)
	b.target("a start after 1,000 releases, memory against one after 10", b.ratio(starts[1000], starts[10], memory), 1.5)
	return nil
}

// release makes those from one number up to another in one commit. The applications take turns.
func (p platform) release(ctx context.Context, s *subject, from, to int) (sample, error) {
	files := map[string]string{}
	for n := from; n < to; n++ {
		maps.Copy(files, p.application(n%applications, 1+n/applications))
	}
	return s.push(ctx, files, to-from)
}

// weighRelease makes the release with a number alone, and prints the sizes that go with it.
func (b *Bench) weighRelease(ctx context.Context, p platform, s *subject, number int) error {
	before := s.tip()
	m, err := p.release(ctx, s, number-1, number)
	if err != nil {
		return err
	}
	head, headErr := s.headSize()
	whole, wholeErr := s.packedSize(statusBranch, "--no-reuse-delta")
	tip, tipErr := s.packedSize("--shallow "+s.tip()+"\n"+statusBranch, "--no-reuse-delta")
	pushed, pushedErr := s.packedSize(statusBranch+"\n^"+before, "--window=0", "--no-reuse-delta")
	fmt.Fprintf(b.Out, "\nAfter %d releases, in MB: a checkout %.1f, a clone %.1f, a clone of the tip %.1f, and each of the last release's %d pushes %.2f\n",
		number, float64(head)/1e6, float64(whole)/1e6, float64(tip)/1e6, m.pushes, float64(pushed)/1e6/float64(m.pushes))
	return errors.Join(headErr, wholeErr, tipErr, pushedErr)
}

// headSize is what a checkout of the status branch takes.
func (s *subject) headSize() (total int, err error) {
	sizes, err := s.remote("ls-tree", "-r", "--format=%(objectsize)", statusBranch)
	for size := range strings.FieldsSeq(sizes) {
		bytes, parseErr := strconv.Atoi(size)
		total, err = total+bytes, errors.Join(err, parseErr)
	}
	return total, err
}

// packedSize is that of some revisions in one pack.
func (s *subject) packedSize(revisions string, flags ...string) (int, error) {
	command := exec.Command("git", append([]string{"--git-dir", s.URL, "pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset"}, flags...)...)
	command.Stdin = strings.NewReader(revisions + "\n")
	pack, err := command.Output()
	return len(pack), err
}
