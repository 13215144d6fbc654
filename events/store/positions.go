package store

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon/reckon/events"
)

// Position names the last event that a receiver of notifications is done with.
//
// It is no JetStream consumer, since any reader may move or delete one of those.
type Position struct {
	ID string `json:"id"`
	// Time tells the event from one with the same id in an old copy of the log.
	Time time.Time `json:"time"`
}

// PositionOf returns the position just after an event.
func PositionOf(event events.Event) Position { return Position{event.ID, event.Time} }

// Is reports whether the position names this event.
func (p Position) Is(event events.Event) bool { return p.ID == event.ID && p.Time.Equal(event.Time) }

func (l *Log) positionsFile() string { return l.store.folder.path("notified", l.cluster) }

func (l *Log) positionsRecord() record { return record{l.store, "notified." + token(l.cluster)} }

// Positions returns the position of each receiver, by its name.
func (l *Log) Positions(ctx context.Context) (map[string]Position, error) {
	if l.store.shared {
		content, _, err := l.positionsRecord().read(ctx)
		return decodePositions(content), err
	}
	content, err := os.ReadFile(l.positionsFile())
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return decodePositions(content), err
}

// decodePositions takes what is damaged for absent. The worst that comes of that is an event sent twice.
func decodePositions(content []byte) (positions map[string]Position) {
	if json.Unmarshal(content, &positions) != nil || positions == nil {
		return map[string]Position{}
	}
	return positions
}

// SetPosition stores a receiver's position durably, and appends nothing to the log.
// In a state folder, only the process that holds the folder may call it.
func (l *Log) SetPosition(ctx context.Context, receiver string, position Position) error {
	set := func(content []byte) ([]byte, error) {
		positions := decodePositions(content)
		positions[receiver] = position
		return json.Marshal(positions)
	}
	if l.store.shared {
		return l.positionsRecord().update(ctx, set)
	}
	l.store.positions.Lock()
	defer l.store.positions.Unlock()
	path := l.positionsFile()
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		content, err = set(content)
	}
	if err != nil {
		return err
	}
	return writeFile(path, content)
}

// An archive holds the positions, so that what was still to be delivered is delivered
// after an import. That is not worth failing a backup or a restore for.

func (l *Log) exportPositions(ctx context.Context) map[string]Position {
	positions, err := l.Positions(ctx)
	if err != nil {
		l.store.logger.Warn().Err(err).Str("cluster", l.cluster).Msg("the log is exported without the positions of its notifications")
	}
	return positions
}

func (l *Log) importPositions(ctx context.Context, positions map[string]Position) {
	for receiver, position := range positions {
		if err := l.SetPosition(ctx, receiver, position); err != nil {
			l.store.logger.Warn().Err(err).Str("cluster", l.cluster).Msg("the log is imported without the positions of its notifications")
			return
		}
	}
}

// Last returns the latest event of a type that is about the whole cluster, without reading the rest of the log.
func (l *Log) Last(ctx context.Context, t events.Type) (event events.Event, found bool, err error) {
	stream, err := l.events.open(ctx)
	if err != nil {
		return event, false, err
	}
	message, err := l.store.getLast(ctx, stream, events.Event{Source: events.Source(l.cluster), Subject: l.cluster, Type: t}.NATSSubject())
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return event, false, nil
	}
	if err == nil {
		err = json.Unmarshal(message.Data, &event)
	}
	return event, err == nil, err
}
