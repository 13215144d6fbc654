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
	// known is what a checkpoint, no later than after, knows of the log.
	known *recap
}

// findStart goes on from a receiver's stored position. If this log lacks that event, it starts where the
// log took the place of another. In no case does it start before the revision that added the receiver.
func findStart(ctx context.Context, log *store.Log, name string) (start, error) {
	positions, err := log.Positions(ctx)
	if err != nil {
		return start{}, err
	}
	position := positions[name]
	s, err := findStartAfter(ctx, log, name, position, findRecap(ctx, log, position))
	if err == nil && s.after < s.known.checkpoint.Sequence {
		return findStartAfter(ctx, log, name, position, newRecap())
	}
	return s, err
}

// findStartAfter reads from the last event of a recap on. Its answer holds unless that is before that event.
func findStartAfter(ctx context.Context, log *store.Log, name string, position store.Position, known *recap) (start, error) {
	s := start{known: known}
	var revisions []events.Event
	if known.revision.Sequence > 0 {
		revisions = append(revisions, known.revision)
	}
	err := log.ReplayFrom(ctx, known.checkpoint.Sequence, func(event events.Event) error {
		switch s.end = event.Sequence; {
		case position.Is(event):
			s.after, s.stored = event.Sequence, true
		case event.Type.ReplacesLog() && !s.stored:
			s.after = event.Sequence - 1
		}
		if event.Type == events.RevisionAccepted && event.Sequence > known.checkpoint.Sequence {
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
