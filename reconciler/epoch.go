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
	"github.com/reckon/reckon/reconciler/status"
)

// epoch is the loop's life from one replay to the next.
type epoch struct {
	*Loop
	*fsm.Draft
	ctx     context.Context
	workers sync.WaitGroup
	// results carries what observations and actions have found, to be run on the loop's goroutine.
	results chan func()
	// bug is the panic of an observation or an action, or damage to the log. It ends the epoch.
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
	// recording is the call of the recorder that is running, and recorded what that last said can be restored.
	recording *recording
	recorded  *status.Recording

	watches   map[fsm.HostID]*watch
	transfers map[events.Sequence]*transfer
	unsettled map[events.Sequence]unsettled
}

func (l *Loop) runEpoch(ctx context.Context) error {
	folded := newFold(ctx, l.options.Cluster, l.options.Log)
	if err := folded.run(nil); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	e := &epoch{
		relapses: relapses{}, retellings: retellings{},
		Loop: l, Draft: begin(folded.State), ctx: l.underLease(ctx), results: make(chan func()), outdated: true,
		watches:   map[fsm.HostID]*watch{},
		transfers: map[events.Sequence]*transfer{},
		unsettled: map[events.Sequence]unsettled{},
	}
	defer e.workers.Wait()
	defer cancel()

	if l.options.Leads != nil && !l.fencedOthers {
		e.TakeOver(l.options.Holder)
	}
	e.Doubt()
	e.recallBookmark()
	e.inheritOpenActions()
	e.checkSkipped(folded.resumed)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		wake, err := e.turn()
		if err != nil {
			return err
		}
		e.answerCalls(nil)
		timer.Reset(time.Until(wake))
		if err := e.gather(timer.C); err != nil {
			return err
		}
	}
}

// gather waits for something to happen, and takes in all else that has.
func (e *epoch) gather(timer <-chan time.Time) error {
	select {
	case result := <-e.results:
		e.Now = time.Now()
		result()
	case c := <-e.calls:
		e.Now = time.Now()
		e.take(c)
	case <-timer:
		e.Now = time.Now()
	case <-e.ctx.Done():
	}
	for e.ctx.Err() == nil && e.bug == nil {
		select {
		case result := <-e.results:
			// A call may have taken seconds, and an action's expiry counts from when it failed.
			e.Now = time.Now()
			result()
		default:
			return nil
		}
	}
	return cmp.Or(e.bug, e.ctx.Err())
}

// spawn runs work beside the loop, and what it returns on the loop.
func (e *epoch) spawn(work func() (result func())) {
	e.workers.Go(func() {
		var result func()
		if bug := contain(func() error { result = work(); return nil }); bug != nil {
			result = func() { e.bug = bug }
		}
		select {
		case e.results <- result:
		case <-e.ctx.Done():
		}
	})
}

func (e *epoch) take(c *call) {
	e.pending, e.outdated = append(e.pending, c), true
	if c.reply, c.err = handle(e.ctx, e.Draft, e.options.Log, c.request); c.err == nil && c.request.Observe {
		e.observeSoon(func(*fsm.Host) bool { return true })
	}
}

// turn decides, records and acts, in that order. It returns when the next turn is due.
func (e *epoch) turn() (time.Time, error) {
	e.closeExpiredActions()
	e.cancelUnwantedActions()
	var started []fsm.OpenAction
	if !e.roundDue() {
		started = e.startQueued()
	}
	round := e.roundDue()
	if round && (e.outdated || len(e.batchWindow.changed) > 0 || !e.decision.Wake.IsZero() && !e.Now.Before(e.decision.Wake)) {
		started = append(started, e.decide()...)
	}
	batch, err := commit(e.ctx, e.Draft, e.options.Log)
	if err != nil {
		return time.Time{}, err
	}
	e.fencedOthers = true
	// A turn with nothing to append shows nothing, unless every host has had its say.
	if e.trouble != "" && (len(batch) > 0 || e.Confirmed()) {
		e.trouble = ""
	}
	for _, event := range batch {
		if e.options.OnEvent != nil {
			e.options.OnEvent(event)
		}
	}
	for _, open := range started {
		e.launch(open)
	}
	if !round {
		return plan.Earliest(e.startUrgentObservations(), e.nextExpiry(), e.batchWindow.ends), nil
	}
	wake := plan.Earliest(e.startAllObservations(), e.decision.Wake, e.nextExpiry(), e.Now.Add(e.options.LookInterval))
	e.keepRecording()
	e.publish()
	e.beginBatchWindow()
	return wake, nil
}

// decide records all that follows from the state, and returns the actions that it opened.
func (e *epoch) decide() []fsm.OpenAction {
	e.outdated = false
	e.Advance()
	e.decision = e.planner.Next(e.State, e.Now)
	if len(e.decision.Actions) > 0 && !e.tookOver {
		// Not before now, so that a run with nothing to do leaves the log as it was.
		e.tookOver = true
		// Under a lease the log has a takeover already, and needs another only to say what is still unseen.
		if e.options.Leads == nil || !e.Confirmed() || e.Etcd.Formed() && !e.Etcd.Known() {
			e.TakeOver(e.options.Holder)
			e.decision = e.planner.Next(e.State, e.Now)
		}
	}
	announce(e.Draft, e.decision, e.relapses, e.retellings)
	e.decision.Wake = plan.Earliest(e.decision.Wake, e.relapses.due(e.Now))
	open := len(e.Open)
	for _, action := range e.decision.Actions {
		e.Record(&fsm.ActionStarted{Action: action})
	}
	e.Advance()
	return slices.Clone(e.Open[open:])
}

func (e *epoch) publish() {
	report := status.New(e.State, e.decision)
	report.Live, report.Observing = true, slices.ContainsFunc(e.Hosts, (*fsm.Host).NeedsObservation)
	if report.Trouble = e.trouble; report.Backups != nil {
		report.Backups.Recording = e.recorded
	}
	for i, member := range report.Members {
		if w := e.watches[member.Host()]; w != nil {
			w.addTo(&report.Members[i].Machine)
			report.Members[i].DBSize, report.Members[i].DBInUse = w.dbSize, w.dbInUse
			report.Observing = report.Observing || w.owed()
		}
	}
	for i, node := range report.Nodes {
		if w := e.watches[node.Host()]; w != nil {
			w.addTo(&report.Nodes[i].Machine)
			report.Observing = report.Observing || w.owed()
		}
	}
	e.view.Store(&view{report, maps.Clone(e.transfers)})
}
