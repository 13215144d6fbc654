package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// inBatch reports whether it is the host's turn under every serial around the task. If not, it waits.
func (a *agenda) inBatch(due *dueTask, h *fsm.Host) bool {
	among := a.hosts
	for _, serial := range due.Serial {
		batch, known := a.batches[serial.Of]
		if !known {
			batch = a.currentBatch(serial, among)
			a.batches[serial.Of] = batch
		}
		if !slices.Contains(batch, h) {
			a.queue(h.ID, "its turn at "+serial.Of+", after "+names(batch))
			return false
		}
		among = batch
	}
	return true
}

// currentBatch returns the first that has begun the serial's tasks and not finished them, or else the first
// that has yet to. So one that has failed stops the rest. A host in maintenance holds up no other.
func (a *agenda) currentBatch(serial config.Serial, among []*fsm.Host) []*fsm.Host {
	tasks := slices.DeleteFunc(slices.Clone(a.tasks), func(task *render.Task) bool {
		return !slices.ContainsFunc(task.Serial, func(own config.Serial) bool { return own.Of == serial.Of })
	})
	hosts := filter(among, func(h *fsm.Host) bool {
		return slices.ContainsFunc(tasks, func(task *render.Task) bool { return task.Covers(h.Config) })
	})
	var first []*fsm.Host
	for i, rest := 0, hosts; len(rest) > 0; i++ {
		size := min(serial.Sizes[min(i, len(serial.Sizes)-1)].Of(len(hosts)), len(rest))
		batch := rest[:size]
		rest = rest[size:]
		for _, h := range batch {
			switch left, begun := a.progress(h, tasks); {
			case !left || h.Maintenance == fsm.Drained && a.run == 0:
			case begun:
				return batch
			case first == nil:
				first = batch
			}
		}
	}
	return first
}

// progress reports whether the host has some of the tasks left, and whether it is in the middle of them.
func (a *agenda) progress(h *fsm.Host, tasks []*render.Task) (left, begun bool) {
	if a.isAt(h, func(name string) bool {
		return slices.ContainsFunc(tasks, func(task *render.Task) bool { return task.Name == name })
	}) {
		return true, true
	}
	var latest fsm.Receipt
	for _, task := range tasks {
		receipt := receiptOf(h, task.Name)
		if due := a.judge(task, h); due != nil {
			failed := a.AttemptAt(fsm.Action{Verb: fsm.RunTask, Host: h.ID, Task: &due.order}).Last != nil
			return true, failed || latest.Sequence > receipt.Sequence && latest.Sequence > a.since(h)
		}
		if receipt.Sequence > latest.Sequence {
			latest = receipt
		}
	}
	return false, false
}
