package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

// write puts a file beside the cluster file.
func (r *rig) write(name, content string) {
	r.t.Helper()
	path := filepath.Join(filepath.Dir(r.path), name)
	r.check(os.MkdirAll(filepath.Dir(path), 0o700))
	r.check(os.WriteFile(path, []byte(content), 0o600))
}

// outcomes returns those of tasks since a mark, each as "host task outcome".
func (r *rig) outcomes(after events.Sequence) []string {
	r.t.Helper()
	var all []string
	for _, event := range r.log(after) {
		if event.Type.Kind() == events.KindTask && event.Subject != "test" {
			all = append(all, event.Subject+" "+decode[events.Task](r, string(event.Data)).Name+" "+event.Type.Verb())
		}
	}
	return all
}

func (r *rig) prints(host int, script, want string) {
	r.t.Helper()
	if got := r.sh(host, script); got != want {
		r.t.Fatalf("on %s, %s prints %q, want %q", r.host(host).Name(), script, got, want)
	}
}

const lifecycleTasks = `
vars: {greeting: "it's $HOME; \"quoted\"", port: 8080, token: {file: token}}
tasks:
  - name: disk
    at: before-install
    disruptive: false
    run: test ! -e /usr/local/bin/etcd; mkdir -p /srv/data; mount -t tmpfs tmpfs /srv/data; echo disk >>/root/story
    check: mountpoint -q /srv/data
  - {name: pick, runOnce: true, register: chosen, run: "echo pick >>/root/story; echo $RECKON_NODE"}
  - {name: greet, script: greet.sh}
  - name: settings
    hosts: [tier=gold, "h[2]"]
    copy: {from: agent.conf, template: true, to: /etc/my agent/agent.conf, owner: "ops:root", mode: 0640}
  - {name: debian, when: 'facts.distribution == "debian" && facts.cpus > 0 && results.chosen.stdout == node.name', run: echo chosen >>/root/story}
  - {name: optional, run: exit 3, ignoreErrors: true, register: optional}
  - {name: flaky, when: results.optional.exitCode == 3, retries: 2, run: "echo try >>/root/tries; test $(wc -l </root/tries) -ge 3"}
  - {name: leave-pool, at: before-drain, run: echo out >>/root/story}
  - {name: join-pool, at: after-ready, run: echo in >>/root/story}
  - {name: farewell, at: before-leave, run: "systemctl is-active etcd >>/root/story"}
`

func TestSoakTasksRunOnceAtEachPointOfAHostsLife(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.nodes[0] += ", labels: {tier: gold}, vars: {port: 9090}"
	r.file.top = lifecycleTasks
	r.write("token", "swordfish-42\n")
	r.write("greet.sh", "#!/bin/sh\r\necho \"$greeting\" >/root/greeting; echo \"the token is $token\"; echo greet >>/root/story\r\n")
	r.write("agent.conf", "{{.node.name}}:{{.vars.port}} {{.facts.system}} {{.results.chosen.stdout}} {{.vars.token}}\n")
	r.says(r.reckon("plan", "-f", r.save().path), "disk: it has not run here", "join-pool")
	r.untouched(1, 2, 3)
	r.apply()

	chosen := slices.IndexFunc([]int{1, 2, 3}, func(i int) bool { return strings.Contains(r.sh(i, "cat /root/story"), "pick") }) + 1
	stories := map[int]string{1: "disk greet in", 2: "disk greet in", 3: "disk greet in"}
	stories[chosen] = "disk pick greet chosen in"
	told := func() {
		t.Helper()
		for host, story := range stories {
			r.prints(host, "xargs </root/story", story)
		}
	}
	told()
	r.prints(3, "cat /root/greeting; wc -l </root/tries; ls /etc | grep -c agent || :", "it's $HOME; \"quoted\"\n3\n0")
	r.prints(1, "cd '/etc/my agent'; stat -c '%U:%G %a' agent.conf; cat agent.conf", "ops:root 640\nh1:9090 linux "+r.host(chosen).Name()+" swordfish-42")
	r.says(r.sh(2, "cat '/etc/my agent/agent.conf'"), "h2:8080")
	if log := r.reckon("events", "-o", "json"); strings.Contains(log, "swordfish") || !strings.Contains(log, "the token is ***") {
		t.Fatalf("the secret is not masked in:\n%s", log)
	}
	r.says(strings.Join(r.outcomes(0), "\n"), "h1 optional ignored\n", "h2 flaky failed\n", "h2 flaky succeeded", "pick skipped", "debian skipped")

	r.step("nothing runs again, but for an edit of its content")
	mark := r.mark()
	if r.apply(); r.mark() != mark {
		t.Fatalf("a second apply did %q", r.actions(mark))
	}
	r.file.top = strings.Replace(r.file.top, "port: 8080", "port: 8081", 1)
	if got := r.apply().outcomes(mark); !slices.Equal(got, []string{"h2 settings succeeded"}) {
		t.Fatalf("an edit of one variable led to %q", got)
	}

	r.step("a check repairs drift, and a task that fails blocks its host alone")
	r.sh(2, "umount /srv/data")
	r.expect(1, r.applyArgs(), "the check of the task disk fails", "TaskFailed", "status 1")
	r.healthy(1, 2, 3)
	r.file.top = strings.Replace(r.file.top, "test ! -e /usr/local/bin/etcd; ", "mountpoint -q /srv/data && exit; ", 1)
	r.apply()
	r.sh(3, "umount /srv/data")
	r.apply()
	stories[2], stories[3] = stories[2]+" disk", stories[3]+" disk"
	told()

	r.step("around a drain, before a host leaves, and when it has been reinstalled")
	r.reckon("drain", "h2")
	r.prints(2, "tail -n 1 /root/story", "out")
	r.reckon("uncordon", "h2")
	r.apply().members(1, 2).apply()
	stories[2], stories[3] = stories[2]+" out in", stories[3]+" active"
	told()
	r.untouched(3)
	r.members(1, 2, 3).apply()
	r.check(r.host(3).Wipe())
	r.expect(1, r.applyArgs(), "HostKeyChanged")
	r.reckon("trust", "h3")
	r.apply().prints(3, "grep -v chosen /root/story | xargs", "disk greet in")
}

const rollFile = `
vars: {service: default, word: unset}
tasks:
  - {name: stop, run: "echo stop $service $word >>/root/roll"}
  - {name: start, run: "test ! -e /root/broken; echo start >>/root/roll"}
`

const tasksOnDemand = `
tasks:
  - {name: roll, at: manual, include: tasks/roll.yaml, serial: [1, 100%], tags: roll, disruptive: false, when: node.name != "nobody", vars: {service: web}}
  - {name: kernel, at: manual, tags: [facts], register: kernel, run: echo $RECKON_SYSTEM $RECKON_ARCH}
  - {name: satisfied, at: manual, tags: [facts], check: "true", run: "false"}
  - {name: hang, at: manual, tags: slow, timeout: 2s, ignoreErrors: true, run: "setsid sleep 777 & trap '' TERM; sleep 778"}
`

func TestSoakRunGoesInBatchesAndSurvivesACrash(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3)
	r.file.top = tasksOnDemand
	r.write("tasks/roll.yaml", rollFile)
	r.apply().prints(1, "ls /root/roll 2>/dev/null || :", "")

	r.step("a batch passes through the whole include, and a failed one stops the rest")
	mark := r.mark()
	r.expect(0, []string{"run", "--tags", "roll"}, "6 succeeded, 0 skipped, 0 ignored, 0 failed")
	if got := r.outcomes(mark); !slices.Equal(got[:2], []string{"h1 roll/stop succeeded", "h1 roll/start succeeded"}) {
		t.Fatalf("the run went %q", got)
	}
	r.sh(1, "touch /root/broken")
	r.expect(1, []string{"run", "--skip-tags", "slow,facts"}, "1 succeeded, 2 skipped, 0 ignored, 1 failed")
	r.prints(2, "xargs </root/roll", "stop web unset start")
	r.apply()

	r.step("results as JSON, and a timeout")
	type run struct {
		Totals  events.TaskTotals
		Results []struct{ Node, Register, Stdout string }
	}
	got := decode[run](r, r.reckon("run", "h2", "--tags", "facts", "-o", "json"))
	if first := got.Results[0]; got.Totals != (events.TaskTotals{Succeeded: 1, Skipped: 1}) || first.Register != "kernel" || !strings.HasPrefix(first.Stdout, "linux a") {
		t.Fatalf("the run gave %+v", got)
	}
	r.expect(0, []string{"run", "h3", "--tags", "slow"}, "timeout of 2s", "1 ignored")
	r.prints(3, "pgrep -fc '^sleep 77[78]' || :", "0")
	r.expect(1, []string{"run", "--tags", "slwo"}, `no task in force has the tag "slwo"`)

	r.step("a task that a crash has interrupted runs again, and not beside itself")
	r.file.top = `tasks: [{name: slow, hosts: h1, run: "echo begin >>/root/slow; sleep 3; echo end >>/root/slow"}]`
	r.crashAt(crashPoint{1, "task", 2 * time.Second})
	r.prints(1, "xargs </root/slow", "begin end begin end")

	r.step("the receipt outlasts the log")
	successor := r.withOnlyTheKey()
	successor.save().reckon("restore", filepath.Join(r.state, "backups", r.backups()[0].ID+".tar.gz.age"), "-f", successor.path, "--yes")
	r.prints(1, "xargs </root/slow", "begin end begin end")

	r.step("a host out of reach fails alone")
	r.check(r.host(3).Stop())
	successor.file.top = `tasks: [{name: hello, at: manual, disruptive: false, run: echo hello}]`
	successor.expect(1, successor.applyArgs(), "Unreachable")
	successor.expect(1, []string{"run"}, "2 succeeded, 0 skipped, 0 ignored, 1 failed", "not run")
}
