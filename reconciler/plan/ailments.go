package plan

import (
	"fmt"
	"slices"

	"github.com/reckon/reckon/fsm"
)

// reportAilments names what no rule can mend, so that nothing is wrong in silence.
func reportAilments(p *planner) {
	for _, peer := range p.Etcd.Peers {
		if p.HostOf(peer.ID) == nil {
			p.block(cluster, reasonUnknownMember,
				fmt.Sprintf("etcd has a member %s at %s, which is not in the file and which reckon did not add", peer.ID, peer.URL),
				"etcdctl member remove "+peer.ID.String())
		}
	}
	if p.Etcd.QuorumLost {
		p.reportLostQuorum()
	}
	p.reportCorruption()
	if p.anyServing() && !p.Etcd.Known() {
		p.wait(cluster, "a look at the member list")
	}
	for _, h := range p.members {
		if !p.explained[h.ID] && h.Busy == 0 && (h.Member.Wanted && !p.Serving(h) || !h.Member.Wanted && p.InCluster(h)) {
			p.reportAilment(h)
		}
	}
}

func (p *planner) reportLostQuorum() {
	voters := p.voters()
	gone := p.where(func(h *fsm.Host) bool { return h.Member.Voter && !h.Running() && p.lackedData(h) })
	if voters-len(gone) < fsm.Quorum(voters) {
		p.block(cluster, reasonQuorumLost,
			fmt.Sprintf("etcd has lost its quorum for good: of %d voters, these have lost their data: %s", voters, names(gone)),
			"put their data back; or "+p.restoreAdvice())
		return
	}
	p.block(cluster, reasonQuorumLost,
		fmt.Sprintf("etcd has lost its quorum, which takes %d of its %d voters", fsm.Quorum(voters), voters),
		"bring back the hosts that are down, or the network between them; if they are gone for good, "+p.restoreAdvice())
}

func (p *planner) reportAilment(h *fsm.Host) {
	switch {
	case !h.Member.Wanted && p.Etcd.QuorumLost:
		p.queue(h.ID, "a quorum, to be removed")
	case !p.InCluster(h) || !h.Running() && p.DataOn(h) == fsm.OwnData:
		p.queue(h.ID, "etcd's release and the CA")
	case p.dataGone(h):
		p.block(h.ID, reasonDataLost, "its data is gone, and it can join afresh only while the others have a quorum",
			"bring the other members back; if a majority has lost its data: reckon restore")
	case p.recovering(h):
		p.wait(h.ID, "etcd to serve")
	case p.Etcd.QuorumLost && slices.ContainsFunc(p.members, func(other *fsm.Host) bool { return other.Member.Voter && other != h && !other.Identified() }):
		p.queue(h.ID, "a quorum")
	default:
		p.block(h.ID, reasonMemberDown, p.Ailment(h),
			fmt.Sprintf("check that the members reach each other on port %s, and journalctl -u etcd on it", fsm.PeerPort))
	}
}
