package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
)

// segments returns the files of those that hold writes, in order.
func (r *rig) segments(backups string) (paths []string) {
	all, err := filepath.Glob(filepath.Join(backups, "test.changes/*.age"))
	r.check(err)
	return slices.DeleteFunc(all, func(path string) bool {
		after, last, _ := strings.Cut(strings.Split(filepath.Base(path), "_")[2], "-")
		return after == last
	})
}

// awaitChainEvent waits for one of a type after a mark, whose reason has the phrase.
func (r *rig) awaitChainEvent(after events.Sequence, t events.Type, phrase string) {
	r.t.Helper()
	r.awaitEvent(after, t)
	r.says(r.reckon("events", "--type", strings.TrimPrefix(string(t), "reckon."), "--since", fmt.Sprint(after+1)), phrase)
}

func TestSoakRecordingGoesOnThroughElectionsUpgradesAndTakeovers(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.version, r.file.mirror = "3.5.36", labtest.Mirror(t, "3.5.36", etcdVersion)
	r.backUpToS3()
	r.useOutsideNATS()
	leader, standby := leaderFirst(r.newPeer("127.0.0.1:9441"), r.newPeer("127.0.0.1:9442"))
	leader.wait()
	w := r.startWriter(time.Second, 1, 2, 3)
	r.awaitRecorded()

	r.step("each member in turn loses power, and so does the leader")
	for host := 1; host <= 3; host++ {
		r.check(r.host(host).Stop())
		r.awaitRecorded()
		r.check(r.host(host).Start())
		r.eventually("the member to be back", func() bool { return r.tryEtcdctl(r.at(r.env(), host), "endpoint", "health").status == 0 })
	}

	r.step("a rolling upgrade")
	leader.file.version, standby.file.version, r.file.version = etcdVersion, etcdVersion, etcdVersion
	r.reckon("wait", "--timeout", patience.String())
	leader.save().wait()
	r.allRun(etcdVersion)
	r.awaitRecorded()

	r.step("the leading daemon is killed, and then the one that took over")
	leader.daemon.kill()
	standby.takesOver(time.Now(), time.Minute)
	r.awaitRecorded()
	standby.daemon.kill()
	standby.start()
	r.awaitRecorded()

	r.step("the first backup and its one chain give every key and revision")
	w.keptAll(1)
	r.awaitRecorded()
	want := r.etcdctl(r.env(), "get", "--prefix", "", "-w", "fields")
	if backups := r.backups(); len(backups) != 1 || r.log(0).has(events.BackupChainBroke, "test") {
		t.Fatalf("the chain has broken, and the backups are %v", backups)
	}
	t.Log(r.reckon("backup", "list"))
	r.reckon("restore", "--at", "latest", "--yes")
	keysOf := func(fields string) string { return fields[strings.Index(fields, `"Key"`):] }
	if got := r.etcdctl(r.env(), "get", "--prefix", "", "-w", "fields"); keysOf(got) != keysOf(want) {
		t.Fatal("the restored keys differ")
	}
}

func TestSoakWhatIsNotRecordedIsAGapAndNeverAWrongRestore(t *testing.T) {
	r := newRig(t, 1).members(1)
	disk := t.TempDir()
	r.check(exec.Command("mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk).Run())
	t.Cleanup(func() { r.check(exec.Command("umount", "--lazy", disk).Run()) })
	r.file.etcd = fmt.Sprintf("backup: {to: %q}", disk)
	d := r.apply().serve()
	env := r.env()
	dryRun := func(moment string) []string { return []string{"restore", "--dry-run", "--at", moment} }
	// unseen writes a key while the daemon is down for longer than a moment may lag, and returns a moment after that.
	unseen := func(key string, meanwhile func()) time.Time {
		r.awaitRecorded()
		d.kill()
		r.put(1, key)
		moment := time.Now()
		meanwhile()
		time.Sleep(6 * time.Second)
		d = r.serve()
		return moment
	}

	r.step("what is caught up on is reached by revision only")
	moment := unseen("a", func() {})
	r.awaitRecorded()
	r.expect(1, dryRun(at(moment)), "no backup reaches that moment", "restored by revision")
	r.expect(0, dryRun("etcd:2"), "Chose revision 2.")
	r.says(r.reckon("backup", "list"), "only by revision")
	r.says(r.reckon("backup", "changes", "--key", "a"), "before 20")

	r.step("a compaction while the daemon was down")
	mark := r.mark()
	moment = unseen("b", func() {
		r.put(1, "c")
		r.etcdctl(env, "compact", "4")
	})
	r.awaitChainEvent(mark, events.BackupChainBroke, "compacted beyond revision 2")
	r.awaitEvent(mark, events.BackupChainBegan)
	r.expect(1, dryRun(at(moment)), "no backup reaches that moment")
	r.expect(1, dryRun("etcd:3"), "--at etcd:2 or --at etcd:4")
	r.says(r.reckon("backup", "list"), "not recorded")

	r.step("a damaged segment is refused, and fails the next proof")
	r.put(1, "d")
	r.awaitRecorded()
	damaged := r.segments(disk)[len(r.segments(disk))-1]
	content, err := os.ReadFile(damaged)
	content[len(content)-20] ^= 1
	r.put(1, "e")
	r.awaitRecorded()
	r.check(errors.Join(err, os.WriteFile(damaged, content, 0o600)))
	r.expect(1, dryRun("latest"), "is damaged", "The nearest")
	r.expect(1, dryRun("etcd:6"), "is damaged", "--at etcd:4")
	mark = r.mark()
	r.reckon("backup", "now")
	r.awaitChainEvent(mark, events.BackupChainBroke, "failed its proof")
	r.awaitEvent(mark, events.BackupChainBegan)
	r.expect(1, dryRun("etcd:5"), "--at etcd:4 or --at etcd:6")

	r.step("a missing segment")
	r.put(1, "f")
	r.awaitRecorded()
	before := r.segments(disk)
	r.put(1, "g")
	r.awaitRecorded()
	d.stop()
	r.check(os.Remove(slices.MaxFunc(before, byModification)))
	r.expect(1, dryRun("latest"), "is missing", "The nearest")
	r.expect(1, dryRun("etcd:8"), "--at etcd:6")
	mark, d = r.mark(), r.serve()
	r.awaitChainEvent(mark, events.BackupChainBroke, "is missing")
	r.awaitEvent(mark, events.BackupChainBegan)

	r.step("a disk that is full for a short while costs nothing")
	r.awaitRecorded()
	backups, ballast := r.backups(), filepath.Join(disk, "ballast")
	mark = r.mark()
	if err := os.WriteFile(ballast, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	r.put(1, "h")
	moment = time.Now().Add(2 * time.Second)
	r.awaitChainEvent(mark, events.BackupChainStalled, "too full to record writes")
	r.says(r.reckon("status"), "writes are not being recorded")
	r.expect(0, dryRun("etcd:2"), "Chose revision 2.")
	if now := r.backups(); !slices.Equal(now, backups) {
		t.Fatalf("the backups were %v, and are %v", backups, now)
	}
	r.check(os.Remove(ballast))
	r.awaitEvent(mark, events.BackupChainResumed)
	r.reckon("restore", "--at", at(moment), "--yes")
	r.hold("a b c d e f g h", 1)

	r.step("a new user starts a backup")
	r.awaitRecorded()
	mark = r.mark()
	r.etcdctl(env, "user", "add", "someone", "--no-password")
	r.awaitChainEvent(mark, events.BackupDue, "users or roles")
	r.awaitEvent(mark, events.BackupSucceeded)
	r.reckon("restore", "--at", "latest", "--yes")
	r.says(r.etcdctl(env, "user", "list"), "someone")
}

func byModification(a, b string) int {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return infoA.ModTime().Compare(infoB.ModTime())
}

func TestSoakEveryDiskAndTheDaemonAreLostAndAtMostSecondsWithThem(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.backUpToS3()
	d := r.apply().serve()
	w := r.startWriter(time.Second, 1, 2, 3)
	r.awaitRecorded()

	r.step("an outage of S3 stalls the recording, which then has all of that time")
	rules := func(script string) { r.check(r.lab.Command(t.Context(), "sh", "-ec", script).Run()) }
	mark := r.mark()
	// The server has a local address, so the rule must come before the one for those.
	rules("ip rule add pref 10 table local; ip rule del pref 0; ip rule add pref 5 ipproto tcp dport 9000 blackhole")
	moment := time.Now().Add(15 * time.Second)
	r.awaitChainEvent(mark, events.BackupChainStalled, "s3://")
	rules("ip rule del pref 5")
	r.awaitEvent(mark, events.BackupChainResumed)
	r.expect(0, []string{"restore", "--dry-run", "--at", at(moment)}, "Chose revision")

	r.step("all is lost, but for the bucket and the SSH key")
	r.awaitRecorded()
	time.Sleep(9 * time.Second)
	d.kill()
	lost := time.Now()
	w.stop()
	<-w.stopped
	for host := 1; host <= 3; host++ {
		r.sh(host, "systemctl stop etcd; rm -r /var/lib/etcd/member")
	}
	successor := r.withNewOperator().save()
	successor.reckon("restore", "--at", "latest", "-f", successor.path, "--backup-key", r.lab.KeyFile(), "--yes")
	successor.healthy(1, 2, 3)
	held := strings.Fields(r.etcdctl(successor.env(), "get", "--prefix", "--keys-only", w.prefix))
	for i, key := range w.acknowledged {
		if _, found := slices.BinarySearch(held, key); !found {
			if t.Logf("the last %s are lost", lost.Sub(w.moments[i])); lost.Sub(w.moments[i]) > 15*time.Second {
				t.Fatal("that is too much")
			}
			break
		}
	}
}

func TestSoakSplitOrRolledBackClusterNeverGetsIntoAChain(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	d := r.apply().serve(observeOften...)
	recorded := func() (keys []string) {
		for _, change := range slices.Backward(r.changes("--prefix", "k", "--since", "1h")) {
			keys = append(keys, change.Key)
		}
		return keys
	}

	r.step("whichever member is forced, its writes are in no chain")
	var want []string
	for host := 3; host >= 2; host-- {
		want = append(want, fmt.Sprint("k", host))
		r.put(1, want[len(want)-1])
		r.awaitRecorded()
		r.reckon("pause")
		r.sh(host, forceNewCluster)
		r.put(host, "k-forced")
		r.reckon("resume")
		r.awaitBlock("test", "SplitBrain")
		r.says(r.reckon("status"), "writes are not being recorded")
		r.sh(host, "systemctl stop etcd; iptables -F")
		r.reckon("resolve", "--keep", "h1", "--yes")
	}
	if r.awaitRecorded(); !slices.Equal(recorded(), want) {
		t.Fatalf("the chains hold %v, want %v", recorded(), want)
	}

	r.step("all members go back, and pass their old revision, where only the chain knows of the lost write")
	d.stop()
	for host := 1; host <= 3; host++ {
		r.sh(host, keepImage)
	}
	d = r.serve("--look-interval", "1h")
	r.wait()
	r.put(1, "k-lost")
	r.awaitRecorded()
	lost, term := r.revision(r.env()), r.raftTerm()
	d.stop()
	for host := 1; host <= 3; host++ {
		r.sh(host, "systemctl stop etcd")
	}
	for host := 1; host <= 3; host++ {
		r.sh(host, revertImage)
	}
	// The log would know an earlier term, or the same one with another leader, for a step back.
	for r.put(1, "k-other"); r.raftTerm() <= term; r.put(1, "k-other") {
		for host := 1; host <= 3; host++ {
			r.sh(host, "systemctl restart etcd")
		}
	}
	r.put(1, "k-later")
	mark := r.mark()
	r.serve()
	r.awaitChainEvent(mark, events.BackupChainBroke, "has lost writes")
	r.awaitEvent(mark, events.BackupChainBegan)
	r.reckon("restore", "--at", fmt.Sprint("etcd:", lost), "--yes")
	r.hold("k-lost k2 k3", 1, 2, 3)
}

func (r *rig) raftTerm() uint64 {
	r.t.Helper()
	return decode[clientv3.GetResponse](r, r.etcdctl(r.env(), "get", "k", "-w", "json")).Header.RaftTerm
}

func TestSoakKilledRestoreOrRecoveryOfAMomentFinishes(t *testing.T) {
	r := newRig(t, 1).members(1)
	d := r.apply().serve()
	client, env := r.client(r.env()), r.env()
	for i := range 3000 {
		_, err := client.Put(t.Context(), fmt.Sprintf("/app/%04d", i), "x")
		r.check(err)
	}
	want, moment := r.keys(env), fmt.Sprint("etcd:", r.revision(env))
	r.awaitRecorded()
	d.stop()

	for _, args := range [][]string{{"recover", "--prefix", "/app/"}, {"restore"}} {
		args = append(args, "--at", moment, "--yes")
		r.etcdctl(env, "del", "--prefix", "/app/")
		began := time.Now()
		r.reckon(args...)
		whole := time.Since(began)
		finished := 0
		const tries = 12
		for try := range tries {
			r.etcdctl(env, "del", "--prefix", "/app/")
			command := r.command(t.Context(), args...)
			r.check(command.Start())
			time.Sleep(whole * time.Duration(try) / tries)
			_, _ = command.Process.Kill(), command.Wait() // it may have ended already
			r.apply()
			if got := r.keys(env); got == want {
				finished++
			} else if got != "" {
				t.Fatalf("reckon %s, killed at %d of %d, has left %d of the keys", args[0], try, tries, strings.Count(got, "/app/"))
			}
		}
		if t.Logf("%d of %d runs of %s were finished", finished, tries, args[0]); finished == 0 || finished == tries {
			t.Fatal("the kills did not fall on both sides of the request")
		}
	}
}
