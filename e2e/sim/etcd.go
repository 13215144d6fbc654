package sim

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/reckon/reckon/fsm"
)

// healthInterval is how long etcd wants to have been connected before it changes its members.
const healthInterval = 5 * time.Second

// cluster is an etcd cluster. It has one member list, the committed one.
type cluster struct {
	// expiredCA is set once its CA has expired.
	expiredCA fsm.Digest
	id        fsm.ID
	token     string
	ca        fsm.Digest
	// members is sorted by id. founders stays as it was.
	members, founders []*member
	// former holds the last member that was removed from each peer URL.
	former map[string]*member

	leader   *member
	elected  time.Time
	electing bool
	// snapshot is when the latest was taken.
	snapshot time.Time
	// restored says that it began with a snapshot's data.
	restored bool
	// format is the minor version that its data is for, and migrating says that it is about to move to the next.
	format    int
	migrating bool
	database
	lineage
}

type member struct {
	cluster *cluster
	id      fsm.ID
	url     string
	home    *machine

	learner, started, removed bool
	// cutOff holds when it got back to a leader after a time without one.
	cutOff []time.Time
	// caughtUp outlasts the learner's death, as it does in the leader's eyes.
	caughtUp bool
	// catchUp is how long it must be in touch for that.
	catchUp time.Duration
	// file is the size that its database has grown to.
	file int64
	// minor is that of the version that it last ran.
	minor int

	history
}

// The refusals that pass by themselves.
var (
	errUnhealthy  = errors.New("etcdserver: unhealthy cluster")
	errNotInSync  = errors.New("etcdserver: can only promote a learner member which is in sync with leader")
	errNotStarted = errors.New("etcdserver: re-configuration failed due to not enough started members")
)

func majority(of int) int { return of/2 + 1 }

func (s *sim) addMember(c *cluster, host fsm.HostID, learner bool) {
	c.members = append(c.members, &member{
		cluster: c, id: s.newID(), url: host.PeerURL(), home: s.machineAt(host.Address),
		learner: learner, catchUp: s.upTo(20 * time.Second),
	})
	slices.SortFunc(c.members, func(a, b *member) int { return cmp.Compare(a.id, b.id) })
}

func (c *cluster) find(match func(*member) bool) *member {
	if i := slices.IndexFunc(c.members, match); i >= 0 {
		return c.members[i]
	}
	return nil
}

func (c *cluster) byID(id fsm.ID) *member { return c.find(func(m *member) bool { return m.id == id }) }

func (c *cluster) at(host fsm.HostID) *member {
	url := host.PeerURL()
	return c.find(func(m *member) bool { return m.url == url })
}

func (c *cluster) founderAt(host fsm.HostID) *member {
	return c.founders[slices.IndexFunc(c.founders, func(m *member) bool { return m.url == host.PeerURL() })]
}

// count counts the voters that meet the condition.
func (c *cluster) count(condition func(*member) bool) int {
	count := 0
	for _, m := range c.members {
		if !m.learner && condition(m) {
			count++
		}
	}
	return count
}

func (c *cluster) voters() int { return c.count(func(*member) bool { return true }) }

func (c *cluster) list() *fsm.Membership {
	list := &fsm.Membership{Cluster: c.id, Peers: make([]fsm.Peer, len(c.members))}
	for i, m := range c.members {
		list.Peers[i] = fsm.Peer{ID: m.id, URL: m.url, Learner: m.learner, Started: m.started}
	}
	return list
}

// process returns the one that runs as the member, or nil.
func (m *member) process() *process {
	if p := m.home.process; p != nil && p.member == m {
		return p
	}
	return nil
}

// alive reports whether the member takes part in raft, with whoever it can reach.
func (m *member) alive() bool {
	p := m.process()
	return p != nil && !p.frozen && !m.removed && (!m.learner || !m.home.firewalled) && p.flags.peerURL == m.url && family(p.loaded[fsm.FileCA]) == m.cluster.ca && !p.lockedOut()
}

func (m *member) hears(other *member) bool {
	return m.alive() && other.alive() && m.home.side == other.home.side
}

func (m *member) hasQuorum() bool {
	return !m.learner && m.cluster.count(m.hears) >= majority(m.cluster.voters())
}

func (m *member) inTouch() bool { return m.cluster.leader != nil && m.hears(m.cluster.leader) }

func (m *member) inTouchFor(duration time.Duration) bool {
	return m.inTouch() && time.Since(m.process().inTouch) >= duration
}

func (m *member) answers() bool {
	p := m.process()
	return p != nil && !p.unresponsive && !p.frozen && !p.defragmenting && m.home.has(fsm.FileServerCert)
}

// serves reports whether the member answers a linearizable read.
func (m *member) serves() bool { return !m.learner && m.answers() && m.inTouch() }

func (m *member) inSync() bool {
	m.caughtUp = m.caughtUp || m.inTouchFor(m.catchUp)
	return m.caughtUp
}

// learnsOfRemoval reports whether a peer would tell a process on the machine that its member was removed.
func (s *sim) learnsOfRemoval(on *machine, m *member) bool {
	return m.removed && m.cluster.contact(on) != nil || s.expelled(on, m)
}

// react lets etcd and systemd respond to a change.
func (s *sim) react() {
	for _, c := range s.clusters {
		s.keepLeader(c)
		s.migrate(c)
	}
	for _, m := range s.machines {
		switch p := m.process; {
		case p == nil:
		case !p.frozen && s.learnsOfRemoval(m, p.member):
			m.process = nil
		case !p.member.inTouch():
			if !p.inTouch.IsZero() {
				p.lostTouch = time.Now()
			}
			p.inTouch = time.Time{}
		case p.inTouch.IsZero():
			if without := time.Since(p.lostTouch); !p.lostTouch.IsZero() && (without > 4*time.Second || p.member.cluster.elected.Before(p.lostTouch) && without > 2*time.Second) {
				p.member.cutOff = append(p.member.cutOff[max(0, len(p.member.cutOff)-19):], time.Now())
			}
			p.member.cluster.replicate()
			p.inTouch, p.ready, p.member.started, p.member.disrupted = time.Now(), true, true, false
		}
		s.supervise(m)
	}
	s.reactNodes()
}

func (s *sim) keepLeader(c *cluster) {
	if c.leader != nil && !c.leader.hasQuorum() {
		s.tell("model", "cluster %s has no leader", c.id)
		c.leader, s.etcdChanged = nil, time.Now()
	}
	if c.leader != nil || c.electing || c.count((*member).hasQuorum) == 0 {
		return
	}
	c.electing = true
	s.after(s.between(100*time.Millisecond, 2*time.Second), func() {
		c.electing = false
		if able := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return !m.hasQuorum() }); len(able) > 0 {
			s.lead(pick(s.random, able...))
		}
	})
}

func (s *sim) lead(m *member) {
	s.tell("model", "%s leads cluster %s", m.home, m.cluster.id)
	m.cluster.leader, m.cluster.elected = m, time.Now()
	m.cluster.term++
	s.react()
}

// connected counts the voters that a member has been connected to for long enough, itself among them.
func (m *member) connected(except *member) int {
	return m.cluster.count(func(peer *member) bool {
		return peer != except && (peer == m || m.inTouchFor(healthInterval) && peer.inTouchFor(healthInterval))
	})
}

func (s *sim) addLearner(via *member, host fsm.HostID) error {
	switch c := via.cluster; {
	case c.voters() > 1 && via.connected(nil) < majority(c.voters()+1):
		return errUnhealthy
	case c.at(host) != nil:
	case c.voters() < len(c.members):
		return errors.New("etcdserver: too many learner members in cluster")
	default:
		s.addMember(c, host, true)
	}
	return nil
}

// refusalToPromote checks catch-up, and not that the learner still lives.
func (c *cluster) refusalToPromote(learner *member) error {
	switch {
	case !learner.inSync():
		return errNotInSync
	case c.count(func(m *member) bool { return m.started })+1 < majority(c.voters()+1):
		return errNotStarted
	}
	return nil
}

func (c *cluster) refusalToRemove(via, leaver *member) error {
	switch rest := majority(c.voters() - 1); {
	case leaver.learner:
	case c.count(func(m *member) bool { return m != leaver && m.started }) < rest:
		return errNotStarted
	case via.hears(leaver) && via.connected(leaver) < rest:
		return errUnhealthy
	}
	return nil
}

func (s *sim) remove(m *member) {
	s.tell("model", "member %s on %s is removed", m.id, m.home)
	m.removed, m.cluster.former[m.url] = true, m
	m.cluster.members = slices.DeleteFunc(m.cluster.members, func(other *member) bool { return other == m })
	s.react()
}

// foundedBy returns the cluster that a founding ticket leads into. Like etcd,
// it asks nobody whether there is one already under another token.
func (s *sim) foundedBy(founding *fsm.Founding, ca fsm.Digest) *cluster {
	if i := slices.IndexFunc(s.clusters, func(c *cluster) bool { return c.token == founding.Token }); i >= 0 {
		return s.clusters[i]
	}
	c := &cluster{id: s.newID(), token: founding.Token, ca: ca, former: map[string]*member{}}
	for _, founder := range founding.Founders {
		s.addMember(c, founder, false)
	}
	c.founders = slices.Clone(c.members)
	s.clusters = append(s.clusters, c)
	return c
}

// contact returns a live member that a newcomer on the machine can ask about the cluster, or nil.
func (c *cluster) contact(from *machine) *member {
	return c.find(func(m *member) bool { return m.alive() && m.home.side == from.side })
}
