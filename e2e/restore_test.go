package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
)

// crashDuring runs a command against a daemon that kill -9 ends at that point. Another daemon then finishes the job.
func (r *rig) crashDuring(point crashPoint, args ...string) {
	r.t.Helper()
	matches := 0
	d := r.startDaemon(func(d *daemon, line logLine) {
		if point.counts(line) {
			if matches++; matches == point.nth {
				time.AfterFunc(point.after, func() { _ = d.process.Process.Kill() })
			}
		}
	})
	ended := make(chan result, 1)
	go func() { ended <- r.try(args...) }()
	select {
	case <-d.ended:
	case got := <-ended:
		r.t.Fatalf("reckon %s never came to %s:\n%s", args[0], point, got.all())
	}
	d = r.startDaemon(nil)
	switch got := <-ended; {
	case got.status == 1 && strings.Contains(got.all(), "stopped before it answered"):
		// The first action is logged together with the request, so the kill may overtake the answer.
		r.wait()
	case got.status != 0:
		r.t.Fatalf("reckon %s, with the daemon killed %s:\n%s", args[0], point, got.all())
	}
	d.stop()
}

func restoreReturnsExactlyTheSnapshot(r *rig) {
	r.members(1, 2, 3)
	// Each restore ends with a backup, and the soak has more of them than pruning would leave.
	r.file.etcd = "dataDir: /srv/etcd\n  backup: {keep: 200}"
	id, env := r.apply().healthy(1, 2, 3), r.env()
	r.etcdctl(env, "put", "marker", "in the backup")
	r.reckon("backup", "now")
	backedUp, chosen := r.keys(env), r.backups()[0].ID
	r.etcdctl(env, "put", "marker", "later")
	r.etcdctl(env, "put", "another", "later")

	r.step("what is missing, damaged or another cluster's is refused before anything stops")
	dir, mark, runs := r.t.TempDir(), r.mark(), r.runs(1, 2, 3)
	bare, cut, theirs := filepath.Join(dir, "bare.db"), filepath.Join(dir, "cut.db"), filepath.Join(dir, "theirs.db")
	r.etcdctl(r.at(env, 1), "snapshot", "save", bare)
	later := r.keys(env)
	content, err := os.ReadFile(bare)
	r.check(errors.Join(err, os.WriteFile(cut, content[:len(content)/2], 0o600)))
	other := r.withNewOperator().members(4).apply()
	other.etcdctl(other.env(), "snapshot", "save", theirs)
	for source, refusal := range map[string]string{
		"test-20200101T000000Z-1": "no such backup", cut: "cut.db", theirs: "another cluster's",
		filepath.Join(other.state, "backups", other.backups()[0].ID+".tar.gz.age"): "key",
	} {
		r.expect(1, []string{"restore", source, "--yes"}, refusal)
	}
	r.expect(2, []string{"restore", filepath.Join(dir, "none.db"), "--yes"}, "no such file")
	r.expect(1, []string{"restore", "latest"}, "not the cluster's name")
	r.expect(0, []string{"restore", "latest", "--dry-run"}, "prepare-restore", "commit-restore", "set-aside", "finish-restore")
	if r.sameRuns(runs, 1, 2, 3); len(r.log(mark)) > 0 {
		r.t.Fatal("a refusal is in the log")
	}

	r.step("a restore goes above every revision, and a watch is told")
	seen := r.revision(env)
	watch := r.client(env).Watch(r.t.Context(), "marker", clientv3.WithRev(seen+1), clientv3.WithCreatedNotify())
	<-watch
	r.crashDuring(crashPoint{1, "set-aside", 100 * time.Millisecond}, "restore", chosen, "--yes")
	r.inOrder(mark, "prepare-restore h1", "commit-restore test", "set-aside h3", "restore h1", "finish-restore test", "backup test")
	if r.hasExactly(backedUp, 1, 2, 3); r.healthy(1, 2, 3) == id || r.revision(env) <= seen {
		r.t.Fatalf("the cluster has its old id, or the revision %d after %d", r.revision(env), seen)
	}
	select {
	case told := <-watch:
		if !errors.Is(told.Err(), rpctypes.ErrCompacted) {
			r.t.Fatalf("the watch was told %+v", told)
		}
	case <-time.After(patience):
		r.t.Fatal("the watch was told nothing")
	}
	r.says(r.sh(2, "ls /srv/etcd/set-aside-*/member; ls /srv/etcd"), "wal")
	if left, _ := filepath.Glob(filepath.Join(r.state, "restoring/*/*")); len(left) > 0 {
		r.t.Fatalf("the snapshot still lies in %s", left)
	}

	r.step("a bare snapshot from before that restore goes higher still")
	seen = r.revision(env)
	r.crashDuring(crashPoint{2, "restore", 50 * time.Millisecond}, "restore", bare, "--yes")
	if r.hasExactly(later, 1, 2, 3); r.revision(env) <= seen {
		r.t.Fatalf("the revision is %d, after %d", r.revision(env), seen)
	}
	if labtest.Soak() {
		for nth := range len(r.log(r.lastOf(events.ClusterRestoring))) - 8 {
			r.crashDuring(crashPoint{nth: nth + 2}, "restore", chosen, "--yes")
			r.hasExactly(backedUp, 1, 2, 3)
		}
	}
}

func TestSoakSurvivorIsRestoredWhenQuorumIsLost(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.etcd = "dataDir: /srv/etcd"
	env := r.apply().env()

	r.step("the file of a member that takes writes is not copied in place of a snapshot")
	for i := 1; i <= 3; i++ {
		r.sh(i, "ln -s /nowhere/db /srv/etcd/set-aside-salvage.db.part")
	}
	r.expect(1, []string{"restore", "survivor", "--yes"}, "etcd is taking writes", "no reachable member")

	r.step("with quorum lost, the survivor's data is offered, and the others must be declared off")
	r.etcdctl(env, "put", "newest", "only on the members")
	newest := r.keys(r.at(env, 1))
	r.check(errors.Join(r.host(2).Stop(), r.host(3).Stop()))
	r.sh(1, "systemctl restart --no-block etcd")
	r.serve(observeOften...)
	r.says(r.awaitBlock("test", "QuorumLost").Fix, "reckon restore survivor")
	r.expect(1, []string{"restore", "latest", "--yes", "--off", "h2"}, "h3 cannot be stopped")
	r.reckon("restore", "survivor", "--yes", "--off", "h2,h3")
	if r.hasExactly(newest, 1); r.env()["ETCDCTL_ENDPOINTS"] != r.at(env, 1)["ETCDCTL_ENDPOINTS"] {
		r.t.Fatalf("the endpoints are %s", r.env()["ETCDCTL_ENDPOINTS"])
	}

	r.step("they come back with the old data, and join afresh")
	r.etcdctl(r.env(), "put", "after", "the restore")
	newest = r.keys(r.env())
	r.check(errors.Join(r.host(2).Start(), r.host(3).Start()))
	r.wait()
	r.healthy(1, 2, 3)
	r.hasExactly(newest, 1, 2, 3)
}

// lastOf returns the sequence of the last event of a type.
func (r *rig) lastOf(t events.Type) (last events.Sequence) {
	for _, event := range r.log(0) {
		if event.Type == t {
			last = event.Sequence
		}
	}
	return last
}

// withOnlyTheKey returns an operator who has lost all but the key file.
func (r *rig) withOnlyTheKey() *rig {
	r.t.Helper()
	successor := r.withNewOperator()
	key, err := os.ReadFile(filepath.Join(r.state, "reckon.key"))
	r.check(err)
	successor.keyFile = filepath.Join(filepath.Dir(successor.path), "saved.key")
	r.check(os.WriteFile(successor.keyFile, key, 0o600))
	return successor
}

// backUpToS3 puts the lab's bucket in the file.
func (r *rig) backUpToS3() (objects string) {
	r.t.Helper()
	s3, dir := labtest.S3(r.t, r.lab), r.t.TempDir()
	r.check(errors.Join(os.WriteFile(dir+"/access", []byte(s3.AccessKey), 0o600), os.WriteFile(dir+"/secret", []byte(s3.SecretKey), 0o600)))
	r.file.etcd = fmt.Sprintf(`backup: {to: "s3://%s/sites/north", s3: {endpoint: %q, accessKey: {file: %q}, secretKey: {file: %q}}}`, s3.Bucket, s3.URL, dir+"/access", dir+"/secret")
	return filepath.Join(s3.Dir, "sites/north")
}

func TestSoakClusterIsRebuiltFromS3WithOnlyTheKeyAndTheFile(t *testing.T) {
	r := newRig(t, 4).members(1)
	objects := r.backUpToS3()
	env := r.apply().env()
	r.etcdctl(env, "put", "marker", "a plain secret")
	if output := r.expect(0, []string{"backup", "now"}, "s3://").all(); strings.Contains(output, "only on this machine") {
		t.Fatalf("the backup is said to be local:\n%s", output)
	}
	want := r.keys(env)
	archive, err := os.ReadFile(filepath.Join(objects, r.backups()[0].ID+".tar.gz.age"))
	if r.check(err); !strings.HasPrefix(string(archive), "age-encryption.org/v1") {
		t.Fatal("the backup is not encrypted")
	}

	r.step("on all-new hosts, and not without the key")
	keyless := r.withNewOperator().members(2, 3, 4).save()
	keyless.expect(1, []string{"restore", "latest", "-f", keyless.path, "--yes"}, "key file")
	successor, runs := r.withOnlyTheKey().members(2, 3, 4).save(), r.runs(1)
	successor.expect(1, []string{"restore", "latest", "-f", successor.path}, "not the cluster's name")
	successor.expect(1, successor.applyArgs(), "RestoreNeeded")
	r.untouched(2, 3, 4)
	successor.reckon("restore", "latest", "-f", successor.path, "--yes")
	successor.healthy(2, 3, 4)
	successor.hasExactly(want, 2, 3, 4)
	r.says(r.keys(r.at(env, 3)), "a plain secret")
	r.sameRuns(runs, 1)

	r.step("on the same host, which its first state folder then loses")
	r.etcdctl(env, "put", "marker", "later")
	again := r.withOnlyTheKey().members(1).save()
	first := again.backups("-f", again.path)
	ours := first[slices.IndexFunc(first, func(b stored) bool { return b.Member == "h1" })]
	again.expect(1, []string{"restore", "latest", "-f", again.path, "--yes"}, "may be a rehearsal", ours.ID+" from h1")
	again.reckon("restore", ours.ID, "-f", again.path, "--yes")
	again.hasExactly(want, 1)
	r.expect(1, r.applyArgs(), "ClaimedByOther")
}

func TestSoakRestoreRehearsalNeverUsesTheOriginalsAPI(t *testing.T) {
	c := newCluster(t, 2, newerKubernetes).give(core, 1)
	c.file.settings = "endpoint: " + c.host(1).Address().String()
	c.apply()
	c.reckon("backup", "now")
	original, archive := c.rig, filepath.Join(c.state, "backups", c.backups()[0].ID+".tar.gz.age")
	restore := func() []string { return []string{"restore", archive, "-f", c.save().path, "--yes"} }

	c.step("on another host, with the original's endpoint")
	c.rig = original.withOnlyTheKey()
	c.drop(1).give(core, 2)
	c.expect(1, restore(), "kubernetes.endpoint", "none of the file's hosts")
	c.untouched(2)

	c.step("with an endpoint that nothing answers, it comes to the question")
	c.rig = original.withOnlyTheKey()
	c.file.settings = "endpoint: " + c.host(2).Address().String()
	c.expect(1, []string{"restore", archive, "-f", c.give(core, 2).save().path}, "not the cluster's name")

	c.step("on the host that the endpoint leads to")
	c.rig = original.withOnlyTheKey()
	c.drop(2).give(core, 1).reckon(restore()...)
	c.logIn().ready(1)
}
