package e2e

import (
	"bufio"
	"context"
	"os"
	"strings"
	"testing"
	"time"
)

// follow starts reckon logs --follow. await reads up to a phrase, and interrupt is Ctrl-C.
func (r *rig) follow(args ...string) (await func(phrase string), interrupt func()) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	r.t.Cleanup(cancel)
	command := r.command(ctx, append([]string{"logs", "--follow"}, args...)...)
	output, err := command.StdoutPipe()
	r.check(err)
	r.check(command.Start())
	lines := bufio.NewScanner(output)
	await = func(phrase string) {
		r.t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), phrase) {
				return
			}
		}
		r.t.Fatalf("the log ended without %q", phrase)
	}
	return await, func() {
		r.t.Helper()
		r.check(command.Process.Signal(os.Interrupt))
		for lines.Scan() {
		}
		r.check(command.Wait())
		// A reader that has lost its heartbeat ends by itself, but only after a minute.
		began := time.Now()
		r.eventually("the reader to end on the host", func() bool { return r.sh(1, "pgrep -f '[j]ournalctl|[p]rint_news|[r]ead -r _' || :") == "" })
		if took := time.Since(began); took > 45*time.Second {
			r.t.Fatalf("the reader stayed on the host for %s", took)
		}
	}
}

// logAs writes text to the journal of host 1, among a unit's entries.
func (r *rig) logAs(unit, text string) {
	r.t.Helper()
	command := r.host(1).Command(r.t.Context(), `while read -r line; do
		printf 'MESSAGE=%s\nOBJECT_SYSTEMD_UNIT=`+unit+`.service\n' "$line" | logger --journald || exit
	done; journalctl --sync`)
	command.Stdin = strings.NewReader(text + "\nend of the planted text\n")
	if got := finish(command); got.status != 0 {
		r.t.Fatal(got.all())
	}
}

func logsAreFollowedAndBundled(r *rig) {
	r.members(1).apply()
	r.says(r.reckon("logs", "h1", "--since", "1h"), "ready to serve client requests")
	await, interrupt := r.follow("h1", "etcd", "-n", "1")
	await(" ")

	r.step("a follower holds neither the state folder nor the host, and its text cannot control a terminal")
	r.apply()
	r.logAs("etcd", "a\x1b]0;title\x07b\u009b2Jc")
	await("a ]0;title b 2Jc")
	interrupt()

	files, _ := r.supportBundle()
	r.says(files["hosts/h1/etcd.log"], "a ]0;title b 2Jc")
	r.says(files["hosts/h1/facts.txt"], "etcd Version: "+etcdVersion)
}

func TestSoakLogsOfAnAdoptedEtcdPodAreRead(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", worker", 1)
	c.buildKubeadmCluster([]int{1}, nil)
	c.expect(0, c.adoptArgs(), "It is paused")
	c.says(c.reckon("logs", "h1", "etcd", "-n", "0"), "-- run 0 of etcd --", "ready to serve client requests")
}

func (c *cluster) logsAreReadWhileAllIsDown() {
	c.step("every service has a log")
	c.expect(0, []string{"logs", "h1"}, "This is the log of kubelet", "kubelet[")
	for service, phrase := range map[string]string{
		"etcd": "etcd", "containerd": "containerd[", "haproxy": "-- run 0 of haproxy --", "keepalived": "MASTER",
		"apiserver": "Serving securely", "kube-controller-manager": "Serving securely", "scheduler": "Serving securely",
	} {
		c.says(c.reckon("logs", "h1", service, "--since", "1h"), phrase)
	}

	c.step("a follower goes on with a container's next run")
	await, interrupt := c.follow("h1", "kube-apiserver")
	await("-- run 0 of kube-apiserver --")
	c.sh(1, "pkill -KILL -x kube-apiserver")
	await("-- run 1 of kube-apiserver --")
	await("Serving securely")
	interrupt()

	c.step("the crashed run shows without the API, the kubelet and containerd")
	c.sh(1, "systemctl stop kubelet containerd; pkill -KILL -x kube-apiserver")
	got := c.reckon("logs", "h1", "kube-apiserver", "-n", "3")
	if c.says(got, "-- run 0 of", "-- run 1 of"); strings.Count(got, "\n") != 8 {
		c.t.Fatalf("three lines of each run are:\n%s", got)
	}
	c.says(c.reckon("logs", "h1", "kubelet", "-n", "5"), "Stopped")
	c.expect(0, []string{"logs", "h1", "kube-apiserver", "--since", "0s"}, "has no log of kube-apiserver from that time")
}
