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
