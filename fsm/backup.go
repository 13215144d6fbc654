package fsm

import (
	"errors"
	"time"

	"github.com/reckon/reckon/events"
)

// Backups is what is known of the backups that the daemon collects.
type Backups struct {
	// Last is the latest that succeeded, and Basis what that one holds.
	Last  *BackupRecord
	Basis BackupBasis
	// Asked is the event by which an operator asked for one, until one that began later has succeeded.
	Asked events.Sequence

	taking BackupBasis
}

// BackupRecord describes a backup that has been test-restored, stored and read back.
type BackupRecord struct {
	events.Backup
	// Local says that it lies on the filesystem of the state folder.
	Local bool `json:"local,omitempty"`
	// Unpruned says why older ones could not be removed.
	Unpruned string `json:"unpruned,omitempty"`
}

// BackupBasis is what makes the last backup of little use if it changes.
type BackupBasis struct {
	To, Endpoint string
	Cluster      ID
	// EtcdKey and KubernetesKey name the sealed keys in use.
	EtcdKey, KubernetesKey string
}

// BackupBasis returns that of a backup taken now.
func (s *State) BackupBasis() BackupBasis {
	basis := BackupBasis{Cluster: s.Etcd.Cluster}
	if backup := s.Spec().Etcd.Backup; backup != nil {
		if basis.To = backup.To; backup.S3 != nil {
			basis.Endpoint = backup.S3.Endpoint
		}
	}
	if s.Etcd.Authority != nil {
		basis.EtcdKey = s.Etcd.Authority.Key
	}
	if s.Kubernetes.Keys != nil {
		basis.KubernetesKey = s.Kubernetes.Keys.Key
	}
	return basis
}

func (s *State) noteBackup(action OpenAction, record *BackupRecord) {
	if record == nil || s.Phase != Kept {
		return
	}
	s.Backups.Last, s.Backups.Basis = record, s.Backups.taking
	if action.Sequence > s.Etcd.history && s.Backups.Basis.Cluster == s.Etcd.Cluster {
		s.Etcd.Reached = s.Etcd.Reached.furthest(Progress{Revision: record.EtcdRevision})
	}
	if action.Sequence > s.Backups.Asked {
		s.Backups.Asked = 0
	}
	s.news = append(s.news, &backupSucceeded{record.Backup})
}

// BackupRequested asks for a backup now, also of a cluster that is paused.
type BackupRequested struct{ Request }

func (*BackupRequested) about() (events.Type, HostID) { return events.BackupRequested, HostID{} }

func (*BackupRequested) apply(s *State, _ time.Time) error {
	if s.Revision == nil {
		return errors.New("there is nothing to back up")
	}
	s.Backups.Asked = s.Sequence
	delete(s.attempts, attemptKey{verb: Backup})
	return nil
}

// These two say to subscribers what the action's outcome has said to the fold.
type (
	backupSucceeded struct{ events.Backup }
	backupFailed    struct{ events.Backup }
)

func (*backupSucceeded) about() (events.Type, HostID)  { return events.BackupSucceeded, HostID{} }
func (*backupSucceeded) apply(*State, time.Time) error { return nil }
func (*backupFailed) about() (events.Type, HostID)     { return events.BackupFailed, HostID{} }
func (*backupFailed) apply(*State, time.Time) error    { return nil }
