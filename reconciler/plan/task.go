package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// taskWork is what the rules for tasks have settled so far in a decision.
type taskWork struct {
	// handled holds the hosts whose next task has been planned, or explained.
	handled map[*fsm.Host]bool
	// patching holds the hosts on which this decision begins a run that drains or reboots.
	patching []*fsm.Host
	// runners holds the host on which a task with runOnce starts in this decision.
	runners map[taskKey]*fsm.Host
	// firsts holds the host on which this decision tries a task first.
	firsts map[taskKey]*fsm.Host
}

type taskKey struct {
	agenda *agenda
	name   string
}

// startNextTask plans the next task of a host that has one, and has come to the agenda's point.
// It reports whether the task waits for a gate, which opens by itself or turns into a block.
func startNextTask(a *agenda, d *decision, h *fsm.Host) (atGate bool) {
	due := new(*a.next(h))
	key := taskKey{a, due.Name}
	if d.stoppedBy(a.checkTask(due, h)) || d.stoppedBy(a.checkFileSettled(h.ID)) || d.stoppedBy(a.checkBatch(due, h)) {
		return false
	}
	if due.RunOnce && due.order.Skip == nil && !due.order.Repairs {
		switch receipt, done := a.doneElsewhere(due, h); {
		case done:
			due.order.Skip, due.why = &receipt, "it has run on "+receipt.RanOn
		case d.stoppedBy(a.checkNoRunner(due, h, d.tasks.runners[key])):
			return false
		default:
			d.tasks.runners[key] = h
		}
	}
	verdict := a.admit(a.actionFor(due, h), due, h, d.tasks.firsts[key])
	if d.stoppedBy(verdict.obstacle) {
		if d.tasks.runners[key] == h && len((Plan{Waits: verdict.obstacle.waits}).BehindCanaries()) > 0 {
			// The canary would wait for it in turn.
			delete(d.tasks.runners, key)
		}
		return verdict.atGate
	}
	if verdict.goesFirst {
		d.tasks.firsts[key] = h
	}
	if verdict.step.host == nil {
		// It may come before a drain, which is a step of another roll.
		verdict.step = d.step
	}
	d.take(verdict.step, func() { d.start(verdict.action) })
	return false
}

// checkTask holds a task back while its host is busy, and once it cannot be rendered or has failed too often.
func (a *agenda) checkTask(due *dueTask, h *fsm.Host) *obstacle {
	switch attempt := a.attemptAt(due, h); {
	case !a.isIdle(h) || !h.Known() || due.unseen || a.hasBusyTwin(h):
		return waitingBehind(h.ID, "the host to be free for the task "+due.Name)
	case due.err != nil:
		return blocked(h.ID, reasonTaskInvalid, fmt.Sprintf("the task %s cannot be rendered for this host: %v", due.Name, due.err),
			"set that variable for every node of the task, or test for it with has() in when")
	case attempt.Last != nil && attempt.Failures > due.Retries:
		return blocked(h.ID, reasonTaskFailed, fmt.Sprintf("the task %s has failed: %s", due.Name, attempt.Last.Error),
			"edit the task; reckon events --type task.failed has its whole output; to run it again as it is: reckon retry")
	case due.order.Repairs:
		return a.checkRepeatedRepairs(due, h)
	}
	return nil
}

func (a *agenda) actionFor(due *dueTask, h *fsm.Host) fsm.Action {
	action := fsm.Action{Verb: fsm.RunTask, Host: h.ID, Task: new(due.order), Why: due.Name + ": " + due.why}
	action.Task.Last = a.attemptAt(due, h).Failures >= due.Retries
	if due.order.Skip != nil {
		action.Verb = fsm.SkipTask
	}
	if h.Observation.Claim == nil {
		if action.Task.Claims = events.KindNode; h.Member.Wanted || a.InCluster(h) {
			action.Task.Claims = events.KindMember
		}
	}
	return action
}

// firstRepairDelay is doubled for each further time that a check soon fails again.
const firstRepairDelay = 5 * time.Second

// checkRepeatedRepairs holds back a task whose check keeps failing again soon after it has run.
func (a *agenda) checkRepeatedRepairs(due *dueTask, h *fsm.Host) *obstacle {
	repairs := h.TaskHistory.Repairs[due.Name]
	switch count := repairs.Recent(a.now); {
	case repairs.Futile:
		return blocked(h.ID, reasonTaskFailed, fmt.Sprintf("the check of the task %s has failed %d times in a row, each time soon after it had passed", due.Name, fsm.MostRepairs+1),
			"find what undoes its work, or edit its check; then: reckon retry")
	case count > 0:
		retry := repairs.Last.Add(exponentialDelay(firstRepairDelay, count-1, maxBackoff))
		return a.until(retry, waiting(h.ID, "another try at the task "+due.Name+", whose check has failed again"))
	}
	return nil
}

// runTasksFirst plans the tasks that come before a step on the host, and reports whether the step must wait.
// It never waits for a host that cannot be reached.
func runTasksFirst(v *view, d *decision, at config.Point, h *fsm.Host) bool {
	if len(v.spec.Tasks) == 0 || !h.Identified() || h.Observation.Claim == nil || h.Observation.Facts == nil || v.ClaimedByOther(h) || h.MustClean {
		return false
	}
	if at == config.BeforeLeave && (h.Wanted || len(v.Twins(h)) > 0) {
		return false
	}
	a := v.agendaAt(at)
	if a.next(h) == nil {
		return false
	}
	startNextTask(a, d, h)
	return true
}

// runTasks comes after all that keeps the cluster alive. A host does one point's tasks after another's, each in the file's order.
func runTasks(v *view, d *decision) {
	for _, h := range v.inTaskOrder(fsm.Where(v.Hosts, func(h *fsm.Host) bool { return !d.tasks.handled[h] && v.agendaOf(h) != nil })) {
		startNextTask(v.agendaOf(h), d, h)
	}
	if v.Run != nil && !v.Run.Ended {
		advanceRun(v, d)
	}
}

// runTasksAfterDrain runs the after-ready tasks of a host that is back before the gate lets the next one go. They may undo those before its drain.
func runTasksAfterDrain(v *view, d *decision) {
	for _, h := range v.Hosts {
		if a := v.agendaOf(h); a != nil && a.at == config.AfterReady && h.Receipt(a.next(h).Name).Sequence < h.TaskHistory.Returned {
			startNextTask(a, d, h)
			d.tasks.handled[h] = true
		}
	}
}

// checkTasksBeforeRestart has a healthy host do its tasks before it restarts with an edit, which may need what they make.
// A restart that repairs the host, or only renews its certificates, waits for no task.
func (v *view) checkTasksBeforeRestart(h *fsm.Host, outdated []fsm.ManagedFile) *obstacle {
	a := v.agendaOf(h)
	if a == nil || a.next(h).order.Repairs || !v.InHealth(h) || !slices.ContainsFunc(outdated, func(file fsm.ManagedFile) bool { return file != fsm.FileCA && file != fsm.FileKubeCA }) {
		return nil
	}
	return waitingBehind(h.ID, "the task "+a.next(h).Name+", before its restart")
}
