package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// A task that is done on a host does not run there again, unless its script changes, its check fails or its point recurs.
	taskOnce rule = "task-once"
	// A host does the tasks of a point in the file's order.
	taskOrder rule = "task-order"
	// Nothing is installed, drained or removed before the tasks for that point, on a host that can be reached.
	tasksFirst rule = "tasks-first"
	// No more hosts are at the tasks of a serial than its largest batch.
	withinBatch rule = "within-batch"
	// A task with runOnce does not run while another host of the file is at it, or has done it.
	oneForAll rule = "one-for-all"
)

// taskLedger is the part of the [ledger] about tasks.
type taskLedger struct {
	// named holds each host as a revision last named it.
	named map[fsm.HostID]config.Node
	// returned holds when each host last came back from a drain, and leaving the last step of a drain that has begun since.
	returned map[fsm.HostID]events.Sequence
	leaving  map[fsm.HostID]fsm.Verb
	// failed holds the last try at each task, if that failed.
	failed map[hostTask]events.Sequence
	taskGateLedger
}

type hostTask struct {
	host fsm.HostID
	name string
}

func newTaskLedger() taskLedger {
	return taskLedger{map[fsm.HostID]config.Node{}, map[fsm.HostID]events.Sequence{}, map[fsm.HostID]fsm.Verb{}, map[hostTask]events.Sequence{}, newTaskGateLedger()}
}

// enterOfTasks reads an event before the rest of the ledger does.
func (s *sim) enterOfTasks(event events.Event) {
	l := &s.ledger
	if l.spec != nil {
		for _, node := range l.spec.Nodes {
			l.named[fsm.IDOf(node)] = node
		}
	}
	s.enterOfTaskGate(event)
	switch event.Type {
	case events.ActionStarted:
		action := *decode[fsm.Action](event.Data)
		if s.checkTaskIntent(action); action.Verb == fsm.Uncordon {
			l.returned[action.Host], l.leaving[action.Host] = event.Sequence, ""
		} else if slices.Contains([]fsm.Verb{fsm.Evict, fsm.Drain, fsm.Reboot}, action.Verb) {
			l.leaving[action.Host] = action.Verb
		}
	case events.HostUncordoned, events.HostRebooted:
		// A node stays drained until its cordon is lifted, and a reboot that has begun is seen through.
		host := decode[eventSummary](event.Data).Host
		if l.returned[host] = event.Sequence; !l.joined[host] && (event.Type == events.HostRebooted || l.leaving[host] != fsm.Reboot) {
			delete(l.leaving, host)
		}
	case events.HostForgotten:
		delete(l.returned, decode[eventSummary](event.Data).Host)
	case events.ActionSucceeded, events.ActionFailed:
		if ended := decode[fsm.Outcome](event.Data); ended.Verb == fsm.RunTask && !decode[fsm.ActionFailed](event.Data).Refused && l.open[ended.Started].Task.Run == 0 {
			key := hostTask{ended.Host, l.open[ended.Started].Task.Name}
			if l.failed[key] = ended.Started; event.Type == events.ActionSucceeded {
				delete(l.failed, key)
			}
		}
	}
}

// hasDone reports whether the machine holds a receipt for the task as it is written.
func (m *machine) hasDone(task config.Task) bool {
	found, ok := m.receipts[task.Name]
	return ok && (found.script == task.Script || task.When != nil && m.name == unmetHost)
}

// firstUndone returns a task of the point that the host has yet to do after an event, up to the one with a name, or "".
func (s *sim) firstUndone(host fsm.HostID, at config.Point, after events.Sequence, upTo string) string {
	m := s.machineAt(host.Address)
	for _, task := range s.ledger.spec.Tasks {
		if task.Name == upTo {
			break
		}
		// A run does each task once, whatever an edit makes of it meanwhile.
		done := m.receipts[task.Name].Sequence > after && (m.hasDone(task) || at == config.Manual)
		if task.At == at && task.Covers(s.ledger.named[host]) && !done {
			return task.Name
		}
	}
	return ""
}

// sharesMachine reports whether the host's machine has had another name or address.
func (s *sim) sharesMachine(host fsm.HostID) bool {
	for other := range s.ledger.named {
		if other != host && s.machineAt(other.Address) == s.machineAt(host.Address) {
			return true
		}
	}
	return false
}

// checkTaskIntent judges an action as it is logged, unless a fault has overtaken the observation of its host.
func (s *sim) checkTaskIntent(action fsm.Action) {
	l, host, observed := &s.ledger, action.Host, s.observed[action.Host]
	if l.spec == nil || observed.Observation == nil {
		return
	}
	if action.Verb == fsm.RunTask {
		s.checkOthersAtTask(action, taskNamed(l.spec, action.Task.Name))
	}
	if !s.disturbed.Before(observed.probed) {
		return
	}
	m := s.machineAt(host.Address)
	first := func(applies bool, at config.Point, after events.Sequence) {
		if name := s.firstUndone(host, at, after, ""); applies && name != "" {
			s.violate(tasksFirst, "%s %s is to begin before the task %s", action.Verb, host.Name, name)
		}
	}
	// A command that was given up may make the first claim after the observation.
	ours := m.claim != nil && !m.claimedByOther() && observed.Observation.Claim != nil
	dropped := ours && !gives(l.spec, host, config.RoleEtcd) && !wantsNode(l.spec, host) && !s.sharesMachine(host)
	switch action.Verb {
	case fsm.RunTask, fsm.CheckTask, fsm.SkipTask:
		s.checkTaskIsDue(action, m)
	case fsm.IssueCerts, fsm.CertifyNode:
		first(len(m.files)+len(m.nodeFiles) == 0, config.BeforeInstall, 0)
	case fsm.Evict, fsm.Drain, fsm.Reboot:
		first(ours && l.leaving[host] == "" && !l.drained[host], config.BeforeDrain, l.returned[host])
	case fsm.DeleteNode, fsm.Remove:
		first(dropped && (action.Verb == fsm.DeleteNode || observed.serving() && !l.drained[host]), config.BeforeLeave, 0)
	default:
	}
}

func (s *sim) checkTaskIsDue(action fsm.Action, m *machine) {
	order, task := action.Task, taskNamed(s.ledger.spec, action.Task.Name)
	// A repair does not queue behind a task that waits for the schedule.
	overtakes := s.withSchedule && order.Run == 0 && task.Check != "" && m.hasDone(task)
	if name := s.firstUndone(action.Host, task.At, order.Run, task.Name); name != "" && !overtakes && (order.Run == 0 || task.At == config.Manual) {
		s.violate(taskOrder, "%s is to do the task %s before %s", action.Host.Name, task.Name, name)
	}
	after := order.Run
	if after == 0 && (task.At == config.BeforeDrain || task.At == config.AfterReady) {
		after = s.ledger.returned[action.Host]
	}
	found, drifted := m.receipts[task.Name], task.Check != "" && !m.works[task.Name]
	// A host that the file names again may leave again, and a log that took another's place takes no receipt of its original's for a recurring point.
	recurs := order.At == config.BeforeLeave || s.ledger.imported > found.Sequence
	if action.Verb == fsm.RunTask && m.hasDone(task) && found.Sequence > after && !drifted && !recurs && !order.Repairs {
		s.violate(taskOnce, "%s is to run the task %s again", action.Host.Name, task.Name)
	}
}

func (s *sim) checkOthersAtTask(action fsm.Action, task config.Task) {
	l, order := &s.ledger, action.Task
	once := task.RunOnce && !order.Repairs
	together := map[string]int{}
	for _, open := range l.open {
		if open.Verb != fsm.RunTask || open.Task.Run != order.Run {
			continue
		}
		if once && open.Task.Name == task.Name && !open.Task.Repairs {
			s.violate(oneForAll, "%s is to run the task %s beside another host", action.Host.Name, task.Name)
		}
		// An edit may have dropped a task that still runs.
		if i := slices.IndexFunc(l.spec.Tasks, func(other config.Task) bool { return other.Name == open.Task.Name }); i >= 0 {
			for _, serial := range l.spec.Tasks[i].Serial {
				together[serial.Of]++
			}
		}
	}
	for _, serial := range task.Serial {
		if most := serial.Sizes[len(serial.Sizes)-1].Of(len(s.machines)); together[serial.Of] >= most {
			s.violate(withinBatch, "%s is to run the task %s while %d others are at %s", action.Host.Name, task.Name, most, serial.Of)
		}
	}
	for _, node := range l.spec.Nodes {
		m := s.machineAt(node.Address)
		found := m.receipts[task.Name]
		counts := found.Sequence > max(order.Run, l.imported) && (order.At != config.AfterReady || found.Sequence > l.returned[fsm.IDOf(node)])
		if once && m != s.machineAt(action.Host.Address) && task.Covers(node) && m.hasDone(task) && !found.Unmet && counts && !s.sharesMachine(fsm.IDOf(node)) {
			s.violate(oneForAll, "%s is to run the task %s, which %s has done", action.Host.Name, task.Name, m)
		}
	}
}

// judgeTasks confirms convergence: each host in service has done its tasks, and their checks pass.
func (s *sim) judgeTasks() error {
	for _, node := range s.ledger.spec.Nodes {
		host, m := fsm.IDOf(node), s.machineAt(node.Address)
		for _, task := range s.ledger.spec.Tasks {
			if s.ledger.drained[host] || !task.Covers(node) || !slices.Contains([]config.Point{config.BeforeInstall, config.AfterJoin, config.AfterReady}, task.At) {
				continue
			}
			found := m.receipts[task.Name]
			if !m.hasDone(task) || task.At == config.AfterReady && found.Sequence < s.ledger.returned[host] {
				return fmt.Errorf("it claims to have converged, and %s has yet to do the task %s", node.Name, task.Name)
			}
			if task.Check != "" && !m.works[task.Name] && !strings.HasSuffix(task.Script, fleetingScript) && !found.Unmet && found.RanOn == "" && found.Outcome != events.OutcomeIgnored {
				return fmt.Errorf("it claims to have converged, and the check of the task %s fails on %s", task.Name, node.Name)
			}
		}
	}
	return nil
}

// confirmsOfTasks reports whether a block names a task whose last try failed and left no receipt, whose work does not last, or that is held.
func (s *sim) confirmsOfTasks(block status.Block) bool {
	if s.ledger.spec != nil && slices.ContainsFunc(s.ledger.spec.Tasks, func(task config.Task) bool {
		return strings.Contains(block.Message, task.Name) && (block.Reason == "TaskHeld" && task.At == config.BeforeInstall && task.Disrupts() ||
			block.Reason == "TaskFailed" && s.ledger.repairs[hostTask{fsm.HostID{Name: block.Name, Address: block.Address}, task.Name}] >= fsm.MostRepairs)
	}) {
		return true
	}
	for key, try := range s.ledger.failed {
		if block.Reason == "TaskFailed" && key.host.Name == block.Name && strings.Contains(block.Message, key.name) &&
			s.machineAt(key.host.Address).receipts[key.name].Sequence != try {
			return true
		}
	}
	return false
}
