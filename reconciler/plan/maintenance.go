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
		if !v.InCluster(h) && slices.ContainsFunc(v.Twins(h), v.InCluster) || v.WaitsForNodeTwin(h) {
			// The gates know its member and its node under the other name.
			d.waitBehind(h.ID, "the same machine to leave the cluster under its other name or address")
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
		action.HandOver = h.Identified() && h.Observation.ClaimsNode() && !v.ClaimedByOther(h) && h.NodeSeen().Virtual.Running
		d.start(action)
	}
}

func restsInMaintenance(h *fsm.Host) bool { return h.Maintenance == fsm.Drained && !h.Departing() }

// checkNotNeeded blocks a drained host if the cluster waits for it.
func (v *view) checkNotNeeded(h *fsm.Host) *obstacle {
	switch {
	case h.Member.Wanted && !h.Member.Voter, h.Node.Wanted && !h.Node.Started:
		return inMaintenance(h, "it has not joined yet")
	case h.Member.GivenUp:
		return inMaintenance(h, "its data is to be set aside after reckon resolve")
	case h.Node.Wanted && h.HasControlPlane() != h.WantsControlPlane():
		return inMaintenance(h, "its roles have changed")
	case h.Member.Wanted && !v.anyServing():
		return inMaintenance(h, "no member is seen serving")
	case h.Member.Wanted && !slices.ContainsFunc(v.members, v.isStayingMember) && slices.ContainsFunc(v.membersWhere(v.InCluster), (*fsm.Host).MemberDeparting):
		return inMaintenance(h, "it is to take over from a member that leaves")
	case h.WantsControlPlane() && !v.anyAPIServes():
		return inMaintenance(h, "no API server is seen serving")
	}
	return nil
}

// gateWhileOut is for a host that is drained or leaving, and so is not waited for afterwards. What still serves there may be needed.
func (v *view) gateWhileOut(action fsm.Action, h *fsm.Host, purpose string) (_ fsm.Action, shut *obstacle) {
	if v.Serving(h) {
		if shut = v.checkQuorumTurn(h); shut != nil {
			return action, shut
		}
		if action.Gate, shut = v.gateWithTransferee(h, v.otherVotersNeeded(), purpose); shut != nil {
			return action, shut
		}
		action.Member = h.Member.ID
	}
	if h.ServesAPI() {
		action.Standbys, shut = v.controlPlaneGate(h, purpose)
	}
	return action, shut
}
