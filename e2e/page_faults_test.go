package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reckon/reckon/events"
)

func TestSoakPageNoticesFaultsInTime(t *testing.T) {
	r := newRig(t, 3).members(1, 2, 3).apply()
	folder := filepath.Dir(r.path)
	d := r.startDaemon(nil, "-f", folder)
	b := newBrowser(t, r.lab)
	b.open("http://127.0.0.1:9440")
	whole := func() { b.shows("#glance", "3 of 3 voters up", "Converged"); b.has(1, "#live.good") }
	whole()

	r.step("a file that has never been valid is named, until it is gone")
	draft := filepath.Join(folder, "draft.yaml")
	r.check(os.WriteFile(draft, []byte("apiVersion: reckon/v1\nname: draft\nnodez: []\n"), 0o600))
	b.shows("#files", draft, "nodez")
	r.check(os.Remove(draft))
	b.has(0, "#files .block")

	r.step("a stalled sshd, a slow link and a frozen daemon make no host unreachable")
	mark := r.mark()
	r.sh(1, "tc qdisc add dev eth0 root tbf rate 256kbit burst 32kbit latency 2s")
	r.sh(2, "pids=$(pgrep -u ops sshd); kill -STOP $pids; sleep 7; kill -CONT $pids")
	r.check(d.process.Process.Signal(syscall.SIGSTOP))
	b.within(5*time.Second, "noticing a hung daemon", func() { b.shows("#live", "Stale") })
	time.Sleep(2 * time.Second)
	r.check(d.process.Process.Signal(syscall.SIGCONT))
	r.sh(1, "tc qdisc del dev eth0 root")
	whole()
	r.reckon("wait", "--timeout", patience.String())
	for _, host := range []string{"h1", "h2", "h3"} {
		if r.log(mark).has(events.HostUnreachable, host) {
			t.Errorf("%s has seemed unreachable", host)
		}
	}

	r.step("a cut cable and a power cut show within 10 s")
	lost := func() { b.shows("#machines tr[data-key^='member h3'] .state", "degraded") }
	for range 2 {
		r.check(r.host(3).Cut())
		b.within(10*time.Second, "noticing a cut cable", lost)
		r.check(r.host(3).Heal())
		whole()
	}
	mark = r.mark()
	r.check(r.host(3).Stop())
	b.within(10*time.Second, "noticing a power cut", lost)
	b.shows("#glance", "Can take no failure")

	r.step("the moment of that news is whole")
	for _, event := range r.log(mark) {
		if event.Type == events.HostUnreachable {
			b.open(fmt.Sprint("http://127.0.0.1:9440/#at=", uint64(event.Sequence)))
		}
	}
	b.shows("#notices", "of that instant")
	lost()
	b.press("[")
	b.has(3, ".track.healthy")
	b.press("l")
	r.check(r.host(3).Start())
	whole()

	r.step("after a restart, the log's word for a host is not green")
	d.stop()
	b.shows("#live", "Stale")
	r.check(r.host(3).Cut())
	d = r.startDaemon(nil, "-f", folder)
	b.await("the verdict on h3", func() bool {
		if b.count("body:not(.stale) #machines tr.good[data-key^='member h3']") > 0 {
			t.Fatal("h3 is shown as healthy, and has not been observed")
		}
		return strings.Contains(b.text("#machines"), "degraded")
	})
	r.check(r.host(3).Heal())
	whole()

	r.step("a held edit names its sections, and with a token its changes")
	r.file.top = "policy: {approval: always}"
	r.expect(0, r.applyArgs("--yes"))
	r.file.top += "\nhostAliases: {registry.internal: 192.0.2.5}\ntasks: [{name: greet, run: echo hunter2}]"
	r.save()
	b.shows(".changes", "~ hostAliases\n~ tasks")
	d.stop()
	const token = "0123456789abcdef0123456789abcdef"
	tokenFile := filepath.Join(t.TempDir(), "token")
	r.check(os.WriteFile(tokenFile, []byte(token), 0o600))
	r.startDaemon(nil, "-f", folder, "--token-file", tokenFile)
	b.has(1, "#token:focus")
	b.press(token + keyEnter)
	b.shows(".changes", "registry.internal", "192.0.2.5", "tasks[greet]")
	if text := b.text("body"); strings.Contains(text, "hunter2") {
		t.Errorf("the page shows a script:\n%s", text)
	}
	b.screenshot("held", "#machines")
}

func TestSoakPageNoticesAHostThatIsLostDuringAnAction(t *testing.T) {
	r := newRig(t, 1).members(1).apply()
	r.serve()
	b := newBrowser(t, r.lab)
	b.open("http://127.0.0.1:9440")
	r.wait()
	r.file.top = "tasks: [{name: long, disruptive: false, run: touch /run/begun; sleep 120}]"
	r.save()
	r.sh(1, "until [ -e /run/begun ]; do sleep 0.1; done")
	r.check(r.host(1).Cut())
	b.within(10*time.Second, "noticing a cut cable", func() { b.shows("#machines .remarks", "unreachable") })
	b.shows("#machines .badge.busy", "task")
	b.has(0, "#machines tr.good")
}

func TestSoakPageFollowsKubernetesOnAStandby(t *testing.T) {
	c := newCluster(t, 1, newerKubernetes).give(core+", "+worker, 1)
	c.installKeepalived(1)
	c.file.settings = "virtualAddress: 10.77.0.100"
	c.useOutsideNATS()
	leader, standby := leaderFirst(c.newPeer("127.0.0.1:9441"), c.newPeer("127.0.0.1:9442"))
	leader.wait()
	b := newBrowser(t, c.lab)
	b.open("http://" + standby.listen)
	b.shows("#notices", "This daemon stands by", leader.state)
	b.shows("#glance", "Converged", "1 of 1 healthy", "Virtual address 10.77.0.100 is on h1", "Can be restored", "Up to")
	b.shows("#machines .observed", "ago")
	b.has(1, "#live.good")
	b.screenshot("standby", "footer")
	b.resize(phoneWidth)
	b.fits("#machines .state", "#feed .message")
	b.screenshot("standby-phone", "footer")
	b.resize(desktopWidth)

	c.step("a power cut shows, although the leader observes once an hour")
	c.check(c.host(1).Stop())
	b.within(10*time.Second, "noticing a power cut", func() { b.shows("#glance", "0 of 1 healthy") })

	c.step("a hung leader makes the page stale, until the standby takes over")
	c.check(leader.daemon.process.Process.Signal(syscall.SIGSTOP))
	defer leader.daemon.kill()
	b.within(5*time.Second, "noticing a hung leader", func() { b.shows("#live", "Stale") })
	b.has(1, "#live.good")
	b.has(0, ".notice")
}
