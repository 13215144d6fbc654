package fsm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
)

// Format is the version of the log that this package writes, and the newest that it reads.
const Format = 1

// Fact is the content of an event.
type Fact interface {
	// about returns the event's type and its host, which is zero for the whole cluster.
	about() (events.Type, HostID)
	apply(s *State, now time.Time) error
}

// newFact returns an empty fact of the type, or nil if this version has none.
func newFact(t events.Type) Fact {
	if kind := t.Kind(); kind == events.KindMember || kind == events.KindNode {
		return &Transition{Machine: kind}
	}
	switch t {
	case events.ActionStarted:
		return new(ActionStarted)
	case events.ActionSucceeded:
		return new(ActionSucceeded)
	case events.ActionFailed:
		return new(ActionFailed)
	case events.HostObserved:
		return new(hostObserved)
	case events.HostUnreachable:
		return new(hostUnreachable)
	case events.HostReachable:
		return new(hostReachable)
	case events.HostDrifted:
		return new(hostDrifted)
	case events.HostTrusted:
		return new(HostTrusted)
	case events.HostDraining:
		return new(HostDraining)
	case events.HostUncordoned:
		return new(HostUncordoned)
	case events.HostRebooting:
		return new(RebootRequested)
	case events.HostRebooted:
		return new(hostRebooted)
	case events.HostMoved:
		return new(hostMoved)
	case events.HostForgotten:
		return new(hostForgotten)
	case events.HostBlocked, events.ClusterBlocked:
		return new(Blocked)
	case events.HostUnblocked, events.ClusterUnblocked:
		return new(Unblocked)
	case events.RevisionAccepted:
		return new(RevisionAccepted)
	case events.RevisionHeld:
		return new(RevisionHeld)
	case events.RevisionRejected:
		return new(RevisionRejected)
	case events.ClusterCreated:
		return new(Created)
	case events.ClusterImported:
		return new(Imported)
	case events.ClusterAdopting:
		return new(AdoptionRequested)
	case events.HostAdopted:
		return new(HostAdopted)
	case events.ClusterAdopted:
		return new(adopted)
	case events.ClusterTakenOver:
		return new(takenOver)
	case events.ClusterObserved:
		return new(membershipObserved)
	case events.ClusterSystemObserved:
		return new(systemObserved)
	case events.ClusterConverged:
		return new(Converged)
	case events.ClusterDiverged:
		return new(Diverged)
	case events.ClusterPaused:
		return new(Paused)
	case events.ClusterResumed:
		return new(Resumed)
	case events.ClusterRetried:
		return new(Retried)
	case events.ClusterQuorumLost:
		return new(quorumLost)
	case events.ClusterQuorumRestored:
		return new(quorumRestored)
	case events.ClusterDestroying:
		return new(DestroyRequested)
	case events.ClusterDestroyed:
		return new(destroyed)
	case events.CertificateIssued:
		return new(CertificateIssued)
	case events.CertificateRotating:
		return new(RotationRequested)
	case events.CertificateRotated:
		return new(rotated)
	case events.ClusterRestoring:
		return new(RestoreRequested)
	case events.ClusterRestored:
		return new(restored)
	case events.ClusterRestoreCancelled:
		return new(RestoreCancelled)
	case events.BackupRequested:
		return new(BackupRequested)
	case events.BackupSucceeded:
		return new(backupSucceeded)
	case events.BackupFailed:
		return new(backupFailed)
	case events.TaskSucceeded, events.TaskSkipped, events.TaskIgnored, events.TaskFailed:
		return &taskEnded{Task: events.Task{Outcome: events.TaskOutcome(t.Verb())}}
	case events.TaskRequested:
		return new(RunRequested)
	case events.TaskFinished:
		return new(RunFinished)
	case events.AddonApplied, events.AddonReady, events.AddonDrifted, events.AddonPruned:
		return &addonNews{kind: t}
	case events.AddonApproved:
		return new(PruneApproved)
	default:
		return nil
	}
}

// Decode returns the fact that an event holds.
func Decode(event events.Event) (Fact, error) {
	fact := newFact(event.Type)
	if fact == nil {
		return nil, fmt.Errorf("event %d has the unknown type %s, so a newer reckon wrote this log; upgrade reckon", event.Sequence, event.Type)
	}
	if err := json.Unmarshal(event.Data, fact); err != nil {
		return nil, fmt.Errorf("event %d (%s): %w", event.Sequence, event.Type, err)
	}
	return fact, nil
}

// SpecSource returns the stored spec with a digest.
type SpecSource func(Digest) (*config.Cluster, error)

// Fold applies the next event of the log. After an error the state is of no use.
func (s *State) Fold(event events.Event, specs SpecSource) error {
	if event.Sequence != s.Sequence+1 {
		return fmt.Errorf("event %d follows event %d", event.Sequence, s.Sequence)
	}
	fact, err := Decode(event)
	if err != nil {
		return err
	}
	if revision, ok := fact.(interface{ record() *RevisionRecord }); ok {
		record := revision.record()
		if record.Spec, err = specs(record.Digest); err != nil {
			return fmt.Errorf("revision %d: %w", record.Number, err)
		}
	}
	return s.apply(fact, event.Time)
}

func (s *State) apply(fact Fact, now time.Time) error {
	s.Sequence++
	kind, host := fact.about()
	if len(s.news) > 0 {
		if owed, _ := s.news[0].about(); owed == kind {
			s.news = s.news[1:]
		}
	}
	var err error
	switch {
	case s.Sequence == 1 && kind != events.ClusterCreated:
		err = fmt.Errorf("a log begins with %s", events.ClusterCreated)
	case host != HostID{} && s.Host(host) == nil:
		err = fmt.Errorf("there is no host %s at %s", host.Name, host.Address)
	default:
		err = fact.apply(s, now)
	}
	if err != nil {
		return fmt.Errorf("event %d (%s): %w", s.Sequence, kind, err)
	}
	return nil
}

// Draft applies new facts to a state, and collects their events.
type Draft struct {
	*State
	// Now is the time that the events get.
	Now time.Time
	// Motive, while it is set, goes into the requests that are recorded.
	Motive string

	events []events.Event
	err    error
}

// Record applies a fact. An error is kept for [Draft.Take].
func (d *Draft) Record(fact Fact) {
	if d.err != nil {
		return
	}
	if request, ok := fact.(explainable); ok && d.Motive != "" {
		request.explain(d.Motive)
	}
	// The state must hold the very time that a replay will read.
	now := d.Now.UTC().Round(0)
	var data []byte
	if data, d.err = json.Marshal(fact); d.err != nil {
		return
	}
	if d.err = d.apply(fact, now); d.err != nil {
		return
	}
	kind, host := fact.about()
	event := events.Event{
		SpecVersion:     "1.0",
		ID:              fmt.Sprintf("%s-%d", d.LogID, d.Sequence),
		Source:          events.Source(d.Cluster),
		Type:            kind,
		Subject:         cmp.Or(host.Name, d.Cluster),
		Time:            now,
		DataContentType: "application/json",
		Sequence:        d.Sequence,
		Data:            data,
	}
	if d.Revision != nil {
		event.Revision = d.Revision.Number
	}
	d.events = append(d.events, event)
}

// Take returns the events recorded since it was last called. After an error the state is of no use.
func (d *Draft) Take() ([]events.Event, error) {
	taken := d.events
	d.events = nil
	return taken, d.err
}
