package ssh

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"
)

// The host key algorithms, in an order that does not change with the library,
// so that a host shows the same key each time.
var (
	keyAlgorithms = []string{
		ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256,
	}
	certificateAlgorithms = []string{
		ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01,
	}
)

// errNotPinned marks a key that differs from the pin, though another of the host's keys may not.
var errNotPinned = errors.New("not the pinned key")

// trust is what is known of one host's keys.
type trust struct {
	name       string // the host and port, as known_hosts lists them
	pin        string
	acceptNew  bool
	knownHosts ssh.HostKeyCallback
	known      []ssh.PublicKey // the host's own keys in known_hosts
	hasCA      bool            // known_hosts has a CA for the host
}

func loadTrust(to endpoint, pin string) (trust, error) {
	files := slices.DeleteFunc(slices.Clone(to.knownHostsFiles), func(file string) bool {
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist)
	})
	db, err := knownhosts.NewDB(files...)
	if err != nil {
		return trust{}, badSettings("cannot read known hosts: "+oneLine(err.Error()), "fix that file, which must be UTF-8 without a byte-order mark, or name another in ssh.knownHostsFile")
	}
	t := trust{name: to.knownAs, pin: pin, acceptNew: to.acceptNew, knownHosts: db.HostKeyCallback()}
	for _, key := range db.HostKeys(t.name) {
		if key.Cert {
			t.hasCA = true
		} else {
			t.known = append(t.known, key.PublicKey)
		}
	}
	return t, nil
}

// algorithms puts first those that known_hosts can vouch for. The library's own
// list would ask only for certificates of the same type as their CA's key.
func (t trust) algorithms() []string {
	var first, rest []string
	if t.hasCA {
		first = slices.Clone(certificateAlgorithms)
	}
	for _, algorithm := range keyAlgorithms {
		if t.knownOfType(keyTypeOf(algorithm)) != nil {
			first = append(first, algorithm)
		} else {
			rest = append(rest, algorithm)
		}
	}
	return append(first, rest...)
}

// check returns nil if the key is to be accepted, and an [*Error] otherwise.
func (t trust) check(shown ssh.PublicKey) error {
	key := plainKey(shown)
	offered := ssh.FingerprintSHA256(key)
	name := knownhosts.Normalize(t.name)

	certificate, isCertificate := shown.(*ssh.Certificate)
	if t.revoked(key) || (isCertificate && t.revoked(certificate.SignatureKey)) {
		return &Error{
			Problem:    HostKeyChanged,
			Message:    fmt.Sprintf("the host key of %s (%s) is revoked in known_hosts", name, offered),
			Fix:        "give the host a new key; a revoked one cannot be trusted",
			OfferedKey: offered,
		}
	}
	if offered == t.pin || t.lookUp(shown) == nil || t.lookUp(key) == nil {
		return nil
	}

	changed := func(known string, cause error) error {
		message := fmt.Sprintf("the host key of %s changed (was %s, is %s)", name, known, offered)
		return &Error{Problem: HostKeyChanged, Message: message, OfferedKey: offered, cause: cause}
	}
	unknown := func(why string) error {
		return &Error{Problem: HostKeyUnknown, Message: fmt.Sprintf("the host key of %s (%s) %s", name, offered, why), OfferedKey: offered}
	}
	switch sameType := t.knownOfType(key.Type()); {
	case t.pin != "":
		return changed(t.pin, errNotPinned)
	case sameType != nil:
		return changed(ssh.FingerprintSHA256(sameType), nil)
	case len(t.known) > 0:
		return changed(ssh.FingerprintSHA256(t.known[0]), nil)
	case t.hasCA:
		return unknown("has no valid certificate from the CA in known_hosts")
	case !t.acceptNew:
		return unknown("is not known")
	}
	return nil
}

func (t trust) lookUp(key ssh.PublicKey) error {
	return t.knownHosts(t.name, &net.TCPAddr{}, key) // the address is unused once there is a name
}

func (t trust) revoked(key ssh.PublicKey) bool {
	_, revoked := errors.AsType[*xknownhosts.RevokedError](t.lookUp(key))
	return revoked
}

func (t trust) knownOfType(keyType string) ssh.PublicKey {
	for _, key := range t.known {
		if key.Type() == keyType {
			return key
		}
	}
	return nil
}

// plainKey returns the key inside a certificate. That is what ssh-keygen takes
// the fingerprint of, and what stays the same when the certificate is renewed.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

// keyTypeOf returns the type of the plain key that an algorithm signs with.
func keyTypeOf(algorithm string) string {
	if strings.HasPrefix(algorithm, "rsa-") {
		return ssh.KeyAlgoRSA
	}
	return strings.TrimSuffix(algorithm, "-cert-v01@openssh.com")
}
