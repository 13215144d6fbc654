package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab/labtest"
	"github.com/reckon/reckon/events"
)

// windowZone is no whole number of hours from UTC, so a window that is read in another zone opens at another time.
const windowZone = "Asia/Kathmandu"

func (r *rig) inWindowZone(moment time.Time) string {
	zone, err := time.LoadLocation(windowZone)
	r.check(err)
	return moment.In(zone).Format("15:04")
}

// windowAt is a line of the policy, for a window of an hour.
func (r *rig) windowAt(opens time.Time) string {
	return fmt.Sprintf("windows: [{from: %q, to: %q, timeZone: %s}]", r.inWindowZone(opens), r.inWindowZone(opens.Add(time.Hour)), windowZone)
}

func (r *rig) withPolicy(keys ...string) *rig {
	r.file.top = "policy: {settle: 1s, " + strings.Join(keys, ", ") + "}\n"
	return r
}

func (r *rig) withSnapshotCount(count int) *rig {
	r.file.etcd = fmt.Sprintf("args: {snapshot-count: %d}", count)
	return r
}

// runWithSnapshotCount fails unless it is exactly on these of the first three hosts that the running etcd has the setting.
func (r *rig) runWithSnapshotCount(count int, hosts ...int) {
	r.t.Helper()
	for i := 1; i <= 3; i++ {
		started := r.sh(i, `journalctl --sync; journalctl -q -o cat _PID=$(systemctl show -p MainPID --value etcd) | grep 'starting an etcd server'`)
		if has := strings.Contains(started, fmt.Sprintf(`"snapshot-count":%d,`, count)); has != slices.Contains(hosts, i) {
			r.t.Fatalf("hosts %v are to run with a snapshot-count of %d, and h%d has logged: %s", hosts, count, i, started)
		}
	}
}

// awaitSchedule returns once all that is left of the revision waits for a window or for the canaries' time.
func (r *rig) awaitSchedule(revision int) {
	r.t.Helper()
	r.eventually("the work to be scheduled", func() bool {
		got := decode[struct {
			Revision             int
			Scheduled, Observing bool
		}](r, r.reckon("status", "-o", "json"))
		return got.Revision == revision && got.Scheduled && !got.Observing
	})
}

// shown is expect for output that an operator should read through once.
func (r *rig) shown(status int, args []string, phrases ...string) string {
	r.t.Helper()
	output := r.expect(status, args).all()
	r.t.Logf("reckon %s:\n%s", strings.Join(args, " "), output)
	r.says(output, phrases...)
	return output
}

func (r *rig) stoppedAt(host int) time.Time {
	return time.UnixMicro(int64(1e6 * r.lastOfEtcdUnit(host, unitStopping)))
}

// editWaitsForItsWindow leaves the cluster converged, and the file with no policy.
func editWaitsForItsWindow(r *rig) {
	before, opens := r.runs(1), time.Now().Add(6*time.Hour)
	r.withPolicy(r.windowAt(opens)).withSnapshotCount(4000)
	r.shown(1, r.applyArgs(), r.inWindowZone(opens), "--only window")
	r.sameRuns(before, 1)
	if r.apply("--now"); slices.Equal(r.runs(1), before) {
		r.t.Fatal("--now has restarted nothing")
	}
	r.file.top = ""
}

func TestSoakRollWaitsForItsWindowAndRepairsDoNot(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	distant := time.Now().Add(6 * time.Hour)

	r.step("the cluster is founded outside its window")
	r.withPolicy(r.windowAt(distant)).apply()
	r.serve(observeOften...)
	w := r.startWriter(time.Second, 1, 2, 3)

	r.step("an edit restarts nothing, and status and plan say when it will")
	before, mark := r.runs(1, 2, 3), r.mark()
	r.withSnapshotCount(5000).save().awaitSchedule(2)
	r.shown(0, []string{"status"}, r.inWindowZone(distant))
	r.shown(0, []string{"plan", "-f", r.path}, r.inWindowZone(distant), "restart")
	r.shown(1, []string{"wait", "--timeout", "1h"}, r.inWindowZone(distant), "reckon approve 2 --only window")
	r.says(r.metrics(), `reckon_cluster_scheduled{cluster="test"} 1`)
	if blocked := r.status().Blocked; len(blocked) > 0 {
		t.Fatalf("waiting has raised %+v", blocked)
	}
	r.sameRuns(before, 1, 2, 3)
	w.lostNothing(1, 2, 3)

	r.step("a stopped member is started meanwhile")
	r.sh(2, "systemctl stop etcd")
	r.eventually("h2 to run", func() bool { return r.sh(2, "systemctl is-active etcd || :") == "active" })
	r.eventually("h2 to be healthy", func() bool { return r.status().member("h2").State == "healthy" })
	r.awaitSchedule(2)
	r.healthy(1, 2, 3)
	r.sameRuns([]string{before[0], before[2]}, 1, 3)
	r.never(mark, "restart")

	r.step("the roll starts by itself when a window opens")
	w = r.startWriter(time.Second, 1, 2, 3)
	opens := time.Now().Add(10 * time.Second).Truncate(time.Minute).Add(time.Minute)
	r.withPolicy(r.windowAt(opens)).save().awaitSchedule(3)
	// No command runs meanwhile, since one might wake the daemon.
	time.Sleep(time.Until(opens) + 5*time.Second)
	asked := time.Now()
	r.wait()
	if first := slices.MinFunc([]time.Time{r.stoppedAt(1), r.stoppedAt(3)}, time.Time.Compare); first.Before(opens) {
		t.Fatalf("a member was stopped at %s, and the window opened at %s", first, opens)
	}
	started := r.log(mark)
	started = slices.DeleteFunc(started, func(event events.Event) bool {
		return event.Type != events.ActionStarted || decode[events.Action](r, string(event.Data)).Action != "restart"
	})
	if started[0].Time.Before(opens) || started[0].Time.After(asked) {
		t.Fatalf("the roll began at %s, and the window opened at %s", started[0].Time, opens)
	}
	r.runWithSnapshotCount(5000, 1, 2, 3)
	r.oneAtATime(mark)

	r.step("--now overrides it once")
	r.withPolicy(r.windowAt(distant)).withSnapshotCount(6000)
	r.shown(0, r.applyArgs("--now"))
	r.runWithSnapshotCount(6000, 1, 2, 3)
	before = r.runs(1, 2, 3)
	r.withSnapshotCount(7000).save().awaitSchedule(5)
	r.sameRuns(before, 1, 2, 3)

	r.step("a reboot waits too, and its --now is for it alone")
	boots := r.boots(1, 2, 3)
	r.shown(1, []string{"reboot", "h1", "--timeout", "1h"}, r.inWindowZone(distant))
	r.rebootedSince(boots)
	r.shown(0, []string{"reboot", "h1", "--now", "--timeout", patience.String()})
	r.rebootedSince(boots, 1)
	r.awaitSchedule(5)
	r.sameRuns(before[1:], 2, 3)

	r.step("the command that wait names starts the rest")
	r.reckon("approve", "5", "--only", "window")
	r.runWithSnapshotCount(7000, 1, 2, 3)
	w.keptAll(1, 2, 3)
}

func TestSoakRepairsBringNoUpgradeThatWaitsForItsWindow(t *testing.T) {
	repairsBringNoUpgrade(t, "kill -9 $(systemctl show -p MainPID --value etcd)", "systemctl stop etcd")
}

func TestSoakLostProgramBringsNoUpgradeThatWaitsForItsWindow(t *testing.T) {
	repairsBringNoUpgrade(t, "systemctl stop etcd; rm /usr/local/bin/etcd")
}

// repairsBringNoUpgrade does each damage to another member.
func repairsBringNoUpgrade(t *testing.T, damages ...string) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.version, r.file.mirror = olderEtcd, labtest.Mirror(t, olderEtcd, etcdVersion)
	r.withPolicy(r.windowAt(time.Now().Add(6 * time.Hour))).apply()
	r.serve(observeOften...)
	w := r.startWriter(time.Second, 1, 2, 3)
	r.file.version = etcdVersion
	r.save().awaitSchedule(2)
	mark := r.mark()

	for i, damage := range damages {
		host := i + 1
		r.step(r.host(host).Name() + ": " + damage)
		others := []int{host%3 + 1, (host+1)%3 + 1}
		before, runsOfOthers := r.runs(host)[0], r.runs(others...)
		r.sh(host, damage)
		r.eventually("etcd to run again", func() bool {
			run := r.sh(host, "! systemctl is-active --quiet etcd || systemctl show etcd --value -p InvocationID")
			return run != "" && run != before
		})
		r.eventually("its health", func() bool { return r.status().member(r.host(host).Name()).State == "healthy" })
		r.awaitSchedule(2)
		r.healthy(1, 2, 3)
		r.allRun(olderEtcd)
		r.sameRuns(runsOfOthers, others...)
	}

	r.step("nor does the upgrade follow after the time that makes a change a cure")
	runs := r.runs(1, 2, 3)
	time.Sleep(35 * time.Second)
	r.sameRuns(runs, 1, 2, 3)
	r.never(mark, "restart")

	r.step("it follows once it may")
	r.reckon("approve", "2", "--only", "window")
	r.allRun(etcdVersion)
	w.lostNothing(1, 2, 3)
}

func TestSoakNodesJoinAtTheRunningVersionWhileAnUpgradeWaits(t *testing.T) {
	labtest.Slow(t)
	labtest.KubernetesMirror(t, newerKubernetes)
	c := newCluster(t, 3, olderKubernetes).give(core, 1)
	c.withPolicy(c.windowAt(time.Now().Add(6 * time.Hour))).apply()
	c.serve(observeOften...)
	runAll := func(version string) {
		c.file.kubernetes = version
		c.logIn().ready(1, 2, 3)
		kubelets := c.field("nodes", "{..kubeletVersion}")
		servers := c.field("pods -n kube-system -l component=kube-apiserver", "{.items[*].spec.containers[0].image}")
		if strings.Count(kubelets, version) != 3 || strings.Count(servers, version) != 2 {
			t.Fatalf("all are to run %s, and the kubelets run %s and the API servers %s", version, kubelets, servers)
		}
	}

	c.step("a worker and a control plane join")
	c.file.kubernetes = newerKubernetes
	c.give(worker, 2).give("control-plane", 3).save()
	c.awaitSchedule(2)
	runAll(olderKubernetes)

	c.step("a deleted kubelet comes back, and an API server whose manifest is moved away does, at that version")
	c.sh(2, "systemctl stop kubelet; rm /usr/local/bin/kubelet")
	c.sh(3, "mv /etc/kubernetes/manifests/kube-apiserver.yaml /root/")
	c.eventually("the kubelet to run", func() bool { return c.sh(2, "systemctl is-active kubelet || :") == "active" })
	c.says(c.sh(2, "kubelet --version"), olderKubernetes)
	c.eventually("the manifest to be back", func() bool { return c.sh(3, "ls /etc/kubernetes/manifests | grep -c kube-apiserver || :") == "1" })
	c.eventually("the API server to serve", func() bool { return c.through(3).tryKubectl("", "get", "--raw", "/readyz").status == 0 })
	c.awaitSchedule(2)
	runAll(olderKubernetes)

	c.step("they are upgraded with the others")
	c.reckon("approve", "2", "--only", "window", "--timeout", (2 * patience).String())
	runAll(newerKubernetes)
}

func TestSoakCanaryGoesFirstAndOutlastsACrash(t *testing.T) {
	const wait = 25 * time.Second
	r := newRig(t, 3).members(1, 2, 3).withPolicy(fmt.Sprintf("canary: {hosts: [h2], wait: %s}", wait)).apply()
	d := r.serve(observeOften...)
	w := r.startWriter(time.Second, 1, 2, 3)

	r.step("the others follow after the canary's time, which a crash neither ends nor starts anew")
	others, mark := r.runs(1, 3), r.mark()
	r.withSnapshotCount(5000).save().awaitSchedule(2)
	r.runWithSnapshotCount(5000, 2)
	r.shown(0, []string{"status"}, "canaries")
	r.shown(0, []string{"plan", "-f", r.path}, "until their time is over")
	r.shown(1, []string{"wait", "--timeout", "5s"}, "reckon approve 2 --only canary")
	time.Sleep(time.Until(r.stoppedAt(2).Add(wait / 2)))
	d.kill()
	crashed := time.Now()
	d = r.serve(observeOften...)
	r.awaitSchedule(2)
	r.sameRuns(others, 1, 3)
	r.wait()
	r.runWithSnapshotCount(5000, 1, 2, 3)
	r.oneAtATime(mark)
	next := slices.MinFunc([]time.Time{r.stoppedAt(1), r.stoppedAt(3)}, time.Time.Compare)
	if next.Before(r.stoppedAt(2).Add(wait)) || next.After(crashed.Add(wait)) {
		t.Fatalf("the canary was restarted at %s, the daemon crashed at %s, and the next member followed at %s", r.stoppedAt(2), crashed, next)
	}

	r.step("or after an approval, which neither a crash nor --now stands for")
	others = r.runs(1, 3)
	r.withPolicy("canary: {hosts: [h2], wait: approval}").withSnapshotCount(6000)
	r.shown(1, r.applyArgs(), "reckon approve 3 --only canary")
	canary := r.runs(2)
	d.kill()
	d = r.serve(observeOften...)
	r.expect(1, r.applyArgs("--now"), "reckon approve 3 --only canary")
	r.shown(0, []string{"plan", "-f", r.path}, "approval")
	r.runWithSnapshotCount(6000, 2)
	r.sameRuns(others, 1, 3)
	d.stop()
	r.crashDuring(crashPoint{1, "restart", 300 * time.Millisecond}, "approve", "3", "--only", "canary")
	r.runWithSnapshotCount(6000, 1, 2, 3)
	r.sameRuns(canary, 2)

	r.step("the approval was for that change alone")
	r.withSnapshotCount(7000).expect(1, r.applyArgs(), "reckon approve 4 --only canary")
	r.runWithSnapshotCount(7000, 2)

	r.step("an approval needs no daemon")
	r.reckon("approve", "4", "--only", "canary")
	r.runWithSnapshotCount(7000, 1, 2, 3)
	w.lostNothing(1, 2, 3)
}

func TestSoakPageShowsWorkThatWaitsOnHosts(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.withPolicy(r.windowAt(time.Now().Add(6*time.Hour)), "canary: {hosts: [h2], wait: approval}").apply().serve()
	b := newBrowser(t, r.lab)
	b.open("http://127.0.0.1:9440")
	r.withSnapshotCount(5000).save()
	b.shows("#glance", "Scheduled", "Closed", "Canaries go first: h2")
	b.shows("#machines", "waits for the window", "waits for the canary h2")
	b.screenshot("window", "#machines")

	r.expect(1, []string{"approve", "2", "--only", "window"}, "--only canary")
	b.shows("#glance", "Awaits approval")
	b.shows("#blocks code", "reckon approve 2 --only canary")
	b.screenshot("canary", "footer")
	b.has(0, ".bad")
}
