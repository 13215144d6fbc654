package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

// forceNewCluster cuts a member off, and does to it what etcd's manual says to do in an outage.
const forceNewCluster = `iptables -I INPUT -p tcp --dport 2380 -j DROP; iptables -I OUTPUT -p tcp --dport 2380 -j DROP
	systemctl stop etcd
	: >/root/forced.log
	setpriv --reuid etcd --regid etcd --clear-groups etcd $(grep ^-- /etc/etcd/etcd.flags) --force-new-cluster 2>/root/forced.log &
	until grep -q 'ready to serve client requests' /root/forced.log; do sleep 0.1; done
	kill $!; wait $! || true
	systemctl start etcd`

const (
	keepImage   = "systemctl stop etcd; rm -rf /root/image; cp -a /var/lib/etcd/member /root/image; systemctl start etcd"
	revertImage = "systemctl stop etcd; rm -r /var/lib/etcd/member; cp -a /root/image /var/lib/etcd/member; systemctl start --no-block etcd"
)

// put writes a key through a host, as soon as that serves.
func (r *rig) put(host int, key string) {
	r.t.Helper()
	env := r.at(r.env(), host)
	r.eventually("a write through "+r.host(host).Name(), func() bool { return r.tryEtcdctl(env, "--command-timeout=2s", "put", key, "x").status == 0 })
}

// hold fails unless each of the hosts has exactly these keys.
func (r *rig) hold(want string, hosts ...int) {
	r.t.Helper()
	for _, host := range hosts {
		if got := strings.Fields(r.etcdctl(r.at(r.env(), host), "get", "--prefix", "--keys-only", "")); strings.Join(got, " ") != want {
			r.t.Fatalf("%s has the keys %q, want %q", r.host(host).Name(), got, want)
		}
	}
}

func TestSoakSplitBrainIsReportedAndEitherSideCanBeKept(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.save().serve(observeOften...)
	r.wait()
	split := func(onMajority, onForced string) events.Sequence {
		r.reckon("pause")
		r.sh(3, forceNewCluster)
		r.put(1, onMajority)
		r.put(3, onForced)
		mark := r.mark()
		r.reckon("resume")
		r.eventually("both sides to be shown", func() bool {
			block, _ := r.status().block("test", "SplitBrain")
			return strings.Contains(block.Message, "h1, h2: last seen at revision") && strings.Contains(block.Message, "h3: last seen at revision")
		})
		return mark
	}

	r.step("the cut ends, and the forced member tells the others that they were removed")
	mark := split("a", "b")
	r.says(r.awaitBlock("test", "SplitBrain").Fix, "reckon resolve --keep h1", "reckon resolve --keep h3")
	r.sh(3, "iptables -F")
	r.eventually("h1 to end", func() bool { return r.sh(1, "journalctl -u etcd | grep -c 'permanently removed' || true") != "0" })
	r.expect(1, r.applyArgs(), "SplitBrain")
	r.expect(1, []string{"backup", "now"}, "in dispute")
	r.expect(0, []string{"resolve", "--keep", "h1", "--dry-run"}, "Kept: the data of h1, h2", "Lost: every write that only h3 took", "set-aside")
	r.expect(1, []string{"resolve", "--keep", "h9", "--yes"}, "is not a member with data")
	r.expect(1, []string{"resolve", "--keep", "h1"}, "--yes")
	if r.never(mark, "set-aside", "remove", "clean", "restart", "backup"); r.log(mark).has(events.ClusterConverged, "test") {
		t.Fatal("two clusters were called converged")
	}

	r.step("the majority is kept")
	r.reckon("resolve", "--keep", "h1", "--yes")
	r.healthy(1, 2, 3)
	r.hold("a", 1, 2, 3)
	r.sh(3, "ls /var/lib/etcd/set-aside-*/member/snap/db")
	r.expect(1, []string{"resolve", "--keep", "h1", "--yes"}, "nothing to resolve")

	r.step("the forced member is kept")
	split("c", "d")
	r.sh(3, "iptables -F")
	r.expect(0, []string{"resolve", "--keep", "h3", "--yes"}, "Lost: every write that only h1, h2 took")
	r.healthy(1, 2, 3)
	r.hold("a d", 1, 2, 3)
	r.says(r.reckon("history"), "resolve")
}

func TestSoakRevisionThatWentBackHoldsTheBackups(t *testing.T) {
	r := newRig(t, 1).members(1)
	r.file.etcd = "backup: {every: 5s, keep: 2}"
	r.apply()
	r.put(1, "a")
	r.sh(1, keepImage)
	r.put(1, "b")
	r.put(1, "c")
	r.reckon("backup", "now")
	r.sh(1, "systemctl start etcd-backup")
	const snapshots = "ls /var/lib/reckon-host/backups/etcd-*.db"
	goBack := func() {
		r.sh(1, revertImage)
		r.eventually("etcd to serve", func() bool { return r.tryEtcdctl(r.env(), "get", "a").status == 0 })
	}

	r.step("it goes back while no daemon runs")
	good, own := r.backups(), slices.Max(strings.Fields(r.sh(1, snapshots)))
	goBack()
	mark := r.mark()
	daemon := r.serve(observeOften...)
	block := r.awaitBlock("test", "RevisionWentBack")
	r.says(block.Message+" "+block.Fix, "from revision 4 to 2", "reckon restore "+good[0].ID, "reckon resolve --keep h1")
	r.eventually("four more of the host's snapshots", func() bool {
		names := strings.Fields(r.sh(1, snapshots))
		if !slices.Contains(names, own) {
			t.Fatalf("%s was pruned, and %v are left", own, names)
		}
		return len(names)-slices.Index(names, own) > 4
	})
	if now := r.backups(); !slices.Equal(now, good) || r.log(mark).has(events.ClusterConverged, "test") {
		t.Fatalf("the backups were %v and are %v, or it was called converged", good, now)
	}
	r.reckon("restore", "latest", "--yes")
	r.hold("a b c", 1)

	r.step("new writes overtake the old revision before the next observation")
	r.sh(1, keepImage)
	r.put(1, "d")
	r.wait()
	daemon.kill()
	goBack()
	r.put(1, "e")
	r.put(1, "f")
	r.serve(observeOften...)
	r.expect(1, r.applyArgs(), "RevisionWentBack", "other writes have brought it to")
	mark = r.mark()
	r.expect(0, []string{"resolve", "--keep", "h1", "--yes"}, "Lost: the writes up to revision")
	r.hold("a b c e f", 1)
	r.awaitEvent(mark, events.BackupSucceeded)
}

func TestSoakDivergedMembersAreDetectedAtTheSameRevision(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3).apply()
	env := r.env()
	for host := 2; host <= 3; host++ {
		r.sh(host, keepImage)
	}
	for _, key := range []string{"a", "b"} {
		r.put(1, key)
	}
	r.apply()
	for host := 1; host <= 3; host++ {
		r.sh(host, "systemctl stop etcd")
	}
	r.sh(2, revertImage)
	r.sh(3, revertImage)
	r.eventually("the two to serve", func() bool { return r.tryEtcdctl(r.at(env, 2), "--command-timeout=2s", "get", "a").status == 0 })
	for _, key := range []string{"x", "y", "z", "z", "z", "z"} {
		r.etcdctl(r.at(env, 2), "put", key, "x")
	}
	r.sh(1, "systemctl start --no-block etcd")
	r.expect(1, r.applyArgs(), "RevisionWentBack", "on h2, h3 has gone back to before revision 3")
	r.expect(0, []string{"resolve", "--keep", "h2", "--yes"}, "Lost: every write that only h1 took")
	r.healthy(1, 2, 3)
	r.hold("x y z", 1, 2, 3)
}

func TestSoakDamagedDataIsReplacedAndOtherFaultsAreNot(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.save().serve(observeOften...)
	r.wait()
	w := r.startWriter(time.Second, 1, 2, 3)
	// The leader notices that a follower has gone back only if it has led since before that.
	f := r.hostNamed(r.leader())%3 + 1
	name := r.host(f).Name()
	const zeroPages = "systemctl stop etcd; dd if=/dev/zero of=/var/lib/etcd/member/snap/db bs=4096 seek=2 count=64 conv=notrunc status=none; systemctl start --no-block etcd"
	paused := func(script string) func() {
		return func() {
			r.reckon("pause")
			r.sh(f, script)
			r.reckon("resume")
		}
	}

	r.step("a port that another program has taken")
	mark := r.mark()
	paused("systemctl stop etcd; systemd-run --quiet --unit squatter --socket-property ListenStream=2380 sleep infinity; systemctl start --no-block etcd")()
	r.says(r.awaitBlock(name, "MemberUnstable").Message, "address already in use")
	r.repairs("the port", func() { r.sh(f, "systemctl stop squatter.socket squatter.service") })
	r.never(mark, "set-aside", "remove")

	mark = r.repairs("pages of zeros", paused(zeroPages))
	r.inOrder(mark, "set-aside "+name, "remove "+name, "add-learner "+name, "promote "+name)
	r.healthy(1, 2, 3)

	paused(keepImage)()
	w.getsThrough()
	r.wait()
	mark = r.repairs("an older image of the disk", paused(revertImage))
	r.inOrder(mark, "set-aside "+name, "promote "+name)

	r.step("a third time")
	mark = r.mark()
	paused(zeroPages)()
	r.says(r.awaitBlock(name, "DiskFailing").Message, "/var/lib/etcd", "panic")
	r.never(mark, "set-aside", "remove")
	r.repairs("the disk", func() { r.reckon("retry") })
	r.healthy(1, 2, 3)
	w.lostNothing(1, 2, 3)
	if copies := r.sh(f, "ls -d /var/lib/etcd/set-aside-*/member | wc -l"); copies != "3" {
		t.Errorf("%s copies of the data were set aside, want 3", copies)
	}
}

func TestSoakKubernetesForgetsTheSideThatWasGivenUp(t *testing.T) {
	c := newCluster(t, 3, newerKubernetes).give(core, 1, 2, 3)
	c.apply()
	c.logIn().through(1).kubectl("create", "configmap", "before")
	c.sh(3, forceNewCluster)
	c.eventually("a write on the side of the majority", func() bool { return c.tryKubectl("", "create", "configmap", "kept").status == 0 })
	c.put(3, "given-up")
	c.expect(1, c.applyArgs(), "SplitBrain")
	c.sh(3, "iptables -D INPUT -p tcp --dport 2380 -j DROP; iptables -D OUTPUT -p tcp --dport 2380 -j DROP")

	mark := c.mark()
	c.expect(0, []string{"resolve", "--keep", "h1", "--yes"}, "Every control plane and kubelet restarts")
	c.inOrder(mark, "set-aside h3", "halt h1")
	c.ready(1, 2, 3)
	for host := 1; host <= 3; host++ {
		c.through(host).kubectl("get", "configmap", "before", "kept")
	}
	if found := c.etcdctl(c.at(c.env(), 3), "get", "given-up"); found != "" {
		t.Errorf("h3 still has %q", found)
	}
}
