package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler"
	"github.com/reckon/reckon/reconciler/live"
	"github.com/reckon/reckon/reconciler/plan"
)

// The words that stand for a snapshot.
const latest, survivor = "latest", "survivor"

// openedSnapshot is a snapshot that has been copied and checked.
type openedSnapshot struct {
	plan.Snapshot
	// path is the copy, and log the exported log that came with it, if one did.
	path, log string
}

// scratchFolder returns a private one, in the state folder if there is one: a snapshot holds secrets, and may not fit in memory.
func (a *app) scratchFolder() (string, error) {
	parent := a.settings.StateDir
	if !store.Exists(parent) && (a.outside() == nil || isGone(parent)) {
		parent = os.TempDir()
	}
	const prefix, abandoned = ".reckon-scratch-", 24 * time.Hour
	// A command that was killed has left its own.
	earlier, _ := filepath.Glob(filepath.Join(parent, prefix+"*"))
	for _, folder := range earlier {
		if info, err := os.Lstat(folder); err == nil && time.Since(info.ModTime()) > abandoned {
			_ = os.RemoveAll(folder) // it may be another user's
		}
	}
	return os.MkdirTemp(parent, prefix)
}

// chooseLatest picks among backups, newest first, that several logs may have taken, as after a drill.
// Logs are those whose backups are the cluster's own, the present one last.
func chooseLatest(backups []backup.Manifest, logs []string) (string, error) {
	for _, log := range slices.Backward(logs) {
		if i := slices.IndexFunc(backups, func(m backup.Manifest) bool { return m.Log == log }); i >= 0 {
			return backups[i].ID, nil
		}
	}
	turns := slices.CompactFunc(slices.Clone(backups), func(a, b backup.Manifest) bool { return a.Log == b.Log })
	for i, turn := range turns {
		if slices.ContainsFunc(turns[:i], func(later backup.Manifest) bool { return later.Log == turn.Log }) {
			return "", errors.New("two copies of the cluster have been storing backups there side by side; choose one in reckon backup list, and give its id")
		}
	}
	return backups[0].ID, nil
}

// origin says where a cluster's backups lie, and which logs' backups are its own.
type origin struct {
	spec func() (*config.Cluster, error)
	logs []string
	// last is set where daemons take turns, and so may each have kept some.
	last *fsm.BackupRecord
}

// findSnapshot opens a file of that name, or else the backup with that id.
func (a *app) findSnapshot(ctx context.Context, source string, from origin) (name string, _ io.ReadCloser, _ error) {
	if source != latest {
		file, err := openFile(source)
		if !errors.Is(err, fs.ErrNotExist) || strings.ContainsAny(source, "/.") {
			return source, file, err
		}
	}
	cluster, err := from.spec()
	if err != nil {
		return "", nil, err
	}
	shelf, err := live.OpenShelf(cluster, a.settings)
	if err != nil {
		return "", nil, err
	}
	if source == latest {
		manifests, err := a.usableBackups(ctx, shelf)
		if err != nil {
			return "", nil, fmt.Errorf("cannot tell which backup is the latest: %w", err)
		}
		if last := from.last; last != nil && !slices.ContainsFunc(manifests, func(m backup.Manifest) bool { return m.ID == last.ID }) {
			return "", nil, fmt.Errorf("the latest backup, %s, is not in %s; the daemon that took it put it in %s. Give its file, or the id of an older one", last.ID, shelf, last.To)
		}
		if len(manifests) == 0 {
			return "", nil, fmt.Errorf("%s holds no backup of %s; its hosts may hold snapshots of their own, in etcd.backup.hostDir", shelf, cluster.Name)
		}
		if source, err = chooseLatest(manifests, from.logs); err != nil {
			return "", nil, fmt.Errorf("cannot tell which backup in %s is the latest: %w", shelf, err)
		}
	}
	archive, err := shelf.Get(ctx, source)
	if errors.Is(err, backup.ErrNotFound) {
		err = fmt.Errorf("there is no file %s, and no such backup in %s; reckon backup list shows those that are", source, shelf)
	}
	return "backup " + source, archive, err
}

// openSnapshot copies a backup's contents, or a bare snapshot, into a folder.
func (a *app) openSnapshot(ctx context.Context, source string, from origin, folder string) (*openedSnapshot, error) {
	name, found, err := a.findSnapshot(ctx, source, from)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	content := bufio.NewReader(found)
	if head, _ := content.Peek(64); !backup.IsArchive(head) {
		return copySnapshot(name, folder, func(to io.Writer) error {
			_, err := content.WriteTo(to)
			return err
		})
	}
	key, err := store.ReadKeyFile(a.settings.KeyFile)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(folder, "log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	var manifest backup.Manifest
	opened, err := copySnapshot(name, folder, func(to io.Writer) (err error) {
		manifest, err = backup.Unpack(content, key, log, to)
		return err
	})
	if err == nil {
		opened.Name, opened.Cluster, opened.Lineage, opened.log = "backup "+manifest.ID, manifest.Cluster, manifest.Lineage, log.Name()
	}
	return opened, err
}

func copySnapshot(name, folder string, write func(io.Writer) error) (*openedSnapshot, error) {
	file, err := os.CreateTemp(folder, "snapshot-")
	if err != nil {
		return nil, err
	}
	var found backup.Snapshot
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		found, err = backup.Inspect(file.Name())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	opened := &openedSnapshot{path: file.Name(), Snapshot: plan.Snapshot{
		Name: name, SHA256: fsm.Digest(found.SHA256), Bytes: found.Size, Revision: found.Revision, Version: found.Version,
	}}
	for _, member := range found.Members {
		opened.Members = append(opened.Members, fsm.ID(member))
	}
	return opened, nil
}

// salvage copies the data of each member that is left, and returns the newest that is whole.
func (r *restore) salvage(ctx context.Context, state *fsm.State, world *live.World) (newest *openedSnapshot, _ error) {
	if state.Disputed() && r.survivors == nil {
		return nil, errors.New("the members disagree on the data, so a higher revision need not be the newer; reckon status shows the sides, and reckon resolve keeps one")
	}
	for _, h := range plan.Survivors(state) {
		if r.survivors != nil && !slices.ContainsFunc(r.survivors, func(chosen *fsm.Host) bool { return chosen.ID == h.ID }) {
			continue
		}
		opened, err := copySnapshot("the data of "+h.ID.Name, r.folder, func(to io.Writer) error { return world.Salvage(ctx, reconciler.VisitTo(state, h), to) })
		if err != nil {
			r.notef("warning: %v", err)
			continue
		}
		r.notef("%s is at revision %d.", h.ID.Name, opened.Revision)
		if newest == nil || opened.Revision > newest.Revision {
			newest = opened
		}
	}
	if newest == nil {
		return nil, errors.New("no member within reach has data that is whole; for the last backup: reckon restore latest")
	}
	if last := state.Backups.Last; last != nil && r.survivors == nil && newest.Revision < last.EtcdRevision && r.holdsBackup(ctx, state.Spec(), last.ID) {
		return nil, fmt.Errorf("%s is older than backup %s, which is at revision %d; to lose less: reckon restore latest", newest.Name, last.ID, last.EtcdRevision)
	}
	return newest, ctx.Err()
}

func (a *app) holdsBackup(ctx context.Context, spec *config.Cluster, id string) bool {
	shelf, err := live.OpenShelf(spec, a.settings)
	if err != nil {
		return false
	}
	backups, _ := shelf.List(ctx) // one that cannot be had is no better than the survivor's data
	return slices.ContainsFunc(backups, func(m backup.Manifest) bool { return m.ID == id })
}
