package fsm

import (
	"fmt"
	"time"

	"github.com/reckon/reckon/events"
)

type membershipObserved struct{ Membership }

func (*membershipObserved) about() (events.Type, HostID) { return events.ClusterObserved, HostID{} }

func (f *membershipObserved) apply(s *State, now time.Time) error {
	if s.Etcd.Formed() && f.Cluster != s.Etcd.Cluster {
		return fmt.Errorf("the cluster's id is %s, not %s", s.Etcd.Cluster, f.Cluster)
	}
	for _, peer := range s.Etcd.Peers {
		s.Etcd.Retired[peer.ID] = true
	}
	for _, peer := range f.Peers {
		delete(s.Etcd.Retired, peer.ID)
	}
	if !s.Etcd.Formed() {
		// A founder that is reinstalled and dropped counts as a member only until the cluster has formed.
		for _, peer := range f.Peers {
			if h := s.hostAt(peer.URL); h != nil && s.IsFounder(h) && s.HostOf(peer.ID) == nil {
				h.Member.ID, h.Member.Listed = peer.ID, now
			}
		}
	}
	s.Etcd.Membership, s.Etcd.Stale, s.Etcd.unconfirmed = f.Membership, false, false
	s.Etcd.changed = s.Sequence
	s.listMembers(now)
	for _, h := range s.Hosts {
		h.Member.removing = h.Member.removing && s.beingRemoved(h)
		if dissent := h.Member.Dissent; dissent != nil && SameMembers(dissent.Peers, f.Peers) {
			h.Member.dissent(Dissent{Setback: dissent.Setback})
		}
	}
	return nil
}

// listMembers matches the member list to the hosts: by id where one is known,
// and by peer URL for a member that is new.
func (s *State) listMembers(now time.Time) {
	for _, h := range s.Hosts {
		if s.Etcd.Retired[h.Member.ID] {
			if !h.Member.Voter {
				h.Member.Stalls++
			}
			h.Member.ListEntry = ListEntry{}
			// A removed member stops itself.
			s.outdate(h)
			s.forgetAttempts(h.ID)
		}
	}
	for _, peer := range s.Etcd.Peers {
		h := s.HostOf(peer.ID)
		if h == nil {
			if h = s.hostAt(peer.URL); h == nil {
				continue
			}
			h.Member.ID, h.Member.Listed = peer.ID, now
		}
		if !peer.Learner && !h.Member.Voter && h.Member.Listed.Before(now) {
			// Its last answer was a learner's.
			s.outdate(h)
		}
		h.Member.Voter, h.Member.Started = !peer.Learner, peer.Started
		h.Member.HadData = h.Member.HadData || peer.Started
		s.noteMember(h)
	}
	for _, h := range s.Hosts {
		s.noteRetiredFounder(h)
	}
}

// noteRetiredFounder retires a founder's id that was removed before the member
// list was first read. Every other id is seen in the list before it is on a disk.
func (s *State) noteRetiredFounder(h *Host) {
	if !s.Etcd.Formed() || !s.IsFounder(h) || !h.Identified() || h.Observation.Data == nil {
		return
	}
	if data := h.Observation.Data; data.Cluster == s.Etcd.Cluster && !lists(s.Etcd.Peers, data.Member) && h.Member.ID == 0 {
		s.Etcd.Retired[data.Member] = true
	}
}

// dropVoidFounding forgets a founding once the file has changed its founders,
// if every one of the old is seen never to have run.
func (s *State) dropVoidFounding() {
	if s.Etcd.Founding == nil || s.Etcd.Formed() || s.Etcd.Founding.Restores {
		return
	}
	changed := false
	for _, h := range s.Hosts {
		founder := s.IsFounder(h)
		if founder && (!h.Identified() || h.Stale || h.Busy > 0 || h.Member.HadData || h.Running() || s.DataOn(h) != NoData) {
			return
		}
		changed = changed || founder != h.Member.Wanted
	}
	if changed {
		s.Etcd.Founding = nil
		for _, h := range s.Hosts {
			h.Member.ListEntry = ListEntry{}
		}
	}
}

// HostOf returns the host of a member, or nil.
func (s *State) HostOf(member ID) *Host {
	return First(s.Hosts, func(h *Host) bool { return h.Member.ID == member })
}

// hostAt returns the unseated host at a peer URL. If an edit has given the
// address two names, the one that was prepared for etcd is meant.
func (s *State) hostAt(url string) *Host {
	var found *Host
	for _, h := range s.Hosts {
		if h.Member.ID == 0 && !h.MustClean && s.HasMember(h) && h.ID.PeerURL() == url && (found == nil || found.Member.State == Absent) {
			found = h
		}
	}
	return found
}

type quorumLost struct {
	Reason string `json:"reason"`
}

func (*quorumLost) about() (events.Type, HostID) { return events.ClusterQuorumLost, HostID{} }

func (*quorumLost) apply(s *State, _ time.Time) error {
	s.Etcd.QuorumLost = true
	return nil
}

type quorumRestored struct{}

func (*quorumRestored) about() (events.Type, HostID) { return events.ClusterQuorumRestored, HostID{} }

func (*quorumRestored) apply(s *State, _ time.Time) error {
	s.Etcd.QuorumLost = false
	return nil
}
