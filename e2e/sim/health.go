package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	// Converged implies that the model's members stay up, and have their links.
	trulyHealthy rule = "truly-healthy"
	// No second member is restarted with new files before the first has run with them for policy.settle.
	firstSettles rule = "first-settles"
)

// restartPause is systemd's between two tries, with the time that a failing one takes.
const restartPause = 2300 * time.Millisecond

var deceits = []disturbance{(*sim).forceNewCluster, (*sim).revertDisks, (*sim).damageData, (*sim).crashLoop, (*sim).flap, edit((*sim).setSlowlyFatalFlag)}

// etcdFaults is what keeps a machine's etcd from being healthy, and the record that its journal has of that.
type etcdFaults struct {
	// crashLooping says that something on the host ends etcd some seconds after each start, and flapping that its link keeps failing.
	crashLooping, flapping bool
	// etcdCrashes are those since someone started the unit. failing is since when every try has failed at once, or zero.
	etcdCrashes []time.Time
	failing     time.Time
}

// journal returns the machine's crashes. The model leaves out tries that fail at once, so they are made up here.
func (m *machine) journal() []time.Time {
	for ; !m.failing.IsZero() && time.Since(m.failing) >= restartPause; m.failing = m.failing.Add(restartPause) {
		m.etcdCrashes = append(m.etcdCrashes[max(0, len(m.etcdCrashes)-9):], m.failing.Add(restartPause))
	}
	switch {
	case m.process == nil && (!m.restarting || m.disk().wal == nil):
		return nil
	case m.process == nil:
		return append(slices.Clip(m.etcdCrashes), time.Now())
	}
	return m.etcdCrashes
}

// scheduleCrash has a process end some seconds after its start, if its host or its flags see to that.
func (s *sim) scheduleCrash(m *machine, p *process) {
	willCrash := func() bool { return m.process == p && (m.crashLooping || p.flags.flaw == slowlyFatalFlag) }
	if willCrash() {
		s.after(s.between(4*time.Second, 9*time.Second), func() {
			if willCrash() {
				m.process, s.disturbed = nil, time.Now()
				s.tell("model", "etcd on %s ends", m)
				s.react()
			}
		})
	}
}

func (s *sim) crashLoop(t *task) {
	m := s.victim()
	if m.crashLooping {
		return
	}
	if m.crashLooping = true; m.process != nil {
		s.scheduleCrash(m, m.process)
	}
	if s.disturb("etcd on %s ends some seconds after each start", m); s.faultEnds(t) {
		m.crashLooping = false
		s.disturb("etcd on %s stays up again", m)
	}
}

func (s *sim) setSlowlyFatalFlag(file *config.Cluster) {
	file.Etcd.Args = map[string]string{string(slowlyFatalFlag): "true"}
}

// flap cuts a machine off for 6 s of every 10.
func (s *sim) flap(t *task) {
	m := s.victim()
	if m.flapping || m.side != 0 {
		return
	}
	m.flapping = true
	s.spawn(func(t *task) {
		for m.flapping {
			m.side, s.disturbed = 3, time.Now()
			s.react()
			t.sleep(6 * time.Second)
			m.side, s.disturbed = 0, time.Now()
			s.react()
			t.sleep(4 * time.Second)
		}
	})
	if s.disturb("the link of %s flaps", m); s.faultEnds(t) {
		m.flapping = false
		s.disturb("the link of %s is steady", m)
	}
}

func (s *sim) damageData(*task) {
	m := s.victim()
	if wal := m.disk().wal; wal != nil && !m.foreign() && !wal.damaged && !wal.member.cluster.wentBack {
		// An older image of its disk can be read, and pages of zeros cannot.
		if wal.damaged, wal.readable = true, s.chance(0.5); wal.readable {
			wal.writes = wal.writes[:s.IntN(len(wal.writes)+1)]
		}
		m.process = nil
		s.disturb("the data on %s is damaged (its revision can be read: %t)", m, wal.readable)
	}
}

// judgeHealth follows reconciler/live/member_observe.go, for what a probe finds.
func (s *sim) judgeHealth(m *machine, seen *fsm.Observation) {
	if seen.Stability = fsm.JudgeStability(m.journal(), time.Now()); seen.Stability == fsm.Unstable {
		seen.LastWords = "it cannot go on"
		seen.Damaged = m.disk().wal != nil && m.disk().wal.damaged && s.canRun(m)
	}
	if p := m.process; p != nil {
		seen.Contact = fsm.JudgeContact(p.member.cutOff, p.started, time.Now())
	}
}

// tryLinks follows reconciler/live/peer_links.go.
func (s *sim) tryLinks(from *machine, visit reconciler.Visit) (links []fsm.Link) {
	for _, peer := range visit.Peers {
		if to := s.machineAt(peer.ID.Address); to.reachable() && to.listener(visit.Authority) != nil && (to.firewalled || to.side != from.side) {
			links = append(links, fsm.Link{To: peer.ID, Error: "it timed out"})
		}
	}
	for _, peer := range visit.Down {
		links = append(links, fsm.Link{To: peer})
	}
	return links
}

func (m *member) comesAndGoes() bool {
	return m.home.crashLooping || m.home.flapping && m.cluster.voters() > 1 || m.process() != nil && m.process().flags.flaw == slowlyFatalFlag
}

// flapsAsOne reports whether a majority flaps. Machines that do are cut off together, so those may never be apart for longer than an election takes.
func (c *cluster) flapsAsOne() bool {
	return c.count(func(m *member) bool { return m.home.flapping }) >= majority(c.voters())
}

// unstable reports whether the cluster's quorum may hang on a member that comes and goes, or has yet to show that it no longer does.
func (s *sim) unstable(c *cluster) bool {
	for host, observed := range s.observed {
		if c.at(host) != nil && observed.Observation != nil && observed.Observation.Stability == fsm.Unstable {
			return true
		}
	}
	return c.count((*member).comesAndGoes) > 0
}

// unhealthyMember says what lasting fault a wanted member has that answering a client does not show, if it has one.
func (s *sim) unhealthyMember() string {
	c := s.current()
	if c == nil || s.ledger.spec == nil {
		return ""
	}
	tended := func(m *member) bool {
		return slices.ContainsFunc(withRole(s.ledger.spec, config.RoleEtcd), func(node config.Node) bool {
			return fsm.IDOf(node).PeerURL() == m.url && !s.ledger.drained[fsm.IDOf(node)]
		})
	}
	for _, m := range c.members {
		switch p, peers := m.process(), c.count(func(other *member) bool { return other != m && tended(other) }); {
		case !tended(m):
		case m.home.crashLooping || p != nil && p.flags.flaw == slowlyFatalFlag:
			return fmt.Sprintf("etcd on %s does not stay up", m.home)
		case m.home.firewalled && peers > 0, m.home.flapping && peers > 1 && !c.flapsAsOne():
			return fmt.Sprintf("the links of %s do not work", m.home)
		}
	}
	return ""
}

// checkHealth is called every few seconds while reckon is to come to rest. A fault takes some failures to show.
func (s *sim) checkHealth(report status.Report) {
	fault := s.unhealthyMember()
	if fault == "" {
		s.calledHealthy = 0
	} else if report.Converged {
		if s.calledHealthy += restPoll; s.calledHealthy > 3*s.lookInterval+time.Minute {
			s.violate(trulyHealthy, "it has claimed for %s to have converged, and %s", s.calledHealthy, fault)
		}
	}
}

// roll is what a restart has a member load.
type roll struct {
	version config.Version
	args    string
	trusted fsm.Digest
}

// firstRestart is when a roll began, and with whom.
type firstRestart struct {
	member *member
	at     time.Time
}

// checkSettled judges a restart that takes effect, and notes it.
func (c *command) checkSettled(m *member) {
	was := m.process()
	if m.learner {
		return
	}
	rolls := was != nil && len(was.loaded.Differing(c.runner.files, fsm.Loaded)) > 0
	key := roll{version: c.Spec.Etcd.Version, args: fmt.Sprint(c.Spec.Etcd.Args), trusted: c.Authority.Files[fsm.FileCA]}
	switch first, begun := c.firstRestarts[key]; {
	case !begun && was != nil && !rolls:
		// A hung member is restarted with the files that it has, while its upgrade waits.
	case !begun:
		c.firstRestarts[key] = firstRestart{m, time.Now()}
	case first.member.removed || first.member.cluster != m.cluster:
	case first.member != m && rolls && c.observed[c.Host].serving() && c.Gate != nil && !c.Gate.Cold && time.Since(first.at) < c.Spec.Policy.SettleTime():
		c.violate(firstSettles, "%s is restarted %s after %s, the first of the roll", c.Host.Name, time.Since(first.at), first.member.home)
	}
}
