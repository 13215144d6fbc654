package fsm

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/events"
)

// DueForAuth is the reason for a backup that a restore needs for its users and roles.
const DueForAuth = "etcd's users or roles have changed, which only a backup holds"

// Backups is what is known of the backups that the daemon collects.
type Backups struct {
	// Last is the latest that succeeded, and Basis what that one holds.
	Last  *BackupRecord
	Basis BackupBasis
	// Asked is the event by which an operator asked for one, until one that began later has succeeded.
	Asked events.Sequence
	// BeforeUpgrade is the revision for whose version of Kubernetes one was last taken, just before the control planes moved to it.
	BeforeUpgrade int
	// Opened names the recipients whose keys have been seen to open one.
	Opened []string
	// Scheduled is when the last was taken that was not early, and EarlyInARow counts the early ones in quick succession.
	Scheduled   time.Time
	EarlyInARow int
	Chain       Chain

	taking BackupBasis
}

// Outlives reports whether the last backup opens with a key that someone has shown to have, other than the key file.
func (b Backups) Outlives() bool {
	return b.Last != nil && slices.ContainsFunc(b.Last.Recipients, func(name string) bool { return slices.Contains(b.Opened, name) })
}

// BackupRecord describes a backup that has been test-restored, stored and read back.
type BackupRecord struct {
	events.Backup
	// Local says that it lies on the filesystem of the state folder.
	Local bool `json:"local,omitempty"`
	// Unpruned says why older ones could not be removed.
	Unpruned string `json:"unpruned,omitempty"`
	// LoginKey is the file of the SSH login key, if that is its recipient. NoLoginKey says why not, unless the file lists others.
	LoginKey   string `json:"loginKey,omitempty"`
	NoLoginKey string `json:"noLoginKey,omitempty"`
	// Former are the keys that open older ones, and not this.
	Former []FormerRecipient `json:"formerRecipients,omitempty"`
}

// FormerRecipient says how many backups a key still opens, and from which to which.
type FormerRecipient struct {
	Name    string `json:"name"`
	Backups int    `json:"backups"`
	Oldest  string `json:"oldest"`
	Newest  string `json:"newest"`
}

// BackupBasis is what makes the last backup of little use if it changes.
type BackupBasis struct {
	To, Endpoint string
	Cluster      ID
	// EtcdKey and KubernetesKey name the sealed keys in use.
	EtcdKey, KubernetesKey string
	// SecretsKey is the event that made the newest key for Secrets.
	SecretsKey events.Sequence
	// Recipients stands for those that the file lists, and Logins for the SSH settings from which one follows if it lists none.
	Recipients string
	Logins     Digest
}

// backupPlace returns the part of the basis that says what is backed up, where to, and for whom.
func (s *State) backupPlace() BackupBasis {
	basis := BackupBasis{Cluster: s.Etcd.Cluster}
	if backup := s.Spec().Etcd.Backup; backup != nil {
		if basis.To, basis.Recipients = backup.To, strings.Join(backup.Recipients, "\n"); backup.S3 != nil {
			basis.Endpoint = backup.S3.Endpoint
		}
	}
	return basis
}

// BackupBasis returns that of a backup taken now.
func (s *State) BackupBasis() BackupBasis {
	basis := s.backupPlace()
	basis.Logins = digestOfLogins(s.BackupLogins())
	if s.Etcd.Authority != nil {
		basis.EtcdKey = s.Etcd.Authority.Key
	}
	if s.Kubernetes.Keys != nil {
		basis.KubernetesKey, basis.SecretsKey = s.Kubernetes.Keys.Key, s.Kubernetes.newSecretsKey
	}
	return basis
}

// BackupLogins returns the hosts that hold what a backup holds, or none if the file lists its recipients.
func (s *State) BackupLogins() []*Host {
	if backup := s.Spec().Etcd.Backup; backup == nil || backup.Recipients != nil {
		return nil
	}
	return Where(s.Hosts, func(h *Host) bool { return h.Member.Wanted || h.WantsControlPlane() })
}

// digestOfLogins stays the same when a host comes or goes whose settings another has too.
func digestOfLogins(hosts []*Host) Digest {
	if len(hosts) == 0 {
		return ""
	}
	var settings []string
	for _, h := range hosts {
		encoded, _ := json.Marshal(h.Config.SSH) // it is plain data
		settings = append(settings, string(encoded))
	}
	slices.Sort(settings)
	return DigestOf([]byte(strings.Join(slices.Compact(settings), "\n")))
}

func (s *State) beginBackup(action Action) {
	// The first release tried no login key, so its last backup is soon followed by one that has it.
	if s.Backups.taking = s.BackupBasis(); len(action.Logins) == 0 {
		s.Backups.taking.Logins = ""
	}
}

func (s *State) noteBackup(action OpenAction, yield Yield) {
	record := yield.Backup
	if record == nil || s.Phase != Kept {
		return
	}
	s.news = append(s.news, &backupSucceeded{record.Backup})
	s.noteChain(action, record)
	s.Backups.Last, s.Backups.Basis = record, s.Backups.taking
	if action.Sequence > s.Etcd.history && s.Backups.Basis.Cluster == s.Etcd.Cluster {
		s.Etcd.Reached = s.Etcd.Reached.furthest(Progress{Revision: record.EtcdRevision})
	}
	s.Backups.BeforeUpgrade = max(s.Backups.BeforeUpgrade, action.BeforeUpgrade)
	if action.Sequence > s.Backups.Asked {
		s.Backups.Asked = 0
	}
	if yield.Drill != nil {
		s.news = append(s.news, &BackupOpened{*yield.Drill})
	}
}

// BackupOpened says that a recipient's key has opened a backup, without the key file.
type BackupOpened struct{ events.Backup }

func (*BackupOpened) about() (events.Type, HostID) { return events.BackupOpened, HostID{} }

func (f *BackupOpened) apply(s *State, _ time.Time) error {
	s.Backups.Opened = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Backups.Opened, f.Recipients))))
	return nil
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
