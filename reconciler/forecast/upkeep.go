package forecast

import (
	"fmt"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

// yieldOfUpkeep makes up what a backup, or a step in the replacement of a CA, produces.
func (f forecast) yieldOfUpkeep(action fsm.Action) fsm.Yield {
	if action.Verb == fsm.Backup {
		return fsm.Yield{Backup: &fsm.BackupRecord{Backup: events.Backup{Taken: f.Now}}}
	}
	if action.CA == "" || action.Verb == fsm.ConfirmCA {
		return fsm.Yield{}
	}
	before, _ := f.AuthorityOf(action.CA)
	changed := fsm.Digest(fmt.Sprint("new ", f.Sequence))
	next := &fsm.Authority{Key: string(changed), Files: before.Files.With(nil), Issuers: before.Issuers.With(nil)}
	switch signs := action.Verb == fsm.HandOverCA || action.Verb == fsm.ReplaceCA; {
	case action.CA == fsm.KubernetesCA:
		if next.Files[fsm.FileKubeCA], next.Files[fsm.FileKubeKeys] = changed, changed; signs {
			next.Issuers = fsm.Digests{fsm.FileKubeCA: changed, fsm.FileFrontProxyCA: changed}
		}
	case action.Verb == fsm.ReplaceCA:
		next.Files[fsm.FileCA], next.Files[fsm.FileCAKey], next.Issuers[fsm.FileCA] = changed, changed, changed
	case signs:
		next.Files[fsm.FileCAKey], next.Issuers[fsm.FileCA] = changed, changed
	default:
		next.Files[fsm.FileCA], next.Issuers[fsm.FileCA] = changed, before.Issuer(fsm.FileCA)
	}
	return fsm.Yield{Authority: next}
}

// succeedAtUpkeep records the facts that an action's success yields, and reports whether it knows the action.
func (f forecast) succeedAtUpkeep(h *fsm.Host, action fsm.Action) bool {
	switch action.Verb {
	case fsm.Schedule:
		f.change(h, func(seen *fsm.Observation) {
			seen.Files[fsm.FileBackupTimer], seen.BackupTrouble = render.SumsOf(render.BackupTimer(f.Spec().Etcd, action.KeepAll)).Digest(), ""
		})
	case fsm.BindAdmins:
		system := *f.Kubernetes.System
		system.Admins = action.Group
		f.ObserveSystem(f.Host(action.Through[0]), f.Sequence, system)
	case fsm.PrepareRestore:
		f.change(h, func(seen *fsm.Observation) { seen.Prepared = f.Restore.Founding.Token })
	case fsm.Defragment:
		f.change(h, func(seen *fsm.Observation) {
			seen.Answer.Fragmented, seen.Answer.Full, seen.Answer.Size = false, false, seen.Answer.Used
		})
	case fsm.Disarm:
		for _, member := range fsm.Where(f.Hosts, func(h *fsm.Host) bool { return h.HasAlarm(fsm.NoSpace) }) {
			f.change(member, func(seen *fsm.Observation) { seen.Answer.Alarms = nil })
		}
	default:
		return h == nil || slices.Contains([]fsm.Verb{fsm.Reboot, fsm.Compact}, action.Verb)
	}
	return true
}
