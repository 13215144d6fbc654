package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// foundingTime is how long a new cluster that has yet to converge is taken to have no users.
const foundingTime = 30 * time.Minute

func (a *agenda) disturbs(due *dueTask, h *fsm.Host) bool {
	return due.Disrupts() && due.order.Skip == nil && a.InUse(h)
}

// inTaskOrder puts first the hosts that are out already. Then comes what the cluster can best do without, and the leader last.
func (v *view) inTaskOrder(hosts []*fsm.Host) []*fsm.Host {
	rank := make(map[*fsm.Host]int, len(hosts))
	for _, h := range hosts {
		rank[h] = slices.Index([]bool{
			awaitsHealth(h),
			v.isCanary(h),
			v.InHealth(h) && !v.HasVote(h) && !h.HasControlPlane(),
			v.InHealth(h) && !h.Leads(),
			true,
		}, true)
	}
	slices.SortStableFunc(hosts, func(a, b *fsm.Host) int { return cmp.Compare(rank[a], rank[b]) })
	return hosts
}

// taskVerdict is a task's action, complete with its gate, or else what holds it back.
type taskVerdict struct {
	action fsm.Action
	// goesFirst says that the other hosts are to wait for this one.
	goesFirst bool
	obstacle  *obstacle
	// atGate says that the obstacle is a gate.
	atGate bool
	// step is set if the task is part of a roll.
	step rollStep
}

// admit says whether a task may begin. reckon cannot tell what a task disturbs, so on a host that serves it counts
// as a restart of everything there. Chosen is the host that this decision has go first with the task, if any.
func (a *agenda) admit(action fsm.Action, due *dueTask, h, chosen *fsm.Host) taskVerdict {
	joining := due.first && a.at != config.BeforeInstall && h.TaskHistory.Joining
	var step rollStep
	switch {
	case !a.disturbs(due, h):
		return taskVerdict{action: action}
	case a.needsApproval(due, h) && mayBeDone(due, h):
		action.Verb, action.Why = fsm.CheckTask, due.Name+": the host serves, so the task needs approval unless its check passes"
		return taskVerdict{action: action}
	case a.needsApproval(due, h):
		return taskVerdict{obstacle: waitingBehind(h.ID, "approval of the task "+due.Name)}
	case a.Restore != nil:
		// All is about to stop, or has.
		return taskVerdict{action: action}
	case a.at == config.BeforeDrain || a.at == config.BeforeLeave || h.Maintenance == fsm.Drained:
		action, shut := a.gateWhileOut(action, h, taskPurpose)
		return taskVerdict{action: action, obstacle: shut, atGate: true}
	case joining && !a.HasVote(h) && !h.HasControlPlane():
		return taskVerdict{action: action}
	case joining && a.before(a.Born.Add(foundingTime)) && !a.hasPlanned(func(other fsm.Action) bool { return other.Verb.TakesDown() }):
		// It waits for nothing, and whatever else would take a host down waits for it.
		action.Task.Gated = true
		return taskVerdict{action: action}
	case !joining:
		step = a.taskStep(due, h)
		if early := a.checkSchedule(step); early != nil {
			return taskVerdict{obstacle: early, atGate: a.opensByItself(early)}
		}
		if early := a.checkNotJustFailed(h); early != nil {
			return taskVerdict{obstacle: early}
		}
		if first := cmp.Or(chosen, a.firstHost(due)); first != nil && first != h && !a.isFirst(due, h) && !a.needsForQuorum(first, h, due) {
			return a.behindFirstHost(due, h, first)
		}
	}
	action, shut := a.taskGate(action, h)
	if shut != nil {
		return taskVerdict{obstacle: shut, atGate: true}
	}
	proof := a.ProofOf(due.order.Rolled(), h)
	// What was down before the task proves nothing by staying so.
	tried := a.InHealth(h) || h.TaskHistory.Trial != nil
	action.Task.Gated, action.Task.Settles = true, tried && (proof == fsm.Lingering || proof == fsm.Unproved && !joining)
	if proof == fsm.Unproved && action.Task.Settles && a.settleTime().Duration > 0 {
		action.Why += "; it goes first, and must stay healthy for " + a.settleTime().String()
	}
	return taskVerdict{action: action, goesFirst: proof == fsm.Unproved && !joining, step: step}
}

// checkNotJustFailed holds a task back on a host that has only just stopped being healthy. The gates take it to be
// no loss, and it may be back in a moment. One that a task has taken down goes on with its tasks.
func (v *view) checkNotJustFailed(h *fsm.Host) *obstacle {
	if v.InHealth(h) || awaitsHealth(h) {
		return nil
	}
	for _, machine := range []fsm.Standing{h.Member.Standing, h.Node.Standing} {
		if deadline := machine.Since.Add(gracePeriod); machine.State == fsm.Degraded && v.before(deadline) {
			return v.until(deadline, watching(h, "its health, before a task"))
		}
	}
	return nil
}

const taskPurpose = "run a task on it"

// taskGate asks the gates that a restart of the host's member and of its node would pass, and completes the action with them.
func (v *view) taskGate(action fsm.Action, h *fsm.Host) (_ fsm.Action, shut *obstacle) {
	if v.HoldsMember(h) && v.HasMember(h) {
		if shut = v.checkQuorumTurn(h); shut != nil {
			return action, shut
		}
	}
	// The members that leave may be waiting for this host's control plane, and that for the task.
	if v.fleet != nil && v.Voters() > 1 && !v.awaitsBeforeInstall(h) && v.InHealth(h) && slices.Equal(v.fleet.EtcdEndpoints, []string{h.ID.ClientURL()}) {
		return action, waitingBehind(h.ID, "other members to leave or join, since this is the only etcd endpoint that the API servers are being given")
	}
	if v.HoldsMember(h) && v.HasVote(h) {
		if action.Gate, shut = v.takeDownGate(h, taskPurpose); shut != nil {
			return action, shut
		}
		if action.Member = h.Member.ID; v.Serving(h) {
			action.Why += v.pauseNote()
		}
	}
	if !h.RunsNode() {
		return action, nil
	}
	// The task may be the fix for a control plane that is down.
	if action.IfBroken = apiSeenDown(h); h.ServesAPI() {
		if action.Standbys, shut = v.controlPlaneGate(h, taskPurpose); shut != nil {
			return action, shut
		}
		action.Why += v.apiPauseNote(h, action.Standbys)
	} else if busy := fsm.Where(v.controlPlanes, func(other *fsm.Host) bool { return other != h && v.isDisrupting(other) }); h.HasControlPlane() && len(busy) > 0 {
		return action, waitingBehind(h.ID, "its turn, after "+fsm.Names(busy))
	}
	return action, v.workerGate(h, taskPurpose)
}

// firstHost returns the host that began the task before any other had proved it, or nil.
func (a *agenda) firstHost(due *dueTask) *fsm.Host {
	first, known := a.firsts[due.Name]
	if !known {
		first = fsm.First(a.hosts, func(other *fsm.Host) bool { return a.isFirst(due, other) })
		a.firsts[due.Name] = first
	}
	return first
}

// needsForQuorum reports whether the first host runs etcd after the task, and cannot become healthy while this stopped voter waits for it.
func (a *agenda) needsForQuorum(first, h *fsm.Host, due *dueTask) bool {
	return a.Etcd.QuorumLost && h.Member.Voter && !h.Running() && a.isIdle(first) && !a.hasFailed(due, first) &&
		first.Identified() && runsSteadily(first) && !a.dataIsHidden(first)
}

// behindFirstHost holds a host back until the first has done the task and stayed healthy.
func (a *agenda) behindFirstHost(due *dueTask, h, first *fsm.Host) taskVerdict {
	switch {
	case a.isIdle(first) && a.hasFailed(due, first):
		return taskVerdict{obstacle: waitingBehind(h.ID, first.ID.Name+", where the task "+due.Name+" has failed")}
	case !a.isIdle(first) || a.mayRecoverFromTask(first):
		return taskVerdict{obstacle: waitingBehind(h.ID, first.ID.Name+" to stay healthy after the task "+due.Name), atGate: true}
	}
	return taskVerdict{obstacle: blocked(h.ID, reasonRollHalted, first.ID.Name+" has not been healthy since the task "+due.Name+": "+a.unhealthyReasonOf(first),
		"edit or remove the task; or if the fault is "+first.ID.Name+"'s own, apply the fix that reckon status shows for it, or remove it from the file")}
}

// isFirst reports whether the host has begun a task that no host of its kind has proved, or has lost sight of its data to it.
func (a *agenda) isFirst(due *dueTask, h *fsm.Host) bool {
	atIt := h.TaskHistory.Unseen == due.Name && !h.TaskHistory.Joining && h.Maintenance != fsm.Drained && a.InUse(h)
	return (atIt || h.Tries(due.order.Rolled()) || a.hasFailed(due, h)) && (a.ProofOf(due.order.Rolled(), h) == fsm.Unproved || a.dataIsHidden(h))
}

// hasFailed reports whether the task has failed on a host that serves, and is still what that has to do next.
func (a *agenda) hasFailed(due *dueTask, h *fsm.Host) bool {
	return a.attemptAt(due, h).Last != nil && a.InUse(h) &&
		(a.run != 0 || a.agendaOf(h) == a) && a.next(h) != nil && a.next(h).Name == due.Name
}

// mayRecoverFromTask reports whether a host is healthy after a task, or may yet be so by itself.
func (v *view) mayRecoverFromTask(h *fsm.Host) bool {
	memberMay := !h.Member.Voter || !v.dataIsHidden(h) && (v.MemberHealthy(h) || v.memberMayRecover(h))
	return h.NeedsObservation() || v.returnsFromTask(h) || memberMay && (!h.Node.Started || v.NodeUnhealthyReason(h) == "" || v.before(v.nodeDeadline(h)))
}

// returnsFromTask reports whether a host needs only time after a task.
func (v *view) returnsFromTask(h *fsm.Host) bool { return h.Settling() || v.awayAfterTask(h) }

// awayAfterTask reports whether a host has gone out of reach after a task, which may have had it reboot.
func (v *view) awayAfterTask(h *fsm.Host) bool {
	return awaitsHealth(h) && h.Failure != nil && !h.Failure.Refused && !h.Departing() && v.before(returnDeadline(h))
}

// awaitsHealth reports whether reckon has disturbed the host, and has yet to see it healthy for as long as it must.
func awaitsHealth(h *fsm.Host) bool {
	return h.Member.Disrupted || h.Node.Disrupted || h.TaskHistory.Trial != nil
}

func (v *view) unhealthyReasonOf(h *fsm.Host) string {
	switch {
	case v.dataIsHidden(h):
		return "etcd's data is no longer in " + v.DataDir(h)
	case h.Member.Voter && !v.MemberHealthy(h):
		return v.UnhealthyReason(h)
	}
	return cmp.Or(v.NodeUnhealthyReason(h), "it has not been seen healthy yet")
}
