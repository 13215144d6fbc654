package main

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

// requestRestore sends the request for a restore from a snapshot. A restore
// under way keeps its own until the log shows that this one has replaced it.
func (s *session) requestRestore(ctx context.Context, request reconciler.Request, snapshot *openedSnapshot) (reconciler.Reply, error) {
	// It is judged on which hosts are within reach.
	if err := s.lookAfresh(ctx); err != nil {
		return reconciler.Reply{}, err
	}
	folder := live.RestoreFolder(s.app.settings, s.cluster)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return reconciler.Reply{}, err
	}
	lock, err := lockRestoreFolder(ctx, folder)
	if err != nil {
		return reconciler.Reply{}, err
	}
	defer lock.Close()
	// What cannot be judged or deleted now goes with the next restore.
	defer s.dropUnneededSnapshots(ctx, folder) //nolint:errcheck // The request's outcome is what counts.

	if err := snapshot.putIn(folder); err != nil {
		return reconciler.Reply{}, err
	}
	reply, err := s.send(ctx, request)
	if err != nil {
		return reply, err
	}
	// A restore of the same snapshot may have finished meanwhile, and deleted it.
	return reply, errors.Join(snapshot.putIn(folder), os.Remove(snapshot.path))
}

// tidyRestoreFolder deletes the snapshot of a restore that was cancelled.
func (a *app) tidyRestoreFolder(ctx context.Context) error {
	s, err := a.open(ctx, "", visit)
	defer s.close()
	if err != nil {
		return err
	}
	folder := live.RestoreFolder(a.settings, s.cluster)
	if isGone(folder) {
		return nil
	}
	lock, err := lockRestoreFolder(ctx, folder)
	if err != nil {
		return err
	}
	defer lock.Close()
	return s.dropUnneededSnapshots(ctx, folder)
}

// lockRestoreFolder keeps one command from deleting a snapshot whose request another has yet to send.
func lockRestoreFolder(ctx context.Context, folder string) (io.Closer, error) {
	lock := flock.New(folder, flock.SetFlag(os.O_RDONLY))
	_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	return lock, err
}

// dropUnneededSnapshots goes by the log, since a request that got no answer may have been recorded.
func (s *session) dropUnneededSnapshots(ctx context.Context, folder string) error {
	state, err := s.state(ctx)
	if err != nil {
		return err
	}
	files, err := os.ReadDir(folder)
	for _, file := range files {
		if state.Restore == nil || file.Name() != string(state.Restore.SHA256) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(folder, file.Name())))
		}
	}
	return err
}

// putIn puts a copy where the loop looks for it, also after a crash.
func (snapshot *openedSnapshot) putIn(folder string) error {
	path := filepath.Join(folder, string(snapshot.SHA256))
	if err := os.Link(snapshot.path, path); err == nil || errors.Is(err, os.ErrExist) {
		return nil
	}
	// Before there was a state folder, it went to another filesystem.
	content, err := os.Open(snapshot.path)
	if err != nil {
		return err
	}
	defer content.Close()
	copied, err := copySnapshot(snapshot.Name, folder, func(to io.Writer) error {
		_, err := content.WriteTo(to)
		return err
	})
	if err != nil {
		return err
	}
	return os.Rename(copied.path, path)
}
