package plan

import (
	"cmp"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// awaitsRunner has one host run a task with runOnce. Each of the others gets a copy of its receipt, so that any may leave.
func (a *agenda) awaitsRunner(due *dueTask, h *fsm.Host) bool {
	if !due.RunOnce || due.order.Skip != nil || due.order.Repairs {
		return false
	}
	runner, unseen := a.runners[due.Name], false
	for _, other := range a.Hosts {
		if other == h || !due.Covers(other.Config) {
			continue
		}
		if receipt, done := a.doneFor(due.Task, other); done {
			due.order.Skip, due.why = &receipt, "it has run on "+receipt.RanOn
			return false
		}
		// One that has not been seen since it was at the task may have done it. Only the file can give that up.
		if other.NeedsObservation() {
			runner, unseen = other, true
		} else if a.hasBegun(due, other) {
			runner = other
		}
	}
	switch {
	case runner == nil:
		a.runners[due.Name] = h
	case unseen:
		a.wait(h.ID, "a look at the hosts that may have run the task "+due.Name+" for all")
	default:
		a.queue(h.ID, runner.ID.Name+", which may run the task "+due.Name+" for all")
		if runner.Maintenance == fsm.Drained && a.run == 0 && a.idle(runner) {
			a.block(runner.ID, reasonInMaintenance, "it has begun the task "+due.Name+" for all, and is in maintenance", "reckon uncordon "+runner.ID.Name)
		}
	}
	return runner != nil
}

// hasBegun reports whether the host is at a task, or has tried it and is to try again.
func (a *agenda) hasBegun(due *dueTask, h *fsm.Host) bool {
	atIt, tried := h.Passage.Unseen == due.Name, a.AttemptAt(fsm.Action{Verb: fsm.RunTask, Host: h.ID, Task: &due.order}).Last != nil
	return atIt && h.Busy > 0 || (atIt || tried) && !h.Departing()
}

// doneFor returns the host's receipt, if that stands for the task as it is now and names where it ran.
func (a *agenda) doneFor(task *render.Task, h *fsm.Host) (receipt fsm.Receipt, done bool) {
	if left := a.judge(task, h); left != nil && !left.order.Repairs {
		return receipt, false
	}
	// Where the task no longer applies, its receipt may be for anything.
	applies, _ := task.On(h.Config, h.Observation).Applies() // judge has found no error
	receipt = receiptOf(h, task.Name)
	receipt.RanOn = cmp.Or(receipt.RanOn, h.ID.Name)
	return receipt, applies
}
