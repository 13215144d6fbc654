package events

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A restore, an import or an adoption can put another log in the place of the one
// that a subscriber was reading. The two share some first events, or none, and
// from there on the same sequences stand for other events.

// bookmark is an event that a subscriber has come past.
type bookmark struct {
	log      string
	sequence Sequence
	time     time.Time
}

func bookmarkAt(sequence Sequence, event Event) bookmark {
	return bookmark{event.Log(), sequence, event.Time}
}

// covers reports whether whoever has come past b has come past the other too. An old
// copy of a state folder goes on under the same id, so there only the time tells.
func (b bookmark) covers(other bookmark) bool {
	return other.log == b.log && other.sequence <= b.sequence && !other.time.After(b.time)
}

// findPlace moves the subscription back to the first event that it has not had, if the log is no longer the one that it was reading.
func (s *subscription) findPlace(ctx context.Context, stream jetstream.Stream) error {
	end := Sequence(stream.CachedInfo().State.LastSeq)
	if s.last.sequence == 0 {
		return s.checkStart(ctx, stream, end)
	}
	var shared Sequence
	note := func(at bookmark, _ Type) {
		if s.last.covers(at) {
			shared = at.sequence
		}
	}
	// The log is nearly always the same, which this one event shows.
	last := min(s.last.sequence, end)
	err := s.read(ctx, stream, last, last, note)
	if err == nil && shared == 0 {
		err = s.read(ctx, stream, 1, last, note)
	}
	if err == nil {
		s.next = shared + 1
	}
	return err
}

// checkStart takes a bare sequence beyond the end of a log that has replaced another for a place
// in that other, and starts where the two part.
func (s *subscription) checkStart(ctx context.Context, stream jetstream.Stream, end Sequence) error {
	if s.next <= end+1 {
		return nil
	}
	var firstOfLog bookmark
	var parting Sequence
	err := s.read(ctx, stream, 1, end, func(at bookmark, kind Type) {
		if at.log != firstOfLog.log {
			firstOfLog = at
		}
		if parting == 0 && kind.ReplacesLog() {
			parting = firstOfLog.sequence
		}
	})
	if err == nil {
		s.next = cmp.Or(parting, s.next)
	}
	return err
}

// read visits a range of the log. It uses a consumer, which is all that a subscriber can count on being allowed.
func (s *subscription) read(ctx context.Context, stream jetstream.Stream, first, last Sequence, visit func(bookmark, Type)) error {
	if last == 0 {
		return nil
	}
	creating, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := stream.CreateConsumer(creating, ephemeralConsumer(first))
	if err != nil {
		return err
	}
	defer s.discard(ctx, consumer)
	for next := first; next <= last; {
		batch, err := consumer.Fetch(int(min(last-next+1, batchSize)), jetstream.FetchMaxWait(requestTimeout))
		if err != nil {
			return err
		}
		asked := next
		for message := range batch.Messages() {
			metadata, err := message.Metadata()
			if err != nil {
				return err
			}
			sequence := Sequence(metadata.Sequence.Stream)
			var event Event
			// Damage is reported when the subscription comes to it.
			if next = sequence + 1; json.Unmarshal(message.Data(), &event) == nil {
				visit(bookmarkAt(sequence, event), event.Type)
			}
		}
		if next == asked || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), batch.Error(), nats.ErrTimeout)
		}
	}
	return nil
}

// Log returns the id of the log that recorded the event. A restore into a new state
// folder, an import and an adoption each begin a new one, which may use sequences again.
func (e Event) Log() string {
	return e.ID[:max(strings.LastIndexByte(e.ID, '-'), 0)]
}

// ReplacesLog reports whether an event of this type says that its log may have taken the place of another.
func (t Type) ReplacesLog() bool { return t == ClusterImported || t == ClusterAdopting }
