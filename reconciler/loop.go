// Package reconciler is the loop: fold the log, plan, record the intent, act,
// observe, record what was found.
//
// One goroutine owns the state. Observations and actions run beside it and hand their
// results back, and whatever has piled up meanwhile is appended as one batch.
// Nothing is started, answered or reported before the events behind it are in
// the log. If an append fails, the loop drops all that it knows and replays,
// exactly as it would after a crash, so there is one way to recover. It does the
// same, after a longer wait, if it or one of its observations or actions panics.
//
// A round goes over every host: it walks the machines, decides, schedules observations
// and reports. News of etcd, of a control plane or from an operator brings one
// at once. News of plain workers is recorded at once, and decided on at a pace,
// while the slots that they free go to the actions that the last round queued.
// So the work of rounds grows with the fleet, and not with its square.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/status"
)

// ErrStopped is the answer to a request that comes after [Loop.Run] has returned.
var ErrStopped = errors.New("the loop has stopped")

// Options are what a loop works with.
type Options struct {
	Cluster string
	Log     Log
	World   World
	// Bookmarks and Recorder may be nil.
	Bookmarks Bookmarks
	Recorder  Recorder
	// Holder tells a person where the log lies. It is written into claims.
	Holder string
	// Leads is set if other processes share the log. It reports whether this
	// one's lease holds at this very moment, and the loop stops once it does not.
	Leads func() bool
	// LookInterval is how often a host at rest is observed.
	LookInterval time.Duration
	// Pace, times the number of hosts, is how long the news of plain workers may pile up before a round.
	Pace   time.Duration
	Logger zerolog.Logger
	// OnEvent, if set, is told of each event that the loop has appended, in
	// order and on the loop's goroutine.
	OnEvent func(events.Event)
	// OnPanic, if set, is told of each panic that blocks the cluster.
	OnPanic func(*Panic)
}

// Loop keeps one cluster. Its methods are safe for concurrent use.
type Loop struct {
	options Options
	calls   chan *call
	done    chan struct{}
	// pending holds the calls that have been taken, and have yet to be answered.
	pending []*call
	view    atomic.Pointer[view]
	// trouble is why the last epoch ended, until the log is seen to work again.
	trouble string
	// stop ends the run.
	stop context.CancelFunc
	// fencedOthers says that the log has this loop's takeover, so that no earlier leader can append.
	fencedOthers bool
	// checked says that this loop has read all of the log.
	checked bool
}

// view is what the loop shows of itself.
type view struct {
	report    status.Report
	transfers map[events.Sequence]*transfer
}

// call is a request on its way through the loop.
type call struct {
	request Request
	reply   Reply
	err     error
	done    chan struct{}
}

// New returns a loop that does nothing until it is run.
func New(options Options) *Loop {
	l := &Loop{options: options, calls: make(chan *call), done: make(chan struct{})}
	l.view.Store(blankView(options.Cluster))
	return l
}

// blankView is that of a loop which has yet to read its log.
func blankView(cluster string) *view {
	report := status.New(fsm.NewState(cluster), plan.Plan{})
	report.Observing = true
	return &view{report: report}
}

// Run keeps the cluster until ctx or the lease ends, and then returns nil. Actions under way
// stay open in the log, for the next run to settle. It returns an error only
// if the log cannot be trusted. It may be called once.
func (l *Loop) Run(ctx context.Context) error {
	defer close(l.done)
	ctx, l.stop = context.WithCancel(ctx)
	defer l.stop()
	ctx = l.underLease(ctx)
	pause := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, Multiplier: 2, MaxInterval: 5 * time.Second}
	panicPause := newPanicPause()
	for {
		began := time.Now()
		err := contain(func() error { return l.runEpoch(ctx) })
		if time.Since(began) > time.Minute {
			pause.Reset()
		}
		if time.Since(began) > time.Hour {
			panicPause.Reset()
		}
		if bug, ok := errors.AsType[*Panic](err); ok {
			if l.blockAfter(ctx, bug, panicPause.NextBackOff()); ctx.Err() == nil {
				continue
			}
		}
		l.answerCalls(err)
		if ctx.Err() != nil {
			return nil
		}
		if isDamage(err) {
			return err
		}
		if l.trouble == "" {
			l.options.Logger.Error().Err(err).Msg("nothing is done to hosts until the log can be written")
		}
		l.trouble = err.Error()
		report := l.view.Load().report
		report.Trouble = l.trouble
		l.view.Store(&view{report: report})
		l.refuseCalls(ctx, pause.NextBackOff(), err)
	}
}

func (l *Loop) answerCalls(err error) {
	for _, c := range l.pending {
		switch {
		case err != nil && l.options.Leads != nil:
			// An outside NATS may store what it has not acknowledged.
			c.err = fmt.Errorf("%w; reckon events shows whether the request was recorded", err)
		case err != nil:
			c.err = err
		}
		close(c.done)
	}
	l.pending = nil
}

func (l *Loop) refuseCalls(ctx context.Context, duration time.Duration, cause error) {
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	for {
		select {
		case c := <-l.calls:
			c.err = cause
			close(c.done)
		case <-ctx.Done():
			return
		}
	}
}

// Handle carries out a request. Once it returns, the log and [Loop.Report] show it.
func (l *Loop) Handle(ctx context.Context, request Request) (Reply, error) {
	c := &call{request: request, done: make(chan struct{})}
	select {
	case l.calls <- c:
		<-c.done
		return c.reply, c.err
	case <-l.done:
		return Reply{}, ErrStopped
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
}

// Report describes the cluster as of the last round.
func (l *Loop) Report() status.Report {
	current := l.view.Load()
	report := current.report
	report.Running = slices.Clone(report.Running)
	for i, running := range report.Running {
		if transfer := current.transfers[running.Started]; transfer != nil {
			report.Running[i].Done, report.Running[i].Total = transfer.done.Load(), transfer.total.Load()
		}
	}
	return report
}

// leased is a context that checks the loop's lease whenever it is asked whether
// it has ended. A process that was frozen wakes with all of its goroutines
// about to go on, and any of them could be quicker than a timer.
//
// So a command is sent only if the lease held after its expiry was set, which
// is what lets a successor wait out an open action.
type leased struct {
	context.Context
	check func()
}

func (l leased) Done() <-chan struct{} {
	l.check()
	return l.Context.Done()
}

func (l leased) Err() error {
	l.check()
	return l.Context.Err()
}

// underLease binds a context from within [Loop.Run] to the lease, if there is one.
func (l *Loop) underLease(ctx context.Context) context.Context {
	if l.options.Leads == nil {
		return ctx
	}
	return leased{ctx, l.stopUnlessLeading}
}

func (l *Loop) stopUnlessLeading() {
	if !l.options.Leads() {
		l.stop()
	}
}
