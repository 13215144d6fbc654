package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon/reckon/fsm"
)

// reportUnhealthyMembers names what no rule can repair, so that nothing is wrong in silence.
func reportUnhealthyMembers(p *planner) {
	for _, peer := range p.Etcd.Peers {
		if p.HostOf(peer.ID) == nil {
			p.block(cluster, reasonUnknownMember,
				fmt.Sprintf("etcd has a member %s at %s, which is not in the file and which reckon did not add", peer.ID, peer.URL),
				"etcdctl member remove "+peer.ID.String())
		}
	}
	if p.Etcd.QuorumLost && !p.awaitsNewCA() {
		p.reportLostQuorum()
	}
	p.reportCorruption()
	if p.anyServing() && !p.Etcd.Known() {
		p.wait(cluster, "a look at the member list")
	}
	for _, h := range p.members {
		switch {
		case p.cleared[h] && h.Known() && p.InCluster(h) && p.kept(h) && p.DataOn(h) == fsm.OwnData && p.reportUnreliable(h):
		case !p.explained[h.ID] && h.Busy == 0 && (h.Member.Wanted && !p.Serving(h) || !h.Member.Wanted && p.InCluster(h)):
			p.reportUnhealthyMember(h)
		}
	}
}

func (p *planner) reportLostQuorum() {
	voters := p.Voters()
	if flapping := p.where(func(h *fsm.Host) bool { return p.HasVote(h) && h.Identified() && h.Observation.Contact == fsm.Unstable }); len(flapping) >= fsm.Quorum(voters) {
		p.block(cluster, reasonQuorumLost, "etcd loses its quorum again and again: "+names(flapping)+" have been without a leader three times in 10 minutes",
			"on those hosts, journalctl -u etcd -g 'lost leader|slow fdatasync' says when, and whether the disks are the cause; the block ends once the quorum has held")
		return
	}
	gone := p.where(func(h *fsm.Host) bool { return h.Member.Voter && !h.Running() && p.lackedData(h) })
	if voters-len(gone) < fsm.Quorum(voters) {
		p.block(cluster, reasonQuorumLost,
			fmt.Sprintf("etcd has lost its quorum for good: of %d voters, these have lost their data: %s", voters, names(gone)),
			"put their data back; or "+p.restoreAdvice())
		return
	}
	p.block(cluster, reasonQuorumLost,
		fmt.Sprintf("etcd has lost its quorum, which takes %d of its %d voters", fsm.Quorum(voters), voters),
		"bring back the hosts that are down, or the network between them; if they are gone for good, or run and do not come together, "+p.restoreAdvice())
}

func (p *planner) reportUnhealthyMember(h *fsm.Host) {
	switch {
	case !h.Member.Wanted && p.Etcd.QuorumLost:
		p.queue(h.ID, "a quorum, to be removed")
	case !p.InCluster(h) || !h.Running() && p.DataOn(h) == fsm.OwnData && h.Observation.Stability == fsm.Steady:
		p.queue(h.ID, "etcd's release and the CA")
	case p.dataGone(h):
		p.block(h.ID, reasonDataLost, "its data is gone, and it can join afresh only while the others have a quorum",
			"bring the other members back; if a majority has lost its data: reckon restore")
	case p.recovering(h):
		p.wait(h.ID, "etcd to serve")
	case p.Etcd.QuorumLost && p.awaitsNewCA(),
		p.Etcd.QuorumLost && slices.ContainsFunc(p.members, func(other *fsm.Host) bool { return other.Member.Voter && other != h && !other.Identified() }):
		p.queue(h.ID, "a quorum")
	default:
		message, fix := p.diagnosis(h), "on "+h.ID.Name+": journalctl -u etcd -n 100, and once the cause is gone, systemctl restart etcd"
		if i := slices.IndexFunc(h.Observation.Links, fsm.Link.Failed); i >= 0 {
			message, fix = h.Observation.Links[i].Describe(h.ID)
			message = p.UnhealthyReason(h) + ": " + message
		}
		p.block(h.ID, reasonMemberDown, message, fix)
	}
}

// diagnosis is a member's ailment, with etcd's own last error.
func (p *planner) diagnosis(h *fsm.Host) string {
	if h.Observation == nil || h.Observation.LastWords == "" {
		return p.UnhealthyReason(h)
	}
	return p.UnhealthyReason(h) + ": " + h.Observation.LastWords
}

// reportUnreliable names a member that may well answer, and cannot be counted on. It reports whether the host has one.
func (p *planner) reportUnreliable(h *fsm.Host) bool {
	switch other := p.PartedFrom(h, nil); {
	case h.CrashLooping() && p.damaged(h) && (!p.idle(h) || p.explained[h.ID] && !slices.Contains(p.blocked[h.ID], reasonQuorumAtRisk)):
		// Its data is about to be replaced, or a block says why not.
	case h.CrashLooping():
		p.block(h.ID, reasonMemberUnstable, p.diagnosis(h), p.crashFix(h))
		// The block stands until it has stayed up. An apply that has just removed the cause should see that through.
		if start := p.Attempt(h.ID, fsm.Start); start.Last == nil && p.before(start.Ended.Add(2*grace)) {
			p.watch(h, "etcd to stay up")
		}
	case h.Observation.Contact == fsm.Unstable:
		p.block(h.ID, reasonMemberUnstable, p.UnhealthyReason(h),
			"on "+h.ID.Name+", journalctl -u etcd -g 'lost leader' says when, and ip -s link whether its network drops packets; or replace the host in the file")
	case p.StrayURL(h) != "":
		p.block(h.ID, reasonPeerUnreachable, p.UnhealthyReason(h), "etcdctl member update "+h.Member.ID.String()+" --peer-urls "+h.ID.PeerURL())
	case other != nil:
		from, to := h, other
		if link, _ := h.LinkTo(other); !link.Failed() {
			from, to = other, h
		}
		link, _ := from.LinkTo(to)
		message, fix := link.Describe(from.ID)
		p.block(h.ID, reasonPeerUnreachable, message, fix)
	case p.Serving(h) && !p.MemberHealthy(h):
		p.watch(h, "etcd to stay up")
	default:
		return false
	}
	return true
}

// joinAfresh is the fix by which an operator gives a member's data up.
func (p *planner) joinAfresh(h *fsm.Host) string {
	dir := p.DataDir(h)
	return "on " + h.ID.Name + ": systemctl stop etcd; mv " + dir + "/member " + dir + "/set-aside-$(date +%s)"
}

func (p *planner) crashFix(h *fsm.Host) string {
	dir := p.DataDir(h)
	switch {
	case p.damaged(h) && p.Voters() > 2:
		return "its data is damaged, and is replaced as soon as the other members are a healthy majority; if they cannot be: " + p.restoreAdvice()
	case p.damaged(h):
		return "its data is damaged, and there is no majority without it: " + p.restoreAdvice()
	case strings.Contains(h.Observation.LastWords, "conflict with committed entry"):
		return "it has writes that the others have lost; to go on from its data, stop the others, then: reckon restore survivor; to give them up, " + p.joinAfresh(h)
	case h.Observation.Damaged:
		return "revert the last edit of the etcd section, with which etcd cannot read its data; if it then fails all the same, its data is replaced"
	case !hasProvenFiles(h):
		return "revert the last edit of the etcd section; on " + h.ID.Name + ", journalctl -u etcd -n 100 says more"
	}
	return "on " + h.ID.Name + ": journalctl -u etcd -n 100 says more, systemctl cat etcd shows what has been added to its unit, and df " + dir + " whether it has room"
}
