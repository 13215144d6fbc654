package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/status"
)

// slowReceiver is how far behind a receiver must be for that alone to be worth a warning.
const slowReceiver = 10 * time.Second

func viewNotifications(receivers []status.Notification, now time.Time) (text string) {
	for _, r := range receivers {
		line := "notifications to " + r.Name + " are up to date"
		if r.Error != "" || !r.WaitingSince.IsZero() && now.Sub(r.WaitingSince) > slowReceiver {
			line = styleWarn.Render(fmt.Sprintf("notifications to %s have waited since %s: %s",
				r.Name, r.WaitingSince.Local().Format(time.DateTime), humanize.Printable(cmp.Or(r.Error, "it is still taking earlier events"))))
		}
		if text += line + "\n"; r.Skipped > 0 {
			text += styleWarn.Render(fmt.Sprintf("%s has refused %s for good; the daemon's log says which", r.Name, humanize.Count(r.Skipped, "event"))) + "\n"
		}
	}
	return text
}
