package plan

import (
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// beginMaintenance passes a drained host through etcd's gate. From then on it counts as down.
func beginMaintenance(v *view, d *decision) {
	for _, h := range v.Hosts {
		if h.Maintenance != fsm.Draining || h.Departing() {
			continue
		}
		action := fsm.Action{Verb: fsm.Drain, Host: h.ID, Member: h.Member.ID, Why: "an operator asked for it"}
		if !v.isIdle(h) || h.NeedsObservation() {
			d.waitBehind(h.ID, "the host to be free")
			continue
		}
		if !v.InCluster(h) && slices.ContainsFunc(v.Twins(h), v.InCluster) {
			d.waitBehind(h.ID, "its host to stop being a member under another name or address")
			continue
		}
		if v.HasMember(h) && d.stoppedBy(v.checkQuorumTurn(h)) {
			continue
		}
		if v.HasVote(h) {
			gate, shut := v.drainGate(h)
			if d.stoppedBy(shut) {
				continue
			}
			action.Gate = gate
		}
		if h.Node.Listed && !evicted(h) {
			// Its pods move only now that etcd is known to be able to spare it.
			d.etcd.canSpare[h] = true
			continue
		}
		if !h.Node.Listed && runTasksFirst(v, d, config.BeforeDrain, h) {
			continue
		}
		if v.Serving(h) {
			action.Why += v.pauseNote()
		}
		d.start(action)
	}
}

// drainNodes moves the pods off the hosts that an operator has asked for, and
// off the control planes that are workers no longer.
func drainNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		switch {
		case h.NodeDeparting() || !h.Node.Listed || evicted(h) || !v.isIdle(h) || h.NeedsObservation():
		case h.Maintenance == fsm.Draining && d.etcd.canSpare[h]:
			evictPods(v, d, h, "an operator asked for it")
		case v.canActOnNode(h) && stopsWorking(h) && !d.stoppedBy(v.checkFileSettled(h.ID)):
			evictPods(v, d, h, "it is no longer a worker")
		}
	}
}

// uncordonNodes lifts reckon's own cordon from each node that has no more need of it.
func uncordonNodes(v *view, d *decision) {
	for _, h := range v.nodes {
		if !cordoned(h) || !v.canActOnWantedNode(h) || h.Maintenance != fsm.InService || h.Reboot != nil || h.Node.Disrupted || stopsWorking(h) {
			continue
		}
		if other := v.Namesake(h); other != nil && other.Node.Listed {
			// The Node of its name is still the other's.
			continue
		}
		// It stays drained for an upgrade, unless that waits for control planes, which may be waiting for it.
		if v.needsDrain(h) && (v.olderAPIServer(h) == nil || !slices.Contains(v.outdatedServices(h, fsm.Kubelet), fsm.Kubelet)) {
			continue
		}
		if v.wantedNodeFiles(h) != nil {
			d.startThrough(h, fsm.Action{Verb: fsm.Uncordon, Why: "it is back in service"})
		}
	}
}
