package ssh

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/reckon/reckon/config/textfile"
)

// agentTimeout leaves time for an agent that asks its owner before it signs.
const agentTimeout = 8 * time.Second

// credentials are what one login has to offer.
type credentials struct {
	account  string
	signers  []ssh.Signer
	password string
	files    []loadedFile

	sources []string // where the signers came from, for messages
	skipped []string // keys that could not be used, and why
	agent   net.Conn // nil without one
}

// loadedFile is a file that names a key, if only by its public half.
type loadedFile struct {
	path string
	key  ssh.PublicKey
}

// loadCredentials gathers keys in this order: those that the settings name, the
// agent's, the default ones. sshd allows only a few tries, so the likeliest go first.
func loadCredentials(ctx context.Context, to endpoint, keys *keyring) (*credentials, error) {
	password, err := to.password.ReadText()
	if err != nil {
		return nil, badSecret("ssh.password", err)
	}
	passphrase, err := to.passphrase.ReadText()
	if err != nil {
		return nil, badSecret("ssh.passphrase", err)
	}
	c := &credentials{account: to.user + "@" + to.address, password: password}
	inAgent := c.askAgent(ctx, to.agentSocket)

	addFiles := func(files []string) {
		for _, file := range files {
			signer, err := keys.load(file, passphrase, inAgent)
			if err == nil {
				c.addFile(file, signer, inAgent)
			} else if !errors.Is(err, fs.ErrNotExist) {
				c.skipped = append(c.skipped, fmt.Sprintf("skipped %s: %v", file, err))
			}
		}
	}
	if file := to.identityFile; file != "" {
		signer, err := keys.load(file, passphrase, inAgent)
		if err != nil {
			c.close()
			return nil, badSettings(fmt.Sprintf("cannot use the key %s: %v", file, err), "correct ssh.identityFile or ssh.passphrase, or add the key to the agent")
		}
		c.addFile(file, signer, inAgent)
	}
	addFiles(to.configuredKeys)
	if !to.identitiesOnly && len(inAgent) > 0 {
		c.sources = append(c.sources, "the agent")
		c.add(inAgent...)
	}
	addFiles(to.defaultKeys)

	for _, file := range to.certificateFiles {
		c.signers = append(certify(file, slices.Concat(c.signers, inAgent)), c.signers...)
	}
	return c, nil
}

// askAgent returns the agent's keys. As with OpenSSH, a dead agent is the same as none.
func (c *credentials) askAgent(ctx context.Context, socket string) []ssh.Signer {
	if socket == "" {
		return nil
	}
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, "unix", socket)
	if err != nil {
		c.skipped = append(c.skipped, "the agent does not answer")
		return nil
	}
	c.agent = conn
	signers, err := agent.NewClient(boundedAgent{conn}).Signers()
	if err != nil {
		c.skipped = append(c.skipped, "the agent does not answer")
	}
	return signers
}

// boundedAgent gives each request its own deadline. It has no Close, which
// keeps the agent client from reading in the background between requests.
type boundedAgent struct{ conn net.Conn }

func (a boundedAgent) Read(p []byte) (int, error) { return a.conn.Read(p) }

func (a boundedAgent) Write(p []byte) (int, error) {
	if err := a.conn.SetDeadline(time.Now().Add(agentTimeout)); err != nil {
		return 0, err
	}
	return a.conn.Write(p)
}

// addFile adds a key, after its certificates from beside it and from the agent.
func (c *credentials) addFile(file string, signer ssh.Signer, inAgent []ssh.Signer) {
	c.sources, c.files = append(c.sources, file), append(c.files, loadedFile{file, signer.PublicKey()})
	c.add(certify(file+"-cert.pub", []ssh.Signer{signer})...)
	for _, other := range inAgent {
		if sameKey(plainKey(other.PublicKey()), signer.PublicKey()) {
			c.add(other)
		}
	}
	c.add(signer)
}

func (c *credentials) add(signers ...ssh.Signer) {
	for _, signer := range signers {
		if signerFor(signer.PublicKey(), c.signers) == nil {
			c.signers = append(c.signers, signer)
		}
	}
}

func (c *credentials) digest() digest {
	parts := []string{c.account, c.password}
	for _, signer := range c.signers {
		parts = append(parts, string(signer.PublicKey().Marshal()))
	}
	return digestOf(parts...)
}

func (c *credentials) close() {
	if c.agent != nil {
		_ = c.agent.Close()
	}
}

// certify returns a signer for the certificate in the file, if there is one
// there and its key is among the signers.
func certify(file string, signers []ssh.Signer) []ssh.Signer {
	certificate, ok := readPublicKey(file).(*ssh.Certificate)
	if !ok {
		return nil
	}
	signer := signerFor(certificate.Key, signers)
	if signer == nil {
		return nil
	}
	certified, err := ssh.NewCertSigner(certificate, signer)
	if err != nil {
		return nil
	}
	return []ssh.Signer{certified}
}

// readPublicKey returns nil unless the file holds a public key or a certificate.
func readPublicKey(file string) ssh.PublicKey {
	content, err := textfile.Read(file)
	if err != nil {
		return nil
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey(content)
	if err != nil {
		return nil
	}
	return key
}

func signerFor(key ssh.PublicKey, signers []ssh.Signer) ssh.Signer {
	for _, signer := range signers {
		if sameKey(signer.PublicKey(), key) {
			return signer
		}
	}
	return nil
}

func sameKey(a, b ssh.PublicKey) bool {
	return a != nil && b != nil && bytes.Equal(a.Marshal(), b.Marshal())
}
