package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/cmd/internal/bench"
)

// suite is one that the bench command can run.
type suite struct {
	name        string
	needsCharts bool
	run         func(*bench.Bench, context.Context) error
}

func sized(run func(*bench.Bench, context.Context, int) error, size *int) func(*bench.Bench, context.Context) error {
	return func(b *bench.Bench, ctx context.Context) error { return run(b, ctx, *size) }
}

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Short:   "Measure Fleetwave beside a bare client-go loop, helm and kubectl",
		Example: "  fleetwave-sandbox bench platform\n  fleetwave-sandbox bench scale --size 200 --rounds 1\n  fleetwave-sandbox bench fleet --clusters 10",
		Args:    cobra.OnlyValidArgs,
	}
	rounds := cmd.Flags().Int("rounds", 3, "how often to measure each case")
	size := cmd.Flags().Int("size", 1000, "how many clusters and placements the scale suite has; a multiple of 100")
	rest := cmd.Flags().Duration("rest", 2*time.Minute, "how long to watch a fleet at rest")
	clusters := cmd.Flags().Int("clusters", 300, "how many clusters the fleet, plan and releases suites have")
	charts := cmd.Flags().String("charts", "../shared/samples/charts", "a `folder` with one for each of the platform's charts, which holds its archive")
	all := []suite{
		{"platform", true, (*bench.Bench).Platform},
		{"fleet", true, sized((*bench.Bench).Fleet, clusters)},
		{"plan", true, sized((*bench.Bench).Plan, clusters)},
		{"releases", true, sized((*bench.Bench).Releases, clusters)},
		{"real", false, (*bench.Bench).Real},
		{"tunnels", false, (*bench.Bench).Tunnels},
		{"scale", false, sized((*bench.Bench).Scale, size)},
		{"growth", false, (*bench.Bench).Growth},
		{"inputs", false, (*bench.Bench).Inputs},
	}
	for _, s := range all {
		cmd.ValidArgs = append(cmd.ValidArgs, s.name)
	}
	cmd.Use = "bench [" + strings.Join(cmd.ValidArgs, " | ") + "]..."
	cmd.RunE = func(cmd *cobra.Command, asked []string) error {
		if *rounds < 1 || *clusters < 1 || *size < 100 || *size%100 != 0 || *rest <= 0 {
			return errors.New("--rounds, --clusters and --rest must be above zero, and --size a multiple of 100")
		}
		suites, err := chooseSuites(cmd, all, asked, *charts)
		if err != nil {
			return err
		}
		self, _ := os.Executable()
		program, err := findProgram()
		if err != nil {
			return err
		}
		dir, err := os.MkdirTemp("", "fleetwave-bench-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		fmt.Fprintf(cmd.OutOrStdout(), "%d cores, %s/%s, %s. Servers and clients share them.\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
		for i := 0; err == nil && i < len(suites); i++ {
			b := &bench.Bench{Program: program, Floor: []string{self, "floor"}, Dir: dir, Charts: *charts, Rounds: *rounds, Rest: *rest, Out: cmd.OutOrStdout()}
			err = suites[i].run(b, cmd.Context())
		}
		return err
	}
	return cmd
}

// chooseSuites returns those that were asked for, or else all that can run.
func chooseSuites(cmd *cobra.Command, all []suite, asked []string, charts string) (chosen []suite, err error) {
	_, absent := os.Stat(charts)
	for _, s := range all {
		switch {
		case len(asked) > 0 && !slices.Contains(asked, s.name):
		case !s.needsCharts || absent == nil:
			chosen = append(chosen, s)
		case len(asked) > 0:
			return nil, fmt.Errorf("the %s suite needs the charts that --charts names: %w", s.name, absent)
		default:
			fmt.Fprintf(cmd.OutOrStdout(), "SKIPPED: the %s suite, for want of the charts that --charts names\n", s.name)
		}
	}
	return chosen, nil
}

func newFloorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "floor", Short: "Be the benchmark's baseline", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return bench.ServeFloor(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
