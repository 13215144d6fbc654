package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// reportUnhealthyMembers names what no rule can repair, so that nothing is wrong in silence.
func reportUnhealthyMembers(v *view, d *decision) {
	for _, peer := range v.Etcd.Peers {
		if v.HostOf(peer.ID) == nil {
			d.block(cluster, reasonUnknownMember,
				fmt.Sprintf("etcd has a member %s at %s, which is not in the file and which reckon did not add", peer.ID, peer.URL),
				"etcdctl member remove "+peer.ID.String())
		}
	}
	if v.Etcd.QuorumLost && !v.awaitsNewCA() {
		reportLostQuorum(v, d)
	}
	reportCorruption(v, d)
	if v.anyServing() && !v.Etcd.Known() {
		d.wait(cluster, "etcd's member list to be read")
	}
	for _, h := range v.members {
		switch {
		case v.passedMemberPreflight(h) && h.Known() && v.InCluster(h) && v.mustKeepRunning(h) && v.DataOn(h) == fsm.OwnData && reportUnreliable(v, d, h):
		case !d.explained[h.ID] && h.Busy == 0 && (h.Member.Wanted && !v.Serving(h) || !h.Member.Wanted && v.InCluster(h)):
			reportUnhealthyMember(v, d, h)
		}
	}
}

func reportLostQuorum(v *view, d *decision) {
	voters := v.Voters()
	if flapping := v.membersWhere(func(h *fsm.Host) bool { return v.HasVote(h) && h.Identified() && h.Observation.Contact == fsm.Unstable }); len(flapping) >= fsm.Quorum(voters) {
		d.block(cluster, reasonQuorumLost, "etcd loses its quorum again and again: "+fsm.Names(flapping)+" have been without a leader three times in 10 minutes",
			"on those hosts, journalctl -u etcd -g 'lost leader|slow fdatasync' says when, and whether the disks are the cause; the block ends once the quorum has held")
		return
	}
	gone := v.membersWhere(func(h *fsm.Host) bool { return h.Member.Voter && !h.Running() && v.lackedData(h) })
	if voters-len(gone) < fsm.Quorum(voters) {
		d.block(cluster, reasonQuorumLost,
			fmt.Sprintf("etcd has lost its quorum for good: of %d voters, these have lost their data: %s", voters, fsm.Names(gone)),
			"put their data back; or "+v.restoreAdvice())
		return
	}
	d.block(cluster, reasonQuorumLost,
		fmt.Sprintf("etcd has lost its quorum, which takes %d of its %d voters", fsm.Quorum(voters), voters),
		"bring back the hosts that are down, or the network between them; if they are gone for good, or run and do not come together, "+v.restoreAdvice())
}

func reportUnhealthyMember(v *view, d *decision, h *fsm.Host) {
	switch {
	case !h.Member.Wanted && v.Etcd.QuorumLost:
		d.waitBehind(h.ID, "a quorum, before it can be removed")
	case v.InCluster(h) && h.HasEtcdPod() && !h.Running() && v.DataOn(h) == fsm.OwnData:
		reportStoppedPod(v, d, h)
	case !v.InCluster(h) || !h.Running() && v.DataOn(h) == fsm.OwnData && h.Observation.Stability == fsm.Steady:
		d.waitBehind(h.ID, "etcd to be downloaded, and its CA to be created")
	case v.dataGone(h):
		d.block(h.ID, reasonDataLost, "its data is gone, and it can rejoin only while the others have a quorum",
			"bring the other members back; if a majority has lost its data: reckon restore")
	case v.memberMayRecover(h):
		d.wait(h.ID, "etcd to serve")
	case v.Etcd.QuorumLost && v.awaitsNewCA(),
		v.Etcd.QuorumLost && slices.ContainsFunc(v.members, func(other *fsm.Host) bool { return other.Member.Voter && other != h && !other.Identified() }):
		d.waitBehind(h.ID, "a quorum")
	default:
		message, fix := v.diagnoseMember(h), "on "+h.ID.Name+": journalctl -u etcd -n 100, and once the cause is gone, systemctl restart etcd"
		if i := slices.IndexFunc(h.Observation.Links, fsm.Link.Failed); i >= 0 {
			message, fix = v.describeLink(h, h.Observation.Links[i])
			message = v.UnhealthyReason(h) + ": " + message
		}
		d.block(h.ID, reasonMemberDown, message, fix)
	}
}

// diagnoseMember says why a member is unhealthy, with etcd's own last error.
func (v *view) diagnoseMember(h *fsm.Host) string {
	if h.Observation == nil || h.Observation.LastWords == "" {
		return v.UnhealthyReason(h)
	}
	return v.UnhealthyReason(h) + ": " + h.Observation.LastWords
}

// awaitCure keeps an apply going whose action may just have removed the cause of a block, which stands until the member has proved that.
func awaitCure(v *view, d *decision, h *fsm.Host, verb fsm.Verb, what string) {
	if attempt := v.Attempt(h.ID, verb); attempt.Last == nil {
		d.record(v.until(attempt.Ended.Add(2*gracePeriod), watching(h, what)))
	}
}

// reportUnreliable names a member that may well answer, and cannot be counted on. It reports whether the host has one.
func reportUnreliable(v *view, d *decision, h *fsm.Host) bool {
	switch other := v.PartedFrom(h, nil); {
	case h.CrashLooping() && v.hasDamagedData(h) && (!v.isIdle(h) || d.explained[h.ID] && !slices.Contains(d.blocked[h.ID], reasonQuorumAtRisk)):
		// Its data is about to be replaced, or a block says why not.
	case h.CrashLooping():
		d.block(h.ID, reasonMemberUnstable, v.diagnoseMember(h), v.crashFix(h))
		awaitCure(v, d, h, fsm.Start, "etcd to stay up")
	case h.Observation.Contact == fsm.Unstable:
		d.block(h.ID, reasonMemberUnstable, v.UnhealthyReason(h),
			"on "+h.ID.Name+", journalctl -u etcd -g 'lost leader' says when, and ip -s link whether its network drops packets; or replace the host in the file")
		awaitCure(v, d, h, fsm.Restart, "etcd to stay in touch with its leader")
	case v.StrayURL(h) != "":
		d.block(h.ID, reasonPeerUnreachable, v.UnhealthyReason(h), "etcdctl member update "+h.Member.ID.String()+" --peer-urls "+h.ID.PeerURL())
	case other != nil:
		from, to := h, other
		if link, _ := h.LinkTo(other); !link.Failed() {
			from, to = other, h
		}
		link, _ := from.LinkTo(to)
		message, fix := v.describeLink(from, link)
		d.block(h.ID, reasonPeerUnreachable, message, fix)
	case v.Serving(h) && !v.MemberHealthy(h):
		d.watch(h, "etcd to stay up")
	default:
		return false
	}
	return true
}

// rejoinCommand is how an operator sets a member's data aside, so that it joins again with none.
func (v *view) rejoinCommand(h *fsm.Host) string {
	dir := v.DataDir(h)
	return "on " + h.ID.Name + ": systemctl stop etcd; mv " + dir + "/member " + dir + "/set-aside-$(date +%s)"
}

func (v *view) crashFix(h *fsm.Host) string {
	dir := v.DataDir(h)
	switch {
	case v.hasDamagedData(h) && v.Voters() > 2:
		return "its data is damaged, and is replaced as soon as the other members are a healthy majority; if they cannot be: " + v.restoreAdvice()
	case v.hasDamagedData(h):
		return "its data is damaged, and there is no majority without it: " + v.restoreAdvice()
	case strings.Contains(h.Observation.LastWords, "conflict with committed entry"):
		return "it has writes that the others have lost; to go on from its data, stop the others, then: reckon restore survivor; to give them up, " + v.rejoinCommand(h)
	case h.Observation.Damaged:
		return "revert the last edit of the etcd section, with which etcd cannot read its data; if it then fails all the same, its data is replaced"
	case !hasProvenFiles(h):
		return "revert the last edit of the etcd section; on " + h.ID.Name + ", journalctl -u etcd -n 100 says more"
	}
	return "on " + h.ID.Name + ": journalctl -u etcd -n 100 says more, systemctl cat etcd shows what has been added to its unit, and df " + dir + " whether it has room"
}
