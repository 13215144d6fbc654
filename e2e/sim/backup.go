package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/gate"
	"github.com/reckon/reckon/reconciler/render"
)

// shortPeriod lets a run see backups come due.
const shortPeriod = 3 * time.Minute

func (s *sim) setBackups(file *config.Cluster) {
	if file.Etcd.Backup = nil; file.Etcd.External == nil && s.chance(0.85) {
		every := pick(s.random, shortPeriod, 6*time.Hour, 6*time.Hour)
		file.Etcd.Backup = &config.Backup{Every: config.Duration{Duration: every}, Keep: 3, HostDir: "/var/backups/etcd", To: pick(s.random, "", "/srv/backups")}
	}
}

func timerOf(spec *config.Cluster, keepAll bool) fsm.Digest {
	return render.SumsOf(render.BackupTimer(spec.Etcd, keepAll)).Digest()
}

func (c *command) schedule() error {
	if c.runner.files[fsm.FileBackupTimer] = timerOf(c.Spec, c.KeepAll); c.Spec.Etcd.Backup == nil {
		delete(c.runner.files, fsm.FileBackupTimer)
	}
	return nil
}

// backUp follows reconciler/live/backup.go. It takes no lock on the member's host.
func (j *job) backUp() error {
	source, taken := j.Through[0], time.Now().UTC().Truncate(time.Second)
	if j.destinationBroken {
		return errors.New("the destination cannot be written")
	}
	if err := gate.CheckHistory(j.ctx, gateCluster{j}, j.Order); err != nil {
		return err
	}
	j.gated = time.Now()
	j.task.sleep(j.upTo(10 * time.Second))
	local := j.listenerOf(source)
	if local == nil || !local.serves() || local.home.files[fsm.FileBackupTimer] == "" || j.orphaned() {
		return fmt.Errorf("%s gave no snapshot", source.Name)
	}
	if local.cluster.lostWrites && j.heardSinceDisturbed(local.cluster) && !j.overtaken() {
		j.violate(writesKept, "a backup is taken of data that has gone back, and would push out those that hold what is lost")
	}
	backup := j.snapshotOf(local)
	backup.Cluster, backup.Lineage, backup.Members = clusterName, j.Lineage, nil
	if j.destination = append(j.destination, backup); j.Spec.Kubernetes != nil {
		j.backedUpFor = j.Spec.Kubernetes.Version
	}
	j.yield.Backup = &fsm.BackupRecord{Backup: events.Backup{ID: backup.Name, Taken: taken, Early: j.Early}}
	if j.Spec.Etcd.Backup.Continuous() {
		j.yield.Backup.Chain = cmp.Or(j.Chain, fmt.Sprint(j.Claim.Fence))
	}
	return nil
}

func (s *sim) checkBackupFirst(action fsm.Action) {
	spec, m := s.ledger.spec, s.machineAt(action.Host.Address)
	if action.Verb != fsm.RestartNode || !slices.Contains(action.Services, fsm.APIServer) || spec.Etcd.Backup == nil || !s.observed[action.Host].servesAPI() || m == nil {
		return
	}
	to := spec.Kubernetes.Version
	if api := m.services[fsm.APIServer]; api != nil && api.loaded[fsm.FileAPIServer].settings().Version != to && s.backedUpFor != to {
		s.violate(backupFirst, "the API server of %s moves to %s without a backup", m, to)
	}
}

func (s *sim) askForBackup(t *task) { s.ask(t, reconciler.Request{Op: reconciler.OpBackup}) }

func (s *sim) breakDestination(t *task) {
	s.destinationBroken = true
	s.disturb("the destination of backups breaks")
	if s.askForBackup(t); s.faultEnds(t) {
		s.destinationBroken = false
		s.disturb("the destination of backups is repaired")
	}
}
