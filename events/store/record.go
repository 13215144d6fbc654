package store

import (
	"context"
	"errors"
	"strconv"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	rosterStream = "reckon_roster"
	rosterPrefix = "reckon-roster."
)

// record is a small value in an outside NATS that is replaced as a whole.
//
// It is no entry of a key-value bucket, since any replica may answer a read of
// one of those, and a mark that seems to be missing counts as damage.
type record struct {
	store *Store
	name  string
}

// read returns nil and 0 for a record that was never written.
func (r record) read(ctx context.Context) (content []byte, version uint64, err error) {
	found, err := r.store.handle(ctx, rosterStream)
	var message *jetstream.RawStreamMsg
	if err == nil {
		message, err = r.store.getLast(ctx, found, rosterPrefix+r.name)
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	return message.Data, message.Sequence, nil
}

// update replaces the record with what edit makes of it, unless that is nil. It
// begins again if another writer comes between, so edit may see its own result.
func (r record) update(ctx context.Context, edit func(content []byte) ([]byte, error)) error {
	return await(ctx, func() (bool, error) {
		content, version, err := r.read(ctx)
		if err == nil {
			content, err = edit(content)
		}
		if err != nil || content == nil {
			return true, err
		}
		message := newMessage(rosterPrefix+r.name, "text/plain", content)
		message.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(version, 10))
		_, err = ask(ctx, r.store, func(ctx context.Context) (*jetstream.PubAck, error) {
			return r.store.js[accountEvents].PublishMsg(ctx, message, jetstream.WithRetryAttempts(0))
		})
		if isConflict(err) {
			return false, nil
		}
		return true, err
	})
}

// handle returns a stream to make requests of. What it says of the stream's state is old.
func (s *Store) handle(ctx context.Context, name string) (jetstream.Stream, error) {
	s.mu.Lock()
	found := s.handles[name]
	s.mu.Unlock()
	if found != nil {
		return found, nil
	}
	found, err := s.find(ctx, accountEvents, name)
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.handles[name] = found
	}
	return found, err
}

// recordMark is a [mark] in an outside NATS.
type recordMark struct{ record }

func (m recordMark) String() string { return rosterPrefix + m.name + " in the stream " + rosterStream }

func (m recordMark) create(ctx context.Context) error {
	return m.update(ctx, func([]byte) ([]byte, error) { return encodeMark(0), nil })
}

func (m recordMark) read(ctx context.Context) (uint64, error) {
	line, _, err := m.record.read(ctx)
	if err != nil {
		return 0, err
	}
	return decodeMark(line)
}

func (m recordMark) raise(ctx context.Context, count uint64) error {
	return m.update(ctx, func(line []byte) ([]byte, error) {
		if found, err := decodeMark(line); err != nil || count <= found {
			return nil, err
		}
		return encodeMark(count), nil
	})
}
