package ssh

import (
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/reckon/reckon/config"
)

// agent starts an empty agent and makes it the operator's.
func (f *fixture) agent() agent.Agent {
	f.Helper()
	dir, err := os.MkdirTemp("", "agent") // a test's own folder can be too long for a socket
	check(f.T, err)
	socket := filepath.Join(dir, "socket")
	listener, err := new(net.ListenConfig).Listen(f.Context(), "unix", socket)
	check(f.T, err)
	f.Cleanup(func() {
		_ = listener.Close()
		_ = os.Remove(dir)
	})
	f.Setenv("SSH_AUTH_SOCK", socket)
	keys := agent.NewKeyring()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = agent.ServeAgent(keys, conn)
			_ = conn.Close()
		}
	}()
	return keys
}

func TestRefusedLoginIsNotRepeatedUntilTheKeysChangeOrRetry(t *testing.T) {
	for name, provide := range map[string]func(*fixture, agent.Agent, key){
		"on disk":      func(f *fixture, _ agent.Agent, k key) { f.write(".ssh/id_ed25519", k.pem(f.T, "")) },
		"in the agent": func(f *fixture, a agent.Agent, k key) { check(f.T, a.Add(agent.AddedKey{PrivateKey: k.private})) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			keys, right := f.agent(), newKey(t, ssh.KeyAlgoED25519)
			s := f.server(func(s *server) { s.allow(right) })
			first := f.fails(s.target(), LoginRefused, "ops", "id_ed25519")
			equal(t, "second error", f.fails(s.target(), LoginRefused), first)
			equal(t, "dials", s.dials.Load(), 1)

			f.pool.Retry()
			equal(t, "message after Retry", f.fails(s.target(), LoginRefused).Message, first.Message)
			equal(t, "dials after Retry", s.dials.Load(), 2)

			provide(f, keys, right)
			f.works(s.target())
		})
	}
}

func TestBootingHostIsTriedAgain(t *testing.T) {
	f := newFixture(t)
	s := f.server(func(s *server) {
		s.allow()
		s.auth.BannerCallback = func(ssh.ConnMetadata) string {
			return "System is booting up. Unprivileged users are not permitted to log in yet."
		}
	})
	f.fails(s.target(), Unreachable)
	f.fails(s.target(), Unreachable)
	equal(t, "dials", s.dials.Load(), 2)
}

func TestEncryptedKeyOpensWithItsPassphraseOrThroughTheAgent(t *testing.T) {
	f := newFixture(t)
	locked := newKey(t, ssh.KeyAlgoECDSA256)
	target := f.server(func(s *server) { s.allow(locked) }).target()
	target.Settings.IdentityFile = f.write("locked", locked.pem(t, "sesame"))
	f.fails(target, BadSettings, "ssh.passphrase is not set")

	withPassphrase := target
	withPassphrase.Settings.Passphrase = f.secret("passphrase", "barley")
	f.fails(withPassphrase, BadSettings, "does not open it")
	f.secret("passphrase", "sesame")
	f.works(withPassphrase)

	check(t, f.agent().Add(agent.AddedKey{PrivateKey: locked.private}))
	f.works(target)
}

func TestIdentitiesOnlyKeepsTheAgentsOtherKeysBack(t *testing.T) {
	f := newFixture(t)
	inAgent := newKey(t, ssh.KeyAlgoED25519)
	check(t, f.agent().Add(agent.AddedKey{PrivateKey: inAgent.private}))
	target := f.server(func(s *server) { s.allow(inAgent) }).target()
	f.write(".ssh/config", "IdentitiesOnly yes")
	f.fails(target, LoginRefused)
	f.write(".ssh/config", "IdentitiesOnly yes\nIdentityFile "+f.write("half.pub", public(inAgent)))
	f.works(target)
}

func TestUserCertificateReplacedOnDiskIsUsed(t *testing.T) {
	for _, file := range []string{".ssh/id_ed25519-cert.pub", "named-cert.pub"} {
		t.Run(file, func(t *testing.T) {
			f := newFixture(t)
			ca := newKey(t, ssh.KeyAlgoED25519)
			checker := ssh.CertChecker{IsUserAuthority: func(key ssh.PublicKey) bool { return sameKey(key, ca.PublicKey()) }}
			target := f.server(func(s *server) { s.auth.PublicKeyCallback = checker.Authenticate }).target()
			f.write(".ssh/config", "CertificateFile ~/named-cert.pub")
			f.write(file, public(ca.certify(t, f.key, ssh.UserCert, "someone-else")))
			f.fails(target, LoginRefused)
			f.write(file, public(ca.certify(t, f.key, ssh.UserCert, "ops")))
			f.works(target)
		})
	}
}

func TestWrongPasswordIsSentOnceWhicheverMethodsTakeIt(t *testing.T) {
	for name, methods := range map[string]struct{ plain, interactive bool }{
		"password": {plain: true}, "keyboard-interactive": {interactive: true}, "both": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			var tries atomic.Int32
			judge := func(password string) (*ssh.Permissions, error) {
				tries.Add(1)
				return verdict(password == "right")
			}
			target := f.server(func(s *server) {
				s.allow()
				if methods.plain {
					s.auth.PasswordCallback = func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) { return judge(string(password)) }
				}
				if methods.interactive {
					s.auth.KeyboardInteractiveCallback = func(_ ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
						answers, err := ask("", "", []string{"Password: "}, []bool{false})
						if err != nil {
							return nil, err
						}
						return judge(answers[0])
					}
				}
			}).target()
			target.Settings.Password = f.secret("password", "wrong")
			f.fails(target, LoginRefused, "the password")
			f.fails(target, LoginRefused)
			equal(t, "tries", tries.Load(), 1)
			f.secret("password", "right")
			f.works(target)
		})
	}
}

func TestBadSettingsAreNamedWithoutDialling(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	missing := filepath.Join(f.home, "missing")
	for want, settings := range map[string]config.SSH{
		"ssh.identityFile":   {IdentityFile: missing},
		"not a private key":  {IdentityFile: f.write("notes", "not a key")},
		"ssh.configFile":     {ConfigFile: missing},
		"ssh.knownHostsFile": {KnownHostsFile: f.write("hosts", "nonsense")},
		"ssh.password":       {Password: config.Secret{Env: "RECKON_TEST_UNSET"}},
		"ssh.sudoPassword":   {SudoPassword: config.Secret{File: missing}},
		"ssh.proxyJump":      {ProxyJump: "user@"},
		"form a loop":        {ConfigFile: f.write("loop", "ProxyJump "+s.address())},
	} {
		settings.Port = s.port
		f.fails(Target{Address: "127.0.0.1", Settings: settings}, BadSettings, want)
	}
	equal(t, "dials", s.dials.Load(), 0)
}

func TestKeyAndPassphraseMayHaveAByteOrderMark(t *testing.T) {
	f := newFixture(t)
	locked := newKey(t, ssh.KeyAlgoECDSA256)
	target := f.server(func(s *server) { s.allow(locked) }).target()
	target.Settings.IdentityFile = f.write("locked", "\ufeff"+locked.pem(t, "sesame"))
	target.Settings.Passphrase = f.secret("passphrase", "\ufeffsesame")
	f.works(target)
}
