package reconciler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// epoch is the loop's life from one replay to the next.
type epoch struct {
	*Loop
	*fsm.Draft
	ctx     context.Context
	workers sync.WaitGroup
	// results carries what looks and actions have found, to be run on the loop's goroutine.
	results chan func()
	// bug is the panic of an observation or an action, which ends the term.
	bug error

	decision   plan.Plan
	planner    plan.Memory
	relapses   relapses
	retellings retellings
	// outdated says that the decision must be made again, and now.
	outdated    bool
	batchWindow batchWindow
	tookOver    bool
	// bookmark is the last that was left.
	bookmark fsm.Bookmark

	watches   map[fsm.HostID]*watch
	transfers map[events.Sequence]*transfer
	unsettled map[events.Sequence]unsettled
}

func (l *Loop) runEpoch(ctx context.Context) error {
	state, err := Replay(ctx, l.options.Cluster, l.options.Log)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	t := &epoch{
		relapses: relapses{}, retellings: retellings{},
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
	t.recallBookmark()
	t.inheritOpenActions()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		wake, err := t.turn()
		if err != nil {
			return err
		}
		t.answerCalls(nil)
		timer.Reset(time.Until(wake))
		if err := t.gather(timer.C); err != nil {
			return err
		}
	}
}

// gather waits for something to happen, and takes in all else that has.
func (t *epoch) gather(timer <-chan time.Time) error {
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
	for t.ctx.Err() == nil && t.bug == nil {
		select {
		case result := <-t.results:
			// A call may have taken seconds, and an action's expiry counts from when it failed.
			t.Now = time.Now()
			result()
		default:
			return nil
		}
	}
	return cmp.Or(t.bug, t.ctx.Err())
}

// spawn runs work beside the loop, and what it returns on the loop.
func (t *epoch) spawn(work func() (result func())) {
	t.workers.Go(func() {
		var result func()
		if bug := contain(func() error { result = work(); return nil }); bug != nil {
			result = func() { t.bug = bug }
		}
		select {
		case t.results <- result:
		case <-t.ctx.Done():
		}
	})
}

func (t *epoch) take(c *call) {
	t.pending, t.outdated = append(t.pending, c), true
	if c.reply, c.err = handle(t.ctx, t.Draft, t.options.Log, c.request); c.err == nil && c.request.Observe {
		t.observeSoon(func(*fsm.Host) bool { return true })
	}
}

// turn decides, records and acts, in that order. It returns when the next turn is due.
func (t *epoch) turn() (time.Time, error) {
	t.closeExpiredActions()
	var started []fsm.OpenAction
	if !t.roundDue() {
		started = t.startQueued()
	}
	round := t.roundDue()
	if round && (t.outdated || len(t.batchWindow.changed) > 0 || !t.decision.Wake.IsZero() && !t.Now.Before(t.decision.Wake)) {
		started = append(started, t.decide()...)
	}
	batch, err := commit(t.ctx, t.Draft, t.options.Log)
	if err != nil {
		return time.Time{}, err
	}
	t.fencedOthers = true
	// A turn with nothing to append shows nothing, unless every host has had its say.
	if t.trouble != "" && (len(batch) > 0 || t.Confirmed()) {
		t.trouble = ""
	}
	for _, event := range batch {
		if t.options.OnEvent != nil {
			t.options.OnEvent(event)
		}
	}
	for _, open := range started {
		t.launch(open)
	}
	if !round {
		return earliest(t.startUrgentObservations(), t.nextExpiry(), t.batchWindow.ends), nil
	}
	wake := earliest(t.startAllObservations(), t.decision.Wake, t.nextExpiry(), t.Now.Add(t.options.LookInterval))
	t.publish()
	t.beginBatchWindow()
	return wake, nil
}

// decide records all that follows from the state, and returns the actions that it opened.
func (t *epoch) decide() []fsm.OpenAction {
	t.outdated = false
	t.Advance()
	t.decision = t.planner.Next(t.State, t.Now)
	if len(t.decision.Actions) > 0 && !t.tookOver {
		// Not before now, so that a run with nothing to do leaves the log as it was.
		t.tookOver = true
		// Under a lease the log has a takeover already, and needs another only to say what is still unseen.
		if t.options.Leads == nil || !t.Confirmed() || t.Etcd.Formed() && !t.Etcd.Known() {
			t.TakeOver(t.options.Holder)
			t.decision = t.planner.Next(t.State, t.Now)
		}
	}
	announce(t.Draft, t.decision, t.relapses, t.retellings)
	t.decision.Wake = earliest(t.decision.Wake, t.relapses.due(t.Now))
	open := len(t.Open)
	for _, action := range t.decision.Actions {
		t.Record(&fsm.ActionStarted{Action: action})
	}
	t.Advance()
	return slices.Clone(t.Open[open:])
}

func (t *epoch) publish() {
	report := plan.NewReport(t.State, t.decision)
	report.Live, report.Observing = true, slices.ContainsFunc(t.Hosts, (*fsm.Host).NeedsObservation)
	report.Trouble = t.trouble
	for i, member := range report.Members {
		if w := t.watches[member.Host()]; w != nil {
			report.Members[i].Observed, report.Members[i].DBSize, report.Members[i].DBInUse = w.observed, w.dbSize, w.dbInUse
			report.Observing = report.Observing || w.owed()
		}
	}
	for i, node := range report.Nodes {
		if w := t.watches[node.Host()]; w != nil {
			report.Nodes[i].Observed = w.observed
			report.Observing = report.Observing || w.owed()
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
