package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// MemberReport is what one member says of the whole cluster. It is a claim until it fits the log, or a majority shares it.
type MemberReport struct {
	// Member is who gives it.
	Cluster, Member ID
	// Peers is its member list, if it has answered a linearizable read.
	Peers []Peer
	Progress
	// Lacks says that it serves without the write that it was asked about. Sampled says that it was asked for a later one.
	Lacks, Sampled bool
	Sample         Sample
	// FromDisk says that etcd did not answer, and that its database was tried instead.
	FromDisk bool
}

// lastReport is a member's latest report, which the log does not hold.
type lastReport struct {
	Progress
	// peers is nil unless it serves. behind says that it was then at a lower revision than the cluster had been.
	peers            []Peer
	behind, fromDisk bool
}

// ObservationStart is how things stood as an observation began. What the observation finds cannot be older than that.
type ObservationStart struct {
	Time     time.Time
	Sequence events.Sequence
	Reached  Progress
	Sample   Sample
}

// ObservationStart returns that of an observation which begins now.
func (d *Draft) ObservationStart() ObservationStart {
	return ObservationStart{d.Now, d.Sequence, d.Bookmark().Progress, d.Etcd.sample}
}

// ObserveMember records an observation, and weighs the report that came with it, if any did.
func (d *Draft) ObserveMember(h *Host, asked ObservationStart, seen *Observation, said *MemberReport) {
	if said != nil && said.Member == h.Member.ID && said.Revision != 0 {
		// If the observation is news, the log gets this with it.
		h.Member.latest.Revision = said.Revision
	}
	d.Observe(h, seen)
	if d.endTrials(h, asked.Time); said != nil {
		d.NoteReport(h, asked, *said)
		if said.FromDisk && d.Disputed() && h.Identified() && h.Member.latest.Revision > h.Member.Revision {
			// The operator chooses a side by this.
			d.Record(&hostObserved{h.ID, h.Observation, d.readingOf(h)})
		}
	}
}

// NoteReport weighs a member's report.
func (d *Draft) NoteReport(from *Host, asked ObservationStart, said MemberReport) {
	if said.FromDisk && said.Member == 0 && d.DataOn(from) == OwnData {
		// The head of its write-ahead log is damaged.
		said.Cluster, said.Member = d.Etcd.Cluster, from.Member.ID
	}
	ours := said.Cluster == d.Etcd.Cluster || !d.Etcd.Formed() && d.IsFounder(from) && !d.ClaimedByOther(from)
	if !ours || !from.Identified() || slices.Contains(d.Etcd.Former, said.Cluster) || d.restoringOn(from) && d.DataOn(from) != OwnData || from.Member.GivenUp {
		return
	}
	listed := said.Member == from.Member.ID || !d.Etcd.Formed()
	behind := said.Peers != nil && (said.Lacks || said.Behind(asked.Reached))
	if listed {
		said.Revision = cmp.Or(said.Revision, from.Member.latest.Revision)
		from.Member.latest = lastReport{said.Progress, said.Peers, behind && said.Revision < asked.Reached.Revision, said.FromDisk}
	}
	// Reads are linearizable, so one that began after the last list was recorded cannot be older. Any other may.
	fresh := said.Peers != nil && asked.Sequence >= d.Etcd.changed
	if fresh && listed {
		d.weigh(from, asked, said, behind)
	}
	if from.Member.Dissent != nil || behind {
		return
	}
	if list := (Membership{said.Cluster, said.Peers}); fresh && (d.follows(list) || listed && d.carried(from, said)) {
		d.ObserveMembership(list)
	}
	if listed && d.Etcd.Formed() && (said.Peers == nil || d.follows(Membership{said.Cluster, said.Peers})) {
		d.Etcd.unlogged = d.Etcd.unlogged.furthest(said.Progress)
		// While there are sides, all are held to the same sample.
		if said.Sampled && asked.Sequence >= d.Etcd.history && !d.Disputed() {
			d.Etcd.sample, d.Etcd.sampled = cmp.Or(said.Sample, d.Etcd.sample), said.Revision
		}
	}
}

// weigh records in what a member contradicts the log, if that is news.
func (d *Draft) weigh(from *Host, asked ObservationStart, said MemberReport, behind bool) {
	var was, is Dissent
	if from.Member.Dissent != nil {
		was = *from.Member.Dissent
	}
	// New writes soon carry a revision past the one that it went back from, and bring none of the lost ones back.
	if is.Setback = was.Setback; behind && is.Setback == nil {
		is.Setback = &Setback{From: asked.Reached, To: said.Progress}
	}
	if behind && said.Lacks && is.Setback.Lacks == 0 {
		is.Setback = &Setback{is.Setback.From, is.Setback.To, asked.Sample.Revision}
	}
	if !d.follows(Membership{said.Cluster, said.Peers}) && (is.Setback != nil || !d.carried(from, said)) {
		is.Peers = said.Peers
	}
	if is.Setback != was.Setback || !SameMembers(is.Peers, was.Peers) {
		d.Record(&hostDissented{from.ID, is, d.readingOf(from)})
	}
}

// follows reports whether a member list needs no other member to confirm it: it has lost nobody whom reckon was not removing, and undoes nothing.
func (s *State) follows(list Membership) bool {
	if !s.Etcd.Formed() {
		return !slices.ContainsFunc(s.Etcd.Founding.Founders, func(founder HostID) bool {
			return !slices.ContainsFunc(list.Peers, func(peer Peer) bool { return peer.URL == founder.PeerURL() })
		})
	}
	for _, known := range s.Etcd.Peers {
		h, i := s.HostOf(known.ID), slices.IndexFunc(list.Peers, func(peer Peer) bool { return peer.ID == known.ID })
		if i < 0 && (h == nil || !h.Member.removing) || i >= 0 && list.Peers[i].Learner && !known.Learner {
			return false
		}
	}
	return !slices.ContainsFunc(list.Peers, func(peer Peer) bool { return s.Etcd.Retired[peer.ID] })
}

// carried reports whether a majority of the voters that the log knows gives the list, and no member tells another story.
func (s *State) carried(from *Host, said MemberReport) bool {
	votes := 0
	for _, h := range s.Hosts {
		dissent := h.Member.Dissent
		switch {
		case h == from:
		case dissent == nil:
			continue
		case dissent.Setback != nil || slices.ContainsFunc(said.Peers, func(peer Peer) bool { return !lists(dissent.Peers, peer.ID) }):
			return false
		case !SameMembers(dissent.Peers, said.Peers):
			// It was asked between two removals.
			continue
		}
		if s.HasVote(h) {
			votes++
		}
	}
	return votes >= Quorum(s.Voters())
}

// ObserveMembership records a member list that is beyond doubt, if it is news or owed.
func (d *Draft) ObserveMembership(list Membership) {
	if d.Etcd.Stale || !slices.Equal(list.Peers, d.Etcd.Peers) {
		d.Record(&membershipObserved{list})
	}
	d.Etcd.unconfirmed = false
}
