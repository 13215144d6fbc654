package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
	"github.com/reckon/reckon/events/store"
)

// span is what tests read of one in the status.
type span struct {
	From, Until                 time.Time
	FirstRevision, LastRevision int64
}

func (r *rig) spans() []span {
	r.t.Helper()
	return decode[struct {
		Backups struct{ Recording struct{ Spans []span } }
	}](r, r.reckon("status", "-o", "json")).Backups.Recording.Spans
}

// awaitRecorded returns once the daemon has stored all that was written before the call.
func (r *rig) awaitRecorded() {
	r.t.Helper()
	now := time.Now()
	r.eventually("the writes to be recorded", func() bool {
		spans := r.spans()
		return len(spans) > 0 && spans[len(spans)-1].Until.After(now.Add(time.Second)) && spans[len(spans)-1].From.Before(spans[len(spans)-1].Until)
	})
}

func at(moment time.Time) string { return moment.Format(time.RFC3339Nano) }

var chosenPattern = regexp.MustCompile(`Chose revision (\d+)\. It (?:has every write from before|is exactly the data of) (\S+)[,.]`)

// chosen reads the revision that a command has chosen, and up to when it says that this is complete.
func (r *rig) chosen(got result) (revision int64, certain time.Time) {
	r.t.Helper()
	match := chosenPattern.FindStringSubmatch(got.stderr)
	if match == nil {
		r.t.Fatalf("it does not say what it chose:\n%s", got.all())
	}
	revision, errRevision := strconv.ParseInt(match[1], 10, 64)
	certain, errTime := time.Parse(time.RFC3339, match[2])
	r.check(errors.Join(errRevision, errTime))
	return revision, certain
}

// change is what tests read of `reckon backup changes -o json`.
type change struct {
	Change, Key  string
	EtcdRevision int64
}

func (r *rig) changes(args ...string) []change {
	r.t.Helper()
	return decode[struct{ Changes []change }](r, r.reckon(append([]string{"backup", "changes", "-o", "json"}, args...)...)).Changes
}

func deletedKeysAreRecoveredAndAMomentIsRestored(r *rig) {
	r.members(1).apply()
	env := r.env()
	r.serve()
	r.wait()
	mark := r.mark()
	for _, key := range []string{"/app/a", "/app/b", "/other"} {
		r.etcdctl(env, "put", key, "old")
	}
	before, revision := r.keys(env), r.revision(env)
	r.etcdctl(env, "del", "--prefix", "/app/")
	r.etcdctl(env, "put", "/app/b", "new")
	r.etcdctl(env, "put", "/other", "new")
	moment := fmt.Sprintf("etcd:%d", revision)
	r.awaitRecorded()
	if found := r.changes("--key", "/app/a"); !slices.Equal(found, []change{{"deleted", "/app/a", revision + 1}, {"created", "/app/a", revision - 2}}) {
		r.t.Fatalf("the changes are %v", found)
	}
	if r.says(r.metrics(), "reckon_backup_recoverable_timestamp_seconds"); len(r.log(mark)) > 0 {
		r.t.Fatal("recording has appended events")
	}

	r.step("a recovery brings back what is missing, and overwrites only if it is asked to")
	r.expect(1, []string{"recover", "--at", "2020-01-01", "--prefix", "/app/", "--yes"}, "no backup reaches that moment", "Looked for 2020-01-01T00:00:00.000", "The nearest", "etcd.backup.to")
	r.expect(0, []string{"recover", "--at", moment, "--prefix", "/app/", "--dry-run"}, "1 to create, 0 to overwrite, 1 to keep")
	r.expect(1, []string{"recover", "--at", moment, "--prefix", "/app/"}, "nothing was changed")
	r.hasExactly("/app/b\nnew\n/other\nnew", 1)
	r.reckon("recover", "--at", moment, "--prefix", "/app/", "--yes")
	r.hasExactly("/app/a\nold\n/app/b\nnew\n/other\nnew", 1)
	r.reckon("recover", "--at", moment, "--prefix", "/app/", "--yes", "--overwrite")
	r.hasExactly("/app/a\nold\n/app/b\nold\n/other\nnew", 1)

	r.step("a restore gives all of the moment")
	r.expect(0, []string{"restore", "latest", "--dry-run"}, "reckon restore --at latest")
	r.expect(0, []string{"restore", "--at", moment, "--dry-run"}, "1 key would change: 0 would come back, 1 get another value, and 0 be removed")
	r.reckon("restore", "--at", moment, "--yes")
	r.hasExactly(before, 1)
	r.expect(0, []string{"backup", "changes", "--key", "/other"}, "cluster restored")

	r.step("a dry run in an empty state folder opens the data, and makes no log")
	other := r.withNewOperator()
	other.file.etcd = fmt.Sprintf("backup: {to: %q}", filepath.Join(r.state, "backups"))
	other.save()
	other.expect(0, []string{"restore", "--at", "latest", "-f", other.path, "--backup-key", r.lab.KeyFile(), "--dry-run"}, "is intact", "No later write is in it")
	other.expect(1, []string{"status"}, "no cluster")
}

func TestSoakRestoredMomentKeepsAuthenticationOn(t *testing.T) {
	r := newRig(t, 1).members(1).apply()
	env := r.env()
	r.serve()
	r.wait()
	r.etcdctl(env, "put", "/open", "1")
	open := time.Now().Add(time.Second)
	// The recording is to find the users and roles unchanged after that moment.
	time.Sleep(12 * time.Second)
	asRoot := func(args ...string) string { return r.etcdctl(env, append([]string{"--user", "root:pw"}, args...)...) }

	r.step("while no backup has the change, its moments are refused")
	r.reckon("pause")
	r.etcdctl(env, "user", "add", "root:pw")
	r.etcdctl(env, "user", "grant-role", "root", "root")
	r.etcdctl(env, "auth", "enable")
	asRoot("put", "/secret", "hidden")
	asRoot("del", "/secret")
	r.awaitRecorded()
	moment := fmt.Sprint("etcd:", r.changes("--key", "/secret")[0].EtcdRevision-1)
	r.expect(1, []string{"restore", "--at", moment, "--yes"}, "users or roles changed", "reckon backup now", "--at 20")
	r.expect(1, []string{"restore", "--at", "latest", "--yes"}, "users or roles changed")

	r.step("the next backup gives them their users and roles, and an earlier moment keeps its own")
	mark := r.mark()
	r.reckon("resume")
	r.awaitEvent(mark, events.BackupSucceeded)
	r.expect(0, []string{"restore", "--at", at(open), "--dry-run"}, "Authentication will be off")
	r.expect(0, []string{"restore", "--at", moment, "--yes"}, "the first after a change", "Authentication will be on")
	r.says(asRoot("auth", "status"), "Status: true")
	r.says(asRoot("user", "list"), "root")
	r.says(asRoot("get", "/secret"), "hidden")
}

func TestSoakRandomMomentsEqualTheModel(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.etcd = "backup: {every: 15s}"
	r.apply().serve()
	r.wait()
	w := r.newWorkload(rand.Uint64())
	began := time.Now()
	w.run(35 * time.Second)
	ended := time.Now()
	r.awaitRecorded()
	r.file.etcd = ""
	r.apply()
	r.eventually("a proof", func() bool {
		proofs, _ := filepath.Glob(filepath.Join(r.state, "backups/test.changes/*.proven"))
		return len(proofs) > 0
	})

	for range 20 {
		moment := began.Add(time.Duration(w.random.Int64N(int64(ended.Sub(began)))))
		revision, certain := r.chosen(r.expect(0, []string{"restore", "--at", at(moment), "--yes"}))
		switch r.step(fmt.Sprintf("revision %d is certain up to %s before the moment", revision, moment.Sub(certain))); {
		case w.revisions[revision].sent.After(moment):
			t.Fatalf("revision %d was sent at %s, after %s", revision, w.revisions[revision].sent, moment)
		case revision < w.revision() && w.revisions[revision+1].acknowledged.Before(certain):
			t.Fatalf("revision %d was acknowledged at %s, before %s", revision+1, w.revisions[revision+1].acknowledged, certain)
		}
		w.check(revision)
	}

	r.step("the rewinds are undone, and leased keys then expire")
	last := w.revision()
	for !slices.ContainsFunc(slices.Collect(maps.Values(w.revisions[last].keys)), func(key modelKey) bool { return key.Lease != 0 }) {
		last--
	}
	r.reckon("restore", "--at", fmt.Sprintf("etcd:%d", last), "--yes")
	w.check(last)
	r.eventually("the leased keys to expire", func() bool {
		return !strings.Contains(r.etcdctl(r.env(), "get", "--prefix", "", "-w", "json"), `"lease"`)
	})
	if r.log(0).has(events.BackupChainBroke, "test") {
		t.Fatal("a chain broke")
	}
}

func TestSoakReplayGivesTheHashOfEtcd35(t *testing.T) { replayGivesEtcdsHash(t, "3.5.36") }
func TestSoakReplayGivesTheHashOfEtcd36(t *testing.T) { replayGivesEtcdsHash(t, etcdVersion) }
func TestSoakReplayGivesTheHashOfEtcd37(t *testing.T) { replayGivesEtcdsHash(t, "3.7.4") }

// A replay writes etcd's database itself, so etcd must find it to be what it would have written.
func replayGivesEtcdsHash(t *testing.T, version string) {
	r := newRig(t, 1).members(1)
	r.file.version, r.file.mirror = version, labtest.Mirror(t, version)
	r.apply().serve()
	r.wait()
	w, ctx := r.newWorkload(rand.Uint64()), t.Context()
	w.run(3 * time.Second)
	r.reckon("backup", "now")
	w.run(3 * time.Second)

	r.step("one revision is larger than a message")
	for i := range 40 {
		_, err := w.client.Put(ctx, fmt.Sprint("/large/", i, strings.Repeat("k", 100<<10)), "")
		r.check(err)
	}
	deleted, err := w.client.Delete(ctx, "/large/", clientv3.WithPrefix())
	r.check(err)
	r.awaitRecorded()

	r.step("an etcd that starts on the replayed data has the hash of the original")
	r.etcdctl(r.env(), "compact", "--physical", fmt.Sprint(deleted.Header.Revision))
	original := r.etcdctl(r.env(), "endpoint", "hashkv", "-w", "fields")
	load := r.host(1).Command(ctx, `set -e; cd /root; cat >replayed.db; etcdutl snapshot restore replayed.db --data-dir replayed 2>/dev/null
		etcd --data-dir replayed --listen-client-urls http://127.0.0.1:12379 --advertise-client-urls http://127.0.0.1:12379 --listen-peer-urls http://127.0.0.1:12380 2>/dev/null &
		until etcdctl --endpoints 127.0.0.1:12379 endpoint health >/dev/null 2>&1; do sleep 0.2; done
		etcdctl --endpoints 127.0.0.1:12379 endpoint hashkv -w fields; kill $!`)
	load.Stdin = r.replayLatest()
	fields := regexp.MustCompile(`"(Hash|Revision)" : \d+`)
	if got, want := fields.FindAllString(finish(load).all(), -1), fields.FindAllString(original, -1); len(want) != 2 || !slices.Equal(got, want) {
		t.Fatalf("the replayed data has %q, want %q", got, want)
	}
	r.reckon("restore", "--at", "latest", "--yes")
	if w.check(w.revision()); r.log(0).has(events.BackupChainBroke, "test") {
		t.Fatal("a chain broke")
	}
}

// replayLatest returns the snapshot as it is before a restore raises its revision, which changes the hash.
func (r *rig) replayLatest() io.Reader {
	r.t.Helper()
	ctx, dir := r.t.Context(), r.t.TempDir()
	destination, errOpen := backup.Open(&config.Cluster{Name: "test"}, filepath.Join(r.state, "backups"))
	key, errKey := store.ReadKeyFile(filepath.Join(r.state, "reckon.key"))
	base, errBase := os.Create(dir + "/base")
	replayed, errReplayed := os.Create(dir + "/replayed")
	r.check(errors.Join(errOpen, errKey, errBase, errReplayed))
	catalog, err := destination.Catalog(ctx)
	r.check(err)
	point, err := destination.Find(ctx, catalog, backup.Moment{}, key)
	r.check(err)
	archive, err := destination.Get(ctx, point.Base.ID)
	r.check(err)
	defer archive.Close()
	_, err = backup.Unpack(archive, io.Discard, base, key)
	r.check(err)
	data, err := backup.ReadKeyspace(ctx, base, point.Base.Revision)
	r.check(err)
	r.check(destination.Replay(ctx, data, point, key))
	r.check(data.WriteSnapshot(replayed, func([]byte) bool { return true }))
	written, err := backup.Inspect(replayed)
	r.check(err)
	return io.NewSectionReader(replayed, 0, written.Size)
}
