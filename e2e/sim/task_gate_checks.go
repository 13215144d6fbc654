package sim

import (
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// The rules about tasks on hosts that serve. One that stops services is also held to those for a restart.
const (
	// A task reaches a second host in use only once the first has stayed healthy for policy.settle.
	taskSettles rule = "task-settles"
	// A before-install task runs where a member or a kubelet does only with an operator's consent.
	bareOnly rule = "bare-only"
	// A healthy member restarts with an edit only once it has done that edit's tasks.
	taskBeforeRestart rule = "task-before-restart"
)

// taskGateLedger is the part of the [ledger] about those.
type taskGateLedger struct {
	// inUse holds the hosts that the cluster has converged with, and rested is when it last did.
	inUse  map[fsm.HostID]bool
	rested time.Time
	// editsAndRequests counts the revisions and operators' requests since.
	editsAndRequests int
	// firstRuns holds where each script has first run since, on a host in use.
	firstRuns map[firstRunKey]*firstRun
	consented map[hostTask]bool
	// repairs counts the runs for a failing check.
	repairs map[hostTask]int
}

type firstRunKey struct {
	fsm.RolledTask
	script string
}

type firstRun struct {
	host    fsm.HostID
	started events.Sequence
	ended   time.Time
}

func newTaskGateLedger() taskGateLedger {
	return taskGateLedger{inUse: map[fsm.HostID]bool{}, firstRuns: map[firstRunKey]*firstRun{}, consented: map[hostTask]bool{}, repairs: map[hostTask]int{}}
}

// undisturbed reports whether one edit or request is all that has happened since the cluster converged.
func (s *sim) undisturbed() bool {
	return s.ledger.editsAndRequests == 1 && s.disturbed.Before(s.ledger.rested.Add(-2*s.lookInterval))
}

func (s *sim) enterOfTaskGate(event events.Event) {
	l := &s.ledger
	switch host := decode[eventSummary](event.Data).Host; event.Type {
	case events.ClusterConverged:
		for _, node := range l.spec.Nodes {
			l.inUse[fsm.IDOf(node)] = true
		}
		l.rested, l.editsAndRequests = time.Now(), 0
		clear(l.firstRuns)
	case events.ClusterDestroying, events.ClusterRestoring, events.ClusterImported:
		clear(l.inUse)
	case events.HostForgotten, events.HostTrusted:
		delete(l.inUse, host)
	case events.RevisionAccepted, events.TaskRequested:
		l.editsAndRequests++
	case events.HostDraining, events.HostRebooting, events.CertificateRotating:
		l.editsAndRequests += 2
	case events.ClusterApproved:
		for _, held := range decode[fsm.Approved](event.Data).Tasks {
			for _, name := range held.Names {
				l.consented[hostTask{held.Host, name}] = true
			}
		}
	case events.ActionStarted:
		s.checkGatedIntent(*decode[fsm.Action](event.Data), event.Sequence)
	case events.ActionSucceeded, events.ActionFailed:
		s.enterTaskEnd(decode[fsm.ActionSucceeded](event.Data))
	}
}

func (s *sim) enterTaskEnd(end *fsm.ActionSucceeded) {
	l := &s.ledger
	ran := end.Task != nil && end.Task.Outcome != events.OutcomeSkipped
	for key, first := range l.firstRuns {
		if first.started != end.Started {
			continue
		}
		if first.ended = time.Now(); !ran {
			delete(l.firstRuns, key)
		}
	}
	if order := l.open[end.Started].Task; order != nil && order.Repairs {
		l.repairs[hostTask{end.Host, order.Name}]++
	}
}

func (s *sim) checkGatedIntent(action fsm.Action, sequence events.Sequence) {
	l := &s.ledger
	if action.Verb == fsm.JoinNode || action.Verb == fsm.AddLearner {
		delete(l.inUse, action.Host)
	}
	// A host that has only just joined may go first, too.
	if goesFirst := action.Task != nil && action.Task.Settles; !l.inUse[action.Host] && !goesFirst || !s.undisturbed() {
		return
	}
	if action.Verb == fsm.Restart && slices.Contains(action.Files, fsm.FileFlags) && s.observed[action.Host].serving() && s.observed[action.Host].Observation.Stability == fsm.Steady && !s.withNodes {
		if name := s.firstUndone(action.Host, config.AfterJoin, 0, ""); name != "" {
			s.violate(taskBeforeRestart, "%s is to be restarted before the task %s", action.Host.Name, name)
		}
	}
	if action.Verb != fsm.RunTask || action.Task.Repairs || action.Task.At == config.BeforeDrain || action.Task.At == config.BeforeLeave || l.drained[action.Host] {
		return
	}
	task := taskNamed(l.spec, action.Task.Name)
	key := firstRunKey{action.Task.Rolled(), task.Script}
	switch first := l.firstRuns[key]; {
	case first == nil && !s.seenWell(action.Host) && !action.Task.Settles:
	case !task.Disrupts() || action.Task.Run == 0 && s.machineAt(action.Host.Address).hasDone(task):
	case first == nil || first.host == action.Host && first.ended.Add(l.spec.Policy.SettleTime()).After(time.Now()):
		l.firstRuns[key] = &firstRun{host: action.Host, started: sequence}
	case first.host != action.Host && l.spec.Policy.SettleTime() > 0 && (first.ended.IsZero() || time.Since(first.ended) < l.spec.Policy.SettleTime()):
		s.violate(taskSettles, "%s is to run the task %s before %s has stayed healthy after it", action.Host.Name, task.Name, first.host.Name)
	}
}

func (c *command) checkBare() {
	m, seen := c.runner, c.observations[c.Host]
	member := m.process != nil && m.process.member.cluster == c.current() && !m.process.member.removed && seen.serving()
	if c.Step.At == config.BeforeInstall && c.Step.Disrupts() && c.Task.Run == 0 && c.ledger.inUse[c.Host] && !c.ledger.consented[hostTask{c.Host, c.Step.Name}] &&
		(member || m.services[fsm.Kubelet] != nil && c.ledger.joined[c.Host] && c.saw(m)) {
		c.violate(bareOnly, "the task %s runs on %s, which serves, and nobody has approved that", c.Step.Name, c.Host.Name)
	}
}

// checkTaskStop holds a task that stops services to the rules for a restart.
func (c *command) checkTaskStop() {
	if len(c.ledger.inUse) == 0 {
		return
	}
	m, k := c.runner, c.currentKube()
	if m.process != nil && m.process.member.url == c.Host.PeerURL() && c.observations[c.Host].serving() {
		c.checkStop()
	}
	if k == nil || c.kubeOf(m, fsm.Kubelet) != k || !c.ledger.joined[c.Host] {
		return
	}
	if c.observations[c.Host].servesAPI() {
		c.checkControlPlaneStop()
	}
	if n := k.node(c.Host.Name); n != nil && !n.unschedulable && c.ledger.inUse[c.Host] && c.Task.At != config.BeforeDrain && c.Task.At != config.BeforeLeave && !c.ledger.drained[c.Host] {
		defer func() { m.disrupted = true }()
		c.checkWorkerStop(k, n)
	}
}

// checkLateStop judges what a task has set off. No live gate covers that, so only a cluster that nothing else disturbs is held to it.
func (s *sim) checkLateStop(m *machine, undisturbed bool) {
	c := s.current()
	if !undisturbed || c == nil || m.process == nil || !m.process.member.serves() || s.ledger.spec.Policy.SettleTime() == 0 {
		s.disturb("a task stops the services of %s late", m)
		return
	}
	if others := c.count(func(other *member) bool { return other != m.process.member && s.up(other) }); others < min(majority(c.voters()), c.voters()-1) {
		s.violate(quorumKept, "a task takes %s down after it has ended, with %d other voters up, of %d in all", m, others, c.voters())
	}
}

// seenWell reports whether the host's last observation found its services up, without which it can prove nothing.
func (s *sim) seenWell(host fsm.HostID) bool {
	observed, spec := s.observed[host], s.ledger.spec
	return (!gives(spec, host, config.RoleEtcd) || observed.serving()) && (!gives(spec, host, config.RoleControlPlane) || observed.servesAPI()) &&
		(!wantsNode(spec, host) || observed.Observation != nil && observed.Observation.Node != nil && observed.Observation.Node.Object != nil && observed.Observation.Node.Object.Ready)
}
