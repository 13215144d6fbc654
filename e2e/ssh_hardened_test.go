package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reckon/reckon/events"
)

// behindJumpHost hardens every other host, and leaves the jump host as the only way to its sshd.
func (r *rig) behindJumpHost(jump int) {
	r.t.Helper()
	r.configureSSHD(jump, "MaxStartups 3", "MaxSessions 1")
	for i := 1; i <= len(r.lab.Hosts()); i++ {
		if i != jump {
			r.sh(i, "sed -i /^Subsystem/d /etc/ssh/sshd_config")
			r.configureSSHD(i, "MaxStartups 3", "MaxSessions 1", "AllowTcpForwarding no", "AllowUsers ops@"+r.host(jump).Address().String())
		}
	}
	// As an operator would have it, in OpenSSH's own configuration.
	folder := filepath.Join(filepath.Dir(r.path), ".ssh")
	r.check(os.Mkdir(folder, 0o700))
	r.check(os.WriteFile(filepath.Join(folder, "config"), []byte("Include site\nHost 10.77.*\n  ProxyJump gate\n"), 0o600))
	r.check(os.WriteFile(filepath.Join(folder, "site"), fmt.Appendf(nil, "Host gate\n  HostName %s\n  User root\n", r.host(jump).Address()), 0o600))
}

// overOneLogin checks that the work logs in to the jump host once.
func (r *rig) overOneLogin(jump int, work func()) {
	r.t.Helper()
	before, _ := r.sshUse(jump)
	work()
	if after, _ := r.sshUse(jump); after != before+1 {
		r.t.Fatalf("there were %d logins to the jump host", after-before)
	}
}

// forget takes hosts out of the operator's known_hosts.
func (r *rig) forget(hosts ...int) {
	known, err := os.ReadFile(r.lab.KnownHostsFile())
	r.check(err)
	lines := slices.DeleteFunc(strings.SplitAfter(string(known), "\n"), func(line string) bool {
		return slices.ContainsFunc(hosts, func(i int) bool { return strings.HasPrefix(line, r.host(i).Address().String()+" ") })
	})
	r.file.knownHosts = filepath.Join(filepath.Dir(r.path), "known_hosts")
	r.check(os.WriteFile(r.file.knownHosts, []byte(strings.Join(lines, "")), 0o600))
}

func hardenedHostsBehindAJumpHostBecomeACluster(r *rig) {
	const jump = 4
	r.behindJumpHost(jump)
	for i, umask := range []string{"000", "077"} {
		r.sh(i+1, fmt.Sprintf(`printf 'Defaults umask=%s, umask_override, secure_path="/usr/bin:/bin"\n' >/etc/sudoers.d/odd; sed -i '1i umask %[1]s' ~ops/.bashrc
			for folder in /tmp /var/tmp /dev/shm /home /root; do mount --bind $folder $folder; mount -o remount,bind,noexec $folder; done`, umask))
	}
	// Each file is hashed as soon as it has arrived, before it is given its mode.
	r.sh(1, `printf '#!/bin/sh\ncase $(readlink /proc/$$/fd/0) in *.key.*) stat -L -c %%a /proc/$$/fd/0 >>/run/key-modes ;; esac\nexec /usr/bin/sha256sum "$@"\n' >/usr/local/bin/sha256sum
		chmod 755 /usr/local/bin/sha256sum`)

	r.step("on a terminal, unknown keys are shown and asked about once")
	const odd = `it's "$HOME" !! * \ ; %h`
	r.file.etcd = fmt.Sprintf("args: {host-whitelist: %q}", "*,"+odd)
	r.members(1, 2).forget(1, 2, 3)
	output, _ := r.onTerminal("n\nn", r.applyArgs()...)
	r.says(output, "Trust these keys?", "HostKeyUnknown", "nothing was changed")
	if logins, _ := r.sshUse(1); logins != 0 {
		r.t.Fatal("a host whose key was declined was logged in to")
	}
	output, status := r.onTerminal("y\ny", r.applyArgs()...)
	question := strings.Split(output, "Trust these keys?")
	if status != 0 || len(question) != 2 {
		r.t.Fatalf("apply ended with %d:\n%s", status, output)
	}
	for i := 1; i <= 2; i++ {
		fingerprint, err := r.host(i).Fingerprint()
		r.check(err)
		r.says(question[0], fingerprint)
	}

	r.step("a key that differs from the known one is not offered")
	known, err := os.ReadFile(r.file.knownHosts)
	r.check(err)
	wrong := fmt.Appendf(known, "%s %s\n", r.host(3).Address(), r.sh(1, "cat /etc/ssh/ssh_host_ed25519_key.pub"))
	r.check(os.WriteFile(r.file.knownHosts, wrong, 0o600))
	output, _ = r.onTerminal("n", r.members(1, 2, 3).applyArgs()...)
	if r.says(output, "HostKeyChanged"); strings.Contains(output, "Trust these keys?") {
		r.t.Fatalf("it was offered:\n%s", output)
	}
	r.forget(1, 2)

	r.step("a member joins, over one login to the jump host")
	r.overOneLogin(jump, func() { r.apply() })
	r.healthy(1, 2, 3)
	r.says(r.sh(1, `tr '\0' '\n' </proc/"$(pgrep -x etcd)"/cmdline`)+"\n", "\n--host-whitelist=*,"+odd+"\n")
	if r.lastOf(events.HostUnreachable) != 0 {
		r.t.Fatal("a host was taken for dead")
	}

	r.step("the files and modes are those of an ordinary host, and no key was ever open to others")
	const files = `find /etc/etcd /usr/local/bin/etcd* /etc/systemd/system/etcd* /var/lib/reckon-host/claim* -printf '%p %m %u %g\n' | sort; stat -c '%n %a %U' /var/lib/reckon-host /var/lib/etcd`
	for i := 1; i <= 2; i++ {
		if got, want := r.sh(i, files), r.sh(3, files); got != want {
			r.t.Fatalf("h%d has:\n%s\nand h3:\n%s", i, got, want)
		}
	}
	if modes := r.sh(1, "sort -u /run/key-modes"); modes != "600" {
		r.t.Fatalf("keys arrived with the modes %q", modes)
	}

	r.step("a banner, start-up files that print and another language change no fact")
	r.apply()
	env, mark := r.at(r.env(), 3), r.mark()
	// Nor does what etcd finishes some seconds after a join.
	r.eventually("the joiner's data to reach its format", func() bool {
		return strings.Contains(r.etcdctl(env, "endpoint", "status", "-w", "json"), `"storageVersion":"3.6.0"`)
	})
	r.sh(3, `cp -r /usr/lib/locale/C.utf8 /usr/lib/locale/de_DE.utf8; printf 'LANG=de_DE.UTF-8\nLC_ALL=de_DE.UTF-8\n' >>/etc/environment
		sed -i '1i echo claim other 1 2 3; echo arch vax >&2; printf unfinished' ~ops/.bashrc; echo 'Unbefugten ist der Zutritt verboten' >/etc/banner`)
	r.configureSSHD(3, "Banner /etc/banner")
	r.says(r.sh(3, "set -a; . /etc/environment; sudo stat /absent 2>&1 || :"), "fehlgeschlagen")
	if appended := r.apply().log(mark); len(appended) > 0 {
		r.t.Fatalf("%d events were appended, the first a %s", len(appended), appended[0].Type)
	}
}

// So many nodes would not fit on one machine, so all are observed, and the most that etcd can use are built.
func TestSoakFiftyHardenedHostsShareOneLoginToAJumpHost(t *testing.T) {
	const jump = 51
	c := newCluster(t, jump, newerKubernetes).give(core, 1, 2, 3)
	for i := 4; i < jump; i++ {
		c.give(worker, i)
	}
	c.behindJumpHost(jump)
	c.overOneLogin(jump, func() { c.expect(3, []string{"plan", "-f", c.save().path, "--exit-code"}, "h50 ") })

	c.file.kubernetes = ""
	c.overOneLogin(jump, func() { c.members(1, 2, 3, 4, 5, 6, 7, 8, 9).apply() })
	if c.healthy(1, 2, 3, 4, 5, 6, 7, 8, 9); c.lastOf(events.HostUnreachable) != 0 {
		t.Fatal("a host was taken for dead")
	}
}
