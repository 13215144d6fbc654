package notify

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	firstRetry, longestRetry = time.Second, time.Minute
	// maxRefusals is how often an event is offered to a receiver that objects to its content. That takes over 10 minutes,
	// which outlasts a deployment of the receiver, and makes the alert fire.
	maxRefusals = 16
	// briefOutage is how long a host may be out of reach without that being worth a person's attention.
	briefOutage = 30 * time.Second
	// readAheadTime is enough to read the next few events.
	readAheadTime = 250 * time.Millisecond
	// slackInterval keeps to Slack's limit of one message a second for a webhook.
	slackInterval = time.Second
	// saveTimeout is also the longest that storing a position can hold up a stop.
	saveTimeout = 2 * time.Second
)

var (
	errRevised   = errors.New("the receiver's entry has changed")
	errKnown     = errors.New("enough has been read")
	errNotLeader = errors.New("this daemon no longer leads the cluster")
)

// courier takes events to one receiver.
type courier struct {
	notifier *Notifier
	log      *store.Log
	receiver config.Receiver
	logger   zerolog.Logger
	// stop returns once the courier has ended.
	stop func()
	// refused counts the events that were passed over since the receiver last took one. The stored position is still
	// before them, so a receiver that refuses everything, as with the wrong format, loses nothing once its entry is corrected.
	refused int

	mu     sync.Mutex
	status status.Notification
}

func (n *Notifier) startCourier(ctx context.Context, log *store.Log, receiver config.Receiver) *courier {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	c := &courier{
		notifier: n, log: log, receiver: receiver, logger: n.logger.With().Str("receiver", receiver.Name).Logger(),
		status: status.Notification{Name: receiver.Name},
		stop:   func() { cancel(); running.Wait() },
	}
	running.Go(func() {
		for {
			if err := c.follow(ctx); ctx.Err() == nil && !errors.Is(err, errRevised) {
				c.noteWaiting(time.Now())
				c.noteFailure(err)
			}
			if sleep(ctx, logRetryDelay) != nil {
				return
			}
		}
	})
	return c
}

// follow delivers events until it fails. It reads the log from its beginning, to know which problems are open, and what has failed in a run.
func (c *courier) follow(ctx context.Context) error {
	from, err := findStart(ctx, c.log, c.receiver.Name)
	if err != nil {
		return err
	}
	c.refused = 0
	c.update(func(s *status.Notification) { s.WaitingSince, s.Error = time.Time{}, "" })
	open, brief, types := problems{}, problems{}, from.types
	var failures runFailures
	return c.log.Follow(ctx, 0, func(event events.Event) error {
		failures.note(event)
		urgent := open.note(event)
		if event.Sequence <= from.after {
			if event.Sequence == from.after && !from.stored {
				c.save(ctx, event)
			}
			return nil
		}
		// An event is picked by the types of its own time, so that an edit brings up nothing old.
		if event.Type == events.RevisionAccepted {
			spec, err := specOf(ctx, c.log, event)
			if err != nil {
				return err
			}
			receiver, _ := spec.Receiver(c.receiver.Name)
			if types = receiver.Types; event.Sequence > from.end && !reflect.DeepEqual(receiver, c.receiver) {
				return errRevised
			}
		}
		if urgent && !wants(types, event.Type, false) && wants(types, event.Type, true) && c.isOfBriefOutage(ctx, event, brief) {
			return nil
		}
		if !wants(types, event.Type, urgent) {
			return nil
		}
		return c.deliver(ctx, event, failures)
	})
}

// isOfBriefOutage reports whether an event begins or ends one, and keeps those that have begun in the set.
// It waits until that is known, since a blip of the daemon's own link would otherwise send two events for every host.
func (c *courier) isOfBriefOutage(ctx context.Context, event events.Event, brief problems) bool {
	block := blockOf(event)
	if event.Type == events.HostUnblocked {
		return brief.close(func(p problem) bool { return p == block })
	}
	if event.Type != events.HostBlocked || block.reason != "Unreachable" {
		return false
	}
	limit := event.Time.Add(briefOutage)
	ctx, cancel := context.WithTimeout(ctx, min(max(time.Until(limit), readAheadTime), briefOutage))
	defer cancel()
	_ = c.log.Follow(ctx, event.Sequence, func(later events.Event) error { // If in doubt, the event is sent.
		if later.Time.After(limit) {
			return errKnown
		}
		if later.Type == events.HostUnblocked && blockOf(later) == block {
			brief[block] = true
			return errKnown
		}
		return nil
	})
	return brief[block]
}

// deliver returns nil once the receiver has taken the event, or has refused it too often.
func (c *courier) deliver(ctx context.Context, event events.Event, failures runFailures) error {
	c.noteWaiting(event.Time)
	for refusals, wait := 0, firstRetry; ; wait = min(2*wait, longestRetry) {
		if leads := c.notifier.leads; leads != nil && !leads() {
			return errNotLeader
		}
		err := post(ctx, c.receiver, event, failures)
		if err == nil {
			c.save(ctx, event)
			c.noteTaken()
			if c.receiver.Format == config.FormatSlack {
				return c.notifier.sleep(ctx, slackInterval)
			}
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		answer, _ := errors.AsType[answerError](err)
		if answer.refusesEvent() {
			refusals++
			err = fmt.Errorf("event %d: %w", event.Sequence, err)
		}
		c.noteFailure(err)
		if err := c.notifier.sleep(ctx, max(wait, answer.retryAfter)); err != nil {
			return err
		}
		if refusals == maxRefusals {
			c.refused++
			return nil
		}
	}
}

// save outlives ctx, so that an event that was taken just before a stop is not sent again.
func (c *courier) save(ctx context.Context, event events.Event) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if err := c.log.SetPosition(ctx, c.receiver.Name, store.PositionOf(event)); err != nil {
		c.logger.Warn().Err(err).Msg("the receiver's position cannot be stored, so it may get events again")
	}
}

func (c *courier) noteWaiting(since time.Time) {
	c.update(func(s *status.Notification) {
		if s.WaitingSince.IsZero() {
			s.WaitingSince = since
		}
	})
}

func (c *courier) noteFailure(err error) {
	if c.report().Error != err.Error() {
		c.logger.Warn().Err(err).Msg("notifications are not being delivered")
	}
	c.update(func(s *status.Notification) { s.Error = err.Error() })
}

func (c *courier) noteTaken() {
	if c.refused > 0 {
		c.logger.Warn().Int("events", c.refused).Msg("the receiver has taken a later event, so those that it refused are skipped")
	} else if c.report().Error != "" {
		c.logger.Info().Msg("notifications are being delivered again")
	}
	c.update(func(s *status.Notification) {
		s.WaitingSince, s.Error, s.Skipped = time.Time{}, "", s.Skipped+c.refused
	})
	c.refused = 0
}

func (c *courier) update(change func(*status.Notification)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.status)
}

func (c *courier) report() status.Notification {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}
