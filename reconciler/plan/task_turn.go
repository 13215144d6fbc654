package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// checkBatch holds a host back until it is its turn under every serial around the task.
func (a *agenda) checkBatch(due *dueTask, h *fsm.Host) *obstacle {
	if ahead := a.serialAhead(due, h); ahead != "" {
		return waitingBehind(h.ID, "its turn at "+ahead)
	}
	return nil
}

// serialAhead names the serial at which it is not the host's turn, and those whose turn it is.
func (a *agenda) serialAhead(due *dueTask, h *fsm.Host) string {
	among := a.hosts
	for _, serial := range due.Serial {
		tasks := slices.DeleteFunc(slices.Clone(a.tasks), func(task *render.Task) bool {
			return !slices.ContainsFunc(task.Serial, func(own config.Serial) bool { return own.Of == serial.Of })
		})
		batch, known := a.batches[serial.Of]
		if !known {
			batch = a.currentBatch(serial, tasks, among)
			// An edit of the hosts cuts the batches anew, while some may still be at work.
			if strays := fsm.Where(a.Hosts, func(other *fsm.Host) bool { return a.isRunningAny(other, tasks) && !slices.Contains(batch, other) }); len(strays) > 0 {
				batch = strays
			}
			a.batches[serial.Of] = batch
		}
		if !slices.Contains(batch, h) {
			return serial.Of + ", after " + fsm.Names(batch)
		}
		among = batch
	}
	return ""
}

// isRunningAny reports whether the host has an open action for one of the tasks.
func (v *view) isRunningAny(h *fsm.Host, tasks []*render.Task) bool {
	return h.Busy > 0 && slices.ContainsFunc(v.Open, func(open fsm.OpenAction) bool {
		return open.Host == h.ID && open.Task != nil && slices.ContainsFunc(tasks, func(task *render.Task) bool { return task.Name == open.Task.Name })
	})
}

// currentBatch returns the first that has begun the serial's tasks and not finished them, or else the first
// that has yet to. So one that has failed stops the rest. A host in maintenance holds up no other,
// nor does one that waits for its node or its old name to leave, which may take those others.
func (a *agenda) currentBatch(serial config.Serial, tasks []*render.Task, among []*fsm.Host) []*fsm.Host {
	hosts := fsm.Where(among, func(h *fsm.Host) bool {
		return slices.ContainsFunc(tasks, func(task *render.Task) bool { return task.Covers(h.Config) })
	})
	if a.run != 0 && a.Run.Patches() {
		// The others wait for a host that has been drained, so it cannot wait for them.
		begun := a.Rolls[fsm.RunRoll].Begun
		slices.SortStableFunc(hosts, func(a, b *fsm.Host) int { return firstIf(begun[a.ID], begun[b.ID]) })
	}
	// A bare host may be the very one without which the gate stays shut for those that serve.
	bareFirst := a.at == config.BeforeInstall && slices.ContainsFunc(hosts, func(h *fsm.Host) bool {
		return a.awaitsBeforeInstall(h) && !a.needsGate(h) && slices.ContainsFunc(tasks, func(task *render.Task) bool { return a.dueOn(task, h) != nil })
	})
	var first []*fsm.Host
	for i, rest := 0, hosts; len(rest) > 0; i++ {
		size := min(serial.Sizes[min(i, len(serial.Sizes)-1)].Of(len(hosts)), len(rest))
		batch := rest[:size]
		rest = rest[size:]
		for _, h := range batch {
			switch left, begun := a.progress(h, tasks); {
			case !left || a.run == 0 && (h.Maintenance == fsm.Drained || h.Node.Eviction != nil && h.NodeDeparting() || !a.mayRunTasks(h) && len(a.Twins(h)) > 0):
			case bareFirst && a.needsGate(h) && !a.isRunningAny(h, tasks):
			case a.Restore != nil && !a.awaitsBeforeInstall(h) && !a.isRunningAny(h, tasks):
				// A restore runs tasks only on the hosts that it has to set up.
			case begun:
				return batch
			case first == nil:
				first = batch
			}
		}
	}
	return first
}

// needsGate reports whether anything of the cluster runs on the host.
func (a *agenda) needsGate(h *fsm.Host) bool { return a.InUse(h) && (h.Running() || h.RunsNode()) }

// progress reports whether the host has some of the tasks left, and whether it is in the middle of them.
func (a *agenda) progress(h *fsm.Host, tasks []*render.Task) (left, begun bool) {
	if a.isRunningAny(h, tasks) {
		return true, true
	}
	var latest fsm.Receipt
	for _, task := range tasks {
		receipt := h.Receipt(task.Name)
		if due := a.dueOn(task, h); due != nil {
			failed := a.attemptAt(due, h).Last != nil
			return true, failed || latest.Sequence > receipt.Sequence && latest.Sequence > a.receiptsCountAfter(h)
		}
		if receipt.Sequence > latest.Sequence {
			latest = receipt
		}
	}
	return false, false
}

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
	atIt, tried := h.TaskHistory.Unseen == due.Name, a.attemptAt(due, h).Last != nil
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
