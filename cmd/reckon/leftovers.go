package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

// adoptedFolder holds a snapshot of each cluster that was taken over from another tool.
func adoptedFolder(settings config.Settings) string {
	return filepath.Join(settings.StateDir, "adopted")
}

// scratchPlace is the state folder if there is one, since a snapshot may not fit in memory.
func (a *app) scratchPlace() string {
	if dir := a.settings.StateDir; store.Exists(dir) || a.outside() != nil && !isGone(dir) {
		return dir
	}
	return os.TempDir()
}

// removeScratch removes what killed commands have left. No command that still runs has a use for its scratch files' names.
func removeScratch(settings config.Settings) {
	for _, dir := range []string{settings.StateDir, os.TempDir()} {
		_ = eachIn(dir, func(name string) error { // It may be another user's.
			if !strings.HasPrefix(name, backup.ScratchPrefix) {
				return nil
			}
			return os.RemoveAll(filepath.Join(dir, name))
		})
	}
}

// tidySnapshots removes those that killed commands have left in the state folder, and encrypts those that an earlier release has kept.
func tidySnapshots(ctx context.Context, settings config.Settings, s *store.Store) error {
	removeScratch(settings)
	adopted := adoptedFolder(settings)
	err := unlessInUse(adopted, func() error {
		return eachIn(adopted, func(name string) error {
			switch path := filepath.Join(adopted, name); {
			case strings.HasPrefix(name, "."):
				return os.RemoveAll(path)
			case strings.HasSuffix(name, ".db"):
				return encryptSnapshot(ctx, s, path)
			}
			return nil
		})
	})
	return errors.Join(err, eachIn(live.RestoreFolder(settings, ""), func(cluster string) error {
		folder := live.RestoreFolder(settings, cluster)
		return unlessInUse(folder, func() error { return dropUnneededSnapshots(ctx, s, cluster, folder) })
	}))
}

// dropUnneededSnapshots goes by the log, since a request that got no answer may have been recorded. The caller has locked the folder.
func dropUnneededSnapshots(ctx context.Context, s *store.Store, cluster, folder string) error {
	if files, err := os.ReadDir(folder); len(files) == 0 {
		return err
	}
	var state *fsm.State
	log, unread := s.Log(ctx, cluster)
	if unread == nil {
		state, unread = reconciler.Replay(ctx, cluster, log)
	}
	mayBeNeeded := func(name string) bool {
		return unread != nil || state.Restore != nil && strings.HasPrefix(name, string(state.Restore.SHA256))
	}
	return eachIn(folder, func(name string) error {
		switch path := filepath.Join(folder, name); {
		case strings.HasPrefix(name, ".") || !mayBeNeeded(name):
			return os.RemoveAll(path)
		case !strings.HasSuffix(name, backup.KeptSuffix):
			return encryptSnapshot(ctx, s, path)
		}
		return nil
	})
}

func encryptSnapshot(ctx context.Context, s *store.Store, path string) error {
	plain, err := os.Open(path)
	if err != nil {
		return err
	}
	defer plain.Close()
	if err := keepSnapshot(ctx, s, path+backup.KeptSuffix, plain); err != nil {
		return fmt.Errorf("%s is not encrypted: %w", path, err)
	}
	return os.Remove(path)
}

func keepSnapshot(ctx context.Context, s *store.Store, path string, snapshot *os.File) error {
	key, err := s.KeyFile(ctx)
	if err != nil {
		return err
	}
	return backup.Keep(path, key, snapshot)
}

// unlessInUse leaves a folder to the command that has locked it.
func unlessInUse(folder string, do func() error) error {
	lock := flock.New(folder, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked { // or there is no such folder
		return nil
	}
	return do()
}

// eachIn goes on past errors, and takes a folder that is missing for an empty one.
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
