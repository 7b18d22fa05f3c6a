package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fleetwave/fleetwave/internal/remote/git"
	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
	"github.com/fleetwave/fleetwave/internal/testbed/scenario"
	"github.com/fleetwave/fleetwave/status"
)

var update = flag.Bool("update", false, "rewrite the expected output in the scripts")

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"fleetwave": main}) }

func TestCommands(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata", UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			"shop":  func(ts *testscript.TestScript, _ bool, _ []string) { ts.Check(setUpShop(t, ts)) },
		},
	})
}

// exits runs fleetwave and checks its exit status: "exits STATUS ARG...".
func exits(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, failed := errors.AsType[*exec.ExitError](ts.Exec("fleetwave", args[1:]...)); failed {
		status = exit.ExitCode()
	}
	if fmt.Sprint(status) != args[0] {
		ts.Fatalf("exit status %d, want %s", status, args[0])
	}
}

// setUpShop makes the checkout "fleet" of the shop example. Its status branch has
// v1.0.0 complete, v1.1.0 rolled back, and v1.2.0 waiting for approval.
func setUpShop(t *testing.T, ts *testscript.TestScript) error {
	repository, err := sandbox.NewRepository(ts.MkAbs("."), "")
	if err != nil {
		return err
	}
	ts.Check(os.CopyFS(repository.Dir, os.DirFS("../../examples/shop")))
	s, image := scenario.New(t), "1.0.0"
	for _, version := range []string{"1.0.0", "1.1.0-broken", "1.2.0"} {
		ts.Check(repository.Replace("shop/deployment.yaml", "shop:"+image, "shop:"+version))
		image = version
		tag := "v" + strings.TrimSuffix(version, "-broken")
		repository.Date = s.World.Now
		id, err := repository.Push("Release "+tag, tag)
		ts.Check(err)
		names, _ := filepath.Glob(filepath.Join(repository.Dir, "*", "*.yaml"))
		for _, name := range names {
			s.Files[strings.TrimPrefix(name, repository.Dir+"/")] = ts.ReadFile(name)
		}
		s.World.Tags[id] = tag
		s.StageAs(id)
		s.Settle()
		if s.Pass(time.Hour); version == "1.0.0" {
			s.Approve("shop-0")
			s.Pass(time.Hour)
		}
	}
	remote, err := git.NewRemote(repository.URL, git.Credentials{})
	branch := status.Open(remote, "fleetwave/status")
	for i := 0; err == nil && i < len(s.Pushes); i++ {
		err = branch.Store(context.Background(), s.Pushes[i].Fleet, s.Pushes[i].Events, s.Pushes[i].Time)
	}
	return err
}
