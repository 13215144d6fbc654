package fsm

import (
	"cmp"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
)

// Dissent is in what a member contradicts the log. It stands while the member is down, or out of reach.
type Dissent struct {
	// Peers is its member list, if that has lost or regained members by no doing of reckon's.
	Peers   []Peer   `json:"members,omitempty"`
	Setback *Setback `json:"setback,omitempty"`
}

// Setback says that a member served from further back than the cluster had already come.
type Setback struct {
	From Progress `json:"from"`
	To   Progress `json:"to"`
	// Lacks is the revision of a write that the cluster had, and the member does not, or 0.
	Lacks int64 `json:"lacks,omitempty"`
}

// Disputed reports whether any member contradicts the log.
func (s *State) Disputed() bool {
	return slices.ContainsFunc(s.Hosts, func(h *Host) bool { return h.Member.Dissent != nil })
}

// AllHeard reports whether every member has been observed since the last of them was found to dissent.
func (s *State) AllHeard() bool {
	return !slices.ContainsFunc(s.Hosts, func(h *Host) bool { return s.InCluster(h) && h.NeedsObservation() && h.Busy == 0 })
}

// hostDissented replaces a member's dissent. An empty one withdraws it.
type hostDissented struct {
	Host HostID `json:"host"`
	Dissent
	reading
}

func (f *hostDissented) about() (events.Type, HostID) { return events.HostDissented, f.Host }

func (f *hostDissented) apply(s *State, _ time.Time) error {
	h := s.Host(f.Host)
	f.note(s, h)
	h.Member.dissent(f.Dissent)
	if h.Member.Dissent != nil {
		s.outdate(Where(s.Hosts, func(other *Host) bool { return other != h && s.InCluster(other) })...)
	}
	return nil
}

func (entry *ListEntry) dissent(dissent Dissent) {
	if entry.Dissent = &dissent; dissent.Peers == nil && dissent.Setback == nil {
		entry.Dissent = nil
	}
}

// Stance is what members on the same side of a dispute have in common.
type Stance struct {
	Peers []Peer
	// WentBack says that it has been found behind the cluster, and Behind that it serves and still is, or lacks a write.
	WentBack, Behind bool
	// Serving says that this process has just heard it serve. Only then does Progress hold more than a revision.
	Serving bool
	Progress
}

// StanceOf goes by the member's latest report where it serves, and otherwise by the log.
func (s *State) StanceOf(h *Host) Stance {
	stance, latest := s.LoggedStanceOf(h), h.Member.latest
	if latest.peers != nil && h.Identified() && !h.Observation.unstable() && !h.Observation.Complains() && h.Running() {
		lacks := stance.WentBack && h.Member.Dissent.Setback.Lacks != 0
		return Stance{latest.peers, stance.WentBack, lacks || latest.behind && latest.Revision < s.Bookmark().Revision, true, latest.Progress}
	}
	stance.Revision = cmp.Or(latest.Revision, stance.Revision)
	return stance
}

// LoggedStanceOf goes by the log alone.
func (s *State) LoggedStanceOf(h *Host) Stance {
	stance := Stance{Peers: s.Etcd.Peers, Progress: Progress{Revision: h.Member.Revision}}
	if dissent := h.Member.Dissent; dissent != nil {
		if stance.WentBack = dissent.Setback != nil; dissent.Peers != nil {
			stance.Peers = dissent.Peers
		}
		return stance
	}
	// A forced member lists none of the others. So one that has not spoken belongs with whoever lists it.
	for _, other := range s.Hosts {
		if dissent := other.Member.Dissent; dissent != nil && lists(dissent.Peers, h.Member.ID) && len(dissent.Peers) < len(s.Etcd.Peers) {
			stance.Peers = dissent.Peers
		}
	}
	return stance
}

// Side is the members that hold one version of a cluster's data.
type Side struct {
	Hosts []*Host
	// Stance is that of the member which has come furthest.
	Stance
}

// Sides groups the members by their stances. Those that serve under one leader share their data, whenever each was seen to go back.
func (s *State) Sides(stanceOf func(*Host) Stance) (sides []Side) {
	members := Where(s.Hosts, func(h *Host) bool {
		return s.InCluster(h) && !h.Member.GivenUp && (!h.Identified() || h.Running() || s.DataOn(h) != NoData)
	})
	serving := func(h *Host) bool { return stanceOf(h).Serving }
	for _, h := range slices.Concat(Where(members, serving), Where(members, func(h *Host) bool { return !serving(h) })) {
		stance := stanceOf(h)
		i := slices.IndexFunc(sides, func(side Side) bool {
			if stance.Serving {
				return SameMembers(side.Peers, stance.Peers) && side.Leader == stance.Leader && side.Behind == stance.Behind
			}
			return SameMembers(side.Peers, stance.Peers) && side.WentBack == stance.WentBack
		})
		if i < 0 {
			i, sides = len(sides), append(sides, Side{Stance: stance})
		}
		sides[i].Hosts, sides[i].Revision = append(sides[i].Hosts, h), max(sides[i].Revision, stance.Revision)
		sides[i].WentBack = sides[i].WentBack || stance.WentBack
	}
	return sides
}

// Resolved is an operator's choice between the sides of a dispute.
type Resolved struct {
	Request
	// Kept are the hosts whose data is the cluster's from here on, and GivenUp those whose data is to be set aside.
	Kept    []HostID `json:"kept"`
	GivenUp []HostID `json:"givenUp,omitempty"`
	// Membership and Progress are those of the side that is kept.
	Membership
	Progress Progress `json:"progress"`
}

func (*Resolved) about() (events.Type, HostID) { return events.ClusterResolved, HostID{} }

func (f *Resolved) apply(s *State, now time.Time) error {
	if err := (&membershipObserved{f.Membership}).apply(s, now); err != nil {
		return err
	}
	for _, h := range s.Hosts {
		h.Member.Dissent, h.Member.latest = nil, lastReport{}
		if slices.Contains(f.GivenUp, h.ID) && h.Member.ID != 0 {
			h.Member.GivenUp = true
		}
	}
	s.beginHistory(f.Progress)
	s.outdateMembers()
	s.resetAttempts()
	// A snapshot may have been taken on the other side.
	s.Etcd.BeforeRemoval, s.Etcd.BeforeUpgrade, s.Backups.Basis = SnapshotRecord{}, SnapshotRecord{}, BackupBasis{}
	s.Etcd.Stale = true
	s.dropCaches()
	return nil
}
