package e2e

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// stopsEtcd notes in /root/stops from when and until when it has had etcd down.
const stopsEtcd = `systemctl stop etcd; from=$(date +%s%3N); sleep 3; echo $from $(date +%s%3N) >>/root/stops; systemctl start etcd`

type stop struct{ from, until time.Time }

// stopsInTurn returns the stops that tasks have noted on the hosts, which must be so many on each, and must not overlap.
func (r *rig) stopsInTurn(each int, hosts ...int) (stops []stop) {
	r.t.Helper()
	for _, host := range hosts {
		var moments []time.Time
		for word := range strings.FieldsSeq(r.sh(host, "cat /root/stops 2>/dev/null || :")) {
			milliseconds, err := strconv.ParseInt(word, 10, 64)
			r.check(err)
			moments = append(moments, time.UnixMilli(milliseconds))
		}
		if len(moments) != 2*each {
			r.t.Fatalf("%s has noted %d stops, want %d", r.host(host).Name(), len(moments)/2, each)
		}
		for pair := range slices.Chunk(moments, 2) {
			stops = append(stops, stop{pair[0], pair[1]})
		}
	}
	slices.SortFunc(stops, func(a, b stop) int { return a.from.Compare(b.from) })
	for i := 1; i < len(stops); i++ {
		if stops[i].from.Before(stops[i-1].until) {
			r.t.Fatalf("two hosts were down at %s", stops[i].from.Format(time.TimeOnly))
		}
	}
	return stops
}

// wroteDuring fails unless the writer, which has been stopped, had writes acknowledged during each stop.
func (w *writer) wroteDuring(stops []stop) {
	w.r.t.Helper()
	for _, stop := range stops {
		if !slices.ContainsFunc(w.moments, func(at time.Time) bool { return at.After(stop.from) && at.Before(stop.until) }) {
			w.r.t.Fatalf("no write was acknowledged while a task had etcd down from %s", stop.from.Format(time.TimeOnly))
		}
	}
}

func taskOnServingHostsPassesTheGate(r *rig) {
	r.members(1, 2, 3).apply()
	writer := r.startWriter(time.Second, 1, 2, 3)

	r.step("a task that stops etcd takes one member at a time")
	r.file.top = "tasks:\n- {name: patch, tags: patch, run: '" + stopsEtcd + "'}\n"
	r.says(r.reckon("plan", "-f", r.save().path), "it goes first")
	r.apply().stopsInTurn(1, 1, 2, 3)

	r.step("a run is refused the gate while a voter is in maintenance, and stops at a first host that fails")
	r.reckon("drain", "h3")
	r.expect(1, []string{"run", "h1", "h2", "--tags", "patch"}, "too few voters are up", "2 failed")
	r.reckon("uncordon", "h3")
	r.file.top += "- {name: broken, at: manual, run: 'touch /root/ran; false'}\n"
	r.apply().expect(1, []string{"run"}, "0 succeeded, 2 skipped, 0 ignored, 1 failed", "where the task broken has failed")

	r.step("a run that was interrupted can be cancelled")
	r.file.top += "- {name: slow, at: manual, tags: slow, run: 'touch /root/slow; until [ -e /root/go ]; do sleep 0.2; done'}\n"
	reached := func() []int {
		return slices.DeleteFunc([]int{1, 2, 3}, func(host int) bool { return r.sh(host, "ls /root/slow 2>/dev/null || :") == "" })
	}
	run := r.apply().command(r.t.Context(), "run", "--tags", "slow")
	r.check(run.Start())
	r.eventually("the task to begin", func() bool { return len(reached()) > 0 })
	r.check(run.Process.Signal(os.Interrupt))
	if run.Wait() == nil {
		r.t.Fatal("the run has succeeded, though it was interrupted")
	}
	for host := 1; host <= 3; host++ {
		r.sh(host, "touch /root/go")
	}
	r.reckon("run", "--cancel")
	if r.apply(); len(reached()) > 1 {
		r.t.Fatalf("the run has gone on to %v", reached())
	}

	r.step("a task for bare hosts waits for approval, unless its check passes")
	r.sh(3, "mkdir /mnt/disk")
	r.file.top += "- {name: disk, at: before-install, tags: disk, check: test -d /mnt/disk, run: mkdir /mnt/disk}\n"
	revision := strconv.Itoa(r.status().Revision + 1)
	r.expect(1, r.applyArgs(), "TaskHeld", "disk on h1, h2", "reckon approve "+revision)
	r.prints(1, "ls /mnt", "")
	r.expect(1, []string{"run", "--tags", "disk"}, "written for bare hosts", "--yes")
	r.reckon("approve", revision)
	r.prints(1, "ls /mnt", "disk")
	r.sh(2, "rmdir /mnt/disk")
	r.expect(1, r.applyArgs(), "TaskHeld", "disk on h2")

	writer.lostNothing(1, 2, 3)
	writer.wroteDuring(r.stopsInTurn(1, 1, 2, 3))
}

func TestSoakTasksThatLingerOrRelapseCauseNoOutage(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.top = "policy: {}\n"
	r.apply()
	writer := r.startWriter(time.Second, 1, 2, 3)

	r.step("a task that stops etcd only after it has ended")
	r.file.top += "tasks:\n- {name: later, tags: later, run: \"systemd-run --quiet sh -c 'sleep 2; " + strings.ReplaceAll(stopsEtcd, "$", "$$") + "'\"}\n"
	r.apply().stopsInTurn(1, 1, 2, 3)

	r.step("the same by hand, and a task that reboots its host")
	r.file.top += "- {name: now, at: manual, tags: now, run: '" + stopsEtcd + "'}\n"
	r.file.top += "- {name: reboot, at: manual, tags: reboot, run: 'systemd-run --quiet --on-active=2 --timer-property=AccuracySec=1s systemctl reboot'}\n"
	r.apply().expect(0, []string{"run", "--tags", "now"}, "3 succeeded")
	stops := r.stopsInTurn(2, 1, 2, 3)
	r.expect(0, []string{"run", "--tags", "reboot"}, "3 succeeded")
	r.apply().healthy(1, 2, 3)

	r.step("an approved task that mounts over a member's data stops at that member")
	undone := r.file.top
	r.file.top += "- {name: disk, at: before-install, check: mountpoint -q /var/lib/etcd, run: mount -t tmpfs tmpfs /var/lib/etcd}\n"
	r.expect(1, r.applyArgs(), "TaskHeld", "reckon approve 4")
	r.expect(1, []string{"approve", "4"}, "FilesystemChanged", "RollHalted", "data is no longer in /var/lib/etcd")
	covered := slices.DeleteFunc([]int{1, 2, 3}, func(host int) bool { return r.sh(host, "ls /var/lib/etcd") != "" })
	if len(covered) != 1 {
		t.Fatalf("the data of %v is mounted over", covered)
	}
	r.sh(covered[0], "umount /var/lib/etcd")
	r.file.top = undone
	r.apply().healthy(1, 2, 3)

	r.step("a check that fails again after each run")
	r.file.top += "- {name: fleeting, hosts: h1, disruptive: false, check: test -e /root/work, run: \"echo >>/root/runs; touch /root/work; systemd-run --quiet sh -c 'sleep 2; rm /root/work'\"}\n"
	r.save().serve("--look-interval", "1s")
	r.eventually("the block", func() bool { return strings.Contains(r.try("status").all(), "each time soon after it had passed") })
	r.prints(1, "wc -l </root/runs", "5")

	writer.lostNothing(1, 2, 3)
	writer.wroteDuring(stops)
}

const auditPolicy = `{"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}`

func TestSoakTasksOnControlPlanesCauseNoOutage(t *testing.T) {
	c := newCluster(t, 4, newerKubernetes).give("etcd, control-plane", 1, 2, 3).give("worker", 4)
	c.apply()
	c.logIn().ready(1, 2, 3, 4)
	writer, sawNoOutage := c.startWriter(time.Second, 1, 2, 3), c.pollAPI(4)

	c.step("a task that takes the API server down")
	c.file.top = `tasks:
- name: restart-api
  hosts: control-plane
  run: |
    mv /etc/kubernetes/manifests/kube-apiserver.yaml /root/
    from=$(date +%s%3N)
    while pgrep -x kube-apiserver; do sleep 0.2; done
    echo $from $(date +%s%3N) >>/root/stops
    mv /root/kube-apiserver.yaml /etc/kubernetes/manifests/
`
	c.apply().stopsInTurn(1, 1, 2, 3)

	c.step("one edit adds a file, and a flag that needs it")
	c.file.top += "- {name: policy, hosts: control-plane, copy: {content: '" + auditPolicy + "', to: /etc/kubernetes/pki/audit.json}}\n"
	c.file.settings = "apiServer: {args: {audit-policy-file: /etc/kubernetes/pki/audit.json, audit-log-path: '-'}}"
	mark := c.mark()
	c.apply()
	for _, host := range []int{1, 2, 3} {
		c.says(c.commandLine(host, "kube-apiserver"), "--audit-policy-file")
		name, done := c.host(host).Name(), c.actions(mark)
		if task, restart := slices.Index(done, "task "+name), slices.Index(done, "restart-node "+name); task < 0 || restart < task {
			t.Fatalf("%s was not given its file before its restart: %q", name, done)
		}
	}
	c.ready(1, 2, 3, 4)
	sawNoOutage()
	writer.lostNothing(1, 2, 3)
}
