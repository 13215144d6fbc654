package main

import (
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/reconciler/client"
)

func TestMomentsTakeZonesAndDays(t *testing.T) {
	fixed, now := time.Date(2026, 1, 2, 7, 29, 0, 0, time.UTC), time.Now()
	for text, want := range map[string]time.Time{
		"2026-01-02 07:29:00Z": fixed, "2026-01-02 09:29:00+02:00": fixed, "2026-01-02 07:29Z": fixed, "2026-01-02 09:29:00 +0200": fixed,
		"2026-01-02 7:29": time.Date(2026, 1, 2, 7, 29, 0, 0, time.Local),
		"7d":              now.Add(-7 * 24 * time.Hour), "1d12h": now.Add(-36 * time.Hour),
		"d": {}, "-1d": {}, "1d-5h": {}, "1d2": {}, "99999999d": {},
	} {
		var m momentFlag
		if err := m.Set(text); (err != nil) != want.IsZero() || m.Time.Sub(want).Abs() > time.Minute {
			t.Errorf("%q gives %s and %v, want %s", text, m.Time, err, want)
		}
	}
}

func TestLatestMomentSaysItsAge(t *testing.T) {
	now := time.Now()
	for age, want := range map[time.Duration]string{4 * time.Second: "4s ago. No later write", time.Hour: "the recording stopped 1h0m0s ago"} {
		if got := describeRewound(client.Rewound{Time: now.Add(-age), Latest: true}, now); !strings.Contains(strings.Join(got, "\n"), want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
