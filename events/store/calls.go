package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats.go"
)

// A call and its answer are compressed and cut into parts, so that they fit any server's max_payload.
const (
	callPrefix = "reckon-call."
	partHeader = "Reckon-Part"
	lastHeader = "Reckon-Last"

	// Whoever works on a call says so this often, with a message that is no part.
	beatInterval = time.Second
	// On an outside NATS, a caller gives up after so long a silence.
	silenceLimit = 5 * time.Second
)

// Answer has handle answer each call to a lease, or with "" to the holder of
// the state folder, in a goroutine of its own. It goes on until ctx ends.
func (s *Store) Answer(ctx context.Context, to LeaseID, handle func([]byte) []byte) error {
	arriving := map[string]*assembly{}
	subscription, err := s.Conn().Subscribe(callSubject(to), func(part *nats.Msg) {
		call := arriving[part.Reply]
		if call == nil {
			call = &assembly{began: time.Now()}
			arriving[part.Reply] = call
		}
		content, whole, err := call.add(part)
		if whole || err != nil {
			delete(arriving, part.Reply)
		}
		if whole {
			go s.answer(part.Reply, func() []byte { return handle(content) })
		}
		for caller, call := range arriving {
			if time.Since(call.began) > time.Minute {
				delete(arriving, caller)
			}
		}
	})
	if err == nil {
		context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	}
	return err
}

func callSubject(to LeaseID) string {
	if to == "" {
		return callPrefix + "holder"
	}
	return callPrefix + string(to)
}

func (s *Store) answer(inbox string, work func() []byte) {
	result := make(chan []byte, 1)
	go func() { result <- work() }()
	beats := time.NewTicker(beatInterval)
	defer beats.Stop()
	for {
		select {
		case <-beats.C:
			_ = s.Conn().Publish(inbox, nil) // The caller notices the silence.
		case content := <-result:
			if err := s.sendParts(inbox, "", content); err != nil {
				s.logger.Debug().Err(err).Msg("a command could not be answered")
			}
			return
		}
	}
}

// Call sends content to whoever has called [Store.Answer], and returns the
// answer. It gives [ErrNoDaemon] if the call has reached nobody, and
// [ErrNoAnswer] if it may have.
func (s *Store) Call(ctx context.Context, to LeaseID, content []byte) ([]byte, error) {
	inbox := s.Conn().NewInbox()
	parts, err := s.Conn().SubscribeSync(inbox)
	if err == nil {
		defer parts.Unsubscribe() //nolint:errcheck // It fails only if the connection is gone.
		err = s.sendParts(callSubject(to), inbox, content)
	}
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", ErrNoDaemon, err)
	}
	var answer assembly
	for {
		part, err := s.nextPart(ctx, parts)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, nats.ErrNoResponders):
			return nil, ErrNoDaemon
		case err != nil:
			return nil, ErrNoAnswer
		case part.Header.Get(partHeader) == "":
			continue
		}
		if content, whole, err := answer.add(part); err != nil {
			return nil, ErrNoAnswer
		} else if whole {
			return content, nil
		}
	}
}

// nextPart waits for the holder of a state folder however slow it is, since its end would close the connection.
func (s *Store) nextPart(ctx context.Context, parts *nats.Subscription) (*nats.Msg, error) {
	if s.shared {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, silenceLimit)
		defer cancel()
	}
	return parts.NextMsgWithContext(ctx)
}

func (s *Store) sendParts(subject, reply string, content []byte) error {
	parts := slices.Collect(slices.Chunk(s2.Encode(nil, content), chunkSize))
	for i, data := range parts {
		header := nats.Header{partHeader: {strconv.Itoa(i)}, lastHeader: {strconv.Itoa(len(parts) - 1)}}
		if err := s.Conn().PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Header: header, Data: data}); err != nil {
			return err
		}
	}
	return nil
}

// assembly puts parts together.
type assembly struct {
	began time.Time
	parts int
	data  []byte
}

func (a *assembly) add(part *nats.Msg) (content []byte, whole bool, err error) {
	number := part.Header.Get(partHeader)
	if number != strconv.Itoa(a.parts) {
		return nil, false, errors.New("a part is missing")
	}
	a.parts, a.data = a.parts+1, append(a.data, part.Data...)
	if number != part.Header.Get(lastHeader) {
		return nil, false, nil
	}
	content, err = s2.Decode(nil, a.data)
	return content, err == nil, err
}
