package fsm

import (
	"fmt"
	"time"

	"github.com/reckon/reckon/events"
)

// Created begins a log and gives it the id that hosts are claimed under.
type Created struct {
	Format int    `json:"format"`
	Log    string `json:"log"`
}

func (*Created) about() (events.Type, HostID) { return events.ClusterCreated, HostID{} }

func (f *Created) apply(s *State, _ time.Time) error {
	if f.Format > Format {
		return fmt.Errorf("the log has format %d, and this reckon reads up to format %d; upgrade reckon", f.Format, Format)
	}
	s.LogID = f.Log
	return nil
}

// Imported gives a copy of a log an id of its own. The original may live on,
// and two logs must never hold the same hosts.
type Imported struct {
	Request
	Log string `json:"log"`
	// Inherits says that the copy takes the original's place, to restore its cluster.
	Inherits bool `json:"inherits,omitempty"`
}

func (*Imported) about() (events.Type, HostID) { return events.ClusterImported, HostID{} }

func (f *Imported) apply(s *State, now time.Time) error {
	if f.Inherits {
		s.inherit(now)
	}
	s.LogID, s.Converged = f.Log, 0
	for _, h := range s.Hosts {
		s.outdate(h)
	}
	return nil
}

// takenOver comes before the first action of each process. It turns what the
// process has yet to confirm into looks that the log is owed, so that every
// decision from here on follows from the log alone.
type takenOver struct {
	By               string   `json:"by"`
	Unseen           []HostID `json:"unseen,omitempty"`
	UnseenMembership bool     `json:"unseenMembership,omitempty"`
}

func (*takenOver) about() (events.Type, HostID) { return events.ClusterTakenOver, HostID{} }

func (f *takenOver) apply(s *State, _ time.Time) error {
	for _, id := range f.Unseen {
		if h := s.Host(id); h != nil {
			h.Stale = true
		}
	}
	s.Etcd.Stale = s.Etcd.Stale || f.UnseenMembership
	return nil
}

// TakeOver records that a process is about to act for the first time.
func (d *Draft) TakeOver(by string) {
	fact := &takenOver{By: by, UnseenMembership: d.Etcd.unconfirmed}
	for _, h := range d.Hosts {
		if h.unconfirmed {
			fact.Unseen = append(fact.Unseen, h.ID)
		}
	}
	d.Record(fact)
}

type membershipObserved struct{ Membership }

func (*membershipObserved) about() (events.Type, HostID) { return events.ClusterObserved, HostID{} }

func (f *membershipObserved) apply(s *State, now time.Time) error {
	if s.Etcd.Formed() && f.Cluster != s.Etcd.Cluster {
		return fmt.Errorf("the cluster's id is %s, not %s", s.Etcd.Cluster, f.Cluster)
	}
	for _, peer := range s.Etcd.Peers {
		if !f.lists(peer.ID) {
			s.Etcd.Retired[peer.ID] = true
		}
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
	s.seatMembers(now)
	return nil
}

// seatMembers matches the member list to the hosts: by id where one is known,
// and by peer URL for a member that is new.
func (s *State) seatMembers(now time.Time) {
	for _, h := range s.Hosts {
		if s.Etcd.Retired[h.Member.ID] {
			if !h.Member.Voter {
				h.Member.Stalls++
			}
			h.Member.Seat = Seat{}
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
	if !s.Etcd.Formed() || !s.IsFounder(h) || !h.Identified() || h.Sighting.Data == nil {
		return
	}
	if data := h.Sighting.Data; data.Cluster == s.Etcd.Cluster && !s.Etcd.lists(data.Member) && h.Member.ID == 0 {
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
			h.Member.Seat = Seat{}
		}
	}
}

// HostOf returns the host of a member, or nil.
func (s *State) HostOf(member ID) *Host {
	for _, h := range s.Hosts {
		if h.Member.ID == member {
			return h
		}
	}
	return nil
}

// hostAt returns the unseated host at a peer URL. If an edit has given the
// address two names, the one that was prepared for etcd is meant.
func (s *State) hostAt(url string) *Host {
	var found *Host
	for _, h := range s.Hosts {
		if h.Member.ID == 0 && !h.Condemned && s.HasMember(h) && h.ID.PeerURL() == url && (found == nil || found.Member.State == Absent) {
			found = h
		}
	}
	return found
}

// Converged says that the hosts match the revision in force.
type Converged struct{}

func (*Converged) about() (events.Type, HostID) { return events.ClusterConverged, HostID{} }

func (*Converged) apply(s *State, _ time.Time) error {
	if s.Revision == nil {
		return fmt.Errorf("cluster %s has no revision", s.Cluster)
	}
	s.Converged = s.Revision.Number
	return nil
}

// Diverged says that they no longer do.
type Diverged struct {
	Reason string `json:"reason"`
}

func (*Diverged) about() (events.Type, HostID) { return events.ClusterDiverged, HostID{} }

func (*Diverged) apply(s *State, _ time.Time) error {
	s.Converged = 0
	return nil
}

// Request says who asked for something.
type Request struct {
	By string `json:"by"`
	Motive
}

// Paused stops all acting. Looking goes on.
type Paused struct{ Request }

func (*Paused) about() (events.Type, HostID) { return events.ClusterPaused, HostID{} }

func (*Paused) apply(s *State, _ time.Time) error {
	s.Paused = true
	return nil
}

// Resumed ends a pause.
type Resumed struct{ Request }

func (*Resumed) about() (events.Type, HostID) { return events.ClusterResumed, HostID{} }

func (*Resumed) apply(s *State, _ time.Time) error {
	s.Paused = false
	return nil
}

// Retried ends every backoff, and lets refused credentials be tried once more.
type Retried struct{ Request }

func (*Retried) about() (events.Type, HostID) { return events.ClusterRetried, HostID{} }

func (*Retried) apply(s *State, _ time.Time) error {
	s.Retries++
	s.pardon()
	for _, h := range s.Hosts {
		h.Member.Stalls = 0
		if h.Failure != nil {
			s.outdate(h)
		}
	}
	return nil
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

// DestroyRequested condemns every host. The cluster's identity ends here: what
// is built later has another CA and another cluster id.
type DestroyRequested struct{ Request }

func (*DestroyRequested) about() (events.Type, HostID) { return events.ClusterDestroying, HostID{} }

func (*DestroyRequested) apply(s *State, _ time.Time) error {
	s.Phase, s.Held, s.Rejected, s.Converged = Destroying, nil, nil, 0
	s.Etcd, s.Kubernetes = Etcd{Retired: map[ID]bool{}}, Kubernetes{}
	s.Backups, s.Restore, s.Run, s.Adopter = Backups{}, nil, nil, nil
	s.pardon()
	for _, h := range s.Hosts {
		s.outdate(h)
		h.Wanted, h.Condemned, h.Maintenance, h.Reboot = false, h.Touched(), InService, nil
		h.Member.Wanted, h.Member.Seat, h.Member.Stalls = false, Seat{}, 0
		h.Node.Wanted, h.Node.Subnet, h.Node.Force = false, 0, false
		h.Node.unlist()
	}
	return nil
}

type destroyed struct{}

func (*destroyed) about() (events.Type, HostID) { return events.ClusterDestroyed, HostID{} }

func (*destroyed) apply(s *State, _ time.Time) error {
	s.Phase, s.Etcd.Authority = Destroyed, nil
	return nil
}

// CertificateIssued records a client certificate that an operator was given.
type CertificateIssued struct{ events.Certificate }

func (*CertificateIssued) about() (events.Type, HostID)  { return events.CertificateIssued, HostID{} }
func (*CertificateIssued) apply(*State, time.Time) error { return nil }
