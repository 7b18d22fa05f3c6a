// Package conformance checks that Fleetwave does with a chart what helm does.
//
// helm and the built fleetwave program each take the chart through its life on a real API server
// of their own. What they left there, and what the audit logs show of their hooks, is then compared.
// The package knows no more of Fleetwave than a user does: manifests, flags and the status branch.
package conformance

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// Suite is how cases are run.
type Suite struct {
	// Program is fleetwave.
	Program string
	// Dir is for scratch files.
	Dir string
	// Keep, if set, is a folder that gets the files and logs of each case that is not equal.
	Keep string
	// Jobs is how many cases run at once, each on its own pair of servers.
	Jobs int
	// Timeout is how long a tool may go without progress.
	Timeout time.Duration
	// Tests also compares `helm test` with `test: true`.
	Tests bool
	// Out gets a line as each case ends.
	Out io.Writer
}

// Run returns a result for each case that ended, even if it also returns an error.
func (s *Suite) Run(ctx context.Context, cases []Case) (Report, error) {
	queue := make(chan Case, len(cases))
	// The largest go first, so that no worker is left with one at the end.
	for _, c := range slices.SortedStableFunc(slices.Values(cases), func(a, b Case) int { return b.size - a.size }) {
		queue <- c
	}
	close(queue)

	results := make(chan Result)
	workers, ctx := errgroup.WithContext(ctx)
	for i := range min(s.Jobs, len(cases)) {
		workers.Go(func() error { return s.work(ctx, filepath.Join(s.Dir, fmt.Sprint("worker-", i)), queue, results) })
	}
	var err error
	go func() {
		err = workers.Wait()
		close(results)
	}()
	var report Report
	for result := range results {
		report = append(report, result)
		fmt.Fprintf(s.Out, "[%d/%d] %s\n", len(report), len(cases), result.headline())
	}
	return report, err
}

func (s *Suite) work(ctx context.Context, dir string, queue <-chan Case, results chan<- Result) error {
	servers := &pair{dir: dir}
	defer servers.close()
	for c := range queue {
		if err := servers.reset(ctx); err != nil {
			return err
		}
		t := &trial{Suite: s, Case: c, servers: servers, dir: filepath.Join(dir, "case")}
		result := t.run(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		results <- result
		if err := s.putAway(t.dir, result); err != nil {
			return err
		}
	}
	return nil
}

// putAway removes a case's files, once those that are wanted have been copied.
func (s *Suite) putAway(dir string, result Result) error {
	if s.Keep != "" && result.Verdict() != Equal {
		kept := filepath.Join(s.Keep, strings.ReplaceAll(result.Name, "/", "--"))
		if err := os.RemoveAll(kept); err != nil {
			return err
		}
		if err := os.CopyFS(kept, os.DirFS(dir)); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}
