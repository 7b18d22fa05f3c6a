package decide

import (
	"fmt"
	"slices"

	"github.com/fleetwave/fleetwave/internal/model/object"
	"github.com/fleetwave/fleetwave/internal/model/record"
	"github.com/fleetwave/fleetwave/internal/model/work"
)

// This file deals with stamps that no grant on record explains. Such a cluster may be ahead of
// a record that was rewound, so nothing is written to it. To runs it is as if it did not answer.

// haltOn returns a cluster's halt, which is the placement's own if it has one, or nil.
func (d *decision) haltOn(cluster, placement string) (found *record.Halt) {
	for i, halt := range d.Fleet.Ledger.Halts {
		if halt.Cluster == cluster && (found == nil || halt.Placement == placement) {
			found = &d.Fleet.Ledger.Halts[i]
		}
	}
	return found
}

// asked returns the terms of a binding's assignment.
func (s *pass) asked(b *record.Binding) work.Terms {
	terms := termsOf(b)
	if halt := s.haltOn(b.Cluster, s.p.ID); halt != nil {
		if terms.LookOnly = true; halt.Placement == s.p.ID {
			terms.Grant = halt.Grant
		}
	}
	return terms
}

func (s *pass) halt(b *record.Binding, report work.Report) {
	why := fmt.Sprintf("from grant %d, which the status branch does not list", report.Ahead)
	if report.Foreign {
		why = "that were written under an earlier status branch"
	}
	why = fmt.Sprintf("cluster %s holds objects of placement %s %s", b.Cluster, s.p.ID, why)
	if report.Witness != nil {
		why += ", such as " + report.Witness.String()
	}
	s.setHalts(append(slices.Clone(s.Fleet.Ledger.Halts), record.Halt{
		Cluster: b.Cluster, Placement: s.p.ID, Grant: termsOf(b).Grant,
		Message: "halted: " + why + "; restore the status branch, or remove their annotation " + object.GrantAnnotation,
	}))
	halted := map[string]bool{}
	for _, halt := range s.Fleet.Ledger.Halts {
		halted[halt.Cluster] = true
	}
	// An accident on one cluster cannot do this to most of them.
	if 2*len(halted) > len(s.Fleet.Clusters) {
		s.out.Halt = why
	}
}

// reviewHalt lifts the placement's halt once the cluster shows that the stamp has gone.
func (s *pass) reviewHalt(b *record.Binding, report work.Report) {
	_, pending := s.pushedGrant(b, report.Ahead)
	explained := report.Ahead == 0 || report.Ahead == b.Current.Number || pending
	if s.rebuilt[b.Cluster] || report.Terms == s.asked(b) && report.Health != record.Unreachable && !report.Foreign && explained {
		s.liftHalts(func(halt record.Halt) bool { return halt.Cluster == b.Cluster })
	}
}

// forgetHalts lifts those of clusters that the placement no longer has.
func (s *pass) forgetHalts() {
	s.liftHalts(func(halt record.Halt) bool { return s.p.Binding(halt.Cluster) == nil })
}

func (s *pass) liftHalts(over func(record.Halt) bool) {
	halts := s.Fleet.Ledger.Halts
	if kept := slices.DeleteFunc(slices.Clone(halts), func(halt record.Halt) bool { return halt.Placement == s.p.ID && over(halt) }); len(kept) < len(halts) {
		s.setHalts(kept)
	}
}

// setHalts has the record pushed at once. If another writer has given out the stamp, that push fails, and the halt is dropped with it.
func (s *pass) setHalts(halts []record.Halt) {
	if len(halts) == 0 {
		halts = nil
	}
	s.Fleet.Ledger.Halts, s.Urgent, s.Again = halts, true, true
}
