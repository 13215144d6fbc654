package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSoakAnEditIsReviewedAppliedAndRolledBack(t *testing.T) {
	newRig(t, 1).run(anEditIsReviewedAppliedAndRolledBack)
}

func anEditIsReviewedAppliedAndRolledBack(r *rig) {
	token := filepath.Join(r.t.TempDir(), "token")
	r.check(os.WriteFile(token, []byte("0123456789abcdef\n"), 0o600))
	r.members(1).apply()
	d := r.serve("--token-file", token)

	// ci has the file at another path, and no state folder.
	ci := *r
	ci.path, ci.state = filepath.Join(r.t.TempDir(), "cluster.yaml"), filepath.Join(r.t.TempDir(), "none")
	ci.keyFile = filepath.Join(ci.state, "reckon.key")
	review := func(status int, phrases ...string) string {
		r.t.Helper()
		return ci.save().expect(status, []string{"plan", "-f", ci.path, "--daemon", "http://127.0.0.1:9440", "--token-file", token, "--exit-code"}, phrases...).all()
	}

	r.step("a review lists the edit and its steps, and runs nothing")
	r.wait()
	mark := r.mark()
	r.saysNot(review(0, "nothing to do"), "Changes from")
	ci.file.etcd = "args: {snapshot-count: 5000}"
	ci.file.top = "tasks: [{name: mark, disruptive: false, run: 'touch /root/ran', check: 'touch /root/checked; test -e /root/ran'}]\n"
	r.t.Log(review(3, "Changes from revision 1", "+ etcd.args", "+ tasks[mark]", "restart", "task"))
	grown := ci.file.nodes
	ci.file.nodes = append([]string{"name: new, address: 192.0.2.1"}, grown...)
	r.t.Log(review(3, "+ nodes[new]", "add-learner", "what is new to the daemon (new)"))
	ci.file.nodes = grown
	r.prints(1, "ls /root | grep -c -e ran -e checked || :", "0")
	if actions := r.actions(mark); len(actions) > 0 {
		r.t.Errorf("a review has led to %v", actions)
	}
	ci.hasNoStateFolder()

	r.step("the edit is rolled back")
	r.file = ci.file
	r.edit(func() { r.save() })
	const flags = "tr '\\0' ' ' </proc/$(systemctl show -p MainPID --value etcd)/cmdline; tr '\\0' ' ' </proc/$(systemctl show -p MainPID --value etcd)/environ"
	r.says(r.sh(1, flags), "5000")
	r.t.Log(r.expect(0, []string{"rollback", "1", "--dry-run"}, "- etcd.args.snapshot-count", "restart", "what the task mark has done on h1 stays").stdout)
	r.expect(0, []string{"rollback", "1"}, "what the task mark has done on h1 stays")
	r.saysNot(r.sh(1, flags), "5000")

	r.step("the watched file does not undo that after a restart and a new comment")
	d.stop()
	r.file.top += "# a comment\n"
	r.save().serve("--token-file", token)
	r.reckon("wait", "--timeout", patience.String())
	r.saysNot(r.reckon("history"), "revision 4")
	r.saysNot(r.sh(1, flags), "5000")

	r.step("show prints the revision in force")
	shown := filepath.Join(r.t.TempDir(), "shown.yaml")
	r.check(os.WriteFile(shown, []byte(r.reckon("show")), 0o600))
	if plan := r.reckon("plan", "-f", shown, "-o", "json"); !strings.Contains(plan, `"newRevision": false`) {
		r.t.Errorf("it is another revision: %s", plan)
	}
}

func TestSoakStandbyPlansAsTheLeaderDoes(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.top = "tasks: [{name: mark, disruptive: false, run: 'touch /root/ran', check: 'test -e /root/ran'}]\n"
	token := filepath.Join(t.TempDir(), "token")
	r.check(os.WriteFile(token, []byte("0123456789abcdef\n"), 0o600))
	servers := r.useOutsideNATS()
	r.apply()
	start := func(listen string) *peer {
		p := &peer{rig: r.withNewOperator().save()}
		p.listen = listen
		p.start(append([]string{"--token-file", token}, observeOften...)...)
		return p
	}
	leader := start("127.0.0.1:9441")
	leader.wait()
	standby := start("127.0.0.1:9442")
	r.says(leader.daemon.logged(), "this daemon leads")

	ci := r.withNewOperator()
	ci.settings, ci.keyFile = nil, ""
	review := func(p *peer) []string {
		return []string{"plan", "-f", ci.save().path, "--daemon", "http://" + p.listen, "--token-file", token, "--exit-code"}
	}
	bothSay := func(status int, phrases ...string) string {
		t.Helper()
		want := ci.shown(status, review(leader), phrases...)
		if got := ci.expect(status, review(standby)).all(); got != want {
			t.Fatalf("the standby plans otherwise:\n%s", got)
		}
		return want
	}

	r.step("no edit, a roll, a new host, a removal and an edit that is refused")
	bothSay(0, "nothing to do")
	ci.withSnapshotCount(5000)
	bothSay(3, "+ etcd.args", "restart")
	ci.file = r.file
	ci.file.nodes = append([]string{"name: new, address: 192.0.2.1"}, r.file.nodes...)
	bothSay(3, "+ nodes[new]", "add-learner")
	ci.members(1, 2)
	bothSay(3, "- nodes[h3]", "remove")
	ci.members(1, 2, 3).file.version = olderEtcd
	bothSay(2, "cannot go back")

	r.step("a revision that the standby's own file lacks")
	leader.withSnapshotCount(5000).save().wait()
	ci.file = leader.file
	bothSay(0, "nothing to do")
	ci.withSnapshotCount(6000)
	plan := bothSay(3, "Changes from revision 2", "restart")

	r.step("the standby has taken over")
	r.saysNot(standby.daemon.logged(), "this daemon leads")
	leader.daemon.stop()
	r.eventually("the takeover", func() bool { return strings.Contains(standby.daemon.logged(), "this daemon leads") })
	r.reckon("wait", "--timeout", patience.String())
	if got := ci.expect(3, review(standby)).all(); got != plan {
		t.Fatalf("it now plans otherwise:\n%s", got)
	}

	r.step("a daemon that has lost the log says so")
	servers.kill(1, 2, 3)
	r.eventually("the daemon to give up", func() bool { return !standby.isReady() })
	ci.shown(1, review(standby), "NATS")
	servers.start(1, 2, 3)

	r.step("status does not wait for a daemon that was killed with its lease still running")
	r.eventually("the daemon to be ready", standby.isReady)
	r.reckon("wait", "--timeout", patience.String())
	standby.daemon.kill()
	r.expect(0, []string{"status"}, "revision 2", "No daemon is running")
}
