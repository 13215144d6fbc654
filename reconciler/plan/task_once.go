package plan

import (
	"cmp"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// doneElsewhere returns the receipt of another host that has run a task with runOnce. Each host gets a copy, so that any may leave.
func (a *agenda) doneElsewhere(due *dueTask, h *fsm.Host) (receipt fsm.Receipt, done bool) {
	for _, other := range a.Hosts {
		if other != h && due.Covers(other.Config) {
			if receipt, done = a.doneFor(due.Task, other); done {
				break
			}
		}
	}
	return receipt, done
}

// checkNoRunner holds a task with runOnce back while another host may be running it. Chosen is the one that this decision starts it on, if any.
func (a *agenda) checkNoRunner(due *dueTask, h, chosen *fsm.Host) *obstacle {
	runner := chosen
	for _, other := range a.Hosts {
		switch {
		case other == h || !due.Covers(other.Config):
		case other.NeedsObservation():
			// One that has not been seen since it was at the task may have done it. Only the file can give that up.
			return waiting(h.ID, "other hosts to be observed, since one may have run the runOnce task "+due.Name)
		case a.hasBegun(due, other):
			runner = other
		}
	}
	if runner == nil {
		return nil
	}
	wait := waitingBehind(h.ID, runner.ID.Name+", which may be running the runOnce task "+due.Name)
	if runner.Maintenance == fsm.Drained && a.run == 0 && a.isIdle(runner) {
		return wait.and(inMaintenance(runner, "it has begun the runOnce task "+due.Name))
	}
	return wait
}

// hasBegun reports whether the host is at a task, or has tried it and is to try again.
func (a *agenda) hasBegun(due *dueTask, h *fsm.Host) bool {
	atIt, tried := h.Passage.Unseen == due.Name, a.attemptAt(due, h).Last != nil
	return atIt && h.Busy > 0 || (atIt || tried) && !h.Departing()
}

// doneFor returns the host's receipt, if that stands for the task as it is now and names where it ran.
func (a *agenda) doneFor(task *render.Task, h *fsm.Host) (receipt fsm.Receipt, done bool) {
	if left := a.dueOn(task, h); left != nil && !left.order.Repairs {
		return receipt, false
	}
	// Where the task no longer applies, its receipt may be for anything.
	applies, _ := task.On(h.Config, h.Observation).Applies() // dueOn has found no error
	receipt = h.Receipt(task.Name)
	receipt.RanOn = cmp.Or(receipt.RanOn, h.ID.Name)
	return receipt, applies
}
