package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/forecast"
	"github.com/reckon/reckon/reconciler/render"
	"github.com/reckon/reckon/reconciler/status"
)

// judge returns why a report is not that of a cluster at rest, or not true.
func (s *sim) judge(report status.Report) error {
	switch {
	case report.Trouble != "" || !report.Live:
		return errors.New("the loop is not running")
	case report.Revision == 0:
		return nil
	case report.Phase == fsm.Destroyed && !report.Stuck:
		return s.judgeLeftovers(report)
	case report.Converged:
		return errors.Join(s.judgeMembers(), s.judgeNodes(), s.judgeTasks(), s.judgeAddons(), s.judgeLeftovers(report))
	case !report.Stuck && !report.Scheduled:
		return fmt.Errorf("it is neither converged nor blocked: running %v, waiting %v, blocked %v", report.Running, report.Waiting, report.Blocked)
	}
	for _, block := range report.Blocked {
		if !s.confirms(block) && !s.confirmsOfNodes(report, block) && !s.confirmsOfTasks(block) && !s.confirmsOfAddons(block) && !s.confirmsOfSchedule(block) {
			return fmt.Errorf("the block of %s is not true: %s: %s", block.Name, block.Reason, block.Message)
		}
	}
	return nil
}

// judgeMembers confirms convergence: the wanted hosts are the voters, and run what the file says.
func (s *sim) judgeMembers() error {
	spec, c := s.ledger.spec, s.current()
	if spec.Etcd.External != nil {
		return nil
	}
	members := withRole(spec, config.RoleEtcd)
	if c == nil {
		return errors.New("it claims to have converged, and there is no cluster")
	}
	if c.noSpace {
		return errors.New("it claims to have converged, and etcd refuses writes")
	}
	if fault := s.unhealthyMember(); fault != "" {
		return errors.New("it claims to have converged, and " + fault)
	}
	for _, m := range c.members {
		if !slices.ContainsFunc(members, func(node config.Node) bool { return fsm.IDOf(node).PeerURL() == m.url }) {
			return fmt.Errorf("it claims to have converged, and %s is a member that the file does not name", m.home)
		}
	}
	for _, node := range members {
		host := fsm.IDOf(node)
		if s.ledger.drained[host] {
			continue
		}
		m := c.at(host)
		if m == nil || m.process() == nil || !m.serves() && !c.flapsAsOne() || !m.hasData() {
			return fmt.Errorf("it claims to have converged, and %s is not a serving voter with its data", node.Name)
		}
		flags := fsm.DigestOf(render.Files(spec.Etcd, host)[fsm.FileFlags])
		if p := m.process(); p.loaded[fsm.FileFlags] != flags || p.version() != spec.Etcd.Version {
			return fmt.Errorf("it claims to have converged, and %s runs something else than the file says", node.Name)
		}
		if time.Until(m.home.certificates[fsm.FileServerCert].NotAfter) < spec.Certificates.RenewBefore.Duration {
			return fmt.Errorf("it claims to have converged, and the certificates of %s are due", node.Name)
		}
		if !m.home.enabled || !s.canRun(m.home) || m.home.files[fsm.FileFlags] != flags || len(m.home.exposed) > 0 || m.home.files[fsm.FileBackupTimer] != timerOf(spec, false) {
			return fmt.Errorf("it claims to have converged, and the files of %s are not in order", node.Name)
		}
	}
	return nil
}

// judgeLeftovers confirms that reckon has not lost sight of a host that bears its claim.
func (s *sim) judgeLeftovers(report status.Report) error {
	for _, m := range s.machines {
		known := func(machine status.Machine) bool {
			return s.machineAt(machine.Address) == m && (machine.Wanted || !machine.Reachable)
		}
		member := slices.ContainsFunc(report.Members, func(member status.Member) bool { return known(member.Machine) })
		node := slices.ContainsFunc(report.Nodes, func(node status.Node) bool { return known(node.Machine) })
		// A log that took another's place leaves the hosts that its file does not name as they are.
		if !m.foreign() && m.claim != nil && m.claim.Fence > s.ledger.imported && (m.claimedFor(fsm.Clean) && !member || m.claimedFor(fsm.CleanNode) && !node) {
			return fmt.Errorf("%s is left with reckon's claim", m)
		}
	}
	return nil
}

func (s *sim) holdsStrangeData(m *machine) bool {
	wal := m.disk().wal
	// On a reinstalled host, only the member list could tell that data is the cluster's own.
	return wal != nil && (wal.member.cluster != s.current() || m.reinstalled && !s.ledger.listed[wal.member.id])
}

// confirms reports whether a block is true of the model.
func (s *sim) confirms(block status.Block) bool {
	c := s.current()
	if c == nil {
		c = new(cluster)
	}
	// Reckon cannot count on a voter that it cannot see.
	voterDown := c.count(func(m *member) bool {
		return !s.up(m) || !m.serves() || !s.visible(m.home) || m.home.firewalled || m.comesAndGoes()
	}) > 0
	noQuorumSeen := c.count(func(m *member) bool { return m.serves() && s.visible(m.home) && !m.comesAndGoes() }) == 0 ||
		c.count(func(m *member) bool { return m.inTouch() && !m.comesAndGoes() }) < majority(c.voters())
	switch block.Reason {
	case "ApprovalNeeded", "FileRejected":
		return true
	case "Paused":
		return s.ledger.paused
	case "QuorumLost":
		return noQuorumSeen
	case "CAExpired":
		return c.expiredCA != ""
	case "QuorumAtRisk":
		return voterDown || c.voters() == 1
	case "BackupFailing":
		return s.destinationBroken || voterDown || noQuorumSeen || s.ledger.paused
	case "RestoreNeeded":
		toStop := slices.Concat(s.ledger.restore.Stopping, s.ledger.backFromOff)
		return s.ledger.token == awaited || slices.ContainsFunc(toStop, func(host fsm.HostID) bool { return !s.visible(s.machineAt(host.Address)) })
	case "EtcdAlarm":
		tooSmall := func(m *member) bool { return m.serves() && c.live > m.process().flags.quota }
		return c.noSpace && (voterDown || c.live > render.Quota(s.ledger.spec.Etcd)/10*9 || c.count(tooSmall) > 0)
	case "RollHalted":
		return voterDown
	case "SplitBrain", "RevisionWentBack":
		// A removal by hand looks the same, until a majority has confirmed it.
		return c.wentBack || s.hasRival(c) || s.removedByHand && block.Reason == "SplitBrain"
	}
	if block.Address == "" {
		return false
	}
	if block.Reason == "ActionFailing" && strings.Contains(block.Message, errCopyGone.Error()) {
		return s.copies[s.ledger.restore.SHA256] == nil
	}
	host := fsm.HostID{Name: block.Name, Address: block.Address}
	m, listed := s.machineAt(host.Address), c.at(host)
	if listed == nil && (noQuorumSeen || s.removedByHand) {
		// Reckon cannot learn of a removal while no member answers it, and takes no minority's word for one.
		listed = c.former[host.PeerURL()]
	}
	switch block.Reason {
	case "Unreachable":
		return !m.reachable()
	case "HostKeyChanged", "MachineChanged":
		return m.reinstalled
	case "ClaimedByOther":
		return m.foreign()
	case "ForeignEtcd":
		// A reinstall also hides that two addresses lead to one machine.
		return s.holdsStrangeData(m) || m.reinstalled && m.disk().wal != nil && m.disk().wal.member.url != host.PeerURL()
	case "FilesystemChanged":
		return listed != nil && m.disk().wal == nil && (m.volume.wal != nil || listed.lostData || m.remounted)
	case "RebootStuck":
		return !s.visible(m)
	case "InMaintenance":
		return s.ledger.drained[host]
	case "MemberDown":
		return listed != nil && (!listed.serves() || noQuorumSeen)
	case "MemberUnstable":
		return m.crashLooping || m.process == nil || m.process.flags.flaw != "" || c.count(func(m *member) bool { return m.comesAndGoes() || m.home.flapping }) > 0 || m.flapping
	case "PeerUnreachable":
		return c.count(func(m *member) bool { return m.home.firewalled || m.home.flapping }) > 0
	case "DiskFailing":
		return m.disk().wal != nil && m.disk().wal.damaged
	case "DataLost":
		// Nobody can know that a founder never ran, once its host is reinstalled.
		return (listed != nil || m.reinstalled) && (m.disk().wal == nil || m.disk().wal.member != listed)
	case "LearnerStalled":
		return listed != nil && listed.learner && (!listed.inTouch() || !listed.answers() || listed.comesAndGoes())
	case "ActionFailing":
		flawed := s.ledger.spec != nil && flawOf(s.ledger.spec) != ""
		parted := slices.ContainsFunc(s.machines, func(m *machine) bool { return m.side != 0 || m.firewalled || m.flapping })
		// In a pause the last failure stands, since nothing is tried again.
		return flawed || parted || voterDown || s.ledger.paused || m.unmounted && strings.HasPrefix(block.Message, string(fsm.PrepareRestore))
	}
	return false
}

// visible reports whether reckon can see the machine, and knows it for the one that it claimed.
func (s *sim) visible(m *machine) bool { return m.reachable() && m.claim != nil }

// beyondRepair reports whether only starting over can give the file its cluster.
func (s *sim) beyondRepair() bool {
	if s.rejoinsAlone() {
		return true
	}
	c, wanted := s.current(), withRole(s.file, config.RoleEtcd)
	if c == nil {
		return len(wanted) > 0 && slices.ContainsFunc(s.machines, func(m *machine) bool { return m.reinstalled })
	}
	intact := c.count(func(m *member) bool {
		return m.alive() || m.hasData() && !m.home.disk().wal.damaged && m.home.claim != nil
	})
	return intact < majority(c.voters())
}

// rejoinsAlone reports whether a lone member or control plane would have to leave in order to join again.
func (s *sim) rejoinsAlone() bool {
	if s.withNodes && s.currentKube() != nil && s.loneControlPlaneRejoins() {
		return true
	}
	c, wanted := s.current(), withRole(s.file, config.RoleEtcd)
	return c != nil && len(c.members) == 1 && len(wanted) == 1 && s.machineAt(wanted[0].Address) == c.members[0].home
}

// checkForecast tries reckon plan on the log as it stands. The model takes nothing from the result.
func (s *sim) checkForecast() {
	defer func() {
		if cause := recover(); cause != nil {
			s.violate(forecasts, "the forecast panics: %v\n%s", cause, debug.Stack())
		}
	}()
	state, err := reconciler.Replay(s.ctx, clusterName, s.log)
	if err != nil || state.Revision == nil {
		return
	}
	hosts := max(len(state.Hosts), 2)
	steps, _, err := forecast.Run(state, time.Now())
	if err != nil {
		s.violate(forecasts, "%v", err)
	}
	listed := map[string]int{}
	for _, step := range steps {
		if step.CA != "" || step.SealsKeys() {
			// Each stage of a rotation takes the same steps.
			clear(listed)
		}
		if step.Verb == forecast.Wait {
			// Each roll has its own, and one that came again and again would keep the forecast from ending.
			continue
		}
		// Snapshots differ only in their reason.
		name := fmt.Sprintf("%s %s (%s)", step.Verb, describeHost(step.Host), step.Why)
		most := 2
		if step.Verb == fsm.Route || step.Verb == fsm.RestartNode || step.Verb == fsm.Configure {
			// These follow the other hosts, as each of those comes or goes.
			most = hosts
		}
		if listed[name]++; listed[name] > most {
			s.violate(forecasts, "the forecast lists %s again and again", name)
		}
	}
}

// checkReplay compares the running loop's report with one made from the log alone.
func (s *sim) checkReplay(live status.Report) {
	replayed, err := reconciler.Describe(s.ctx, clusterName, s.log)
	if err != nil {
		s.violate(replays, "%v", err)
		return
	}
	live.Live, live.Observing, live.Members = false, false, slices.Clone(live.Members)
	for i := range live.Members {
		live.Members[i].Observed, live.Members[i].DBInUse = time.Time{}, 0
	}
	if live.Window != nil && replayed.Window != nil {
		// The log's report is as of its last event, and a window opens and closes without one.
		if open := s.windowIsOpen(time.Now()); live.Window.Open != open && open == s.windowIsOpen(time.Now().Add(-time.Second)) {
			s.violate(windowKept, "the report has a window open: %t", live.Window.Open)
		}
		live.Window = &status.Window{Open: replayed.Window.Open, Changes: replayed.Window.Changes, Overridden: live.Window.Overridden, TimeZone: live.Window.TimeZone}
	}
	live.Nodes = slices.Clone(live.Nodes)
	for i := range live.Nodes {
		live.Nodes[i].Observed = time.Time{}
	}
	want, errLive := json.Marshal(live)
	got, errReplayed := json.Marshal(replayed)
	if errLive != nil || errReplayed != nil || string(got) != string(want) {
		s.violate(replays, "the loop reports\n%s\nand the log\n%s", want, got)
	}
}
