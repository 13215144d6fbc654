package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// maxBatch is the most messages that JetStream takes as one atomic batch.
const maxBatch = 1000

// errConflict means that the stream was not as the first message's headers expected.
var errConflict = errors.New("the stream is not as expected")

func newMessage(subject, contentType string, data []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{"Content-Type": {contentType}}, Data: data}
}

// write stores up to maxBatch messages, all or none, and raises the mark.
func (s stream) write(ctx context.Context, messages []*nats.Msg) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if s.store.shared {
		return s.writeShared(ctx, messages)
	}
	size := 0
	for _, message := range messages {
		size += message.Size()
	}
	// A batch is written twice: first to a staging file.
	if err := s.store.folder.checkRoom(2 * size); err != nil {
		return err
	}

	// A write that was abandoned could land after its writer had looked and found it missing.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.store.ackTimeout)
	defer cancel()
	last, err := s.supervisedPublish(ctx, messages)
	switch {
	case err == nil:
		return s.raiseMark(ctx, last)
	case isConflict(err):
		return errConflict
	}
	if full := s.store.folder.checkRoom(2 * size); errors.Is(full, ErrFull) {
		return full
	}
	return fmt.Errorf("write to the %s of %s: %w", s.kind.name, s.cluster, explainFull(string(s.store.folder), err))
}

func isConflict(err error) bool {
	return hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// writeShared may send the messages more than once, and may leave them to land
// later. Each write names the place that it expects, so neither can do harm.
func (s stream) writeShared(ctx context.Context, messages []*nats.Msg) error {
	publish := func(ctx context.Context) (uint64, error) { return s.publish(ctx, messages) }
	last, err := ask(ctx, s.store, publish)
	for isAtLimit(err) {
		if err = s.raiseLimit(ctx); err == nil {
			last, err = ask(ctx, s.store, publish)
		}
	}
	switch {
	case err == nil:
		return s.raiseMark(ctx, last)
	case isConflict(err):
		return errConflict
	}
	return fmt.Errorf("write to the %s of %s: %w", s.kind.name, s.cluster, explainLimit(err))
}

// supervisedPublish stops waiting for an embedded server that has failed, and
// fails one that does not answer. Its restart settles whether the write landed.
func (s stream) supervisedPublish(ctx context.Context, messages []*nats.Msg) (uint64, error) {
	if s.store.server == nil {
		return s.publish(ctx, messages)
	}
	server, err := s.store.server.restartIfFailed(ctx)
	// If the restart has used up the time, that is no fault of the new server's.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(server.healthy, cancel)()

	last, err := s.publish(ctx, messages)
	if err != nil && ctx.Err() != nil {
		server.fail(err)
		return 0, context.Cause(server.healthy)
	}
	return last, err
}

// publish returns the sequence of the last message.
func (s stream) publish(ctx context.Context, messages []*nats.Msg) (uint64, error) {
	last := messages[len(messages)-1]
	// A batch of one would cost more than ten plain writes.
	if len(messages) > 1 {
		id := rand.Text()
		for i, message := range messages {
			message.Header.Set("Nats-Batch-Id", id)
			message.Header.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		}
		last.Header.Set("Nats-Batch-Commit", "1")
	}
	// The answer to the last speaks for them all.
	for _, message := range messages[:len(messages)-1] {
		if err := s.js().Conn().PublishMsg(message); err != nil {
			return 0, err
		}
	}
	ack, err := s.js().PublishMsg(ctx, last, jetstream.WithRetryAttempts(0))
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// writeOnce stores a message unless its subject has one, which gives errConflict.
func (s stream) writeOnce(ctx context.Context, message *nats.Msg) error {
	message.Header.Set(jetstream.ExpectedLastSubjSeqHeader, "0")
	return s.writeUnless(ctx, []*nats.Msg{message}, func(found jetstream.Stream) (bool, error) {
		there, err := s.get(ctx, found, strings.TrimPrefix(message.Subject, s.subject("")))
		return there != nil, err
	})
}

// writeUnless gives errConflict only once the place is seen to be taken. Clustered
// NATS also reports a conflict with a write that is merely proposed, as an earlier try may be, and may yet drop that.
func (s stream) writeUnless(ctx context.Context, messages []*nats.Msg, taken func(jetstream.Stream) (bool, error)) error {
	began := time.Now()
	return await(ctx, func() (bool, error) {
		failure := s.write(ctx, messages)
		if !s.store.shared || !errors.Is(failure, errConflict) {
			return true, failure
		}
		found, err := s.open(ctx)
		if err != nil {
			return false, err
		}
		if isTaken, err := taken(found); isTaken || err != nil {
			return true, cmp.Or(err, failure)
		}
		if time.Since(began) > s.store.retryTime {
			return false, s.store.unavailable(errors.New("an earlier write is neither stored nor dropped"))
		}
		return false, nil
	})
}

// markAll raises the mark over all that the stream holds. A writer that died
// may have stored more than it marked, and that is now to be relied on.
func (s stream) markAll(ctx context.Context) error {
	found, err := s.open(ctx)
	if err != nil {
		return err
	}
	return s.raiseMark(ctx, found.CachedInfo().State.LastSeq)
}
