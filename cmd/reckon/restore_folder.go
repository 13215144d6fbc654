package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/gofrs/flock"

	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
)

// requestRestore sends the request for a restore from a snapshot. A restore
// under way keeps its own until the log shows that this one has replaced it.
func (s *session) requestRestore(ctx context.Context, request reconciler.Request, snapshot *openedSnapshot) (reconciler.Reply, error) {
	// It is judged on which hosts are within reach.
	if err := s.observeAfresh(ctx); err != nil {
		return reconciler.Reply{}, err
	}
	folder, path := live.RestoreFolder(s.app.settings, s.cluster), live.RestorePath(s.app.settings, s.cluster, snapshot.SHA256)
	lock, err := lockFolder(ctx, folder)
	if err != nil {
		return reconciler.Reply{}, err
	}
	defer lock.Close()
	// What cannot be judged or deleted now goes with the next restore, or the next start.
	defer dropUnneededSnapshots(ctx, s.store, s.cluster, folder) //nolint:errcheck // The request's outcome is what counts.

	if err := keepSnapshot(ctx, s.store, path, snapshot.content); err != nil {
		return reconciler.Reply{}, err
	}
	reply, err := s.send(ctx, request)
	if err == nil && isGone(path) {
		// A restore of the same snapshot has finished meanwhile, and deleted it.
		err = keepSnapshot(ctx, s.store, path, snapshot.content)
	}
	return reply, err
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
	lock, err := lockFolder(ctx, folder)
	if err != nil {
		return err
	}
	defer lock.Close()
	return dropUnneededSnapshots(ctx, s.store, s.cluster, folder)
}

// lockFolder makes a folder of snapshots, and keeps others from deleting one that is not whole, or whose request is yet to be sent.
func lockFolder(ctx context.Context, folder string) (io.Closer, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(folder, flock.SetFlag(os.O_RDONLY))
	_, err := lock.TryLockContext(ctx, 50*time.Millisecond)
	return lock, err
}
