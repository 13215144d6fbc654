package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/events"
)

// Log is one cluster's events, with the blobs and keys that they refer to.
type Log struct {
	store   *Store
	cluster string

	events, blobs, keys, plain stream
}

// Cluster returns the name of the cluster.
func (l *Log) Cluster() string { return l.cluster }

func (s *Store) newLog(marksDir, cluster string) *Log {
	of := func(k kind) stream {
		var m mark = fileMark(s.folder.path(marksDir, cluster, k.name))
		if s.shared {
			m = recordMark{record{s, "mark." + token(cluster) + "." + k.name}}
		}
		return stream{store: s, kind: k, cluster: cluster, mark: m}
	}
	return &Log{store: s, cluster: cluster, events: of(eventsKind), blobs: of(blobsKind), keys: of(keysKind), plain: of(plainKind)}
}

func (l *Log) streams() []stream { return []stream{l.events, l.blobs, l.keys} }

// Append adds events, whose sequences must go on from the log's last. Each
// 1,000 of them are stored whole or not at all. Appending again a batch that is
// stored already succeeds and adds nothing.
//
// It gives [ErrFenced] if the log holds other events in their place or ends
// before it, and [ErrFull] if there is no room. After any error, [Log.Replay]
// tells what was stored. Once a batch is sent to the embedded server, its
// outcome is awaited even if ctx ends.
func (l *Log) Append(ctx context.Context, batch []events.Event) error {
	messages := make([]*nats.Msg, len(batch))
	for i, event := range batch {
		if err := checkEvent(event, l.cluster, max(batch[0].Sequence, 1)+events.Sequence(i)); err != nil {
			return err
		}
		data, err := l.encode(ctx, event)
		if err != nil {
			return fmt.Errorf("encode event %d: %w", event.Sequence, err)
		}
		messages[i] = l.message(event, data)
	}
	stored := 0
	for part := range slices.Chunk(messages, maxBatch) {
		if err := l.appendAt(ctx, batch[stored].Sequence, part); err != nil {
			return err
		}
		stored += len(part)
	}
	return nil
}

// checkEvent reports why an event cannot take that place in a cluster's log.
func checkEvent(event events.Event, cluster string, place events.Sequence) error {
	subject := event.NATSSubject()
	tokens := strings.Split(subject, ".")
	switch {
	case event.Sequence != place:
		return fmt.Errorf("event %d is where event %d belongs", event.Sequence, place)
	case event.Source != events.Source(cluster):
		return fmt.Errorf("event %d is from %q, not from %q", place, event.Source, events.Source(cluster))
	case slices.Contains(tokens, "") || strings.ContainsAny(subject, "*> \t\r\n"):
		return fmt.Errorf("event %d has the malformed subject %q", place, subject)
	}
	return nil
}

func (l *Log) message(event events.Event, data []byte) *nats.Msg {
	subject := eventsKind.subjectPrefix + strings.TrimPrefix(event.NATSSubject(), "reckon")
	return newMessage(subject, "application/cloudevents+json", data)
}

// appendAt stores one atomic batch, whose first event has the sequence first.
func (l *Log) appendAt(ctx context.Context, first events.Sequence, messages []*nats.Msg) error {
	messages[0].Header.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(uint64(first-1), 10))
	failure := l.events.writeUnless(ctx, messages, func(found jetstream.Stream) (bool, error) {
		return found.CachedInfo().State.LastSeq != uint64(first-1), nil
	})
	if failure == nil || errors.Is(failure, ErrFull) || errors.Is(failure, ErrUnavailable) {
		return failure
	}

	// The acknowledgement may have been lost: this one, or that of an earlier try.
	last := uint64(first) + uint64(len(messages)) - 1
	found, err := l.events.open(ctx)
	if err != nil {
		return err
	}
	stored, err := l.events.getAt(ctx, found, last)
	switch {
	case err == nil && bytes.Equal(stored.Data, messages[len(messages)-1].Data):
		return l.events.raiseMark(ctx, last)
	case err != nil && !errors.Is(err, jetstream.ErrMsgNotFound):
		return err
	case errors.Is(failure, errConflict):
		return fmt.Errorf("%w of %s: it ends at event %d, not %d", ErrFenced, l.cluster, found.CachedInfo().State.LastSeq, first-1)
	}
	return failure
}

// Length returns how many events the log holds.
func (l *Log) Length(ctx context.Context) (events.Sequence, error) {
	found, err := l.events.open(ctx)
	if err != nil {
		return 0, err
	}
	return events.Sequence(found.CachedInfo().State.LastSeq), nil
}

// Follow calls handle for each event later than after, in order, and waits for
// more. It returns the error of handle, ctx's when that ends, or
// [nats.ErrConnectionClosed] when the connection is gone.
func (l *Log) Follow(ctx context.Context, after events.Sequence, handle func(events.Event) error) error {
	return l.FollowFrom(ctx, events.From(after+1), handle)
}

// FollowFrom is [Log.Follow] from the place that an option of [events.Subscribe] names.
func (l *Log) FollowFrom(ctx context.Context, place events.Option, handle func(events.Event) error) error {
	if _, err := l.events.open(ctx); err != nil {
		return err
	}
	err := events.Subscribe(ctx, l.store.Conn(), l.cluster, whole(ctx, l.Blob, handle), place)
	if errors.Is(err, events.ErrDamaged) || errors.Is(err, events.ErrNoLog) {
		return l.events.damage("%s", strings.TrimPrefix(err.Error(), events.ErrDamaged.Error()+": "))
	}
	return err
}
