// Package notify sends a cluster's events to the receivers that its file names.
//
// Each receiver has a goroutine that reads the log by itself, so a slow one delays neither
// the loop nor another receiver, and its backlog takes no memory. It gets one event at a time,
// in the log's order. Its position is stored after it has taken an event, so a crash or a
// takeover in between sends that event again. Nothing here appends to the log.
//
// No error of this package holds any part of a URL, a header's value or a receiver's answer.
package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// rereadInterval bounds how long a revision goes unnoticed if [Notifier.Notice] was not told of it.
	rereadInterval = time.Minute
	// logRetryDelay is the wait after the log could not be read.
	logRetryDelay = 5 * time.Second
)

// Notifier delivers one cluster's events. It is safe for concurrent use.
type Notifier struct {
	leads   func() bool
	logger  zerolog.Logger
	revised chan struct{}
	// sleep is [sleep], except in tests.
	sleep func(context.Context, time.Duration) error

	mu       sync.Mutex
	couriers map[string]*courier
}

// New returns a notifier that sends only while leads, if it is not nil, reports true.
func New(leads func() bool, logger zerolog.Logger) *Notifier {
	return &Notifier{leads: leads, logger: logger, revised: make(chan struct{}, 1), sleep: sleep}
}

// Notice takes in an event that has been appended. It never waits.
func (n *Notifier) Notice(event events.Event) {
	if event.Type == events.RevisionAccepted {
		select {
		case n.revised <- struct{}{}:
		default:
		}
	}
}

// Run serves the receivers of the revision in force. It returns when ctx has ended, and nothing is being sent any more.
func (n *Notifier) Run(ctx context.Context, log *store.Log) {
	defer n.serve(ctx, log, nil)
	var served string
	for ctx.Err() == nil {
		wait := rereadInterval
		event, found, err := log.Last(ctx, events.RevisionAccepted)
		if found && event.ID != served {
			var spec *config.Cluster
			if spec, err = specOf(ctx, log, event); err == nil {
				served = event.ID
				n.serve(ctx, log, spec.Notifications)
			}
		}
		if err != nil {
			// The loop reads the same log, and reports what is wrong with it.
			n.logger.Debug().Err(err).Msg("the receivers of notifications cannot be read")
			wait = logRetryDelay
		}
		select {
		case <-ctx.Done():
		case <-n.revised:
		case <-time.After(wait):
		}
	}
}

// serve leaves one courier running for each receiver. One whose entry has changed starts again from its stored position.
func (n *Notifier) serve(ctx context.Context, log *store.Log, receivers []config.Receiver) {
	// Only Run's goroutine replaces the map, and nothing changes it.
	before, next := n.couriers, map[string]*courier{}
	for _, receiver := range receivers {
		if c := before[receiver.Name]; c != nil && reflect.DeepEqual(c.receiver, receiver) {
			next[receiver.Name] = c
		}
	}
	for name, c := range before {
		if next[name] == nil {
			c.stop()
		}
	}
	for _, receiver := range receivers {
		if next[receiver.Name] == nil {
			next[receiver.Name] = n.startCourier(ctx, log, receiver)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.couriers = next
}

// Report describes each receiver, sorted by name.
func (n *Notifier) Report() (report []status.Notification) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(n.couriers)) {
		report = append(report, n.couriers[name].report())
	}
	return report
}

// specOf returns the spec that a revision.accepted names, with no more than its receivers.
func specOf(ctx context.Context, log *store.Log, event events.Event) (*config.Cluster, error) {
	var record fsm.RevisionRecord
	if err := json.Unmarshal(event.Data, &record); err != nil {
		return nil, fmt.Errorf("decode event %d: %w", event.Sequence, err)
	}
	stored, err := log.Blob(ctx, string(cmp.Or(record.Stored, record.Digest)))
	if err != nil {
		return nil, err
	}
	var spec struct {
		Notifications []config.Receiver `json:"notifications"`
	}
	if err := json.Unmarshal(stored, &spec); err != nil {
		return nil, fmt.Errorf("decode revision %d: %w", record.Number, err)
	}
	return &config.Cluster{Notifications: spec.Notifications}, nil
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err()
}
