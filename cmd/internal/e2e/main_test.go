package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/fleetwave/fleetwave/internal/testbed/sandbox"
)

const staging, canary, production = "staging", "canary", "production"

var (
	// program has the race detector if the tests do. plainProgram never has, and starts much sooner.
	program, plainProgram string
	planes                *sandbox.Fleet
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them than there are cores can run at once.
	_ = flag.Set("test.parallel", "4")
	klog.SetLogger(logr.Discard())
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	dir, err := os.MkdirTemp("", "fleetwave-e2e-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := buildPrograms(dir); err != nil {
		return err
	}
	if planes, err = sandbox.Start(context.Background(), dir, staging, canary, production); err != nil {
		return err
	}
	defer planes.Close()
	defer stopGitea()
	m.Run()
	return nil
}

func buildPrograms(dir string) error {
	program = filepath.Join(dir, "plain", "fleetwave")
	plainProgram = program
	if err := buildInto(filepath.Dir(program), "CGO_ENABLED=0", "-trimpath"); err != nil {
		return err
	}
	if build, ok := debug.ReadBuildInfo(); !ok || !slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return nil
	}
	program = filepath.Join(dir, "race", "fleetwave")
	return buildInto(filepath.Dir(program), "CGO_ENABLED=1", "-race")
}

func buildInto(folder, variable, option string) error {
	command := exec.Command("go", "build", option, "-o", folder+"/", "../../../cmd/...")
	command.Env = append(os.Environ(), variable)
	if out, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("building: %w: %s", err, out)
	}
	return nil
}
