package sim

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// ledger is the checks' own reading of the log: what people have asked for, and
// which actions are open. It does not use the fold, which is under test.
type ledger struct {
	// spec is nil before the first revision, and after a destroy.
	spec   *config.Cluster
	paused bool
	open   map[events.Sequence]fsm.Action
	// cutShort says that the revision in force is the first part of a file.
	cutShort bool
	// asked holds the hosts that are to be in maintenance, and drained those that are.
	asked, drained map[fsm.HostID]bool
	// dropped holds when a watched file took each host away.
	dropped map[fsm.HostID]time.Time
	// versionSince is when the spec came to its version.
	versionSince time.Time
	// failedSnapshots counts those since the last that succeeded.
	failedSnapshots int
	// list is the last member list, and listed holds the members of all.
	list   []fsm.Peer
	listed map[fsm.ID]bool
	// raised counts the times that each block was raised since anything happened from outside.
	raised map[fsm.Block]int
	// ca tells the cluster that is wanted from those that were destroyed.
	ca fsm.Digest

	// keys does so for Kubernetes.
	keys *fsm.Authority
	// droppedNodes holds when a watched file took a role of Kubernetes from each host.
	droppedNodes map[fsm.HostID]time.Time
	// forced holds the names that an operator has had drained by force.
	forced map[string]bool
	// joined holds the hosts that have begun to join and whose Node is not deleted, and served those seen with an API server that was ready.
	joined, served map[fsm.HostID]bool
	// resolved says that an operator has settled a dispute, after which control planes are halted as for a restore.
	resolved bool

	// givenUpObjects holds the protected objects whose pruning an operator has approved.
	givenUpObjects []string
	// baseContent is what the addon base was last to be given, and failedHook the same if its hook has failed since.
	baseContent, failedHook fsm.Digest

	upkeepLedger
	taskLedger
	schedule scheduleLedger
}

// history is what the checks remember of a member.
type history struct {
	// hasReceipt says that its host has recorded its first start.
	hasReceipt bool
	// lostData says that its data has been gone at some time, and writtenOff that an operator said so.
	lostData, writtenOff bool
	// disrupted says that reckon restarted it, and it has not been back since.
	disrupted bool
}

// observedHost is the last that the running daemon was told of a host.
type observedHost struct {
	reconciler.VisitResult
	began, probed time.Time
}

func (t observedHost) serving() bool {
	seen := t.Observation
	return seen != nil && seen.Answer != nil && seen.Answer.Serving && seen.Stability != fsm.Unstable && seen.Contact != fsm.Unstable
}

func (t observedHost) servesAPI() bool {
	return t.Observation != nil && t.Observation.Node != nil && t.Observation.Node.Settled(fsm.APIServer)
}

func (s *sim) noteObserved(host fsm.HostID, result observedHost) {
	if result.Observation != nil || result.Failure != nil {
		if s.withSchedule {
			s.noteCalm(host, result)
		}
		s.observed[host] = result
	}
	if l := &s.ledger; result.Observation != nil && slices.Contains(l.restore.Off, host) && !slices.Contains(l.backFromOff, host) {
		l.backFromOff = append(l.backFromOff, host)
	}
}

func (c *command) noteEffect() {
	if _, open := c.ledger.open[c.Claim.Fence]; open && c.runner.boots == c.boots && (!c.foundUnclaimed || !c.orphaned()) {
		c.changed[c.Runner()] = time.Now()
	}
}

// forgetRepeats is for when something happens from outside, which may call for any step again.
func (l *ledger) forgetRepeats() {
	clear(l.raised)
	clear(l.repaired)
}

// gives reports whether the spec gives the host one of the roles.
func gives(spec *config.Cluster, host fsm.HostID, roles ...config.Role) bool {
	return spec != nil && slices.ContainsFunc(spec.Nodes, func(node config.Node) bool { return fsm.IDOf(node) == host && slices.ContainsFunc(roles, node.Has) })
}

func wantsNode(spec *config.Cluster, host fsm.HostID) bool {
	return gives(spec, host, config.RoleControlPlane, config.RoleWorker)
}

// current returns the cluster that reckon is keeping, or nil.
func (s *sim) current() *cluster {
	for _, c := range slices.Backward(s.clusters) {
		if c.ca == s.ledger.ca && !s.ledger.superseded(c) && !c.rival {
			return c
		}
	}
	return nil
}

func decode[T any](data []byte) *T {
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		panic(err) // reckon has just encoded it
	}
	return value
}

// enter reads an event as it is stored.
func (s *sim) enter(event events.Event, blobs map[string][]byte) {
	l := &s.ledger
	if s.withSchedule {
		s.enterOfSchedule(event)
	}
	if s.withTasks {
		s.enterOfTasks(event)
		s.enterOfAddons(event)
	}
	if s.withNodes {
		l.enterOfNodes(event)
		s.enterOfNodeRolls(event)
	}
	s.enterOfUpkeep(event)
	s.enterOfWrites(event)
	switch event.Type {
	case events.ActionStarted:
		action := decode[fsm.Action](event.Data)
		s.checkIntent(*action)
		if l.open[event.Sequence] = *action; action.Verb == fsm.CommitRestore {
			s.enterCommit()
		}
	case events.ActionSucceeded:
		done := decode[fsm.ActionSucceeded](event.Data)
		if slices.Contains(l.open[done.Started].Services, fsm.Kubelet) {
			delete(l.outlived, done.Host)
		}
		delete(l.open, done.Started)
		if done.Verb == fsm.CreateCA {
			l.ca = done.Authority.Files[fsm.FileCA]
		}
		if done.Verb == fsm.Snapshot {
			l.failedSnapshots = 0
		}
		if done.Verb == fsm.Compact || done.Verb == fsm.Defragment || done.Verb == fsm.Disarm {
			s.checkRepairs(done.Verb, done.Host)
		}
		if done.Verb == fsm.Drain && l.asked[done.Host] {
			l.drained[done.Host] = true
		}
	case events.ActionFailed:
		failed := decode[fsm.Outcome](event.Data)
		delete(l.open, failed.Started)
		if failed.Verb == fsm.Snapshot {
			l.failedSnapshots++
		}
	case events.RevisionAccepted:
		record := decode[fsm.RevisionRecord](event.Data)
		s.enterRevision(record.Revision, event.Time, decode[config.Cluster](blobs[string(record.Digest)]))
	case events.ClusterObserved:
		membership := decode[fsm.Membership](event.Data)
		if s.givenUp(membership.Cluster) {
			s.violate(oldDataOut, "the member list of cluster %s is recorded, which a restore has given up", membership.Cluster)
		}
		list := membership.Peers
		s.checkList(list)
		l.list = list
		for _, peer := range list {
			l.listed[peer.ID] = true
		}
	case events.HostBlocked, events.ClusterBlocked:
		s.checkFlapping(*decode[fsm.Block](event.Data))
	case events.ClusterPaused, events.ClusterResumed:
		l.paused = event.Type == events.ClusterPaused
	case events.HostDraining:
		l.asked[decode[fsm.HostDraining](event.Data).Host] = true
	case events.HostUncordoned, events.HostForgotten:
		host := decode[fsm.HostUncordoned](event.Data).Host
		delete(l.asked, host)
		delete(l.drained, host)
	case events.HostTrusted:
		if c := s.current(); c != nil {
			if m := c.at(decode[fsm.HostTrusted](event.Data).Host); m != nil {
				m.writtenOff = true
			}
		}
	case events.ClusterDestroying:
		l.spec, l.ca, l.list = nil, "", nil
		clear(l.asked)
		clear(l.drained)
	}
}

func (l *ledger) enterOfNodes(event events.Event) {
	g := decode[eventSummary](event.Data)
	switch verb, done := fsm.Verb(g.Action), event.Type == events.ActionSucceeded; {
	case done && verb == fsm.CreateKeys && l.spec != nil:
		l.keys = decode[fsm.Yield](event.Data).Authority
	case event.Type == events.ActionStarted && verb == fsm.JoinNode:
		l.joined[g.Host] = true
	case done && verb == fsm.DeleteNode, event.Type == events.HostForgotten:
		delete(l.joined, g.Host)
		delete(l.served, g.Host)
	case event.Type == events.ActionStarted && verb == fsm.CommitRestore:
		clear(l.served)
	case done && verb == fsm.Demote, event.Type == events.HostTrusted:
		delete(l.served, g.Host)
	case event.Type == events.ClusterResolved:
		l.resolved, l.outlived = true, maps.Clone(l.joined)
		clear(l.served)
	case event.Type == events.HostMoved:
		delete(l.joined, fsm.HostID{Name: g.Host.Name, Address: decode[struct{ From string }](event.Data).From})
		l.joined[g.Host] = true
	case event.Type == events.HostObserved:
		if l.joined[g.Host] && (observedHost{VisitResult: reconciler.VisitResult{Observation: g.Observation}}).servesAPI() {
			l.served[g.Host] = true
		}
	case event.Type == events.HostDraining:
		l.forced[g.Host.Name] = l.forced[g.Host.Name] || decode[fsm.HostDraining](event.Data).Force
	case event.Type == events.HostUncordoned:
		delete(l.forced, g.Host.Name)
	case event.Type == events.ClusterDestroying:
		l.keys = nil
		clear(l.forced)
		clear(l.joined)
		clear(l.served)
	}
}

func (s *sim) enterRevision(revision events.Revision, read time.Time, spec *config.Cluster) {
	l := &s.ledger
	s.checkRevision(revision, spec)
	s.checkCut(revision, spec)
	if l.spec == nil || l.spec.Etcd.Version != spec.Etcd.Version {
		l.versionSince = time.Now()
	}
	if l.spec != nil && revision.Source == watchedPath && !approved(revision) {
		for _, node := range l.spec.Nodes {
			host := fsm.IDOf(node)
			if node.Has(config.RoleEtcd) && !gives(spec, host, config.RoleEtcd) {
				l.dropped[host] = read
			}
			if node.RunsKubelet() && !wantsNode(spec, host) && l.joined[host] {
				l.droppedNodes[host] = read
			}
		}
	}
	if revision.Source != watchedPath || approved(revision) {
		// A person has spoken since, and stands for all that this file leaves out.
		clear(l.dropped)
		clear(l.droppedNodes)
	}
	l.spec = spec
}
