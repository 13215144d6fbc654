package ssh

import (
	"crypto/x509"
	"errors"
	"io/fs"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/reckon/reckon/config/textfile"
)

// keyring reads private keys. It remembers each that it has decrypted, because
// that is slow by design and a whole fleet tends to share one key.
type keyring struct {
	mu        sync.Mutex
	decrypted map[string]decryptedKey // by file
}

type decryptedKey struct {
	from   digest // of the file's content and the passphrase
	signer ssh.Signer
	err    error
}

// load returns the file's key. If the file cannot sign by itself, as when it is
// encrypted, stands for a hardware token or is only the public half, the agent may.
func (k *keyring) load(file, passphrase string, inAgent []ssh.Signer) (ssh.Signer, error) {
	content, err := textfile.Read(file)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, failure.Err // the caller names the file
	}
	signer, err := ssh.ParsePrivateKey(content)
	if err == nil {
		return signer, nil
	}

	publicHalves := []ssh.PublicKey{readPublicKey(file), readPublicKey(file + ".pub")}
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	if isLocked {
		publicHalves = append(publicHalves, locked.PublicKey)
	}
	for _, public := range publicHalves {
		if signer := signerFor(public, inAgent); signer != nil {
			return signer, nil
		}
	}
	switch {
	case !isLocked:
		return nil, errors.New("it is not a private key of a supported type")
	case passphrase == "":
		return nil, errors.New("it is encrypted and ssh.passphrase is not set")
	}
	return k.decrypt(file, content, passphrase)
}

func (k *keyring) decrypt(file string, content []byte, passphrase string) (ssh.Signer, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	key := k.decrypted[file]
	if from := digestOf(string(content), passphrase); key.from != from {
		key.from = from
		key.signer, key.err = ssh.ParsePrivateKeyWithPassphrase(content, []byte(passphrase))
		if errors.Is(key.err, x509.IncorrectPasswordError) {
			key.err = errors.New("ssh.passphrase does not open it")
		}
		if k.decrypted == nil {
			k.decrypted = map[string]decryptedKey{}
		}
		k.decrypted[file] = key
	}
	return key.signer, key.err
}
