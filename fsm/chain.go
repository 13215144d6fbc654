package fsm

import (
	"time"

	"github.com/reckon/reckon/events"
)

// Chain is the recording of etcd's writes that the last backup began or continued. Its segments are data beside
// the backups, so the log hears only when it begins, stalls, resumes or breaks, or needs a backup.
type Chain struct {
	// ID is empty if the last backup was taken without one.
	ID string
	// Broken says why it has ended, and Stalled why nothing is being added to it.
	Broken, Stalled string
	// Due says why it needs a backup ahead of time, and due is the event that said so.
	Due string
	due events.Sequence
}

// Recording returns the id of the chain to add writes to, or nothing if a backup must begin one first.
func (s *State) Recording() string {
	if spec := s.Spec(); spec == nil || !spec.Etcd.Backup.Continuous() || s.Phase != Kept || s.Backups.Chain.Broken != "" {
		return ""
	}
	// Segments must lie beside their backup, and open with the same keys.
	was, now := s.Backups.Basis, s.backupPlace()
	if was.To != now.To || was.Endpoint != now.Endpoint || was.Recipients != now.Recipients || was.Cluster != now.Cluster {
		return ""
	}
	return s.Backups.Chain.ID
}

// HasUnsavedSecretsKey reports whether Secrets may be recorded under a key that is in no backup.
func (s *State) HasUnsavedSecretsKey() bool {
	return s.Backups.Basis.SecretsKey < s.Kubernetes.newSecretsKey
}

// earlyStreak is how soon after the last an early backup must come to count as one of a series.
const earlyStreak = 15 * time.Minute

func (s *State) noteChain(action OpenAction, record *BackupRecord) {
	b := &s.Backups
	if !action.Early || b.Last == nil || record.Taken.Sub(b.Last.Taken) > earlyStreak {
		b.EarlyInARow = 0
	}
	if action.Early {
		b.EarlyInARow++
	} else {
		b.Scheduled = record.Taken
	}
	switch {
	case action.Sequence < s.Etcd.history:
		b.Chain = Chain{}
	case record.Chain != b.Chain.ID:
		if b.Chain = (Chain{ID: record.Chain}); record.Chain != "" {
			s.news = append(s.news, &ChainNews{events.BackupChainBegan, events.Chain{Chain: record.Chain}})
		}
	case action.Sequence > b.Chain.due:
		b.Chain.Due = ""
	}
}

// ChainNews is any of the events about a chain.
type ChainNews struct {
	Type events.Type `json:"-"`
	events.Chain
}

func (f *ChainNews) about() (events.Type, HostID) { return f.Type, HostID{} }

func (f *ChainNews) apply(s *State, _ time.Time) error {
	s.Backups.Chain = f.effectOn(s.Backups.Chain, s.Sequence)
	return nil
}

func (f *ChainNews) effectOn(chain Chain, sequence events.Sequence) Chain {
	switch {
	case f.Chain.Chain != chain.ID || chain.Broken != "":
	case f.Type == events.BackupChainBroke:
		chain.Broken, chain.Stalled = f.Reason, ""
	case f.Type == events.BackupChainStalled && chain.Stalled == "":
		chain.Stalled = f.Reason
	case f.Type == events.BackupChainResumed:
		chain.Stalled = ""
	case f.Type == events.BackupDue && chain.Due == "":
		chain.Due, chain.due = f.Reason, sequence
	}
	return chain
}

// NoteChain records what is news of it. That an earlier chain has failed its proof always is.
func (d *Draft) NoteChain(news ChainNews) {
	chain := d.Backups.Chain
	if news.effectOn(chain, d.Sequence) != chain || news.Type == events.BackupChainBroke && news.Chain.Chain != chain.ID {
		d.Record(&news)
	}
}
