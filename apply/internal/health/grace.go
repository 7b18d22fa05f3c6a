package health

import (
	"time"

	"github.com/fleetwave/fleetwave/internal/model/record"
)

// grace is how long a controller has to give a new object its first status. Many kinds declare one and never fill it.
const grace = 20 * time.Second

var (
	silent  = Verdict{Health: record.Starting, Message: "it has no status yet", Silent: true}
	assumed = Verdict{
		Health: record.Healthy, Untrackable: true, Silent: true,
		Message: "assumed to be healthy, as it has never had a status; a health rule can judge it instead",
	}
)

// AfterGrace gives the verdict on a silent object, and when that changes. The period runs from the
// object's creation, so a restart does not begin it again. noticed bounds it if the cluster's clock is ahead.
func AfterGrace(created, noticed, now time.Time) (verdict Verdict, until time.Time) {
	start := created
	if created.IsZero() || noticed.Before(created) {
		start = noticed
	}
	if end := start.Add(grace); now.Before(end) {
		return silent, end
	}
	return assumed, time.Time{}
}
