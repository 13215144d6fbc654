package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// downForReboot reports whether the host is going down or coming up, and so is expected to be silent.
func (p *planner) downForReboot(h *fsm.Host) bool {
	return h.AwaitsBoot() && (h.Reboot.Sent || !h.Identified()) && p.before(h.Reboot.Since.Add(fsm.RebootTime))
}

// inDoubt reports whether a member's host may or may not have taken the command. It counts
// as down until it has rebooted, so that is seen through even if the file has dropped it since.
func (p *planner) inDoubt(h *fsm.Host) bool {
	return h.AwaitsBoot() && !h.Reboot.Sent && p.InCluster(h)
}

// rebootHosts takes voters and control planes one at a time, the leader last, and workers as the gate lets it.
func rebootHosts(p *planner) {
	due := filter(p.Hosts, func(h *fsm.Host) bool { return h.Reboot != nil && !h.Departing() || p.inDoubt(h) })
	slices.SortStableFunc(due, func(a, b *fsm.Host) int {
		return cmp.Or(firstIf(a.Rebooting(), b.Rebooting()), firstIf(p.outOfService(a), p.outOfService(b)), firstIf(!a.Leads(), !b.Leads()))
	})
	var first *fsm.Host
	for _, h := range due {
		core := p.HasVote(h) || h.HasControlPlane()
		switch {
		case core && first != nil:
			p.queue(h.ID, "its turn to reboot, after "+first.ID.Name)
			continue
		case h.Rebooting() && !h.AwaitsBoot() && h.Maintenance == fsm.Drained && h.Known():
			// It was drained after it had been told to reboot.
			if p.before(h.Reboot.Since.Add(fsm.RebootTime)) {
				p.wait(h.ID, "its health after the reboot")
			} else {
				p.block(h.ID, reasonInMaintenance, "it has not served since its reboot, and is in maintenance", "reckon uncordon "+h.ID.Name)
			}
		case p.downForReboot(h), h.Rebooting() && !h.AwaitsBoot():
			// Its machines have their own waits and blocks from here on.
		case h.AwaitsBoot() && h.Reboot.Sent:
			p.block(h.ID, reasonRebootStuck, fmt.Sprintf("it was told to reboot, and has not been seen to in %s", fsm.RebootTime),
				"look at its console; or to give the reboot up: reckon uncordon "+h.ID.Name)
		case len(p.Twins(h)) > 0 && !p.inDoubt(h):
			// The gates know its member and its node under the other name.
			p.queue(h.ID, "its host to have one name and address, before its reboot")
		case h.Known() && p.idle(h) && h.Observation.Claim != nil && !p.ClaimedByOther(h):
			p.reboot(h)
		case h.Maintenance == fsm.Drained && !h.NeedsObservation() && !h.Identified():
			// Nothing else says what is wrong with a host in maintenance.
			p.checkHost(h)
		default:
			p.queue(h.ID, "the host to be fit to reboot")
		}
		if core {
			first = h
		}
	}
}

func (p *planner) reboot(h *fsm.Host) {
	action := fsm.Action{Verb: fsm.Reboot, Host: h.ID, Member: h.Member.ID, Why: "an operator asked for it"}
	if h.Maintenance == fsm.Drained {
		p.rebootDrained(h, action)
		return
	}
	if p.HasMember(h) && !p.hasTurn(h) {
		return
	}
	if p.HasVote(h) {
		if action.Gate = p.restartGate(h); action.Gate == nil {
			return
		}
		if p.Serving(h) {
			action.Why += p.pauseNote()
		}
	}
	if h.Node.Listed {
		if !evicted(h) && !p.apiStaysDown() {
			p.evict(h, "it is to reboot")
			return
		}
		var open bool
		if action.Standbys, open = p.nodeGate(h, "reboot it"); !open {
			return
		}
		action.Why += p.apiPauseNote(h, action.Standbys)
	}
	if h.Rebooting() || !p.tasksFirst(config.BeforeDrain, h) {
		p.start(action)
	}
}

// apiStaysDown reports whether nothing could move a node's pods. A control plane
// that is out of reach may well be serving, and one that has just failed may be back soon.
func (p *planner) apiStaysDown() bool {
	return !slices.ContainsFunc(p.controlPlanes, func(h *fsm.Host) bool {
		return h.Node.Listed && (!h.Known() || h.ServesAPI() || p.before(p.nodeDeadline(h)))
	})
}

// rebootDrained asks the gate again, since another host may have failed since the drain and left this one needed.
func (p *planner) rebootDrained(h *fsm.Host, action fsm.Action) {
	if p.Serving(h) {
		if !p.hasTurn(h) {
			return
		}
		if action.Gate = p.gateWithTransferee(h, p.restOfQuorum(), "reboot it"); action.Gate == nil {
			return
		}
	}
	if h.ServesAPI() {
		var open bool
		if action.Standbys, open = p.controlPlaneGate(h, "reboot it"); !open {
			return
		}
	}
	p.start(action)
}

// AdmitReboot returns the hosts that an operator means, if all of them may be rebooted.
func AdmitReboot(s *fsm.State, nodes Selector) ([]*fsm.Host, error) {
	hosts, err := nodes.Select(s)
	for _, h := range hosts {
		if !h.Touched() || h.Departing() {
			return nil, fmt.Errorf("%s is not part of the cluster, so it is not reckon's to reboot; nothing was asked for", h.ID.Name)
		}
	}
	return hosts, err
}
