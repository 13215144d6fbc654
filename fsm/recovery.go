package fsm

import (
	"errors"
	"time"

	"github.com/reckon/reckon/events"
)

// Recovery brings part of the data of an earlier moment back into the running cluster.
type Recovery struct {
	events.Recovery
	// SHA256 names the daemon's copy of that part.
	SHA256 Digest `json:"sha256"`
	// Asked is the event that requested it.
	Asked events.Sequence `json:"-"`
}

// RecoveryRequested takes the place of any recovery under way.
type RecoveryRequested struct {
	Recovery
	Motive
}

func (*RecoveryRequested) about() (events.Type, HostID) { return events.ClusterRecovering, HostID{} }

func (f *RecoveryRequested) apply(s *State, _ time.Time) error {
	if s.Revision == nil {
		return errors.New("there is no cluster to recover into")
	}
	s.Recovery, s.Recovered = new(f.Recovery), nil
	s.Recovery.Asked = s.Sequence
	delete(s.attempts, attemptKey{verb: Recover})
	return nil
}

// RecoveryCancelled leaves what has been brought back so far.
type RecoveryCancelled struct{ Request }

func (*RecoveryCancelled) about() (events.Type, HostID) {
	return events.ClusterRecoveryCancelled, HostID{}
}

func (*RecoveryCancelled) apply(s *State, _ time.Time) error {
	s.Recovery = nil
	return nil
}

// RecoveryServers returns the hosts that it can write through: API servers for objects, and members for plain keys.
func (s *State) RecoveryServers(r Recovery) []*Host {
	if r.Namespace != "" {
		return Where(s.Hosts, (*Host).ServesAPI)
	}
	return Where(s.Hosts, s.Live)
}

// Supersedes reports whether the action is a recovery that is no longer wanted.
func (s *State) Supersedes(action OpenAction) bool {
	return action.Verb == Recover && (s.Recovery == nil || action.Sequence < s.Recovery.Asked)
}

func (s *State) finishRecovery(action OpenAction, totals *events.RecoveryTotals) {
	if s.Supersedes(action) {
		return
	}
	s.Recovered, s.Recovery = s.Recovery, nil
	s.Recovered.Totals = totals
	s.news = append(s.news, &recovered{s.Recovered.Recovery})
}

type recovered struct{ events.Recovery }

func (*recovered) about() (events.Type, HostID)  { return events.ClusterRecovered, HostID{} }
func (*recovered) apply(*State, time.Time) error { return nil }
