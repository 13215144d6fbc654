package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// rebootStepName stands for a task's name in the result of a host that is through its tasks.
const rebootStepName = "(after the tasks)"

// patchHost plans the next step of a run that drains or reboots: the drain, each task, and then the question whether to reboot.
// The usual rules reboot the host and uncordon it. It reports whether the step waits for something that will pass.
func patchHost(a *agenda, d *decision, h *fsm.Host) (atGate bool) {
	step, due := a.runStep(h), a.next(h)
	if early := a.checkSchedule(step); d.stoppedBy(early) {
		return a.opensByItself(early)
	}
	if !a.Rolls[fsm.RunRoll].Begun[h.ID] && d.stoppedBy(a.checkTurnToPatch(h, d.tasks.patching)) {
		return false
	}
	d.take(step, func() {
		switch {
		case due == nil:
			d.start(fsm.Action{Verb: fsm.CheckReboot, Host: h.ID, Always: a.Run.Reboot == fsm.RebootAlways, Why: "it is through its tasks, and the run reboots " + string(a.Run.Reboot)})
		case a.Run.Drain && due.order.Skip == nil && h.Node.Listed && !evicted(h):
			// Its pods move only once etcd is known to be able to spare it, and its batch has come.
			if _, shut := a.taskGate(fsm.Action{}, h); h.Node.Eviction != nil || !d.stoppedBy(cmp.Or(a.checkBatch(due, h), shut)) {
				evictPods(a.view, d, h, "it is to run "+due.Name)
			}
			atGate = a.checkBatch(due, h) == nil
		default:
			atGate = startNextTask(a, d, h)
		}
	})
	if !a.isIdle(h) {
		d.tasks.patching = append(d.tasks.patching, h)
	}
	return atGate
}

// checkTurnToPatch has one host go all the way first, since a new kernel shows only after the reboot. From then on it is one
// voter or control plane at a time, and as many workers as may be down. Starting are those that the decision has a step for.
func (a *agenda) checkTurnToPatch(h *fsm.Host, starting []*fsm.Host) *obstacle {
	begun := fsm.Where(a.hosts, func(other *fsm.Host) bool {
		return a.Rolls[fsm.RunRoll].Begun[other.ID] || slices.Contains(starting, other)
	})
	out := fsm.Where(begun, func(other *fsm.Host) bool {
		return a.isOutForRun(other) || a.hasStepsLeft(other) && !a.Run.Failed(other.ID)
	})
	core := func(h *fsm.Host) bool { return a.HasVote(h) || h.HasControlPlane() }
	// One whose tasks were all skipped has shown nothing.
	proves := func(other *fsm.Host) bool {
		return a.isThrough(other) && (a.Run.Reboots[other.ID] == fsm.Rebooted || slices.ContainsFunc(a.Run.Results, func(result fsm.RunResult) bool {
			return result.Node == other.ID.Name && result.Outcome != events.OutcomeSkipped
		}))
	}
	first := fsm.First(begun, func(other *fsm.Host) bool { return !a.isThrough(other) })
	switch {
	case first != nil && !slices.ContainsFunc(begun, proves):
		return waitingBehind(h.ID, first.ID.Name+" to get through, as the first host of the run")
	case core(h) && slices.ContainsFunc(out, core):
		return waitingBehind(h.ID, "its turn, after "+fsm.First(out, core).ID.Name)
	case h.IsWorker() && len(fsm.Where(out, (*fsm.Host).IsWorker)) >= a.spec.Policy.MaxUnavailable.Of(a.workers().all):
		return waitingBehind(h.ID, "fewer workers to be out of service")
	}
	return nil
}

func (a *agenda) awaitsRebootCheck(h *fsm.Host) bool {
	return a.Run.Reboot != "" && a.Run.Reboots[h.ID] == ""
}

func (a *agenda) hasStepsLeft(h *fsm.Host) bool { return a.next(h) != nil || a.awaitsRebootCheck(h) }

// isOutForRun reports whether the run has begun on a host that is not back in service yet.
func (a *agenda) isOutForRun(h *fsm.Host) bool {
	rebooting := a.Run.Reboots[h.ID] == fsm.RebootPending && h.Reboot != nil
	return a.Rolls[fsm.RunRoll].Begun[h.ID] && (rebooting || h.Maintenance == fsm.InService && (awaitsHealth(h) || cordoned(h)))
}

// isThrough reports whether the host has done all of the run, and serves again.
func (a *agenda) isThrough(h *fsm.Host) bool {
	return !a.hasStepsLeft(h) && !a.Run.Failed(h.ID) && !a.isOutForRun(h) && a.isIdle(h)
}

// isBeingPatched reports whether a run keeps the node drained.
func (v *view) isBeingPatched(h *fsm.Host) bool {
	run := v.Run
	return run != nil && run.Drain && !run.Ended && !run.Cancelled && v.Rolls[fsm.RunRoll].Begun[h.ID] && !run.Failed(h.ID) &&
		slices.Contains(v.runAgenda().hosts, h) && v.runAgenda().hasStepsLeft(h)
}

// seeBackInService waits for a host's reboot, its health and the end of its cordon, for as long as those may come by themselves.
func (a *agenda) seeBackInService(h *fsm.Host) (end *events.Task, goesOn bool) {
	why := ""
	switch {
	case !a.isIdle(h) || h.NeedsObservation() || a.downForReboot(h):
	case h.AwaitsBoot():
		why = "it has not come back from its reboot"
	case awaitsHealth(h) && !a.mayRecoverFromTask(h):
		why = "it has not been healthy since: " + a.unhealthyReasonOf(h)
	case a.isBlocked(h.ID) && !awaitsHealth(h):
		why = "it is blocked; reckon status says why"
	}
	if why == "" {
		return nil, true
	}
	return &events.Task{Name: rebootStepName, Outcome: events.OutcomeFailed, Reason: why}, false
}
