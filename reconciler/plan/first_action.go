package plan

import (
	"slices"
	"strings"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// checkFirstAction holds back the first action on a host. Before a cluster exists there is none until all of its
// core have passed preflight, so that a mistake in the file or on one of those hosts leaves every host as it was.
func (v *view) checkFirstAction(h *fsm.Host) *obstacle {
	unfit := func(other *fsm.Host) bool { return !v.passedMemberPreflight(other) || v.wantedFiles(other) == nil }
	if v.spec.Etcd.External != nil {
		unfit = func(other *fsm.Host) bool { return !v.passedNodePreflight(other) || v.wantedNodeFiles(other) == nil }
	}
	return v.checkFirstActionAmong(h, unfit, func(*fsm.Host) bool { return true })
}

// checkFirstActionAmong takes what makes a host of the core unfit, and which of them are about to be claimed.
func (v *view) checkFirstActionAmong(h *fsm.Host, unfit, claimable func(*fsm.Host) bool) *obstacle {
	if h.Touched() || v.Etcd.Founding != nil || v.Restore != nil {
		return nil
	}
	core := v.wantedMembers()
	if v.spec.Etcd.External != nil {
		core = fsm.Where(v.controlPlanes, (*fsm.Host).WantsControlPlane)
		if v.HasNodes() {
			return nil
		}
	}
	if len(core) == 0 || slices.ContainsFunc(core, func(other *fsm.Host) bool { return unfit(other) || !other.Touched() && !other.Known() }) {
		return waitingBehind(h.ID, "every host to pass preflight")
	}
	// Two daemons that are given the same bare hosts agree on which to claim
	// first, so one gets them all where each might have got some.
	first := slices.MinFunc(core, func(a, b *fsm.Host) int { return strings.Compare(a.MachineID, b.MachineID) })
	if h != first && first.Observation.Claim == nil && claimable(first) {
		return waitingBehind(h.ID, first.ID.Name+" to be claimed")
	}
	return nil
}

// checkClaimForTasks is [view.checkFirstAction] for hosts that need not pass all of preflight yet.
func (v *view) checkClaimForTasks(h *fsm.Host) *obstacle {
	a := v.agendaAt(config.BeforeInstall)
	// One that a serial or runOnce puts after others would wait for those that wait for it.
	claimable := func(first *fsm.Host) bool {
		due := a.next(first)
		return v.awaitsBeforeInstall(first) && a.serialAhead(due, first) == "" &&
			(!due.RunOnce || !slices.ContainsFunc(v.Hosts, func(other *fsm.Host) bool { return other != first && a.hasBegun(due, other) }))
	}
	return v.checkFirstActionAmong(h, func(other *fsm.Host) bool { return !v.mayRunTasks(other) }, claimable)
}
