package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// work is a kind of planned disruption, as the checks tell it from an action's verb and from what people have asked for.
type work string

const (
	etcdWork         work = "etcd"
	controlPlaneWork work = "the control plane"
	nodeWork         work = "the node"
	taskWork         work = "the file's tasks"
	rebootWork       work = "a reboot"
	runWork          work = "a run"
)

type hostWork struct {
	host fsm.HostID
	work work
}

// scheduleLedger is the part of the [ledger] about windows, canaries and patch runs. It reads none of the marks that the planner puts on actions.
type scheduleLedger struct {
	// overridden says that an operator has let the revision's work start at any time.
	overridden bool
	revision   int
	// reboots holds the hosts that an operator wants rebooted, and whether at any time.
	reboots map[fsm.HostID]bool
	// calledOff holds those that an operator has uncordoned since, which may or may not have come in time.
	calledOff map[fsm.HostID]bool
	// run is the one under way, or nil.
	run *runRecord
	// begun holds the work that a host is in the middle of.
	begun map[hostWork]bool
	// calm holds since when each host has been shown healthy, and left alone. down holds when the log last had it otherwise.
	calm, down map[fsm.HostID]time.Time
	// links holds those of each member, as the log last had them.
	links map[fsm.HostID][]fsm.Link
	// stepped holds when each host last had a step of some work, since the cluster converged.
	stepped map[hostWork]time.Time
	// followed holds when another host last followed the canaries, and released when an operator last let them.
	followed map[work]time.Time
	released time.Time
	// converged is when the cluster last did, revised when the file last changed, and backedUp when a backup was last taken.
	converged, revised, backedUp time.Time
}

type runRecord struct {
	fsm.RunRequested
	sequence events.Sequence
	// spoilt holds the hosts on which a task has failed, or an operator has called the reboot off.
	spoilt    map[fsm.HostID]bool
	cancelled bool
}

func newScheduleLedger() scheduleLedger {
	return scheduleLedger{
		reboots: map[fsm.HostID]bool{}, begun: map[hostWork]bool{}, calm: map[fsm.HostID]time.Time{}, down: map[fsm.HostID]time.Time{},
		stepped: map[hostWork]time.Time{}, followed: map[work]time.Time{}, links: map[fsm.HostID][]fsm.Link{}, calledOff: map[fsm.HostID]bool{},
	}
}

func (l *scheduleLedger) end(kind work) {
	for key := range l.begun {
		if key.work == kind {
			delete(l.begun, key)
		}
	}
}

// enterOfSchedule reads an event before the rest of the ledger does.
func (s *sim) enterOfSchedule(event events.Event) {
	l, summary := &s.ledger.schedule, decode[eventSummary](event.Data)
	if spec := s.ledger.spec; spec != nil {
		for _, node := range spec.Nodes {
			s.ledger.named[fsm.IDOf(node)] = node
		}
	}
	switch host := summary.Host; event.Type {
	case events.ClusterConverged:
		l.overridden, l.converged = false, time.Now()
		clear(l.begun)
		clear(l.stepped)
	case events.RevisionAccepted:
		// A file that comes back to the revision in force changes nothing.
		if number := decode[events.Revision](event.Data).Number; number != l.revision {
			l.revision, l.overridden, l.revised = number, false, time.Now()
			l.end(taskWork)
		}
	case events.ClusterResolved:
		// While members contradicted each other, none could show that it stays healthy.
		clear(l.calm)
	case events.ClusterApproved:
		l.enterApproval(decode[fsm.Approved](event.Data))
	case events.HostRebooting:
		if asked := decode[fsm.RebootRequested](event.Data); asked.Run == 0 {
			l.reboots[host], l.calledOff[host] = asked.Now, false
		}
	case events.HostRebooted, events.HostForgotten:
		delete(l.reboots, host)
		delete(l.links, host)
		delete(l.begun, hostWork{host, rebootWork})
	case events.HostUncordoned:
		if l.calledOff[host] = true; !l.begun[hostWork{host, rebootWork}] {
			delete(l.reboots, host)
		}
		if l.run != nil {
			l.run.spoilt[host] = true
		}
	case events.HostObserved:
		if l.links[host] = summary.Observation.Links; s.showsDown(host, summary.Observation) {
			l.down[host] = event.Time
		}
	case events.BackupSucceeded:
		l.backedUp = time.Now()
	case events.TaskRequested:
		l.run = &runRecord{RunRequested: *decode[fsm.RunRequested](event.Data), sequence: event.Sequence, spoilt: map[fsm.HostID]bool{}}
		delete(l.followed, runWork)
		maps.DeleteFunc(l.stepped, func(key hostWork, _ time.Time) bool { return key.work == runWork })
		l.end(runWork)
	case events.TaskCancelled:
		if l.run != nil {
			l.run.cancelled = true
		}
	case events.TaskFinished:
		s.checkRunEnd(decode[fsm.RunFinished](event.Data))
		l.run = nil
	case events.ActionStarted:
		s.enterStep(*decode[fsm.Action](event.Data), event.Time)
	case events.ActionSucceeded, events.ActionFailed:
		action := s.ledger.open[decode[fsm.Outcome](event.Data).Started]
		if l.run != nil && action.Task != nil && event.Type == events.ActionFailed {
			l.run.spoilt[host] = true
		}
		if action.Verb == fsm.Uncordon {
			delete(l.begun, hostWork{host, nodeWork})
		}
		if len(s.workOf(action)) > 0 || action.Verb == fsm.StartNode || action.Verb == fsm.Start {
			delete(l.calm, host)
		}
	case events.ClusterDestroying, events.ClusterImported:
		*l = newScheduleLedger()
	}
}

func (l *scheduleLedger) enterApproval(approval *fsm.Approved) {
	if l.overridden = l.overridden || approval.Window; len(approval.Rolls) > 0 {
		l.released = time.Now()
	}
	if !approval.Requests {
		return
	}
	for host := range l.reboots {
		l.reboots[host] = true
	}
	if l.run != nil {
		l.run.Now = true
	}
}

func (s *sim) enterStep(action fsm.Action, planned time.Time) {
	l, kinds := &s.ledger.schedule, s.workOf(action)
	if s.checkNotOverdue(action, planned); len(kinds) == 0 {
		return
	}
	s.checkStep(action, kinds, planned)
	for _, kind := range kinds {
		key := hostWork{action.Host, kind}
		// What an operator's drain sets off is no step of other work.
		if len(kinds) == 1 && !s.ledger.asked[action.Host] {
			l.stepped[key] = planned
		}
		// A restart is one step, unless the node is drained for it.
		l.begun[key] = l.begun[key] || action.Verb != fsm.Restart && action.Verb != fsm.RestartNode && action.Verb != fsm.Defragment
		if !s.isCanary(action.Host) {
			l.followed[kind] = planned
		}
	}
	delete(l.calm, action.Host)
}

// workOf returns the kinds that an action may be a step of, or none if it disrupts nothing.
func (s *sim) workOf(action fsm.Action) (kinds []work) {
	l, spec := &s.ledger.schedule, s.ledger.spec
	switch {
	case spec == nil:
	case action.Verb == fsm.Restart, action.Verb == fsm.Defragment:
		return []work{etcdWork}
	case action.Verb == fsm.RestartNode && slices.Contains(fsm.ControlPlane, action.Services[0]):
		return []work{controlPlaneWork}
	case action.Verb == fsm.RestartNode:
		return []work{nodeWork}
	case action.Task != nil && action.Task.Run != 0, action.Verb == fsm.CheckReboot:
		return []work{runWork}
	case action.Verb == fsm.Evict, action.Verb == fsm.Reboot, action.Task != nil && action.Task.At == config.BeforeDrain:
		if _, asked := l.reboots[action.Host]; asked {
			kinds = append(kinds, rebootWork)
		}
		if l.run != nil && l.run.Patches() && slices.Contains(l.run.Hosts, action.Host) || s.machineAt(action.Host.Address).askedForReboot {
			kinds = append(kinds, runWork)
		}
		if action.Verb != fsm.Reboot && (len(kinds) == 0 || s.lacks(action.Host, nodeWork)) {
			kinds = append(kinds, nodeWork)
		}
	case action.Verb == fsm.RunTask && action.Task.At != config.BeforeLeave:
		return []work{taskWork}
	}
	return kinds
}

func (s *sim) nodeOf(host fsm.HostID) (node config.Node, wanted bool) {
	if spec := s.ledger.spec; spec != nil {
		if i := slices.IndexFunc(spec.Nodes, func(node config.Node) bool { return fsm.IDOf(node) == host }); i >= 0 {
			return spec.Nodes[i], true
		}
	}
	return node, false
}

func (s *sim) isCanary(host fsm.HostID) bool {
	node, wanted := s.nodeOf(host)
	return wanted && s.ledger.spec.Policy.Canary.Has(node)
}

// showsDown reports whether an observation leaves no doubt that something of a host does not serve.
func (s *sim) showsDown(host fsm.HostID, seen *fsm.Observation) bool {
	return gives(s.ledger.spec, host, config.RoleEtcd) && (seen.Answer == nil || !seen.Answer.Serving) ||
		wantsNode(s.ledger.spec, host) && seen.Node != nil && !seen.Node.Runs(fsm.Kubelet)
}

// showsHealth reports whether an observation leaves no doubt that all of a host is well.
func (s *sim) showsHealth(host fsm.HostID, observed observedHost) bool {
	node, wanted := s.nodeOf(host)
	seen := observed.Observation
	if !wanted || seen == nil || seen.Claim == nil || slices.ContainsFunc(seen.Links, fsm.Link.Failed) {
		return false
	}
	if node.Has(config.RoleEtcd) && (!observed.serving() || seen.Data == nil || seen.Stability != fsm.Steady || seen.Contact != fsm.Steady) {
		return false
	}
	return !node.RunsKubelet() || seen.Node != nil && seen.Node.Object != nil && seen.Node.Object.Ready && len(seen.Node.Stability) == 0 &&
		!slices.ContainsFunc(s.servicesOf(node), func(name fsm.Service) bool { return !seen.Node.Settled(name) })
}

// noteCalm comes before an observation is noted. A new daemon has to see a host's health for itself.
func (s *sim) noteCalm(host fsm.HostID, observed observedHost) {
	calm := s.ledger.schedule.calm
	if _, known := s.observed[host]; !known || !s.showsHealth(host, observed) {
		delete(calm, host)
	}
	if _, known := calm[host]; !known && s.showsHealth(host, observed) {
		calm[host] = time.Now()
	}
}

// running is what a machine last ran for some kind of work, and since when. That is zero for the first that it ran.
type running struct {
	setup string
	since time.Time
}

var servicesOfWork = map[work][]fsm.Service{controlPlaneWork: fsm.ControlPlane, nodeWork: {fsm.Containerd, fsm.Kubelet}}

// noteSetups follows what each machine runs.
func (s *sim) noteSetups() {
	if !s.withSchedule {
		return
	}
	for _, m := range s.machines {
		for _, kind := range []work{etcdWork, controlPlaneWork, nodeWork} {
			switch was, setup := m.runs[kind], m.setupFor(kind); {
			case m.claim == nil:
				delete(m.runs, kind)
			case setup == "" || setup == was.setup:
			case was.setup == "":
				m.runs[kind] = running{setup: setup}
			default:
				m.runs[kind] = running{setup, time.Now()}
			}
		}
	}
}

// setupFor sums up the settings that the machine runs with, or is empty if not all of that runs.
func (m *machine) setupFor(kind work) (setup string) {
	if kind == etcdWork && m.process != nil {
		return fmt.Sprint(m.process.version(), m.process.flags.args)
	}
	for _, name := range servicesOfWork[kind] {
		if m.services[name] == nil {
			return ""
		}
		setup += m.services[name].loaded[settingsFile(name)].setup(name)
	}
	return setup
}

// lacks reports whether a host last ran something else than the file now says.
func (s *sim) lacks(host fsm.HostID, kind work) bool {
	spec, want := s.ledger.spec, ""
	switch {
	case kind == etcdWork && gives(spec, host, config.RoleEtcd):
		want = fmt.Sprint(spec.Etcd.Version, fmt.Sprint(spec.Etcd.Args))
	case kind == controlPlaneWork && gives(spec, host, config.RoleControlPlane), kind == nodeWork && wantsNode(spec, host):
		for _, name := range servicesOfWork[kind] {
			want += setupOf(spec, host, name)
		}
	default:
		return false
	}
	had := s.machineAt(host.Address).runs[kind].setup
	return had != "" && had != want
}
