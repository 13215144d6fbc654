package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

// diesSoon has systemd end each run of etcd after some seconds, for as long as its flags hold a word.
func diesSoon(word string) string {
	return fmt.Sprintf(`mkdir -p /etc/systemd/system/etcd.service.d; cat >/etc/systemd/system/etcd.service.d/soon.conf <<'END'
[Service]
ExecStartPost=/bin/sh -c '! grep -q %s /etc/etcd/etcd.flags || { sleep 4; kill -ABRT $MAINPID; } &'
END
systemctl daemon-reload`, word)
}

// count returns how many events of a type are about a subject.
func (l log) count(t events.Type, subject string) int {
	return len(slices.DeleteFunc(slices.Clone(l), func(e events.Event) bool { return e.Type != t || e.Subject != subject }))
}

func TestSoakMemberWithBrokenPeerLinksIsReported(t *testing.T) {
	r := newRig(t, 4).members(1, 2, 3)
	for host := 1; host <= 4; host++ {
		r.sh(host, "systemctl set-environment HTTPS_PROXY=http://127.0.0.1:9 https_proxy=http://127.0.0.1:9")
	}
	r.step("the members meet although systemd names a dead proxy")
	r.save().serve(observeOften...)
	r.wait()
	r.healthy(1, 2, 3)

	r.step("a peer port that takes no new connections")
	mark := r.mark()
	r.sh(2, "iptables -I INPUT -p tcp --dport 2380 --syn -j REJECT")
	block := r.awaitBlock("h2", "PeerUnreachable")
	r.says(block.Message+" "+block.Fix, "cannot reach the peer port of h2", "iptables")
	r.etcdctl(r.at(r.env(), 2), "get", "x")
	r.expect(1, []string{"drain", "h1"}, "QuorumAtRisk", "h2")
	r.reckon("uncordon", "h1")
	r.repairs("the firewall", func() { r.sh(2, "iptables -F") })

	r.step("a peer URL that was changed by hand")
	update := func(port int) {
		r.etcdctl(r.at(r.env(), 1), "member", "update", r.status().member("h3").ID, "--peer-urls", fmt.Sprintf("https://%s:%d", r.host(3).Address(), port))
	}
	update(2390)
	r.says(r.awaitBlock("h3", "PeerUnreachable").Fix, "etcdctl member update")
	r.repairs("the URL", func() { update(2380) })

	r.step("packets that leave from a second address, of a member and of a joiner")
	const floating = "10.77.0.99"
	route := func(host int, source string) {
		r.sh(host, `card=$(ip -o route show 10.77.0.0/24 | cut -d ' ' -f 3); ip address flush to `+floating+`
			[ `+source+` != `+floating+` ] || ip address add `+floating+`/24 dev $card; ip route replace 10.77.0.0/24 dev $card src `+source)
	}
	route(3, floating)
	r.eventually("the address to be named", func() bool {
		block, _ := r.status().block("h3", "PeerUnreachable")
		return slices.Contains(strings.Fields(block.Message), floating+",")
	})
	r.repairs("the route", func() { route(3, r.host(3).Address().String()) })
	route(4, floating)
	r.members(1, 2, 3, 4).save()
	r.says(r.awaitBlock("h4", "ActionFailing").Message, floating)
	r.repairs("the joiner's route", func() {
		route(4, r.host(4).Address().String())
		r.reckon("retry")
	})
	r.healthy(1, 2, 3, 4)
	r.never(mark, "set-aside", "restart")
}

func TestSoakRollStopsAtAFirstMemberThatDoesNotStayUp(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.top = "policy: {settle: 8s}"
	r.save().serve(observeOften...)
	r.wait()
	for host := 1; host <= 3; host++ {
		r.sh(host, diesSoon("snapshot-count"))
	}
	w, mark := r.startWriter(time.Second, 1, 2, 3), r.mark()
	r.file.etcd = `args: {snapshot-count: "5000"}`
	r.save()
	var first string
	r.eventually("a first restart", func() bool {
		for _, action := range r.actions(mark) {
			first, _ = strings.CutPrefix(action, "restart ")
		}
		return r.status().member(first).Name != ""
	})
	block := r.awaitBlock(first, "MemberUnstable")
	r.says(block.Message+" "+block.Fix, "ABRT", "revert")

	r.step("further crashes are no news")
	quiet := r.mark()
	restarts := func() string { return r.sh(r.hostNamed(first), "systemctl show etcd --value -p NRestarts") }
	for range 2 {
		was := restarts()
		r.eventually("another crash", func() bool { return restarts() != was })
	}
	if told := r.log(quiet); len(told.states(first)) > 0 || told.count(events.HostUnblocked, first) > 0 {
		t.Fatalf("the crashes were told as %v", told)
	}
	if restarted := slices.DeleteFunc(r.actions(mark), func(action string) bool { return !strings.HasPrefix(action, "restart ") }); len(restarted) != 1 {
		t.Fatalf("the roll went as far as %v", restarted)
	}

	r.step("the edit is reverted")
	r.file.etcd = ""
	r.save().wait()
	r.healthy(1, 2, 3)
	w.lostNothing(1, 2, 3)
	r.never(mark, "set-aside", "remove")
}

func TestSoakFlappingMemberCountsAsDown(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.save().serve()
	r.wait()

	r.step("the leader hangs")
	leader := r.leader()
	mark := r.repairs("a hung leader", func() { r.sh(r.hostNamed(leader), "systemctl kill --signal STOP etcd") })
	r.inOrder(mark, "restart "+leader)
	r.healthy(1, 2, 3)

	r.step("etcd keeps ending on a host whose journal keeps only warnings")
	r.sh(2, "mkdir -p /etc/systemd/journald.conf.d; printf '[Journal]\\nMaxLevelStore=warning\\n' >/etc/systemd/journald.conf.d/terse.conf; systemctl restart systemd-journald")
	r.sh(2, diesSoon("data-dir")+"; systemctl restart etcd")
	r.awaitBlock("h2", "MemberUnstable")
	r.repairs("the crashes", func() { r.sh(2, "rm /etc/systemd/system/etcd.service.d/soon.conf; systemctl daemon-reload") })

	r.step("a voter is cut off for 6 s of every 10")
	r.sh(3, `systemd-run --quiet --unit flap sh -c 'while :; do
		iptables -I INPUT -p tcp --dport 2380 -j DROP; iptables -I INPUT -p tcp --sport 2380 -j DROP; sleep 6; iptables -F; sleep 4; done'`)
	r.says(r.awaitBlock("h3", "MemberUnstable").Message, "losing touch")
	mark = r.mark()
	r.file.etcd = `args: {snapshot-count: "5000"}`
	r.save()
	r.eventually("the roll to be held", func() bool {
		return slices.ContainsFunc(r.status().Blocked, func(b block) bool { return b.Reason == "RollHalted" || b.Reason == "QuorumAtRisk" })
	})
	time.Sleep(40 * time.Second)
	if started := r.actions(mark); slices.Contains(started, "restart h1") || slices.Contains(started, "restart h2") {
		t.Fatalf("a sound voter was restarted: %v", started)
	}
	r.repairs("the link", func() { r.sh(3, "systemctl stop flap; iptables -F") })
	r.healthy(1, 2, 3)
}
