package e2e

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
)

// edit saves the file in some way, and waits for the daemon to converge on it.
func (r *rig) edit(save func()) events.Sequence {
	r.t.Helper()
	mark, saved := r.mark(), time.Now()
	save()
	r.wait()
	appended := r.log(mark)
	accepted := appended[slices.IndexFunc(appended, func(e events.Event) bool { return e.Type == events.RevisionAccepted })]
	r.t.Logf("the edit was noticed after %s, and done after %s", accepted.Time.Sub(saved), time.Since(saved))
	return mark
}

// oneAtATime fails if a member was restarted before the one before it was seen to serve again.
func (r *rig) oneAtATime(after events.Sequence) {
	r.t.Helper()
	type span struct{ down, up float64 }
	var spans []span
	for _, event := range r.log(after) {
		if event.Type == events.ActionStarted && decode[events.Action](r, string(event.Data)).Action == "restart" {
			host := r.hostNamed(event.Subject)
			spans = append(spans, span{r.lastOfEtcdUnit(host, unitStopping), r.lastOfEtcdUnit(host, unitStarted)})
		}
	}
	if len(spans) < 2 {
		r.t.Fatalf("%d members were restarted", len(spans))
	}
	for i := 1; i < len(spans); i++ {
		if spans[i].down < spans[i-1].up {
			r.t.Fatalf("two members were down at once: %v", spans)
		}
	}
}

// The ids of two of systemd's messages.
const unitStopping, unitStarted = "de5b426a63be47a7b6ac3eaac82e2f6f", "39f53479d3a045ac8e11786248231fbf"

// lastOfEtcdUnit returns when systemd last logged that of etcd, on the clock that the hosts share.
// The unit's own timestamps will not do, since systemd may unload it while it is stopped.
func (r *rig) lastOfEtcdUnit(host int, message string) float64 {
	r.t.Helper()
	stamp, _, _ := strings.Cut(r.sh(host, "journalctl --sync; journalctl -q -n 1 -o short-unix UNIT=etcd.service MESSAGE_ID="+message), " ")
	seconds, err := strconv.ParseFloat(stamp, 64)
	r.check(err)
	return seconds
}

func editsGrowShrinkReplaceAndRollUnderWrites(r *rig) {
	r.members(1, 2, 3).save().serve()
	r.wait()
	id := r.healthy(1, 2, 3)
	w := r.startWriter(time.Second, 1, 2, 3, 4, 5)

	mark := r.edit(func() { r.members(1, 2, 3, 4, 5).save() })
	r.healthy(1, 2, 3, 4, 5)
	for _, name := range []string{"h4", "h5"} {
		r.inOrder(mark, "add-learner "+name, "join "+name, "promote "+name)
		if got, want := r.log(mark).states(name), []string{"certs", "installed", "member", "healthy"}; !slices.Equal(got, want) {
			r.t.Errorf("%s went through %v, want %v", name, got, want)
		}
	}

	// Written in place.
	mark = r.edit(func() { r.check(os.WriteFile(r.path, r.members(1, 2, 3).text(), 0o600)) })
	r.healthy(1, 2, 3)
	r.untouched(4, 5)
	r.sh(4, "ls /var/lib/etcd/set-aside-*/member/snap/db")
	if got := r.log(mark).states("h5"); !slices.Equal(got, []string{"leaving", "absent"}) {
		r.t.Errorf("h5 went through %v", got)
	}
	r.sh(1, "etcdutl snapshot status $(ls /var/lib/reckon-host/snapshots/*before-removing*.db | head -n 1)")
	if strings.Contains(r.metrics(), `"h5"`) {
		r.t.Error("h5 has left, and still has series")
	}

	// The leader's name moves to another host. The file is moved away and made anew, as vim does.
	leader := r.leader()
	old := r.hostNamed(leader)
	stay := slices.DeleteFunc([]int{1, 2, 3}, func(i int) bool { return i == old })
	r.members(stay...).file.nodes = append(r.members(stay...).file.nodes, r.node(leader, 4))
	mark = r.edit(func() {
		r.check(os.Rename(r.path, r.path+".bak"))
		r.check(os.WriteFile(r.path, r.text(), 0o600))
	})
	now := append(stay, 4)
	r.inOrder(mark, "promote "+leader, "remove "+leader, "clean "+leader)
	r.healthy(now...)
	r.untouched(old)

	// A flag, behind a symbolic link that is swapped, as a mounted ConfigMap is.
	r.file.etcd = "args: {snapshot-count: 12345}"
	leader = r.leader()
	mark = r.edit(func() {
		r.check(os.WriteFile(r.path+".new", r.text(), 0o600))
		r.check(os.Symlink(r.path+".new", r.path+".link"))
		r.check(os.Rename(r.path+".link", r.path))
	})
	for _, i := range now {
		r.says(r.sh(i, "ps -o args= -C etcd"), "--snapshot-count=12345")
	}
	if restarts := r.actions(mark); len(restarts) != 3 || restarts[2] != "restart "+leader {
		r.t.Errorf("the actions were %q, want three restarts, %s last", restarts, leader)
	}

	if r.healthy(now...) != id {
		r.t.Error("the cluster's id changed")
	}
	w.lostNothing(now...)
}

func rollNeverTakesTwoDownAndHaltsAtAFailure(r *rig) {
	r.members(1, 2, 3).apply()
	w := r.startWriter(time.Second, 1, 2, 3)

	mark := r.mark()
	r.file.etcd = `args: {snapshot-count: 2000, host-whitelist: "a $(touch /tmp/x) 'b' \"c\" %n \\"}`
	r.apply().oneAtATime(mark)
	r.says(r.sh(2, "test -z \"$(find /tmp -name x)\"; tr '\\0' '\\n' </proc/$(pgrep -x etcd)/cmdline"), `--host-whitelist=a $(touch /tmp/x) 'b' "c" %n \`)
	good := r.file.etcd

	// etcd refuses the flag or its value: nothing is stopped.
	runs := r.runs(1, 2, 3)
	r.file.etcd = "args: {snapshot-cont: 2000}"
	r.expect(1, r.applyArgs(), "flag provided but not defined: -snapshot-cont", "correct etcd.args")
	r.file.etcd = "args: {election-timeout: 1}"
	r.expect(1, r.applyArgs(), "should be at least", "correct etcd.args")
	r.sameRuns(runs, 1, 2, 3)

	// Only a start shows the fault: one member is down, and the others keep even their files.
	r.file.etcd = `args: {listen-metrics-urls: "http://127.0.0.1:22"}`
	r.expect(1, r.applyArgs(), "RollHalted", "listen tcp 127.0.0.1:22: bind")
	spared := 0
	for i, m := range r.status().Members {
		if m.State == "healthy" {
			spared++
			r.sameRuns(runs[i:i+1], i+1)
			r.sh(i+1, "! grep listen-metrics /etc/etcd/etcd.flags")
		}
	}
	if spared != 2 {
		r.t.Fatalf("%d members are healthy, want 2", spared)
	}
	w.getsThrough()
	r.file.etcd = good
	r.apply().healthy(1, 2, 3)

	// With one dead, nothing healthy is stopped.
	r.check(r.host(3).Stop())
	w.getsThrough()
	runs = r.runs(1, 2)
	r.file.etcd = "args: {snapshot-count: 3000}"
	r.expect(1, r.applyArgs(), "QuorumAtRisk", "down or in maintenance: h3")
	r.sameRuns(runs, 1, 2)

	r.check(r.host(3).Start())
	r.apply().healthy(1, 2, 3)
	r.says(r.sh(3, "ps -o args= -C etcd"), "--snapshot-count=3000")
	w.lostNothing(1, 2, 3)
}

func TestSoakOrderOfTheFileDoesNotMatter(t *testing.T) {
	r := newRig(t, 4)
	r.file.etcd = "sans: [a.example, b.example]"
	id := r.members(2, 3, 4).apply().healthy(2, 3, 4)

	mark := r.mark()
	r.file.etcd = "sans: [b.example, a.example]"
	r.expect(0, []string{"plan", "--exit-code", "-f", r.members(4, 2, 3).save().path}, "nothing to do")
	if r.apply().mark() != mark {
		t.Error("a shuffled file appended to the log")
	}

	// A blank host that comes first, in the list and by name, joins.
	r.expect(3, []string{"plan", "--exit-code", "-f", r.members(1, 4, 2, 3).save().path}, "add-learner")
	r.untouched(1)
	if r.apply().healthy(1, 2, 3, 4) != id {
		t.Error("the cluster's id changed")
	}
	r.never(mark, "found", "restart")
}

func TestSoakRenamedNodeLeavesAndJoinsAgain(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3).apply()
	w, mark := r.startWriter(time.Second, 1, 2, 3), r.mark()
	r.file.nodes[1] = r.node("second", 2)
	r.apply().healthy(1, 2, 3)
	r.inOrder(mark, "remove h2", "set-aside second", "add-learner second", "promote second")
	if members := r.status().Members; len(members) != 3 {
		t.Errorf("status has %+v", members)
	}
	w.lostNothing(1, 2, 3)
}

func badEditsChangeNothing(r *rig) {
	r.members(1, 2, 3)
	d := r.save().serve()
	r.wait()
	good, revision, mark, runs := r.file, r.status().Revision, r.mark(), r.runs(1, 2, 3)
	rejects := func(text string, phrases ...string) {
		r.t.Helper()
		r.check(os.WriteFile(r.path, []byte(text), 0o600))
		r.eventually("the file to be rejected for "+phrases[0], func() bool {
			block, _ := r.status().block("test", "FileRejected")
			return strings.Contains(block.Message, phrases[0])
		})
		r.says(r.metrics(), `reckon_revision_valid{cluster="test"} 0`)
		r.expect(2, []string{"apply", "-f", r.path}, phrases...)
	}
	text := string(r.text())
	rejects(strings.Replace(text, "address", "adress", 1), `did you mean "address"?`, "cluster.yaml:")
	rejects(strings.Replace(text, "name: test", "name: other", 1), "name cannot change")
	rejects(strings.Replace(text, "\n  version", "\n  dataDir: /srv/etcd\n  version", 1), "dataDir cannot change")
	rejects(strings.Replace(text, etcdVersion, "3.5.36", 1), "cannot go back")

	// A daemon that starts on a broken file keeps the revision in force.
	r.check(os.WriteFile(r.path, []byte("nodes: ["), 0o600))
	d.stop()
	r.serve()
	r.reckon("wait")
	r.awaitBlock("test", "FileRejected")

	// Half a file that happens to be valid is held, and the whole replaces it.
	r.members(1).save()
	r.says(r.awaitBlock("test", "ApprovalNeeded").Message, "takes away 2 of 3")
	r.file = good
	r.save()
	r.eventually("the hold to end", func() bool { return len(r.status().Blocked) == 0 })
	r.says(r.metrics(), `reckon_revision_valid{cluster="test"} 1`)
	if actions := r.actions(mark); len(actions) > 0 || r.status().Revision != revision {
		r.t.Fatalf("bad edits led to revision %d and the actions %q", r.status().Revision, actions)
	}
	r.sameRuns(runs, 1, 2, 3)

	// Approved, it goes ahead.
	r.members(1).save()
	r.awaitBlock("test", "ApprovalNeeded")
	r.expect(1, []string{"approve", strconv.Itoa(revision)}, "is not held")
	r.reckon("approve", strings.TrimPrefix(r.awaitBlock("test", "ApprovalNeeded").Fix, "reckon approve "))
	r.healthy(1)
}

func certificatesFollowTheFileWithoutARestart(r *rig) {
	r.members(1).apply()
	runs := r.runs(1)
	const request = "curl -sS --noproxy '*' --resolve etcd.example:2379:127.0.0.1 --cacert ca.crt --cert client.crt --key client.key https://etcd.example:2379/version"
	r.sh(1, "cd /etc/etcd/pki; ! "+request)

	r.file.etcd, r.file.top = "sans: [etcd.example]", "certificates: {validity: 1m, renewBefore: 55s}"
	r.apply().serve()
	r.says(r.sh(1, "cd /etc/etcd/pki; "+request), etcdVersion)
	const served = "cd /etc/etcd/pki; " + request + " -v 2>&1 | grep 'expire date'"
	first := r.sh(1, served)
	r.eventually("a renewed certificate to be served", func() bool { return r.sh(1, served) != first })
	r.sameRuns(runs, 1)
}

func TestSoakVersionEditRollsNewBinaries(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.version, r.file.mirror = "3.5.36", labtest.Mirror(t, "3.5.36", etcdVersion, "3.7.4")
	w := r.apply().startWriter(time.Second, 1, 2, 3)

	r.file.version = "3.7.4"
	r.expect(2, r.applyArgs(), "one minor at a time")
	r.file.version, r.file.etcd = etcdVersion, "args: {enable-v2: true}"
	r.expect(2, r.applyArgs(), "dropped the flag enable-v2")

	// A member that does not come back halts the roll, and reverting the edit repairs it.
	r.file.etcd = ""
	for i := 1; i <= 3; i++ {
		r.sh(i, `printf '[Service]\nExecStartPre=/bin/sh -c "etcd --version | grep -q 3.5.36"\n' >/etc/systemd/system/etcd.service.d/only.conf
			systemctl daemon-reload`)
	}
	mark := r.mark()
	r.expect(1, r.applyArgs(), "RollHalted")
	if names := slices.Compact(r.hostsOf(mark, "restart")); len(names) != 1 || len(r.hostsOf(mark, "snapshot")) == 0 {
		t.Fatalf("the actions were %q", r.actions(mark))
	}
	r.file.version = "3.5.36"
	r.apply().allRun("3.5.36")
	for i := 1; i <= 3; i++ {
		r.says(r.sh(i, "rm /etc/systemd/system/etcd.service.d/only.conf; systemctl daemon-reload; pgrep -ax etcd"), "--experimental-watch-progress")
	}

	mark = r.mark()
	r.file.version = etcdVersion
	r.apply().oneAtATime(mark)
	r.allRun(etcdVersion)
	r.file.version = "3.5.36"
	r.expect(2, r.applyArgs(), "cannot go back", "restore a backup")

	// What a daemon leaves that dies between writing a new binary and restarting.
	r.file.version = "3.7.4"
	d := r.save().startDaemon(func(d *daemon, line logLine) {
		if line.Type == string(events.ActionStarted) && strings.HasPrefix(line.Message, "restart") {
			_ = d.process.Process.Kill()
		}
	}, "-f", r.path)
	d.awaitEnd()
	archive, err := os.Open(r.file.mirror + "/github.com/etcd-io/etcd/releases/download/v3.7.4/etcd-v3.7.4-linux-" + r.sh(1, "dpkg --print-architecture") + ".tar.gz")
	r.check(err)
	defer archive.Close()
	unpack := r.host(2).Command(t.Context(), "cd /usr/local/bin; tar -xzO --wildcards '*/etcd' >new; chmod 755 new; mv new etcd")
	unpack.Stdin = archive
	r.check(unpack.Run())

	r.apply().allRun("3.7.4")
	w.lostNothing(1, 2, 3)
}

func (r *rig) allRun(version string) {
	r.t.Helper()
	type endpoint struct{ Status struct{ Version string } }
	endpoints := decode[[]endpoint](r, r.etcdctl(r.env(), "endpoint", "status", "-w", "json"))
	for i, m := range r.status().Members {
		if m.Version != version || endpoints[i].Status.Version != version {
			r.t.Fatalf("status has %+v and etcdctl %+v, want %s", m, endpoints, version)
		}
	}
}
