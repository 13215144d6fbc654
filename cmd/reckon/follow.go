package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/reconciler/plan"
)

func addTimeoutFlag(command *cobra.Command, timeout *time.Duration) {
	command.Flags().DurationVar(timeout, "timeout", 30*time.Minute, "how long to wait; 0 for no limit")
}

// errTimedOut is the cause of a context that --timeout has ended.
var errTimedOut = errors.New("timed out")

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w after %s", errTimedOut, timeout))
}

var errInterrupted = errors.New("interrupted")

// whyEnded is for a message that says what goes on. Of one that wraps a cancellation, only "interrupted" would be printed.
func whyEnded(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.Canceled) && !errors.Is(context.Cause(ctx), errTimedOut) {
		return errInterrupted
	}
	return context.Cause(ctx)
}

// goal says whether an operation has reached its end. An error means that it never will.
type goal func(plan.Report) (bool, error)

var errBlocked = errors.New("only blocks remain; each names its fix")

// converged reports whether fresh looks have left nothing to do.
func converged(report plan.Report) bool {
	return report.Converged && !report.Observing && report.Trouble == "" && len(report.Running)+len(report.Waiting) == 0
}

// unlessStuck gives up on a goal when only blocks remain.
func unlessStuck(reached goal) goal {
	return func(report plan.Report) (bool, error) {
		if done, err := reached(report); done || err != nil || !report.Stuck || report.Observing {
			return done, err
		}
		return false, errBlocked
	}
}

// follow shows what happens after an event of the log, until the goal is
// reached: a live row for each host on a terminal, and plain lines in a pipe.
// It ends with the cluster's status.
func (s *session) follow(ctx context.Context, after uint64, reached goal) (plan.Report, error) {
	a := s.app
	live := &screen{app: a}
	report, err := s.until(ctx, func(report plan.Report) (bool, error) {
		switch {
		case a.output == outputJSON:
		case isTerminal(a.stdout):
			live.draw(viewReport(report))
		case report.Sequence > after:
			after = s.printEvents(ctx, after, report.Sequence)
		}
		return reached(report)
	})
	live.draw("")
	switch {
	case report.Cluster == "":
	case a.output == outputJSON:
		err = errors.Join(err, printJSON(a.stdout, report))
	case isTerminal(a.stdout):
		a.printf("%s", viewReport(report))
	default:
		a.printf("\n%s", viewReport(report))
	}
	if err != nil && ctx.Err() != nil {
		cause, rest := whyEnded(ctx), "run the command again to go on"
		if s.stance == await {
			return report, cause
		}
		if s.byDaemon {
			rest = "the daemon goes on"
		}
		return report, fmt.Errorf("%w; %s", cause, rest)
	}
	return report, err
}

var errEnough = errors.New("enough events")

// printEvents prints those in a range of the log that a person would want to
// see go by, and returns how far it came. What stops it will stop the report too.
func (s *session) printEvents(ctx context.Context, after, last uint64) uint64 {
	log, err := s.log(ctx)
	if err != nil {
		return after
	}
	_ = log.Follow(ctx, events.Sequence(after), func(event events.Event) error {
		if told := tell(event); told.level > zerolog.DebugLevel {
			s.app.printf("%s  %s  %s\n", event.Time.Local().Format("15:04:05.0"), event.Subject, told.text)
		}
		if after = uint64(event.Sequence); after >= last {
			return errEnough
		}
		return nil
	})
	return after
}

// atRest reports whether fresh looks have left nothing that reckon could do by itself.
func atRest(report plan.Report) bool { return converged(report) || report.Stuck && !report.Observing }

// yieldToDaemon lets go of the state folder, which a daemon would need, and waits for one.
func (s *session) yieldToDaemon(ctx context.Context) error {
	if s.stance = await; s.attached() && s.store.Conn().IsConnected() {
		return nil
	}
	return s.connect(ctx)
}

// endOfWatching makes Ctrl-C the ordinary way to end a command that has no end of its own.
func endOfWatching(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return nil
	}
	return fmt.Errorf("stopped watching: %w", err)
}
