package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// format is the number of the layout that the package comment describes.
const format = 2

// folder is the path of a state folder.
type folder string

func (f folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}

const (
	formatFile   = "format"
	ownKeyFile   = "reckon.key"
	keyPathFile  = "key-path"
	jetstreamDir = "jetstream"
	clustersDir  = "clusters"
	pendingDir   = "pending"
	damagedDir   = "damaged"

	checkpointsDir = "checkpoints"
)

// Exists reports whether dir holds a store.
func Exists(dir string) bool {
	return exists(folder(dir).path(formatFile)) || exists(folder(dir).path(jetstreamDir))
}

// exists errs towards yes, so that a path that cannot be looked at is not taken for free.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
}

// checkFormat refuses a store that this version cannot read. It accepts a folder with no store in it.
func (f folder) checkFormat() error {
	if !Exists(string(f)) {
		return nil
	}
	text, err := os.ReadFile(f.path(formatFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	switch found, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || found < 1:
		return fmt.Errorf("%s is missing or damaged; restore it from a copy (this reckon writes %d there)", f.path(formatFile), format)
	case found > format:
		return fmt.Errorf("the state folder %s has format %d, and this reckon reads only up to %d; use a newer reckon", f, found, format)
	}
	return nil
}

func (f folder) make() error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return fmt.Errorf("cannot make the state folder: %w; choose another with --state-dir", err)
	}
	return nil
}

// prepare makes what a new state folder lacks.
func (f folder) prepare() error {
	if !exists(f.path(formatFile)) {
		if err := f.writeFormat(); err != nil {
			return err
		}
	}
	for _, dir := range []string{clustersDir, pendingDir} {
		if err := os.MkdirAll(f.path(dir), 0o700); err != nil {
			return err
		}
	}
	return syncPath(string(f))
}

func (f folder) writeFormat() error { return writeFile(f.path(formatFile), fmt.Appendln(nil, format)) }

// clustersIn lists the clusters that have marks in clustersDir or pendingDir.
func (f folder) clustersIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(f.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if entry.IsDir() && clusterName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

// reserve is the room that writes leave free, for the server's own bookkeeping.
const reserve = 256 << 10

// checkRoom returns [ErrFull] unless size bytes can be written.
func (f folder) checkRoom(size int) error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(string(f), &disk); err != nil {
		return &fs.PathError{Op: "statfs", Path: string(f), Err: err}
	}
	// Some filesystems report no size at all.
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < uint64(size+reserve) {
		return fullError(string(f))
	}
	return nil
}

// writeFile writes a private file whole or not at all, durably.
func writeFile(path string, content []byte) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, content, 0o600, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return syncPath(dir)
}

// move renames a file or folder durably.
func move(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(syncPath(filepath.Dir(to)), syncPath(filepath.Dir(from)))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
