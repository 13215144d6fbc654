package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// upkeepLedger is the part of the [ledger] about backups, restores, rotations and the database.
type upkeepLedger struct {
	// backupAsked says that an operator has asked for a backup, which a pause does not hold up.
	backupAsked bool

	// restore is the latest that was asked for, at restoreSince, and restores counts them all.
	restore      fsm.Restoration
	restoreSince time.Time
	restores     int
	// backFromOff holds the hosts that were vouched to be off for it, and have been seen since.
	backFromOff []fsm.HostID
	// token is that of the restore whose cluster is the one to keep, or awaited. It is empty before the first.
	token     string
	committed time.Time
	// imported is the event with which a log last took its original's place.
	imported events.Sequence
	// givenUp holds the members that were last listed before then.
	givenUp []fsm.ID
	// strays holds the machines that the last commit was not to stop.
	strays map[*machine]bool
	// outlived holds the hosts whose kubelet reckon has yet to restart since then.
	outlived map[fsm.HostID]bool

	// rotated holds the CAs that an operator has asked to have replaced.
	rotated []fsm.CA
	// keptRecent says that a compaction has kept the recent history.
	keptRecent bool
	// repaired counts the steps that have succeeded since anything happened from outside.
	repaired map[upkeepStep]int
}

type upkeepStep struct {
	verb fsm.Verb
	host fsm.HostID
}

// awaited stands for the token of a restore that has yet to be committed.
const awaited = "awaited"

// superseded reports whether a cluster was reckon's until a restore.
func (l *ledger) superseded(c *cluster) bool {
	return c.ca == l.ca && l.token != "" && c.token != l.token
}

func (l *ledger) giveUpEtcd(token string) {
	for _, peer := range l.list {
		l.givenUp = append(l.givenUp, peer.ID)
	}
	l.token, l.list, l.committed = token, nil, time.Now()
}

func (s *sim) enterOfUpkeep(event events.Event) {
	switch l := &s.ledger; event.Type {
	case events.BackupRequested:
		l.backupAsked = true
	case events.ClusterRestoring:
		if l.token != "" && l.list == nil {
			l.giveUpEtcd(awaited)
		}
		l.restore, l.restoreSince, l.backFromOff = *decode[fsm.Restoration](event.Data), time.Now(), nil
		l.restores++
	case events.ClusterImported:
		l.giveUpEtcd(awaited)
		l.paused, l.imported = false, event.Sequence
		clear(l.open)
		clear(l.returned)
		clear(l.asked)
		clear(l.drained)
	case events.CertificateRotating:
		if ca := fsm.CA(decode[events.Rotation](event.Data).CA); !slices.Contains(l.rotated, ca) {
			l.rotated = append(l.rotated, ca)
		}
	case events.CertificateRotated:
		s.checkRotated(fsm.CA(decode[events.Rotation](event.Data).CA))
	case events.ClusterDestroying:
		l.upkeepLedger = upkeepLedger{restores: l.restores, imported: l.imported, repaired: l.repaired}
	}
}

func (s *sim) enterCommit() {
	l := &s.ledger
	l.giveUpEtcd(l.restore.Founding.Token)
	earlier := l.strays
	l.strays, l.outlived = map[*machine]bool{}, maps.Clone(l.joined)
	for _, node := range l.spec.Nodes {
		// One whose joining is not seen to end may have had a kubelet before.
		l.outlived[fsm.IDOf(node)] = true
	}
	for _, m := range s.machines {
		// A log that took another's place knows nothing of the hosts that its file does not name.
		l.strays[m] = (l.imported != 0 || earlier[m]) && !slices.ContainsFunc(l.restore.Stopping, func(host fsm.HostID) bool { return s.machineAt(host.Address) == m })
	}
	for _, host := range l.restore.Off {
		l.strays[s.machineAt(host.Address)] = true
	}
}
