package ssh

import (
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/reckon/reckon/config"
)

// hasRootKey takes the key that must give root, or else the reason why none does.
func (f *fixture) hasRootKey(target Target, want ssh.Signer, why string) {
	f.Helper()
	got, err := f.pool.Client(target).RootKey(f.Context())
	if want != nil {
		check(f.T, err)
		equal(f.T, "key", got.Public+"\n", public(want))
	} else if !errors.As(err, new(*NoRootKeyError)) || !strings.Contains(err.Error(), why) {
		f.Errorf("got %+v and %v, want no key, because of %q", got, err, why)
	}
}

func TestRootKeyIsTheFileThatTheHostTook(t *testing.T) {
	f := newFixture(t)
	second := newKey(t, ssh.KeyAlgoRSA)
	f.write(".ssh/id_rsa", second.pem(t, "sesame"))
	check(t, f.agent().Add(agent.AddedKey{PrivateKey: second.private}))
	f.hasRootKey(f.server().target(), f.key, "")
	f.hasRootKey(f.server(func(s *server) { s.allow(second) }).target(), second, "")
}

func TestKeyThatTakesMoreToGiveRootIsNoRootKey(t *testing.T) {
	f := newFixture(t)
	other := newKey(t, ssh.KeyAlgoED25519)
	check(t, f.agent().Add(agent.AddedKey{PrivateKey: other.private}))
	byPassword := func(ssh.ConnMetadata, []byte) (*ssh.Permissions, error) { return verdict(true) }
	thenBy := func(next ssh.ServerAuthCallbacks) func(*server) {
		return func(s *server) {
			s.auth.PublicKeyCallback = func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) {
				return nil, &ssh.PartialSuccessError{Next: next}
			}
		}
	}
	gate := newKey(t, ssh.KeyAlgoECDSA256)
	f.write(".ssh/id_ecdsa", gate.pem(t, ""))
	jump := f.server(func(s *server) { s.allow(gate) })
	f.write(".ssh/known_hosts", knownHost(jump.address(), jump.hostKeys[0]))
	certified := f.write("certified", f.key.pem(t, ""))
	f.write(filepath.Base(certified)+"-cert.pub", public(other.certify(t, f.key, ssh.UserCert, "ops")))
	checker := ssh.CertChecker{IsUserAuthority: func(ssh.PublicKey) bool { return true }}
	password := f.secret("password", "sesame")

	for _, c := range []struct {
		why      string
		server   func(*server)
		settings config.SSH
	}{
		{"only the agent has", func(s *server) { s.allow(other) }, config.SSH{}},
		{"only the agent has", func(s *server) { s.allow(other) }, config.SSH{IdentityFile: f.write("half.pub", public(other))}},
		{"a password", func(s *server) { s.allow(); s.auth.PasswordCallback = byPassword }, config.SSH{Password: password}},
		{"a password", thenBy(ssh.ServerAuthCallbacks{PasswordCallback: byPassword}), config.SSH{Password: password}},
		{"more than one key", thenBy(ssh.ServerAuthCallbacks{PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return verdict(true) }}), config.SSH{}},
		{"a certificate", func(s *server) { s.auth.PublicKeyCallback = checker.Authenticate }, config.SSH{IdentityFile: certified}},
		{"ssh.sudoPassword", func(*server) {}, config.SSH{SudoPassword: password}},
		{"the jump host", func(*server) {}, config.SSH{ProxyJump: jump.address(), ConfigFile: f.write("config", "IdentityAgent none")}},
	} {
		s := f.server(c.server)
		target := s.target()
		c.settings.User, c.settings.Port = "ops", s.port
		target.Settings = c.settings
		f.hasRootKey(target, nil, c.why)
		equal(t, "dials with "+c.why, s.dials.Load(), 1)
	}
}

func TestRootKeyIsNotThatOfAConnectionWhichHasOutlivedIt(t *testing.T) {
	f := newFixture(t)
	var authorized atomic.Pointer[key]
	authorized.Store(&f.key)
	target := f.server(func(s *server) {
		s.auth.PublicKeyCallback = func(_ ssh.ConnMetadata, offered ssh.PublicKey) (*ssh.Permissions, error) {
			return verdict(sameKey(offered, authorized.Load().PublicKey()))
		}
	}).target()
	first := f.key.pem(t, "")
	f.write(".ssh/id_ed25519", first)
	f.works(target)
	next := newKey(t, ssh.KeyAlgoED25519)
	authorized.Store(&next)
	f.write(".ssh/id_ed25519", next.pem(t, ""))
	f.hasRootKey(target, next, "")

	f.write(".ssh/id_ed25519", first)
	f.hasRootKey(target, f.key, "")
	f.pool.limits.recent = 0
	f.hasRootKey(target, nil, "a new login fails")
}
