package reconciler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
)

const (
	// stateSeries names the checkpoints of the state.
	stateSeries = "state"
	// eventsPerHost spaces them out in a large fleet, where one takes as long to make as so many events take to fold.
	eventsPerHost = 8

	// checkDelay lets a start's first observations go ahead of the check of the log.
	checkDelay = time.Second
	// checkRetryDelay is the wait after a check that came to no verdict.
	checkRetryDelay = time.Minute
)

// Replay folds a log. One that lies in a store is folded from its last checkpoint, and gets those that it lacks after that.
func Replay(ctx context.Context, cluster string, log LogReader) (*fsm.State, error) {
	f := newFold(ctx, cluster, log)
	err := f.run(nil)
	return f.State, err
}

// ReplayAll folds every event of a log, and so finds damage that a checkpoint would hide.
func ReplayAll(ctx context.Context, cluster string, log LogReader) (*fsm.State, error) {
	f := newFold(ctx, cluster, log)
	err := log.Replay(ctx, f.apply)
	if stored, ok := log.(*store.Log); ok && isDamage(err) {
		stored.DropCheckpoints()
	}
	return f.State, err
}

// isDamage reports whether an error means that the log cannot be trusted.
func isDamage(err error) bool {
	return errors.As(err, new(foldError)) || errors.As(err, new(*store.DamageError))
}

// fold is one pass over a log.
type fold struct {
	*fsm.Replayer
	ctx context.Context
	log LogReader
	// readError is why the last spec could not be read.
	readError error
	// last is the time of the last event.
	last time.Time
	// resumed says that it began at a checkpoint.
	resumed bool
}

func newFold(ctx context.Context, cluster string, log LogReader) *fold {
	f, reader := &fold{ctx: ctx, log: log}, SpecReader{Log: log}
	f.Replayer = fsm.NewReplayer(cluster, func(digest fsm.Digest) (spec *config.Cluster, _ error) {
		spec, f.readError = reader.Read(ctx, digest)
		return spec, f.readError
	})
	return f
}

func (f *fold) apply(event events.Event) error {
	f.last, f.readError = event.Time, nil
	err := f.Fold(event)
	if err != nil && f.readError == nil {
		return foldError{fmt.Errorf("the log of cluster %s cannot be read: %w", f.State.Cluster, err)}
	}
	return err
}

var errPastMoment = errors.New("the event is after the moment")

// run folds the log to its end or, if until is set, up to the first event that is after that moment.
func (f *fold) run(until *Moment) error {
	apply := func(event events.Event) error {
		if until != nil && until.Compare(event) > 0 {
			return errPastMoment
		}
		return f.apply(event)
	}
	var err error
	if stored, ok := f.log.(*store.Log); ok {
		err = f.runFromCheckpoint(stored, until, apply)
	} else {
		err = f.log.Replay(f.ctx, apply)
	}
	if errors.Is(err, errPastMoment) {
		return nil
	}
	return err
}

func (f *fold) runFromCheckpoint(log *store.Log, until *Moment, apply func(events.Event) error) error {
	series := log.Checkpoints(stateSeries)
	reached := series.Find(f.ctx, func(c store.Checkpoint) bool { return until == nil || until.compareAll(c) <= 0 })
	// If a spec cannot be read, the fold from the beginning says why.
	if f.resumed = reached.Sequence > 0 && f.Resume(reached.Content) == nil; !f.resumed {
		reached = store.Checkpoint{}
	}
	saved := reached.Sequence
	handle := func(event events.Event) (err error) {
		if event.Sequence == saved {
			f.last = event.Time
			return nil
		}
		if err := apply(event); err != nil {
			return err
		}
		if reached.Pass(event); int(event.Sequence-saved) < max(store.CheckpointInterval, eventsPerHost*len(f.State.Hosts)) {
			return nil
		}
		if saved = event.Sequence; log.KeepsCheckpoints() {
			// A state that cannot be encoded is only slower to come by, and fails a test.
			if reached.Content, err = f.Checkpoint(); err == nil {
				series.Save(f.ctx, reached, event)
			}
		}
		return nil
	}
	if !f.resumed && until == nil {
		return log.Replay(f.ctx, handle)
	}
	return log.ReplayFrom(f.ctx, saved, handle)
}

// checkSkipped folds the whole log beside the loop, if that has only ever begun at a checkpoint. Damage ends the epoch.
func (e *epoch) checkSkipped(resumed bool) {
	if e.checked = e.checked || !resumed; e.checked {
		return
	}
	e.spawn(func() func() {
		for delay := checkDelay; ; delay = checkRetryDelay {
			select {
			case <-e.ctx.Done():
				return func() {}
			case <-time.After(delay):
			}
			switch _, err := ReplayAll(e.ctx, e.options.Cluster, e.options.Log); {
			case err == nil:
				e.options.Logger.Debug().Msg("the log is intact before its checkpoint too")
				return func() { e.checked = true }
			case isDamage(err):
				return func() { e.bug = err }
			case e.ctx.Err() == nil:
				e.options.Logger.Warn().Err(err).Msg("the log before its checkpoint has not been checked yet")
			}
		}
	})
}
