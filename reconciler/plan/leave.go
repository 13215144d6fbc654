package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// snapshotLife is how long a snapshot is good for the removal that it was taken for.
const snapshotLife = 10 * time.Minute

// dataGone is lackedData by an observation that may be acted on.
func (p *planner) dataGone(h *fsm.Host) bool { return h.Known() && p.idle(h) && p.lackedData(h) }

// lackedData reports whether a member was last seen without the data that it needs ever to start again.
func (p *planner) lackedData(h *fsm.Host) bool {
	if !p.InCluster(h) || !h.Identified() || h.Maintenance == fsm.Drained || p.ClaimedByOther(h) {
		return false
	}
	if status := p.DataOn(h); status != fsm.NoData && status != fsm.RetiredData {
		return false
	}
	return h.Member.HadData || h.Member.Voter && !h.Running() && !p.mayStillFound(h)
}

// removeDeadMembers comes before any addition, since etcd admits no one while
// too many voters are down. A member that is wanted and merely out of reach is
// never removed.
func removeDeadMembers(p *planner) {
	if !p.anyServing() {
		return
	}
	for _, h := range p.where(func(h *fsm.Host) bool { return h.Member.ID != 0 && !p.Live(h) }) {
		switch {
		case h.Identified() && !p.idle(h):
			// It is being repaired, and may be about to serve.
		case h.MemberDeparting() && p.Serving(h) && p.Voters() == 1:
			p.block(h.ID, reasonInMaintenance, "it is the only member, and no other can join while it is in maintenance", "reckon uncordon "+h.ID.Name)
		case h.MemberDeparting() && !h.NeedsObservation():
			// One that is in maintenance, out of reach or running may still be all that an API server has.
			mayServe := h.Member.Voter && (h.Running() || !h.Identified())
			if !p.tentative(h) && (!mayServe || p.spareForAPIServers(h, p.Serving)) {
				p.remove(h, "it is no longer in the file, and is down or in maintenance")
			}
		case p.dataGone(h):
			p.remove(h, "its data is gone")
		}
	}
}

// removeLiveMember removes a serving voter once its replacement has a vote, the leader last.
func removeLiveMember(p *planner) {
	leaving := p.where(func(h *fsm.Host) bool { return p.Live(h) && (h.MemberDeparting() || p.dataGone(h)) })
	slices.SortStableFunc(leaving, func(a, b *fsm.Host) int { return firstIf(!a.Leads(), !b.Leads()) })
	staying := len(p.where(func(h *fsm.Host) bool { return h.Member.Wanted }))
	for _, h := range leaving {
		// A host that is to join again itself, under whatever name, cannot be replaced first.
		rejoins := h.Member.Wanted || slices.ContainsFunc(p.Twins(h), func(twin *fsm.Host) bool { return twin.Member.Wanted })
		awaited := rejoins || slices.ContainsFunc(p.Twins(h), (*fsm.Host).WantsControlPlane)
		switch {
		case p.Voters() < staying || p.Voters() == staying && !rejoins:
			p.queue(h.ID, "its replacement to join")
		case p.Voters() == 1 && h.Member.Wanted:
			p.blockOnOnlyCopy(h)
		case p.Voters() == 1:
			p.block(h.ID, reasonQuorumAtRisk, "it is the only member, so it cannot leave to join again under another name or address",
				"add another member first, or revert the edit")
		case h.NodeDeparting() && h.Node.Listed:
			p.queue(h.ID, "its node to leave")
		// One that is to join again may be the first member or control plane to stay, so until then any other will do.
		case !p.spareForAPIServers(h, func(other *fsm.Host) bool { return p.stays(other) || awaited && p.Live(other) }):
		case h.Member.Wanted:
			p.remove(h, "it runs without its data on disk")
		case !p.tentative(h):
			p.remove(h, "it is no longer in the file")
		}
	}
}

func (p *planner) blockOnOnlyCopy(h *fsm.Host) {
	p.block(h.ID, reasonDataLost, "its data folder was emptied, and the running etcd holds the only copy",
		"do not stop it: save a snapshot with etcdctl now, then add members to the file")
}

// spareForAPIServers reports whether every API server that was last seen ready knows another
// member that can be counted on, even one that is out of reach now. If not, the host waits.
func (p *planner) spareForAPIServers(h *fsm.Host, countsOn func(*fsm.Host) bool) bool {
	for _, other := range p.controlPlanes {
		serves := other.ServesAPI() || other.WantsControlPlane() && other.Node.Listed && other.NodeSeen().Services[fsm.APIServer].Ready
		// One that has served may have been seen down only for want of a quorum, or in the middle of a restart.
		serves = serves || other.WantsControlPlane() && other.Node.Proven[fsm.FileAPIServer] != "" && other.NodeSeen().Runs(fsm.APIServer)
		// What the process that is being replaced knows says nothing of the next.
		seen := other.NodeSeen()
		replaced := other.Node.Disrupted && seen.Services[fsm.APIServer].Loaded[fsm.FileAPIServer] != seen.Files[fsm.FileAPIServer]
		if serves && (replaced || !p.knowsMember(other, func(member *fsm.Host) bool { return member != h && countsOn(member) })) {
			p.queue(h.ID, "the API server of "+other.ID.Name+" to know a member that stays")
			return false
		}
	}
	return true
}

// stays reports whether a member is wanted and up.
func (p *planner) stays(h *fsm.Host) bool { return h.Member.Wanted && p.Live(h) }

// knowsMember reports whether a control plane's API server knows a member that meets the condition.
func (p *planner) knowsMember(h *fsm.Host, condition func(*fsm.Host) bool) bool {
	return slices.ContainsFunc(p.members, func(member *fsm.Host) bool {
		return condition(member) && slices.Contains(h.NodeSeen().EtcdEndpoints, member.ID.ClientURL())
	})
}

// remove takes a member off the list, from another host: it never needs the member's own.
func (p *planner) remove(h *fsm.Host, why string) {
	if !p.hasTurn(h) {
		return
	}
	var gate *fsm.Gate
	switch {
	case !h.Member.Voter:
		gate = p.gate(h, 1, "remove it")
	case p.Serving(h):
		gate = p.disruptionGate(h, fsm.Quorum(p.Voters()-1), "remove it")
	default:
		gate = p.gateWithTransferee(h, fsm.Quorum(p.Voters()-1), "remove it")
	}
	// One that is down costs redundancy for as long as it stays, so its tasks wait for its clean-up.
	if gate == nil || p.Live(h) && p.tasksFirst(config.BeforeLeave, h) {
		return
	}
	if last := p.Etcd.BeforeRemoval; h.Member.Voter && (last.Member != h.Member.ID || p.now.Sub(last.Taken) > snapshotLife) {
		// A voter that is down costs redundancy for as long as it stays, so it does not wait for what no host can give.
		if p.Serving(h) || !p.snapshotsFail() {
			p.startSnapshot(h, p.operators(h), fsm.Action{Member: h.Member.ID, Why: h.ID.Name + " is about to be removed"})
			return
		}
		why += "; no member's host could take a snapshot first"
	}
	p.startVia(fsm.Action{Verb: fsm.Remove, Host: h.ID, Member: h.Member.ID, Gate: gate, Why: why})
}

// snapshotsFail reports whether every serving member's host has just failed at one, again and again.
func (p *planner) snapshotsFail() bool {
	return !slices.ContainsFunc(p.where(p.Live), func(h *fsm.Host) bool {
		return !p.failing(h.ID, fsm.Snapshot) || p.now.Sub(p.Attempt(h.ID, fsm.Snapshot).Ended) > snapshotLife
	})
}

// setAsideRetiredData clears the way for a wanted host to join afresh.
func setAsideRetiredData(p *planner) {
	for _, h := range p.members {
		// One that was given up goes at once, even if it is leaving: while it runs, it may keep the others from serving.
		if !p.ready(h) || h.MemberDeparting() && !h.Member.GivenUp || !h.Observation.ClaimsMember() {
			continue
		}
		answer := h.Observation.Answer
		switch status := p.DataOn(h); {
		case h.Member.GivenUp && (status == fsm.RetiredData || status == fsm.NoData && h.Running()):
			p.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Member: h.Member.ID, Why: "an operator has given its data up"})
		case h.Member.ID != 0 && answer != nil && answer.Member == h.Member.ID:
			// The process is a member still, whatever lies on the disk under it.
		case status == fsm.RetiredData && h.Observation.Data.Cluster != p.Etcd.Cluster:
			p.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Why: "it holds data from before the restore"})
		case status == fsm.RetiredData:
			member := h.Observation.Data.Member
			p.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Member: member, Why: "it holds the data of member " + member.String() + ", which was removed"})
		case status == fsm.NoData && h.Running() && p.Etcd.Formed() && !p.InCluster(h):
			p.start(fsm.Action{Verb: fsm.SetAside, Host: h.ID, Why: "etcd is running on it, and is no member"})
		}
	}
}

// cleanDepartedHosts cleans each as it comes within reach. Until then the
// clean-up is owed, and holds nothing up.
func cleanDepartedHosts(p *planner) {
	for _, h := range p.members {
		if !h.MemberDeparting() || !h.Member.Touched || p.InCluster(h) || !h.Known() || !p.idle(h) || p.ClaimedByOther(h) {
			continue
		}
		switch {
		case p.before(p.ClaimMayArrive(h)):
			p.wait(h.ID, "an earlier command to expire")
		case slices.ContainsFunc(p.Twins(h), func(twin *fsm.Host) bool { return !p.idle(twin) }):
			p.queue(h.ID, "the action on its host under another name or address")
		case h.Condemned && h.Node.Touched:
			p.queue(h.ID, "its node to be cleaned")
		case h.Condemned:
			p.start(fsm.Action{Verb: fsm.Clean, Host: h.ID, Why: "its cluster was destroyed"})
		case slices.ContainsFunc(p.Twins(h), func(twin *fsm.Host) bool { return twin.Wanted || p.InCluster(twin) }):
			// What lies there is the twin's to keep or to set aside.
		case p.Etcd.Formed() && p.Etcd.Stale:
			p.queue(h.ID, "a look at the member list")
		case p.DataOn(h) == fsm.ForeignData:
			p.block(h.ID, reasonForeignEtcd, "it has left the cluster, but "+p.DataDir(h)+" holds data that is not this cluster's",
				"move that data out of the way, so that the host can be cleaned")
		case !p.tentative(h) && !p.tasksFirst(config.BeforeLeave, h):
			p.start(fsm.Action{Verb: fsm.Clean, Host: h.ID, Why: "it is no longer in the file"})
		}
	}
}
