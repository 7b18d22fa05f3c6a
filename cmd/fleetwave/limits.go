package main

import (
	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/internal/remote/build"
)

// buildLimitFlags is for every command that builds charts and kustomizations.
func buildLimitFlags(cmd *cobra.Command) {
	// A worker needs about half of this before it builds anything.
	const leastMemoryMiB = 64
	var limits build.Limits
	cmd.Flags().DurationVar(&limits.Time, "build-timeout", build.DefaultTime, "how long one build of a chart or kustomization may take")
	cmd.Flags().IntVar(&limits.MemoryMiB, "build-memory", build.DefaultMemoryMiB, "how many `MiB` one such build may use; two run at once")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if limits.Time <= 0 || limits.MemoryMiB < leastMemoryMiB {
			return usage("--build-timeout must be above zero, and --build-memory at least %d", leastMemoryMiB)
		}
		build.SetLimits(limits)
		return nil
	}
}
