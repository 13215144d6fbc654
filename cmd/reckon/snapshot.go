package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/reckon/reckon/config"
	"github.com/reckon/reckon/drivers/backup"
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
	// content is the copy, and log the exported log that came with it, if one did. Both are from [backup.Scratch].
	content, log *os.File
	// For a backup, id is its own, keys have opened it, and recipient names the one that is not the key file, if any.
	id        string
	keys      []age.Identity
	recipient string
}

func (o *openedSnapshot) close() {
	if o != nil {
		_, _ = o.content.Close(), o.log.Close() // Nothing is kept of either.
	}
}

// chooseLatest picks among backups, newest first, that several copies of the cluster may have taken.
func (from origin) chooseLatest(backups []backup.Manifest) (string, error) {
	for _, log := range slices.Backward(from.logs) {
		if i := slices.IndexFunc(backups, func(m backup.Manifest) bool { return m.Log == log }); i >= 0 {
			return backups[i].ID, nil
		}
	}
	var logs, newest []string
	ambiguous := false
	for _, turn := range slices.CompactFunc(slices.Clone(backups), func(a, b backup.Manifest) bool { return a.Log == b.Log }) {
		if slices.Contains(logs, turn.Log) {
			// Two have run side by side.
			ambiguous = true
			continue
		}
		// Nothing tells a rehearsal from a restore in earnest.
		ambiguous = ambiguous || from.restores && len(logs) > 0 && slices.Contains(backups[0].Inherited, turn.Log)
		logs, newest = append(logs, turn.Log), append(newest, turn.ID+" from "+tame(turn.Member))
	}
	if ambiguous {
		return "", fmt.Errorf("several copies of the cluster have stored backups there, and one may be a rehearsal; give the id of one. The newest of each: %s", strings.Join(newest, ", "))
	}
	return backups[0].ID, nil
}

// origin says where a cluster's backups lie, and which logs' backups are its own.
type origin struct {
	spec func() (*config.Cluster, error)
	// logs has the present one last.
	logs []string
	// restores says that a wrong guess would lose data.
	restores bool
	// last is set where daemons take turns, and so may each have kept some.
	last *fsm.BackupRecord
	// key, if set, opens them in place of the key file.
	key *backup.Key
}

func originOf(state *fsm.State, key *backup.Key) origin {
	return origin{spec: func() (*config.Cluster, error) { return state.Spec(), nil }, logs: append(slices.Clone(state.Inherited), state.LogID), key: key}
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
	destination, err := live.OpenDestination(cluster, a.settings)
	if err != nil {
		return "", nil, err
	}
	if source == latest {
		manifests, err := a.usableBackups(ctx, destination)
		if err != nil {
			return "", nil, fmt.Errorf("cannot tell which backup is the latest: %w", err)
		}
		if last := from.last; last != nil && !slices.ContainsFunc(manifests, func(m backup.Manifest) bool { return m.ID == last.ID }) {
			return "", nil, fmt.Errorf("the latest backup, %s, is not in %s; the daemon that took it put it in %s. Give its file, or the id of an older one", last.ID, destination, last.To)
		}
		if len(manifests) == 0 {
			return "", nil, fmt.Errorf("%s holds no backup of %s; its hosts may hold snapshots of their own, in etcd.backup.hostDir", destination, cluster.Name)
		}
		if source, err = from.chooseLatest(manifests); err != nil {
			return "", nil, fmt.Errorf("cannot tell which backup in %s is the latest: %w", destination, err)
		}
	}
	archive, err := destination.Get(ctx, source)
	if errors.Is(err, backup.ErrNotFound) {
		err = fmt.Errorf("there is no file %s, and no such backup in %s; reckon backup list shows those that are", source, destination)
	}
	return "backup " + source, archive, err
}

// openSnapshot copies a backup's contents, or a bare snapshot, into scratch files.
func (a *app) openSnapshot(ctx context.Context, source string, from origin) (*openedSnapshot, error) {
	removeScratch(a.settings)
	name, found, err := a.findSnapshot(ctx, source, from)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	content := bufio.NewReader(found)
	if head, _ := content.Peek(64); !backup.IsArchive(head) {
		return a.copySnapshot(name, func(to io.Writer) error {
			_, err := content.WriteTo(to)
			return err
		})
	}
	keys, err := a.identities(from.key)
	if err != nil {
		return nil, err
	}
	log, err := backup.Scratch(a.scratchPlace())
	if err != nil {
		return nil, err
	}
	var manifest backup.Manifest
	opened, err := a.copySnapshot(name, func(to io.Writer) (err error) {
		manifest, err = backup.Unpack(content, log, to, keys...)
		return err
	})
	if errors.Is(err, backup.ErrWrongKey) && from.key != nil {
		err = fmt.Errorf("%s is not encrypted to %s; reckon backup list shows each backup's recipients, and one that has none takes --key-file", name, strings.Join(from.key.Names, " or "))
	}
	if err != nil || manifest.ID == "" {
		return opened, errors.Join(err, log.Close())
	}
	opened.Name, opened.Cluster, opened.Lineage = "backup "+tame(manifest.ID), manifest.Cluster, manifest.Lineage
	if opened.id, opened.log, opened.keys = manifest.ID, log, keys; from.key != nil {
		opened.recipient = from.key.NameIn(manifest)
	}
	return opened, nil
}

func (a *app) copySnapshot(name string, write func(io.Writer) error) (*openedSnapshot, error) {
	file, err := backup.Scratch(a.scratchPlace())
	if err != nil {
		return nil, err
	}
	var found backup.Snapshot
	if err = write(file); err == nil {
		found, err = backup.Inspect(file)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", name, err), file.Close())
	}
	opened := &openedSnapshot{content: file, Snapshot: plan.Snapshot{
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
		opened, err := r.copySnapshot("the data of "+h.ID.Name, func(to io.Writer) error { return world.Salvage(ctx, reconciler.VisitTo(state, h), to) })
		if err != nil {
			r.notef("warning: %v", err)
			continue
		}
		r.notef("%s is at revision %d.", h.ID.Name, opened.Revision)
		if newest == nil || opened.Revision > newest.Revision {
			newest, opened = opened, newest
		}
		opened.close()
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
	destination, err := live.OpenDestination(spec, a.settings)
	if err != nil {
		return false
	}
	backups, _ := destination.List(ctx) // one that cannot be had is no better than the survivor's data
	return slices.ContainsFunc(backups, func(m backup.Manifest) bool { return m.ID == id })
}
