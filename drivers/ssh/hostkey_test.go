package ssh

import (
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/reckon/reckon/config"
)

func knownHost(address string, key ssh.Signer) string {
	return knownhosts.Normalize(address) + " " + public(key)
}

func TestHostKeyIsJudgedBeforeAnyCredentialIsSent(t *testing.T) {
	edKey, ecKey, rsaKey := newKey(t, ssh.KeyAlgoED25519), newKey(t, ssh.KeyAlgoECDSA256), newKey(t, ssh.KeyAlgoRSA)
	other, ca := newKey(t, ssh.KeyAlgoED25519), newKey(t, ssh.KeyAlgoED25519)
	hostKeys := []ssh.Signer{edKey.Signer, ecKey.Signer, rsaKey.Signer, ca.certify(t, ecKey, ssh.HostCert, "127.0.0.1")}

	for name, test := range map[string]struct {
		knownHosts string // in which HOST and HASH stand for the server
		pin        ssh.Signer
		acceptNew  bool
		problem    Problem
		shown, was ssh.Signer
	}{
		"listed with Ed25519":        {knownHosts: "HOST " + public(edKey), shown: edKey},
		"listed with ECDSA":          {knownHosts: "HOST " + public(ecKey), shown: ecKey},
		"hashed, with RSA":           {knownHosts: "HASH " + public(rsaKey), shown: rsaKey},
		"certified by a CA":          {knownHosts: "@cert-authority * " + public(ca), shown: ecKey},
		"listed beside a wrong CA":   {knownHosts: "@cert-authority HOST " + public(other) + "HOST " + public(ecKey), shown: ecKey},
		"pinned":                     {pin: edKey, shown: edKey},
		"pinned with another type":   {pin: rsaKey, shown: rsaKey},
		"pinned over a stale entry":  {knownHosts: "HOST " + public(other), pin: edKey, shown: edKey},
		"listed despite a stale pin": {knownHosts: "HOST " + public(edKey), pin: other, shown: edKey},
		"new, and accepted":          {acceptNew: true, shown: edKey},
		"new":                        {problem: HostKeyUnknown, shown: edKey},
		"not certified by its CA":    {knownHosts: "@cert-authority HOST " + public(other), acceptNew: true, problem: HostKeyUnknown, shown: ecKey},
		"differs from the entry":     {knownHosts: "HOST " + public(other), acceptNew: true, problem: HostKeyChanged, shown: edKey, was: other},
		"differs from the pin":       {pin: other, acceptNew: true, problem: HostKeyChanged, shown: edKey, was: other},
		"pinned but revoked":         {knownHosts: "@revoked * " + public(edKey), pin: edKey, problem: HostKeyChanged, shown: edKey},
		"certified by a revoked CA":  {knownHosts: "@cert-authority HOST " + public(ca) + "@revoked * " + public(ca), pin: ecKey, problem: HostKeyChanged, shown: ecKey},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			s := f.server(func(s *server) { s.hostKeys = hostKeys })
			host := knownhosts.Normalize(s.address())
			f.write(".ssh/known_hosts", strings.NewReplacer("HOST ", host+" ", "HASH ", knownhosts.HashHostname(host)+" ").Replace(test.knownHosts))
			target := s.target()
			target.PinnedKey = fingerprintIfAny(test.pin)
			if test.acceptNew {
				target.Settings.HostKeys = config.HostKeysAcceptNew
			}

			if test.problem == "" {
				f.works(target)
				equal(t, "HostKey", f.pool.Client(target).HostKey(), fingerprint(test.shown))
				return
			}
			failure := f.fails(target, test.problem)
			equal(t, "OfferedKey", failure.OfferedKey, fingerprint(test.shown))
			if was := fingerprintIfAny(test.was); !strings.Contains(failure.Message, was) {
				t.Errorf("%q does not name the known key %s", failure.Message, was)
			}
			equal(t, "login requests", s.offers.Load(), 0)

			if failure.Fix == "" {
				target.PinnedKey = failure.OfferedKey
				f.works(target)
			}
		})
	}
}

func fingerprintIfAny(signer ssh.Signer) string {
	if signer == nil {
		return ""
	}
	return fingerprint(signer)
}

func TestHostKeyAliasIsLookedUpInTheNamedFile(t *testing.T) {
	f := newFixture(t)
	s := f.server()
	target := s.target()
	target.PinnedKey = ""
	target.Settings.ConfigFile = f.write("config", "HostKeyAlias db")
	target.Settings.KnownHostsFile = f.write("hosts", "db "+public(s.hostKeys[0]))
	f.works(target)
}
