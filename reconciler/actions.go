package reconciler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/plan"
)

// lingerMargin covers the clocks' coarseness, and the time that a host takes to kill a command.
const lingerMargin = 5 * time.Second

// transfer is the progress of a running action, and the means to end it early.
type transfer struct {
	done, total atomic.Int64
	cancel      context.CancelFunc
}

// unsettled is an open action whose end nobody saw. It stays open, and keeps
// its host and the gate, until an observation settles it or its command must be over.
type unsettled struct {
	failure fsm.ActionFailed
	expires time.Time
}

func (e *epoch) launch(open fsm.OpenAction) {
	ctx, cancel := context.WithTimeout(e.ctx, open.Timeout())
	progress := &transfer{cancel: cancel}
	e.transfers[open.Sequence] = progress
	order := orderFor(e.State, e.planner.Fleet(), open, e.options.Holder)
	order.Progress = func(done, total int64) {
		progress.total.Store(total)
		progress.done.Store(done)
	}
	e.spawn(func() func() {
		defer cancel()
		yield, err := e.options.World.Do(e.underLease(ctx), order)
		return func() { e.finish(open, yield, err) }
	})
}

// cancelUnwantedActions ends a recovery that was cancelled. It also keeps a backup that passed its gate
// just before a dispute from being stored, and from pruning those that hold what may be lost.
func (e *epoch) cancelUnwantedActions() {
	for _, open := range e.Open {
		if running := e.transfers[open.Sequence]; running != nil && (open.Verb == fsm.Backup && e.Disputed() || e.Supersedes(open)) {
			running.cancel()
		}
	}
}

func (e *epoch) finish(open fsm.OpenAction, yield fsm.Yield, err error) {
	delete(e.transfers, open.Sequence)
	e.noteAction(open.Action)
	// The gate may have been found shut, or have moved leadership. The observations should show either.
	if open.Gate != nil && (err != nil || open.Gate.Transferee != (fsm.HostID{}) && e.Host(open.Host).Leads()) {
		e.observeSoon(func(h *fsm.Host) bool { return h.Member.ID != 0 && h.Identified() })
	}
	if err != nil && len(open.Standbys)+len(open.Through) > 0 || open.Addon != nil {
		e.observeSoon((*fsm.Host).ServesAPI)
	}
	if err == nil {
		e.Record(&fsm.ActionSucceeded{Outcome: open.Outcome(e.Now), Yield: yield})
		return
	}
	if errors.Is(err, context.Canceled) && open.Verb == fsm.Backup && e.Disputed() {
		err = errors.New("it was given up, since etcd's members have come to disagree on the data")
	}
	fault := &Fault{Err: err}
	errors.As(err, &fault)
	e.fail(open, fsm.ActionFailed{Error: err.Error(), Output: fault.Output, Fix: fault.Fix, Task: fault.Task, Refused: fault.Refused}, fault.Unsettled)
}

func (e *epoch) fail(open fsm.OpenAction, failure fsm.ActionFailed, mayBeRunning bool) {
	e.unsettled[open.Sequence] = unsettled{failure, e.Now.Add(open.Linger() + lingerMargin)}
	if runner := e.Host(open.Runner()); runner != nil && mayBeRunning {
		e.watchOf(runner).asked = true
		return
	}
	e.closeUnsettled(open.Sequence)
}

// inheritOpenActions takes on what an earlier run left open.
func (e *epoch) inheritOpenActions() {
	for _, open := range slices.Clone(e.Open) {
		e.fail(open, fsm.ActionFailed{Error: "reckon stopped before it saw the action end", Interrupted: true}, true)
	}
}

// actionOn returns the unsettled action whose commands run on the host, or reports a running one.
func (e *epoch) actionOn(h *fsm.Host) (settle events.Sequence, running bool) {
	if h.Busy == 0 {
		return 0, false
	}
	i := slices.IndexFunc(e.Open, func(open fsm.OpenAction) bool { return open.Runner() == h.ID })
	if i < 0 {
		return 0, false
	}
	if _, ok := e.unsettled[e.Open[i].Sequence]; ok {
		return e.Open[i].Sequence, false
	}
	return 0, true
}

func (e *epoch) closeUnsettled(sequence events.Sequence) {
	i := slices.IndexFunc(e.Open, func(open fsm.OpenAction) bool { return open.Sequence == sequence })
	failure := e.unsettled[sequence].failure
	failure.Outcome = e.Open[i].Outcome(e.Now)
	delete(e.unsettled, sequence)
	e.noteAction(e.Open[i].Action)
	e.Record(&failure)
}

func (e *epoch) closeExpiredActions() {
	if len(e.unsettled) == 0 {
		return
	}
	for _, open := range slices.Clone(e.Open) {
		if action, ok := e.unsettled[open.Sequence]; ok && !e.Now.Before(action.expires) {
			e.closeUnsettled(open.Sequence)
		}
	}
}

func (e *epoch) nextExpiry() time.Time {
	var next time.Time
	for _, action := range e.unsettled {
		next = plan.Earliest(next, action.expires)
	}
	return next
}
