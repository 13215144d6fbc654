package forecast

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/render"
)

func (s step) certify(seen *fsm.Observation) {
	s.claim(seen, true, seen.ClaimsNode())
	maps.Copy(seen.Files, s.Etcd.Authority.Files)
	seen.Exposed = slices.DeleteFunc(seen.Exposed, func(file fsm.ManagedFile) bool { return !slices.Contains(fsm.Setup, file) })
	seen.Certificates = map[fsm.ManagedFile]fsm.Certificate{}
	for _, leaf := range fsm.Leaves {
		seen.Certificates[leaf] = fsm.Certificate{
			Issuer: s.Etcd.Authority.Issuer(fsm.FileCA), Names: render.Names(s.Spec().Etcd, s.host.ID, leaf), NotAfter: s.Now.Add(s.Spec().Certificates.Validity.Duration),
		}
	}
}

func (s step) deliverToMember(seen *fsm.Observation) {
	if len(s.action.Files) == 0 {
		return
	}
	etcd := s.Spec().Etcd
	etcd.Version = s.action.Release.Version
	want := render.Digests(etcd, s.host.ID, s.Etcd.Authority, s.Releases[s.action.Release])
	for _, file := range s.action.Files {
		seen.Files[file] = want[file]
	}
	seen.Exposed = slices.DeleteFunc(seen.Exposed, func(file fsm.ManagedFile) bool { return slices.Contains(s.action.Files, file) })
}

func (s step) install(seen *fsm.Observation) {
	s.deliverToMember(seen)
	seen.HasUnit, seen.Enabled = true, !seen.EtcdPod
}

func (s step) runEtcd(seen *fsm.Observation) {
	if seen.Data == nil {
		seen.Data = &fsm.Data{Cluster: s.clusterID(), Member: cmp.Or(s.host.Member.ID, fsm.ID(s.Sequence))}
	}
	seen.Enabled, seen.EtcdPod, seen.Process = true, false, &fsm.Process{Loaded: maps.Clone(seen.Files), Ready: true}
	answer := fsm.Answer{Cluster: seen.Data.Cluster, Member: seen.Data.Member, Version: s.Spec().Etcd.Version}
	if own := (fsm.ReleaseID{Project: fsm.ProjectEtcd, Version: s.host.Member.Version, Arch: seen.Arch}); s.Releases[own] != nil && s.Releases[own][fsm.FileEtcd] == seen.Files[fsm.FileEtcd] {
		answer.Version = own.Version
	}
	if seen.Answer != nil {
		answer.Alarms, answer.Corrupt = seen.Answer.Alarms, seen.Answer.Corrupt
		answer.Size, answer.Used = seen.Answer.Size, seen.Answer.Used
	}
	seen.Answer = &answer
}

func clearTrouble(seen *fsm.Observation) {
	seen.Stability, seen.Contact, seen.Damaged, seen.LastWords, seen.Links = fsm.Steady, fsm.Steady, false, "", nil
}

func (s step) start(seen *fsm.Observation) {
	if !seen.Damaged {
		clearTrouble(seen)
	}
	s.runEtcd(seen)
}

func (s step) restart(seen *fsm.Observation) {
	s.deliverToMember(seen)
	clearTrouble(seen)
	s.runEtcd(seen)
}

func (step) setAside(seen *fsm.Observation) {
	clearTrouble(seen)
	seen.Data, seen.Process, seen.Answer, seen.Restored, seen.EtcdPod = nil, nil, nil, "", false
}

func (s step) clean(seen *fsm.Observation) {
	s.claim(seen, false, seen.ClaimsNode())
	*seen = fsm.Observation{
		HostKey: seen.HostKey, MachineID: seen.MachineID, Arch: seen.Arch, Boot: seen.Boot, Filesystem: seen.Filesystem,
		Claim: seen.Claim, Aliases: seen.Aliases, IP: seen.IP, Firewall: seen.Firewall, Facts: seen.Facts, Receipts: seen.Receipts, Node: seen.Node,
	}
}

func (s step) addLearner() {
	s.list(append(slices.Clone(s.Etcd.Peers), fsm.Peer{ID: fsm.ID(s.Sequence), URL: s.host.ID.PeerURL(), Learner: true}))
}

func (s step) promote() {
	peers := slices.Clone(s.Etcd.Peers)
	for i, peer := range peers {
		peers[i].Learner = peer.Learner && peer.ID != s.action.Member
	}
	s.list(peers)
	s.change(s.host, func(*fsm.Observation) {})
}

func (s step) remove() {
	s.list(slices.DeleteFunc(slices.Clone(s.Etcd.Peers), func(peer fsm.Peer) bool { return peer.ID == s.action.Member }))
	s.change(s.host, func(seen *fsm.Observation) { seen.Process, seen.Answer = nil, nil })
}

// clusterID returns the cluster's, or makes one up that it has not had.
func (f forecast) clusterID() fsm.ID { return cmp.Or(f.Etcd.Cluster, fsm.ID(len(f.Etcd.Former)+1)) }

func (f forecast) list(peers []fsm.Peer) {
	slices.SortFunc(peers, func(a, b fsm.Peer) int { return cmp.Compare(a.ID, b.ID) })
	if slices.ContainsFunc(f.Hosts, func(h *fsm.Host) bool { return f.InCluster(h) && h.Identified() }) {
		f.ObserveMembership(fsm.Membership{Cluster: f.clusterID(), Peers: peers})
	}
}

// elect lets the members that answer serve and catch up, once they are a quorum.
func (f forecast) elect() {
	answers := func(h *fsm.Host) bool { return f.InCluster(h) && h.Identified() && h.Observation.Answer != nil }
	if founding := f.Etcd.Founding; founding != nil && !f.Etcd.Formed() {
		var peers []fsm.Peer
		for _, id := range founding.Founders {
			if h := f.Host(id); answers(h) && f.DataOn(h) == fsm.OwnData {
				peers = append(peers, fsm.Peer{ID: h.Observation.Answer.Member, URL: id.PeerURL(), Started: true})
			}
		}
		if len(peers) == len(founding.Founders) {
			f.list(peers)
		}
	}
	voting := len(fsm.Where(f.Hosts, func(h *fsm.Host) bool { return answers(h) && h.Member.Voter }))
	for _, h := range f.Hosts {
		if answers(h) && voting >= fsm.Quorum(f.Etcd.Voters()) {
			f.change(h, func(seen *fsm.Observation) {
				seen.Answer.Serving, seen.Answer.CaughtUp = h.Member.Voter, !h.Member.Voter
			})
		}
	}
}

func (s step) backUp() fsm.Yield {
	return fsm.Yield{Backup: &fsm.BackupRecord{Backup: events.Backup{Taken: s.Now, Chain: cmp.Or(s.Recording(), s.Now.String())}}}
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
