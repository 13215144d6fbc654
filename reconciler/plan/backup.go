package plan

import (
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// upkeepWork is what the rules for upkeep have been asked for so far in a decision.
type upkeepWork struct {
	// upgradeWaits says that a control plane is held back until there is a backup.
	upgradeWaits bool
}

func (v *view) hasBackupTimer(h *fsm.Host) bool {
	if v.etcdMemo.backupTimer == nil {
		v.etcdMemo.backupTimer = new(render.SumsOf(render.BackupTimer(v.spec.Etcd, v.Disputed())).Digest())
	}
	return h.Observation.Files[fsm.FileBackupTimer] == *v.etcdMemo.backupTimer
}

// scheduleBackups has every voter take snapshots of its own, daemon or no daemon.
func scheduleBackups(v *view, d *decision) {
	for _, h := range v.members {
		if !v.passedMemberPreflight(h) || !h.Known() || !v.mustKeepRunning(h) || !h.Member.Voter || !h.Observation.ClaimsMember() {
			continue
		}
		switch trouble := h.Observation.BackupTrouble; {
		case v.hasBackupTimer(h) && trouble != "" && v.spec.Etcd.Backup != nil:
			d.block(h.ID, reasonBackupFailing, "its own snapshots fail: "+trouble, "make room in "+v.spec.Etcd.Backup.HostDir+", or change etcd.backup.hostDir; then on the host: systemctl start etcd-backup")
		case v.hasBackupTimer(h) || !v.isIdle(h) || d.stoppedBy(v.checkFileSettled(h.ID)):
		case v.Disputed() && !v.AllHeard():
		case v.Disputed() && v.spec.Etcd.Backup != nil:
			d.start(fsm.Action{Verb: fsm.Schedule, Host: h.ID, KeepAll: true, Why: "it is to keep all of its snapshots while the data is in dispute"})
		case v.spec.Etcd.Backup == nil:
			d.start(fsm.Action{Verb: fsm.Schedule, Host: h.ID, Why: "backups are turned off"})
		default:
			d.start(fsm.Action{Verb: fsm.Schedule, Host: h.ID, Why: "it is to take a snapshot every " + v.spec.Etcd.Backup.Every.String()})
		}
	}
}

// takeBackup collects one from a follower, and from another member after each failure.
func takeBackup(v *view, d *decision) {
	if v.spec.Etcd.Backup == nil || !v.Etcd.Formed() || v.isUnderWay(fsm.Backup) {
		return
	}
	d.wakeAt(v.nextBackup())
	why, early := v.reasonToBackUp(d.upkeep), false
	if forChain := v.reasonToBackUpEarly(); why == "" && forChain != "" {
		if d.wakeAt(v.nextEarlyBackup()); !v.before(v.nextEarlyBackup()) {
			why, early = forChain, true
		}
	}
	if why == "" {
		return
	}
	sources := v.membersWhere(func(h *fsm.Host) bool {
		// In a pause nothing is delivered, and the program that an earlier release has left will do.
		equipped := func() bool { return v.hasBackupTimer(h) || v.Paused && h.Observation.Files[fsm.FileBackupTimer] != "" }
		return v.passedMemberPreflight(h) && h.Known() && v.Live(h) && !h.Member.Disrupted && !h.AwaitsBoot() && v.mustKeepRunning(h) && equipped() && !h.HasAlarm(fsm.Corrupt)
	})
	slices.SortStableFunc(sources, leaderLast)
	switch {
	case len(sources) > 0 && (!v.Etcd.Known() || v.isUnderWay(fsm.AddLearner) || v.isUnderWay(fsm.Promote) || v.isUnderWay(fsm.Remove)):
		d.waitBehind(cluster, "the member list, before a backup")
	case len(sources) > 0:
		source := sources[v.Attempt(cluster, fsm.Backup).Failures%len(sources)]
		// It is taken unless a voter contradicts the log. Older ones are pruned only if a majority confirms it.
		action := fsm.Action{Verb: fsm.Backup, Through: []fsm.HostID{source.ID}, Logins: fsm.IDs(v.BackupLogins()), Gate: v.majorityGate(), Chain: v.Recording(), Early: early, Why: why}
		if d.upkeep.upgradeWaits {
			action.BeforeUpgrade = v.Revision.Number
		}
		d.start(action)
	case v.isQuiet():
		d.block(cluster, reasonBackupFailing, "a backup is due, and no healthy member can take the snapshot", fixOtherBlocks+"; if a member is in maintenance: reckon uncordon NODE")
	default:
		d.waitBehind(cluster, "a member to back up from")
	}
}

// reasonToBackUp says why a backup is to begin now, if one is. One that is
// called for by a change waits until that has settled, and so holds all of it.
func (v *view) reasonToBackUp(work upkeepWork) string {
	switch last := v.Backups.Last; {
	case v.Backups.Asked != 0:
		return "an operator asked for it"
	case v.Paused:
	case work.upgradeWaits:
		return "Kubernetes is about to move to " + v.spec.Kubernetes.Version.String()
	case last != nil && !v.before(v.nextBackup()):
		return "the last is " + v.spec.Etcd.Backup.Every.String() + " old"
	case !v.isQuiet():
	case last == nil:
		return "there is none yet"
	case v.Backups.Basis != v.BackupBasis() && v.reasonToBackUpEarly() == "":
		return "the cluster's keys or id, or where backups go or who can open them, have changed since the last"
	}
	return ""
}

// reasonToBackUpEarly says why the recording of writes needs a backup, if it does. Until then none may be recorded, so this waits for no other work.
func (v *view) reasonToBackUpEarly() string {
	switch chain := v.Backups.Chain; {
	case v.Paused || v.Backups.Last == nil || !v.spec.Etcd.Backup.Continuous():
		return ""
	case chain.Broken != "":
		return "the recording of writes broke off: " + chain.Broken
	case v.Recording() == "":
		return "the recording of writes must begin from one"
	case chain.Due == "" && v.HasUnsavedSecretsKey():
		return "there is a new key for Secrets, which only a backup holds"
	default:
		return chain.Due
	}
}

// nextEarlyBackup keeps a cause that comes back at once from having a member take one snapshot after another.
func (v *view) nextEarlyBackup() time.Time {
	const atOnce = 3
	if v.Backups.EarlyInARow < atOnce {
		return time.Time{}
	}
	least, most := 30*time.Second, 10*time.Minute
	if v.Backups.Chain.Due == fsm.DueForAuth {
		// Until it is taken, the latest moments cannot be restored.
		most = least
	}
	return v.Backups.Last.Taken.Add(exponentialDelay(least, v.Backups.EarlyInARow-atOnce, most))
}

// nextBackup is when the schedule asks for one, or zero before the first.
func (v *view) nextBackup() time.Time {
	if v.Backups.Last == nil {
		return time.Time{}
	}
	return v.Backups.Scheduled.Add(v.spec.Etcd.Backup.Every.Duration)
}

// waitForBackup holds back the host's control plane while another version serves, until a backup has been
// taken for the revision in force. A new API server writes what an older one may be unable to read.
func waitForBackup(v *view, d *decision, h *fsm.Host) bool {
	version := v.versionFor(h)
	servesOther := func(other *fsm.Host) bool { return other.ServesAPI() && other.Node.APIVersion != version }
	// One that only misses an answer still has its old manifest, and the upgrade is no repair of that.
	falters := hasProvenFilesOf(h, fsm.APIServer) && h.Node.APIVersion != version
	upgrades := servesOther(h) || (!h.Node.Started || falters) && slices.ContainsFunc(v.controlPlanes, servesOther)
	// A pause holds back both, and has its own block.
	if !upgrades || version != v.spec.Kubernetes.Version || v.spec.Etcd.Backup == nil || v.Backups.BeforeUpgrade == v.Revision.Number || v.Paused {
		return false
	}
	d.upkeep.upgradeWaits = true
	d.waitBehind(h.ID, "a backup, before Kubernetes moves to "+version.String())
	return true
}
