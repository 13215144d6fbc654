package plan

import (
	"errors"
	"slices"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (p *planner) hasBackupTimer(h *fsm.Host) bool {
	if p.backupTimer == nil {
		p.backupTimer = new(render.SumsOf(render.BackupTimer(p.spec.Etcd, p.Disputed())).Digest())
	}
	return h.Observation.Files[fsm.FileBackupTimer] == *p.backupTimer
}

// scheduleBackups has every voter take snapshots of its own, daemon or no daemon.
func scheduleBackups(p *planner) {
	for _, h := range p.members {
		if !p.cleared[h] || !h.Known() || !p.kept(h) || !h.Member.Voter || !h.Observation.ClaimsMember() {
			continue
		}
		switch trouble := h.Observation.BackupTrouble; {
		case p.hasBackupTimer(h) && trouble != "" && p.spec.Etcd.Backup != nil:
			p.block(h.ID, reasonBackupFailing, "its own snapshots fail: "+trouble, "make room in "+p.spec.Etcd.Backup.HostDir+", or change etcd.backup.hostDir; then on the host: systemctl start etcd-backup")
		case p.hasBackupTimer(h) || !p.idle(h) || p.tentative(h):
		case p.Disputed() && !p.AllHeard():
		case p.Disputed() && p.spec.Etcd.Backup != nil:
			p.start(fsm.Action{Verb: fsm.Schedule, Host: h.ID, KeepAll: true, Why: "it is to keep all of its snapshots while the data is in dispute"})
		case p.spec.Etcd.Backup == nil:
			p.start(fsm.Action{Verb: fsm.Schedule, Host: h.ID, Why: "backups are turned off"})
		default:
			p.start(fsm.Action{Verb: fsm.Schedule, Host: h.ID, Why: "it is to take a snapshot every " + p.spec.Etcd.Backup.Every.String()})
		}
	}
}

// takeBackup collects one from a follower, and from another member after each failure.
func takeBackup(p *planner) {
	if p.spec.Etcd.Backup == nil || !p.Etcd.Formed() || p.isOpen(fsm.Backup) {
		return
	}
	why := p.reasonToBackUp()
	if why == "" {
		return
	}
	sources := p.where(func(h *fsm.Host) bool {
		// In a pause nothing is delivered, and the program that an earlier release has left will do.
		equipped := func() bool { return p.hasBackupTimer(h) || p.Paused && h.Observation.Files[fsm.FileBackupTimer] != "" }
		return p.cleared[h] && h.Known() && p.Live(h) && !h.Member.Disrupted && !h.AwaitsBoot() && p.kept(h) && equipped() && !raised(h, fsm.Corrupt)
	})
	slices.SortStableFunc(sources, func(a, b *fsm.Host) int { return firstIf(!a.Leads(), !b.Leads()) })
	switch {
	case len(sources) > 0 && (!p.Etcd.Known() || p.isOpen(fsm.AddLearner) || p.isOpen(fsm.Promote) || p.isOpen(fsm.Remove)):
		p.queue(cluster, "the member list, before a backup")
	case len(sources) > 0:
		source := sources[p.Attempt(cluster, fsm.Backup).Failures%len(sources)]
		// It is taken unless a voter contradicts the log. Older ones are pruned only if a majority confirms it.
		gate := &fsm.Gate{OtherVoters: ids(p.where(p.Serving)), Need: fsm.Quorum(p.Voters())}
		action := fsm.Action{Verb: fsm.Backup, Through: []fsm.HostID{source.ID}, Logins: ids(p.BackupLogins()), Gate: gate, Why: why}
		if p.upgradeWaits {
			action.BeforeUpgrade = p.Revision.Number
		}
		p.start(action)
	case p.calm():
		p.block(cluster, reasonBackupFailing, "a backup is due, and no member is fit to give one", "see the cluster's other blocks, or uncordon a member")
	default:
		p.queue(cluster, "a member to back up from")
	}
}

// reasonToBackUp says why a backup is to begin now, if one is. One that is
// called for by a change waits until that has settled, and so holds all of it.
func (p *planner) reasonToBackUp() string {
	switch last := p.Backups.Last; {
	case p.Backups.Asked != 0:
		return "an operator asked for it"
	case p.Paused:
	case p.upgradeWaits:
		return "Kubernetes is about to move to " + p.spec.Kubernetes.Version.String()
	case last != nil && !p.before(last.Taken.Add(p.spec.Etcd.Backup.Every.Duration)):
		return "the last is " + p.spec.Etcd.Backup.Every.String() + " old"
	case !p.calm():
	case last == nil:
		return "there is none yet"
	case p.Backups.Basis != p.BackupBasis():
		return "the cluster's keys or id, or where backups go or who can open them, have changed since the last"
	}
	return ""
}

// awaitsBackup holds back the host's control plane while another version serves, until a backup has been
// taken for the revision in force. A new API server writes what an older one may be unable to read.
func (p *planner) awaitsBackup(h *fsm.Host) bool {
	version := p.spec.Kubernetes.Version
	servesOther := func(other *fsm.Host) bool { return other.ServesAPI() && other.Node.APIVersion != version }
	upgrades := servesOther(h) || !h.Node.Started && slices.ContainsFunc(p.controlPlanes, servesOther)
	// A pause holds back both, and has its own block.
	if !upgrades || p.spec.Etcd.Backup == nil || p.Backups.BeforeUpgrade == p.Revision.Number || p.Paused {
		return false
	}
	p.upgradeWaits = true
	p.queue(h.ID, "a backup, before Kubernetes moves to "+version.String())
	return true
}

// calm reports whether nothing is under way, or about to be.
func (p *planner) calm() bool { return len(p.Open)+len(p.plan.Actions) == 0 && !p.plan.passing() }

// CheckBackup says why an operator cannot have a backup now, if they cannot.
func CheckBackup(s *fsm.State) error {
	switch spec := s.Spec(); {
	case spec != nil && spec.Etcd.External != nil:
		return errors.New("reckon only watches an external etcd, and does not back it up; reckon log export saves the keys and the log")
	case s.Restore != nil:
		return errors.New("the cluster is being restored; a backup follows by itself")
	case s.Disputed():
		return errors.New("etcd's data is in dispute, and a backup of it would pass for the latest; reckon status shows the sides, and reckon resolve keeps one")
	case !s.Etcd.Formed():
		return errors.New("there is no etcd to back up yet; apply the cluster's file first")
	case spec.Etcd.Backup == nil:
		return errors.New("backups are turned off; remove that from etcd.backup, and apply the file")
	}
	return nil
}
