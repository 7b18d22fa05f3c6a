package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/internal/model/api"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/text"
)

func newApproveCommand() *cobra.Command {
	var before, deletion bool
	cmd := &cobra.Command{
		Use:   "approve RUN STAGE [--before] | PLACEMENT --deletion",
		Short: "Write the file that passes an approval gate",
		Long: `Write into this checkout the file that Fleetwave's own request would add, bound to the
run's content. The gate is passed once that file is on the source branch.`,
		Example: `  fleetwave approve shop-4 canary
  fleetwave approve shop-4 production --before
  fleetwave approve shop-4 canary-step-1
  fleetwave approve shop --deletion`,
		Args: cobra.RangeArgs(1, 2),
	}
	r, output := newRecorded(cmd), outputFlag(cmd, "text", "json")
	cmd.Flags().BoolVar(&before, "before", false, "approve the gate before the stage, not the one after it")
	cmd.Flags().BoolVar(&deletion, "deletion", false, "approve the list that the placement's deletion budget holds")
	cmd.MarkFlagsMutuallyExclusive("before", "deletion")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if deletion != (len(args) == 1) {
			return usage("give a run and a stage, or a placement and --deletion")
		}
		fleet, err := r.load(cmd.Context())
		if err != nil {
			return err
		}
		var gate record.Gate
		if deletion {
			gate, err = deletionGate(fleet, args[0])
		} else {
			gate, err = stageGate(fleet, args[0], args[1], before)
		}
		if err != nil {
			return err
		}
		return r.writeManifest(fleet, output, record.ApprovalFile(gate), record.ApprovalManifest(gate), "to give approval "+gate.Name)
	}
	return cmd
}

func deletionGate(fleet *record.Fleet, placement string) (record.Gate, error) {
	p, err := placementNamed(fleet, placement)
	if err != nil {
		return record.Gate{}, err
	}
	if !p.Status.Deletion.Holding() {
		return record.Gate{}, fmt.Errorf("no deletion of %s waits for approval", placement)
	}
	return p.Status.Deletion.Gate(p.ID), nil
}

func stageGate(fleet *record.Fleet, id, stageName string, before bool) (record.Gate, error) {
	var run *record.Run
	var unfinished, gates []string
	for _, p := range fleet.SortedPlacements() {
		for _, step := range p.Status.StepGates {
			if step.Open() && step.Run == id && step.Stage == stageName && !before {
				return step.Gate, nil
			}
		}
		for _, candidate := range p.Runs {
			if candidate.ID == id {
				run = candidate
			} else if !candidate.Settled {
				unfinished = append(unfinished, candidate.ID)
			}
		}
	}
	switch {
	case run == nil:
		return record.Gate{}, fmt.Errorf("there is no run %q; %s", id, text.Suggest(id, unfinished))
	case !run.Active() && run.Status.Phase != record.Pending:
		return record.Gate{}, fmt.Errorf("run %s is %s, so there is nothing to approve", id, run.Status.Phase)
	}
	for stage, task := range run.Approvals {
		gate := run.Gate(stage, task)
		switch words := stage.Name; {
		case gate.Name != api.ApprovalName(id, stageName, before):
			if gate.Name == api.ApprovalName(id, stage.Name, true) {
				words += " --before"
			}
			gates = append(gates, words)
		case task.Passed:
			return gate, fmt.Errorf("%s has been passed already", gate.Name)
		default:
			return gate, nil
		}
	}
	if len(gates) == 0 {
		return record.Gate{}, fmt.Errorf("run %s has no approval gate", id)
	}
	return record.Gate{}, fmt.Errorf("run %s has no such gate; it has: %s", id, text.List(gates, 10))
}
