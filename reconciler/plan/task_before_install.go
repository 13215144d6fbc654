package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// holdForTasks keeps what has yet to be installed on a host waiting for its before-install tasks. Those may fix
// what preflight has found, which is why that is not reported. They never run on what is someone else's.
func (p *preflight) holdForTasks(h *fsm.Host) {
	if len(p.spec.Tasks) == 0 || h.Departing() && !p.needsReinstall(h) {
		return
	}
	p.tasks = !p.has(reasonForeignEtcd, reasonForeignKubernetes, reasonFilesystemChanged)
	member, node := p.lacksEtcd(h), awaitsKubelet(h)
	if !member && !node || p.agendaAt(config.BeforeInstall).next(h) == nil {
		return
	}
	p.member, p.node, p.beforeInstall = p.member && !member, p.node && !node, p.tasks
	if p.tasks {
		p.silence()
	}
}

func (v *view) mayRunTasks(h *fsm.Host) bool { return len(v.spec.Tasks) > 0 && v.preflightOf(h).tasks }

// awaitsBeforeInstall reports whether nothing is installed on the host until it has run some tasks.
func (v *view) awaitsBeforeInstall(h *fsm.Host) bool { return v.preflightOf(h).beforeInstall }

// lacksEtcd reports whether that has yet to be installed on the host. One that was reinstalled may still be a member.
func (v *view) lacksEtcd(h *fsm.Host) bool {
	if !v.InCluster(h) && (!h.Member.Wanted || h.Member.State == fsm.Absent) {
		return h.Member.Wanted
	}
	return !h.Observation.HasUnit && len(h.Observation.Certificates) == 0 && !h.Running()
}

// needsReinstall reports whether a host that the file has dropped is bare, and still needed as a member.
func (v *view) needsReinstall(h *fsm.Host) bool {
	return h.Identified() && v.mustKeepRunning(h) && v.lacksEtcd(h)
}

// awaitsKubelet reports whether that has yet to be installed on the host. One that was reinstalled may still be a node.
func awaitsKubelet(h *fsm.Host) bool {
	return h.Node.Wanted && (h.LacksKubelet() || h.Node.State == fsm.Absent && !h.Node.Listed)
}

// runBeforeInstallTasks runs the before-install tasks of the hosts that wait for them.
func runBeforeInstallTasks(v *view, d *decision) {
	for _, h := range v.Hosts {
		if v.awaitsBeforeInstall(h) && !d.stoppedBy(v.checkClaimForTasks(h)) {
			startNextTask(v.agendaAt(config.BeforeInstall), d, h)
		}
	}
}

// needsApproval reports whether the task was written for a bare host, and is to run on one that serves without anyone's consent.
func (a *agenda) needsApproval(due *dueTask, h *fsm.Host) bool {
	return a.at == config.BeforeInstall && a.disturbs(due, h) && !slices.Contains(h.TaskHistory.Approved, due.Name)
}

// mayBeDone reports whether the task's check could yet show that the host has no need of it.
func mayBeDone(due *dueTask, h *fsm.Host) bool {
	return due.Check != "" && due.order.Checks && !slices.Contains(h.Observation.FailedChecks, due.Name) && !slices.Contains(h.TaskHistory.Needed, due.Name)
}

// awaitingApproval returns all that waits for approval, also behind a host's other tasks or its turn, so that one approval covers it.
func (a *agenda) awaitingApproval() (held []fsm.HeldTasks) {
	for _, h := range a.hosts {
		if a.next(h) == nil || h.Maintenance == fsm.Drained {
			continue
		}
		var tasks []string
		for _, task := range a.tasks {
			if due := a.dueOn(task, h); due != nil && !due.unseen && h.TaskHistory.Unseen != task.Name && a.needsApproval(due, h) && !mayBeDone(due, h) {
				tasks = append(tasks, task.Name)
			}
		}
		if len(tasks) > 0 {
			held = append(held, fsm.HeldTasks{Host: h.ID, Names: tasks})
		}
	}
	return held
}

// reportHeldTasks asks once for all hosts.
func reportHeldTasks(v *view, d *decision) {
	if len(v.spec.Tasks) == 0 {
		return
	}
	a := v.agendaAt(config.BeforeInstall)
	hosts := map[string][]*fsm.Host{}
	for _, held := range a.awaitingApproval() {
		for _, name := range held.Names {
			hosts[name] = append(hosts[name], a.Host(held.Host))
		}
	}
	var listed []string
	for _, task := range a.tasks {
		if on := hosts[task.Name]; len(on) > 0 {
			listed = append(listed, task.Name+" on "+fsm.Names(on))
		}
	}
	if len(listed) == 0 {
		return
	}
	d.block(cluster, reasonTaskHeld, "before-install tasks are written for bare hosts, and these are due on hosts that serve: "+strings.Join(listed, "; "),
		fmt.Sprintf("to run them there, one host at a time: reckon approve %d; or keep them from those hosts with hosts or when", a.Revision.Number))
}

// HeldTasks returns those that the block TaskHeld is about.
func HeldTasks(s *fsm.State) []fsm.HeldTasks {
	if !isBlockedFor(s, reasonTaskHeld) {
		return nil
	}
	return viewOf(s).agendaAt(config.BeforeInstall).awaitingApproval()
}
