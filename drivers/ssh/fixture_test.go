package ssh

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/reckon/reckon/config"
)

// fixture is an operator's machine: a home folder with a default key, and a pool.
type fixture struct {
	*testing.T
	home string
	key  key
	pool *Pool
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{T: t, home: t.TempDir(), key: newKey(t, ssh.KeyAlgoED25519), pool: NewPool()}
	t.Setenv("HOME", f.home)
	t.Setenv("SSH_AUTH_SOCK", "")
	t.Cleanup(f.pool.Close)
	f.write(".ssh/id_ed25519", f.key.pem(t, ""))
	return f
}

// server starts a server that takes the default key, after any changes to it.
func (f *fixture) server(changes ...func(*server)) *server {
	f.Helper()
	s := &server{shell: "/bin/sh", hostKeys: []ssh.Signer{newKey(f.T, ssh.KeyAlgoED25519)}}
	s.allow(f.key)
	for _, change := range changes {
		change(s)
	}
	s.start(f.T)
	return s
}

// target returns the server as a target with its first key pinned.
func (s *server) target() Target {
	return Target{Address: "127.0.0.1", Settings: config.SSH{User: "ops", Port: s.port}, PinnedKey: fingerprint(s.hostKeys[0])}
}

func (f *fixture) write(name, content string) (path string) {
	f.Helper()
	path = filepath.Join(f.home, name)
	check(f.T, os.MkdirAll(filepath.Dir(path), 0o700))
	check(f.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (f *fixture) secret(name, value string) config.Secret {
	return config.Secret{File: f.write(name, value+"\n")}
}

func (f *fixture) run(target Target, command Command) Result {
	f.Helper()
	result, err := f.pool.Client(target).Run(f.Context(), command)
	check(f.T, err)
	return result
}

func (f *fixture) works(target Target) {
	f.Helper()
	equal(f.T, "output", string(f.run(target, Command{Script: "echo hello"}).Stdout), "hello\n")
}

// fails runs a command that must fail before its script is sent.
func (f *fixture) fails(target Target, problem Problem, words ...string) Error {
	f.Helper()
	_, err := f.pool.Client(target).Run(f.Context(), Command{Script: "true"})
	failure := wantProblem(f.T, err, problem, words...)
	equal(f.T, "Sent", failure.Sent, false)
	return failure
}

func wantProblem(t *testing.T, err error, problem Problem, words ...string) Error {
	t.Helper()
	failure, ok := errors.AsType[*Error](err)
	if !ok || failure.Problem != problem {
		t.Fatalf("got %#v, want %s", err, problem)
	}
	for _, word := range words {
		if !strings.Contains(failure.Error(), word) {
			t.Errorf("%q does not say %q", failure, word)
		}
	}
	return *failure
}

type key struct {
	ssh.Signer
	private crypto.Signer
}

func newKey(t *testing.T, keyType string) key {
	t.Helper()
	var private crypto.Signer
	var err error
	switch keyType {
	case ssh.KeyAlgoRSA:
		private, err = rsa.GenerateKey(rand.Reader, 2048)
	case ssh.KeyAlgoECDSA256:
		private, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	default:
		_, private, err = ed25519.GenerateKey(rand.Reader)
	}
	check(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	check(t, err)
	return key{signer, private}
}

func (k key) pem(t *testing.T, passphrase string) string {
	t.Helper()
	block, err := ssh.MarshalPrivateKey(k.private, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(k.private, "", []byte(passphrase))
	}
	check(t, err)
	return string(pem.EncodeToMemory(block))
}

// certify returns the subject's key with a certificate from this one.
func (k key) certify(t *testing.T, subject key, certType uint32, principal string) ssh.Signer {
	t.Helper()
	certificate := &ssh.Certificate{Key: subject.PublicKey(), CertType: certType, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
	check(t, certificate.SignCert(rand.Reader, k.Signer))
	signer, err := ssh.NewCertSigner(certificate, subject.Signer)
	check(t, err)
	return signer
}

func public(signer ssh.Signer) string { return string(ssh.MarshalAuthorizedKey(signer.PublicKey())) }

func fingerprint(signer ssh.Signer) string {
	return ssh.FingerprintSHA256(plainKey(signer.PublicKey()))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
