package client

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
	"github.com/reckon/reckon/events/store"
	"github.com/reckon/reckon/fsm"
	"github.com/reckon/reckon/reconciler/admit"
	"github.com/reckon/reckon/reconciler/humanize"
	"github.com/reckon/reckon/reconciler/internal/statedir"
	"github.com/reckon/reckon/reconciler/live"
)

// Latest stands for the cluster's newest backup, in place of an id.
const Latest = "latest"

// openedSnapshot is a snapshot that has been copied and checked.
type openedSnapshot struct {
	admit.Snapshot
	// content is the copy, and log the exported log that came with it, if one did. Both are scratch files.
	content, log *os.File
	// For a backup, id is its own, keys have opened it, and recipient names the one that is not the key file, if any.
	id        string
	keys      []age.Identity
	recipient string
	// encryptedWith is as in [backup.Snapshot].
	encryptedWith []string
	// rewound is set if the snapshot is that of a moment.
	rewound *Rewound
}

func (o *openedSnapshot) close() {
	if o != nil {
		_, _ = o.content.Close(), o.log.Close() // Neither is kept.
	}
}

// backupQuery says where a cluster's backups are, and which of them are its own.
type backupQuery struct {
	spec SpecLoader
	// logs are the ids of the cluster's logs, the current one last.
	logs []string
	// forks says where the earlier ones end, as far as this cluster goes.
	forks backup.Forks
	// restores says that a wrong guess would lose data.
	restores bool
	// last is set where daemons take turns, and so may each have stored some.
	last *fsm.BackupRecord
	// key, if set, opens them in place of the key file.
	key *backup.Key
	// auth is set where users and roles are restored too. It is what the cluster has of them now, or zero if it cannot be asked.
	auth *backup.Auth
}

func queryOf(state *fsm.State, key *backup.Key) backupQuery {
	return backupQuery{spec: func() (*config.Cluster, error) { return state.Spec(), nil }, logs: append(slices.Clone(state.Inherited), state.LogID), forks: state.Forks, key: key}
}

// queryToRestore is queryOf for when a wrong guess would lose data.
func (c *Client) queryToRestore(state *fsm.State, key *backup.Key) backupQuery {
	from := queryOf(state, key)
	if from.restores = true; c.usesOutsideNATS() {
		from.last = state.Backups.Last
	}
	return from
}

// queryFor goes by the file if there is one, and otherwise by the log.
func (c *Client) queryFor(ctx context.Context, spec SpecLoader, key *backup.Key) (backupQuery, error) {
	if spec != nil {
		return backupQuery{spec: spec, key: key}, nil
	}
	state, err := c.stateWithSpec(ctx)
	if err != nil {
		return backupQuery{}, err
	}
	return queryOf(state, key), nil
}

// latestIn returns the id of the cluster's newest backup.
func (from backupQuery) latestIn(backups []backup.Manifest, destination *backup.Destination) (string, error) {
	if last := from.last; last != nil && !hasBackup(backups, last.ID) {
		return "", fmt.Errorf("the latest backup, %s, is not in %s; the daemon that took it put it in %s. Give its file, or the id of an older one", last.ID, destination, last.To)
	}
	if len(backups) == 0 {
		return "", fmt.Errorf("%s holds no backup of %s; its hosts may hold snapshots of their own, in etcd.backup.hostDir", destination, destination.Cluster())
	}
	id, err := from.chooseLatest(backups)
	if err != nil {
		err = fmt.Errorf("cannot tell which backup in %s is the latest: %w", destination, err)
	}
	return id, err
}

// chooseLatest picks among backups, newest first, that several copies of the cluster may have taken.
func (from backupQuery) chooseLatest(backups []backup.Manifest) (string, error) {
	for _, log := range slices.Backward(from.logs) {
		if i := slices.IndexFunc(backups, func(m backup.Manifest) bool { return m.Log == log && !from.forks.Excludes(m) }); i >= 0 {
			return backups[i].ID, nil
		}
	}
	if slices.ContainsFunc(backups, from.forks.Excludes) {
		return "", errors.New("this cluster has none there, and those of the one that it was restored from are from after that; give the id of one")
	}
	var logs, newest []string
	ambiguous := false
	for _, turn := range slices.CompactFunc(slices.Clone(backups), func(a, b backup.Manifest) bool { return a.Log == b.Log }) {
		if slices.Contains(logs, turn.Log) {
			// Two have run side by side.
			ambiguous = true
			continue
		}
		// Nothing tells a rehearsal from a real restore.
		ambiguous = ambiguous || from.restores && len(logs) > 0 && slices.Contains(backups[0].Inherited, turn.Log)
		logs, newest = append(logs, turn.Log), append(newest, turn.ID+" from "+humanize.Printable(turn.Member))
	}
	if ambiguous {
		return "", fmt.Errorf("several copies of the cluster have stored backups there, and one may be a rehearsal; give the id of one. The newest of each: %s", strings.Join(newest, ", "))
	}
	return backups[0].ID, nil
}

// findSnapshot opens a file of that name, or else the backup with that id.
func (c *Client) findSnapshot(ctx context.Context, source string, from backupQuery) (name string, _ io.ReadCloser, _ error) {
	if source != Latest {
		file, err := openInput(source)
		if !errors.Is(err, fs.ErrNotExist) || strings.ContainsAny(source, "/.") {
			return source, file, err
		}
	}
	cluster, err := from.spec()
	if err != nil {
		return "", nil, err
	}
	destination, err := live.OpenDestination(cluster, c.Settings)
	if err != nil {
		return "", nil, err
	}
	if source == Latest {
		contents, err := destination.Survey(ctx)
		if err != nil {
			return "", nil, fmt.Errorf("cannot tell which backup is the latest: %w", err)
		}
		c.warnOfUnusable(contents)
		if source, err = from.latestIn(contents.Backups, destination); err != nil {
			return "", nil, err
		}
	}
	archive, err := destination.Get(ctx, source)
	if errors.Is(err, backup.ErrNotFound) {
		err = fmt.Errorf("there is no file %s, and %w in %s; reckon backup list shows the backups there", source, backup.ErrNotFound, destination)
	}
	return "backup " + source, archive, err
}

func hasBackup(backups []backup.Manifest, id string) bool {
	return slices.ContainsFunc(backups, func(m backup.Manifest) bool { return m.ID == id })
}

// openSnapshot copies a backup's contents, or a bare snapshot, into scratch files.
func (c *Client) openSnapshot(ctx context.Context, source string, from backupQuery) (*openedSnapshot, error) {
	statedir.RemoveScratch(c.Settings)
	name, found, err := c.findSnapshot(ctx, source, from)
	if err != nil {
		return nil, err
	}
	defer found.Close()
	content := bufio.NewReader(found)
	if head, _ := content.Peek(64); !backup.IsArchive(head) {
		return c.copySnapshot(name, func(to *os.File) error {
			_, err := content.WriteTo(to)
			return err
		})
	}
	keys, err := c.identities(from.key)
	if err != nil {
		return nil, err
	}
	log, err := statedir.Scratch(c.Settings)
	if err != nil {
		return nil, err
	}
	var manifest backup.Manifest
	opened, err := c.copySnapshot(name, func(to *os.File) (err error) {
		manifest, err = backup.Unpack(content, log, to, keys...)
		return err
	})
	if errors.Is(err, backup.ErrWrongKey) && from.key != nil {
		err = fmt.Errorf("%s is not encrypted to %s; reckon backup list shows each backup's recipients, and one that has none takes --key-file", name, strings.Join(from.key.Names, " or "))
	}
	if err != nil || manifest.ID == "" {
		return opened, errors.Join(err, log.Close())
	}
	opened.Name, opened.Cluster, opened.Lineage = "backup "+humanize.Printable(manifest.ID), manifest.Cluster, manifest.Lineage
	if opened.id, opened.log, opened.keys = manifest.ID, log, keys; from.key != nil {
		opened.recipient = from.key.NameIn(manifest)
	}
	return opened, nil
}

// identities returns what is to open a backup: the key, or else the key file.
func (c *Client) identities(key *backup.Key) ([]age.Identity, error) {
	if key != nil {
		return key.Identities, nil
	}
	if statedir.IsMissing(c.Settings.KeyFile) {
		return nil, fmt.Errorf("the key file %s is missing; name a copy with --key-file, or give a recipient's private key, by default the SSH login key, with --backup-key", c.Settings.KeyFile)
	}
	identity, err := store.ReadKeyFile(c.Settings.KeyFile)
	return []age.Identity{identity}, err
}

func (c *Client) copySnapshot(name string, write func(*os.File) error) (*openedSnapshot, error) {
	file, err := statedir.Scratch(c.Settings)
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
	opened := &openedSnapshot{content: file, encryptedWith: found.EncryptedWith, Snapshot: admit.Snapshot{
		Name: name, SHA256: fsm.Digest(found.SHA256), Bytes: found.Size, Revision: found.Revision, Version: found.Version,
	}}
	for _, member := range found.Members {
		opened.Members = append(opened.Members, fsm.ID(member))
	}
	return opened, nil
}
