package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/internal/bench"
)

func newBenchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "bench [real | growth | scale]...",
		Short:     "Measure Fleetwave beside a bare client-go loop and kubectl",
		Example:   "  fleetwave-sandbox bench real\n  fleetwave-sandbox bench scale --size 200 --rounds 1",
		ValidArgs: []string{"real", "growth", "scale"},
		Args:      cobra.OnlyValidArgs,
	}
	rounds := cmd.Flags().Int("rounds", 3, "how often to measure each case")
	size := cmd.Flags().Int("size", 1000, "how many clusters and placements the scale suite has; a multiple of 100")
	rest := cmd.Flags().Duration("rest", 2*time.Minute, "how long to watch a fleet at rest")
	cmd.RunE = func(cmd *cobra.Command, suites []string) error {
		if *rounds < 1 || *size < 100 || *size%100 != 0 || *rest <= 0 {
			return errors.New("--rounds and --rest must be above zero, and --size a multiple of 100")
		}
		if len(suites) == 0 {
			suites = cmd.ValidArgs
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
			b := &bench.Bench{Program: program, Floor: []string{self, "floor"}, Dir: dir, Rounds: *rounds, Rest: *rest, Out: cmd.OutOrStdout()}
			switch suites[i] {
			case "real":
				err = b.Real(cmd.Context())
			case "growth":
				err = b.Growth(cmd.Context())
			default:
				err = b.Scale(cmd.Context(), *size)
			}
		}
		return err
	}
	return cmd
}

func newFloorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "floor", Short: "Be the benchmark's baseline", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return bench.ServeFloor(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		},
	}
}
