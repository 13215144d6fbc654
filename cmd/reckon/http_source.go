package main

import (
	"context"
	"errors"

	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/plan"
)

// webSource implements [web.Source].
type webSource struct{ manager *manager }

func (s webSource) Reports() []plan.Report { return s.manager.reports() }

func (s webSource) ReportAt(ctx context.Context, cluster string, last events.Sequence) (plan.Report, error) {
	stored, err := s.manager.store.Log(ctx, cluster)
	if err != nil {
		return plan.Report{}, err
	}
	return reconciler.Describe(ctx, cluster, logPrefix{stored, last})
}

// logPrefix ends at an event. Unlike [logUpTo] it leaves the rest unread, which the daemon has checked already.
type logPrefix struct {
	reconciler.Log
	last events.Sequence
}

func (l logPrefix) Replay(ctx context.Context, handle func(events.Event) error) error {
	err := l.Log.Replay(ctx, func(event events.Event) error {
		if event.Sequence > l.last {
			return errEnough
		}
		return handle(event)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (s webSource) Follow(ctx context.Context, cluster string, after events.Sequence, handle func(events.Event) error) error {
	stored, err := s.manager.store.Log(ctx, cluster)
	if err != nil {
		return err
	}
	return stored.Follow(ctx, after, handle)
}

func (webSource) Tell(event events.Event) (string, zerolog.Level) {
	told := tell(event)
	return told.text, told.level
}
