package fsm

import (
	"encoding/json"
	"fmt"

	"github.com/reckon/reckon/events"
)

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
	case events.HostDissented:
		return new(hostDissented)
	case events.ClusterResolved:
		return new(Resolved)
	case events.HostSettled:
		return new(HostSettled)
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
	case events.ClusterApproved:
		return new(Approved)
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
	case events.BackupOpened:
		return new(BackupOpened)
	case events.BackupFailed:
		return new(backupFailed)
	case events.TaskSucceeded, events.TaskSkipped, events.TaskIgnored, events.TaskFailed:
		return &taskEnded{Task: events.Task{Outcome: events.TaskOutcome(t.Verb())}}
	case events.TaskCancelled:
		return new(RunCancelled)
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
