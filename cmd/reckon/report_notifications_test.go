package main

import (
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/reconciler/status"
)

func TestStatusShowsReceiversThatFailOrLag(t *testing.T) {
	now := time.Now()
	for want, receiver := range map[string]status.Notification{
		"are up to date":               {WaitingSince: now},
		"still taking earlier events":  {WaitingSince: now.Add(-time.Minute)},
		": it answers 503":             {WaitingSince: now, Error: "it answers 503"},
		"has refused 1 event for good": {Skipped: 1},
	} {
		if got := viewNotifications([]status.Notification{receiver}, now); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
