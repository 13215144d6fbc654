package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// downForReboot reports whether the host is going down or coming up, and so is expected to be silent.
func (v *view) downForReboot(h *fsm.Host) bool {
	return h.AwaitsBoot() && (h.Reboot.Sent || !h.Identified()) && v.before(rebootDeadline(h))
}

// rebootInDoubt reports whether a member's host may or may not have taken the command. It counts
// as down until it has rebooted, so that is seen through even if the file has dropped it since.
func (v *view) rebootInDoubt(h *fsm.Host) bool {
	return h.AwaitsBoot() && !h.Reboot.Sent && v.InCluster(h)
}

// rebootHosts takes voters and control planes one at a time, the leader last, and workers as the gate lets it.
func rebootHosts(v *view, d *decision) {
	due := fsm.Where(v.Hosts, func(h *fsm.Host) bool { return h.Reboot != nil && !h.Departing() || v.rebootInDoubt(h) })
	slices.SortStableFunc(due, func(a, b *fsm.Host) int {
		return cmp.Or(firstIf(a.Rebooting(), b.Rebooting()), firstIf(v.outOfService(a), v.outOfService(b)), v.canaryFirst(a, b), leaderLast(a, b))
	})
	var first *fsm.Host
	for _, h := range due {
		core := v.HasVote(h) || h.HasControlPlane()
		switch early := v.checkSchedule(v.rebootStep(h)); {
		case early != nil:
			// Until then the host counts as at rest, so that a CA which is being replaced does not wait with it.
			explained := d.explained[h.ID]
			d.record(early)
			d.explained[h.ID] = explained
			continue
		case core && first != nil:
			d.waitBehind(h.ID, "its turn to reboot, after "+first.ID.Name)
			continue
		case h.Rebooting() && !h.AwaitsBoot() && h.Maintenance == fsm.Drained && h.Known():
			// It was drained after it had been told to reboot.
			if v.before(rebootDeadline(h)) {
				d.wait(h.ID, "its health after the reboot")
			} else {
				d.record(inMaintenance(h, "it has not served since its reboot"))
			}
		case v.downForReboot(h), h.Rebooting() && !h.AwaitsBoot():
			// Its machines have their own waits and blocks from here on.
		case h.AwaitsBoot() && h.Reboot.Sent:
			d.block(h.ID, reasonRebootStuck, fmt.Sprintf("it was told to reboot, and has not come back with a new boot id within %s", fsm.RebootTime),
				"check its console; or to cancel the reboot: "+uncordonCommand(h))
		case len(v.Twins(h)) > 0 && !v.rebootInDoubt(h):
			// The gates know its member and its node under the other name.
			d.waitBehind(h.ID, "its old name or address to be removed, before its reboot")
		case v.isFreeToUse(h) && h.Observation.Claim != nil:
			d.take(v.rebootStep(h), func() { rebootHost(v, d, h) })
		case h.Maintenance == fsm.Drained && !h.NeedsObservation() && !h.Identified():
			// Nothing else says what is wrong with a host in maintenance.
			d.record(checkIdentity(v.State, h))
		default:
			d.waitBehind(h.ID, "the host to be reachable and idle, before its reboot")
		}
		if core {
			first = h
		}
	}
}

func rebootHost(v *view, d *decision, h *fsm.Host) {
	action := fsm.Action{Verb: fsm.Reboot, Host: h.ID, Member: h.Member.ID, Why: "an operator asked for it"}
	if v.Run != nil && h.Reboot.Run == v.Run.Sequence && v.Run.Reboot == fsm.RebootIfNeeded {
		action.Why = "the run reboots each host whose system asks for it"
	}
	if h.Maintenance == fsm.Drained {
		// The gates are asked again, since another host may have failed since the drain and left this one needed.
		if action, shut := v.gateWhileOut(action, h, "reboot it"); !d.stoppedBy(shut) {
			d.start(action)
		}
		return
	}
	if v.HasMember(h) && d.stoppedBy(v.checkQuorumTurn(h)) {
		return
	}
	if v.HasVote(h) {
		gate, shut := v.takeDownGate(h, "restart it")
		if d.stoppedBy(shut) {
			return
		}
		action.Gate = gate
		if v.Serving(h) {
			action.Why += v.pauseNote()
		}
	}
	if h.Node.Listed {
		// A worker may be the first to show that the API is back.
		if !evicted(h) && (!v.apiStaysDown() || !h.HasControlPlane() && h.NodeSeen().Object != nil) {
			evictPods(v, d, h, "it is to reboot")
			return
		}
		standbys, shut := v.nodeGate(h, "reboot it")
		if d.stoppedBy(shut) {
			return
		}
		action.Standbys = standbys
		action.Why += v.apiPauseNote(h, action.Standbys)
	}
	if h.Rebooting() || !runTasksFirst(v, d, config.BeforeDrain, h) {
		d.start(action)
	}
}

// apiStaysDown reports whether nothing could move a node's pods. A control plane
// that is out of reach may well be serving, and one that has just failed may be back soon.
func (v *view) apiStaysDown() bool {
	return !slices.ContainsFunc(v.controlPlanes, func(h *fsm.Host) bool {
		return h.Node.Listed && (!h.Known() || h.ServesAPI() || v.before(v.nodeDeadline(h)))
	})
}
