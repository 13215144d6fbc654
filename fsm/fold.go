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
		if record.Spec, err = specs(cmp.Or(record.Stored, record.Digest)); err != nil {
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
		err = noSuchHost(host)
	default:
		err = fact.apply(s, now)
	}
	if err != nil {
		return fmt.Errorf("event %d (%s): %w", s.Sequence, kind, err)
	}
	return nil
}

// emptyFacts holds the way to make each fact that has one event type, by that type.
var emptyFacts = byEventType(
	empty[ActionStarted], empty[ActionSucceeded], empty[ActionFailed],
	empty[hostObserved], empty[hostUnreachable], empty[hostReachable], empty[hostDrifted], empty[hostDissented],
	empty[HostTrusted], empty[HostDraining], empty[HostUncordoned], empty[RebootRequested], empty[hostRebooted],
	empty[HostSettled], empty[hostMoved], empty[hostForgotten],
	empty[RevisionAccepted], empty[RevisionHeld], empty[RevisionRejected],
	empty[Created], empty[Imported], empty[takenOver], empty[DestroyRequested], empty[destroyed], empty[ReleaseRequested], empty[released],
	empty[AdoptionRequested], empty[HostAdopted], empty[adopted],
	empty[membershipObserved], empty[systemObserved], empty[quorumLost], empty[quorumRestored], empty[Converged], empty[Diverged],
	empty[Paused], empty[Resumed], empty[Approved], empty[PruneApproved], empty[Retried], empty[Resolved],
	empty[CertificateIssued], empty[RotationRequested], empty[rotated], empty[KeyRotationRequested], empty[keyRotated],
	empty[RestoreRequested], empty[restored], empty[RestoreCancelled],
	empty[BackupRequested], empty[backupSucceeded], empty[backupFailed], empty[BackupOpened],
	empty[RecoveryRequested], empty[recovered], empty[RecoveryCancelled],
	empty[RunRequested], empty[RunCancelled], empty[RunFinished],
)

func empty[F any, P interface {
	*F
	Fact
}]() Fact {
	return P(new(F))
}

func byEventType(constructors ...func() Fact) map[events.Type]func() Fact {
	table := map[events.Type]func() Fact{}
	for _, construct := range constructors {
		kind, _ := construct().about()
		table[kind] = construct
	}
	return table
}

// newFact returns an empty fact of the type, or nil if this version has none.
func newFact(t events.Type) Fact {
	if construct, known := emptyFacts[t]; known {
		return construct()
	}
	if kind := t.Kind(); kind == events.KindMember || kind == events.KindNode {
		return &Transition{Machine: kind}
	}
	switch t {
	case events.HostBlocked, events.ClusterBlocked:
		return new(Blocked)
	case events.HostUnblocked, events.ClusterUnblocked:
		return new(Unblocked)
	case events.TaskSucceeded, events.TaskSkipped, events.TaskIgnored, events.TaskFailed:
		return &taskEnded{Task: events.Task{Outcome: events.TaskOutcome(t.Verb())}}
	case events.AddonApplied, events.AddonReady, events.AddonDrifted, events.AddonPruned:
		return &addonNews{kind: t}
	case events.BackupChainBegan, events.BackupChainBroke, events.BackupChainStalled, events.BackupChainResumed, events.BackupDue:
		return &ChainNews{Type: t}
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
