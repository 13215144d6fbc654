package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// snapshotLife is how long a snapshot is good for the removal that it was taken for.
const snapshotLife = 10 * time.Minute

// dataGone is [view.lackedData] for an observation that may be acted on.
func (v *view) dataGone(h *fsm.Host) bool { return h.Known() && v.isIdle(h) && v.lackedData(h) }

// lackedData reports whether a member was last seen without the data that it needs ever to start again.
func (v *view) lackedData(h *fsm.Host) bool {
	if !v.InCluster(h) || !h.Identified() || h.Maintenance == fsm.Drained || v.ClaimedByOther(h) {
		return false
	}
	if status := v.DataOn(h); status != fsm.NoData && status != fsm.RetiredData {
		return false
	}
	return h.Member.HadData || h.Member.Voter && !h.Running() && !v.mayStillFound(h)
}

// removeDeadMembers comes before any addition, since etcd admits no one while
// too many voters are down. A member that is wanted and merely out of reach is
// never removed.
func removeDeadMembers(v *view, d *decision) {
	if !v.anyServing() {
		return
	}
	for _, h := range v.membersWhere(func(h *fsm.Host) bool { return h.Member.ID != 0 && !v.Live(h) }) {
		switch {
		case h.Identified() && !v.isIdle(h):
			// It is being repaired, and may be about to serve.
		case h.MemberDeparting() && v.Serving(h) && v.Voters() == 1:
			d.block(h.ID, reasonInMaintenance, "it is the only member, and no other can join while it is in maintenance", uncordonCommand(h))
		case h.MemberDeparting() && !h.NeedsObservation():
			// One that is in maintenance, out of reach or running may still be all that an API server has.
			mayServe := h.Member.Voter && (h.Running() || !h.Identified())
			if !d.stoppedBy(v.checkFileSettled(h.ID)) && (!mayServe || !d.stoppedBy(v.checkAPIServersKnowAnother(h, v.Serving))) {
				removeMember(v, d, h, "it is no longer in the file, and is down or in maintenance")
			}
		case v.dataGone(h):
			removeMember(v, d, h, "its data is gone")
		}
	}
}

// removeLiveMember removes a serving voter once its replacement has a vote, the leader last.
func removeLiveMember(v *view, d *decision) {
	leaving := v.membersWhere(func(h *fsm.Host) bool { return v.Live(h) && (h.MemberDeparting() || v.dataGone(h)) })
	slices.SortStableFunc(leaving, leaderLast)
	staying := len(v.wantedMembers())
	for _, h := range leaving {
		// A host that is to join again itself, under whatever name, cannot be replaced first.
		rejoins := h.Member.Wanted || slices.ContainsFunc(v.Twins(h), func(twin *fsm.Host) bool { return twin.Member.Wanted })
		awaited := rejoins || slices.ContainsFunc(v.Twins(h), (*fsm.Host).WantsControlPlane)
		switch {
		case v.Voters() < staying || v.Voters() == staying && !rejoins:
			d.waitBehind(h.ID, "its replacement to join")
		case v.Voters() == 1 && h.Member.Wanted:
			d.record(onlyCopy(h))
		case v.Voters() == 1:
			d.block(h.ID, reasonQuorumAtRisk, "it is the only member, so it cannot leave to join again under another name or address",
				"add another member first, or revert the edit")
		case h.NodeDeparting() && h.Node.Listed:
			d.waitBehind(h.ID, "its node to leave")
		// One that is to join again may be the first member or control plane to stay, so until then any other will do.
		case d.stoppedBy(v.checkAPIServersKnowAnother(h, func(other *fsm.Host) bool { return v.isStayingMember(other) || awaited && v.Live(other) })):
		case h.Member.Wanted:
			removeMember(v, d, h, "it runs without its data on disk")
		case !d.stoppedBy(v.checkFileSettled(h.ID)):
			removeMember(v, d, h, "it is no longer in the file")
		}
	}
}

func onlyCopy(h *fsm.Host) *obstacle {
	return blocked(h.ID, reasonDataLost, "its data folder was emptied, and the running etcd holds the only copy",
		"do not stop it: save a snapshot with etcdctl now, then add members to the file")
}

// checkAPIServersKnowAnother keeps a member until every API server that was last seen ready, even
// one that is out of reach now, knows another member that can be counted on.
func (v *view) checkAPIServersKnowAnother(h *fsm.Host, countsOn func(*fsm.Host) bool) *obstacle {
	for _, other := range v.controlPlanes {
		serves := other.ServesAPI() || other.WantsControlPlane() && other.Node.Listed && other.NodeSeen().Services[fsm.APIServer].Ready
		// One that has served may have been seen down only for lack of a quorum, or in the middle of a restart.
		returning := other.NodeSeen().Runs(fsm.APIServer) || other.Node.Disrupted && v.before(v.nodeDeadline(other))
		serves = serves || other.WantsControlPlane() && other.Node.Proven[fsm.FileAPIServer] != "" && returning
		// What the process that is being replaced knows says nothing of the next.
		seen := other.NodeSeen()
		replaced := other.Node.Disrupted && seen.Services[fsm.APIServer].Loaded[fsm.FileAPIServer] != seen.Files[fsm.FileAPIServer]
		if serves && (replaced || !v.knowsMember(other, func(member *fsm.Host) bool { return member != h && countsOn(member) })) {
			return waitingBehind(h.ID, "the API server of "+other.ID.Name+" to know another etcd member")
		}
	}
	return nil
}

// knowsMember reports whether a control plane's API server knows a member that meets the condition.
func (v *view) knowsMember(h *fsm.Host, condition func(*fsm.Host) bool) bool {
	return slices.ContainsFunc(v.members, func(member *fsm.Host) bool {
		return condition(member) && slices.Contains(h.NodeSeen().EtcdEndpoints, member.ID.ClientURL())
	})
}

// removeMember takes a member off the list, from another host: it never needs the member's own.
func removeMember(v *view, d *decision, h *fsm.Host, why string) {
	if d.stoppedBy(v.checkQuorumTurn(h)) {
		return
	}
	gate, shut := v.removalGate(h)
	// One that is down costs redundancy for as long as it stays, so its tasks wait for its clean-up.
	if d.stoppedBy(shut) || v.Live(h) && runTasksFirst(v, d, config.BeforeLeave, h) {
		return
	}
	if last := v.Etcd.BeforeRemoval; h.Member.Voter && (last.Member != h.Member.ID || v.now.Sub(last.Taken) > snapshotLife) {
		// A voter that is down costs redundancy for as long as it stays, so it does not wait for what no host can give.
		if v.Serving(h) || !v.snapshotsFail() {
			if hosts, none := v.etcdctlHosts(h); !d.stoppedBy(none) {
				d.startSnapshot(h, hosts, fsm.Action{Member: h.Member.ID, Why: h.ID.Name + " is about to be removed"})
			}
			return
		}
		why += "; no member's host could take a snapshot first"
	}
	d.startVia(fsm.Action{Verb: fsm.Remove, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: why})
}

// snapshotsFail reports whether every serving member's host has just failed at one, again and again.
func (v *view) snapshotsFail() bool {
	return !slices.ContainsFunc(v.membersWhere(v.Live), func(h *fsm.Host) bool {
		return !v.keepsFailing(h.ID, fsm.Snapshot) || v.now.Sub(v.Attempt(h.ID, fsm.Snapshot).Ended) > snapshotLife
	})
}

// mayBlockQuorum reports whether a removed member's process may be why etcd does not answer.
// It is if it was forced into a cluster of its own before it was removed.
func (v *view) mayBlockQuorum(h *fsm.Host) bool { return v.Etcd.QuorumLost && h.Running() }

// setAsideRetiredData clears the way for a wanted host to rejoin with a fresh copy of the data.
func setAsideRetiredData(v *view, d *decision) {
	for _, h := range v.members {
		// One that was given up goes at once, even if it is leaving: while it runs, it may keep the others from serving.
		urgent := h.Member.GivenUp || v.mayBlockQuorum(h)
		if !v.canActOn(h) || h.MemberDeparting() && !urgent || !h.Observation.ClaimsMember() {
			continue
		}
		answer := h.Observation.Answer
		switch status := v.DataOn(h); {
		case h.Member.GivenUp && (status == fsm.RetiredData || status == fsm.NoData && h.Running()):
			d.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Member: h.Member.ID, Why: "an operator has kept other members' data with reckon resolve"})
		case h.Member.ID != 0 && answer != nil && answer.Member == h.Member.ID:
			// The process is a member still, whatever is on the disk under it.
		case status == fsm.RetiredData && h.Observation.Data.Cluster != v.Etcd.Cluster:
			d.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Why: "it holds data from before the restore"})
		case status == fsm.RetiredData:
			member := h.Observation.Data.Member
			d.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Member: member, Why: "it holds the data of member " + member.String() + ", which was removed"})
		case status == fsm.NoData && h.Running() && v.Etcd.Formed() && !v.InCluster(h):
			d.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Why: "etcd is running on it, and is no member"})
		}
	}
}

// cleanDepartedHosts cleans each as it comes within reach. Until then the
// clean-up is pending, and holds nothing up.
func cleanDepartedHosts(v *view, d *decision) {
	for _, h := range v.members {
		if !h.MemberDeparting() || !h.Member.Touched || v.InCluster(h) || !v.isFreeToUse(h) {
			continue
		}
		switch {
		case d.stoppedBy(v.checkSafeToClean(h)):
		case h.MustClean && h.Node.Touched:
			d.waitBehind(h.ID, "its node to be cleaned")
		case h.MustClean:
			d.start(fsm.Action{Verb: fsm.Clean, Host: h.ID, Why: "its cluster was destroyed"})
		case slices.ContainsFunc(v.Twins(h), func(twin *fsm.Host) bool { return twin.Wanted || v.InCluster(twin) }):
			// What is there now belongs to the machine's other name or address.
		case v.Etcd.Formed() && v.Etcd.Stale:
			d.waitBehind(h.ID, "etcd's member list to be read")
		case v.DataOn(h) == fsm.ForeignData:
			d.block(h.ID, reasonForeignEtcd, "it has left the cluster, but "+v.DataDir(h)+" holds data that is not this cluster's",
				"move that data out of the way, so that the host can be cleaned")
		case !d.stoppedBy(v.checkFileSettled(h.ID)) && !runTasksFirst(v, d, config.BeforeLeave, h):
			d.start(fsm.Action{Verb: fsm.Clean, Host: h.ID, Why: "it is no longer in the file"})
		}
	}
}

// checkSafeToClean holds a clean-up back while another command may still reach the machine.
func (v *view) checkSafeToClean(h *fsm.Host) *obstacle {
	if early := v.until(v.ClaimMayArrive(h), waiting(h.ID, "an earlier command to expire")); early != nil {
		return early
	}
	if v.hasBusyTwin(h) {
		return waitingBehind(h.ID, "an action on the same machine, under its other name or address")
	}
	return nil
}
