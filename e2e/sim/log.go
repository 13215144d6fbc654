package sim

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// memoryLog is a [reconciler.Log] whose appends may be slow, or fail on either side of being stored.
type memoryLog struct {
	sim *sim
	// appending counts the appends that await their answer.
	appending int

	mu     sync.Mutex
	events []events.Event
	blobs  map[string][]byte
}

var errAppend = errors.New("the store does not answer")

func (l *memoryLog) Append(ctx context.Context, batch []events.Event) error {
	refusal, err := park(ctx, l.sim, "append", func(answer func(error)) { l.serve(batch, answer) })
	return errors.Join(refusal, err)
}

func (l *memoryLog) serve(batch []events.Event, answer func(error)) {
	s := l.sim
	fails, crashes := s.chance(s.weather.failedAppend), s.daemon != nil && s.chance(s.weather.crashAtAppend)
	if !fails && !crashes || s.chance(0.6) {
		l.store(batch)
	}
	switch {
	case crashes:
		s.crash()
	case fails:
		s.tell("fault", "an append fails")
		clear(s.told)
		answer(errAppend)
	case s.chance(s.weather.slowAppend):
		l.appending++
		s.after(s.upTo(2*time.Second), func() {
			l.appending--
			answer(nil)
		})
	default:
		answer(nil)
	}
}

func (l *memoryLog) store(batch []events.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, event := range batch {
		l.events = append(l.events, event)
		l.sim.tellEvent(event)
		l.sim.enter(event, l.blobs)
	}
}

func (l *memoryLog) stored() []events.Event {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.events
}

func (l *memoryLog) Replay(_ context.Context, handle func(events.Event) error) error {
	for _, event := range l.stored() {
		if err := handle(event); err != nil {
			return err
		}
	}
	return nil
}

func (l *memoryLog) PutBlob(_ context.Context, content []byte) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	digest := string(fsm.DigestOf(content))
	l.blobs[digest] = content
	return digest, nil
}

func (l *memoryLog) Blob(_ context.Context, digest string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.blobs[digest], nil
}
