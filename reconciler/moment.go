package reconciler

import (
	"cmp"
	"context"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

// Moment is a position in a log: a time or, if that is zero, an event's sequence.
type Moment struct {
	Sequence events.Sequence
	Time     time.Time
}

// Compare returns -1, 0 or +1 as the event is before, at or after the moment.
// A time in whole seconds stands for all of that second, as times are printed.
func (m Moment) Compare(event events.Event) int {
	switch {
	case m.Time.IsZero():
		return cmp.Compare(event.Sequence, m.Sequence)
	case m.Time.Nanosecond() == 0:
		return event.Time.Truncate(time.Second).Compare(m.Time)
	}
	return event.Time.Compare(m.Time)
}

// compareAll returns the most that [Moment.Compare] gives for any event up to a checkpoint, in whatever order their times are.
func (m Moment) compareAll(c store.Checkpoint) int {
	return m.Compare(events.Event{Sequence: c.Sequence, Time: c.Latest})
}

// Skip returns how many of a log's first events are known to be before the moment. Later ones may be too.
func (m Moment) Skip(ctx context.Context, log *store.Log) events.Sequence {
	if m.Time.IsZero() {
		return max(m.Sequence, 1) - 1
	}
	return log.Checkpoints(stateSeries).Find(ctx, func(c store.Checkpoint) bool { return m.compareAll(c) < 0 }).Sequence
}
