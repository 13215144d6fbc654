package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/status"
)

// The rules about windows, canaries and patch runs.
const (
	// A host that is healthy, and on which nothing has begun, is disrupted outside a window only if an operator has said so.
	windowKept rule = "window-kept"
	// No other such host takes a change before the canaries have had it, and have stayed healthy for the time or been approved.
	canaryFirst rule = "canary-first"
	// While work waits for the schedule, nothing that reckon could repair is broken, no host waits to join, and no node is left cordoned.
	neverWaits rule = "never-waits"
	// A patch run reboots the hosts that ask for it, and no others.
	rebootsAsAsked rule = "reboots-as-asked"
	// It runs its tasks on a node that is drained, and leaves none cordoned.
	patchedDrained rule = "patched-drained"
)

// checkStep judges a disruption as it is logged. A drain may be for several kinds of work, of which one must be allowed.
func (s *sim) checkStep(action fsm.Action, kinds []work, planned time.Time) {
	l, host := &s.ledger.schedule, action.Host
	if !s.isCalm(host) || s.cannotWait(action) || slices.ContainsFunc(kinds, func(kind work) bool { return l.begun[hostWork{host, kind}] }) {
		return
	}
	var broken rule
	var why string
	for _, kind := range kinds {
		anyTime := map[work]bool{rebootWork: l.reboots[host], runWork: l.run != nil && l.run.Now}
		if now, requested := anyTime[kind]; !s.windowIsOpen(planned) && !now && (requested || !l.overridden) {
			broken, why = windowKept, "outside the windows"
		} else if broken, why = canaryFirst, s.aheadOfCanaries(action, kind, planned); why == "" {
			return
		}
	}
	s.violate(broken, "%s %s is to begin for %v, %s", action.Verb, host.Name, kinds, why)
}

// isCalm reports whether a host has been healthy and left alone for longer than a roll watches it.
func (s *sim) isCalm(host fsm.HostID) bool {
	since, calm := s.ledger.schedule.calm[host]
	observed, m := s.observed[host], s.machineAt(host.Address)
	for from, links := range s.ledger.schedule.links {
		if slices.ContainsFunc(links, func(link fsm.Link) bool { return link.Failed() && (from == host || link.To == host) }) {
			return false
		}
	}
	return calm && s.showsHealth(host, observed) && observed.probed.Sub(since) > s.ledger.spec.Policy.SettleTime()+s.lookInterval &&
		!s.ledger.asked[host] && !s.sharesMachine(host) && !m.disrupted
}

// cannotWait reports whether a disruption of a healthy host is not planned work.
func (s *sim) cannotWait(action fsm.Action) bool {
	l, m, c := &s.ledger, s.machineAt(action.Host.Address), s.current()
	switch {
	case action.Verb == fsm.CheckReboot, action.Verb == fsm.SkipTask:
		return true
	case l.restoreSince.After(l.schedule.converged) && s.withKeys:
		// What was restored may be under an old key.
		return true
	case action.Verb == fsm.Defragment, action.Verb == fsm.Restart:
		return c != nil && (c.noSpace || c.count(func(m *member) bool { return m.size() >= defaultQuota/2 }) > 0)
	case action.Verb == fsm.RestartNode && slices.Contains(action.Services, fsm.APIServer):
		// It may have to follow etcd's members.
		return l.spec.Etcd.External == nil && !slices.Equal(s.observed[action.Host].Observation.Node.EtcdEndpoints, s.wantedEndpoints())
	case action.Verb == fsm.Evict, action.Task != nil && action.Task.At == config.BeforeDrain:
		k := s.currentKube()
		return k != nil && k.node(action.Host.Name) != nil && (!wantsNode(l.spec, action.Host) || k.node(action.Host.Name).worker() && !gives(l.spec, action.Host, config.RoleWorker))
	case action.Task != nil:
		task := taskNamed(l.spec, action.Task.Name)
		again := action.Task.Run == 0 && m.hasDone(task)
		return !task.Disrupts() || again || !l.inUse[action.Host]
	}
	return false
}

func (s *sim) wantedEndpoints() (endpoints []string) {
	for _, node := range withRole(s.ledger.spec, config.RoleEtcd) {
		endpoints = append(endpoints, fsm.IDOf(node).ClientURL())
	}
	slices.Sort(endpoints)
	return endpoints
}

// aheadOfCanaries says why a host may not follow them yet, if it may not.
func (s *sim) aheadOfCanaries(action fsm.Action, kind work, planned time.Time) string {
	// A process may start this much later than the action that set it off has ended.
	const slack = 10 * time.Second
	l, policy := &s.ledger.schedule, s.ledger.spec.Policy.Canary
	ofFile := kind == etcdWork || kind == controlPlaneWork || kind == nodeWork
	if policy == nil || s.isCanary(action.Host) || action.Verb == fsm.Defragment || ofFile && !s.lacks(action.Host, kind) {
		return ""
	}
	for _, node := range s.ledger.spec.Nodes {
		canary := fsm.IDOf(node)
		if !policy.Has(node) || s.sharesMachine(canary) {
			continue
		}
		due, since := s.progressOf(canary, action, kind)
		switch {
		case l.released.After(l.revised) && (due || ofFile || kind == taskWork && l.released.After(l.converged)), due && !ofFile && l.released.After(l.converged):
			// An approval holds for the revision, also where a canary has yet to have it.
		case due && (s.visible(s.machineAt(canary.Address)) || l.followed[kind].Before(l.revised)):
			return "before the canary " + canary.Name
		case due, !since.After(l.converged), l.released.After(l.converged) && !l.released.Before(since.Add(-slack)), l.followed[kind].After(since):
		case policy.Wait == config.CanaryApproval:
			return "and nobody has approved what the canary " + canary.Name + " has had"
		case planned.Sub(since) < canaryTime-slack:
			return fmt.Sprintf("%s after the canary %s", planned.Sub(since), canary.Name)
		case planned.Sub(l.down[canary]) < canaryTime:
			return fmt.Sprintf("%s after the canary %s was down", planned.Sub(l.down[canary]), canary.Name)
		}
	}
	return ""
}

// progressOf reports whether a canary has yet to have what another host is about to, or else since when it has had that.
func (s *sim) progressOf(canary fsm.HostID, action fsm.Action, kind work) (due bool, since time.Time) {
	l, m := &s.ledger.schedule, s.machineAt(canary.Address)
	node, _ := s.nodeOf(canary)
	switch since = l.stepped[hostWork{canary, kind}]; kind {
	case rebootWork:
		_, due = l.reboots[canary]
		return due && !l.calledOff[canary], since
	case runWork:
		return l.run != nil && slices.Contains(l.run.Hosts, canary) && slices.ContainsFunc(s.ledger.spec.Tasks, func(task config.Task) bool {
			return slices.Contains(l.run.Tasks, task.Name) && task.Disrupts() && task.Covers(node) && m.receipts[task.Name].Sequence < l.run.sequence
		}) && m.claim != nil, since
	case taskWork:
		task := taskNamed(s.ledger.spec, action.Task.Name)
		if !s.ledger.inUse[canary] || !task.Covers(node) || m.claim == nil || m.receipts[task.Name].Unmet {
			return false, time.Time{}
		}
		return !m.hasDone(task), m.receipts[task.Name].changed
	case etcdWork:
		if c := s.current(); c == nil || c.at(canary) == nil || c.at(canary).learner || !node.Has(config.RoleEtcd) {
			return false, time.Time{}
		}
	default:
		if !s.ledger.joined[canary] || !node.RunsKubelet() || kind == controlPlaneWork && !node.Has(config.RoleControlPlane) {
			return false, time.Time{}
		}
	}
	return s.lacks(canary, kind), m.runs[kind].since
}

// checkNotOverdue notices a repair or a join that nothing but the opening of a window has set off.
func (s *sim) checkNotOverdue(action fsm.Action, planned time.Time) {
	urgent := []fsm.Verb{fsm.Start, fsm.StartNode, fsm.AddLearner, fsm.Join, fsm.Promote, fsm.JoinNode, fsm.Uncordon}
	// A service that fails with the files that it has served with gets new ones only as the schedule lets it.
	changes := action.Verb == fsm.StartNode &&
		(len(action.First) > 0 || len(action.Files) > 0 && slices.ContainsFunc(action.Services, s.machineAt(action.Host.Address).unstable))
	if slices.Contains(urgent, action.Verb) && !changes && s.windowIsOpen(planned) && !s.windowIsOpen(planned.Add(-time.Nanosecond)) && planned.After(s.began.Add(time.Second)) {
		s.violate(neverWaits, "%s %s has waited for the window", action.Verb, action.Host.Name)
	}
}

// checkWaiting is called every few seconds while reckon is to come to rest. A fault takes two observations to show.
func (s *sim) checkWaiting(report status.Report) {
	if !waitsForSchedule(report) || s.scheduledSince.Before(s.disturbed) || s.scheduledSince.IsZero() {
		s.scheduledSince = time.Now()
	}
	if time.Since(s.scheduledSince) < 2*s.lookInterval+restPoll || s.ledger.spec == nil || s.ledger.paused {
		return
	}
	s.reactNodes()
	// What is blocked may hold up the rest, but is not itself to wait for the schedule.
	free := !slices.ContainsFunc(report.Blocked, func(block status.Block) bool { return !block.AwaitsCanaryApproval() })
	if !free || len(s.ledger.asked) > 0 {
		return
	}
	if backup, last := s.ledger.spec.Etcd.Backup, s.ledger.schedule.backedUp; backup != nil && !last.IsZero() && time.Since(last) > backup.Every.Duration+time.Minute {
		s.violate(neverWaits, "a backup is overdue, and reckon waits: %v", report.Waiting)
	}
	for _, node := range s.ledger.spec.Nodes {
		if fault := s.unrepaired(node); fault != "" {
			s.violate(neverWaits, "on %s %s, and reckon waits: %v", node.Name, fault, report.Waiting)
		}
	}
}

// unrepaired says what is wrong with a host, other than that it is behind the file.
func (s *sim) unrepaired(node config.Node) string {
	host, m, c, k := fsm.IDOf(node), s.machineAt(node.Address), s.current(), s.currentKube()
	overdue := func(certificate fsm.Certificate) bool {
		return time.Until(certificate.NotAfter) < s.ledger.spec.Certificates.RenewBefore.Duration-time.Minute
	}
	if node.Has(config.RoleEtcd) {
		switch {
		case c == nil || c.at(host) == nil || !c.at(host).serves():
			return "etcd does not serve"
		case c.noSpace:
			return "etcd refuses writes"
		case overdue(m.certificates[fsm.FileServerCert]):
			return "etcd's certificates are due"
		}
	}
	switch {
	case !node.RunsKubelet():
	case k == nil || !s.healthy(k, node):
		return "the node is not healthy"
	case k.node(node.Name).cordoned():
		return "reckon's cordon is left"
	case overdue(m.leaves[fsm.FileKubeletCert]):
		return "the kubelet's certificate is due"
	}
	return ""
}

// checkRebootIsWanted judges a reboot that takes effect.
func (c *command) checkRebootIsWanted() {
	if _, asked := c.ledger.schedule.reboots[c.Host]; c.withSchedule && !asked && !c.runner.askedForReboot {
		c.violate(rebootsAsAsked, "%s is rebooted, though neither its system nor an operator has asked for that", c.Host.Name)
	}
	c.runner.askedForReboot = false
}

// checkDrainedForTask judges a task that takes effect.
func (c *command) checkDrainedForTask() {
	run, k := c.ledger.schedule.run, c.currentKube()
	if run == nil || !run.Drain || c.Task.Run != run.sequence || k == nil || !c.ledger.joined[c.Host] {
		return
	}
	if n := k.node(c.Host.Name); n != nil && n.pods > 0 && !n.abandoned && c.atWork(n) {
		c.violate(patchedDrained, "%s runs the task %s under its pods", c.Host.Name, c.Task.Name)
	}
}

// checkRunEnd judges the hosts that a run says it has got through.
func (s *sim) checkRunEnd(end *fsm.RunFinished) {
	l, k := &s.ledger, s.currentKube()
	run := l.schedule.run
	if run == nil || run.cancelled || !run.Patches() {
		return
	}
	for _, host := range run.Hosts {
		node, wanted := s.nodeOf(host)
		if !wanted || run.spoilt[host] || l.asked[host] || s.sharesMachine(host) || slices.ContainsFunc(end.Untried, func(result fsm.RunResult) bool { return result.Node == host.Name }) {
			continue
		}
		if s.machineAt(host.Address).wantsReboot && run.Reboot != "" {
			s.violate(rebootsAsAsked, "the run has ended well on %s, whose system still asks for a reboot", host.Name)
		}
		_, rebooting := l.schedule.reboots[host]
		if k != nil && node.RunsKubelet() && k.node(host.Name) != nil && k.node(host.Name).cordoned() && !rebooting && !s.lacks(host, nodeWork) {
			s.violate(patchedDrained, "the run has ended well on %s, which is still cordoned", host.Name)
		}
	}
}
