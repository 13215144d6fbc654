package backup

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"golang.org/x/crypto/ssh"

	"github.com/reckon/reckon/config/textfile"
)

// Recipient is a public key that a backup is encrypted to, beside the key file's.
type Recipient struct {
	age.Recipient
	// Name tells a person which key it is, and is not enough to encrypt to.
	Name string
}

// Readers returns all whom a backup or a segment is encrypted to.
func Readers(key *age.X25519Identity, recipients []Recipient) []age.Recipient {
	readers := []age.Recipient{key.Recipient()}
	for _, recipient := range recipients {
		readers = append(readers, recipient.Recipient)
	}
	return readers
}

// ParseRecipient takes an age key, or an SSH key as in authorized_keys.
func ParseRecipient(text string) (Recipient, error) {
	if recipient, err := age.ParseX25519Recipient(text); err == nil {
		return Recipient{recipient, nameOfAgeKey(recipient)}, nil
	}
	public, _, _, _, err := ssh.ParseAuthorizedKey([]byte(text))
	if err != nil {
		return Recipient{}, err
	}
	recipient, err := agessh.ParseRecipient(text)
	return Recipient{recipient, ssh.FingerprintSHA256(public)}, err
}

func nameOfAgeKey(recipient *age.X25519Recipient) string { return recipient.String()[:20] + "…" }

// Key is what a file of private keys holds.
type Key struct {
	Identities []age.Identity
	// Names are those of their recipients.
	Names []string
}

// NameIn returns the name under which a backup lists the key as a recipient, or nothing.
func (k Key) NameIn(m Manifest) string {
	if i := slices.IndexFunc(k.Names, func(name string) bool { return slices.Contains(m.Recipients, name) }); i >= 0 {
		return k.Names[i]
	}
	return ""
}

// ParseKey reads a file of age identities or an SSH private key. It calls passphrase only for an SSH key that has one.
// Its errors complete a sentence about the file, and quote nothing of it.
func ParseKey(content []byte, passphrase func() ([]byte, error)) (Key, error) {
	// A key that has been through a password manager or a YAML file comes back indented.
	var text []byte
	for line := range bytes.Lines(textfile.Decode(content)) {
		text = append(append(text, bytes.TrimSpace(line)...), '\n')
	}
	switch _, notPublic := ParseRecipient(strings.TrimSpace(string(text))); {
	case bytes.Contains(text, []byte("PRIVATE KEY-----")):
		return parseSSHKey(text, passphrase)
	case IsArchive(text), bytes.Contains(text, []byte(armor.Header)):
		return Key{}, errors.New("is itself encrypted with age; give it as <(age -d FILE)")
	case notPublic == nil:
		return Key{}, errors.New("holds a public key; name the file of its private key")
	}
	identities, err := age.ParseIdentities(bytes.NewReader(text))
	if err != nil {
		return Key{}, errNoKey
	}
	key := Key{Identities: identities}
	for _, identity := range identities {
		if identity, ok := identity.(*age.X25519Identity); ok {
			key.Names = append(key.Names, nameOfAgeKey(identity.Recipient()))
		}
	}
	return key, nil
}

var errNoKey = errors.New("holds no whole private key; name an Ed25519 or RSA key in OpenSSH's or PEM format, or a file from age-keygen")

func parseSSHKey(text []byte, passphrase func() ([]byte, error)) (Key, error) {
	private, err := ssh.ParseRawPrivateKey(text)
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		var secret []byte
		if secret, err = passphrase(); err != nil {
			return Key{}, fmt.Errorf("has a passphrase: %w", err)
		}
		if private, err = ssh.ParseRawPrivateKeyWithPassphrase(text, secret); errors.Is(err, x509.IncorrectPasswordError) {
			return Key{}, errors.New("has another passphrase; try again")
		}
	}
	if err != nil {
		return Key{}, errNoKey
	}
	var identity age.Identity
	switch private := private.(type) {
	case *ed25519.PrivateKey:
		identity, err = agessh.NewEd25519Identity(*private)
	case ed25519.PrivateKey:
		identity, err = agessh.NewEd25519Identity(private)
	case *rsa.PrivateKey:
		identity, err = agessh.NewRSAIdentity(private)
	default:
		return Key{}, errors.New("holds a kind of key that nothing can be encrypted to; name an Ed25519, RSA or age key")
	}
	if err != nil {
		return Key{}, errNoKey
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return Key{}, errNoKey
	}
	return Key{[]age.Identity{identity}, []string{ssh.FingerprintSHA256(signer.PublicKey())}}, nil
}
