package status

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/fleetwave/fleetwave/internal/remote/git"
)

// depthSpy notes how much history is asked for.
type depthSpy struct {
	*git.Remote
	depths []int
}

func (s *depthSpy) Recent(ctx context.Context, branch string, depth int) (*git.Commit, error) {
	s.depths = append(s.depths, depth)
	return s.Remote.Recent(ctx, branch, depth)
}

func TestAnEditIsFoundWithNoMoreHistoryThanItTakes(t *testing.T) {
	repository, _ := publish(t, busyFleet(t))
	remote := must(git.NewRemote(repository.URL, git.Credentials{}))
	run := func(args ...string) { must(repository.Git(args...)) }
	run("fetch", "origin", "status:status")
	run("switch", "status")
	commit := func(name, old, replacement string) {
		if err := repository.Replace(name, old, replacement); err != nil {
			t.Fatal(err)
		}
		run("commit", "--all", "--message", "by hand")
		run("push", "origin", "status")
	}
	load := func(depths ...int) error {
		spy := &depthSpy{Remote: remote}
		branch := Open(spy, "status")
		branch.RefuseEdits = true
		_, err := branch.Load(t.Context())
		if !slices.Equal(spy.depths, depths) {
			t.Errorf("it fetched to the depths %v, want %v", spy.depths, depths)
		}
		return err
	}
	commit("README.md", "# ", "# A ")
	if err := load(4); err != nil {
		t.Fatal(err)
	}
	commit("fleet.yaml", "source:", "source: # edited")
	for range 3 {
		commit("README.md", "# ", "# A ")
	}
	if err := load(4, 32); err == nil || !strings.Contains(err.Error(), "edited by hand") {
		t.Errorf("got %v", err)
	}
}
