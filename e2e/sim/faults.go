package sim

import (
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// disturbance is something that happens to a cluster in the first phase.
type disturbance func(*sim, *task)

var faults = []disturbance{
	func(s *sim, _ *task) { s.crash() },
	(*sim).cutPower, (*sim).blackOut, (*sim).cutSSH, (*sim).splitPeers, (*sim).firewall,
	(*sim).stopEtcd, (*sim).hangEtcd, (*sim).drift,
	(*sim).wipe, (*sim).unmount, (*sim).reinstall, (*sim).removeByHand,
}

// victim picks a machine, most often one that reckon has claimed.
func (s *sim) victim() *machine {
	m := pick(s.random, s.machines...)
	for tries := 0; m.claim == nil && tries < 4; tries++ {
		m = pick(s.random, s.machines...)
	}
	return m
}

// disturb tells of a change from outside, once it is made.
func (s *sim) disturb(format string, args ...any) {
	s.tell("fault", format, args...)
	s.disturbed = time.Now()
	s.ledger.forgetRepeats()
	s.react()
}

// faultEnds waits for a fault to end by itself, and reports false for one that lasts into the second phase.
func (s *sim) faultEnds(t *task) bool {
	if s.chance(0.2) {
		return false
	}
	t.sleep(s.between(0, 90*time.Second) >> s.IntN(5))
	return !s.faultsOver
}

func (s *sim) cutPower(t *task) {
	m := s.victim()
	s.powerOff(m)
	s.disturb("%s loses power", m)
	if s.faultEnds(t) {
		s.powerOn(m)
		s.disturb("%s boots", m)
	}
}

func (s *sim) blackOut(*task) {
	for _, m := range s.machines {
		s.powerOff(m)
		s.after(s.upTo(20*time.Second), func() {
			s.powerOn(m)
			s.disturb("%s boots", m)
		})
	}
	s.crash()
	s.disturb("all hosts lose power")
}

func (s *sim) cutSSH(t *task) {
	m := s.victim()
	m.sshCut = true
	s.disturb("SSH to %s is cut", m)
	if s.faultEnds(t) {
		m.sshCut = false
		s.disturb("SSH to %s is back", m)
	}
}

func (s *sim) splitPeers(t *task) {
	m := s.victim()
	m.side = 1 + s.IntN(2)
	s.disturb("%s is split off, to side %d", m, m.side)
	if s.faultEnds(t) {
		m.side = 0
		s.disturb("%s is back with its peers", m)
	}
}

func (s *sim) firewall(t *task) {
	m := pick(s.random, s.machines...)
	m.firewalled = true
	s.disturb("the peer port of %s is firewalled", m)
	if s.faultEnds(t) {
		m.firewalled = false
		s.disturb("the peer port of %s is open", m)
	}
}

func (s *sim) stopEtcd(*task) {
	m := s.victim()
	m.process, m.restarting = nil, m.restarting && s.chance(0.5)
	s.disturb("etcd on %s is stopped (systemd restarts it: %t)", m, m.restarting)
}

func (s *sim) hangEtcd(*task) {
	if m := s.victim(); m.process != nil {
		m.process.unresponsive, m.process.frozen = true, s.chance(0.5)
		s.disturb("etcd on %s stops answering (and voting: %t)", m, m.process.frozen)
	}
}

func (s *sim) drift(*task) {
	m := s.victim()
	managed := pick(s.random, slices.Concat(fsm.Setup, []fsm.ManagedFile{fsm.FileCA, fsm.FileCAKey})...)
	if m.foreign() || m.files[managed] == "" || m.files[fsm.FileFlags] == "" {
		return
	}
	switch s.IntN(5) {
	case 0:
		delete(m.files, managed)
		m.enabled = m.enabled && managed != fsm.FileUnit
		m.exposed = slices.DeleteFunc(m.exposed, func(other fsm.ManagedFile) bool { return other == managed })
		s.disturb("%s on %s is deleted", managed, m)
	case 1:
		leaf := pick(s.random, fsm.Leaves...)
		delete(m.certificates, leaf)
		s.disturb("%s on %s is deleted", leaf, m)
	case 2:
		edited := fsm.Digest("edited-" + s.newID().String())
		was := s.flags[m.files[fsm.FileFlags]]
		s.flags[edited] = flags{was.peerURL, pick(s.random, "", fatalFlag), was.quota, was.args}
		m.files[fsm.FileFlags] = edited
		s.disturb("the flags on %s are edited (flaw: %q)", m, s.flags[edited].flaw)
	case 3:
		m.exposed = []fsm.ManagedFile{managed}
		s.disturb("%s on %s gets another mode", managed, m)
	default:
		m.enabled = false
		s.disturb("the unit on %s is disabled", m)
	}
}

// wipe empties a data folder, perhaps under a running etcd, and may bring the old data back later.
func (s *sim) wipe(t *task) {
	m := s.victim()
	old := m.disk().wal
	if old == nil || m.foreign() {
		return
	}
	m.disk().wipe()
	if s.chance(0.7) {
		m.process = nil
	}
	s.disturb("the data on %s is wiped (etcd still runs: %t)", m, m.process != nil)
	if s.chance(0.5) && s.faultEnds(t) && old.member.cluster == s.current() && old.member.process() == nil {
		m.disk().wipe()
		m.disk().wal, m.process, m.restarting = old, nil, m.enabled && !m.off
		s.disturb("the old disk of %s is back, with member %s", m, old.member.id)
	}
}

func (s *sim) unmount(t *task) {
	m := s.victim()
	if m.unmounted || m.foreign() || m.volume.wal == nil || !m.volume.wal.member.started {
		return
	}
	m.unmounted, m.process, m.restarting = true, nil, false
	s.disturb("the volume of %s is unmounted", m)
	if s.faultEnds(t) {
		s.remount(m)
	}
}

// canRemount reports whether the volume is unmounted, and etcd has not moved in under its mount point.
func (m *machine) canRemount() bool { return m.unmounted && m.root.wal == nil && m.process == nil }

func (s *sim) remount(m *machine) {
	if m.canRemount() {
		m.unmounted, m.remounted = false, true
		s.disturb("the volume of %s is mounted again", m)
	}
}

func (s *sim) reinstall(t *task) {
	m := s.victim()
	if m.foreign() {
		return
	}
	s.powerOff(m)
	m.root.wipe()
	key := m.hostKey
	m.system, m.reinstalled, m.disrupted = s.newSystem(), true, false
	if s.chance(0.3) {
		m.hostKey = key
	}
	if s.chance(0.8) {
		m.volume.wipe()
		m.volume, m.unmounted = s.newDisk(), false
	}
	s.powerOn(m)
	s.disturb("%s is reinstalled (keeping its host key: %t, its data: %t)", m, m.hostKey == key, m.volume.wal != nil)
	if s.faultEnds(t) {
		s.trust(t, m)
	}
}

func (s *sim) removeByHand(*task) {
	c := s.current()
	if c == nil || c.leader == nil {
		return
	}
	if m := pick(s.random, c.members...); m != c.leader && c.refusalToRemove(c.leader, m) == nil {
		s.remove(m)
		s.removedByHand = true
		s.disturb("someone has run etcdctl member remove on %s", m.home)
	}
}

// occupy gives a machine to someone else before the run begins.
func (s *sim) occupy(m *machine) {
	if s.chance(0.5) {
		m.claim = &fsm.Claim{Cluster: "other", Log: "other", Holder: "someone else"}
	} else {
		m.volume.wal = &wal{member: &member{cluster: &cluster{id: s.newID(), ca: foreignCA}, id: s.newID(), home: m}}
	}
	s.tell("fault", "%s is someone else's", m)
}

// loseSecondOfRoll cuts the power of a member in its restart, once the first has proved the roll. Of five, the rest could spare another.
func (s *sim) loseSecondOfRoll(t *task) {
	edit(func(s *sim, file *config.Cluster) {
		for range 4 {
			s.grow(file)
		}
	})(s, t)
	t.sleep(time.Minute)
	edit((*sim).setFlag)(s, t)
	var first, second *member
	for end := time.Now().Add(time.Minute); second == nil && s.current() != nil && time.Now().Before(end); t.sleep(10 * time.Millisecond) {
		if second = s.current().find(func(m *member) bool { return m.disrupted && m != first }); first == nil {
			first, second = second, nil
		}
	}
	if second != nil && second.disrupted {
		s.powerOff(second.home)
		s.disturb("%s loses power in its restart", second.home)
		t.sleep(3 * time.Minute)
	}
}
