package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// beginMaintenance passes a drained host through etcd's gate. From then on it counts as down.
func beginMaintenance(p *planner) {
	for _, h := range p.Hosts {
		if h.Maintenance != fsm.Draining || h.Departing() {
			continue
		}
		action := fsm.Action{Verb: fsm.Drain, Host: h.ID, Member: h.Member.ID, Why: "an operator asked for it"}
		if !p.idle(h) || h.NeedsObservation() {
			p.queue(h.ID, "the host to be free")
			continue
		}
		if !p.InCluster(h) && slices.ContainsFunc(p.Twins(h), p.InCluster) {
			p.queue(h.ID, "its host to stop being a member under another name or address")
			continue
		}
		if p.HasMember(h) && !p.hasTurn(h) {
			continue
		}
		if p.HasVote(h) {
			if action.Gate = p.drainGate(h); action.Gate == nil {
				continue
			}
		}
		if h.Node.Listed && !evicted(h) {
			// Its pods move only now that etcd is known to be able to spare it.
			p.sparedByEtcd[h] = true
			continue
		}
		if !h.Node.Listed && p.tasksFirst(config.BeforeDrain, h) {
			continue
		}
		if p.Serving(h) {
			action.Why += p.pauseNote()
		}
		p.start(action)
	}
}

// drainNodes moves the pods off the hosts that an operator has asked for, and
// off the control planes that are workers no longer.
func drainNodes(p *planner) {
	for _, h := range p.nodes {
		switch {
		case h.NodeDeparting() || !h.Node.Listed || evicted(h) || !p.idle(h) || h.NeedsObservation():
		case h.Maintenance == fsm.Draining && p.sparedByEtcd[h]:
			p.evict(h, "an operator asked for it")
		case p.nodeReady(h) && stopsWorking(h) && !p.tentative(h):
			p.evict(h, "it is no longer a worker")
		}
	}
}

// uncordonNodes lifts reckon's own cordon from each node that has no more need of it.
func uncordonNodes(p *planner) {
	for _, h := range p.nodes {
		if !cordoned(h) || !p.nodeKept(h) || h.Maintenance != fsm.InService || h.Reboot != nil || h.Node.Disrupted || stopsWorking(h) {
			continue
		}
		if other := p.Namesake(h); other != nil && other.Node.Listed {
			// The Node of its name is still the other's.
			continue
		}
		// It stays drained for an upgrade, unless that waits for control planes, which may be waiting for it.
		if p.needsDrain(h) && (p.olderAPIServer(h) == nil || !slices.Contains(p.outdated(h, fsm.Kubelet), fsm.Kubelet)) {
			continue
		}
		if p.nodeWant(h) != nil {
			p.startThrough(h, fsm.Action{Verb: fsm.Uncordon, Why: "it is back in service"})
		}
	}
}
