package events

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	// ErrNoLog means that the server holds no log for the cluster.
	ErrNoLog = errors.New("no log for this cluster")
	// ErrDamaged means that the next event is missing from the log or cannot be decoded.
	ErrDamaged = errors.New("the log is damaged")
)

// An Option changes what [Subscribe] delivers.
type Option func(*subscription)

// From starts at the event with this sequence, not at the first. To go on where
// an earlier run ended, use [After]: a sequence does not say which log it is of.
// One that lies beyond the end of a log which was restored, imported or adopted
// is taken for a place in the log before, and starts where the two part.
func From(first Sequence) Option {
	return func(s *subscription) { s.next, s.last, s.onlyNew = max(first, 1), bookmark{}, false }
}

// After goes on from an event that was handled earlier, of which it needs the ID,
// the Sequence and the Time. If the log has since been replaced, it starts
// at the first event that the log before did not have up to there.
func After(last Event) Option {
	return func(s *subscription) {
		s.next, s.last, s.onlyNew = last.Sequence+1, bookmarkAt(last.Sequence, last), false
	}
}

// OnlyNew starts after the events that the log already holds.
func OnlyNew() Option {
	return func(s *subscription) { s.last, s.onlyNew = bookmark{}, true }
}

// OnlyTypes skips events of all other types.
func OnlyTypes(types ...Type) Option {
	return func(s *subscription) { s.types = append(s.types, types...) }
}

// Durable has the server remember, under this name, the last event that was
// handled, so that a later subscription goes on from there. [From], [After] and
// [OnlyNew] count only when the name is new. Use a name for one subscription
// at a time. A program that dies while it handles an event gets that event again.
func Durable(name string) Option {
	return func(s *subscription) { s.durable = name }
}

// Subscribe calls handle for each event of a cluster's log, once and in order,
// and waits for more. It starts at the first event unless an option says
// otherwise, and goes on where it was whenever nc reconnects.
//
// If it then finds another log, as after a restore into a new state folder, it
// goes on from where the two part. Sequences may go back there, and [Event.Log] changes.
//
// It returns the error of handle, ctx's when that ends,
// [nats.ErrConnectionClosed] when nc closes, [ErrNoLog] or [ErrDamaged].
// It never returns nil.
func Subscribe(ctx context.Context, nc *nats.Conn, cluster string, handle func(Event) error, options ...Option) error {
	js, err := jetstream.New(nc)
	if err != nil {
		return err
	}
	s := &subscription{js: js, cluster: cluster, handle: handle, next: 1}
	for _, option := range options {
		option(s)
	}

	// Only the first attempt to subscribe fails for good, so that a mistake is
	// reported while a server that has gone away is waited for. It is no mistake if the
	// log is there and a consumer does not answer: in a cluster, word of one takes a moment to spread.
	consumer, err := s.consumer(ctx)
	if err != nil && (!s.found || !errors.Is(err, nats.ErrNoResponders)) {
		return err
	}
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 20*time.Millisecond, 2*time.Second
	for {
		if err == nil {
			pause.Reset()
			err := s.deliver(ctx, consumer)
			if s.discard(ctx, consumer); err != nil {
				return err
			}
		}
		if nc.IsClosed() {
			return nats.ErrConnectionClosed
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause.NextBackOff()):
		}
		if consumer, err = s.consumer(ctx); errors.Is(err, ErrNoLog) {
			return err
		}
	}
}

// requestTimeout bounds each request to the server, whatever the caller's deadline.
const requestTimeout = 10 * time.Second

// batchSize is how many events are asked for at once.
const batchSize = 256

type subscription struct {
	js      jetstream.JetStream
	cluster string
	handle  func(Event) error

	types   []Type
	durable string
	onlyNew bool

	next    Sequence // the event that is due
	last    bookmark // the one before it, once that is known
	started bool     // whether next is settled
	found   bool     // whether the log has been seen to exist
}

// consumer returns a consumer whose first message is the event that is due, or an earlier one.
func (s *subscription) consumer(ctx context.Context) (jetstream.Consumer, error) {
	consumer, err := s.findOrCreateConsumer(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = ErrNoLog
	}
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", s.cluster, err)
	}
	s.started = true
	return consumer, nil
}

func (s *subscription) findOrCreateConsumer(ctx context.Context) (jetstream.Consumer, error) {
	finding, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := s.js.Stream(finding, Stream(s.cluster))
	if err != nil {
		return nil, err
	}
	if s.onlyNew && !s.found {
		s.next = Sequence(stream.CachedInfo().State.LastSeq) + 1
	}
	s.found = true
	var durable jetstream.Consumer
	if s.durable != "" {
		if durable, err = stream.Consumer(finding, s.durable); err != nil && !errors.Is(err, jetstream.ErrConsumerNotFound) {
			return nil, err
		}
	}
	if durable == nil || s.started {
		if err := s.findPlace(ctx, stream); err != nil {
			return nil, err
		}
	}
	if s.durable != "" {
		return s.resumeDurable(ctx, stream, durable)
	}
	creating, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	first := s.next
	if s.last.sequence == 0 {
		// The event before the one that is due becomes the bookmark.
		first = max(first-1, 1)
	}
	return stream.CreateConsumer(creating, ephemeralConsumer(first))
}

// ephemeralConsumer has no filter: types are filtered here and not by the server, which would hide gaps.
func ephemeralConsumer(first Sequence) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: uint64(first),
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, InactiveThreshold: time.Minute,
	}
}

// resumeDurable goes on with the consumer, or makes it if it is nil.
func (s *subscription) resumeDurable(ctx context.Context, stream jetstream.Stream, consumer jetstream.Consumer) (_ jetstream.Consumer, err error) {
	if consumer != nil {
		info := consumer.CachedInfo()
		if due := Sequence(max(info.AckFloor.Stream+1, info.Config.OptStartSeq)); !s.started || due > s.next {
			s.next, s.last = due, bookmark{}
		}
	}
	if before := s.next - 1; s.last.sequence == 0 && before <= Sequence(stream.CachedInfo().State.LastSeq) {
		if err := s.read(ctx, stream, before, before, func(at bookmark, _ Type) { s.last = at }); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if consumer == nil {
		// With more than one event unacknowledged, a redelivery would come out of order.
		return stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: uint64(s.next),
			Durable: s.durable, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: 1,
		})
	}
	if consumer.CachedInfo().NumAckPending > 0 {
		// Otherwise the event in flight comes again only when its acknowledgement times out.
		_, err = stream.ResetConsumer(ctx, s.durable)
	}
	return consumer, err
}

// discard deletes a consumer that is not durable, since a stream has room for only so many.
// If that fails, it expires.
func (s *subscription) discard(ctx context.Context, consumer jetstream.Consumer) {
	if consumer.CachedInfo().Config.Durable != "" || !s.js.Conn().IsConnected() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = s.js.DeleteConsumer(ctx, Stream(s.cluster), consumer.CachedInfo().Name)
}

// deliver hands over the consumer's events. It returns nil when that consumer
// has stopped working, and an error when the subscription must end.
func (s *subscription) deliver(ctx context.Context, consumer jetstream.Consumer) error {
	ctx, stop := untilReconnected(ctx, s.js.Conn())
	defer stop()

	messages, err := consumer.Messages(jetstream.PullMaxMessages(batchSize), jetstream.PullHeartbeat(5*time.Second))
	if err != nil {
		return nil // The caller makes a new consumer.
	}
	defer messages.Stop()

	for first := true; ctx.Err() == nil; first = false {
		message, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return nil // The caller makes a new consumer.
		}
		metadata, err := message.Metadata()
		if err != nil {
			return err
		}
		switch sequence := Sequence(metadata.Sequence.Stream); {
		case sequence > s.next && (first || s.durable != ""):
			return fmt.Errorf("%w: event %d of %s is missing", ErrDamaged, s.next, s.cluster)
		case sequence > s.next:
			return nil // It may have been lost on the way: a new consumer will tell.
		case sequence == s.next:
			if err := s.handleDue(message.Data()); err != nil {
				return err
			}
		case sequence == s.next-1 && s.last.sequence == 0:
			var event Event
			if json.Unmarshal(message.Data(), &event) == nil {
				s.last = bookmarkAt(sequence, event)
			}
		}
		if s.durable != "" && !acknowledge(ctx, message) {
			return nil
		}
	}
	return nil
}

func (s *subscription) handleDue(data []byte) error {
	var event Event
	if err := json.Unmarshal(data, &event); err != nil {
		return fmt.Errorf("%w: event %d of %s: %w", ErrDamaged, s.next, s.cluster, err)
	}
	// A log that was still being imported when the place was found has events to come that were handled.
	if at := bookmarkAt(s.next, event); !s.last.covers(at) {
		if len(s.types) == 0 || slices.Contains(s.types, event.Type) {
			if err := s.handle(event); err != nil {
				return err
			}
		}
		s.last = at
	}
	s.next++
	return nil
}

// acknowledge outlives ctx, so that an event handled just before the end is not handled again.
func acknowledge(ctx context.Context, message jetstream.Msg) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return message.DoubleAck(ctx) == nil
}

// untilReconnected returns a context that ends when nc has connected anew or
// closed. A server that has restarted has forgotten its consumers.
func untilReconnected(ctx context.Context, nc *nats.Conn) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	changed := nc.StatusChanged(nats.CONNECTED, nats.CLOSED)
	go func() {
		defer nc.RemoveStatusListener(changed)
		select {
		case <-changed:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}
