package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/reckon/reckon/events"
)

// stored is what tests read of `reckon backup list -o json`.
type stored struct{ ID, Member string }

func (r *rig) backups(args ...string) []stored {
	r.t.Helper()
	return decode[[]stored](r, r.reckon(append([]string{"backup", "list", "-o", "json"}, args...)...))
}

// awaitEvent waits for one of a type after a mark.
func (r *rig) awaitEvent(after events.Sequence, t events.Type) {
	r.t.Helper()
	r.eventually(string(t), func() bool { return r.log(after).has(t, "test") })
}

func backupsAreTakenOnSchedule(r *rig) { r.members(1).backsUpOnSchedule(r.t.TempDir()) }

// backsUpOnSchedule leaves a daemon running that stores a backup in the folder every few seconds.
func (r *rig) backsUpOnSchedule(disk string) {
	r.says(r.reckon(r.applyArgs()...), "backups are only on this machine's disk", "key file")
	r.says(r.reckon("backup", "verify"), "is intact")

	r.step("a host takes and prunes its own snapshots, with no daemon")
	r.check(os.WriteFile(filepath.Join(disk, "test-notes.json"), nil, 0o600))
	r.sh(1, "mkdir /srv/snapshots; touch /srv/snapshots/etcd-mine.db")
	r.etcdctl(r.env(), "put", "marker", "in the backup")
	r.file.etcd = fmt.Sprintf("backup: {every: 5s, keep: 2, hostDir: /srv/snapshots, to: %q}", disk)
	r.apply()
	var first string
	r.eventually("the first snapshot to be pruned", func() bool {
		names := strings.Fields(r.sh(1, "ls /srv/snapshots"))
		if first == "" && len(names) > 1 {
			first = names[0]
		}
		return len(names) == 4 && !slices.Contains(names, first) && names[3] == "etcd-mine.db"
	})

	r.step("the daemon collects one each period")
	r.serve(observeOften...)
	r.wait()
	mark := r.mark()
	r.awaitEvent(mark, events.BackupSucceeded)
	if r.log(mark).has(events.ClusterDiverged, "test") {
		r.t.Fatal("a scheduled backup counted as a divergence")
	}
}

func TestSoakBackupsGoOnThroughFaultsAndFailuresAreReported(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	disk := t.TempDir()
	r.check(exec.Command("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk).Run())
	t.Cleanup(func() { r.check(exec.Command("umount", "--lazy", disk).Run()) })
	r.backsUpOnSchedule(disk)

	r.step("it goes on with a member down")
	r.check(r.host(r.hostNamed(r.backups()[0].Member)).Stop())
	for range 2 {
		r.awaitEvent(r.mark(), events.BackupSucceeded)
	}

	r.step("the destination is full")
	ballast := filepath.Join(disk, "ballast")
	r.reckon("pause")
	r.eventually("no backup to be under way", func() bool { return strings.Contains(r.reckon("status", "-o", "json"), `"running": []`) })
	good := r.backups()
	if err := os.WriteFile(ballast, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) || len(good) != 2 {
		r.t.Fatalf("filling the disk gave %v, beside the backups %v", err, good)
	}
	mark := r.mark()
	r.expect(1, []string{"backup", "now"}, "BackupFailing", "no space left")
	r.awaitEvent(mark, events.BackupFailed)
	r.says(r.metrics(), `reckon_blocked{cluster="test",reason="BackupFailing"} 1`, `action="backup",cluster="test",result="failed"`, "reckon_backup_last_success_timestamp_seconds")
	if now := r.backups(); !slices.Equal(now, good) {
		r.t.Fatalf("the backups were %v, and are %v", good, now)
	}
	r.check(os.Remove(ballast))
	r.reckon("backup", "now")
	r.reckon("resume")
	r.check(os.Remove(filepath.Join(disk, "test-notes.json")))

	r.step("a host's oldest snapshots give way, but for the one with the highest revision")
	up := r.hostNamed(r.backups()[0].Member)
	r.reckon("pause")
	r.eventually("no backup to be under way", func() bool { return strings.Contains(r.reckon("status", "-o", "json"), `"running": []`) })
	env := r.at(r.env(), up)
	r.sh(up, "systemctl stop etcd-backup.timer etcd-backup; mount -t tmpfs tmpfs /srv/snapshots; etcd-backup; mv /srv/snapshots/*.db /root/lower")
	r.etcdctl(env, "put", "marker", "later")
	// Four take 2 MiB each, and leave 1 MiB too little. The clock has gone back since the first.
	left := r.sh(up, `set -e; etcd-backup; cd /srv/snapshots; mv *.db etcd-20200101T000000Z.db
		for day in 2 3 4; do cp /root/lower etcd-2020010${day}T000000Z.db; done; for db in *.db; do fallocate --keep-size -l 2M $db; done
		mount -o remount,size=$((3 * $(stat -c %s /var/lib/etcd/member/snap/db) + (128 + 7) * 1048576)) /srv/snapshots
		etcd-backup collect >/dev/null; echo *; cd; umount /srv/snapshots; systemctl start etcd-backup.timer`)
	if want := "etcd-20200101T000000Z.db etcd-20200103T000000Z.db etcd-20200104T000000Z.db"; left != want {
		r.t.Fatalf("the snapshots are %q, want %q", left, want)
	}
	r.reckon("resume")

	r.step("a host's own backup disk is full, and to remove its snapshots would not help")
	r.sh(up, `flock /run/etcd-backup/lock sh -c 'cp /srv/snapshots/etcd-2*Z.db /root/; mount -t tmpfs -o size=1m tmpfs /srv/snapshots; cp /root/etcd-2*Z.db /srv/snapshots/'`)
	before := r.sh(up, "ls /srv/snapshots")
	r.says(r.awaitBlock(r.host(up).Name(), "BackupFailing").Message, "too little room")
	if after := r.sh(up, "ls /srv/snapshots"); after != before {
		r.t.Fatalf("the snapshots were %q, and are %q", before, after)
	}
}

// keys returns every key with its value.
func (r *rig) keys(env environment) string {
	r.t.Helper()
	return r.etcdctl(env, "get", "--prefix", "")
}

// revision returns that of the cluster.
func (r *rig) revision(env environment) int64 {
	r.t.Helper()
	_, rest, _ := strings.Cut(r.etcdctl(env, "get", "x", "-w", "fields"), `"Revision" : `)
	revision, err := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
	r.check(err)
	return revision
}

// hasExactly fails unless each of the hosts has just those keys.
func (r *rig) hasExactly(want string, hosts ...int) {
	r.t.Helper()
	env := r.env()
	for _, i := range hosts {
		if got := r.keys(r.at(env, i)); got != want {
			r.t.Fatalf("%s has %q, want %q", r.host(i).Name(), got, want)
		}
	}
}
