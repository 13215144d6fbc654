package fsm

import (
	"fmt"
	"time"

	"github.com/reckon/reckon/events"
)

// Converged says that the hosts match the revision in force.
type Converged struct{}

func (*Converged) about() (events.Type, HostID) { return events.ClusterConverged, HostID{} }

func (*Converged) apply(s *State, _ time.Time) error {
	if s.Revision == nil {
		return fmt.Errorf("cluster %s has no revision", s.Cluster)
	}
	s.Converged, s.Proved, s.Overridden = s.Revision.Number, nil, false
	clear(s.Rolls)
	s.putToUse()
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

type destroyed struct{}

func (*destroyed) about() (events.Type, HostID) { return events.ClusterDestroyed, HostID{} }

func (*destroyed) apply(s *State, _ time.Time) error {
	s.Phase, s.Etcd.Authority = Destroyed, nil
	return nil
}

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
		if err := s.inherit(now); err != nil {
			return err
		}
	}
	s.LogID, s.Converged, s.Backups.Chain = f.Log, 0, Chain{}
	s.outdate(s.Hosts...)
	return nil
}

// takenOver comes before the first action of each process. It turns what the
// process has yet to confirm into observations that the log is owed, so that every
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
	// Another version of reckon may have other files to roll out.
	s.Etcd.Stale, s.Proved = s.Etcd.Stale || f.UnseenMembership, nil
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
