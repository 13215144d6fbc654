package fsm

import (
	"time"

	"github.com/reckon/reckon/events"
)

// Request says who asked for something.
type Request struct {
	By string `json:"by"`
	Motive
}

// Paused stops all acting. Observing goes on.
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
	s.putToUse()
	return nil
}

// Retried ends every backoff, and lets refused credentials be tried once more.
type Retried struct{ Request }

func (*Retried) about() (events.Type, HostID) { return events.ClusterRetried, HostID{} }

func (*Retried) apply(s *State, _ time.Time) error {
	s.Retries++
	s.Kubernetes.Addons.FailedHooks, s.Kubernetes.Addons.PutBack = nil, nil
	s.resetAttempts()
	for _, h := range s.Hosts {
		h.Member.Stalls, h.Member.Rebuilt, h.TaskHistory.Joining = 0, nil, false
		if h.Failure != nil {
			s.outdate(h)
		}
	}
	return nil
}

// DestroyRequested condemns every host. The cluster's identity ends here: what
// is built later has another CA and another cluster id.
type DestroyRequested struct{ Request }

func (*DestroyRequested) about() (events.Type, HostID) { return events.ClusterDestroying, HostID{} }

func (*DestroyRequested) apply(s *State, _ time.Time) error {
	s.Phase, s.Held, s.Rejected, s.Converged = Destroying, nil, nil, 0
	s.Etcd, s.Kubernetes = Etcd{Retired: map[ID]bool{}}, Kubernetes{}
	s.Backups, s.Restore, s.Recovery, s.Run, s.Adopter = Backups{}, nil, nil, nil, nil
	s.resetAttempts()
	for _, h := range s.Hosts {
		s.outdate(h)
		h.Wanted, h.MustClean, h.Maintenance, h.Reboot = false, h.Touched(), InService, nil
		h.Member.Wanted, h.Member.ListEntry, h.Member.Stalls = false, ListEntry{}, 0
		h.Node.Wanted, h.Node.Subnet, h.Node.Force = false, 0, false
		h.Node.unlist()
	}
	return nil
}

// CertificateIssued records a client certificate that an operator was given.
type CertificateIssued struct{ events.Certificate }

func (*CertificateIssued) about() (events.Type, HostID)  { return events.CertificateIssued, HostID{} }
func (*CertificateIssued) apply(*State, time.Time) error { return nil }

// Motive is the reason that an operator gave for a request. It is only kept, for whoever reads the log.
type Motive struct {
	Message string `json:"message,omitempty"`
}

// explainable is a fact that records a request.
type explainable interface{ explain(message string) }

func (m *Motive) explain(message string) { m.Message = message }

// An approver's reason replaces the submitter's, which stays in the event that held the revision.
func (f *RevisionAccepted) explain(message string) { f.Message = message }
