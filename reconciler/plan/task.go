package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// taskWork is what the rules for tasks have settled so far in a decision.
type taskWork struct {
	// handled holds the hosts whose next task has been planned, or explained.
	handled map[*fsm.Host]bool
	// runners holds the host on which a task with runOnce starts in this decision.
	runners map[taskKey]*fsm.Host
	// firsts holds the host on which this decision tries a task first.
	firsts map[taskKey]*fsm.Host
}

type taskKey struct {
	agenda *agenda
	name   string
}

type taskMemo struct {
	tasks   []*render.Task
	agendas map[config.Point]*agenda
}

// agenda answers questions about some tasks in their order: those for one point of a host's life, or those of a run.
type agenda struct {
	*view
	at    config.Point
	tasks []*render.Task
	hosts []*fsm.Host
	// run is the request for them, or 0.
	run events.Sequence

	// The rest are memos. due holds each host's next task, or nil if it has none.
	due map[*fsm.Host]*dueTask
	// batches holds, by the name of a task or an include with serial, the hosts whose turn it is.
	batches map[string][]*fsm.Host
	// firsts holds the host that began each task first before this decision, or nil if none did.
	firsts map[string]*fsm.Host
}

// dueTask is a task that a host has yet to do.
type dueTask struct {
	*render.Task
	order fsm.TaskOrder
	why   string
	// err says why it cannot be told what the task is on this host.
	err error
	// unseen says that the host has yet to show its facts and receipts.
	unseen bool
	// first says that it has never run there.
	first bool
}

func (v *view) newAgenda(at config.Point, hosts []*fsm.Host, picks func(*render.Task) bool) *agenda {
	if v.taskMemo.tasks == nil {
		v.taskMemo.tasks = render.TasksOf(v.spec)
	}
	return &agenda{
		view: v, at: at, hosts: hosts, tasks: filter(v.taskMemo.tasks, picks),
		due: map[*fsm.Host]*dueTask{}, batches: map[string][]*fsm.Host{}, firsts: map[string]*fsm.Host{},
	}
}

func (v *view) agendaAt(at config.Point) *agenda {
	if v.taskMemo.agendas[at] == nil {
		hosts := filter(v.Hosts, func(h *fsm.Host) bool { return !h.Departing() || at == config.BeforeInstall && v.needsReinstall(h) })
		v.taskMemo.agendas[at] = v.newAgenda(at, hosts, func(task *render.Task) bool { return task.At == at })
	}
	return v.taskMemo.agendas[at]
}

// receiptsCountAfter returns the event after which a receipt must have been written to count, or 0 if any does.
func (a *agenda) receiptsCountAfter(h *fsm.Host) events.Sequence {
	switch {
	case a.run != 0:
		return a.run
	case a.at == config.BeforeDrain:
		return max(h.Passage.Returned, 1)
	case a.at == config.AfterReady:
		return h.Passage.Returned
	case a.at == config.BeforeLeave:
		return h.Passage.Named
	}
	return 0
}

// next returns the host's first task that is not done, or nil.
func (a *agenda) next(h *fsm.Host) *dueTask {
	due, known := a.due[h]
	for i := 0; !known && due == nil && i < len(a.tasks); i++ {
		due = a.dueOn(a.tasks[i], h)
	}
	a.due[h] = due
	return due
}

// dueOn returns the task if the host has yet to do it.
func (a *agenda) dueOn(task *render.Task, h *fsm.Host) *dueTask {
	if !task.Covers(h.Config) {
		return nil
	}
	due := &dueTask{Task: task, order: fsm.TaskOrder{Name: task.Name, At: a.at, Timeout: task.Timeout, Run: a.run}}
	if due.unseen = h.Observation == nil || h.Observation.Facts == nil; due.unseen {
		return due
	}
	step := task.On(h.Config, h.Observation)
	applies, err := step.Applies()
	if applies {
		due.order.Content, err = step.Content()
	}
	receipt, has := h.Observation.Receipts[task.Name]
	since := a.receiptsCountAfter(h)
	fresh := has && (since == 0 || receipt.Log == a.LogID && receipt.Sequence > since)
	switch due.err = err; {
	case err != nil:
	case !applies && fresh:
		return nil
	case !applies:
		due.order.Skip, due.why = &fsm.Receipt{TaskResult: fsm.TaskResult{Outcome: events.OutcomeSkipped}, Unmet: true}, "its when is false"
	case a.run != 0 && fresh:
		return nil
	case a.run != 0:
		due.order.Checks, due.why = true, "an operator asked for it"
	case !has || receipt.Unmet:
		due.order.Checks, due.first, due.why = true, !has, "it has not run here"
	case receipt.Content != due.order.Content:
		due.why = "its content has changed"
	case !fresh:
		due.order.Checks, due.why = true, "the host is at "+string(a.at)+" again"
	case slices.Contains(h.Observation.FailedChecks, task.Name) || h.Passage.Repairs[task.Name].Futile:
		due.order.Checks, due.order.Repairs, due.why = true, true, "its check fails"
	default:
		return nil
	}
	return due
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
		return verdict.atGate
	}
	if verdict.goesFirst {
		d.tasks.firsts[key] = h
	}
	d.start(verdict.action)
	return false
}

// checkTask holds a task back while its host is busy, and once it cannot be made or has failed too often.
func (a *agenda) checkTask(due *dueTask, h *fsm.Host) *obstacle {
	switch attempt := a.attemptAt(due, h); {
	case !a.isIdle(h) || !h.Known() || due.unseen || a.hasBusyTwin(h):
		return waitingBehind(h.ID, "the host to be free for the task "+due.Name)
	case due.err != nil:
		return blocked(h.ID, reasonTaskInvalid, fmt.Sprintf("the task %s cannot be made for it: %v", due.Name, due.err),
			"set that variable for every node of the task, or test for it with has() in when")
	case attempt.Last != nil && attempt.Failures > due.Retries:
		return blocked(h.ID, reasonTaskFailed, fmt.Sprintf("the task %s has failed: %s", due.Name, attempt.Last.Error),
			"edit the task; reckon events --type task.failed has its whole output; to run it again as it is: reckon retry")
	case due.order.Repairs:
		return a.checkRepeatedRepairs(due, h)
	}
	return nil
}

func (a *agenda) attemptAt(due *dueTask, h *fsm.Host) fsm.Attempt {
	return a.AttemptAt(fsm.Action{Verb: fsm.RunTask, Host: h.ID, Task: &due.order})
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
	repairs := h.Passage.Repairs[due.Name]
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

func receiptOf(h *fsm.Host, task string) fsm.Receipt {
	if h.Observation == nil {
		return fsm.Receipt{}
	}
	return h.Observation.Receipts[task]
}

// runTasksFirst plans the tasks that come before a step on the host, and reports whether the step must wait.
// It never waits for a host that cannot be reached.
func runTasksFirst(v *view, d *decision, at config.Point, h *fsm.Host) bool {
	if len(v.spec.Tasks) == 0 || !h.Identified() || h.Observation.Claim == nil || h.Observation.Facts == nil || v.ClaimedByOther(h) || h.Condemned {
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
	for _, h := range v.inTaskOrder(filter(v.Hosts, func(h *fsm.Host) bool { return !d.tasks.handled[h] && v.agendaOf(h) != nil })) {
		startNextTask(v.agendaOf(h), d, h)
	}
	if v.Run != nil && !v.Run.Ended {
		advanceRun(v, d)
	}
}

// finishDrains runs the after-ready tasks of a host that is back before the gate lets the next one go. They may undo those before its drain.
func finishDrains(v *view, d *decision) {
	for _, h := range v.Hosts {
		if a := v.agendaOf(h); a != nil && a.at == config.AfterReady && receiptOf(h, a.next(h).Name).Sequence < h.Passage.Returned {
			startNextTask(a, d, h)
			d.tasks.handled[h] = true
		}
	}
}

// agendaOf returns the agenda that has the next task of a host in service, or nil if it has none or has yet to come to that point.
func (v *view) agendaOf(h *fsm.Host) *agenda {
	switch {
	case !v.mayRunTasks(h) || v.awaitsBeforeInstall(h) || h.Departing() || !h.Touched() || h.Maintenance != fsm.InService || h.Reboot != nil || h.Node.Eviction != nil:
	case v.agendaAt(config.BeforeInstall).next(h) != nil:
		return v.agendaAt(config.BeforeInstall)
	case !joined(h), h.Passage.Joining && h.WantsControlPlane() && !v.Kubernetes.Admins.Bound && h.ServesAPI():
		// A control plane's task may use admin.conf, which has no rights before its group is bound.
	case v.agendaAt(config.AfterJoin).next(h) != nil:
		return v.agendaAt(config.AfterJoin)
	case v.isHealthy(h) && v.agendaAt(config.AfterReady).next(h) != nil:
		return v.agendaAt(config.AfterReady)
	}
	return nil
}

// checkTasksBeforeRestart has a healthy host do its tasks before it restarts with an edit, which may need what they make.
// A restart that repairs the host, or only renews its certificates, waits for no task.
func (v *view) checkTasksBeforeRestart(h *fsm.Host, outdated []fsm.ManagedFile) *obstacle {
	a := v.agendaOf(h)
	if a == nil || a.next(h).order.Repairs || !v.InHealth(h) || !slices.ContainsFunc(outdated, func(part fsm.ManagedFile) bool { return part != fsm.FileCA && part != fsm.FileKubeCA }) {
		return nil
	}
	return waitingBehind(h.ID, "the task "+a.next(h).Name+", before its restart")
}

func joined(h *fsm.Host) bool {
	return (!h.Member.Wanted || h.Member.Voter) && (!h.Node.Wanted || slices.Contains([]fsm.MachineState{fsm.Member, fsm.Healthy, fsm.Degraded}, h.Node.State))
}

func (v *view) isHealthy(h *fsm.Host) bool {
	return (!h.Member.Wanted || v.MemberHealthy(h) && !h.Member.Disrupted) && (!h.Node.Wanted || h.Node.State == fsm.Healthy && !h.Node.Disrupted)
}
