package backup

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"filippo.io/age"
	"github.com/google/renameio/v2"
)

// ScratchPrefix starts the name of what is left over if a process is killed at the wrong moment.
const ScratchPrefix = ".reckon-scratch-"

// Scratch returns an empty file on the folder's filesystem that has no name. It is the only
// place for a snapshot that is not encrypted, since it is gone however its process ends.
func Scratch(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, ScratchPrefix)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// KeptSuffix ends the name of a file from [Keep].
const KeptSuffix = ".age"

// Keep encrypts all of a snapshot into a file, which appears whole and durably, or not at all. [Unpack] reads it.
func Keep(path string, key *age.X25519Identity, snapshot *os.File) error {
	if _, err := snapshot.Seek(0, io.SeekStart); err != nil {
		return err
	}
	dir := folder(filepath.Dir(path))
	if err := dir.create(); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(string(dir)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // It only removes what is left of a failure.
	encrypted, err := age.EncryptReader(snapshot, key.Recipient())
	if err == nil {
		_, err = io.Copy(file, encrypted)
	}
	if err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return err
	}
	return dir.sync()
}
