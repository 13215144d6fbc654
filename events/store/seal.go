package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"filippo.io/age"

	"github.com/reckon/reckon/config/textfile"
)

// sealedType is the content type of a message that holds an age file.
const sealedType = "application/vnd.age"

const keyFileFix = "restore it from a copy, or name the right one with --key-file"

var (
	errBadSeal  = errors.New("it is altered")
	errOtherKey = errors.New("it is sealed to another key")
)

// ReadKeyFile returns the identity in a key file, with which backups are sealed too.
func ReadKeyFile(path string) (*age.X25519Identity, error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the key file %s is missing, and keys and revisions are sealed with it; %s", path, keyFileFix)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the key file: %w", err)
	}
	// The parser's error is left out, since it may quote the file.
	if identities, err := age.ParseIdentities(bytes.NewReader(text)); err == nil && len(identities) == 1 {
		if identity, ok := identities[0].(*age.X25519Identity); ok {
			return identity, nil
		}
	}
	return nil, fmt.Errorf("the key file %s does not hold one age X25519 identity; %s", path, keyFileFix)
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

func sealTo(secret []byte, recipients ...age.Recipient) ([]byte, error) {
	sealed, err := age.EncryptReader(bytes.NewReader(secret), recipients...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(sealed)
}

// unsealer opens an age file. It gives errBadSeal if that is altered.
type unsealer func(sealed []byte) ([]byte, error)

// withIdentities returns an unsealer that gives errOtherKey for a file that none of them opens.
func withIdentities(identities ...age.Identity) unsealer {
	return func(sealed []byte) ([]byte, error) {
		opened, err := age.Decrypt(bytes.NewReader(sealed), identities...)
		if errors.As(err, new(*age.NoIdentityMatchError)) {
			return nil, errOtherKey
		} else if err != nil {
			return nil, errBadSeal
		}
		secret, err := io.ReadAll(opened)
		if err != nil {
			return nil, errBadSeal
		}
		return secret, nil
	}
}

// withKeyFile returns an unsealer that needs the key file only once it is called.
func withKeyFile(path string) unsealer {
	return func(sealed []byte) ([]byte, error) {
		key, err := ReadKeyFile(path)
		if err != nil {
			return nil, err
		}
		secret, err := withIdentities(key)(sealed)
		if errors.Is(err, errOtherKey) {
			return nil, fmt.Errorf("the key file %s is not the one that sealed the keys and revisions; %s", path, keyFileFix)
		}
		return secret, err
	}
}
