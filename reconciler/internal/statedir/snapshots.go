package statedir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

// Snapshots are the copies of etcd's data in a state folder: one for each
// restore or recovery in progress, and one for each cluster that was adopted from another
// tool. They are encrypted with the store's key file.
type Snapshots struct {
	Settings config.Settings
	Store    *store.Store
}

func (s Snapshots) adoptedFolder() string { return filepath.Join(s.Settings.StateDir, "adopted") }

// SaveAdopted stores the snapshot of a cluster that is about to be adopted, and returns its path.
func (s Snapshots) SaveAdopted(ctx context.Context, cluster string, snapshot *os.File) (string, error) {
	lock, err := lockFolder(ctx, s.adoptedFolder())
	if err != nil {
		return "", err
	}
	defer lock.Close()
	path := filepath.Join(s.adoptedFolder(), cluster+time.Now().UTC().Format("-20060102T150405Z")+".db"+backup.KeptSuffix)
	return path, s.save(ctx, path, snapshot)
}

// SaveForRestore stores a snapshot, and then calls request to ask for its restore. A
// restore in progress keeps its own snapshot until the log shows that it was replaced.
func (s Snapshots) SaveForRestore(ctx context.Context, cluster string, digest fsm.Digest, snapshot *os.File, request func() error) error {
	lock, err := lockFolder(ctx, live.RestoreFolder(s.Settings, cluster))
	if err != nil {
		return err
	}
	defer lock.Close()
	// What cannot be deleted now goes with the next restore, or the next start.
	defer s.deleteUnneeded(ctx, cluster) //nolint:errcheck // The request's outcome is what counts.

	path := live.RestorePath(s.Settings, cluster, digest)
	if err := s.save(ctx, path, snapshot); err != nil {
		return err
	}
	if err := request(); err != nil || !IsMissing(path) {
		return err
	}
	// A restore of the same snapshot has finished meanwhile, and deleted it.
	return s.save(ctx, path, snapshot)
}

// DeleteEnded deletes the snapshot of a restore that was cancelled, or of a recovery that is over.
func (s Snapshots) DeleteEnded(ctx context.Context, cluster string) error {
	folder := live.RestoreFolder(s.Settings, cluster)
	if IsMissing(folder) {
		return nil
	}
	lock, err := lockFolder(ctx, folder)
	if err != nil {
		return err
	}
	defer lock.Close()
	return s.deleteUnneeded(ctx, cluster)
}

// CleanUp deletes the snapshots that killed commands left behind, and encrypts those that an earlier release stored.
func (s Snapshots) CleanUp(ctx context.Context) error {
	RemoveScratch(s.Settings)
	adopted := s.adoptedFolder()
	err := unlessLocked(adopted, func() error {
		return eachIn(adopted, func(name string) error {
			switch path := filepath.Join(adopted, name); {
			case strings.HasPrefix(name, "."):
				return os.RemoveAll(path)
			case strings.HasSuffix(name, ".db"):
				return s.encrypt(ctx, path)
			}
			return nil
		})
	})
	return errors.Join(err, eachIn(live.RestoreFolder(s.Settings, ""), func(cluster string) error {
		return unlessLocked(live.RestoreFolder(s.Settings, cluster), func() error { return s.deleteUnneeded(ctx, cluster) })
	}))
}

// deleteUnneeded goes by the log, since a request that got no answer may have been recorded. The caller has locked the folder.
func (s Snapshots) deleteUnneeded(ctx context.Context, cluster string) error {
	folder := live.RestoreFolder(s.Settings, cluster)
	if files, err := os.ReadDir(folder); len(files) == 0 {
		return err
	}
	var state *fsm.State
	log, unreadable := s.Store.Log(ctx, cluster)
	if unreadable == nil {
		state, unreadable = reconciler.Replay(ctx, cluster, log)
	}
	mayBeNeeded := func(name string) bool {
		return unreadable != nil || state.Restore != nil && strings.HasPrefix(name, string(state.Restore.SHA256)) ||
			state.Recovery != nil && strings.HasPrefix(name, string(state.Recovery.SHA256))
	}
	return eachIn(folder, func(name string) error {
		switch path := filepath.Join(folder, name); {
		case strings.HasPrefix(name, ".") || !mayBeNeeded(name):
			return os.RemoveAll(path)
		case !strings.HasSuffix(name, backup.KeptSuffix):
			return s.encrypt(ctx, path)
		}
		return nil
	})
}

func (s Snapshots) encrypt(ctx context.Context, path string) error {
	plain, err := os.Open(path)
	if err != nil {
		return err
	}
	defer plain.Close()
	if err := s.save(ctx, path+backup.KeptSuffix, plain); err != nil {
		return fmt.Errorf("%s is not encrypted: %w", path, err)
	}
	return os.Remove(path)
}

func (s Snapshots) save(ctx context.Context, path string, snapshot *os.File) error {
	key, err := s.Store.KeyFile(ctx)
	if err != nil {
		return err
	}
	return backup.Keep(path, key, snapshot)
}

// Scratch returns a file without a name. It is in the state folder if there is one, since a snapshot may not fit in memory.
func Scratch(settings config.Settings) (*os.File, error) {
	if dir := settings.StateDir; store.Exists(dir) || settings.NATS.URL != "" && !IsMissing(dir) {
		return backup.Scratch(dir)
	}
	return backup.Scratch(os.TempDir())
}

// RemoveScratch removes the scratch files of killed commands. A running command does not need their names.
func RemoveScratch(settings config.Settings) {
	for _, dir := range []string{settings.StateDir, os.TempDir()} {
		_ = eachIn(dir, func(name string) error { // It may be another user's.
			if !strings.HasPrefix(name, backup.ScratchPrefix) {
				return nil
			}
			return os.RemoveAll(filepath.Join(dir, name))
		})
	}
}

// lockFolder creates a folder of snapshots, and keeps others from deleting one that is incomplete, or not yet in the log.
func lockFolder(ctx context.Context, folder string) (io.Closer, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(folder, flock.SetFlag(os.O_RDONLY))
	_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	return lock, err
}

// unlessLocked leaves a folder to the command that has locked it.
func unlessLocked(folder string, do func() error) error {
	lock := flock.New(folder, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked { // or there is no such folder
		return nil
	}
	return do()
}

// eachIn continues after errors, and treats a missing folder as an empty one.
func eachIn(dir string, do func(name string) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		err = errors.Join(err, do(entry.Name()))
	}
	return err
}
