package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	xssh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/ssh"
)

// These cases hold the SSH driver to a real sshd, sudo and shells. They need no cluster, so they leave the binary out.
func everyKindOfLoginWorks(r *rig) {
	v := newSSHUser(r)
	v.sudoTakesAPasswordOnce()
	v.everyShellGivesTheSameBytes()
	v.knownHostsMayHoldAnyOneKey()
	v.everyCredentialLogsIn()
}

// sshUser logs in to h1 from this process, through a port on loopback that leads into the lab.
type sshUser struct {
	*rig
	dir  string
	port int
	pool *ssh.Pool
}

func newSSHUser(r *rig) *sshUser {
	v := &sshUser{rig: r, dir: r.t.TempDir(), pool: ssh.NewPool()}
	r.t.Cleanup(v.pool.Close)
	v.port = v.serveOn("tcp", "127.0.0.1:0", func(near net.Conn) {
		far, err := r.lab.Dial(r.t.Context(), "tcp", r.host(1).Address().String()+":22")
		if err != nil {
			return
		}
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
	}).(*net.TCPAddr).Port
	return v
}

func (v *sshUser) serveOn(network, address string, serve func(net.Conn)) net.Addr {
	listener, err := net.Listen(network, address)
	v.check(err)
	v.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { serve(conn); _ = conn.Close() }()
		}
	}()
	return listener.Addr()
}

func (v *sshUser) write(name, content string) string {
	path := filepath.Join(v.dir, name)
	v.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (v *sshUser) read(name string) string {
	content, err := os.ReadFile(filepath.Join(v.dir, name))
	v.check(err)
	return string(content)
}

func (v *sshUser) keygen(args ...string) {
	command := exec.Command("ssh-keygen", append([]string{"-q"}, args...)...)
	command.Dir = v.dir
	if output, err := command.CombinedOutput(); err != nil {
		v.t.Fatalf("ssh-keygen %q: %v\n%s", args, err, output)
	}
}

// as returns a login with the lab's key. The directives go before those that shut out this machine's own keys.
func (v *sshUser) as(user string, directives ...string) ssh.Target {
	fingerprint, err := v.host(1).Fingerprint()
	v.check(err)
	directives = append(directives, "IdentityAgent none", "GlobalKnownHostsFile none", "IdentityFile "+filepath.Join(v.dir, "absent"))
	text := strings.Join(directives, "\n")
	return ssh.Target{Address: "127.0.0.1", PinnedKey: fingerprint, Settings: config.SSH{
		User: user, Port: v.port, IdentityFile: v.lab.KeyFile(), KnownHostsFile: v.write("no-hosts", ""),
		ConfigFile: v.write("config-"+config.Digest([]byte(text)), text),
	}}
}

func (v *sshUser) addUser(name, shell, sudo string) {
	v.sh(1, fmt.Sprintf("useradd -m -s %s %s; echo '%[2]s:pa$$ w!rd' | chpasswd; echo '%[2]s %s' >/etc/sudoers.d/%[2]s", shell, name, sudo))
}

const freeSudo = "ALL=(ALL) NOPASSWD: ALL"

// works checks that odd words and every byte arrive as they are, at a root shell whose status comes back.
func (v *sshUser) works(target ssh.Target) {
	v.t.Helper()
	const words = "it's \"$HOME\" `id` !! * \\ \n end"
	var input []byte
	for b := range 256 {
		input = append(input, byte(b))
	}
	result, err := v.pool.Client(target).Run(v.t.Context(), ssh.Command{
		Script: "id -u; cat; printf %s " + shellescape.Quote(words) + " >&2; exit 42", Stdin: bytes.NewReader(input),
	})
	if err != nil || string(result.Stdout) != "0\n"+string(input) || string(result.Stderr) != words || result.Exit != 42 {
		v.t.Fatalf("as %s: %v; got %q, %q and %d", target.Settings.User, err, result.Stdout, result.Stderr, result.Exit)
	}
}

func (v *sshUser) fails(target ssh.Target, problem ssh.Problem, phrases ...string) {
	v.t.Helper()
	_, err := v.pool.Client(target).Run(v.t.Context(), ssh.Command{Script: "true"})
	if failure, ok := errors.AsType[*ssh.Error](err); !ok || failure.Problem != problem {
		v.t.Fatalf("as %s: got %v, want %s", target.Settings.User, err, problem)
	}
	v.says(err.Error(), phrases...)
}

// logged counts the lines of h1's journal that match.
func (v *sshUser) logged(pattern string) string {
	return v.sh(1, "journalctl --sync; journalctl | grep -cE "+shellescape.Quote(pattern)+" || :")
}

// configureSSHD adds lines to a host's sshd_config, and returns when they are in force.
func (r *rig) configureSSHD(host int, lines ...string) {
	r.t.Helper()
	r.sh(host, "printf '%s\\n' "+shellescape.QuoteCommand(lines)+" >>/etc/ssh/sshd_config.d/more.conf; systemctl reset-failed ssh; systemctl restart ssh")
}

func (v *sshUser) sudoTakesAPasswordOnce() {
	v.step("sudo without a password, with one, with a wrong one, and with requiretty")
	v.works(v.as("ops"))
	v.addUser("careful", "/bin/bash", "ALL=(ALL) ALL")
	target := v.as("careful")
	v.fails(target, ssh.SudoRefused, "ssh.sudoPassword")
	target.Settings.SudoPassword.File = v.write("sudo", "wrong\n")
	for range 3 {
		v.fails(target, ssh.SudoRefused, "the password is wrong")
	}
	if tries := v.logged("sudo.*authentication failure"); tries != "1" {
		v.t.Fatalf("the wrong password was tried %s times", tries)
	}
	v.write("sudo", "pa$$ w!rd\n")
	v.works(target)

	v.addUser("seated", "/bin/bash", freeSudo+"\nDefaults:seated requiretty")
	v.fails(v.as("seated"), ssh.SudoRefused, "Defaults:seated !requiretty")
}

func (v *sshUser) everyShellGivesTheSameBytes() {
	v.step("every login shell, with start-up files that print, runs commands and relays")
	v.check(v.host(1).InstallShells(v.t.Context(), v.t.Output()))
	v.configureSSHD(1, "AllowTcpForwarding no", "MaxSessions 1")
	for shell, startUp := range map[string]string{"dash": ".ssh/rc", "bash": ".bashrc", "zsh": ".zshenv", "fish": ".config/fish/config.fish", "tcsh": ".tcshrc"} {
		v.addUser(shell, "/usr/bin/"+shell, freeSudo)
		v.sh(1, fmt.Sprintf(`cd ~%s; mkdir -p "$(dirname %s)"; printf '%%s\n' 'echo welcome' "sh -c 'echo beware >&2'" >%[2]s; chown -R %[1]s .`, shell, startUp))
		conn, err := v.pool.Client(v.as(shell)).Dial(v.t.Context(), "127.0.0.1:22")
		v.check(err)
		v.works(v.as(shell))
		greeting := make([]byte, len("SSH-2.0-"))
		if _, err := io.ReadFull(conn, greeting); err != nil || string(greeting) != "SSH-2.0-" {
			v.t.Fatalf("through %s came %q: %v", shell, greeting, err)
		}
		v.check(conn.Close())
	}
	v.eventually("every relay to end", func() bool { return v.sh(1, "pgrep -c -x cat || :") == "0" })
}

func (v *sshUser) knownHostsMayHoldAnyOneKey() {
	v.step("known_hosts holds one of three keys: plain, hashed, on another port, or as a CA")
	v.sh(1, "cd /etc/ssh; ssh-keygen -q -N '' -t ecdsa -f ssh_host_ecdsa_key; ssh-keygen -q -N '' -t rsa -b 2048 -f ssh_host_rsa_key")
	keyOf := func(kind string) string { return v.sh(1, "cat /etc/ssh/ssh_host_"+kind+"_key.pub") }
	v.keygen("-N", "", "-t", "ed25519", "-f", "ca")
	v.keygen("-s", "ca", "-h", "-I", "h1", "-n", "h1", v.write("host.pub", keyOf("ecdsa")))
	v.sh(1, "echo "+shellescape.Quote(v.read("host-cert.pub"))+" >/etc/ssh/host-cert.pub")
	v.configureSSHD(1, "HostCertificate /etc/ssh/host-cert.pub")

	knowing := func(line string, directives ...string) ssh.Target {
		target := v.as("root", directives...)
		target.PinnedKey, target.Settings.KnownHostsFile = "", v.write("hosts-"+config.Digest([]byte(line)), line+"\n")
		return target
	}
	for _, kind := range []string{"ed25519", "ecdsa", "rsa"} {
		key := keyOf(kind)
		v.works(knowing("h1 "+key, "HostKeyAlias h1"))
		v.works(knowing(knownhosts.HashHostname("h1")+" "+key, "HostKeyAlias h1"))
		v.works(knowing(fmt.Sprintf("[127.0.0.1]:%d %s", v.port, key)))
	}
	v.works(knowing("@cert-authority h* "+v.read("ca.pub"), "HostKeyAlias h1"))

	const credentials = "sshd.*(Accepted|Failed|authenticating user)"
	before := v.logged(credentials)
	v.fails(knowing("h1 "+v.read("ca.pub"), "HostKeyAlias h1"), ssh.HostKeyChanged)
	v.eventually("sshd to see the client leave", func() bool { return v.logged(`sshd.*(closed|reset) by .*\[preauth\]`) != "0" })
	if after := v.logged(credentials); after != before {
		v.t.Fatalf("a host with the wrong key was sent a credential: %s lines became %s", before, after)
	}
}

func (v *sshUser) everyCredentialLogsIn() {
	v.step("an encrypted key, an agent, a certificate that is replaced, and a password both ways")
	v.addUser("guest", "/bin/sh", freeSudo)
	v.addUser("asked", "/bin/sh", freeSudo)
	v.keygen("-N", "open sesame", "-a", "1", "-t", "ed25519", "-f", "locked")
	v.keygen("-N", "", "-t", "ed25519", "-f", "certified")
	v.sh(1, fmt.Sprintf("mkdir ~guest/.ssh; echo %s >~guest/.ssh/authorized_keys; echo %s >/etc/ssh/users-ca.pub",
		shellescape.Quote(v.read("locked.pub")), shellescape.Quote(v.read("ca.pub"))))
	v.configureSSHD(1, "TrustedUserCAKeys /etc/ssh/users-ca.pub", "KbdInteractiveAuthentication yes", "Match User asked", "PasswordAuthentication no")
	with := func(user, key string, directives ...string) ssh.Target {
		target := v.as(user, directives...)
		if target.Settings.IdentityFile = ""; key != "" {
			target.Settings.IdentityFile = filepath.Join(v.dir, key)
		}
		return target
	}

	locked := with("guest", "locked")
	locked.Settings.Passphrase.File = v.write("passphrase", "open sesame\n")
	v.works(locked)

	key, err := xssh.ParseRawPrivateKeyWithPassphrase([]byte(v.read("locked")), []byte("open sesame"))
	v.check(err)
	ring := agent.NewKeyring()
	v.check(ring.Add(agent.AddedKey{PrivateKey: key}))
	socket := v.serveOn("unix", filepath.Join(v.dir, "agent"), func(conn net.Conn) { _ = agent.ServeAgent(ring, conn) })
	v.works(with("guest", "", "IdentityAgent "+socket.String()))

	v.keygen("-s", "ca", "-I", "old", "-n", "guest", "-V", "-2h:-1h", "certified.pub")
	v.fails(with("guest", "certified"), ssh.LoginRefused)
	v.keygen("-s", "ca", "-I", "new", "-n", "guest", "-V", "-1m:+1h", "certified.pub")
	v.works(with("guest", "certified"))

	for user, method := range map[string]string{"guest": "password", "asked": "keyboard-interactive"} {
		target := with(user, "")
		target.Settings.Password.File = v.write("password", "pa$$ w!rd\n")
		if v.works(target); v.logged("Accepted "+method+".* for "+user) != "1" {
			v.t.Fatalf("%s did not log in by %s", user, method)
		}
	}
}
