package e2e

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"testing"

	"al.essio.dev/pkg/shellescape"
)

// service is reckon's deb on the lab's last host, with an operator who has sudo there.
type service struct {
	*rig
	on int
}

const (
	serviceFile = "/etc/reckon/clusters/test.yaml"
	// The key's passphrase has what a shell, or systemd, would expand.
	servicePassphrase = `a $ecret\n %i`
)

// root runs a script on the service's host.
func (s service) root(script string) string {
	s.t.Helper()
	return s.sh(s.on, script)
}

// sudo runs reckon as the operator would.
func (s service) sudo(args ...string) string {
	s.t.Helper()
	return s.root("runuser -l ops -c " + shellescape.Quote("sudo reckon "+shellescape.QuoteCommand(args)))
}

func (s service) send(path string, content []byte) {
	s.t.Helper()
	command := s.host(s.on).Command(s.t.Context(), fmt.Sprintf(`umask 077; mkdir -p %s; cat >%s.new; mv %[2]s.new %[2]s`, filepath.Dir(path), path))
	command.Stdin = bytes.NewReader(content)
	if got := finish(command); got.status != 0 {
		s.t.Fatalf("write %s: %s", path, got.all())
	}
}

func (s service) describe(etcd string) {
	s.t.Helper()
	s.send(serviceFile, fmt.Appendf(nil, `apiVersion: reckon/v1
name: test
ssh: {user: ops, identityFile: ~/.ssh/cluster, passphrase: {env: PASSPHRASE}}
artifacts: {mirror: /opt/mirror}
etcd: {version: %s, %s}
nodes:
  - {name: "h[1:3]", address: "10.77.0.[11:13]", roles: [etcd]}
`, etcdVersion, etcd))
}

func (s service) converges() {
	s.t.Helper()
	s.sudo("wait", "-f", serviceFile, "--timeout", patience.String())
}

// run identifies the daemon's process, which must be running.
func (s service) run() string {
	s.t.Helper()
	return s.root("systemctl is-active --quiet reckon; systemctl show reckon --value -p InvocationID")
}

// repairs stops a member behind the daemon's back, which no command then starts.
func (s service) repairs(host int) {
	s.t.Helper()
	s.sh(host, "systemctl stop etcd")
	s.converges()
	s.runs(host)
}

func newService(t *testing.T) service {
	s := service{newRig(t, 4), 4}
	t.Cleanup(func() {
		if t.Failed() {
			journal := finish(s.host(s.on).Command(context.Background(), "journalctl -u reckon -o cat; reckon status"))
			t.Logf("the service's journal and status:\n%s", journal.all())
		}
	})
	s.send("/root/reckon.deb", s.content(released(t, "*.deb")))
	s.send("/root/.ssh/cluster", s.content(s.lab.KeyFile()))
	s.send("/root/.ssh/known_hosts", s.content(s.lab.KnownHostsFile()))
	s.root("ssh-keygen -q -p -a 1 -f ~/.ssh/cluster -N " + shellescape.Quote(servicePassphrase))
	folder := "/github.com/etcd-io/etcd/releases/download/v" + etcdVersion + "/"
	for _, name := range s.filesIn(s.file.mirror + folder) {
		s.send("/opt/mirror"+folder+name, s.content(s.file.mirror+folder+name))
	}
	return s
}

func TestSoakDebKeepsAClusterThroughAReboot(t *testing.T) {
	s := newService(t)

	s.step("the package starts a sandboxed daemon, with nothing to keep")
	s.root("dpkg -i /root/reckon.deb; systemctl is-enabled reckon; curl -fsS http://127.0.0.1:9440/readyz")
	s.says(s.sudo("version"), releaseVersion)
	s.says(s.root("! reckon status 2>&1"), "there is no cluster", "/etc/reckon/clusters")
	s.root(`cd /usr/share; ls man/man1/reckon-status.1.gz zsh/vendor-completions/_reckon fish/vendor_completions.d/reckon.fish
		bash -ec '. bash-completion/completions/reckon; complete -p reckon'`)
	if complaints := s.root("systemd-analyze verify --man=no reckon.service 2>&1"); complaints != "" {
		t.Errorf("systemd-analyze verify says:\n%s", complaints)
	}
	s.root("systemd-analyze security --threshold=20 reckon.service >&2") // an exposure of 2.0, of 10
	const inside = "pid=$(systemctl show reckon --value -p MainPID); "
	s.says(s.root(inside+"cat /proc/$pid/status"), "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2")
	writable := s.root(inside + `for path in /etc /etc/reckon /etc/reckon/clusters /root/.ssh /usr/bin /tmp /var/lib /var/lib/reckon; do
		! test -w /proc/$pid/root$path || echo $path; done`)
	if writable != "/var/lib/reckon" {
		t.Errorf("the daemon can write to:\n%s", writable)
	}

	s.step("it builds a cluster with root's key and known_hosts, and the service's secrets and settings")
	s.root("printf %s " + shellescape.Quote("PASSPHRASE="+servicePassphrase) + ` >>/etc/reckon/environment
		printf 'look-interval: 1s\nkey-file: /srv/reckon.key\n' >>/etc/reckon/settings.yaml
		systemctl restart reckon`)
	s.describe("backup: {to: /var/backups/reckon}")
	s.converges()
	s.says(s.sudo("status"), "test  revision 1  converged", "can lose 1 more")
	s.root("test -s /srv/reckon.key; test ! -e /var/lib/reckon/reckon.key")
	s.sudo("plan", "-f", serviceFile, "--exit-code")
	s.says(s.root("! runuser -l ops -c 'reckon status' 2>&1"), "use sudo")

	s.step("a reload takes the file, and keeps the process")
	before := s.run()
	s.describe("backup: {to: /srv/backups}")
	s.root("systemctl reload reckon")
	s.converges()
	if s.run() != before {
		t.Fatal("the reload restarted the daemon")
	}

	s.step("it goes on after a reboot")
	members := s.runs(1, 2, 3)
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	boot := s.root(bootID + "; systemd-run --quiet --on-active=100ms --timer-property=AccuracySec=1ms systemctl reboot")
	s.eventually("the host to be back", func() bool {
		now, err := s.host(s.on).Run(t.Context(), "systemctl is-active --quiet reckon; test ! -e /run/nologin; "+bootID)
		return err == nil && now != boot
	})
	s.converges()
	s.sameRuns(members, 1, 2, 3)
	s.says(s.sudo("status"), "test  revision 2  converged")
	s.repairs(1)
	s.sharesItsWorkWithCommands()
	s.outlivesItsPackage()
}

func (s service) sharesItsWorkWithCommands() {
	s.step("it backs up to a folder, and restores what a command hands it")
	s.sudo("backup", "now")
	s.root("ls /srv/backups/test-*")
	s.sudo("restore", "latest", "--yes")

	s.step("a command works without the daemon, which goes on from there")
	s.root("systemctl stop reckon")
	s.sudo("backup", "now")
	s.root("systemctl start reckon")
	s.sudo("backup", "now")
}

func (s service) outlivesItsPackage() {
	s.step("an upgrade restarts the daemon on the new binary, unless it was stopped")
	const kept = "sha256sum /srv/reckon.key " + serviceFile + " /var/lib/reckon/operator.password /srv/backups/test-*"
	before, files := s.run(), s.root(kept)
	s.root(`cd /root; dpkg-deb -R reckon.deb next; sed -i 's/^Version: .*/Version: 1.2.0-1/' next/DEBIAN/control
		dpkg-deb -Znone -b next; dpkg -i next.deb; grep -q ^PASSPHRASE= /etc/reckon/environment`)
	if s.run() == before {
		s.t.Fatal("the old binary is still running")
	}
	s.converges()
	s.root("systemctl stop reckon; dpkg -i /root/next.deb; ! systemctl is-active reckon")

	s.step("a removal stops it, and a new installation starts it")
	members := s.runs(1, 2, 3)
	s.root("systemctl start reckon; dpkg -r reckon; test ! -e /usr/bin/reckon; ! pgrep -x reckon")
	s.root("dpkg -i /root/next.deb")
	s.run()

	s.step("a purge leaves the log, the key, the file and the backups, and they still serve")
	s.says(s.root("cp /etc/reckon/settings.yaml /etc/reckon/environment /root; dpkg -P reckon"), "/var/lib/reckon")
	s.root(`test ! -e /etc/reckon/environment; test ! -L /etc/systemd/system/multi-user.target.wants/reckon.service; ! pgrep -x reckon`)
	if now := s.root(kept); now != files {
		s.t.Fatalf("there was:\n%s\nand there is:\n%s", files, now)
	}
	s.root("cd /root; dpkg -i next.deb; cp settings.yaml environment /etc/reckon; systemctl restart reckon; systemctl is-enabled reckon")
	s.converges()
	s.says(s.sudo("status"), "test  revision 2  converged")
	s.sudo("log", "verify")
	s.sameRuns(members, 1, 2, 3)
}
