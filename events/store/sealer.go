package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/reckon/reckon/config/textfile"
)

// sealer seals secrets to the age identity in a key file.
type sealer struct {
	path     string
	identity *age.X25519Identity
}

// sealedType is the content type of a message that holds an age file.
const sealedType = "application/vnd.age"

const keyFileFix = "restore it from a copy, or name the right one with --key-file"

var errBadSeal = errors.New("it is altered")

func loadSealer(path string) (sealer, error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return sealer{}, fmt.Errorf("the key file %s is missing, and keys and revisions are sealed with it; %s", path, keyFileFix)
	}
	if err != nil {
		return sealer{}, fmt.Errorf("cannot read the key file: %w", err)
	}
	// The parser's error is left out, since it may quote the file.
	if identities, err := age.ParseIdentities(bytes.NewReader(text)); err == nil && len(identities) == 1 {
		if identity, ok := identities[0].(*age.X25519Identity); ok {
			return sealer{path: path, identity: identity}, nil
		}
	}
	return sealer{}, fmt.Errorf("the key file %s does not hold one age X25519 identity; %s", path, keyFileFix)
}

// createKeyFile makes a key file, unless another writer gets there first.
func createKeyFile(path string) (err error) {
	dir := filepath.Dir(path)
	defer func() { err = explainFull(dir, err) }()

	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, "."+filepath.Base(path))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(draft, "# reckon seals keys with this age identity. Keep a copy.\n# public key: %s\n%s\n", identity.Recipient(), identity)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		// Unlike a rename, a link never replaces a file.
		if err = os.Link(draft.Name(), path); errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return errors.Join(err, os.Remove(draft.Name()), syncPath(dir))
}

// ReadKeyFile returns the identity in a key file, with which backups are sealed too.
func ReadKeyFile(path string) (*age.X25519Identity, error) {
	s, err := loadSealer(path)
	return s.identity, err
}

func (s sealer) publicKey() string { return s.identity.Recipient().String() }

func (s sealer) seal(secret []byte) ([]byte, error) {
	return sealTo([]age.Recipient{s.identity.Recipient()}, secret)
}

func (s sealer) unseal(sealed []byte) ([]byte, error) {
	secret, err := unsealWith([]age.Identity{s.identity}, sealed)
	if errors.Is(err, errOtherKey) {
		return nil, fmt.Errorf("the key file %s is not the one that sealed the keys and revisions; %s", s.path, keyFileFix)
	}
	return secret, err
}
