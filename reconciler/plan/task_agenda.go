package plan

import (
	"cmp"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

type taskMemo struct {
	tasks   []*render.Task
	agendas map[config.Point]*agenda
	run     *agenda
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
	if v.spec.Policy.Canary != nil {
		// Under serial, a batch without them would wait for them, and they for that batch.
		slices.SortStableFunc(hosts, v.canaryFirst)
	}
	return &agenda{
		view: v, at: at, hosts: hosts, tasks: fsm.Where(v.taskMemo.tasks, picks),
		due: map[*fsm.Host]*dueTask{}, batches: map[string][]*fsm.Host{}, firsts: map[string]*fsm.Host{},
	}
}

func (v *view) agendaAt(at config.Point) *agenda {
	if v.taskMemo.agendas[at] == nil {
		hosts := fsm.Where(v.Hosts, func(h *fsm.Host) bool { return !h.Departing() || at == config.BeforeInstall && v.needsReinstall(h) })
		v.taskMemo.agendas[at] = v.newAgenda(at, hosts, func(task *render.Task) bool { return task.At == at })
	}
	return v.taskMemo.agendas[at]
}

// agendaOf returns the agenda that has the next task of a host in service, or nil if it has none or has yet to come to that point.
func (v *view) agendaOf(h *fsm.Host) *agenda {
	switch {
	case !v.mayRunTasks(h) || v.awaitsBeforeInstall(h) || h.Departing() || !h.Touched() || h.Maintenance != fsm.InService || v.isAboutToReboot(h) || h.Node.Eviction != nil:
	case v.agendaToRepair(h) != nil:
		return v.agendaToRepair(h)
	case v.agendaAt(config.BeforeInstall).next(h) != nil:
		return v.agendaAt(config.BeforeInstall)
	case !joined(h), h.TaskHistory.Joining && h.WantsControlPlane() && !v.Kubernetes.Admins.Bound && h.ServesAPI():
		// A control plane's task may use admin.conf, which has no rights before its group is bound.
	case v.agendaAt(config.AfterJoin).next(h) != nil:
		return v.agendaAt(config.AfterJoin)
	case v.isHealthy(h) && v.agendaAt(config.AfterReady).next(h) != nil:
		return v.agendaAt(config.AfterReady)
	}
	return nil
}

// agendaToRepair returns the agenda with a repair for a healthy host, whose other tasks may be waiting for the schedule.
func (v *view) agendaToRepair(h *fsm.Host) *agenda {
	if !v.holdsTasks(h) || !joined(h) || !v.isHealthy(h) {
		return nil
	}
	for _, at := range []config.Point{config.BeforeInstall, config.AfterJoin, config.AfterReady} {
		if due := v.agendaAt(at).next(h); due != nil && due.order.Repairs {
			return v.agendaAt(at)
		}
	}
	return nil
}

// receiptsCountAfter returns the event after which a receipt must have been written to count, or 0 if any does.
func (a *agenda) receiptsCountAfter(h *fsm.Host) events.Sequence {
	switch {
	case a.run != 0:
		return a.run
	case a.at == config.BeforeDrain:
		return max(h.TaskHistory.Returned, 1)
	case a.at == config.AfterReady:
		return h.TaskHistory.Returned
	case a.at == config.BeforeLeave:
		return h.TaskHistory.Named
	}
	return 0
}

// next returns the host's first task that is not done, or nil. A repair does not queue behind one that waits for the schedule.
func (a *agenda) next(h *fsm.Host) *dueTask {
	due, known := a.due[h]
	for i := 0; !known && due == nil && i < len(a.tasks); i++ {
		due = a.dueOn(a.tasks[i], h)
	}
	if !known && due != nil && a.run == 0 && a.holdsTasks(h) {
		due = cmp.Or(a.firstRepair(h), due)
	}
	a.due[h] = due
	return due
}

func (a *agenda) firstRepair(h *fsm.Host) *dueTask {
	for _, task := range a.tasks {
		if due := a.dueOn(task, h); due != nil && due.order.Repairs {
			return due
		}
	}
	return nil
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
	case slices.Contains(h.Observation.FailedChecks, task.Name) || h.TaskHistory.Repairs[task.Name].Futile:
		due.order.Checks, due.order.Repairs, due.why = true, true, "its check fails"
	default:
		return nil
	}
	return due
}

func (a *agenda) attemptAt(due *dueTask, h *fsm.Host) fsm.Attempt {
	return a.AttemptAt(fsm.Action{Verb: fsm.RunTask, Host: h.ID, Task: &due.order})
}

func joined(h *fsm.Host) bool {
	return (!h.Member.Wanted || h.Member.Voter) && (!h.Node.Wanted || slices.Contains([]fsm.MachineState{fsm.Member, fsm.Healthy, fsm.Degraded}, h.Node.State))
}

func (v *view) isHealthy(h *fsm.Host) bool {
	return (!h.Member.Wanted || v.MemberHealthy(h) && !h.Member.Disrupted) && (!h.Node.Wanted || h.Node.State == fsm.Healthy && !h.Node.Disrupted)
}
