package main

import (
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/cmd/internal/doctor"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor --repo URL",
		Short: "Check git, the forge and every cluster, and say how to mend what fails",
		Long: `Try what run would need, with the same flags and variables: reading the source,
pushing status, the forge's rights, and each cluster's reach, identity and RBAC.
It changes nothing on any cluster. It pushes two scratch branches, and deletes them.`,
		Example: `  fleetwave doctor --repo git@github.com:example/fleet.git --kubeconfig ~/.kube/config
  kubectl --namespace fleetwave exec deploy/fleetwave -- fleetwave doctor`,
		Args: cobra.NoArgs,
	}
	var f settings
	f.addFlags(cmd)
	allowEnvironment(cmd.Flags())
	output := outputFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// A running process may be using the cache.
		f.scratch = true
		in, err := f.wire(cmd.Context(), slog.New(slog.DiscardHandler))
		if err != nil {
			return err
		}
		defer in.close()
		patient := doctor.Patient{
			Options: in.Options, Remote: in.remote, StatusRemote: in.statusRemote, StatusBranch: f.statusBranch,
			Forge: in.forge, Lease: f.leaseName, Secrets: f.secrets,
		}
		if in.home != nil {
			patient.Home, patient.Namespace = in.home.config, in.home.namespace
		}
		findings := patient.Examine(cmd.Context())
		healthy := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Result == doctor.Failed })
		if output.json() {
			err = printJSON(cmd.OutOrStdout(), struct {
				Healthy bool             `json:"healthy"`
				Checks  []doctor.Finding `json:"checks"`
			}{healthy, findings})
		} else {
			err = showFindings(newScreen(cmd), findings)
		}
		if err == nil && !healthy {
			return &exitError{status: exitFailed}
		}
		return err
	}
	return cmd
}

func showFindings(s *screen, findings []doctor.Finding) error {
	colours := map[string]colour{doctor.OK: green, doctor.Warning: yellow, doctor.Failed: red}
	for _, f := range findings {
		if s.line(colours[f.Result], "%-8s%s: %s", f.Result, f.Check, f.Message); f.Remedy != "" {
			s.line(plain, "%8sTo mend it: %s", "", f.Remedy)
		}
	}
	return s.flush()
}
