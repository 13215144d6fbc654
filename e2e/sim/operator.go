package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/status"
)

const (
	clusterName = "prod"
	watchedPath = "watched.yaml"
	appliedPath = "applied.yaml"
)

var operations = []disturbance{
	edit((*sim).grow), edit((*sim).shrink), edit((*sim).replace), edit((*sim).rename), edit((*sim).move),
	edit((*sim).setFlag), edit((*sim).setBadFlag), edit((*sim).upgrade), (*sim).moveData,
	(*sim).revert, (*sim).writeSlowly, (*sim).drain, (*sim).pause, (*sim).destroy,
}

// upkeepOperations returns one or two operations, the first twice as often.
func (s *sim) upkeepOperations() []disturbance {
	if s.withKeys {
		return s.keyOperations()
	}
	all := []disturbance{
		(*sim).restoreSome, (*sim).restoreSome, (*sim).loseHosts, (*sim).rotateCA, (*sim).rotateCA, (*sim).askForReboot, (*sim).askForReboot,
		pick[disturbance](s.random, (*sim).askForBackup, (*sim).breakDestination, edit((*sim).setBackups)),
	}
	if !s.withNodes {
		all = append(all, (*sim).inherit, (*sim).fillDatabase, (*sim).fillDatabase)
	}
	first := pick(s.random, all...)
	return []disturbance{first, first, pick(s.random, first, pick(s.random, all...))}
}

func (s *sim) firstFile() *config.Cluster {
	file := &config.Cluster{
		APIVersion: config.APIVersion, Name: clusterName,
		Etcd:         config.Etcd{Version: firstPatches[6], DataDir: "/var/lib/etcd"},
		Certificates: config.Certificates{Validity: config.Duration{Duration: 8760 * time.Hour}, RenewBefore: config.Duration{Duration: 720 * time.Hour}},
		Policy:       config.Policy{Concurrency: pick(s.random, 1, 2, 16, 16, 16), MaxRemovals: 5, Approval: config.ApprovalLarge},
	}
	if s.chance(0.1) {
		file.Certificates.Validity.Duration, file.Certificates.RenewBefore.Duration = 30*time.Minute, 20*time.Minute
	}
	for _, m := range s.machines[:pick(s.random, 1, 2, 3, 3, 3, 3, 3, 4, 5)] {
		file.Nodes = append(file.Nodes, nodeOn(m))
	}
	return file
}

func nodeOn(m *machine) config.Node {
	return config.Node{Name: m.name, Address: m.addresses[0], InternalAddress: m.addresses[0], Roles: []config.Role{config.RoleEtcd}}
}

func clone(file *config.Cluster) *config.Cluster {
	next := *file
	next.Nodes, next.Etcd.Args = slices.Clone(file.Nodes), map[string]string{}
	maps.Copy(next.Etcd.Args, file.Etcd.Args)
	next.Tasks, next.Addons, next.Files = slices.Clone(file.Tasks), slices.Clone(file.Addons), maps.Clone(file.Files)
	if file.Kubernetes != nil {
		next.Kubernetes, next.Containerd = new(*file.Kubernetes), new(*file.Containerd)
	}
	return &next
}

// valid reports whether config would take the file's roles.
func valid(file *config.Cluster) bool {
	return (len(withRole(file, config.RoleControlPlane)) > 0) == (file.Kubernetes != nil) &&
		(len(withRole(file, config.RoleEtcd)) > 0) == (file.Etcd.External == nil) &&
		!slices.ContainsFunc(file.Nodes, func(node config.Node) bool { return len(node.Roles) == 0 })
}

func edit(change func(*sim, *config.Cluster)) disturbance {
	return func(s *sim, t *task) {
		next := clone(s.file)
		if change(s, next); valid(next) {
			s.save(t, next)
		}
	}
}

// save makes the file what it is from now on, and often approves it if it is held.
func (s *sim) save(t *task, file *config.Cluster) {
	slices.SortFunc(file.Nodes, func(a, b config.Node) int { return cmp.Compare(a.Name, b.Name) })
	if len(slices.CompactFunc(slices.Clone(file.Nodes), func(a, b config.Node) bool { return a.Name == b.Name })) < len(file.Nodes) {
		return
	}
	s.before, s.file = s.file, file
	switch reply := s.submit(t, file, s.path); {
	case reply.Refusal != "" && s.file == file:
		s.file = s.before
	case reply.Held != nil && s.chance(0.7):
		s.ask(t, reconciler.Request{Op: reconciler.OpApprove, Revision: reply.Held.Number})
	}
}

func (s *sim) submit(t *task, spec *config.Cluster, path string) reconciler.Reply {
	return s.ask(t, reconciler.Request{Op: reconciler.OpSubmit, File: &reconciler.File{Path: path, Spec: spec, Watched: path == watchedPath}})
}

// ask makes a request. The operator shrugs off a failure: the third phase asks again for all that matters.
func (s *sim) ask(t *task, request reconciler.Request) reconciler.Reply {
	if s.recording {
		s.tell("operator", "%s %s%s", request.Op, strings.Join(request.Nodes.Patterns, " "), describeFile(request.File))
	}
	s.ledger.forgetRepeats()
	reply, err := s.request(t, request)
	if err != nil || reply.Refusal != "" {
		s.tell("operator", "is refused: %s", cmp.Or(reply.Refusal, fmt.Sprint(err)))
	}
	return reply
}

// spare returns a machine that the file does not name, or nil.
func (s *sim) spare(file *config.Cluster) *machine {
	for _, i := range s.Perm(len(s.machines)) {
		if m := s.machines[i]; !slices.ContainsFunc(file.Nodes, func(node config.Node) bool { return node.Address == m.addresses[0] }) {
			return m
		}
	}
	return nil
}

func (s *sim) grow(file *config.Cluster) {
	for range 1 + s.IntN(2) {
		if m := s.spare(file); m != nil && len(file.Nodes) < 5 {
			file.Nodes = append(file.Nodes, nodeOn(m))
		}
	}
}

func (s *sim) shrink(file *config.Cluster) {
	for range min(1+s.IntN(2), len(file.Nodes)-1) {
		i := s.IntN(len(file.Nodes))
		file.Nodes = slices.Delete(file.Nodes, i, i+1)
	}
}

func (s *sim) replace(file *config.Cluster) {
	file.Nodes[s.IntN(len(file.Nodes))] = nodeOn(s.spare(file))
}

func (s *sim) rename(file *config.Cluster) { file.Nodes[s.IntN(len(file.Nodes))].Name += "x" }

// move takes a name to the other network card, or to another machine.
func (s *sim) move(file *config.Cluster) {
	node := &file.Nodes[s.IntN(len(file.Nodes))]
	m := pick(s.random, s.machineAt(node.Address), s.spare(file))
	node.Address, node.InternalAddress = m.addresses[0], m.addresses[1]
}

func (s *sim) setFlag(file *config.Cluster) {
	file.Etcd.Args = map[string]string{"snapshot-count": fmt.Sprint(1 + s.IntN(1000))}
}

func (s *sim) setBadFlag(file *config.Cluster) {
	file.Etcd.Args = map[string]string{string(pick(s.random, fatalFlag, fatalFlag, unknownFlag)): "true"}
}

func (s *sim) upgrade(file *config.Cluster) {
	if version := &file.Etcd.Version; version.Minor < 7 && s.chance(0.5) {
		*version = firstPatches[version.Minor+1]
	} else {
		version.Patch++
	}
}

// moveData tries an edit that must be refused. The model has one data folder a host, so it tries only where that is sure.
func (s *sim) moveData(t *task) {
	if c := s.current(); c != nil && c.leader != nil && s.disturbed.IsZero() && !s.requesting && s.log.appending == 0 {
		file := clone(s.file)
		file.Etcd.DataDir = "/srv/etcd"
		s.submit(t, file, s.path)
	}
}

func (s *sim) revert(t *task) { s.save(t, clone(s.before)) }

// writeSlowly lets the watcher read the first part of the file.
func (s *sim) writeSlowly(t *task) {
	if s.path != watchedPath || len(s.file.Nodes) == 1 {
		return
	}
	half := clone(s.file)
	half.Nodes = half.Nodes[:len(half.Nodes)-1]
	if !valid(half) {
		return
	}
	s.submit(t, half, s.path)
	t.sleep(s.between(0, 4*time.Second))
	s.submit(t, s.file, s.path)
}

func named(name string) admit.Selector { return admit.Selector{Patterns: []string{name}} }

func (s *sim) drain(t *task) {
	node := named(pick(s.random, s.file.Nodes...).Name)
	s.ask(t, reconciler.Request{Op: reconciler.OpDrain, Nodes: node})
	if s.faultEnds(t) {
		s.ask(t, reconciler.Request{Op: reconciler.OpUncordon, Nodes: node})
	}
}

func (s *sim) pause(t *task) {
	s.ask(t, reconciler.Request{Op: reconciler.OpPause})
	if s.faultEnds(t) {
		s.ask(t, reconciler.Request{Op: reconciler.OpResume})
	}
}

func (s *sim) destroy(t *task) {
	s.ask(t, reconciler.Request{Op: reconciler.OpDestroy})
	if s.faultEnds(t) {
		s.save(t, clone(s.file))
	}
}

func (s *sim) trust(t *task, m *machine) {
	for _, node := range s.file.Nodes {
		if s.machineAt(node.Address) == m {
			s.ask(t, reconciler.Request{Op: reconciler.OpTrust, Nodes: named(node.Name)})
		}
	}
}

// repairHosts undoes what damage a person can.
func (s *sim) repairHosts() {
	for _, m := range s.machines {
		m.sshCut, m.side, m.firewalled, m.crashLooping, m.flapping = false, 0, false, false, false
		s.powerOn(m)
		s.remount(m)
		if m.foreign() {
			m.volume.wal = nil
		}
		if m.claimedByOther() {
			m.claim = nil
		}
	}
	clear(s.externalDown)
	s.destinationBroken = false
	s.disturb("the operator repairs power, network and mounts, and frees the hosts of others")
}

// followAdvice does what reckon's blocks ask of a person, and reports whether there was any such thing.
func (s *sim) followAdvice(t *task, report status.Report) bool {
	file := clone(s.file)
	delete(file.Etcd.Args, string(fatalFlag))
	delete(file.Etcd.Args, string(unknownFlag))
	delete(file.Etcd.Args, string(slowlyFatalFlag))
	if s.withNodes {
		s.repairTuning(file)
	}
	repairTasks(file)
	repairAddons(file)
	requests := append(heldRotations(report), heldKeyRotations(report)...)
	if slices.ContainsFunc(report.Blocked, func(block status.Block) bool { return block.Reason == "EtcdAlarm" }) {
		s.makeRoom(file)
		requests = append(requests, reconciler.Request{Op: reconciler.OpRetry})
	}
	if report.Paused {
		requests = append(requests, reconciler.Request{Op: reconciler.OpResume})
	}
	if report.Digest != reconciler.SpecDigest(file) || report.Phase != fsm.Kept {
		if s.ledger.spec != nil {
			// The version that it has come to may not be left again, and an upgrade waits for the repair.
			file.Etcd.Version = s.newestVersion()
		}
		s.file = file
		requests = append(requests, reconciler.Request{Op: reconciler.OpSubmit, File: &reconciler.File{Path: appliedPath, Spec: file, Approved: true}})
	}
	for _, member := range report.Machines() {
		if member.Maintenance != fsm.InService {
			requests = append(requests, reconciler.Request{Op: reconciler.OpUncordon, Nodes: named(member.Name)})
		}
	}
	ofAddons, repaired := s.followAddonAdvice(report)
	requests, repaired = append(requests, ofAddons...), s.followNodeAdvice(t, report) || repaired
	for _, block := range report.Blocked {
		switch block.Reason {
		case "HostKeyChanged", "MachineChanged", "FilesystemChanged":
			requests = append(requests, reconciler.Request{Op: reconciler.OpTrust, Nodes: named(block.Name)})
		case "RebootStuck":
			requests = append(requests, reconciler.Request{Op: reconciler.OpUncordon, Nodes: named(block.Name)})
		case "QuorumAtRisk":
			// A reboot that was cut off leaves its voter in doubt, and the others may be unable to do without it.
			if slices.ContainsFunc(report.Members, func(m status.Member) bool { return m.Name == block.Name && m.Rebooting }) {
				t.sleep(fsm.RebootTime) // It cannot be given up before.
				requests = append(requests, reconciler.Request{Op: reconciler.OpUncordon, Nodes: named(block.Name)})
			}
		case "TaskFailed", "DiskFailing":
			requests = append(requests, reconciler.Request{Op: reconciler.OpRetry})
		case "TaskHeld":
			requests = append(requests, reconciler.Request{Op: reconciler.OpApprove, Revision: report.Revision, Only: admit.ScopeTasks})
		case "CanaryHeld":
			requests = append(requests, reconciler.Request{Op: reconciler.OpApprove, Revision: report.Revision, Only: admit.ScopeCanary})
		case "PruneHeld":
			requests = append(requests, reconciler.Request{Op: reconciler.OpApprove, Revision: report.Revision, Only: admit.ScopeAddons})
		case "ActionFailing", "BackupFailing":
			// Backoff would get there too, only later.
			s.ask(t, reconciler.Request{Op: reconciler.OpRetry})
		case "MemberUnstable":
			// This comes to the same as going back to whichever edit the member last served with.
			if m := s.machineAt(block.Address); report.Stuck && strings.Contains(block.Fix, "cannot read its data") && m.disk().wal != nil {
				m.disk().wal.member.lostData = true
				m.disk().wal, repaired = nil, true
				s.disturb("the operator moves the damaged data on %s out of the way", m)
			}
		case "ForeignEtcd":
			if m := s.machineAt(block.Address); s.holdsStrangeData(m) {
				m.disk().wal, m.process, repaired = nil, nil, true
				s.disturb("the operator moves the data on %s out of the way", m)
			}
		}
	}
	// Reckon restarts a hung member only while it is sure that the others can do without it.
	for _, m := range s.machines {
		if report.Stuck && m.process != nil && m.process.unresponsive {
			m.process, repaired = nil, true
			s.disturb("the operator kills the hung etcd on %s", m)
		}
	}
	for _, request := range requests {
		s.ask(t, request)
	}
	return repaired || len(requests) > 0
}

// needsRestore reports whether reckon asks for a restore, or is stuck in one.
func needsRestore(report status.Report) bool {
	_, restoring := report.Operation(status.Restoring)
	return restoring || slices.ContainsFunc(report.Blocked, func(block status.Block) bool { return block.Reason == "RestoreNeeded" })
}

// startOver restores the cluster if it can, in a run with upkeep, and else destroys it.
func (s *sim) startOver(t *task) {
	if s.withUpkeep && !s.rejoinsAlone() {
		if _, asked := s.restore(t); asked {
			return
		}
	}
	s.ask(t, reconciler.Request{Op: reconciler.OpDestroy})
}

func (s *sim) newestVersion() config.Version {
	newest := s.ledger.spec.Etcd.Version
	for _, m := range s.machines {
		if m.process != nil && m.process.version().Compare(newest) > 0 {
			newest = m.process.version()
		}
	}
	return newest
}
