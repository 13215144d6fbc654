package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/reckon/reckon/events"
)

// Replay calls handle for each event that the log held when it was called, in
// order, and returns the error of handle if there is one. It gives a
// [*DamageError] if an event is missing or altered, and then those that it has
// handed over must not be acted on.
func (l *Log) Replay(ctx context.Context, handle func(events.Event) error) error {
	handle = whole(ctx, l.Blob, handle)
	return l.replay(ctx, func(event events.Event, _ []byte) error { return handle(event) })
}

// ReplayFrom is [Log.Replay] from the event with that sequence on. It may miss damage to those before.
func (l *Log) ReplayFrom(ctx context.Context, first events.Sequence, handle func(events.Event) error) error {
	handle = whole(ctx, l.Blob, handle)
	return l.replayFrom(ctx, first, func(event events.Event, _ []byte) error { return handle(event) })
}

// replay also hands over each event's JSON as it is stored.
func (l *Log) replay(ctx context.Context, handle func(events.Event, []byte) error) (err error) {
	if server := l.store.server; server != nil {
		err = server.scanSkipped(ctx, l.cluster)
	}
	if err == nil {
		err = l.replayFrom(ctx, 1, handle)
	}
	if errors.As(err, new(*DamageError)) {
		l.DropCheckpoints()
	}
	return err
}

func (l *Log) replayFrom(ctx context.Context, first events.Sequence, handle func(events.Event, []byte) error) error {
	found, err := l.events.open(ctx)
	if err != nil {
		return err
	}
	r := &replay{log: l, stream: found, handle: handle, next: uint64(max(first, 1)), last: found.CachedInfo().State.LastSeq}
	// That count may end inside a batch that is being stored. A read waits for the batch.
	if head, err := l.store.getLast(ctx, found, eventSubjects(l.cluster)); err == nil {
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

// fetchSize is that of a batch. A replay holds three at most.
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

	// The next batch is fetched and decoded while the last is being handled.
	fetching, stop := context.WithCancel(ctx)
	batches := make(chan []decoded, 1)
	var fetcher errgroup.Group
	first := r.next
	fetcher.Go(func() error {
		defer close(batches)
		return fetch(fetching, consumer, first, r.last, batches)
	})
	err = r.acceptAll(ctx, batches)
	stop()
	if failure := fetcher.Wait(); err == nil && failure != nil {
		return fmt.Errorf("read the events of %s: %w", r.log.cluster, failure)
	}
	return err
}

// fetch sends the messages from next to last, until one is skipped or none comes.
func fetch(ctx context.Context, consumer jetstream.Consumer, next, last uint64, batches chan<- []decoded) error {
	for skipped := false; next <= last && !skipped; {
		messages, err := consumer.FetchNoWait(int(min(fetchSize, last-next+1)))
		if err != nil {
			return err
		}
		var batch []decoded
		for message := range messages.Messages() {
			metadata, err := message.Metadata()
			if err != nil {
				return err
			}
			if skipped = metadata.Sequence.Stream != next; skipped {
				break
			}
			batch, next = append(batch, decode(message.Data())), next+1
		}
		if len(batch) == 0 {
			return nil
		}
		select {
		case batches <- batch:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// decoded is a message, with the event in it or the reason why there is none.
type decoded struct {
	data  []byte
	event events.Event
	err   error
}

func decode(data []byte) decoded {
	message := decoded{data: data}
	message.err = json.Unmarshal(data, &message.event)
	return message
}

func (r *replay) readOne(ctx context.Context) error {
	message, err := r.log.events.getAt(ctx, r.stream, r.next)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return r.log.events.damage("event %d of %d is missing or unreadable", r.next, r.last)
	}
	if err != nil {
		return fmt.Errorf("read event %d of %s: %w", r.next, r.log.cluster, err)
	}
	return r.accept(ctx, decode(message.Data))
}

func (r *replay) acceptAll(ctx context.Context, batches <-chan []decoded) error {
	for batch := range batches {
		for _, message := range batch {
			if err := r.accept(ctx, message); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replay) accept(ctx context.Context, message decoded) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case message.err != nil:
		return r.log.events.damage("event %d cannot be decoded (%v)", r.next, message.err)
	case uint64(message.event.Sequence) != r.next:
		return r.log.events.damage("event %d is where event %d belongs", message.event.Sequence, r.next)
	}
	r.next++
	return r.handle(message.event, message.data)
}
