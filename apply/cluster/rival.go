package cluster

import (
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// rivalry tracks drift that comes straight back.
type rivalry struct {
	repairs  int
	repaired time.Time
	// due is when the drift that is there now may be repaired.
	due    time.Time
	fields []record.Difference
}

const (
	// freeRepairs are made at once. After them the delay doubles.
	freeRepairs = 3
	// rivalWindow is how soon drift must return to count as a fight.
	rivalWindow = 30 * time.Second
)

// yieldToRival reports whether the repair of some fields must wait.
func (p *pass) yieldToRival(it *item, fields []record.Difference) bool {
	rival := &it.memory.rivalry
	if rival.due.IsZero() {
		if p.now.Sub(rival.repaired) > rivalWindow {
			rival.repairs = 0
		}
		rival.due, rival.fields = p.now, fields
		for i := range rival.fields {
			// A rival's values move, and each move would be a commit.
			rival.fields[i].Actual = ""
		}
		if rival.repairs >= freeRepairs {
			rival.due = p.now.Add(min(5*time.Second<<min(rival.repairs-freeRepairs, 8), 5*time.Minute))
			p.log().Warn("backing off from a rival writer",
				"object", it.Key.String(), "field", rival.fields[0].Path, "manager", rival.fields[0].Manager, "until", rival.due.UTC().Format(time.RFC3339))
		}
	}
	if p.now.Before(rival.due) {
		p.retryAt(rival.due)
		return true
	}
	rival.repairs, rival.repaired, rival.due = rival.repairs+1, p.now, time.Time{}
	return false
}

// recentRivalry keeps a fight on record between its rounds, so that it is one commit and not one a round.
func (p *pass) recentRivalry(it *item) []record.Difference {
	rival := &it.memory.rivalry
	rival.due = time.Time{}
	if calm := rival.repaired.Add(rivalWindow); p.now.After(calm) {
		rival.repairs = 0
	} else if rival.repairs >= freeRepairs {
		p.retryAt(calm.Add(time.Second))
		return rival.fields
	}
	return nil
}
