package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

// repairs does damage and waits, asking for no observation, until the daemon has noticed and converged again.
func (r *rig) repairs(what string, damage func()) events.Sequence {
	r.t.Helper()
	mark := r.mark()
	damage()
	began := time.Now()
	r.eventually("the repair of "+what, func() bool { return r.log(mark).has(events.ClusterConverged, "test") })
	r.t.Logf("%s: repaired in %s", what, time.Since(began).Round(100*time.Millisecond))
	r.wait()
	return mark
}

func driftIsRepairedAtTheDefaultInterval(r *rig) {
	r.members(1, 2, 3).save().serve()
	r.wait()
	id, w := r.healthy(1, 2, 3), r.startWriter(time.Second, 1, 2, 3)
	on := func(host int, script string) func() { return func() { r.sh(host, script) } }

	mark := r.repairs("a stopped and disabled unit", on(1, "systemctl disable --now --quiet etcd"))
	r.sh(1, "systemctl is-active etcd; systemctl is-enabled etcd")
	if !r.log(mark).has(events.HostDrifted, "h1") {
		r.t.Error("no event tells of the drift")
	}

	runs, flags := r.runs(1, 2, 3), r.sh(3, "cat /etc/etcd/etcd.flags")
	r.repairs("a deleted certificate", on(2, "rm /etc/etcd/pki/server.crt"))
	r.repairs("an edited config, a disabled unit and an open key", on(3, "echo --log-level=debug >>/etc/etcd/etcd.flags; systemctl disable --quiet etcd; chmod 644 /etc/etcd/pki/peer.key"))
	r.says(r.sh(3, "systemctl is-enabled etcd; stat -c %a /etc/etcd/pki/peer.key"), "enabled\n640")
	r.sameRuns(runs, 1, 2, 3)

	r.repairs("an edited config that is running", on(3, "echo --log-level=debug >>/etc/etcd/etcd.flags; systemctl restart etcd"))
	if r.sh(3, "cat /etc/etcd/etcd.flags") != flags || strings.Contains(r.sh(3, "ps -o args= -C etcd"), "log-level") {
		r.t.Error("the edit is still there")
	}

	before := r.status().member("h2").ID
	mark = r.repairs("a wiped data folder", on(2, "systemctl stop etcd; rm -r /var/lib/etcd"))
	r.inOrder(mark, "remove h2", "add-learner h2", "promote h2")
	if r.status().member("h2").ID == before {
		r.t.Error("h2 kept the id whose data it lost")
	}

	if r.healthy(1, 2, 3) != id {
		r.t.Error("the cluster's id changed")
	}
	w.lostNothing(1, 2, 3)
}

func TestSoakReinstalledHostAndPowerCutAreRepaired(t *testing.T) {
	r := newRig(t, 3)
	r.members(1, 2, 3).save().serve()
	r.wait()
	id, w := r.healthy(1, 2, 3), r.startWriter(time.Second, 1, 2, 3)

	mark := r.mark()
	r.check(r.host(1).Wipe())
	r.says(r.awaitBlock("h1", "HostKeyChanged").Fix, "reckon trust h1")
	r.never(mark, "remove", "certs")
	r.untouched(1)
	r.expect(1, []string{"trust", "h1", "--fingerprint", "SHA256:" + strings.Repeat("A", 43)}, "nothing was trusted")
	fingerprint, err := r.host(1).Fingerprint()
	r.check(err)
	r.repairs("a reinstalled host", func() { r.reckon("trust", "h1", "--fingerprint", fingerprint) })

	mark = r.repairs("a power cut of all hosts", func() {
		mark := r.mark()
		for _, h := range r.lab.Hosts() {
			r.check(h.Stop())
		}
		r.eventually("the power cut to be noticed", func() bool { return r.log(mark).has(events.ClusterDiverged, "test") })
		for _, h := range r.lab.Hosts() {
			r.check(h.Start())
		}
	})
	r.never(mark, "found", "remove", "restart")

	if r.healthy(1, 2, 3) != id {
		r.t.Error("the cluster's id changed")
	}
	w.lostNothing(1, 2, 3)
}

func TestSoakLostDataIsNeverUsedOrGuessedAt(t *testing.T) {
	r := newRig(t, 3)
	r.sh(3, "mkdir /volume /var/lib/etcd; mount --bind /volume /var/lib/etcd")
	d := r.members(1, 2, 3).save().serve(observeOften...)
	r.wait()
	id, w := r.healthy(1, 2, 3), r.startWriter(time.Second, 1, 2, 3)

	// The disk is swapped for an empty one, and later comes back.
	old := r.status().member("h2").ID
	r.repairs("a wiped disk", func() { r.sh(2, "systemctl stop etcd; mv /var/lib/etcd/member /root/old-disk") })
	mark := r.repairs("the old disk's return", func() {
		r.reckon("pause")
		r.sh(2, "systemctl stop etcd; rm -r /var/lib/etcd/member; mv /root/old-disk /var/lib/etcd/member")
		r.reckon("resume")
	})
	r.inOrder(mark, "set-aside h2", "add-learner h2")
	r.says(r.reckon("status", "h2"), "it holds the data of member "+old+", which was removed")
	r.sh(2, "ls /var/lib/etcd/set-aside-*/member/snap/db")

	// Someone removes a member that is wanted.
	env := r.env()
	mark = r.repairs("a removal by hand", func() {
		victim := r.status().member("h1").ID
		r.eventually("etcd to allow the removal", func() bool { return r.tryEtcdctl(r.at(env, 3), "member", "remove", victim).status == 0 })
	})
	r.inOrder(mark, "set-aside h1", "add-learner h1", "promote h1")

	// The data is deleted under a running member.
	mark = r.repairs("data deleted under etcd", func() { r.sh(1, "rm -r /var/lib/etcd/member") })
	r.inOrder(mark, "remove h1", "add-learner h1")

	// A volume that is not mounted looks empty, and is not.
	mark = r.mark()
	r.reckon("pause")
	r.sh(3, "systemctl stop etcd; umount /var/lib/etcd")
	r.expect(1, r.applyArgs(), "FilesystemChanged")
	r.reckon("resume")
	r.expect(1, r.applyArgs(), "FilesystemChanged", "mount the volume")
	r.repairs("a volume mounted again", func() { r.sh(3, "mount --bind /volume /var/lib/etcd") })
	r.never(mark, "remove", "join", "found")

	// A founder is wiped and reboots while no daemon runs.
	d.stop()
	r.sh(3, "systemctl stop etcd; rm -r /var/lib/etcd/member; umount /var/lib/etcd")
	r.check(r.host(3).Stop())
	r.check(r.host(3).Start())
	r.eventually("the unit to give up", func() bool { return r.sh(3, "systemctl show etcd --value -p ActiveState") == "failed" })
	r.says(r.sh(3, `test -z "$(pgrep -x etcd)"; test ! -e /var/lib/etcd/member; journalctl -u etcd -b`), "holds no write-ahead log")
	r.says(r.reckon("trust", "h3"), "volume")

	if r.apply().healthy(1, 2, 3) != id {
		t.Error("the cluster's id changed")
	}
	w.lostNothing(1, 2, 3)
}

func TestSoakDeadHostIsReplacedOnlyOnceDropped(t *testing.T) {
	r := newRig(t, 5)
	r.members(1, 2, 3).save().serve(observeOften...)
	r.wait()
	w, env, mark := r.startWriter(time.Second, 1, 2, 3, 4, 5), r.env(), r.mark()

	r.check(r.host(3).Cut())
	r.awaitBlock("h3", "Unreachable")
	r.says(r.metrics(), `reckon_host_reachable{cluster="test",node="h3"} 0`, `reckon_etcd_failure_tolerance{cluster="test"} 0`)
	r.expect(1, r.applyArgs(), "h3  Unreachable")
	if actions, list := r.actions(mark), r.memberList(r.at(env, 1)); len(actions) > 0 || len(list.Members) != 3 {
		t.Fatalf("a host that is cut off led to %q, and the members %+v", actions, list.Members)
	}

	r.members(1, 2, 4).save().wait()
	r.inOrder(mark, "remove h3", "add-learner h4")
	r.healthy(1, 2, 4)
	if h3 := r.status().member("h3"); !h3.CleanupOwed || h3.State != "absent" {
		t.Errorf("h3 is %+v, want it absent with its clean-up owed", h3)
	}
	r.check(r.host(3).Heal())
	r.eventually("h3 to be cleaned", func() bool { return r.status().member("h3") == member{} })
	r.untouched(3)

	// This host accepts connections and then says nothing, on any port.
	r.sh(4, "pkill -STOP -x sshd; pkill -STOP -x etcd")
	r.members(1, 2, 5).save().wait()
	r.healthy(1, 2, 5)
	if !r.status().member("h4").CleanupOwed {
		t.Error("h4's clean-up is not owed")
	}
	w.lostNothing(1, 2, 5)
}

func TestSoakLostQuorumIsReportedAndNothingIsHarmed(t *testing.T) {
	r := newRig(t, 4)
	r.members(1, 2, 3).save().serve(observeOften...)
	r.wait()
	w, mark, runs := r.startWriter(time.Second, 1, 2, 3), r.mark(), r.runs(1)

	r.check(r.host(2).Stop())
	r.check(r.host(3).Stop())
	r.awaitBlock("test", "QuorumLost")
	r.says(r.metrics(), `reckon_etcd_has_quorum{cluster="test"} 0`)
	// Not even the operator's word makes it guess.
	r.expect(1, r.members(1, 2, 4).applyArgs("--yes"), "QuorumLost")
	r.never(mark, "found", "remove", "add-learner", "restart", "set-aside", "clean")
	r.sameRuns(runs, 1)

	r.check(r.host(2).Start())
	r.wait()
	r.healthy(1, 2, 4)
	if appended := r.log(mark); !appended.has(events.ClusterQuorumLost, "test") || !appended.has(events.ClusterQuorumRestored, "test") {
		t.Error("the log does not tell of the quorum's loss and return")
	}
	w.lostNothing(1, 2, 4)

	// With all data gone, the hosts are empty, and are not founded again.
	mark = r.mark()
	r.reckon("pause")
	for _, i := range []int{1, 2, 4} {
		r.sh(i, "systemctl stop etcd; rm -r /var/lib/etcd/member")
	}
	r.reckon("resume")
	r.expect(1, r.applyArgs(), "lost its quorum for good", "reckon restore latest")
	r.never(mark, "found", "join", "remove")
}

func TestSoakJoinerBehindAFirewallStaysALearner(t *testing.T) {
	r := newRig(t, 3)
	r.members(1).save().serve(observeOften...)
	r.wait()
	w, env := r.startWriter(30*time.Second, 1), r.env()
	r.sh(2, `nft add table inet wall; nft add chain inet wall in '{ type filter hook input priority 0; }'; nft add rule inet wall in tcp dport 2380 drop`)

	r.members(1, 2).save()
	// It can dial out, so it may catch up or not, as etcd does or does not send it a snapshot.
	r.eventually("status to name the cause", func() bool {
		return slices.ContainsFunc(r.status().Blocked, func(b block) bool {
			return b.Name == "h2" && strings.Contains(b.Message, "cannot reach the peer port of h2") && strings.Contains(b.Fix, "2380")
		})
	})
	if h2 := r.status().member("h2"); h2.Voter || h2.State != "member" {
		t.Fatalf("h2 is %+v, want a learner", h2)
	}

	r.members(1, 2, 3).save()
	r.eventually("h3 to get past h2", func() bool { return r.status().member("h3").State == "healthy" })
	for _, m := range r.memberList(env).Members {
		if !m.IsLearner && slices.Contains(m.PeerURLs, "https://"+r.host(2).Address().String()+":2380") {
			t.Fatal("h2 has a vote")
		}
	}

	r.sh(2, "nft delete table inet wall")
	r.reckon("retry")
	r.wait()
	r.healthy(1, 2, 3)
	if w.lostNothing(1, 2, 3); len(w.failures) > 0 {
		t.Errorf("writes failed: %v", w.failures)
	}
}

func drainedHostIsLeftAloneAndCountsAsDown(r *rig) {
	r.members(1, 2, 3).save().serve(observeOften...)
	leader := r.leader()
	i := r.hostNamed(leader)
	other := r.host(i%3 + 1).Name()

	r.reckon("drain", leader)
	if now := r.leader(); now == leader {
		r.t.Errorf("%s is drained and still leads", leader)
	}
	r.says(r.metrics(), `reckon_host_maintenance{cluster="test",node="`+leader+`"} 1`, `reckon_etcd_failure_tolerance{cluster="test"} 0`)
	r.expect(1, []string{"drain", other}, "too few voters are up to drain it", "uncordon cancels")
	r.reckon("uncordon", other)
	r.expect(1, []string{"drain", "h9"}, `no node matches "h9"`)

	mark := r.mark()
	r.sh(i, "systemctl stop etcd")
	r.wait()
	r.never(mark, "start")

	r.reckon("pause")
	r.reckon("uncordon", "etcd")
	r.expect(1, r.applyArgs(), "Paused", "reckon resume")
	r.never(mark, "start")
	r.reckon("resume")
	r.wait()
	r.healthy(1, 2, 3)
}
