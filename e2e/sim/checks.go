package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
)

// rule names a promise. A failure is reported under it.
type rule string

const (
	// A host is acted on only after an observation by this process that succeeded.
	observedFirst rule = "observed-first"
	// That observation came after the last command on the host.
	freshObservation rule = "fresh-observation"
	// No member list is recorded over a newer one.
	freshList rule = "fresh-list"
	// No command is sent before its intent is in the log.
	intentFirst rule = "intent-first"
	// No command begins once the log has its outcome.
	settledForGood rule = "settled-for-good"
	// One action a host, and one in the cluster that bears on quorum.
	oneAtATime rule = "one-at-a-time"
	// A voter is taken down only while the rest hold a quorum, hosts in maintenance not counted.
	quorumKept rule = "quorum-kept"
	// A leader hands over before it is taken down, unless that is only to defragment a small database.
	handOver rule = "hand-over"
	// Only a learner that was seen caught up, and lives, gets a vote.
	promoteWhenReady rule = "promote-when-ready"
	// A voter is removed only if the file dropped it or its data is gone.
	noEviction rule = "no-eviction"
	// A serving voter leaves only once its replacement has a vote.
	addBeforeRemove rule = "add-before-remove"
	// A cluster is founded once.
	foundOnce rule = "found-once"
	// No member starts again without the data that it had.
	noAmnesia rule = "no-amnesia"
	// A host with another's claim or data is left alone.
	onlyOurs rule = "only-ours"
	// The data of a member is not set aside.
	dataKept rule = "data-kept"
	// A snapshot comes before the removal of a voter, if one can be had, and before an upgrade.
	snapshotFirst rule = "snapshot-first"
	// A roll goes no further while a member that it restarted is down.
	rollHalts rule = "roll-halts"
	// An edit of dataDir is refused, and one that drops half the members is held.
	badEdit rule = "bad-edit"
	// A watched file's removals wait 5 s.
	halfWritten rule = "half-written"
	// Nothing starts in a paused cluster, or on a host in maintenance.
	handsOff rule = "hands-off"

	// The loop neither panics nor finds its own log senseless.
	keepsRunning rule = "keeps-running"
	// Once faults stop, reckon converges or is blocked, and what it says is true.
	comesToRest rule = "comes-to-rest"
	// At rest it appends nothing.
	staysQuiet rule = "stays-quiet"
	// A replay of the log gives the running loop's report.
	replays rule = "replays"
	// From any state, the forecast ends and lists no step over and over.
	forecasts rule = "forecasts"
)

// checkIntent judges an action as it is logged, by what reckon has been told and asked.
func (s *sim) checkIntent(action fsm.Action) {
	if s.ledger.paused && (action.Verb != fsm.Backup || !s.ledger.backupAsked) {
		s.violate(handsOff, "%s starts in a paused cluster", action.Verb)
	}
	s.checkUpkeepIntent(action)
	if action.Host == (fsm.HostID{}) {
		return
	}
	s.checkCompany(action)
	// These need the API at most, and never the host.
	if action.Verb != fsm.Drain && action.Verb != fsm.Evict && !action.Lost {
		s.checkRunner(action)
	}
	s.checkNodeIntent(action)
	c := s.current()
	if c == nil {
		return
	}
	switch subject, observed := c.byID(action.Member), s.observed[action.Host]; {
	case subject == nil:
	case action.Verb == fsm.Promote:
		if observed.Observation == nil || observed.Observation.Answer == nil || !observed.Observation.Answer.CaughtUp {
			s.violate(promoteWhenReady, "%s is to be promoted, and was not seen caught up", action.Host.Name)
		}
	case action.Verb == fsm.Join:
		s.checkVersion(action, s.ledger.spec.Etcd.Version, c)
	case action.Verb == fsm.Remove && !subject.learner:
		s.checkReasonToRemove(action.Host, subject)
	case action.Verb == fsm.Restart && observed.serving():
		s.checkVersion(action, action.Release.Version, c)
		if disrupted := c.find(func(m *member) bool { return m != subject && m.disrupted && !m.learner }); disrupted != nil {
			s.violate(rollHalts, "%s is to be restarted, and %s has not come back from its restart", action.Host.Name, disrupted.home)
		}
		if observed.Observation.Answer.Version != s.ledger.spec.Etcd.Version && c.snapshot.Before(s.ledger.versionSince) && !s.unstable(c) {
			s.violate(snapshotFirst, "%s is to be upgraded without a snapshot", action.Host.Name)
		}
	}
}

func (s *sim) checkCompany(action fsm.Action) {
	bearsOnQuorum := func(action fsm.Action) bool {
		return slices.Contains([]fsm.Verb{fsm.AddLearner, fsm.Promote, fsm.Remove, fsm.Restart, fsm.Defragment}, action.Verb) ||
			(action.Verb == fsm.Drain || action.Verb == fsm.Reboot && !s.ledger.drained[action.Host]) && (action.Member != 0 || !s.withNodes)
	}
	for _, open := range s.ledger.open {
		if open.Runner() == action.Runner() || bearsOnQuorum(open) && bearsOnQuorum(action) {
			s.violate(oneAtATime, "%s %s starts beside an open action", action.Verb, action.Host.Name)
		}
	}
}

func (s *sim) checkRunner(action fsm.Action) {
	runner := action.Runner()
	observed, m := s.observed[runner], s.machineAt(runner.Address)
	switch {
	case observed.Observation == nil:
		s.violate(observedFirst, "%s is to run on %s, where no observation has just succeeded", action.Verb, runner.Name)
	case observed.probed.Before(s.changed[runner]):
		s.violate(freshObservation, "%s is to run on %s, which has not been probed since its last command", action.Verb, runner.Name)
	case m.claimedByOther() || m.foreign() && !action.Verb.OfNode() && (action.Verb != fsm.Reboot && action.Verb != fsm.CheckReboot || !m.claimedFor(fsm.CleanNode)) && (action.Task == nil || action.Task.Claims == events.KindMember):
		s.violate(onlyOurs, "%s is to run on %s, which is someone else's", action.Verb, runner.Name)
	case action.Task != nil && action.Task.Run != 0, action.Verb == fsm.CheckReboot:
		// An operator has asked for it on this very host.
	case action.Verb == fsm.Halt, action.Verb == fsm.SetAside && observed.Observation.Data != nil && s.givenUp(observed.Observation.Data.Cluster):
		// Maintenance is no reason to let a host serve what a restore has undone.
	case s.ledger.drained[runner] && action.Verb != fsm.Reboot && (action.Verb.OfNode() && wantsNode(s.ledger.spec, runner) || !action.Verb.OfNode() && gives(s.ledger.spec, runner, config.RoleEtcd)):
		s.violate(handsOff, "%s is to run on %s, which is in maintenance", action.Verb, runner.Name)
	}
}

func (s *sim) checkReasonToRemove(host fsm.HostID, leaver *member) {
	reinstalled := leaver.home.claim == nil
	// A founder that the others have left behind has no data to lose.
	dataGone := leaver.writtenOff || leaver.lostData && !reinstalled || !leaver.started
	switch {
	case dataGone || leaver.lostData && s.disturbed.After(s.observed[host].probed):
	case gives(s.ledger.spec, host, config.RoleEtcd):
		s.violate(noEviction, "%s is to be removed, though it is wanted and nobody knows its data to be gone", host.Name)
	case time.Since(s.ledger.dropped[host]) < 5*time.Second:
		s.violate(halfWritten, "%s is to be removed %s after a watched file dropped it", host.Name, time.Since(s.ledger.dropped[host]))
	}
	// A machine that is to join again itself has to leave first.
	wanted := withRole(s.ledger.spec, config.RoleEtcd)
	rejoins := slices.ContainsFunc(wanted, func(node config.Node) bool { return s.machineAt(node.Address) == leaver.home })
	voters := len(slices.DeleteFunc(slices.Clone(s.ledger.list), func(peer fsm.Peer) bool { return peer.Learner }))
	if s.observed[host].serving() && !s.ledger.drained[host] && !rejoins && voters <= len(wanted) {
		s.violate(addBeforeRemove, "%s is to be removed while it serves, leaving %d voters of the %d wanted", host.Name, voters-1, len(wanted))
	}
	noneToBeHad := !s.observed[host].serving() && s.ledger.failedSnapshots >= 4
	if time.Since(leaver.cluster.snapshot) > 15*time.Minute && !noneToBeHad {
		s.violate(snapshotFirst, "%s is to be removed without a snapshot", host.Name)
	}
}

// checkList notices an older list by what it undoes: an addition, a promotion or a first start.
func (s *sim) checkList(list []fsm.Peer) {
	for _, was := range s.ledger.list {
		i := slices.IndexFunc(list, func(peer fsm.Peer) bool { return peer.ID == was.ID })
		if i < 0 && s.current().byID(was.ID) != nil || i >= 0 && (list[i].Learner && !was.Learner || was.Started && !list[i].Started) {
			s.violate(freshList, "a member list is recorded that is behind the last on member %s", was.ID)
		}
	}
}

func (s *sim) checkFlapping(block fsm.Block) {
	// A member that crashes late does run for a moment after each start.
	if !s.faultsOver || s.lateDeath {
		return
	}
	// Where the quorum itself comes and goes, so do the causes of blocks.
	if c := s.current(); c != nil && c.count((*member).comesAndGoes) > 0 &&
		c.count(func(m *member) bool { return !m.learner && m.alive() && !m.comesAndGoes() }) < majority(c.voters()) {
		return
	}
	if s.ledger.raised[block]++; s.ledger.raised[block] > 3 {
		s.violate(staysQuiet, "the block %s of %s keeps coming and going", block.Reason, block.Host.Name)
	}
}

func approved(revision events.Revision) bool { return strings.HasPrefix(revision.Reason, "approved") }

func (s *sim) checkRevision(revision events.Revision, next *config.Cluster) {
	c, current := s.current(), s.ledger.spec
	if c == nil || current == nil {
		return
	}
	if next.Etcd.DataDir != current.Etcd.DataDir && c.leader != nil {
		s.violate(badEdit, "revision %d moves the data folder", revision.Number)
	}
	// Which machines exist is beyond doubt only in a cluster that had converged.
	if approved(revision) || s.daemon == nil || !s.daemon.loop.Report().Converged {
		return
	}
	for _, role := range []config.Role{config.RoleEtcd, config.RoleControlPlane, config.RoleWorker} {
		all := withRole(current, role)
		dropped := slices.DeleteFunc(slices.Clone(all), func(node config.Node) bool { return gives(next, fsm.IDOf(node), role) })
		if len(dropped) > 0 && 2*len(dropped) >= len(all) {
			s.violate(badEdit, "revision %d takes the role %s from %d of %d hosts unapproved", revision.Number, role, len(dropped), len(all))
		}
	}
}

func (s *sim) checkLaunch(order reconciler.Order) {
	if open, ok := s.ledger.open[order.Claim.Fence]; !ok || open.Verb != order.Verb {
		s.violate(intentFirst, "%s %s is launched, and the log does not hold its intent", order.Verb, order.Host.Name)
	}
}
