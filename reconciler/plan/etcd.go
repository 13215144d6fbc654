package plan

import (
	"slices"

	"github.com/reckon/reckon/fsm"
)

// etcdWork is what the rules for etcd have settled so far in a decision.
type etcdWork struct {
	// turn describes the one thing that may affect quorum now.
	turn string
	// canSpare holds the hosts that are to be drained and would pass etcd's gate.
	canSpare map[*fsm.Host]bool
}

func (d *decision) quorumTurn() string { return d.etcd.turn }

type etcdMemo struct {
	wantedFiles map[*fsm.Host]fsm.Digests
	// backupTimer is what that file should hold.
	backupTimer *fsm.Digest
}

// membersWhere returns the members that meet the condition.
func (v *view) membersWhere(condition func(*fsm.Host) bool) []*fsm.Host {
	return fsm.Where(v.members, condition)
}

func (v *view) wantedMembers() []*fsm.Host {
	return v.membersWhere(func(h *fsm.Host) bool { return h.Member.Wanted })
}

// canActOn reports whether an action of the member machine may be planned on the host's observation.
func (v *view) canActOn(h *fsm.Host) bool {
	return v.passedMemberPreflight(h) && h.Known() && v.isIdle(h)
}

// mustKeepRunning reports whether the member is to be kept in working order. One that the
// file has dropped still is, until the members that stay are a quorum without it.
func (v *view) mustKeepRunning(h *fsm.Host) bool {
	if !h.MemberDeparting() {
		return true
	}
	return v.InCluster(h) && len(v.membersWhere(v.isStayingMember)) < fsm.Quorum(v.Voters())
}

func (v *view) anyServing() bool { return slices.ContainsFunc(v.members, v.Serving) }

// isUp reports whether a voter can be counted on. One in maintenance can go at any moment.
func (v *view) isUp(h *fsm.Host) bool { return v.isUpWithout(h, nil) }

// isUpWithout reports that for a time when another member is down, so that their links do not matter.
func (v *view) isUpWithout(h, gone *fsm.Host) bool {
	return v.Live(h) && !h.Member.Disrupted && !h.AwaitsBoot() && !h.Settling() && v.HealthyWithout(h, gone)
}

// isStayingMember reports whether a member is wanted and up.
func (v *view) isStayingMember(h *fsm.Host) bool { return h.Member.Wanted && v.Live(h) }

// runsSteadily reports whether etcd was last seen running, and not merely between two crashes.
func runsSteadily(h *fsm.Host) bool { return h.Running() && !h.CrashLooping() }

// dataIsHidden reports whether a voter's data folder has been emptied or mounted over. etcd runs on, and would not start again.
func (v *view) dataIsHidden(h *fsm.Host) bool {
	return h.Member.Voter && h.Identified() && v.DataOn(h) != fsm.OwnData
}

// isEmpty reports whether the host has neither a running etcd nor its data.
func (v *view) isEmpty(h *fsm.Host) bool { return !h.Running() && v.DataOn(h) == fsm.NoData }

// memberMayRecover reports whether a member that is not serving may yet do so by itself.
func (v *view) memberMayRecover(h *fsm.Host) bool {
	switch {
	case v.Attempt(h.ID, fsm.Start).Last != nil, h.Identified() && (h.CrashLooping() || h.Observation.Contact == fsm.Unstable):
		// Another try counts for nothing until it has worked.
		return false
	case h.Busy > 0 || h.NeedsObservation() || v.downForReboot(h) || v.returnsFromTask(h):
		return true
	case !h.Identified() || h.Maintenance == fsm.Drained:
		return false
	case v.Serving(h) && !v.MemberHealthy(h):
		// A broken link does not repair itself. One that was interrupted either stays up, or turns out unstable.
		return v.PartedFrom(h, nil) == nil && v.StrayURL(h) == ""
	}

	return v.isTaken(h.ID) && !v.Paused || (h.Running() || h.Observation.Stability == fsm.Interrupted) && v.before(memberDeadline(h))
}

func runsEtcdctl(h *fsm.Host) bool {
	return h.Observation.ClaimsMember() && h.Observation.HasCertificates() && h.Observation.Files[fsm.FileEtcdctl] != ""
}

// etcdctlHosts returns the serving voters other than the host that can run etcdctl now, those that stay first, or else why there is none.
func (v *view) etcdctlHosts(h *fsm.Host) ([]*fsm.Host, *obstacle) {
	able := v.membersWhere(func(other *fsm.Host) bool {
		return other != h && v.Live(other) && !v.ClaimedByOther(other) && runsEtcdctl(other)
	})
	free := fsm.Where(able, v.isIdle)
	switch {
	case len(able) == 0 && !v.hasActions():
		return nil, blocked(h.ID, reasonQuorumAtRisk, "the member list cannot be changed: no other serving member's host can run etcdctl", fixOtherBlocks)
	case len(free) == 0:
		return nil, waitingBehind(h.ID, "a serving member's host to be free")
	}
	slices.SortStableFunc(free, func(a, b *fsm.Host) int { return firstIf(a.Member.Wanted, b.Member.Wanted) })
	return free, nil
}

// startVia plans a membership change on another member's host, a different one after each failure.
func (d *decision) startVia(action fsm.Action) {
	if hosts, none := d.view.etcdctlHosts(d.view.Host(action.Host)); !d.stoppedBy(none) {
		action.Via = hosts[d.view.Attempt(action.Host, action.Verb).Failures%len(hosts)].ID
		d.start(action)
	}
}

// startSnapshot has a host wait for a snapshot, which is taken on whichever of the given hosts has failed at that least.
func (d *decision) startSnapshot(h *fsm.Host, on []*fsm.Host, action fsm.Action) {
	action.Verb, action.Host = fsm.Snapshot, d.view.leastFailed(on, fsm.Snapshot).ID
	d.start(action)
	d.waitBehind(h.ID, "a snapshot")
}

// leaderLast orders members so that leadership moves once.
func leaderLast(a, b *fsm.Host) int { return firstIf(!a.Leads(), !b.Leads()) }
