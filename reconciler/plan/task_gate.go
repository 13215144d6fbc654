package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

const (
	// foundingTime is how long a new cluster that has yet to converge is taken to have no users.
	foundingTime = 30 * time.Minute
	// returnTime is how long a host that is out of reach after a task is taken to be rebooting.
	returnTime = 5 * time.Minute
)

// holdsMember reports whether a member runs on the host, or has its data there.
func (p *planner) holdsMember(h *fsm.Host) bool {
	return p.InCluster(h) && h.Observation != nil && (h.Running() || p.DataOn(h) == fsm.OwnData)
}

// runsNode reports whether pods may be running on the host.
func runsNode(h *fsm.Host) bool { return h.Node.Started && !lacksKubelet(h) }

// serves reports whether there is anything of the cluster on the host for a task to disturb.
func (p *planner) serves(h *fsm.Host) bool { return p.holdsMember(h) || runsNode(h) }

func (a *agenda) disturbs(due *dueTask, h *fsm.Host) bool {
	return due.Disrupts() && due.order.Skip == nil && a.serves(h)
}

// inTaskOrder puts first the hosts that are out already. Then comes what the cluster can best do without, and the leader last.
func (p *planner) inTaskOrder(hosts []*fsm.Host) []*fsm.Host {
	rank := make(map[*fsm.Host]int, len(hosts))
	for _, h := range hosts {
		rank[h] = slices.Index([]bool{
			awaitsHealth(h),
			p.InHealth(h) && !p.HasVote(h) && !h.HasControlPlane(),
			p.InHealth(h) && !h.Leads(),
			true,
		}, true)
	}
	slices.SortStableFunc(hosts, func(a, b *fsm.Host) int { return cmp.Compare(rank[a], rank[b]) })
	return hosts
}

// admits reports whether a task may begin, and completes its action. If not, the host gets a wait or a block.
// reckon cannot tell what a task disturbs, so on a host that serves it counts as a restart of everything there.
func (a *agenda) admits(action *fsm.Action, due *dueTask, h *fsm.Host) bool {
	joining := due.first && a.at != config.BeforeInstall && h.Passage.Joining
	switch {
	case !a.disturbs(due, h):
		return true
	case a.wantsApproval(due, h) && mayBeDone(due, h):
		action.Verb, action.Why = fsm.CheckTask, due.Name+": the host serves, so the task needs approval unless its check passes"
		return true
	case a.wantsApproval(due, h):
		a.queue(h.ID, "approval of the task "+due.Name)
		return false
	case a.Restore != nil:
		// All is about to stop, or has.
		return true
	case a.at == config.BeforeDrain || a.at == config.BeforeLeave || h.Maintenance == fsm.Drained:
		return a.passesWhileOut(action, h)
	case joining && !a.HasVote(h) && !h.HasControlPlane():
		return true
	case joining && a.now.Before(a.Born.Add(foundingTime)) && !slices.ContainsFunc(a.plan.Actions, func(other fsm.Action) bool { return other.Verb.TakesDown() }):
		// It waits for nothing, and whatever else would take a host down waits for it.
		due.order.Gated = true
		return true
	case !joining && (a.justFailed(h) || a.awaitsFirst(due, h)) || !a.passesGate(action, h):
		return false
	}
	proof := a.ProofOf(due.order.Rolled(), h)
	// What was down before the task proves nothing by staying so.
	tried := a.InHealth(h) || h.Passage.Trial != nil
	due.order.Gated, due.order.Settles = true, tried && (proof == fsm.Lingering || proof == fsm.Unproved && !joining)
	if proof == fsm.Unproved && !joining {
		a.firsts[due.Name] = h
	}
	if proof == fsm.Unproved && due.order.Settles && a.settleTime().Duration > 0 {
		action.Why += "; it goes first, and must stay healthy for " + a.settleTime().String()
	}
	return true
}

// justFailed holds a task back on a host that has only just stopped being healthy. The gates take it to be
// no loss, and it may be back in a moment. One that a task has taken down goes on with its tasks.
func (p *planner) justFailed(h *fsm.Host) bool {
	if p.InHealth(h) || awaitsHealth(h) {
		return false
	}
	waits := slices.ContainsFunc([]fsm.Standing{h.Member.Standing, h.Node.Standing}, func(machine fsm.Standing) bool {
		return machine.State == fsm.Degraded && p.before(machine.Since.Add(grace))
	})
	if waits {
		p.watch(h, "its health, before a task")
	}
	return waits
}

// passesGate asks the gates that a restart of the host's member and of its node would pass.
func (a *agenda) passesGate(action *fsm.Action, h *fsm.Host) (open bool) {
	defer func() { a.atGate[h] = !open }()
	const purpose = "run a task on it"
	if a.holdsMember(h) && a.HasMember(h) && !a.hasTurn(h) {
		return false
	}
	// The members that leave may be waiting for this host's control plane, and that for the task.
	if a.fleet != nil && a.Voters() > 1 && !a.heldForTasks[h] && a.InHealth(h) && slices.Equal(a.fleet.EtcdEndpoints, []string{h.ID.ClientURL()}) {
		a.queue(h.ID, "the members that leave, or more that stay, since the API servers are being given this one alone")
		return false
	}
	if a.holdsMember(h) && a.HasVote(h) {
		if action.Member, action.Gate = h.Member.ID, a.takeDownGate(h, purpose); action.Gate == nil {
			return false
		}
		if a.Serving(h) {
			action.Why += a.pauseNote()
		}
	}
	if !runsNode(h) {
		return true
	}
	// The task may be the cure for a control plane that is down.
	if action.IfBroken = apiSeenDown(h); h.ServesAPI() {
		if action.Standbys, open = a.controlPlaneGate(h, purpose); !open {
			return false
		}
		action.Why += a.apiPauseNote(h, action.Standbys)
	} else if busy := filter(a.controlPlanes, func(other *fsm.Host) bool { return other != h && a.disrupting[other] }); h.HasControlPlane() && len(busy) > 0 {
		a.queue(h.ID, "its turn, after "+names(busy))
		return false
	}
	return a.workerGate(h, purpose)
}

// passesWhileOut is for a host that is drained or leaving, and so is not waited for afterwards. What still serves there may be needed.
func (a *agenda) passesWhileOut(action *fsm.Action, h *fsm.Host) (open bool) {
	defer func() { a.atGate[h] = !open }()
	const purpose = "run a task on it"
	if a.Serving(h) {
		if !a.hasTurn(h) {
			return false
		}
		if action.Member, action.Gate = h.Member.ID, a.gateWithTransferee(h, a.restOfQuorum(), purpose); action.Gate == nil {
			return false
		}
	}
	if h.ServesAPI() {
		action.Standbys, open = a.controlPlaneGate(h, purpose)
		return open
	}
	return true
}

// awaitsFirst holds a host back until another, which has begun the task first, has done it and stayed healthy.
func (a *agenda) awaitsFirst(due *dueTask, h *fsm.Host) bool {
	first, known := a.firsts[due.Name]
	if !known {
		if i := slices.IndexFunc(a.hosts, func(other *fsm.Host) bool { return a.isFirst(due, other) }); i >= 0 {
			first = a.hosts[i]
		}
		a.firsts[due.Name] = first
	}
	switch {
	case first == nil || first == h || a.isFirst(due, h):
		return false
	case a.idle(first) && a.hasFailed(due, first):
		a.queue(h.ID, first.ID.Name+", where the task "+due.Name+" has failed")
	case !a.idle(first) || a.mayRecover(first):
		a.queue(h.ID, first.ID.Name+" to stay healthy after the task "+due.Name)
		a.atGate[h] = true
	default:
		a.block(h.ID, reasonRollHalted, first.ID.Name+" has not been healthy since the task "+due.Name+": "+a.unhealthyReasonOf(first),
			"edit or remove the task; or if the fault is "+first.ID.Name+"'s own, apply the fix of its block, or remove it from the file")
	}
	return true
}

// isFirst reports whether the host has begun a task that no host of its kind has proved, or has lost sight of its data to it.
func (a *agenda) isFirst(due *dueTask, h *fsm.Host) bool {
	atIt := h.Passage.Unseen == due.Name && !h.Passage.Joining && h.Maintenance != fsm.Drained && a.serves(h)
	return (atIt || h.Tries(due.order.Rolled()) || a.hasFailed(due, h)) && (a.ProofOf(due.order.Rolled(), h) == fsm.Unproved || a.dataOutOfSight(h))
}

// hasFailed reports whether the task has failed on a host that serves, and is still what that has to do next.
func (a *agenda) hasFailed(due *dueTask, h *fsm.Host) bool {
	return a.AttemptAt(fsm.Action{Verb: fsm.RunTask, Host: h.ID, Task: &due.order}).Last != nil && a.serves(h) &&
		(a.run != 0 || a.agendaOf(h) == a) && a.next(h) != nil && a.next(h).Name == due.Name
}

// mayRecover reports whether a host is healthy after a task, or may yet be so unaided.
func (p *planner) mayRecover(h *fsm.Host) bool {
	memberMay := !h.Member.Voter || !p.dataOutOfSight(h) && (p.MemberHealthy(h) || p.recovering(h))
	return h.NeedsObservation() || p.returnsFromTask(h) || memberMay && (!h.Node.Started || p.NodeUnhealthyReason(h) == "" || p.before(p.nodeDeadline(h)))
}

// returnsFromTask reports whether a host needs only time after a task.
func (p *planner) returnsFromTask(h *fsm.Host) bool { return h.Settling() || p.awayAfterTask(h) }

// awayAfterTask reports whether a host has gone out of reach after a task, which may have had it reboot.
func (p *planner) awayAfterTask(h *fsm.Host) bool {
	return awaitsHealth(h) && h.Failure != nil && !h.Failure.Refused && !h.Departing() && p.before(h.Passage.Disturbed.Add(returnTime))
}

// awaitsHealth reports whether reckon has disturbed the host, and has yet to see it healthy for as long as it must.
func awaitsHealth(h *fsm.Host) bool {
	return h.Member.Disrupted || h.Node.Disrupted || h.Passage.Trial != nil
}

func (p *planner) unhealthyReasonOf(h *fsm.Host) string {
	switch {
	case p.dataOutOfSight(h):
		return "etcd's data is no longer in " + p.DataDir(h)
	case h.Member.Voter && !p.MemberHealthy(h):
		return p.UnhealthyReason(h)
	}
	return cmp.Or(p.NodeUnhealthyReason(h), "it has yet to be seen healthy")
}
