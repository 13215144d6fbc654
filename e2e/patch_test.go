package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/e2e/lab"
)

func (r *rig) boots(hosts ...int) (ids []string) {
	r.t.Helper()
	for _, i := range hosts {
		ids = append(ids, r.sh(i, "cat /proc/sys/kernel/random/boot_id"))
	}
	return ids
}

// rebootedSince takes the boots of the first hosts, and fails unless exactly the named ones have a new one.
func (r *rig) rebootedSince(before []string, hosts ...int) {
	r.t.Helper()
	for i, id := range before {
		if rebooted := r.boots(i + 1)[0] != id; rebooted != slices.Contains(hosts, i+1) {
			r.t.Fatalf("hosts %v were to reboot; h%d has rebooted: %t", hosts, i+1, rebooted)
		}
	}
}

// hasRows fails unless each is the start of a line, however the columns are spaced.
func (r *rig) hasRows(table string, rows ...string) {
	r.t.Helper()
	text := ""
	for line := range strings.Lines(table) {
		text += "\n" + strings.Join(strings.Fields(line), " ")
	}
	for _, row := range rows {
		r.says(text, "\n"+row)
	}
}

// patchTask notes when it ran and how many of the Deployment's pods were on its host. Files in /root say what else it does.
const patchTask = `
tasks:
  - name: update
    at: manual
    tags: patch
    run: |
      echo "$(date +%s) $(pgrep -cx httpd || :)" >>/root/patched
      if [ -e /root/broken ]; then echo 'the mirror is down' >&2; exit 100; fi
      if [ -e /root/new-kernel ]; then rm /root/new-kernel; touch /run/reboot-required; fi
`

var patchWorkers = []string{"run", "worker", "--tags", "patch", "--drain", "--reboot", "if-needed"}

func TestSoakWorkersArePatched(t *testing.T) {
	c := newCluster(t, 3, newerKubernetes).give(core, 1).give(worker, 2, 3)
	c.patchPolicy("canary: {hosts: [h3], wait: 10s}").apply()
	c.logIn().deploy("web", "h3")
	// With no grace period, the API forgets a pod before the kubelet has stopped it.
	c.kubectl("patch", "deployment", "web", "--patch", `{"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 2}}}}`)
	c.kubectl("rollout", "status", "deployment", "web")
	c.kubectl("create", "poddisruptionbudget", "web", "--selector", "app=web", "--max-unavailable", "1")
	c.kubectl("scale", "deployment", "web", "--replicas", "2")
	c.servesWithNoCordon()
	c.patchesThroughACrash()
	c.stopsPatchingAtAFailure()
	c.patchesWithoutADaemon()
	c.patchesAfterAWindowAndAnApproval()
}

func (c *cluster) patchPolicy(keys ...string) *cluster {
	c.withPolicy(keys...).file.top += patchTask
	return c
}

func (c *cluster) servesWithNoCordon() {
	c.t.Helper()
	if cordoned := c.field("nodes", "{.items[?(@.spec.unschedulable)].metadata.name}"); cordoned != "" {
		c.t.Fatalf("%s is cordoned", cordoned)
	}
	c.ready(1, 2, 3)
	c.awaitKubectl("2", "get", "deployment", "web", "-o", "jsonpath={.status.readyReplicas}")
}

// patched fails unless the task has run so often on the host since the last call, and never beside a pod. It returns when it last did.
func (c *cluster) patched(host, times int) (last time.Time) {
	c.t.Helper()
	notes := c.sh(host, "touch /root/patched; cat /root/patched; rm /root/patched")
	for line := range strings.Lines(notes) {
		var seconds, pods int64
		_, err := fmt.Sscan(line, &seconds, &pods)
		if c.check(err); pods > 0 {
			c.t.Fatalf("the task ran on h%d beside %d pods", host, pods)
		}
		last, times = time.Unix(seconds, 0), times-1
	}
	if times != 0 {
		c.t.Fatalf("the task's runs on h%d are off by %d: %q", host, -times, notes)
	}
	return last
}

// inBackground starts a command. The function waits for it to end with the status, and returns its output.
func (r *rig) inBackground(args ...string) (ends func(status int) string) {
	ended := make(chan result, 1)
	go func() { ended <- r.try(args...) }()
	return func(status int) string {
		r.t.Helper()
		got := <-ended
		if r.t.Logf("reckon %s:\n%s", strings.Join(args, " "), got.all()); got.status != status {
			r.t.Fatalf("it ended with %d, want %d", got.status, status)
		}
		return got.all()
	}
}

func (c *cluster) patchesThroughACrash() {
	c.step("the canary goes first and alone needs a reboot, during which the daemon is killed")
	c.sh(3, "touch /root/new-kernel; pgrep -x httpd")
	boots, mark := c.boots(1, 2, 3), c.mark()
	c.shown(0, append(patchWorkers, "--dry-run"), "evict", "canaries")
	reboot := crashPoint{1, "reboot", 300 * time.Millisecond}
	d := c.startDaemon(func(d *daemon, line logLine) {
		if reboot.counts(line) {
			time.AfterFunc(reboot.after, func() { _ = d.process.Process.Kill() })
		}
	})
	ends := c.inBackground(patchWorkers...)
	d.awaitEnd()
	c.says(c.field("node h3", "{.spec.unschedulable}"), "true")
	c.says(c.field("pods -l app=web", "{.items[*].spec.nodeName}"), "h2 h2")
	defer c.startDaemon(nil).stop()
	c.hasRows(ends(0), "h2 succeeded not needed healthy", "h3 succeeded rebooted healthy", "2 succeeded, 0 skipped, 0 ignored, 0 failed")
	c.servesWithNoCordon()
	c.rebootedSince(boots, 3)
	c.patched(1, 0)
	if canary, other := c.patched(3, 1), c.patched(2, 1); other.Sub(canary) < 10*time.Second {
		c.t.Fatalf("the canary ran the task at %s, and the other worker at %s", canary, other)
	}
	c.inOrder(mark, "evict h3", "task h3", "reboot h3", "uncordon h3", "evict h2", "task h2", "uncordon h2")
}

func (c *cluster) stopsPatchingAtAFailure() {
	c.step("a task that fails on the canary reboots nothing, and reaches no other host")
	defer c.startDaemon(nil).stop()
	c.sh(3, "touch /root/broken /run/reboot-required")
	boots, mark := c.boots(1, 2, 3), c.mark()
	c.hasRows(c.shown(1, patchWorkers, "the mirror is down"), "h2 skipped - healthy", "h3 failed - healthy")
	c.servesWithNoCordon()
	c.rebootedSince(boots)
	c.patched(3, 1)
	c.patched(2, 0)
	if drained := slices.Compact(c.hostsOf(mark, "evict")); !slices.Equal(drained, []string{"h3"}) {
		c.t.Fatalf("%q were drained", drained)
	}
	c.sh(3, "rm /root/broken /run/reboot-required")
}

func (c *cluster) patchesWithoutADaemon() {
	c.step("with no daemon, the command does it all, and a new kernel needs no mark")
	c.sh(2, "mkdir -p /boot; touch /boot/vmlinuz-99.0")
	defer c.sh(2, "rm /boot/vmlinuz-99.0")
	boots := c.boots(1, 2, 3)
	c.hasRows(c.shown(0, patchWorkers), "h2 succeeded rebooted healthy", "h3 succeeded not needed healthy")
	c.servesWithNoCordon()
	c.rebootedSince(boots, 2)
	c.patched(2, 1)
	c.patched(3, 1)
}

func (c *cluster) patchesAfterAWindowAndAnApproval() {
	c.step("a run waits for the window, and then for approval")
	opens := time.Now().Add(6 * time.Hour)
	c.patchPolicy(c.windowAt(opens), "canary: {hosts: [h3], wait: approval}").apply()
	d := c.startDaemon(nil)
	boots := c.boots(1, 2, 3)
	c.shown(1, patchWorkers, c.inWindowZone(opens), "reckon approve 2 --only window", "reckon run --follow")
	ends := c.inBackground("run", "--follow", "--timeout", "0")
	c.shown(0, []string{"status"}, c.inWindowZone(opens))
	c.servesWithNoCordon()
	c.patched(3, 0)
	c.shown(1, []string{"approve", "2", "--only", "window"}, "reckon approve 2 --only canary")
	c.says(ends(1), "the run waits for the window", "reckon approve 2 --only canary")
	c.servesWithNoCordon()
	c.patched(3, 1)
	c.patched(2, 0)
	c.shown(0, []string{"approve", "2", "--only", "canary"})
	d.stop()
	c.hasRows(c.shown(0, []string{"run", "--follow"}), "h2 succeeded not needed healthy", "h3 succeeded not needed healthy")
	c.servesWithNoCordon()
	c.rebootedSince(boots)
	c.patched(2, 1)
}

// patchCoreTask notes what it finds: when it runs, its member's part in raft, its node's cordon and the API servers that are ready.
const patchCoreTask = `
tasks:
  - name: update
    at: manual
    tags: patch
    run: |
      cd /etc/kubernetes/pki
      ask() { curl -sf -m 15 --cacert ca.crt --cert kubelet-client.crt --key kubelet-client.key "https://$1" || :; }
      journalctl --sync
      part=$(journalctl -q -o cat -u etcd | grep -o 'became [a-z]* at term' | tail -n 1 | cut -d ' ' -f 2)
      cordon=$(ask "127.0.0.1:6443/api/v1/nodes/$(hostname)" | grep -c '"unschedulable": *true' || :)
      ready=$(for address in %s; do ask "$address:6443/readyz"; done)
      echo "$part cordon=$cordon $ready" >>/root/patched
      if [ -e /root/new-kernel ]; then rm /root/new-kernel; touch /run/reboot-required; fi
`

func TestSoakControlPlanesArePatched(t *testing.T) {
	c := newCluster(t, 4, newerKubernetes).give(core, 1, 2, 3).give(worker, 4)
	c.file.top = "policy: {}" + fmt.Sprintf(patchCoreTask, fmt.Sprint(c.host(1).Address(), " ", c.host(2).Address(), " ", c.host(3).Address()))
	c.apply()
	c.logIn().ready(1, 2, 3, 4)
	c.serve()

	c.step("the leader and one follower ask for a reboot")
	leader := c.hostNamed(c.leader())
	follower := leader%3 + 1
	c.sh(leader, "touch /root/new-kernel")
	c.sh(follower, "touch /root/new-kernel")
	spared := []int{follower%3 + 1, 4}
	boots, processes, mark := c.boots(1, 2, 3, 4), c.processes(spared...), c.mark()
	w, sawNoOutage := c.startWriter(time.Second, 1, 2, 3), c.pollAPI(4)
	names := c.names([]int{leader, follower, spared[0]})
	c.hasRows(c.shown(0, []string{"run", controlPlane, "--tags", "patch", "--drain", "--reboot", "if-needed", "--timeout", (2 * patience).String()}),
		names[0]+" succeeded rebooted healthy", names[1]+" succeeded rebooted healthy", names[2]+" succeeded not needed healthy")

	c.step("each was cordoned, did not lead, and found the others serving")
	c.prints(4, "ls /root/patched 2>/dev/null || :", "")
	for host := 1; host <= 3; host++ {
		c.prints(host, "cat /root/patched", "follower cordon=1 okokok")
	}
	c.rebootedSince(boots, leader, follower)
	c.sameProcesses(processes, spared...)
	c.eachOnceLeaderLast(mark, "task", names[0])
	var turns []string
	for _, name := range c.hostsOf(mark, "task") {
		turns = append(turns, "evict "+name, "task "+name, "uncordon "+name)
	}
	c.inOrder(mark, turns...)
	if drained := slices.Compact(c.hostsOf(mark, "evict")); len(drained) != 3 {
		t.Fatalf("the drains went through %q", drained)
	}
	if cordoned := c.field("nodes", "{.items[?(@.spec.unschedulable)].metadata.name}"); cordoned != "" {
		t.Fatalf("%s is cordoned", cordoned)
	}
	c.healthy(1, 2, 3)
	c.ready(1, 2, 3, 4)
	sawNoOutage()
	w.lostNothing(1, 2, 3)
	w.neverPausedFor(5 * time.Second)
}

// neverPausedFor fails if the writer, which has been stopped, went so long without an acknowledgement.
func (w *writer) neverPausedFor(limit time.Duration) {
	w.r.t.Helper()
	var longest time.Duration
	for i := 1; i < len(w.moments); i++ {
		if longest = max(longest, w.moments[i].Sub(w.moments[i-1])); longest >= limit {
			w.r.t.Fatalf("no write was acknowledged for %s from %s", longest, w.moments[i-1].Format(time.TimeOnly))
		}
	}
	w.r.t.Logf("writes paused for at most %s", longest)
}

// rpmHost makes a Debian host with dnf look like one of the Red Hat family, and builds a package that dnf wants a reboot for.
const rpmHost = `
mv /usr/bin/apt-get /root/
mkdir -p /etc/yum.repos.d
printf '%s\n' 'Name: linux-firmware' 'Version: 1' 'Release: 1' 'Summary: Nothing' 'License: MIT' 'BuildArch: noarch' %description %files >/root/spec
rpmbuild --quiet -bb --define '_rpmdir /root' /root/spec
rpm --initdb`

// dnf5WithoutCache stands in for dnf 5, which Debian lacks. Unlike dnf 4, it loads every enabled repository first.
const dnf5WithoutCache = `#!/bin/sh
case $* in *'--disablerepo=*'*) exec /usr/bin/dnf "$@" ;; esac
echo 'Cache-only enabled but no cache for repository "base"' >&2
exit 1
`

func TestSoakDnfIsAskedAboutTheReboot(t *testing.T) {
	r := newRig(t, 1, lab.WithKind(lab.Debian12.With("dnf", "dnf-plugins-core", "rpm"), 1)).members(1)
	r.file.top = patchTask
	r.apply().serve()
	r.sh(1, rpmHost)
	patch := func(status int, row string, phrases ...string) {
		t.Helper()
		boots := r.boots(1)
		r.hasRows(r.shown(status, []string{"run", "--tags", "patch", "--reboot", "if-needed", "--timeout", patience.String()}, phrases...), row)
		if strings.Contains(row, "rebooted") {
			r.rebootedSince(boots, 1)
		} else {
			r.rebootedSince(boots)
		}
		r.healthy(1)
	}
	const update = "sleep 1; rpm --install --force /root/noarch/*.rpm"

	r.step("dnf asks for no reboot, and then for one")
	patch(0, "h1 succeeded not needed healthy")
	r.sh(1, update)
	patch(0, "h1 succeeded rebooted healthy")

	r.step("a repository has no cache, as after dnf clean all, and dnf 5 minds that")
	r.sh(1, `printf '%s\n' '[base]' baseurl=http://127.0.0.1:1/ skip_if_unavailable=False >/etc/yum.repos.d/base.repo`)
	patch(0, "h1 succeeded not needed healthy")
	r.feed(1, "cat >/usr/local/bin/dnf; chmod +x /usr/local/bin/dnf", []byte(dnf5WithoutCache))
	patch(0, "h1 succeeded not needed healthy")
	r.sh(1, update)
	patch(0, "h1 succeeded rebooted healthy")
	r.sh(1, "rm /usr/local/bin/dnf")

	r.step("dnf fails, with the status that also asks for a reboot")
	r.sh(1, "mv /etc/dnf/dnf.conf /root/; echo nonsense >/etc/dnf/dnf.conf")
	patch(1, "h1 failed - healthy", "dnf needs-restarting", "Config error", "--reboot always")
	r.sh(1, "mv /root/dnf.conf /etc/dnf/")

	r.step("its plugin is missing")
	r.sh(1, "rm /usr/lib/python3/dist-packages/dnf-plugins/needs_restarting.py")
	patch(1, "h1 failed - healthy", "install dnf-plugins-core")

	r.step("a mark needs no dnf, and nor does a host whose packages are apt's")
	r.sh(1, "touch /root/new-kernel")
	patch(0, "h1 succeeded rebooted healthy")
	r.sh(1, "mv /root/apt-get /usr/bin/")
	patch(0, "h1 succeeded not needed healthy")
}
