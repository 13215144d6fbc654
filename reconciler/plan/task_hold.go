package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// holdForTasks keeps what has yet to be installed on a host waiting for its before-install tasks. Those may be the very
// cure for what preflight has found, which is why it then goes unsaid. They are never run on what is someone else's.
func (p *planner) holdForTasks(h *fsm.Host, first int) {
	if len(p.spec.Tasks) == 0 || h.Departing() && !p.setUpAnew(h) {
		return
	}
	p.taskable[h] = !slices.ContainsFunc(p.blocked[h.ID], func(why reason) bool {
		return slices.Contains([]reason{reasonForeignEtcd, reasonForeignKubernetes, reasonFilesystemChanged}, why)
	})
	member, node := p.awaitsEtcd(h), awaitsKubelet(h)
	if !member && !node || p.agendaAt(config.BeforeInstall).next(h) == nil {
		return
	}
	p.cleared[h], p.nodeCleared[h] = p.cleared[h] && !member, p.nodeCleared[h] && !node
	if p.taskable[h] {
		p.plan.Blocks, p.blocked[h.ID], p.heldForTasks[h] = p.plan.Blocks[:first], nil, true
	}
}

// awaitsEtcd reports whether that has yet to be installed on the host. One that was reinstalled may still be a member.
func (p *planner) awaitsEtcd(h *fsm.Host) bool {
	if !p.InCluster(h) && (!h.Member.Wanted || h.Member.State == fsm.Absent) {
		return h.Member.Wanted
	}
	return !h.Observation.HasUnit && len(h.Observation.Certificates) == 0 && !h.Running()
}

// setUpAnew reports whether a host that the file has dropped is bare, and still needed as a member.
func (p *planner) setUpAnew(h *fsm.Host) bool { return h.Identified() && p.kept(h) && p.awaitsEtcd(h) }

// awaitsKubelet reports whether that has yet to be installed on the host. One that was reinstalled may still be a node.
func awaitsKubelet(h *fsm.Host) bool {
	return h.Node.Wanted && (lacksKubelet(h) || h.Node.State == fsm.Absent && !h.Node.Listed)
}

func lacksKubelet(h *fsm.Host) bool {
	seen := h.NodeSeen()
	return len(seen.Certificates) == 0 && seen.Files[fsm.FileKubeletSettings] == "" && !seen.Runs(fsm.Kubelet)
}

// prepareHosts runs the before-install tasks of the hosts that wait for them.
func prepareHosts(p *planner) {
	for _, h := range p.Hosts {
		if p.heldForTasks[h] && p.mayClaimForTasks(h) {
			p.agendaAt(config.BeforeInstall).advance(h)
		}
	}
}

// mayClaimForTasks is mayTouch for hosts that need not pass all of preflight yet.
func (p *planner) mayClaimForTasks(h *fsm.Host) bool {
	a := p.agendaAt(config.BeforeInstall)
	// One that a serial or runOnce puts after others would wait for those that wait for it.
	claimable := func(first *fsm.Host) bool {
		due := a.next(first)
		return p.heldForTasks[first] && a.ahead(due, first) == "" &&
			(!due.RunOnce || !slices.ContainsFunc(p.Hosts, func(other *fsm.Host) bool { return other != first && a.hasBegun(due, other) }))
	}
	return p.mayTouchUnless(h, func(other *fsm.Host) bool { return !p.taskable[other] }, claimable)
}
