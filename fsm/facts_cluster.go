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
	s.Converged, s.Proved = s.Revision.Number, nil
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
