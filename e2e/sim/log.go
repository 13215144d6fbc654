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

var (
	errAppend = errors.New("the store does not answer")
	errFenced = errors.New("the log has another event in that place")
)

// daemonsLog is the log as one daemon reaches it.
type daemonsLog struct {
	*memoryLog
	from *daemon
}

func (l daemonsLog) Append(ctx context.Context, batch []events.Event) error {
	d := l.from
	refusal, err := park(ctx, l.sim, "append", func(answer func(error)) {
		if d == l.sim.daemon && l.sim.chance(l.sim.faultRates.freezeAtAppend) {
			l.sim.freezeNow()
		}
		switch {
		case d == l.sim.daemon:
			l.serve(batch, answer)
		case d.frozen():
			d.inFlight = func() { answer(d.appendLate(batch)) }
		default:
			answer(d.appendLate(batch))
		}
	})
	return errors.Join(refusal, err)
}

// Replay gets a frozen daemon nowhere, and one that has thawed asks for its lease first.
func (l daemonsLog) Replay(ctx context.Context, handle func(events.Event) error) error {
	if l.from.deposed.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	return l.memoryLog.Replay(ctx, handle)
}

func (l *memoryLog) Append(ctx context.Context, batch []events.Event) error {
	refusal, err := park(ctx, l.sim, "append", func(answer func(error)) { l.serve(batch, answer) })
	return errors.Join(refusal, err)
}

func (l *memoryLog) serve(batch []events.Event, answer func(error)) {
	s := l.sim
	if s.overtake(); !l.isNext(batch) {
		s.tell("model", "an append is fenced")
		clear(s.observed)
		answer(errFenced)
		return
	}
	fails, crashes := s.chance(s.faultRates.failedAppend), s.daemon != nil && s.chance(s.faultRates.crashAtAppend)
	if !fails && !crashes || s.chance(0.6) {
		l.store(batch)
	}
	switch {
	case crashes:
		s.crash()
	case fails:
		s.tell("fault", "an append fails")
		clear(s.observed)
		answer(errAppend)
	case s.chance(s.faultRates.slowAppend):
		l.appending++
		s.after(s.upTo(2*time.Second), func() {
			l.appending--
			answer(nil)
		})
	default:
		answer(nil)
	}
}

func (l *memoryLog) isNext(batch []events.Event) bool {
	return int(batch[0].Sequence) == len(l.stored())+1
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
