package notify

import (
	"context"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

// start is where in the log a receiver goes on.
type start struct {
	// after is the last event that it is not to get.
	after events.Sequence
	// stored says that this is its stored position.
	stored bool
	// types are those that it had there.
	types []string
	// end is the last event that the log had when this was found.
	end events.Sequence
}

// findStart goes on from a receiver's stored position. If this log lacks that event, it starts where the
// log took the place of another. In no case does it start before the revision that added the receiver.
func findStart(ctx context.Context, log *store.Log, name string) (start, error) {
	positions, err := log.Positions(ctx)
	if err != nil {
		return start{}, err
	}
	var s start
	var revisions []events.Event
	err = log.Replay(ctx, func(event events.Event) error {
		switch s.end = event.Sequence; {
		case positions[name].Is(event):
			s.after, s.stored = event.Sequence, true
		case event.Type.ReplacesLog() && !s.stored:
			s.after = event.Sequence - 1
		}
		if event.Type == events.RevisionAccepted {
			revisions = append(revisions, event)
		}
		return nil
	})
	if err != nil {
		return start{}, err
	}
	added := s.end + 1
	for _, revision := range slices.Backward(revisions) {
		spec, err := specOf(ctx, log, revision)
		if err != nil {
			return start{}, err
		}
		receiver, named := spec.Receiver(name)
		if !named {
			break
		}
		if added, s.types = revision.Sequence, receiver.Types; added <= s.after {
			return s, nil
		}
	}
	if added-1 > s.after {
		s.after, s.stored = added-1, false
	}
	return s, nil
}
