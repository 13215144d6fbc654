package reconciler

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// lingerMargin covers the clocks' coarseness, and the time that a host takes to kill a command.
const lingerMargin = 5 * time.Second

// transfer is the progress of a running action.
type transfer struct{ done, total atomic.Int64 }

// unsettled is an open action whose end nobody saw. It stays open, and keeps
// its host and the gate, until an observation settles it or its command must be over.
type unsettled struct {
	failure fsm.ActionFailed
	expires time.Time
}

func (t *epoch) launch(open fsm.OpenAction) {
	progress := new(transfer)
	t.transfers[open.Sequence] = progress
	order := orderFor(t.State, t.planner.Fleet(), open, t.options.Holder)
	order.Progress = func(done, total int64) {
		progress.total.Store(total)
		progress.done.Store(done)
	}
	t.spawn(func() func() {
		ctx, cancel := context.WithTimeout(t.ctx, open.Timeout())
		defer cancel()
		yield, err := t.options.World.Do(t.underLease(ctx), order)
		return func() { t.finish(open, yield, err) }
	})
}

func (t *epoch) finish(open fsm.OpenAction, yield fsm.Yield, err error) {
	delete(t.transfers, open.Sequence)
	t.noteAction(open.Action)
	// The gate may have been found shut, or have moved leadership. The observations should show either.
	if open.Gate != nil && (err != nil || open.Gate.Transferee != (fsm.HostID{}) && t.Host(open.Host).Leads()) {
		t.observeSoon(func(h *fsm.Host) bool { return h.Member.ID != 0 && h.Identified() })
	}
	if err != nil && len(open.Standbys)+len(open.Through) > 0 || open.Addon != nil {
		t.observeSoon((*fsm.Host).ServesAPI)
	}
	if err == nil {
		t.Record(&fsm.ActionSucceeded{Outcome: open.Outcome(t.Now), Yield: yield})
		return
	}
	fault := &Fault{Err: err}
	errors.As(err, &fault)
	t.fail(open, fsm.ActionFailed{Error: err.Error(), Output: fault.Output, Fix: fault.Fix, Task: fault.Task, Refused: fault.Refused}, fault.Unsettled)
}

func (t *epoch) fail(open fsm.OpenAction, failure fsm.ActionFailed, mayBeRunning bool) {
	t.unsettled[open.Sequence] = unsettled{failure, t.Now.Add(open.Linger() + lingerMargin)}
	if runner := t.Host(open.Runner()); runner != nil && mayBeRunning {
		t.watchOf(runner).asked = true
		return
	}
	t.closeUnsettled(open.Sequence)
}

// inheritOpenActions takes on what an earlier run left open.
func (t *epoch) inheritOpenActions() {
	for _, open := range slices.Clone(t.Open) {
		t.fail(open, fsm.ActionFailed{Error: "reckon stopped before it saw the action end", Interrupted: true}, true)
	}
}

// actionOn returns the unsettled action whose commands run on the host, or reports a running one.
func (t *epoch) actionOn(h *fsm.Host) (settle events.Sequence, running bool) {
	if h.Busy == 0 {
		return 0, false
	}
	i := slices.IndexFunc(t.Open, func(open fsm.OpenAction) bool { return open.Runner() == h.ID })
	if i < 0 {
		return 0, false
	}
	if _, ok := t.unsettled[t.Open[i].Sequence]; ok {
		return t.Open[i].Sequence, false
	}
	return 0, true
}

func (t *epoch) closeUnsettled(sequence events.Sequence) {
	i := slices.IndexFunc(t.Open, func(open fsm.OpenAction) bool { return open.Sequence == sequence })
	failure := t.unsettled[sequence].failure
	failure.Outcome = t.Open[i].Outcome(t.Now)
	delete(t.unsettled, sequence)
	t.noteAction(t.Open[i].Action)
	t.Record(&failure)
}

func (t *epoch) closeExpiredActions() {
	if len(t.unsettled) == 0 {
		return
	}
	for _, open := range slices.Clone(t.Open) {
		if action, ok := t.unsettled[open.Sequence]; ok && !t.Now.Before(action.expires) {
			t.closeUnsettled(open.Sequence)
		}
	}
}

func (t *epoch) nextExpiry() time.Time {
	var next time.Time
	for _, action := range t.unsettled {
		next = earliest(next, action.expires)
	}
	return next
}
