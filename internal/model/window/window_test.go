package window

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fleetwave/fleetwave/internal/model/api"
)

func recurring(kind, schedule string, d time.Duration, zone string) api.WindowSpec {
	return api.WindowSpec{Type: kind, Schedule: schedule, Duration: metav1.Duration{Duration: d}, TimeZone: zone}
}

func TestWindowsOpenOnTimeAcrossZonesAndDaylightSaving(t *testing.T) {
	const newYork, open, never = "America/New_York", "open", "never"
	office := recurring(api.Allow, "0 9 * * MON-THU", 8*time.Hour, "Europe/Berlin")
	holidays := api.WindowSpec{Type: api.Deny, From: "2026-12-22T12:00", Until: "2027-01-02", TimeZone: "Europe/Berlin"}
	skipped, repeated := recurring(api.Allow, "30 2 * * *", 20*time.Minute, newYork), recurring(api.Allow, "30 1 * * *", 20*time.Minute, newYork)
	for _, tc := range []struct {
		name, now, want string
		specs           []api.WindowSpec
	}{
		{"no window", "2026-12-22T00:00:00Z", open, nil},
		{"just before", "2026-12-22T07:59:59Z", "2026-12-22T08:00:00Z", []api.WindowSpec{office}},
		{"at the start", "2026-12-22T08:00:00Z", open, []api.WindowSpec{office}},
		{"at the end, on a Thursday", "2026-12-24T16:00:00Z", "2026-12-28T08:00:00Z", []api.WindowSpec{office}},
		{"either Allow will do", "2026-12-26T00:30:00Z", open, []api.WindowSpec{office, recurring(api.Allow, "@daily", time.Hour, "")}},
		{"Deny beats Allow", "2026-12-22T11:00:00Z", "2027-01-04T08:00:00Z", []api.WindowSpec{office, holidays}},
		{"a freeze that is over", "2027-01-01T23:00:00Z", open, []api.WindowSpec{holidays}},
		{"an Allow that is over", "2027-01-01T00:00:00Z", never, []api.WindowSpec{{Type: api.Allow, From: "2026-01-01", Until: "2026-01-02"}}},
		{"always denied", "2027-01-01T00:00:00Z", never, []api.WindowSpec{recurring(api.Deny, "@daily", 25*time.Hour, "")}},
		{"a skipped 02:30 opens at 03:30", "2027-03-14T06:00:00Z", "2027-03-14T07:30:00Z", []api.WindowSpec{skipped}},
		{"and is open then", "2027-03-14T07:45:00Z", open, []api.WindowSpec{skipped}},
		{"a skipped freeze still holds", "2027-03-14T07:45:00Z", "2027-03-14T07:50:00Z", []api.WindowSpec{recurring(api.Deny, "30 2 * * *", 20*time.Minute, newYork)}},
		{"02:30 on the autumn night", "2026-11-01T05:00:00Z", "2026-11-01T07:30:00Z", []api.WindowSpec{skipped}},
		{"a repeated 01:30 opens the first time", "2026-11-01T05:35:00Z", open, []api.WindowSpec{repeated}},
		{"and not the second", "2026-11-01T06:35:00Z", "2026-11-02T06:30:00Z", []api.WindowSpec{repeated}},
		{"a freeze across the change", "2026-11-01T12:00:00Z", "2026-11-02T05:00:00Z", []api.WindowSpec{{Type: api.Deny, From: "2026-10-31", Until: "2026-11-02", TimeZone: newYork}}},
	} {
		var windows []*Window
		for _, spec := range tc.specs {
			w, _, err := Parse("w", spec)
			if err != nil {
				t.Fatal(err)
			}
			windows = append(windows, w)
		}
		now, _ := time.Parse(time.RFC3339, tc.now)
		got, verdict := never, Check(windows, now)
		if verdict.Open {
			got = open
		} else if !verdict.Next.IsZero() {
			got = verdict.Next.Format(time.RFC3339)
		}
		if got != tc.want {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

func FuzzTheNextOpeningIsOpen(f *testing.F) {
	for _, schedule := range []string{"30 2 * * *", "*/7 * 1 * MON", ",", "TZ=UTC", "@every 1h", "0 0 29 2 *"} {
		f.Add(schedule, uint32(1_805_000_000))
	}
	f.Fuzz(func(t *testing.T, schedule string, seconds uint32) {
		w, _, err := Parse("w", recurring(api.Allow, schedule, time.Hour, "America/New_York"))
		if err != nil {
			return
		}
		now := time.Unix(int64(seconds), 0)
		if v := Check([]*Window{w}, now); !v.Next.IsZero() && (!v.Next.After(now) || !Check([]*Window{w}, v.Next).Open) {
			t.Errorf("at %s the next opening is %s", now, v.Next)
		}
	})
}
