package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/events"
)

// Replay calls handle for each event that the log held when it was called, in
// order, and returns the error of handle if there is one. It gives a
// [*DamageError] if an event is missing or altered, and then those that it has
// handed over must not be acted on.
func (l *Log) Replay(ctx context.Context, handle func(events.Event) error) error {
	return l.replay(ctx, func(event events.Event, _ []byte) error { return handle(event) })
}

// replay also hands over each event's JSON as it is stored.
func (l *Log) replay(ctx context.Context, handle func(events.Event, []byte) error) error {
	found, err := l.events.open(ctx)
	if err != nil {
		return err
	}
	r := &replay{log: l, stream: found, handle: handle, next: 1, last: found.CachedInfo().State.LastSeq}
	// That count may end inside a batch that is being stored. A read waits for the batch.
	if head, err := l.events.getLast(ctx, found, eventSubjects(l.cluster)); err == nil {
		r.last = max(r.last, head.Sequence)
	} else if !errors.Is(err, jetstream.ErrMsgNotFound) {
		return fmt.Errorf("read the last event of %s: %w", l.cluster, err)
	}

	for r.next <= r.last {
		if err := r.readMany(ctx); err != nil {
			return err
		}
		if r.next <= r.last {
			if err := r.readOne(ctx); err != nil {
				return err
			}
		}
	}
	if l.store.server == nil && !l.store.shared {
		return nil
	}
	// A writer that died may have stored more than it marked, and the caller will now act on it.
	return l.events.raiseMark(ctx, r.last)
}

type replay struct {
	log        *Log
	stream     jetstream.Stream
	handle     func(events.Event, []byte) error
	next, last uint64
}

// fetchSize bounds the events that a replay holds at once.
const fetchSize = 512

// readMany is the fast way. It stops short, without an error, when its consumer
// skips an event or falls silent: that is how damage looks, but also a consumer
// that expired under a slow handler. readOne tells them apart.
func (r *replay) readMany(ctx context.Context) error {
	config := jetstream.ConsumerConfig{
		DeliverPolicy:     jetstream.DeliverByStartSequencePolicy,
		OptStartSeq:       r.next,
		AckPolicy:         jetstream.AckNonePolicy,
		MemoryStorage:     true, // so that a full disk can be read
		InactiveThreshold: time.Minute,
	}
	consumer, err := ask(ctx, r.log.store, func(ctx context.Context) (jetstream.Consumer, error) { return r.stream.CreateConsumer(ctx, config) })
	if err != nil {
		return fmt.Errorf("read the events of %s: %w", r.log.cluster, err)
	}
	// If this fails, the consumer expires.
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, tryTimeout)
		defer cancel()
		_ = r.stream.DeleteConsumer(ctx, consumer.CachedInfo().Name)
	}()

	for before := uint64(0); before < r.next && r.next <= r.last; {
		before = r.next
		batch, err := consumer.FetchNoWait(int(min(fetchSize, r.last-r.next+1)))
		if err != nil {
			return fmt.Errorf("read the events of %s: %w", r.log.cluster, err)
		}
		for message := range batch.Messages() {
			if metadata, err := message.Metadata(); err != nil || metadata.Sequence.Stream != r.next {
				return err
			}
			if err := r.accept(ctx, message.Data()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replay) readOne(ctx context.Context) error {
	message, err := r.log.events.getAt(ctx, r.stream, r.next)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return r.log.events.damage("event %d of %d is missing or unreadable", r.next, r.last)
	}
	if err != nil {
		return fmt.Errorf("read event %d of %s: %w", r.next, r.log.cluster, err)
	}
	return r.accept(ctx, message.Data)
}

func (r *replay) accept(ctx context.Context, data []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var event events.Event
	if err := json.Unmarshal(data, &event, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		return r.log.events.damage("event %d cannot be decoded (%v)", r.next, err)
	}
	if uint64(event.Sequence) != r.next {
		return r.log.events.damage("event %d is where event %d belongs", event.Sequence, r.next)
	}
	r.next++
	return r.handle(event, data)
}
