package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/status"
)

func TestAPlacementThatWaitsForAnApprovalShowsItsWarnings(t *testing.T) {
	for reason, want := range map[record.Reason]bool{record.ForApproval: true, record.ForTime: false} {
		s := newScreen(&cobra.Command{})
		s.attention(&status.Fleet{Placements: []status.Placement{{
			Name: "shop", WaitingFor: status.Wait{Reason: reason}, Problems: []status.Problem{{Warning: true, Message: "the approval does not count"}},
		}}})
		if got := strings.Contains(s.String(), "the approval does not count"); got != want {
			t.Errorf("waiting for %s: got %q", reason, s.String())
		}
	}
}
