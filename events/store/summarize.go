package store

import (
	"bytes"
	"context"
	"encoding/gob"

	"github.com/reckon/reckon/events"
)

// Summarize returns what note makes of every event of a log, beginning with the zero T. It reads only the
// events after the one checkpoint that it keeps under the name. That is a gob, so all fields of T must be exported.
func Summarize[T any](ctx context.Context, l *Log, name string, note func(*T, events.Event)) (T, error) {
	series := Series{l, name, 1}
	from, summary := series.Find(ctx, nil), new(T)
	if gob.NewDecoder(bytes.NewReader(from.Content)).Decode(summary) != nil {
		from, summary = Checkpoint{}, new(T)
	}
	reached, last := from, events.Event{}
	err := l.ReplayFrom(ctx, from.Sequence+1, func(event events.Event) error {
		note(summary, event)
		reached.Pass(event)
		last = event
		return nil
	})
	if err == nil && reached.Sequence-from.Sequence >= CheckpointInterval && l.KeepsCheckpoints() {
		var content bytes.Buffer
		if err = gob.NewEncoder(&content).Encode(summary); err == nil {
			reached.Content = content.Bytes()
			series.Save(ctx, reached, last)
		}
	}
	return *summary, err
}
