package forecast

import (
	"fmt"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (s step) backUp() fsm.Yield {
	return fsm.Yield{Backup: &fsm.BackupRecord{Backup: events.Backup{Taken: s.Now}}}
}

// rotate makes up the keys as they are after a step in the replacement of a CA.
func (s step) rotate() fsm.Yield {
	before, _ := s.AuthorityOf(s.action.CA)
	changed := fsm.Digest(fmt.Sprint("new ", s.Sequence))
	next := &fsm.Authority{Key: string(changed), Files: before.Files.With(nil), Issuers: before.Issuers.With(nil)}
	switch signs := s.action.Verb == fsm.HandOverCA || s.action.Verb == fsm.ReplaceCA; {
	case s.action.CA == fsm.KubernetesCA:
		if next.Files[fsm.FileKubeCA], next.Files[fsm.FileKubeKeys] = changed, changed; signs {
			next.Issuers = fsm.Digests{fsm.FileKubeCA: changed, fsm.FileFrontProxyCA: changed}
		}
	case s.action.Verb == fsm.ReplaceCA:
		next.Files[fsm.FileCA], next.Files[fsm.FileCAKey], next.Issuers[fsm.FileCA] = changed, changed, changed
	case signs:
		next.Files[fsm.FileCAKey], next.Issuers[fsm.FileCA] = changed, changed
	default:
		next.Files[fsm.FileCA], next.Issuers[fsm.FileCA] = changed, before.Issuer(fsm.FileCA)
	}
	return fsm.Yield{Authority: next}
}

func (s step) schedule(seen *fsm.Observation) {
	seen.Files[fsm.FileBackupTimer], seen.BackupTrouble = render.SumsOf(render.BackupTimer(s.Spec().Etcd, s.action.KeepAll)).Digest(), ""
}

func (s step) prepareRestore(seen *fsm.Observation) { seen.Prepared = s.Restore.Founding.Token }

func (s step) restore(seen *fsm.Observation) {
	seen.Restored, seen.Prepared = seen.Prepared, ""
	s.runEtcd(seen)
}

func (step) defragment(seen *fsm.Observation) {
	seen.Answer.Fragmented, seen.Answer.Full, seen.Answer.Size = false, false, seen.Answer.Used
}

func (s step) disarm() {
	for _, member := range fsm.Where(s.Hosts, func(h *fsm.Host) bool { return h.HasAlarm(fsm.NoSpace) }) {
		s.change(member, func(seen *fsm.Observation) { seen.Answer.Alarms = nil })
	}
}
