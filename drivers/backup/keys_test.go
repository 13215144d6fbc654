package backup

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"
)

func publicOf(t *testing.T, private crypto.Signer) string {
	t.Helper()
	public, err := ssh.NewPublicKey(private.Public())
	must(t, err)
	return string(ssh.MarshalAuthorizedKey(public))
}

func pemOf(t *testing.T, private crypto.Signer, passphrase string) string {
	t.Helper()
	block, err := ssh.MarshalPrivateKey(private, "")
	if passphrase != "" {
		block, err = ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte(passphrase))
	}
	must(t, err)
	return string(pem.EncodeToMemory(block))
}

func sesame() ([]byte, error) { return []byte("sesame"), nil }

func TestEachRecipientsKeyOpensABackupAndIsNamedInIt(t *testing.T) {
	_, edwards, edErr := ed25519.GenerateKey(nil)
	large, rsaErr := rsa.GenerateKey(rand.Reader, 2048)
	identity, ageErr := age.GenerateX25519Identity()
	must(t, errors.Join(edErr, rsaErr, ageErr))
	var recipients []Recipient
	for _, text := range []string{publicOf(t, edwards), publicOf(t, large), identity.Recipient().String()} {
		recipient, err := ParseRecipient(text)
		must(t, err)
		recipients = append(recipients, recipient)
	}
	s := inFolder(t, t.TempDir())
	m, err := s.Put(t.Context(), someKey, manifestOf(1, []byte("data")), strings.NewReader(someLog), strings.NewReader("data"), recipients...)
	must(t, err)

	for name, c := range map[string]struct{ file, recipient string }{
		"Ed25519":           {pemOf(t, edwards, ""), recipients[0].Name},
		"with a passphrase": {pemOf(t, edwards, "sesame"), recipients[0].Name},
		"pasted on Windows": {"\ufeff  " + strings.ReplaceAll(pemOf(t, edwards, ""), "\n", " \r\n  "), recipients[0].Name},
		"RSA":               {pemOf(t, large, ""), recipients[1].Name},
		"RSA from a cloud":  {string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(large)})), recipients[1].Name},
		"age":               {"# public key: " + identity.Recipient().String() + "\n" + identity.String(), recipients[2].Name},
		"the key file":      {someKey.String(), ""},
	} {
		t.Run(name, func(t *testing.T) {
			key, err := ParseKey([]byte(c.file), sesame)
			must(t, err)
			archive, err := s.Get(t.Context(), m.ID)
			must(t, err)
			defer archive.Close()
			var snapshot bytes.Buffer
			inner, err := Unpack(archive, io.Discard, &snapshot, key.Identities...)
			must(t, err)
			equal(t, snapshot.String(), "data")
			equal(t, key.NameIn(inner), c.recipient)
		})
	}
}

func TestFilesThatHoldNoUsableKeyAreNamed(t *testing.T) {
	_, edwards, edErr := ed25519.GenerateKey(nil)
	curve, curveErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, errors.Join(edErr, curveErr))
	for file, want := range map[string]string{
		"":                             "no whole private key",
		pemOf(t, edwards, "")[:200]:    "no whole private key",
		publicOf(t, edwards):           "holds a public key",
		someKey.Recipient().String():   "holds a public key",
		pemOf(t, curve, ""):            "nothing can be encrypted to",
		pemOf(t, edwards, "barley"):    "another passphrase",
		string(encrypted(t, noise(9))): "age -d",
	} {
		_, err := ParseKey([]byte(file), sesame)
		failsWith(t, err, want)
	}
}
