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

// agenda is some tasks in their order, for one point of a node's life or for a run.
type agenda struct {
	*planner
	at    config.Point
	tasks []*render.Task
	hosts []*fsm.Host
	// run is the request for them, or 0.
	run events.Sequence

	// due holds each host's next task, or nil if it has none, once that has been asked.
	due map[*fsm.Host]*dueTask
	// batches holds, by the name of a task or an include with serial, the hosts whose turn it is.
	batches map[string][]*fsm.Host
	// runners holds the host on which each task with runOnce starts in this decision.
	runners map[string]*fsm.Host
	// firsts holds the host that the others wait for with each task, or nil if there is none, once that has been asked.
	firsts map[string]*fsm.Host
	// atGate holds the hosts that wait for the gate to open.
	atGate map[*fsm.Host]bool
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

func (p *planner) newAgenda(at config.Point, hosts []*fsm.Host, picks func(*render.Task) bool) *agenda {
	if p.tasks == nil {
		p.tasks = render.TasksOf(p.spec)
	}
	return &agenda{
		planner: p, at: at, hosts: hosts, tasks: slices.DeleteFunc(slices.Clone(p.tasks), func(task *render.Task) bool { return !picks(task) }),
		due: map[*fsm.Host]*dueTask{}, batches: map[string][]*fsm.Host{}, runners: map[string]*fsm.Host{},
		firsts: map[string]*fsm.Host{}, atGate: map[*fsm.Host]bool{},
	}
}

func (p *planner) agendaAt(at config.Point) *agenda {
	if p.agendas[at] == nil {
		hosts := filter(p.Hosts, func(h *fsm.Host) bool { return !h.Departing() || at == config.BeforeInstall && p.setUpAnew(h) })
		p.agendas[at] = p.newAgenda(at, hosts, func(task *render.Task) bool { return task.At == at })
	}
	return p.agendas[at]
}

// since returns the event after which a receipt must have been written to count, or 0 if any does.
func (a *agenda) since(h *fsm.Host) events.Sequence {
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
		due = a.judge(a.tasks[i], h)
	}
	a.due[h] = due
	return due
}

// judge returns the task if the host has yet to do it.
func (a *agenda) judge(task *render.Task, h *fsm.Host) *dueTask {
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
	since := a.since(h)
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

// advance plans the next task of a host that has come to the agenda's point, and reports whether it has one.
func (a *agenda) advance(h *fsm.Host) bool {
	due := a.next(h)
	if due == nil {
		return false
	}
	action := fsm.Action{Verb: fsm.RunTask, Host: h.ID, Task: &due.order}
	attempt := a.AttemptAt(action)
	switch {
	case !a.idle(h) || !h.Known() || due.unseen || slices.ContainsFunc(a.Twins(h), func(twin *fsm.Host) bool { return !a.idle(twin) }):
		a.queue(h.ID, "the host to be free for the task "+due.Name)
	case due.err != nil:
		a.block(h.ID, reasonTaskInvalid, fmt.Sprintf("the task %s cannot be made for it: %v", due.Name, due.err),
			"set that variable for every node of the task, or test for it with has() in when")
	case attempt.Last != nil && attempt.Failures > due.Retries:
		a.block(h.ID, reasonTaskFailed, fmt.Sprintf("the task %s has failed: %s", due.Name, attempt.Last.Error),
			"edit the task; reckon events --type task.failed has its whole output; to run it again as it is: reckon retry")
	case due.order.Repairs && a.relapses(due, h):
	case a.tentative(h) || !a.inBatch(due, h) || a.awaitsRunner(due, h):
	default:
		if due.order.Last = attempt.Failures >= due.Retries; due.order.Skip != nil {
			action.Verb = fsm.SkipTask
		}
		if h.Observation.Claim == nil {
			if due.order.Claims = events.KindNode; h.Member.Wanted || a.InCluster(h) {
				due.order.Claims = events.KindMember
			}
		}
		if action.Why = due.Name + ": " + due.why; a.admits(&action, due, h) {
			a.start(action)
		}
	}
	return true
}

// firstRepairDelay is doubled for each further time that a check soon fails again.
const firstRepairDelay = 5 * time.Second

// relapses holds back a task whose check keeps failing again soon after it has run.
func (a *agenda) relapses(due *dueTask, h *fsm.Host) bool {
	repairs := h.Passage.Repairs[due.Name]
	switch count := repairs.Recent(a.now); {
	case repairs.Futile:
		a.block(h.ID, reasonTaskFailed, fmt.Sprintf("the check of the task %s has failed %d times in a row, each time soon after it had passed", due.Name, fsm.MostRepairs+1),
			"find what undoes its work, or edit its check; then: reckon retry")
	case count > 0 && a.before(repairs.Last.Add(doubled(firstRepairDelay, count-1, lastBackoff))):
		a.wait(h.ID, "another try at the task "+due.Name+", whose check has failed again")
	default:
		return false
	}
	return true
}

func receiptOf(h *fsm.Host, task string) fsm.Receipt {
	if h.Observation == nil {
		return fsm.Receipt{}
	}
	return h.Observation.Receipts[task]
}

// tasksFirst plans the tasks that come before a step on the host, and reports whether the step must wait.
// It never waits for a host that cannot be reached.
func (p *planner) tasksFirst(at config.Point, h *fsm.Host) bool {
	if len(p.spec.Tasks) == 0 || !h.Identified() || h.Observation.Claim == nil || h.Observation.Facts == nil || p.ClaimedByOther(h) || h.Condemned {
		return false
	}
	if at == config.BeforeLeave && (h.Wanted || len(p.Twins(h)) > 0) {
		return false
	}
	return p.agendaAt(at).advance(h)
}

// runTasks comes after all that keeps the cluster alive. A host does one point's tasks after another's, each in the file's order.
func runTasks(p *planner) {
	for _, h := range p.inTaskOrder(filter(p.Hosts, func(h *fsm.Host) bool { return !p.tasked[h] && p.agendaOf(h) != nil })) {
		p.agendaOf(h).advance(h)
	}
	if p.Run != nil && !p.Run.Ended {
		p.advanceRun()
	}
}

// finishDrains runs the after-ready tasks of a host that is back before the gate lets the next one go. They may undo those before its drain.
func finishDrains(p *planner) {
	for _, h := range p.Hosts {
		if a := p.agendaOf(h); a != nil && a.at == config.AfterReady && receiptOf(h, a.next(h).Name).Sequence < h.Passage.Returned {
			p.tasked[h] = a.advance(h)
		}
	}
}

// agendaOf returns the agenda that has the next task of a host in service, or nil if it has none or has yet to come to that point.
func (p *planner) agendaOf(h *fsm.Host) *agenda {
	switch {
	case !p.taskable[h] || p.heldForTasks[h] || h.Departing() || !h.Touched() || h.Maintenance != fsm.InService || h.Reboot != nil || h.Node.Eviction != nil:
	case p.agendaAt(config.BeforeInstall).next(h) != nil:
		return p.agendaAt(config.BeforeInstall)
	case !joined(h), h.Passage.Joining && h.WantsControlPlane() && !p.Kubernetes.Admins.Bound && h.ServesAPI():
		// A control plane's task may use admin.conf, which has no rights before its group is bound.
	case p.agendaAt(config.AfterJoin).next(h) != nil:
		return p.agendaAt(config.AfterJoin)
	case p.healthy(h) && p.agendaAt(config.AfterReady).next(h) != nil:
		return p.agendaAt(config.AfterReady)
	}
	return nil
}

// tasksBeforeRestart has a healthy host do its tasks before it restarts with an edit, which may need what they make.
// A restart that repairs the host, or only renews its certificates, waits for no task.
func (p *planner) tasksBeforeRestart(h *fsm.Host, outdated []fsm.ManagedFile) bool {
	a := p.agendaOf(h)
	if a == nil || a.next(h).order.Repairs || !p.InHealth(h) || !slices.ContainsFunc(outdated, func(part fsm.ManagedFile) bool { return part != fsm.FileCA && part != fsm.FileKubeCA }) {
		return false
	}
	p.queue(h.ID, "the task "+a.next(h).Name+", before its restart")
	return true
}

func joined(h *fsm.Host) bool {
	return (!h.Member.Wanted || h.Member.Voter) && (!h.Node.Wanted || slices.Contains([]fsm.MachineState{fsm.Member, fsm.Healthy, fsm.Degraded}, h.Node.State))
}

func (p *planner) healthy(h *fsm.Host) bool {
	return (!h.Member.Wanted || p.MemberHealthy(h) && !h.Member.Disrupted) && (!h.Node.Wanted || h.Node.State == fsm.Healthy && !h.Node.Disrupted)
}
