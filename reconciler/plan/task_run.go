package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// advanceRun has each host of an operator's run do its tasks, and ends the run when none can go on.
// What fails there is in the run's results, and is no block.
func advanceRun(v *view, d *decision) {
	a := v.runAgenda()
	var untried []fsm.RunResult
	goesOn := false
	for _, h := range v.inTaskOrder(slices.Clone(a.hosts)) {
		result, more := advanceInRun(a, d, h)
		if goesOn = goesOn || more; result != nil {
			result.At = string(config.Manual)
			untried = append(untried, fsm.RunResult{Node: h.ID.Name, Task: *result})
		}
	}
	slices.SortFunc(untried, func(a, b fsm.RunResult) int { return cmp.Compare(a.Node, b.Node) })
	if goesOn {
		d.waitBehind(cluster, "the run's tasks")
	} else if !v.isUnderWay(fsm.FinishRun) {
		d.start(fsm.Action{Verb: fsm.FinishRun, Untried: untried, Why: "no host has a task of the run left that it can do"})
	}
}

func (v *view) runAgenda() *agenda {
	if v.taskMemo.run == nil {
		hosts := fsm.Where(v.hostsOf(v.Run.Hosts), func(h *fsm.Host) bool { return !h.Departing() })
		v.taskMemo.run = v.newAgenda(config.Manual, hosts, func(task *render.Task) bool { return slices.Contains(v.Run.Tasks, task.Name) })
		v.taskMemo.run.run = v.Run.Sequence
	}
	return v.taskMemo.run
}

// opensByItself reports whether a run is to wait for the schedule. Behind a canary that cannot get through, it ends.
func (a *agenda) opensByItself(early *obstacle) bool {
	if a.run != 0 && a.canariesAreThrough() {
		return true
	}
	return !early.deadline.IsZero() || len(early.blocks)+len(early.watch) > 0
}

// canariesAreThrough reports whether all have done the run and come back from it, whatever ails one of them now.
func (a *agenda) canariesAreThrough() bool {
	return !slices.ContainsFunc(a.hosts, func(h *fsm.Host) bool {
		return a.isCanary(h) && (a.hasStepsLeft(h) || a.Run.Failed(h.ID) || a.isOutForRun(h))
	})
}

// awaitsSchedule records the wait of a host whose turn has not come, so that it need not be within reach yet.
func (a *agenda) awaitsSchedule(d *decision, due *dueTask, h *fsm.Host) bool {
	if !a.Run.Patches() && (due.unseen || !a.disturbs(due, h)) {
		return false
	}
	early := a.checkSchedule(a.runStep(h))
	return early != nil && a.opensByItself(early) && d.stoppedBy(early)
}

// advanceInRun plans the host's next task. It reports whether the run has more to wait for there, or else returns why the host ends badly.
func advanceInRun(a *agenda, d *decision, h *fsm.Host) (end *events.Task, goesOn bool) {
	due, name := a.next(h), rebootStepName
	if due != nil {
		name = due.Name
	}
	failed := func(why string) *events.Task {
		return &events.Task{Name: name, Outcome: events.OutcomeFailed, Reason: "not run: " + why}
	}
	switch {
	case a.Run.Cancelled && (h.Busy > 0 && h.TaskHistory.Unseen != "" || h.NeedsObservation()):
		return nil, true
	case a.Run.Edited && a.hasStepsLeft(h) && !a.Run.Failed(h.ID):
		return failed("a task was edited after the canaries had run it; start the run again"), false
	case a.Run.Cancelled && due != nil && !a.Run.Failed(h.ID):
		return failed("the run was cancelled"), false
	case a.Run.Cancelled && !a.Run.Edited:
		return nil, false
	case a.Run.Failed(h.ID) || due == nil && !a.awaitsRebootCheck(h):
		return a.seeThrough(h)
	case !a.isIdle(h) || h.NeedsObservation() || a.awayAfterTask(h):
		return nil, true
	case h.Failure != nil && a.awaitsSchedule(d, due, h):
		return nil, true
	case h.Failure != nil:
		return failed(h.Failure.Message), false
	case !h.Identified() || h.Observation.Claim == nil || a.ClaimedByOther(h) || due != nil && due.unseen:
		return failed("the host is not part of the cluster"), false
	case slices.ContainsFunc(a.Twins(h), a.InUse):
		// The gates would take it for a host that serves nothing.
		return failed("the same machine still serves as " + fsm.Names(fsm.Where(a.Twins(h), a.InUse))), false
	case due != nil && due.err != nil:
		return failed(due.err.Error()), false
	}
	var atGate bool
	waits, blockedBy := d.withoutBlocks(h, func() {
		if a.Run.Patches() {
			atGate = patchHost(a, d, h)
		} else {
			atGate = startNextTask(a, d, h)
		}
	})
	switch {
	case !a.isIdle(h):
		return nil, true
	case blockedBy != "" && due == nil && a.keepsFailing(h.ID, fsm.CheckReboot):
		return &events.Task{Name: name, Outcome: events.OutcomeFailed, Reason: blockedBy}, false
	case blockedBy != "" && a.Run.Patches():
		return failed(blockedBy), false
	case blockedBy != "":
		return failed(blockedBy + `; a task with "disruptive: false" needs no gate`), false
	case atGate || (Plan{Waits: waits}).HasBoundedWait() || len(waits) == 0:
		return nil, true
	}
	return &events.Task{Name: name, Outcome: events.OutcomeSkipped, Reason: "not run: it was waiting for " + waits[0].Why}, false
}

// withoutBlocks returns the waits that planning for a host gives it, and the message of the block, which it takes back.
func (d *decision) withoutBlocks(h *fsm.Host, plan func()) (waits []Wait, message string) {
	firstWait, firstBlock, before := len(d.plan.Waits), len(d.plan.Blocks), d.blocked[h.ID]
	d.blocked[h.ID] = nil
	plan()
	if i := slices.IndexFunc(d.plan.Blocks[firstBlock:], func(block fsm.Block) bool { return block.Host == h.ID }); i >= 0 {
		message = d.plan.Blocks[firstBlock+i].Message
		// A node stays cordoned until the run ends, which may be in the next window.
		if reason(d.plan.Blocks[firstBlock+i].Reason) != reasonDrainTimedOut {
			d.plan.Blocks = slices.Delete(d.plan.Blocks, firstBlock+i, firstBlock+i+1)
		}
	}
	d.blocked[h.ID] = before
	return d.plan.Waits[firstWait:], message
}

// seeThrough keeps a run from ending well while a host has not come back from its tasks.
func (a *agenda) seeThrough(h *fsm.Host) (end *events.Task, goesOn bool) {
	switch {
	case !a.Rolls[fsm.RunRoll].Begun[h.ID]:
	case a.Run.Patches() && a.isOutForRun(h):
		return a.seeBackInService(h)
	case !a.isIdle(h) && (a.Run.Patches() || a.isCanary(h)):
		// It is not through while any rule works on it, and the run would end for the hosts that wait for that.
		return nil, true
	}
	if !awaitsHealth(h) {
		return nil, false
	}
	for _, result := range slices.Backward(a.Run.Results) {
		if result.Node != h.ID.Name || result.Outcome == events.OutcomeSkipped {
			continue
		}
		if h.TaskHistory.Unseen != "" && h.Busy > 0 || a.mayRecoverFromTask(h) {
			return nil, true
		}
		return &events.Task{Name: result.Name, Outcome: events.OutcomeFailed, Reason: "the host has not been healthy since: " + a.unhealthyReasonOf(h)}, false
	}
	return nil, false
}
