package loop

import (
	"testing"
	"time"

	"github.com/fleetwave/fleetwave/internal/model/work"
)

func TestAMeasurementIsForgottenWhenItIsOldOrTheClockIsSetBackPastIt(t *testing.T) {
	measured := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	for later, kept := range map[time.Duration]bool{-time.Second: false, 0: true, time.Minute: true, time.Hour: false} {
		l := &loop{Options: Options{Now: func() time.Time { return measured.Add(later) }}}
		l.world.Measurements = map[work.Query]work.Measurement{{Run: "shop-0"}: {Time: measured}}
		if l.forgetMeasurements(); len(l.world.Measurements) > 0 != kept {
			t.Errorf("%s later, there are %v", later, l.world.Measurements)
		}
	}
}
