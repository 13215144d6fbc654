// Package reconciler is the loop: fold the log, plan, record the intent, act,
// look, record what was found.
//
// One goroutine owns the state. Looks and actions run beside it and hand their
// results back, and whatever has piled up meanwhile is appended as one batch.
// Nothing is started, answered or reported before the events behind it are in
// the log. If an append fails, the loop drops all that it knows and replays,
// exactly as it would after a crash, so there is one way to recover.
package reconciler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
	"github.com/reckon/reckon/reconciler/render"
)

// ErrStopped is the answer to a request that comes after [Loop.Run] has returned.
var ErrStopped = errors.New("the loop has stopped")

// Options are what a loop works with.
type Options struct {
	Cluster string
	Log     Log
	World   World
	// Holder tells a person where the log lies. It is written into claims.
	Holder string
	// Leads is set if other processes share the log. It reports whether this
	// one's lease holds at this very moment, and the loop stops once it does not.
	Leads func() bool
	// LookInterval is how often a host at rest is looked at.
	LookInterval time.Duration
	Logger       zerolog.Logger
	// OnEvent, if set, is told of each event that the loop has appended, in
	// order and on the loop's goroutine.
	OnEvent func(events.Event)
}

// Loop keeps one cluster. Its methods are safe for concurrent use.
type Loop struct {
	options Options
	calls   chan *call
	done    chan struct{}
	view    atomic.Pointer[view]
	// trouble is why the last term ended, until the log is seen to work again.
	trouble string
	// stop ends the run.
	stop context.CancelFunc
	// fencedOthers says that the log has this loop's takeover, so that no earlier leader can append.
	fencedOthers bool
}

// view is what the loop shows of itself.
type view struct {
	report    plan.Report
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
	report := plan.NewReport(fsm.NewState(options.Cluster), plan.Plan{})
	report.Looking = true
	l.view.Store(&view{report: report})
	return l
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
	for {
		began := time.Now()
		err := l.runTerm(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if errors.As(err, new(foldError)) || errors.As(err, new(*store.DamageError)) {
			return err
		}
		if l.trouble == "" {
			l.options.Logger.Error().Err(err).Msg("nothing is done to hosts until the log can be written")
		}
		l.trouble = err.Error()
		report := l.view.Load().report
		report.Trouble = l.trouble
		l.view.Store(&view{report: report})
		if time.Since(began) > time.Minute {
			pause.Reset()
		}
		l.refuseCalls(ctx, pause.NextBackOff(), err)
	}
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

// Report describes the cluster as of the last append.
func (l *Loop) Report() plan.Report {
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

// term is the loop's life from one replay to the next.
type term struct {
	*Loop
	*fsm.Draft
	ctx     context.Context
	workers sync.WaitGroup
	// results carries what looks and actions have found, to be run on the loop's goroutine.
	results chan func()

	decision plan.Plan
	// outdated says that the decision must be made again.
	outdated bool
	tookOver bool
	pending  []*call

	watches   map[fsm.HostID]*watch
	transfers map[events.Sequence]*transfer
	unsettled map[events.Sequence]unsettled
}

func (l *Loop) runTerm(ctx context.Context) error {
	state, err := Replay(ctx, l.options.Cluster, l.options.Log)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	t := &term{
		Loop: l, Draft: begin(state), ctx: l.underLease(ctx), results: make(chan func()), outdated: true,
		watches:   map[fsm.HostID]*watch{},
		transfers: map[events.Sequence]*transfer{},
		unsettled: map[events.Sequence]unsettled{},
	}
	defer t.workers.Wait()
	defer cancel()

	if l.options.Leads != nil && !l.fencedOthers {
		t.TakeOver(l.options.Holder)
	}
	t.Doubt()
	t.inheritOpenActions()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		wake, err := t.turn()
		t.answerCalls(err)
		if err != nil {
			return err
		}
		timer.Reset(time.Until(wake))
		if err := t.gather(timer.C); err != nil {
			t.answerCalls(err)
			return err
		}
	}
}

// gather waits for something to happen, and takes in all else that has.
func (t *term) gather(timer <-chan time.Time) error {
	select {
	case result := <-t.results:
		t.Now = time.Now()
		result()
	case c := <-t.calls:
		t.Now = time.Now()
		t.take(c)
	case <-timer:
		t.Now = time.Now()
	case <-t.ctx.Done():
	}
	for t.ctx.Err() == nil {
		select {
		case result := <-t.results:
			result()
		default:
			return nil
		}
	}
	return t.ctx.Err()
}

// spawn runs work beside the loop, and what it returns on the loop.
func (t *term) spawn(work func() (result func())) {
	t.workers.Go(func() {
		select {
		case t.results <- work():
		case <-t.ctx.Done():
		}
	})
}

func (t *term) take(c *call) {
	t.pending, t.outdated = append(t.pending, c), true
	if c.reply, c.err = handle(t.ctx, t.Draft, t.options.Log, c.request); c.err == nil && c.request.Look {
		t.lookSoon(func(*fsm.Host) bool { return true })
	}
}

func (t *term) answerCalls(err error) {
	for _, c := range t.pending {
		switch {
		case err != nil && t.options.Leads != nil:
			// An outside NATS may store what it has not acknowledged.
			c.err = fmt.Errorf("%w; reckon events shows whether the request was recorded", err)
		case err != nil:
			c.err = err
		}
		close(c.done)
	}
	t.pending = nil
}

// turn decides, records and acts, in that order. It returns when the next turn is due.
func (t *term) turn() (time.Time, error) {
	t.closeExpiredActions()
	var started []fsm.OpenAction
	if t.outdated || !t.decision.Wake.IsZero() && !t.Now.Before(t.decision.Wake) {
		started = t.decide()
	}
	batch, err := commit(t.ctx, t.Draft, t.options.Log)
	if err != nil {
		return time.Time{}, err
	}
	t.fencedOthers = true
	// A turn with nothing to append shows nothing, unless every host has had its say.
	if len(batch) > 0 || t.Confirmed() {
		t.trouble = ""
	}
	for _, event := range batch {
		if t.options.OnEvent != nil {
			t.options.OnEvent(event)
		}
	}
	fleet := sync.OnceValue(func() *render.Fleet { return render.NewFleet(t.State) })
	for _, open := range started {
		t.launch(open, fleet)
	}
	wake := earliest(t.startLooks(), t.decision.Wake, t.nextExpiry(), t.Now.Add(t.options.LookInterval))
	t.publish()
	return wake, nil
}

// decide records all that follows from the state, and returns the actions that it opened.
func (t *term) decide() []fsm.OpenAction {
	t.outdated = false
	t.Advance()
	t.decision = plan.Next(t.State, t.Now)
	if len(t.decision.Actions) > 0 && !t.tookOver {
		// Not before now, so that a run with nothing to do leaves the log as it was.
		t.tookOver = true
		// Under a lease the log has a takeover already, and needs another only to say what is still unseen.
		if t.options.Leads == nil || !t.Confirmed() || t.Etcd.Formed() && !t.Etcd.Known() {
			t.TakeOver(t.options.Holder)
			t.decision = plan.Next(t.State, t.Now)
		}
	}
	announce(t.Draft, t.decision)
	open := len(t.Open)
	for _, action := range t.decision.Actions {
		t.Record(&fsm.ActionStarted{Action: action})
	}
	t.Advance()
	return slices.Clone(t.Open[open:])
}

func (t *term) publish() {
	report := plan.NewReport(t.State, t.decision)
	report.Live, report.Looking = true, slices.ContainsFunc(t.Hosts, (*fsm.Host).NeedsLook)
	report.Trouble = t.trouble
	for i, member := range report.Members {
		if w := t.watches[member.Host()]; w != nil {
			report.Members[i].Observed, report.Members[i].DBSize, report.Members[i].DBInUse = w.observed, w.dbSize, w.dbInUse
			report.Looking = report.Looking || w.owed()
		}
	}
	for i, node := range report.Nodes {
		if w := t.watches[node.Host()]; w != nil {
			report.Nodes[i].Observed = w.observed
			report.Looking = report.Looking || w.owed()
		}
	}
	t.view.Store(&view{report, maps.Clone(t.transfers)})
}

// earliest returns the first of the moments that are not zero.
func earliest(moments ...time.Time) time.Time {
	var first time.Time
	for _, moment := range moments {
		if first.IsZero() || !moment.IsZero() && moment.Before(first) {
			first = moment
		}
	}
	return first
}
