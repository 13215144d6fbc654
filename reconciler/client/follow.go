package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/status"
)

// Follow says how a method follows an operation to its end. Such a method returns
// the last report that it saw, even with an error. That is the zero report if it
// failed before it began to follow.
type Follow struct {
	// Timeout is 0 for no limit.
	Timeout time.Duration
	// OnEvent, if set, is called with each event since the operation began.
	OnEvent func(events.Event)
	// OnReport, if set, is called after each poll, whether or not the report has changed.
	OnReport func(status.Report)
}

var (
	errTimedOut    = errors.New("timed out")
	errInterrupted = errors.New("interrupted")
	errBlocked     = errors.New("only blocks remain; each names its fix")
	errScheduled   = errors.New("the rest waits")
	// errDone ends the following of a log.
	errDone = errors.New("no more events are needed")
)

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w after %s", errTimedOut, timeout))
}

// whyEnded never returns context.Canceled, so that callers do not shorten a message that wraps it to "interrupted".
func whyEnded(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) && !errors.Is(context.Cause(ctx), errTimedOut) {
		return errInterrupted
	}
	return context.Cause(ctx)
}

// follow passes on what happens after an event of the log, until the goal is reached.
func (s *session) follow(ctx context.Context, after uint64, reached goal, follow Follow) (status.Report, error) {
	report, err := s.until(ctx, func(report status.Report) (bool, error) {
		if follow.OnEvent != nil && report.Sequence > after {
			after = s.readEvents(ctx, after, report.Sequence, follow.OnEvent)
		}
		if follow.OnReport != nil {
			follow.OnReport(report)
		}
		done, err := reached(report)
		if !done && err == nil && outlasts(ctx, report) {
			err = scheduledFor(report)
		}
		return done, err
	})
	switch {
	case err == nil || ctx.Err() == nil:
		return report, err
	case s.mode == awaitDaemon:
		return report, whyEnded(ctx)
	case s.byDaemon:
		return report, fmt.Errorf("%w; the daemon continues", whyEnded(ctx))
	}
	return report, fmt.Errorf("%w; run the command again to continue", whyEnded(ctx))
}

// outlasts reports whether all that is left to do is scheduled for after the command's time is up.
func outlasts(ctx context.Context, report status.Report) bool {
	deadline, limited := ctx.Deadline()
	return limited && report.Scheduled && !report.Observing && report.Resumes().After(deadline)
}

// firstScheduled returns the wait that ends first, of a report that is scheduled.
func firstScheduled(report status.Report) status.Wait {
	resumes := report.Resumes()
	return report.Waiting[slices.IndexFunc(report.Waiting, func(wait status.Wait) bool { return wait.Until.Equal(resumes) })]
}

// scheduledFor is the error for work that will not start before the command's time is up.
// It has the wait's own words, which tell the time in the window's zone as status and plan do.
func scheduledFor(report status.Report) error {
	scope := "canary"
	if window := report.Window; window != nil && !window.Open && window.Changes.Equal(report.Resumes()) {
		scope = "window"
	}
	return fmt.Errorf("%w for %s, and a running daemon does it then; to go on now: reckon approve %d --only %s",
		errScheduled, firstScheduled(report).For, report.Revision, scope)
}

// readEvents handles a range of the log, and returns how far it came. Whatever stops it will fail the next report too.
func (s *session) readEvents(ctx context.Context, after, last uint64, handle func(events.Event)) uint64 {
	log, err := s.log(ctx)
	if err != nil {
		return after
	}
	_ = log.Follow(ctx, events.Sequence(after), func(event events.Event) error {
		handle(event)
		if after = uint64(event.Sequence); after >= last {
			return errDone
		}
		return nil
	})
	return after
}

// endOfWatching makes cancellation the normal end of a call that has no end of its own.
func endOfWatching(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return nil
	}
	return fmt.Errorf("stopped watching: %w", err)
}
