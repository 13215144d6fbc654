package sim

import (
	"slices"
	"time"

	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
)

// The rules about backups, restores, rotations and the database. Defragmenting and reboots are held to the gates of all other disruption.
const (
	// A restore stops nothing before every member's new data is in place.
	preparedFirst rule = "prepared-first"
	// No restored member starts while an old member or API server runs, on a host that nobody vouched to be off.
	oldStoppedFirst rule = "old-stopped-first"
	// A cluster with a restore behind it is never founded empty.
	neverEmpty rule = "never-empty"
	// Data from before a restore is never started again, or taken for the cluster's.
	oldDataOut rule = "old-data-out"
	// Every process trusts the CA of each certificate that its peers and clients present.
	trustKept rule = "trust-kept"
	// Once a CA is said to be replaced, no process trusts it.
	oldCADropped rule = "old-ca-dropped"
	// Compacting, defragmenting and disarming are not repeated while nothing else changes.
	noSpaceLoop rule = "no-space-loop"
	// History alone never has etcd refuse a steady writer.
	roomKept rule = "room-kept"
	// The recent history goes only if dropping the older has not made room.
	recentKept rule = "recent-kept"
	// At rest one backup comes each period, and nothing else is logged.
	backupsAtRest rule = "backups-at-rest"
)

// checkUpkeepIntent judges an action as it is logged, like [sim.checkIntent].
func (s *sim) checkUpkeepIntent(action fsm.Action) {
	switch l := &s.ledger; action.Verb {
	case fsm.Found:
		if l.token != "" {
			s.violate(neverEmpty, "%s is to found an empty cluster in the place of one that was given up for a snapshot", action.Host.Name)
		}
	case fsm.Start, fsm.Restart:
		if observed := s.observed[action.Host].Observation; observed != nil && observed.Data != nil && s.givenUp(observed.Data.Cluster) {
			s.violate(oldDataOut, "%s %s is to run on data from before the restore", action.Verb, action.Host.Name)
		}
	case fsm.CommitRestore:
		for _, host := range l.restore.Founding.Founders {
			observed := s.observed[host]
			if observed.Observation == nil || observed.Observation.Prepared != l.restore.Founding.Token {
				s.violate(preparedFirst, "the old data is given up, and %s was not seen with the new", host.Name)
			}
			if c := s.current(); c != nil && len(l.list) > 0 && observed.serving() && c.at(host) != nil && observed.Observation.Answer.Cluster == c.id && c.snapshot.Before(l.restoreSince) && l.failedSnapshots == 0 && !s.hasRival(c) && !s.unstable(c) {
				s.violate(snapshotFirst, "the old data is given up without a snapshot, which %s could have taken", host.Name)
			}
		}
	default:
	}
}

// givenUp reports whether a restore has taken the place of the cluster with that id.
func (s *sim) givenUp(id fsm.ID) bool {
	return slices.ContainsFunc(s.clusters, func(c *cluster) bool { return c.id == id && s.ledger.superseded(c) })
}

func (c *command) checkHalt() {
	if c.ledger.token == "" && !c.ledger.resolved && c.ledger.keys != nil && c.ledger.keys.Key == family(c.Keys.Key) {
		c.violate(preparedFirst, "the control plane of %s is halted, and no restore is committed", c.Host.Name)
	}
}

func (c *command) checkOldStopped(restored *cluster) {
	if restored != c.current() {
		return
	}
	for _, m := range c.machines {
		// One that was last seen without its data may have been given that back since.
		revived := m.process != nil && m.process.member.lostData
		if c.ledger.strays[m] || (c.disturbed.After(c.ledger.committed) || revived) && !c.sawAfresh(m) {
			continue
		}
		if p := m.process; p != nil && c.ledger.superseded(p.member.cluster) && slices.Contains(c.ledger.givenUp, p.member.id) {
			c.violate(oldStoppedFirst, "%s is restored while the old member on %s runs", c.Host.Name, m)
		}
		// Once the restored members have formed, a founder that is late meets the new API servers.
		if api := m.services[fsm.APIServer]; api != nil && !api.stopping && c.ledger.list == nil && c.hasJoined(m) && c.kubeOf(m, fsm.APIServer) == c.currentKube() {
			c.violate(oldStoppedFirst, "%s is restored while the old API server on %s runs", c.Host.Name, m)
		}
	}
}

// sawAfresh reports whether the action was planned on an observation of the machine that came after the last fault.
func (j *job) sawAfresh(m *machine) bool {
	for host, observed := range j.observations {
		if j.machineAt(host.Address) == m && observed.Observation != nil && observed.probed.After(j.disturbed) {
			return true
		}
	}
	return false
}

// checkRepairs counts a success at looking after the database.
func (s *sim) checkRepairs(verb fsm.Verb, host fsm.HostID) {
	step := upkeepStep{verb: verb}
	if verb == fsm.Defragment {
		step.host = host
	}
	if s.ledger.repaired[step]++; s.ledger.repaired[step] > 3 {
		s.violate(noSpaceLoop, "%s succeeds again and again", verb)
	}
}

// checkReboot holds a reboot to the gates of etcd, the control planes and the workers. A host in maintenance has passed them.
func (c *command) checkReboot() {
	m, k := c.runner, c.currentKube()
	if c.ledger.drained[c.Host] {
		return
	}
	c.checkDrain()
	if k == nil || c.kubeOf(m, fsm.Kubelet) != k || !c.ledger.joined[c.Host] {
		return
	}
	c.checkControlPlaneStop()
	if slices.ContainsFunc(c.machines, func(m *machine) bool { return m.unstable(fsm.APIServer) }) {
		// An API that keeps crashing counts as down, and a reboot does not wait for that.
		return
	}
	if n := k.node(c.Host.Name); n != nil && (n.pods > 0 || n.bare) && c.atWork(n) && c.observations[c.Host].Observation.Node.Object != nil && !c.overtaken() {
		c.violate(budgetsKept, "%s is rebooted under its pods", c.Host.Name)
	}
}

// checkBackupsAtRest lets two periods pass over a cluster that has converged.
func (s *sim) checkBackupsAtRest(t *task) {
	spec := s.ledger.spec
	if spec.Etcd.Backup == nil || spec.Etcd.Backup.Every.Duration != shortPeriod || spec.Certificates.Validity.Duration < time.Hour {
		return
	}
	from, taken := len(s.log.stored()), 0
	t.sleep(2*shortPeriod + 15*time.Second)
	for _, event := range s.log.stored()[from:] {
		switch {
		case event.Type == events.BackupSucceeded:
			taken++
		case event.Type == events.ClusterTakenOver:
			// It comes before a process's first action.
		case event.Type == events.ActionFailed || fsm.Verb(decode[eventSummary](event.Data).Action) != fsm.Backup:
			s.violate(backupsAtRest, "%s is logged at rest", event.Type)
		}
	}
	if taken < 2 || taken > 3 {
		s.violate(backupsAtRest, "%d backups are taken in two periods", taken)
	}
}
