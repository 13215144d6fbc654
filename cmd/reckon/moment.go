package main

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/reckon/reckon/events"
)

const momentForms = "an event's sequence, a time (2026-01-31T14:00:00Z, or local as \"2026-01-31 14:00\"), or a duration ago (15m)"

// moment is a flag that names a place in a log.
type moment struct {
	text     string
	sequence events.Sequence
	time     time.Time
}

func (m *moment) String() string { return m.text }
func (*moment) Type() string     { return "moment" }
func (m *moment) given() bool    { return m.text != "" }

func (m *moment) Set(text string) error {
	*m = moment{text: text}
	if number, err := strconv.ParseUint(text, 10, 64); err == nil {
		m.sequence = events.Sequence(number)
		return nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		m.time = time.Now().Add(-ago)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if parsed, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			m.time = parsed
			return nil
		}
	}
	return fmt.Errorf("%q is not a moment; give %s", text, momentForms)
}

// compare returns -1, 0 or +1 as the event is before, at or after the moment.
// A time in whole seconds stands for all of that second, as times are printed.
func (m *moment) compare(event events.Event) int {
	switch {
	case m.time.IsZero():
		return cmp.Compare(event.Sequence, m.sequence)
	case m.time.Nanosecond() == 0:
		return event.Time.Truncate(time.Second).Compare(m.time)
	}
	return event.Time.Compare(m.time)
}
