package sim

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/status"
)

// No acknowledged write is lost unless an operator was told and agreed.
const writesKept rule = "writes-kept"

// HasDeceit reports whether a seed's members also lie, as those without Kubernetes do in the 300s, 400s and 800s of every thousand.
func HasDeceit(seed uint64) bool {
	return !HasNodes(seed) && slices.Contains([]uint64{3, 4, 8}, seed/100%10)
}

// writes are those that a cluster has acknowledged, each by a number of its own. A list is never changed in place.
type writes []int

func (w writes) revision() int64 { return int64(len(w)) + 1 }

// lineage is what a cluster has been through that its id does not tell.
type lineage struct {
	writes writes
	term   uint64
	// forcedFrom is the cluster that one member broke away from, with --force-new-cluster. forcer is that member.
	forcedFrom *cluster
	forcer     fsm.ID
	// rival says that another cluster with its id is the one that reckon keeps.
	rival bool
	// wentBack says that its disks did, and lostWrites that reckon can tell, and no operator has accepted it.
	wentBack, lostWrites bool
	// unwritten holds its clients back until reckon has noticed, if the loss is of writes after its last sample. New writes would leave no trace of that.
	unwritten bool
}

// acceptWrite is a client's write, which every member that is in touch gets.
func (s *sim) acceptWrite(c *cluster) {
	if c.leader == nil || c.unwritten {
		return
	}
	s.written++
	c.writes = append(slices.Clip(c.writes), s.written)
	c.replicate()
}

func (c *cluster) replicate() {
	for _, m := range c.members {
		if m.hasData() && m.inTouch() {
			m.home.disk().wal.writes = c.writes
		}
	}
}

func (w writes) sample() fsm.Sample {
	if len(w) == 0 {
		return fsm.Sample{}
	}
	return fsm.Sample{Revision: w.revision(), Key: "key", Digest: fsm.Digest(strconv.Itoa(w[len(w)-1]))}
}

func (w writes) lack(sample fsm.Sample) bool {
	return sample.Key != "" && (w.revision() < sample.Revision || w[:sample.Revision-1].sample() != sample)
}

func (m *member) report(asked fsm.Sample) *fsm.MemberReport {
	c, said := m.cluster, &fsm.MemberReport{Cluster: m.cluster.id, Member: m.id}
	if !m.serves() {
		return said
	}
	said.Peers, said.Progress = c.list().Peers, fsm.Progress{Revision: c.writes.revision(), Leader: c.leader.id}
	if said.Lacks = c.writes.lack(asked); c.leader == m {
		said.Term, said.Sample, said.Sampled = c.term, c.writes.sample(), true
	}
	return said
}

// bookmarks is the state folder's. The daemon's goroutines use it.
type bookmarks struct {
	mu   sync.Mutex
	last fsm.Bookmark
}

func (b *bookmarks) Read() fsm.Bookmark {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last
}

func (b *bookmarks) Write(bookmark fsm.Bookmark) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = bookmark
}

// intactCluster returns the cluster that reckon keeps, if nobody has tampered with it and every member has its data.
func (s *sim) intactCluster() *cluster {
	c := s.current()
	if c == nil || c.leader == nil || c.wentBack || slices.ContainsFunc(s.clusters, func(other *cluster) bool { return other.rival && other.id == c.id && other.hasData() }) {
		return nil
	}
	if c.find(func(m *member) bool { return !m.hasData() || m.home.disk().wal.damaged || m.home.off }) != nil {
		return nil
	}
	return c
}

func (s *sim) hasRival(c *cluster) bool {
	return slices.ContainsFunc(s.clusters, func(other *cluster) bool { return other.rival && other.id == c.id })
}

func (m *member) hasData() bool {
	wal := m.home.disk().wal
	return wal != nil && wal.member == m
}

func (c *cluster) hasData() bool { return c.find((*member).hasData) != nil }

// forceNewCluster is what etcd's manual says to do in an outage, done to a member that is only cut off.
func (s *sim) forceNewCluster(t *task) {
	c := s.intactCluster()
	if c == nil || c.voters() < 2 {
		return
	}
	old := pick(s.random, c.members...)
	if old.learner {
		return
	}
	m, wal := old.home, old.home.disk().wal
	forced := &cluster{id: c.id, token: c.token, ca: c.ca, former: map[string]*member{}, restored: c.restored, format: c.format, database: c.database}
	forced.lineage = lineage{writes: wal.writes, term: c.term, forcedFrom: c, forcer: old.id, rival: true}
	self := new(*old)
	self.cluster, wal.member, old.lostData = forced, self, true
	forced.members, forced.founders, s.clusters = []*member{self}, c.founders, append(s.clusters, forced)
	m.side = pick(s.random, 0, 1, 1)
	s.stopUnit(m)
	s.startUnit(m)
	s.disturb("%s, on side %d, is started with --force-new-cluster", m, m.side)
	if s.faultEnds(t) {
		m.side = 0
		s.disturb("%s is back with its peers", m)
	}
}

// expelled reports whether a member that broke away would tell a process on the machine that its member was removed.
func (s *sim) expelled(on *machine, m *member) bool {
	return slices.ContainsFunc(s.clusters, func(c *cluster) bool { return c.forcedFrom == m.cluster && c.forcer != m.id && c.contact(on) != nil })
}

// revertDisks puts the members' disks back to an older image: all of them, or all but one, which then cannot follow the others.
func (s *sim) revertDisks(*task) {
	c := s.intactCluster()
	if c == nil || len(c.writes) == 0 {
		return
	}
	var spared *member
	if m := pick(s.random, c.members...); c.voters() > 2 && m.inTouch() && s.chance(0.4) {
		c.replicate()
		spared = m
	}
	c.writes, c.term = c.writes[:s.IntN(len(c.writes))], c.term/2
	known := s.bookmarks.Read()
	c.wentBack, c.lostWrites = true, known.Cluster == c.id && known.Revision > c.writes.revision()
	c.unwritten = (c.lostWrites || spared != nil) && (known.Cluster != c.id || !c.writes.lack(known.Sample))
	for _, m := range c.members {
		s.stopUnit(m.home)
	}
	for _, m := range c.members {
		if wal := m.home.disk().wal; m == spared {
			wal.damaged, wal.readable = true, true
		} else {
			wal.writes = c.writes
		}
		s.startUnit(m.home)
	}
	s.disturb("the disks go back to revision %d (but for one: %t)", c.writes.revision(), spared != nil)
}

// enterOfWrites follows what reckon has noticed, and what an operator has agreed to.
func (s *sim) enterOfWrites(event events.Event) {
	c := s.current()
	if c == nil {
		return
	}
	switch event.Type {
	case events.HostDissented:
		c.unwritten = c.unwritten && decode[fsm.Dissent](event.Data).Setback == nil
	case events.ClusterObserved:
		s.follow(decode[fsm.Membership](event.Data).Peers)
	case events.ClusterResolved:
		resolved := decode[fsm.Resolved](event.Data)
		s.follow(resolved.Peers)
		s.ledger.list = resolved.Peers
		for _, host := range resolved.GivenUp {
			if wal := s.machineAt(host.Address).volume.wal; wal != nil {
				wal.givenUp = true
			}
			if m := s.current().at(host); m != nil {
				m.writtenOff = true
			}
		}
		// The disks may have gone back after the observation that the operator was shown.
		if c = s.current(); resolved.Progress.Revision <= c.writes.revision() {
			c.lostWrites, c.unwritten = false, false
		}
	case events.ClusterConverged:
		if c.lostWrites && s.heardSinceDisturbed(c) {
			s.violate(writesKept, "it claims to have converged, and nobody has agreed to the loss of the writes after revision %d", c.writes.revision())
		}
	}
}

// follow makes the cluster with that list the one that reckon keeps.
func (s *sim) follow(list []fsm.Peer) {
	kept := s.current()
	for _, c := range s.clusters {
		if c.rival && c.id == kept.id && !fsm.SameMembers(kept.list().Peers, list) && fsm.SameMembers(c.list().Peers, list) {
			c.rival, kept.rival = false, true
			return
		}
	}
}

// heardSinceDisturbed reports whether some member has been seen to serve since anything last happened.
func (s *sim) heardSinceDisturbed(c *cluster) bool {
	for host, observed := range s.observed {
		if c.at(host) != nil && observed.serving() && observed.began.After(s.disturbed) {
			return true
		}
	}
	return false
}

// checkWrites judges the setting aside of data by the writes that only it holds.
func (c *command) checkWrites() {
	wal, kept := c.runner.disk().wal, c.current()
	// To drop a host from the file, or to restore, is to agree.
	if wal == nil || kept == nil || wal.givenUp || wal.member.cluster.id != kept.id || !gives(c.Spec, c.Host, config.RoleEtcd) || c.disturbed.After(c.observed[c.Host].probed) || wal.member.removed {
		return
	}
	if from := wal.member.cluster.forcedFrom; wal.damaged && !wal.readable || from == kept && from.byID(wal.member.id) == nil {
		return
	}
	if i := slices.IndexFunc(wal.writes, func(write int) bool { return !slices.Contains(kept.writes, write) }); i >= 0 {
		c.violate(writesKept, "%s on %s takes revision %d away, which the cluster lacks", c.Verb, c.Host.Name, i+2)
	}
}

// resolve is an operator who picks a side, and reports whether there was one that is a quorum.
func (s *sim) resolve(t *task) bool {
	s.ask(t, reconciler.Request{Observe: true})
	t.sleep(5 * time.Second)
	state, err := reconciler.Replay(s.ctx, clusterName, s.log)
	if err != nil {
		return false
	}
	draft := &fsm.Draft{State: state, Now: time.Now()}
	asked := draft.ObservationStart()
	for _, h := range state.Hosts {
		if observed := s.observed[h.ID]; observed.MemberReport != nil {
			draft.ObserveMember(h, asked, observed.Observation, observed.MemberReport)
		}
	}
	for _, i := range s.Perm(len(state.Hosts)) {
		name := state.Hosts[i].ID.Name
		if r, err := admit.PreviewResolve(state, name); err == nil && !r.NeedsRestore {
			s.ask(t, reconciler.Request{Op: reconciler.OpResolve, Keep: name, GiveUp: r.GivenUp()})
			return true
		}
	}
	return false
}

func inDispute(report status.Report) bool {
	return slices.ContainsFunc(report.Blocked, func(block status.Block) bool {
		return block.Reason == "SplitBrain" || block.Reason == "RevisionWentBack"
	})
}
