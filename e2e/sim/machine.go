package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
)

// machine is a host as it truly is.
type machine struct {
	name string
	// addresses are those of its two network cards. SSH uses the first.
	addresses [2]string

	off bool
	// boots counts its power cuts, each of which kills its commands.
	boots int
	// goingDown says that it has been told to reboot, and has yet to.
	goingDown bool
	// wantsReboot says that an update takes one, and askedForReboot that a run has been told so.
	wantsReboot, askedForReboot bool
	// runs holds what it last ran, in a run with a schedule.
	runs map[work]running
	// sshCut keeps reckon out and leaves its peers alone.
	sshCut bool
	// side is its side of a split peer network.
	side int
	// firewalled says that a firewall refuses new connections to its peer port, which keeps a learner from its data.
	firewalled bool

	system
	reinstalled bool
	// volume is mounted over the root disk's data folder, unless it is unmounted.
	volume               *disk
	unmounted, remounted bool

	process *process
	// restarting says that systemd keeps trying to start etcd, and queued that a try is scheduled.
	restarting, queued bool
	lock               *command
	etcdFaults

	// services holds the node's that are running. systemd keeps those running that are
	// supervised, and it or the kubelet is about to see to those that are scheduled.
	services              map[fsm.Service]*service
	supervised, scheduled map[fsm.Service]bool
	// disrupted says that reckon restarted its kubelet or containerd, and its Node has not been Ready since.
	disrupted bool
	// heard says that its kubelet has reported since it, or the machine, last started.
	heard bool
}

// system is all that a reinstall replaces.
type system struct {
	machineID, hostKey string
	root               *disk
	claim              *fsm.Claim
	born               string
	files              fsm.Digests
	exposed            []fsm.ManagedFile
	certificates       map[fsm.ManagedFile]fsm.Certificate
	// signer is the CA that last issued those.
	signer  fsm.Digest
	enabled bool
	nodeDisk
	taskDisk
}

type disk struct {
	name     string
	wal      *wal
	prepared *prepared
}

// wal is a write-ahead log, which makes whoever starts on it a certain member.
type wal struct {
	member *member
	// token is that of the restore that made it, if one did.
	token  string
	writes writes
	// damaged says that etcd cannot run on it, and readable that its revision can be read all the same.
	damaged, readable bool
	// givenUp says that an operator has chosen other data over it.
	givenUp bool
}

// process is a running etcd.
type process struct {
	member *member
	loaded fsm.Digests
	flags  flags
	ready  bool
	// unresponsive says that it has stopped answering clients, and frozen that it has stopped voting too.
	unresponsive, frozen bool
	// defragmenting keeps it from answering meanwhile.
	defragmenting bool
	// inTouch is since when it has been in touch with the leader, or zero.
	inTouch time.Time
	// lostTouch is when it last was.
	lostTouch time.Time
	started   time.Time
}

// flags is what a flags file means to etcd.
type flags struct {
	peerURL string
	flaw    flaw
	quota   int64
	// args sums up those of the file.
	args string
}

// flaw is the name of a flag that etcd cannot run with.
type flaw string

const (
	// unknownFlag is refused by the check that comes before a restart.
	unknownFlag flaw = "no-such-flag"
	// fatalFlag passes that check, and crashes the member.
	fatalFlag flaw = "fatal-flag"
	// slowlyFatalFlag lets it serve for some seconds first.
	slowlyFatalFlag flaw = "slowly-fatal-flag"
)

func flawOf(spec *config.Cluster) flaw {
	for _, flaw := range []flaw{unknownFlag, fatalFlag, slowlyFatalFlag} {
		if spec.Etcd.Args[string(flaw)] != "" {
			return flaw
		}
	}
	return ""
}

func (s *sim) newMachine(number int) *machine {
	return &machine{
		name:      fmt.Sprintf("m%d", number),
		addresses: [2]string{fmt.Sprintf("10.0.0.%d", number), fmt.Sprintf("10.1.0.%d", number)},
		system:    s.newSystem(), volume: s.newDisk(), runs: map[work]running{},
		services: map[fsm.Service]*service{}, supervised: map[fsm.Service]bool{}, scheduled: map[fsm.Service]bool{},
	}
}

func (s *sim) newSystem() system {
	return system{
		machineID: s.newID().String(), hostKey: "SHA256:" + s.newID().String(), root: s.newDisk(), files: fsm.Digests{},
		nodeDisk: newNodeDisk(), taskDisk: newTaskDisk(),
	}
}

func (s *sim) newDisk() *disk { return &disk{name: "disk-" + s.newID().String()} }

func (s *sim) newID() fsm.ID { return fsm.ID(1<<28 + s.Uint64N(15<<28)) }

func (s *sim) machineAt(address string) *machine {
	return s.machines[slices.IndexFunc(s.machines, func(m *machine) bool { return slices.Contains(m.addresses[:], address) })]
}

func (m *machine) String() string { return m.name }

func (m *machine) boot() string { return strconv.Itoa(m.boots) }

func (m *machine) reachable() bool { return !m.off && !m.sshCut }

// disk returns the one that the data folder lies on.
func (m *machine) disk() *disk {
	if m.unmounted {
		return m.root
	}
	return m.volume
}

func (m *machine) has(leaf fsm.ManagedFile) bool {
	_, ok := m.certificates[leaf]
	return ok
}

// claimedFor reports whether the host is claimed for the machine that an action belongs to.
func (m *machine) claimedFor(verb fsm.Verb) bool {
	return m.claim != nil && (m.claim.Member || !verb.OfMember()) && (m.claim.Node || !verb.OfNode())
}

// release gives the host up for the machine that an action belongs to, and altogether if that was its last.
func (m *machine) release(verb fsm.Verb) {
	if m.claim.Member, m.claim.Node = m.claim.Member && !verb.OfMember(), m.claim.Node && !verb.OfNode(); !m.claim.Member && !m.claim.Node {
		m.claim = nil
		clear(m.receipts)
	}
}

// canRun reports whether etcd would stay up with the files that are there.
func (s *sim) canRun(m *machine) bool {
	missing := func(managed fsm.ManagedFile) bool { return m.files[managed] == "" }
	return !slices.ContainsFunc(fsm.Loaded, missing) && m.has(fsm.FileServerCert) && m.has(fsm.FilePeerCert) &&
		slices.Contains([]flaw{"", slowlyFatalFlag}, s.flags[m.files[fsm.FileFlags]].flaw)
}

// startUnit starts etcd as systemd and the launcher would, and reports whether it runs.
func (s *sim) startUnit(m *machine) bool {
	if m.process != nil {
		return true
	}
	// Without a write-ahead log the launcher refuses, and systemd gives up.
	if m.etcdCrashes = m.journal(); m.etcdCrashes == nil {
		m.failing = time.Time{}
	}
	m.restarting = m.disk().wal != nil && m.files[fsm.FileUnit] != ""
	if !m.restarting || !s.wouldStayUp(m) {
		s.supervise(m)
		return false
	}
	m.failing = time.Time{}
	loaded := maps.Clone(m.files)
	maps.DeleteFunc(loaded, func(managed fsm.ManagedFile, _ fsm.Digest) bool { return !slices.Contains(fsm.Loaded, managed) })
	m.process = &process{started: time.Now(), member: m.disk().wal.member, loaded: loaded, flags: s.flags[m.files[fsm.FileFlags]]}
	m.process.member.minor = m.process.version().Minor
	s.tell("model", "etcd starts on %s as %s", m, m.process.member.id)
	s.noteSetups()
	s.scheduleCrash(m, m.process)
	s.checkTrust()
	s.react()
	return true
}

func (s *sim) wouldStayUp(m *machine) bool {
	wal := m.disk().wal
	return wal != nil && !wal.damaged && s.canRun(m) && !s.learnsOfRemoval(m, wal.member)
}

func (s *sim) stopUnit(m *machine) {
	m.process, m.restarting, m.etcdCrashes, m.failing = nil, false, nil, time.Time{}
	s.react()
}

// supervise is Restart=always. Tries that would fail are left out, as nobody sees them.
func (s *sim) supervise(m *machine) {
	if m.process != nil || !m.restarting || m.queued {
		return
	}
	if !s.wouldStayUp(m) {
		if m.failing.IsZero() {
			m.failing = time.Now()
		}
		return
	}
	m.queued = true
	s.after(s.between(0, 2*time.Second), func() {
		if m.queued = false; m.restarting {
			s.startUnit(m)
		}
	})
}

func (s *sim) powerOff(m *machine) {
	m.off, m.lock, m.heard, m.goingDown = true, nil, false, false
	m.boots, m.wantsReboot = m.boots+1, false
	m.stopNode()
	s.stopUnit(m)
}

func (s *sim) powerOn(m *machine) {
	if m.off {
		if m.off = false; m.enabled {
			s.startUnit(m)
		}
		m.supervised[fsm.Kubelet], m.supervised[fsm.Containerd] = m.units[fsm.Kubelet], m.units[fsm.Containerd] || m.units[fsm.Kubelet]
		s.react()
	}
}

func (d *disk) wipe() {
	if d.wal != nil {
		d.wal.member.lostData = true
		d.wal = nil
	}
}
